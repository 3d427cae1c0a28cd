"""`Scorer`: segmentation scores from a training loop, without files and without keeping pixels."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from refeval.commands.score import finish, requirements_of, summarise, task_for
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.options import gather, within_limits
from refeval.core.run import Run
from refeval.core.samples import IN_MEMORY, Rows
from refeval.scoring.join import join
from refeval.scoring.options import score_options
from refeval.tasks.protocol import Batch
from refeval.tasks.segmentation.loading import as_array

_TASKS = ("semantic", "mask", "fewshot")


class Scorer:
    """Counts each batch as it comes, and gives the Run that files of the same pixels would.

        scorer = Scorer(classes="voc")
        for images, labels in loader:
            scorer.update(model(images).argmax(1), labels)
        print(scorer.result().metrics["mIoU"].value)

    The arguments are the keys of a config. A Scorer pickles, so one per process can be sent to one of them to merge.
    """

    def __init__(self, task: str = "semantic", **options: Any) -> None:
        if task not in _TASKS:
            remedy = "Collect the rows of other tasks in a list, and pass that to refeval.score."
            remedy = remedy if isinstance(task, str) else "Name the argument: Scorer(classes=21)."
            raise RefevalError(
                f"a Scorer is for {', '.join(_TASKS)}, not {quote(task)}", remedy=remedy
            )
        with within_limits(gather(None, **options)) as given:
            self._name, self._options, self._task = (
                task,
                score_options(given),
                task_for(task, given),
            )
        requirements_of(self._options, self._task)
        self._tags: list[dict[str, Any]] = []
        self._measured: list[Any] = []

    def update(self, prediction: Any, truth: Any, **columns: Any) -> None:
        """Add one image or a batch of them, as anything that `numpy.asarray` takes.

        `columns` give each image its `id`, `image` or tags: one value, or one for each image of the batch.
        A few-shot episode needs its `class_id`.
        """
        if self._name == "fewshot" and not columns:
            raise RefevalError(
                "an episode needs its class", remedy="Give it as update(..., class_id=N)."
            )
        predictions, truths = _images(prediction), _images(truth)
        if len(predictions) != len(truths):
            cause = f"this batch has {len(predictions)} predictions and {len(truths)} labels"
            raise RefevalError(
                cause,
                remedy="Give class indices: take the argmax over the classes of scores first.",
            )
        if not truths:
            return
        listed = {name: _each(value, len(truths), name) for name, value in columns.items()}
        tags = [
            {name: values[number] for name, values in listed.items()}
            for number in range(len(truths))
        ]
        rows, _ = self._task.arrange(self._rows(tags, predictions, truths, len(self._tags)), None)
        names = [f"image {len(self._tags) + number}" for number in range(len(truths))]
        batch = Batch(names, predictions, truths, np.full((len(truths), 2), np.nan), rows.tags)
        self._measured.append(self._task.measure(batch))
        self._tags += tags

    def merge(self, other: Self) -> Self:
        """Add what another Scorer with the same settings has counted."""
        if (other._name, vars(other._task)) != (self._name, vars(self._task)):
            raise RefevalError(
                "these Scorers have different settings", remedy="Make them with the same arguments."
            )
        self._measured += other._measured
        self._tags += other._tags
        return self

    def result(self) -> Run:
        if not self._tags:
            raise RefevalError("there is nothing to score", remedy="Call update first.")
        stand_ins = [IN_MEMORY] * len(self._tags)
        joined = join(
            self._task, *self._task.arrange(self._rows(self._tags, stand_ins, stand_ins, 0), None)
        )
        joined = replace(
            joined,
            settings={key: value for key, value in joined.settings.items() if key != "field"},
        )
        run = summarise(self._name, self._task, joined, self._measured, self._options)
        return finish(run, self._options, requirements_of(self._options, self._task))

    def _rows(
        self, tags: list[dict[str, Any]], predictions: list[Any], truths: list[Any], first: int
    ) -> Rows:
        columns = {
            name: [row.get(name) for row in tags]
            for name in {name: None for row in tags for name in row}
        }
        columns.setdefault("id", [str(first + number) for number in range(len(tags))])
        roles: dict[str, Any] = {
            role: columns[role] for role in ("image", "split", "seed") if role in columns
        }
        roles |= {"prediction": predictions, "truth": truths}
        return Rows("the Scorer", len(tags), lambda row: f"image {first + row}", roles, {}, columns)


def _images(value: Any) -> list[Any]:
    """One image, or each of a batch. The images of a list may differ in size."""
    if isinstance(value, list | tuple) and all(as_array(item).ndim >= 2 for item in value):
        return [as_array(item) for item in value]
    array = as_array(value)
    if array.ndim == 3 and array.shape[2] in (3, 4) and min(array.shape[:2]) > 16:
        raise RefevalError(
            f"an array of shape {array.shape} looks like a colour image",
            remedy="Give class indices.",
        )
    is_one_with_a_channel = array.ndim == 3 and array.shape[2] == 1
    return list(array) if array.ndim > 2 and not is_one_with_a_channel else [np.atleast_2d(array)]


def _each(value: Any, size: int, name: str) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return [value] * size
    if len(value) != size:
        raise RefevalError(
            f"{name} has {len(value)} values for {size} images", remedy="Give one, or one for each."
        )
    return list(value)
