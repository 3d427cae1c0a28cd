"""What `eval` and `judge` share: save a model's rows, and score them as anyone's file is scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from refeval.commands.options import COMMON_KEYS
from refeval.commands.score import check_gates_early, compute_run, gate_and_save
from refeval.core.config import Option, Options, only, refuse_unknown, resolve, strongest
from refeval.core.run import Run, encode_lines
from refeval.runtime.files import replacing
from refeval.runtime.progress import announce
from refeval.scoring.inputs import ROW_FORMAT
from refeval.scoring.settings import ScoreSettings
from refeval.tasks.registry import make_task, setting_names

SCORE_KEYS = ("name", "by", "require", "strict", "seed", "workers")


class ReplyScorer:
    """Saves and scores the rows of one run.

    It is made before the first request, so that a wrong key or gate costs nothing.
    """

    def __init__(self, task: str, options: Options, own_keys: Sequence[str]) -> None:
        task_keys = setting_names(task)
        refuse_unknown(options, [*own_keys, *COMMON_KEYS, *SCORE_KEYS, *task_keys])
        self._options = [*only(options, [*SCORE_KEYS, *task_keys]), Option("task", task)]
        self.settings = resolve(ScoreSettings, self._options)
        self.task = make_task(task, self._options)
        check_gates_early(self.settings, self.task)

        # With the task's settings in each row, the file alone gives the same numbers.
        self._recorded: dict[str, Any] = {"task": task}
        for key, option in strongest(only(options, task_keys)).items():
            self._recorded[key] = option.value
        self._replaced_rows = 0

    def score(self, rows: Sequence[dict[str, Any]], file: Path) -> Run:
        """Write the rows to a file, and score that. The run has no gates yet."""
        earlier_rows = _count_rows(file)
        if earlier_rows > len(rows):
            self._replaced_rows = earlier_rows
        record = {"format": ROW_FORMAT, "scoring": self._recorded}
        with replacing(file) as stream:
            stream.write(encode_lines([row | record for row in rows]))

        self.settings = self.settings.replace(predictions=(file,), out=file.parent)
        return compute_run(self.settings, self._options)

    def finish(self, run: Run) -> Run:
        """Gate the run, and save it beside its rows."""
        run = gate_and_save(run, self.settings)
        announce(f"Saved in {self.settings.out}")
        if self._replaced_rows:
            announce(
                f"It replaces a run of {self._replaced_rows:,} samples there. "
                "Its command makes it again from the journal."
            )
        return run


def _count_rows(file: Path) -> int:
    try:
        with file.open("rb") as stream:
            return sum(1 for _ in stream)
    except OSError:
        return 0
