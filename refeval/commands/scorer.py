"""`Scorer`: segmentation scores from a training loop, without files and without keeping pixels."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from refeval.commands.options import gather
from refeval.commands.run_config import config_of_run
from refeval.commands.score import (
    check_gates_early,
    gate_and_save,
    refuse_other_tasks_keys,
    require_room,
    score_settings,
    with_notes,
)
from refeval.core.config import Source, options_from, resolve, unused_settings
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, quote
from refeval.core.run import Run
from refeval.core.samples import IN_MEMORY, Rows
from refeval.formats.values import unwrapped
from refeval.runtime.limits import Limits
from refeval.scoring.advice import Trial, with_tested_advice
from refeval.scoring.join import Joined, join_to_truth
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.summary import summarise
from refeval.tasks.protocol import Batch
from refeval.tasks.registry import TASKS, make_task, task_type

# The other settings of `score` are about reading files, and about who does the work.
_KEYS_THAT_APPLY = {"name", "by", "seed", "require", "strict", "out", "write_config", "partial"}


class Scorer:
    """Counts each batch as it comes, and gives the Run that files of the same pixels would.

        scorer = Scorer(classes="voc")
        for images, labels in loader:
            scorer.update(model(images).argmax(1), labels)
        print(scorer.result().metrics["mIoU"].value)

    The arguments are the keys of a config. A Scorer pickles, so each process can have its own and
    send it to one of them to merge.
    """

    def __init__(self, task: str = "semantic", **options: Any) -> None:
        _require_task_for_arrays(task)
        gathered = gather(None, **options)
        resolve(Limits, gathered)
        self._settings = score_settings(gathered).replace(
            predictions=(), repeats="keep", join="auto"
        )
        self._task = make_task(task, gathered)
        refuse_other_tasks_keys(self._task, gathered)
        check_gates_early(self._settings, self._task)
        require_room(self._settings)
        self._options = gathered

        unused_keys = {*ScoreSettings.known_keys(), *Limits.known_keys()} - _KEYS_THAT_APPLY
        reason = "a Scorer counts only the arrays that update is given"
        self._notes = unused_settings(gathered, unused_keys, reason)
        self._tags: list[dict[str, Any]] = []
        self._measured: list[Any] = []

    def update(self, prediction: Any, truth: Any, **columns: Any) -> None:
        """Add one image or a batch of them, as anything that `numpy.asarray` takes.

        `columns` give each image its `id`, `image` or tags: one value, or one for each image of
        the batch. A few-shot episode needs its `class_id`.
        """
        predictions, truths = self._task.split_batch(prediction, truth, columns)
        if not truths:
            return
        tags = _tags_of_each_image(columns, len(truths))
        first = len(self._tags)
        rows, _ = self._task.arrange(_as_rows(tags, predictions, truths, first), None)

        names = [f"image {number}" for number in range(first, first + len(truths))]
        sizes = np.full((len(truths), 2), np.nan)
        batch = Batch(names, predictions, truths, sizes, rows.tags)
        self._measured.append(self._task.measure(batch))
        self._tags += tags

    def merge(self, other: Self) -> Self:
        """Add what another Scorer with the same settings has counted."""
        same_task = other._task.name == self._task.name
        if not same_task or dict(other._task.settings) != dict(self._task.settings):
            remedy = "Make them with the same arguments."
            raise RefevalError("these Scorers have different settings", remedy=remedy)
        self._measured += other._measured
        self._tags += other._tags
        return self

    def result(self) -> Run:
        """Give the Run of all the images so far."""
        if not self._tags:
            raise RefevalError("there is nothing to score", remedy="Call update first.")
        placeholders = [IN_MEMORY] * len(self._tags)
        rows = _as_rows(self._tags, placeholders, placeholders, first=0)
        joined = join_to_truth(self._task, rows, None, self._settings)
        del joined.settings["field"]  # Arrays have no columns.

        scores = self._task.conclude(joined.samples, self._measured)
        run = summarise(self._task, joined, scores, self._settings)
        run = with_tested_advice(run, partial(self._rescore, joined))
        config = config_of_run(self._options, {"task": self._task.name, **scores.guesses})
        return gate_and_save(with_notes(run, self._notes), self._settings, config)

    def _rescore(self, joined: Joined, advice: Advice) -> Trial:
        """Conclude again from the counts. The pixels are gone, so only some advice can be tried."""
        if not set(advice) <= set(self._task.keys_after_measuring):
            raise RefevalError("the arrays would have to be counted again")
        task = make_task(self._task.name, [*self._options, *options_from(advice, Source.flag)])
        scores = task.conclude(joined.samples, self._measured)
        return Trial(summarise(task, joined, scores, self._settings))


def _require_task_for_arrays(task: Any) -> None:
    if isinstance(task, str) and task in TASKS and task_type(task).takes_arrays:
        return
    names = [name for name in TASKS if task_type(name).takes_arrays]
    remedy = "Name the argument: Scorer(classes=21)."
    if isinstance(task, str):
        remedy = "Collect the rows of other tasks in a list, and pass that to refeval.score."
    raise RefevalError(f"a Scorer is for {', '.join(names)}, not {quote(task)}", remedy=remedy)


def _tags_of_each_image(columns: dict[str, Any], images: int) -> list[dict[str, Any]]:
    """Share out each column among a batch's images. A single value goes to all of them."""
    tags: list[dict[str, Any]] = [{} for _ in range(images)]
    for name, column in columns.items():
        values = unwrapped(column)
        if not isinstance(values, list | tuple):
            values = [values] * images
        if len(values) != images:
            cause = f"{name} has {len(values)} values for {images} images"
            raise RefevalError(cause, remedy="Give one, or one for each.")
        for own_tags, value in zip(tags, values, strict=True):
            own_tags[name] = value
    return tags


def _as_rows(
    tags: list[dict[str, Any]], predictions: Sequence[Any], truths: Sequence[Any], first: int
) -> Rows:
    """Make Rows of some images, the first of which has the number `first`."""
    columns = {}
    for name in dict.fromkeys(chain(*tags)):
        columns[name] = [own_tags.get(name) for own_tags in tags]
    columns.setdefault("id", list(map(str, range(first, first + len(tags)))))

    roles = {"prediction": predictions, "truth": truths}
    for role in ("image", "split", "seed"):
        if role in columns:
            roles[role] = columns[role]
    return Rows("the Scorer", len(tags), lambda row: f"image {first + row}", roles, {}, columns)
