"""The flags that mean the same in every command. None stands for "not given", so that a config can speak."""

from pathlib import Path
from typing import Annotated

from typer import Option

from refeval.core.options import split_assignment

_INPUT, _OUTPUT, _GATES, _RUNNING = "Input", "Output", "Gates", "Running"

Config = Annotated[
    Path | None,
    Option("-c", "--config", metavar="FILE", help="YAML file. Every option is a key; a flag beats the file."),
]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting, without a file.")]
Field = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=PATH",
        help="Which column is the id, prediction, truth, image, query, width, height or split. Dots go inside.",
        rich_help_panel=_INPUT,
    ),
]
Partial = Annotated[
    bool | None,
    Option("--partial/--no-partial", help="Score only the samples that have a prediction.", rich_help_panel=_INPUT),
]
Format = Annotated[
    str | None, Option("--format", metavar="NAME", help="table (the default) or json.", rich_help_panel=_OUTPUT)
]
Out = Annotated[Path | None, Option(metavar="DIR", help="Save the run in this folder.", rich_help_panel=_OUTPUT)]
Name = Annotated[str | None, Option(metavar="TEXT", help="The run's name in tables.", rich_help_panel=_OUTPUT)]
By = Annotated[
    list[str] | None,
    Option(metavar="FIELD", help="Also give the metrics for each value of this column.", rich_help_panel=_OUTPUT),
]
Require = Annotated[
    list[str] | None,
    Option(metavar="GATE", help="Exit 1 unless it holds: 'ACC@0.5>=85%', 'testA:IoU.low>0.7'.", rich_help_panel=_GATES),
]
Strict = Annotated[bool | None, Option("--strict/--no-strict", help="Exit 1 on a warning.", rich_help_panel=_GATES)]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Processes to use. Default: every core, if the job repays it.", rich_help_panel=_RUNNING),
]
Debug = Annotated[bool | None, Option("--debug", help="Show the traceback of an error.", rich_help_panel=_RUNNING)]


def fields(assignments: list[str] | None) -> dict[str, str] | None:
    return dict(split_assignment(text, "--field") for text in assignments) if assignments else None
