"""The flags that several commands share. Each one's name is also its key in a config.

Values stay text here. They are checked together with those of a config, so the errors are the same.
"""

from typing import Annotated, Any

import typer

from refeval.cli import completion


def value(metavar: str, text: str, *names: str, among: completion.Names = ()) -> Any:
    """Make the type of a flag that takes one value. `among` is what a shell offers for it."""
    return Annotated[str | None, _option(metavar, text, names, among)]


def values(metavar: str, text: str, *names: str) -> Any:
    """Make the type of a flag that may be repeated."""
    return Annotated[list[str] | None, _option(metavar, text, names)]


def switch(text: str) -> Any:
    """Make the type of `--name/--no-name`. Without either, a config decides."""
    return Annotated[bool | None, typer.Option(help=text)]


def hidden(name: str, *, takes_value: bool = True) -> Any:
    """Make the type of a flag that is there for another tool's commands, and not in the help."""
    if takes_value:
        return Annotated[str | None, typer.Option(name, hidden=True)]
    return Annotated[bool | None, typer.Option(name, hidden=True)]


def argument(metavar: str, among: completion.Names = ()) -> Any:
    """Make the type of one optional argument.

    Arguments are hidden from the list in the help, which would show only their Python type. The
    usage line still has them, and the command's docstring explains them.
    """
    offer = completion.offer(among)
    declared = typer.Argument(metavar=metavar, hidden=True, autocompletion=offer)
    return Annotated[str | None, declared]


def arguments(metavar: str) -> Any:
    """Make the type of any number of arguments."""
    return Annotated[list[str] | None, typer.Argument(metavar=metavar, hidden=True)]


def require(example: str) -> Any:
    """Make `--require`, with an example that suits the command."""
    return values("GATE", f"Exit 1 unless it holds: {example}.")


def _option(metavar: str, text: str, names: tuple[str, ...], among: completion.Names = ()) -> Any:
    # Inside Annotated, typer takes the first argument for a name and not for a default.
    offer = completion.offer(among)
    return typer.Option(*names, metavar=metavar, help=text, autocompletion=offer)


BY = values("FIELD", "Also give the metrics for each value of this column, or of a+b crossed.")
COORDS = value(
    "SPACE",
    "Of predicted boxes: auto, pixels, 0-1, 0-100, 0-1000, or a model, such as gemini.",
    among=completion.spaces,
)
DATA_DIR = value("DIR", "Where data sets are kept. Default: REFEVAL_CACHE, or the platform's.")
DATASET_HUB = value("HUB", "Use the hub's copy of RefCOCO, from huggingface or modelscope.")
EXPORT = value(
    "csv|jsonl|rows",
    "Print the samples: as a flat table, or as the rows that their file has.",
    among=("csv", "jsonl", "rows"),
)
FORMAT = value(
    "NAME",
    "table (the default), json, markdown, csv, latex, junit or html.",
    among=completion.formats,
)
ID = value("ID", "Show one sample, with each step from reply to score.", "--id")
ID_LIST = value("FILE", "Only the ids in this list. Default for a VOC root: its val.txt.")
IMAGES = value("DIR", "Where --format html finds the pictures.")
NAME = value("TEXT", "The run's name in tables.")
SPLIT = values("NAME", "Only this split, such as val or testA.")
WRITE_CONFIG = value(
    "FILE", "Write a config that repeats this run, with each guess as it was made."
)
STRICT = switch("Exit 1 on a warning.")
WORKERS = value("N", "Processes to use. Default: all cores for a large job, else one.")

SCORING = {
    "truth": values("PATH", "The annotations, if the rows lack them."),
    "dataset": value(
        "NAME",
        "Take the truth from a data set: its YAML file, a fetched one such as refcoco, or a,b,c.",
        among=completion.data_sets,
    ),
    "split": SPLIT,
    "where": values(
        "COLUMN=VALUE", "Only these samples: any of a column's values, in each column named."
    ),
    "dataset_hub": DATASET_HUB,
    "data_dir": DATA_DIR,
    "task": value(
        "NAME",
        "box, multibox, point, caption, mask, semantic, fewshot or judge. Default: inferred.",
        among=completion.tasks,
    ),
    "coords": COORDS,
    "protocol": value(
        "NAME",
        "Score boxes by the rules of evalscope, lmms-eval, ref-l4 or grec, faults included.",
        among=("evalscope", "lmms-eval", "ref-l4", "grec"),
    ),
    "classes": value(
        "SET",
        "Semantic classes: a number, a YAML file, or voc, voc20, ade20k, cityscapes, coco-stuff, "
        "context59, context60, loveda, isprs or camvid.",
        among=completion.class_sets,
    ),
    "list": ID_LIST,
    "episodes": value("FILE", "Few-shot episodes to expect: our list or HSNet's."),
    "metrics": values("NAMES", "Which box, caption or segmentation metrics to give, or all."),
    "field": values(
        "NAME=PATH",
        "Which column is the id, prediction, truth, image, query, width, height or split. "
        "Dots go inside a column.",
    ),
    "partial": switch("Score only the samples that have a prediction."),
    "workers": WORKERS,
    "scheduler": value(
        "ADDRESS", "Score on a Dask cluster: tcp://HOST:8786, or its scheduler file."
    ),
}
RESULT = {
    "by": BY,
    "format": FORMAT,
    "name": NAME,
    "require": require("'ACC@0.5>=85%', '*:IoU.low>0.7', 'n>=2000'"),
    "strict": STRICT,
}
ENDPOINT = {
    "model": value("NAME", "As the endpoint calls it. With --local, a hub's name or a folder."),
    "api_url": value("URL", "Such as http://localhost:8000/v1."),
    "api_key": value("KEY", "Default: REFEVAL_API_KEY, then OPENAI_API_KEY. It is never stored."),
    "local": switch("Run the model in this process, through transformers."),
    "trust_remote_code": switch("With --local: run code that comes with the model."),
    "stream": switch("Ask for each reply as a stream, as some models require."),
    "generation_config": value(
        "JSON", "max_tokens, temperature and the like; or max_tokens=512,top_p=0.9."
    ),
    "concurrency": value(
        "N",
        "Requests in flight, or in a local batch. Default: 8.",
        "--concurrency",
        "--eval-batch-size",
    ),
    "rate": value("N", "Requests a minute, at most."),
    "timeout": value("SECONDS", "For a whole reply, or between a stream's events. Default: 600."),
    "retries": value("N", "Default: 4."),
    "seed": value("N", "For the intervals, and for --local's sampling. Default: 0."),
    "out": value("DIR", "Default: a folder under runs/, named after the model and the data."),
    "work_dir": value("DIR", "As --out, but a second model goes to DIR/MODEL."),
    "use_cache": hidden("--use-cache"),
    "fresh": switch("Set the journal's replies aside, and ask again."),
    "write_config": WRITE_CONFIG,
}
COMMON = {
    "config": value(
        "FILE", "YAML file. Every option is a key; a flag beats the file.", "--config", "-c"
    ),
    "set": values("KEY=VALUE", "Any setting, without a file."),
    "debug": Annotated[bool | None, typer.Option("--debug", help="Show an error's traceback.")],
}
