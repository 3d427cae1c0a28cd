"""`refeval judge`."""

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console
from refeval.core.options import Options


@command(
    click.argument("items", required=False, type=flags.PATH),
    *flags.ENDPOINT,
    flags.value(
        "--images",
        "DIR",
        "For a file of prompts: a file or a folder for each prompt's id.",
        type=flags.PATH,
    ),
    flags.value("--query", "TEXT", "With --image, in place of ITEMS."),
    flags.value("--image", "FILE", "A path or an address.", multiple=True, type=flags.PATH),
    flags.value(
        "--source-image", "FILE", "The image that was edited.", multiple=True, type=flags.PATH
    ),
    flags.value(
        "--mode",
        "json|plain",
        "plain asks one yes/no question at a time, for models that write no JSON.",
        among=("json", "plain"),
    ),
    flags.value("--limit", "N", "Only the first items."),
    flags.by,
    flags.output_format,
    flags.name,
    flags.require("'overall>=3', 'pass_rate.low>80%'"),
    flags.strict,
)
def judge(options: Options, console: Console) -> int:
    """Judge generated images against their prompts, from 0 to 4.

    ITEMS is a table with query and reply_imgs. The same command resumes where it stopped.
    """
    from refeval.commands.judge import judge_with

    return console.show_run(judge_with(options))
