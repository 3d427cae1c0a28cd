"""The tasks by name, with what it takes to recognise each. A task's module is imported only when it is used."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.options import Given, Options, build, keys_of
from refeval.core.run import Run
from refeval.core.samples import Rows
from refeval.datasets.expressions import Unit
from refeval.formats import vocabulary
from refeval.tasks import recognition
from refeval.tasks.protocol import Task


@dataclass(frozen=True)
class Entry:
    module: str
    attribute: str
    columns: vocabulary.Columns
    fit: Callable[[Rows, Rows], recognition.Fit]
    """From the first rows of the predictions and of the truth."""
    own_keys: tuple[str, ...] = ()
    """Settings whose use speaks for this task."""
    refcoco_unit: Unit | None = None
    """What its samples are in RefCOCO, to check a split's size."""


# Of two tasks that fit equally, the first wins.
TASKS = {
    "box": Entry(
        "refeval.tasks.grounding.box",
        "BoxTask",
        vocabulary.BOXES,
        recognition.box,
        refcoco_unit="expressions",
    ),
    "semantic": Entry(
        "refeval.tasks.segmentation.semantic",
        "SemanticTask",
        vocabulary.MASKS,
        recognition.semantic,
        ("classes", "absent", "ignore"),
    ),
    "fewshot": Entry(
        "refeval.tasks.segmentation.fewshot",
        "FewShotTask",
        vocabulary.MASKS,
        recognition.fewshot,
        ("episodes", "classes"),
    ),
    "mask": Entry(
        "refeval.tasks.segmentation.mask",
        "MaskTask",
        vocabulary.MASKS,
        recognition.mask,
        refcoco_unit="expressions",
    ),
    "judge": Entry("refeval.tasks.judge.task", "JudgeTask", vocabulary.VERDICTS, recognition.judge),
    "caption": Entry(
        "refeval.tasks.caption.task",
        "CaptionTask",
        vocabulary.CAPTIONS,
        recognition.caption,
        ("engine", "tokenizer"),
        refcoco_unit="objects",
    ),
}


def entry(name: str) -> Entry:
    if name not in TASKS:
        raise RefevalError(
            f"unknown task {quote(name)}", remedy=f"Choose from: {', '.join(TASKS)}."
        )
    return TASKS[name]


def task_type(name: str) -> type[Task]:
    found: type[Task] = getattr(import_module(entry(name).module), entry(name).attribute)
    return found


def setting_names(name: str) -> list[str]:
    return keys_of(task_type(name).settings_type)


def make_task(name: str, options: Options) -> Task:
    kind = task_type(name)
    return kind(build(kind.settings_type, options))


def task_of_run(run: Run) -> Task:
    """The task as a finished run applied it."""
    return make_task(
        run.task, {key: Given(value, "the run's settings") for key, value in run.settings.items()}
    )
