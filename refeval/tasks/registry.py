"""The tasks by name. A task's own module is imported only when the task is used."""

from importlib import import_module
from typing import NamedTuple

from refeval.core.config import Options, resolve
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.run import Run
from refeval.datasets.annotations import ANNOTATION_DIALECTS
from refeval.formats.vocabulary import Dialect, Vocabulary
from refeval.tasks.caption.recognition import CAPTION
from refeval.tasks.grounding.recognition import BOX, MULTIBOX, POINT
from refeval.tasks.judge.recognition import JUDGE
from refeval.tasks.protocol import Recognition, Task
from refeval.tasks.segmentation.recognition import FEWSHOT, MASK, SEMANTIC


class Entry(NamedTuple):
    """A row of the registry."""

    recognition: Recognition
    task: str
    """Where its class is, as `module:Class`."""


# Of two tasks that fit a file equally, the first wins.
TASKS = {
    "box": Entry(BOX, "refeval.tasks.grounding.box:BoxTask"),
    "multibox": Entry(MULTIBOX, "refeval.tasks.grounding.multibox:MultiboxTask"),
    "point": Entry(POINT, "refeval.tasks.grounding.point:PointTask"),
    "semantic": Entry(SEMANTIC, "refeval.tasks.segmentation.semantic:SemanticTask"),
    "fewshot": Entry(FEWSHOT, "refeval.tasks.segmentation.fewshot:FewShotTask"),
    "mask": Entry(MASK, "refeval.tasks.segmentation.mask:MaskTask"),
    "judge": Entry(JUDGE, "refeval.tasks.judge.task:JudgeTask"),
    "caption": Entry(CAPTION, "refeval.tasks.caption.task:CaptionTask"),
}


def entry(name: str) -> Entry:
    """Look up a task's row, or raise an error that lists the tasks."""
    if name not in TASKS:
        remedy = f"Choose from: {', '.join(TASKS)}."
        if scoring_task := questions().get(name):
            remedy = f"A {name} is scored by the task {scoring_task}."
        raise RefevalError(f"unknown task {quote(name)}", remedy=remedy)
    return TASKS[name]


def questions() -> dict[str, str]:
    """List what `eval` can ask for, each with the task that scores it: a `click` is for `box`."""
    tasks: dict[str, str] = {}
    for name, row in TASKS.items():
        tasks |= dict.fromkeys(row.recognition.questions, name)
    return tasks


def task_type(name: str) -> type[Task]:
    """Import a task's class."""
    module, _, class_name = entry(name).task.partition(":")
    found: type[Task] = getattr(import_module(module), class_name)
    return found


def setting_names(name: str) -> list[str]:
    """List the config keys of a task."""
    return task_type(name).settings_type.known_keys()


def make_task(name: str, options: Options) -> Task:
    """Make a task with the settings that these options resolve to."""
    task_class = task_type(name)
    return task_class(resolve(task_class.settings_type, options))


def task_of_run(run: Run) -> Task:
    """Make the task as a finished run applied it."""
    return task_type(run.task).of_run(run)


def vocabulary() -> Vocabulary:
    """Collect all tasks' column names and dialects, to read a file whose task is not yet known."""
    columns = []
    dialects: list[Dialect] = []
    for row in TASKS.values():
        columns.append(row.recognition.columns)
        dialects += row.recognition.dialects
    return Vocabulary(columns, [*dialects, *ANNOTATION_DIALECTS])
