"""The values that a shell offers for a flag. The lists are imported only when it asks."""

from collections.abc import Callable, Iterable
from typing import Any, get_args, get_type_hints

from refeval.core.options import Display

Names = Callable[[], Iterable[str]] | tuple[str, ...]


def among(names: Names) -> Callable[[Any, Any, str], list[str]]:
    def complete(_context: Any, _parameter: Any, typed: str) -> list[str]:
        return [name for name in (names() if callable(names) else names) if name.startswith(typed)]

    return complete


def formats() -> Iterable[str]:
    return get_args(get_type_hints(Display)["format"])


def tasks() -> Iterable[str]:
    from refeval.tasks.registry import TASKS

    return TASKS


def spaces() -> Iterable[str]:
    from refeval.tasks.grounding.spaces import SPACES

    return ["auto", *SPACES]


def class_sets() -> Iterable[str]:
    from refeval.datasets.classes import BUILT_IN

    return BUILT_IN


def data_sets() -> Iterable[str]:
    from refeval.datasets.catalogue import Catalogue, DataOptions

    return Catalogue(DataOptions()).entries
