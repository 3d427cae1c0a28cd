"""The options of `eval`, which take EvalScope's names too."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from refeval.core.conversion import WITH_FOLDER, Positive
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.options import Given, build
from refeval.datasets.catalogue import Catalogue, DataOptions
from refeval.datasets.expressions import PAPER_SIZES
from refeval.endpoint.options import EndpointOptions, as_mapping

Mode = Literal["bbox", "seg", "bbox_rec"]


@dataclass(frozen=True)
class DatasetArguments:
    subset_list: tuple[str, ...] = ()
    local_path: Path | None = None
    eval_mode: Mode | None = None


def _dataset_arguments(value: Any, folder: Path) -> dict[str, DatasetArguments]:
    found = {}
    for name, written in as_mapping(value).items():
        flat = as_mapping(written)
        flat |= as_mapping(flat.pop("extra_params", None) or {})
        for key in flat.keys() - {"subset_list", "local_path", "eval_mode"}:
            raise ValueError(
                f"has {quote(key)}, which refeval does not support. It takes subset_list, local_path and eval_mode."
            )
        found[name] = build(
            DatasetArguments,
            {key: Given(item, "dataset_args", folder) for key, item in flat.items()},
        )
    return found


@dataclass(frozen=True)
class EvalOptions(EndpointOptions, DataOptions):
    datasets: tuple[str, ...] = ()
    dataset_args: Annotated[dict[str, DatasetArguments], _dataset_arguments, WITH_FOLDER] = field(
        default_factory=dict
    )
    mode: Mode | None = None
    split: tuple[str, ...] = ()
    local_path: Path | None = None
    limit: Positive | None = None
    prompt: str | None = None
    dry_run: bool = False
    # For EvalScope's commands: we have no other type, and never add a timestamp.
    eval_type: Literal["openai_api", "service"] = "openai_api"
    no_timestamp: bool = True


class Choice(NamedTuple):
    dataset: str
    splits: tuple[str, ...]
    local_path: Path | None


def choices(options: EvalOptions, catalogue: Catalogue) -> tuple[list[Choice], Mode]:
    """Our own keys beat `dataset_args`."""
    names = list(dict.fromkeys(map(catalogue.name_of, options.datasets)))
    if not names or not set(names) <= PAPER_SIZES.keys():
        raise RefevalError(
            "eval runs on RefCOCO", remedy=f"Give --datasets with any of: {', '.join(PAPER_SIZES)}."
        )
    arguments = {catalogue.name_of(name): each for name, each in options.dataset_args.items()}
    if unused := arguments.keys() - set(names):
        raise RefevalError(
            f"dataset_args names {min(unused)}, and --datasets does not",
            remedy="Name the same in both.",
        )
    found = [arguments.get(name, DatasetArguments()) for name in names]
    modes: set[Mode] = {options.mode or each.eval_mode or "bbox" for each in found}
    if len(modes) > 1:
        raise RefevalError("the data sets have different modes", remedy="Run each mode by itself.")
    chosen = [
        Choice(name, options.split or each.subset_list, options.local_path or each.local_path)
        for name, each in zip(names, found, strict=True)
    ]
    if options.dataset_hub == "local" and not all(each.local_path for each in chosen):
        raise RefevalError("--dataset-hub local needs a folder", remedy="Give it as local_path.")
    return chosen, modes.pop()
