"""`TaskConfig`, in the place where EvalScope has it: `from refeval.config import TaskConfig`."""

from refeval.commands.eval import TaskConfig

__all__ = ["TaskConfig"]
