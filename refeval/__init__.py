"""Evaluate vision and vision-language models. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

from refeval.core.errors import RefevalError
from refeval.core.version import __version__

if TYPE_CHECKING:
    from refeval.commands.compare import compare
    from refeval.commands.eval import TaskConfig, run_task
    from refeval.commands.fix_labels import fix_labels
    from refeval.commands.judge import judge
    from refeval.commands.report import report
    from refeval.commands.score import score
    from refeval.commands.scorer import Scorer
    from refeval.core.run import Run
    from refeval.scoring.store import load_run
    from refeval.tasks.grounding.reward import Reward

__all__ = [
    "RefevalError",
    "Reward",
    "Run",
    "Scorer",
    "TaskConfig",
    "__version__",
    "compare",
    "fix_labels",
    "judge",
    "load_run",
    "report",
    "run_task",
    "score",
]

# Imported on first use, so that `refeval --help` does not wait for numpy.
_HOMES = {
    "Reward": "refeval.tasks.grounding.reward",
    "Run": "refeval.core.run",
    "Scorer": "refeval.commands.scorer",
    "TaskConfig": "refeval.commands.eval",
    "run_task": "refeval.commands.eval",
    "judge": "refeval.commands.judge",
    "compare": "refeval.commands.compare",
    "fix_labels": "refeval.commands.fix_labels",
    "load_run": "refeval.scoring.store",
    "report": "refeval.commands.report",
    "score": "refeval.commands.score",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'refeval' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
