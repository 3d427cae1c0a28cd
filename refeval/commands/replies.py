"""What `eval` and `judge` share: save a model's rows, and score them as anyone's file is scored."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from refeval.commands.options import COMMON_KEYS
from refeval.commands.run_config import config_of_run, without_credentials
from refeval.commands.score import (
    check_gates_early,
    compute_run,
    gate_and_save,
    rehearse,
    require_room,
)
from refeval.core.config import Option, Options, Source, only, refuse_unknown, resolve, strongest
from refeval.core.run import Run, encode_lines
from refeval.runtime.files import first_line_has, replacing, require_free
from refeval.runtime.progress import announce
from refeval.scoring.inputs import ROW_FORMAT
from refeval.scoring.run_files import with_image_folders
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.store import OUTCOMES_FILE, SUMMARY_FILE, refuse_to_overwrite
from refeval.tasks.registry import make_task, setting_names, task_type

SCORE_KEYS = ("name", "by", "require", "strict", "seed", "workers", "write_config")


class ReplyScorer:
    """Saves and scores the rows of one run.

    It is made before the first request, so that a wrong key or gate costs nothing.
    """

    def __init__(self, task: str, options: Options, own_keys: Sequence[str]) -> None:
        refuse_unknown(options, [*own_keys, *COMMON_KEYS, *SCORE_KEYS, *setting_names(task)])
        # The rows hold the truth as it was read, and not as the data set wrote it.
        self._keys_of_truth = task_type(task).keys_of_truth
        task_keys = [key for key in setting_names(task) if key not in self._keys_of_truth]
        self._options = [*only(options, [*SCORE_KEYS, *task_keys]), Option("task", task)]
        self.settings = resolve(ScoreSettings, self._options)
        self.task = make_task(task, self._options)
        check_gates_early(self.settings, self.task)

        # With the task's settings in each row, the file alone gives the same numbers.
        self._recorded: dict[str, Any] = {"task": task}
        for key, option in strongest(only(options, task_keys)).items():
            self._recorded[key] = option.value
        self._replaced_rows = 0
        self._all_options = [option for option in options if option.source != Source.dataset]
        self._guesses: dict[str, Any] = {}

    def rehearse(self, rows: list[dict[str, Any]]) -> None:
        """Raise the error that scoring these rows would, once they have their replies."""
        rehearse(self._options, rows)

    def require_room(self, file: Path, inputs: Sequence[Path]) -> None:
        """Raise an error if saving the rows in this file, and the run beside it, would fail."""
        refuse_to_overwrite(file.parent, inputs, [file.name, SUMMARY_FILE, OUTCOMES_FILE])
        require_room(self.settings.replace(out=file.parent))
        require_free(file, first_line_has("id", "format", "scoring", "task"))

    def score(self, rows: Sequence[dict[str, Any]], file: Path) -> Run:
        """Write the rows to a file, and score that. The run has no gates yet."""
        earlier_rows = _count_rows(file)
        if earlier_rows > len(rows):
            self._replaced_rows = earlier_rows
        record = {"format": ROW_FORMAT, "scoring": self._recorded}
        with replacing(file) as stream:
            stream.write(encode_lines([row | record for row in rows]))

        self.settings = self.settings.replace(predictions=(file,), out=file.parent)
        run, guesses = compute_run([*self._options, Option("predictions", file)])
        not_of_the_data = {"task", "field", *self._keys_of_truth}
        self._guesses = {key: guesses[key] for key in guesses.keys() - not_of_the_data}
        return run

    def finish(self, run: Run, asked: Mapping[str, Any], image_folders: Sequence[Path]) -> Run:
        """Gate the run, and save it beside its rows. `asked` are the settings of the requests."""
        config = config_of_run(self._all_options, dict(sorted(self._guesses.items())))
        # With the folder of the journal, the config asks for nothing a second time.
        config |= {**asked, "out": self.settings.out}
        if "api_url" in config:
            config["api_url"] = without_credentials(config["api_url"])
        run = gate_and_save(with_image_folders(run, image_folders), self.settings, config)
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
