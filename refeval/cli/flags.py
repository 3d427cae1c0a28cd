"""The flags that mean the same in every command. Each one's name is also its key in a config."""

from collections.abc import Callable
from typing import Any

import click

from refeval.cli import completion
from refeval.core.options import split_assignment

Decorator = Callable[[Any], Any]

# For shell completion only: the code that opens a path explains its faults.
PATH = click.Path(readable=False)


def value(
    name: str, metavar: str, text: str, *aliases: str, among: completion.Names = (), **more: Any
) -> Decorator:
    """Values stay text here. They are converted with those of a config, so the errors are the same."""
    complete = completion.among(among) if among else None
    return click.option(name, *aliases, metavar=metavar, help=text, shell_complete=complete, **more)


def switch(name: str, text: str) -> Decorator:
    """None stands for "not given", so that a config can speak; `--no-...` overrules it."""
    return click.option(f"--{name}/--no-{name}", default=None, help=text)


def require(example: str) -> Decorator:
    return value("--require", "GATE", f"Exit 1 unless it holds: {example}.", multiple=True)


runs = click.argument("runs", nargs=-1, type=PATH)
field = value(
    "--field",
    "NAME=PATH",
    "Which column is the id, prediction, truth, image, query, width, height or split. Dots go inside a column.",
    multiple=True,
)
id_list = value(
    "--list", "FILE", "Only the ids in this list. Default for a VOC root: its val.txt.", type=PATH
)
split = value("--split", "NAME", "Only this split, such as val or testA.", multiple=True)
dataset_hub = value(
    "--dataset-hub", "HUB", "Use the hub's copy of RefCOCO, from huggingface or modelscope."
)
data_dir = value(
    "--data-dir",
    "DIR",
    "Where data sets are kept. Default: REFEVAL_CACHE, or the platform's.",
    type=PATH,
)
partial = switch("partial", "Score only the samples that have a prediction.")
by = value("--by", "FIELD", "Also give the metrics for each value of this column.", multiple=True)
output_format = value(
    "--format",
    "NAME",
    "table (the default), json, markdown, csv, latex, junit or html.",
    among=completion.formats,
)
out = value("--out", "DIR", "Save the run in this folder.", type=PATH)
name = value("--name", "TEXT", "The run's name in tables.")
strict = switch("strict", "Exit 1 on a warning.")
workers = value("--workers", "N", "Processes to use. Default: every core, if the job repays it.")
coords = value(
    "--coords",
    "SPACE",
    "Of predicted boxes: auto, pixels, 0-1, 0-100, 0-1000, or a model, such as gemini.",
    among=completion.spaces,
)
images = value("--images", "DIR", "Where --format html finds the pictures.", type=PATH)

SCORING = [
    value("--truth", "PATH", "The annotations, if the rows lack them.", multiple=True, type=PATH),
    value(
        "--dataset",
        "NAME",
        "Take the truth from a fetched data set, such as refcoco.",
        among=completion.data_sets,
    ),
    split,
    dataset_hub,
    data_dir,
    value(
        "--task",
        "NAME",
        "box, caption, mask, semantic, fewshot or judge. Default: inferred.",
        among=completion.tasks,
    ),
    coords,
    value(
        "--protocol",
        "NAME",
        "Score boxes by the rules of evalscope or lmms-eval, faults included.",
        among=("evalscope", "lmms-eval"),
    ),
    value(
        "--classes",
        "SET",
        "Semantic classes: voc, ade20k, cityscapes, a number or a YAML file.",
        among=completion.class_sets,
    ),
    id_list,
    value("--episodes", "FILE", "Few-shot episodes to expect: our list or HSNet's.", type=PATH),
    value(
        "--metrics", "NAMES", "Which caption or semantic metrics to give, or all.", multiple=True
    ),
    field,
    partial,
    workers,
    value(
        "--scheduler", "ADDRESS", "Score on a Dask cluster: tcp://HOST:8786, or its scheduler file."
    ),
]
RESULT = [by, output_format, name, require("'ACC@0.5>=85%', 'testA:IoU.low>0.7'"), strict]
ENDPOINT = [
    value("--model", "NAME", "As the endpoint calls it."),
    value("--api-url", "URL", "Such as http://localhost:8000/v1."),
    value("--api-key", "KEY", "Default: REFEVAL_API_KEY, then OPENAI_API_KEY. It is never stored."),
    value(
        "--generation-config",
        "JSON",
        "max_tokens, temperature and the like; or max_tokens=512,top_p=0.9.",
    ),
    value("--concurrency", "N", "Requests in flight. Default: 8.", "--eval-batch-size"),
    value("--rate", "N", "Requests a minute, at most."),
    value("--timeout", "SECONDS", "For one request. Default: 120."),
    value("--retries", "N", "Default: 4."),
    value(
        "--out",
        "DIR",
        "Default: a folder under runs/, named after the model and the data.",
        "--work-dir",
        "--use-cache",
        type=PATH,
    ),
]
COMMON = [
    value(
        "--config",
        "FILE",
        "YAML file. Every option is a key; a flag beats the file.",
        "-c",
        type=PATH,
    ),
    value("--set", "KEY=VALUE", "Any setting, without a file.", multiple=True),
    click.option("--debug", is_flag=True, default=None, help="Show the traceback of an error."),
]


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were used, as a config would hold them."""
    used = {key: value for key, value in flags.items() if value not in (None, ())}
    if "field" in used:
        used["field"] = dict(split_assignment(text, "--field") for text in used["field"])
    return used
