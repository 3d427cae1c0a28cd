import json
from pathlib import Path
from typing import Any

from examples.generate.boxes import box_rows, tuned_rows
from examples.generate.captions import caption_rows
from examples.generate.grounding import click_rows, point_rows, set_rows
from examples.generate.judged import ratings_table, verdict_rows, write_pictures
from examples.generate.segmentation import object_rows, without, write_predictions
from examples.generate.voc import write_damaged_voc

EXAMPLES = Path(__file__).parent.parent


def write_lines(name: str, rows: list[dict[str, Any]]) -> None:
    (EXAMPLES / name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


write_lines("boxes.jsonl", box_rows(300))
write_lines("boxes-tuned.jsonl", tuned_rows(box_rows(300)))
write_lines("clicks.jsonl", click_rows(80))
write_lines("sets.jsonl", set_rows(60))
write_lines("points.jsonl", point_rows(60))
write_damaged_voc(EXAMPLES / "voc")
write_predictions(EXAMPLES / "predicted-labels")
write_lines("masks.jsonl", without(object_rows(), "class"))
write_lines("episodes.jsonl", without(object_rows(), "truth", "query"))
write_lines("captions.jsonl", caption_rows(100))
write_pictures(EXAMPLES / "judge")
write_lines("judge/verdicts.jsonl", verdict_rows())
write_lines("judge/items.jsonl", without(verdict_rows(), "checks", "labels"))
(EXAMPLES / "ratings.csv").write_text(ratings_table())
