"""`Scorer`: segmentation scores from a training loop, without files and without keeping pixels."""

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from refeval.commands.options import Config, gather
from refeval.commands.run_config import config_of_run
from refeval.commands.score import (
    check_gates_early,
    gate_and_save,
    refuse_other_tasks_keys,
    require_room,
    score_settings,
    with_notes,
)
from refeval.core.config import Source, options_from, resolve, unused_settings, without
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, count, first_few, note, quote, warning
from refeval.core.run import Run
from refeval.core.samples import IN_MEMORY, SCOPES, Rows
from refeval.formats.values import as_name, unwrapped
from refeval.runtime.limits import Limits
from refeval.scoring.advice import Trial, with_tested_advice
from refeval.scoring.join import Joined, join_to_truth
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.summary import summarise
from refeval.tasks.protocol import Batch
from refeval.tasks.registry import TASKS, make_task, task_type

# The other settings of `score` are about reading files, and about who does the work.
_KEYS_THAT_APPLY = {"name", "by", "seed", "require", "strict", "out", "write_config", "partial"}
_NO_SIZE = np.full((1, 2), np.nan)
_KEY_BYTES = 16


class _Image(NamedTuple):
    """What is kept of one image."""

    tags: dict[str, Any]
    measured: Any
    identity: str | None
    """Which sample it is. None if it has no id."""
    truth_checksum: int


class Scorer:
    """Counts each batch as it comes, and gives the Run that files of the same pixels would.

        scorer = Scorer(classes="voc")
        for images, labels in loader:
            scorer.update(model(images).argmax(1), labels)
        print(scorer.result().metrics["mIoU"].value)

    The arguments are the keys of a config. A Scorer pickles, so each process can have its own and
    send it to the others to merge.
    """

    def __init__(self, task: str | None = None, *, config: Config = None, **options: Any) -> None:
        gathered = gather(config, **options)
        task = (score_settings(gathered).task or "semantic") if task is None else task
        _require_task_for_arrays(task)
        gathered = without(gathered, ["task"])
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
        self._images: dict[bytes, _Image] = {}
        """By a random key, which a copy in another process shares."""

    def reset(self) -> None:
        """Forget all that was counted, as before a new epoch."""
        self._images = {}

    def update(self, prediction: Any, truth: Any, **columns: Any) -> None:
        """Add one image or a batch of them, as anything that `numpy.asarray` takes.

        `columns` give each image its `id`, `image` or tags: one value, or one for each image of
        the batch. A few-shot episode needs its `class_id`.
        """
        predictions, truths = self._task.split_batch(prediction, truth, columns)
        if not truths:
            return
        tags = _tags_of_each_image(columns, len(truths))
        first = len(self._images)
        rows, _ = self._task.arrange(_as_rows(tags, predictions, truths, first), None)

        # Each image is counted by itself, so that one that comes again can be left out.
        images = {}
        for row, (predicted, true) in enumerate(zip(predictions, truths, strict=True)):
            own_tags = {name: rows.tags[name][row : row + 1] for name in self._task.batch_tags}
            batch = Batch([f"image {first + row}"], [predicted], [true], _NO_SIZE, own_tags)
            measured = self._task.measure(batch)
            identity = self._identity(tags[row], own_tags)
            checksum = zlib.crc32(np.ascontiguousarray(true).data) if identity else 0
            images[os.urandom(_KEY_BYTES)] = _Image(tags[row], measured, identity, checksum)
        self._images |= images

    def merge(self, other: Self | Iterable[Self]) -> Self:
        """Add what other Scorers with the same settings have counted: one, or a list of them.

        Nothing is added twice, so the list may hold this Scorer's own copy.
        """
        others = list(other) if isinstance(other, Iterable) else [other]
        for each in others:
            if not isinstance(each, Scorer):
                remedy = "Give a Scorer, or the list that all_gather_object has filled."
                raise RefevalError(f"{quote(each)} is no Scorer", remedy=remedy)
            same_task = each._task.name == self._task.name
            if not same_task or dict(each._task.settings) != dict(self._task.settings):
                remedy = "Make them with the same arguments."
                raise RefevalError("these Scorers have different settings", remedy=remedy)
        for each in others:
            self._images |= each._images
        return self

    def result(self) -> Run:
        """Give the Run of all the images so far."""
        if not self._images:
            raise RefevalError("there is nothing to score", remedy="Call update first.")
        images, findings = _without_repeats(self._images)
        measured = [image.measured for image in images]
        placeholders = [IN_MEMORY] * len(images)
        rows = _as_rows([image.tags for image in images], placeholders, placeholders, first=0)
        joined = join_to_truth(self._task, replace(rows, findings=findings), None, self._settings)
        del joined.settings["field"]  # Arrays have no columns.

        scores = self._task.conclude(joined.samples, measured)
        run = summarise(self._task, joined, scores, self._settings)
        run = with_tested_advice(run, partial(self._rescore, joined, measured))
        config = config_of_run(self._options, {"task": self._task.name, **scores.guesses})
        return gate_and_save(with_notes(run, self._notes), self._settings, config)

    def _identity(self, tags: dict[str, Any], own_tags: Any) -> str | None:
        """Say which sample an image is, if it has an id."""
        if tags.get("id") is None:
            return None
        scopes = [as_name(tags.get(name)) for name in ("id", *SCOPES, *self._settings.by)]
        return repr((scopes, own_tags))

    def _rescore(self, joined: Joined, measured: list[Any], advice: Advice) -> Trial:
        """Conclude again from the counts. The pixels are gone, so only some advice can be tried."""
        if not set(advice) <= set(self._task.keys_after_measuring):
            raise RefevalError("the arrays would have to be counted again")
        task = make_task(self._task.name, [*self._options, *options_from(advice, Source.flag)])
        scores = task.conclude(joined.samples, measured)
        return Trial(summarise(task, joined, scores, self._settings))


def _without_repeats(images: Mapping[bytes, _Image]) -> tuple[list[_Image], list[Finding]]:
    """Keep the last of each sample's images, and say which came more than once."""
    kept = {image.identity or key: image for key, image in images.items()}
    repeats = len(images) - len(kept)
    if not repeats:
        return list(kept.values()), _ids_as_a_tag(list(kept.values()))

    ids = []
    for key, image in images.items():
        last = kept[image.identity or key]
        if image.truth_checksum != last.truth_checksum:
            cause = f"the id {quote(image.tags['id'])} came with two different labels"
            remedy = "Give each image an id of its own, and call reset() before each epoch."
            raise RefevalError(cause, where="the Scorer", remedy=remedy)
        if image is not last:
            ids.append(str(image.tags["id"]))
    repeated = count(repeats, "image")
    message = f"{repeated} came again under the same id: {first_few(ids)}. Each counts once."
    if repeats < len(kept):
        finding = note("repeated-rows", f"{message} A DistributedSampler fills its last batch so.")
    else:
        finding = warning("repeated-rows", f"{message} Call reset() before each epoch.")
    return list(kept.values()), [finding]


def _ids_as_a_tag(images: Sequence[_Image]) -> list[Finding]:
    """Warn if `ids=` was written for `id=`, and so let repeats be counted."""
    ids = [as_name(each.tags["ids"]) for each in images if "ids" in each.tags and not each.identity]
    repeats = len(ids) - len(set(ids))
    if not repeats:
        return []
    message = (
        f"{count(repeats, 'image')} came again with the same `ids`, which is only a tag. "
        "Write update(..., id=...), and each counts once."
    )
    return [warning("repeated-rows", message)]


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
