"""The tasks by name. A task's module is imported only when it is used."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.options import Given, Options, build, keys_of
from refeval.core.phrases import quote, suggest
from refeval.core.task import Task

TASKS = {"box": ("refeval.tasks.box.task", "BoxTask")}


def task_type(name: str) -> type[Task]:
    if name not in TASKS:
        raise RefevalError(f"unknown task {quote(name)}", remedy=suggest(name, TASKS))
    module, attribute = TASKS[name]
    found: type[Task] = getattr(import_module(module), attribute)
    return found


def setting_names(name: str) -> list[str]:
    return keys_of(task_type(name).settings_type)


def make_task(name: str, options: Options) -> Task:
    kind = task_type(name)
    return kind(build(kind.settings_type, options))


def task_of_run(name: str, settings: Mapping[str, Any]) -> Task:
    """The task as a finished run applied it."""
    return make_task(name, {key: Given(value, "the run's settings") for key, value in settings.items()})
