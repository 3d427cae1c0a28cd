"""A run's rows, saved and scored by the same code that scores anyone's file."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from refeval.commands.score import requirements_of, score_with
from refeval.core.json_output import encode_lines
from refeval.core.options import Display, Given, Options, build, keys_of, refuse_unknown
from refeval.core.run import Run
from refeval.runtime.files import replacing
from refeval.runtime.progress import announce
from refeval.scoring.inputs import ROW_FORMAT
from refeval.scoring.options import ScoreOptions
from refeval.tasks.registry import make_task, setting_names

SHARED_KEYS = ("name", "by", "require", "strict", "seed", "workers")


class Scoring:
    """Made before the first request, so that a wrong key or gate costs nothing."""

    def __init__(self, task: str, given: Options, own_options: type) -> None:
        refuse_unknown(given, [*keys_of(own_options, Display), *SHARED_KEYS, *setting_names(task)])
        self._options = {
            key: given[key] for key in (*SHARED_KEYS, *setting_names(task)) if key in given
        }
        self._options["task"] = Given(task, "")
        self.options = build(ScoreOptions, self._options)
        requirements_of(self.options, make_task(task, self._options))
        settings = {key: given[key].value for key in setting_names(task) if key in given}
        # With its settings in each row, the file alone gives the same numbers.
        self._stamp = {"format": ROW_FORMAT, "scoring": {"task": task, **settings}}

    def run(self, rows: Sequence[dict[str, Any]], file: Path, amend: Callable[[Run], Run]) -> Run:
        earlier = _rows_in(file)
        with replacing(file) as stream:
            stream.write(encode_lines([row | self._stamp for row in rows]))
        places = {"predictions": Given(file, ""), "out": Given(file.parent, "")}
        run = score_with(self._options | places, amend=amend)
        announce(f"Saved in {file.parent}")
        if earlier > len(rows):
            announce(
                f"It replaces a run of {earlier:,} samples there. Its command makes it again from the journal."
            )
        return run


def _rows_in(file: Path) -> int:
    with suppress(OSError), file.open("rb") as stream:
        return sum(1 for _ in stream)
    return 0
