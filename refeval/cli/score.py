"""`refeval score`."""

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console
from refeval.core.options import Options


@command(
    click.argument("predictions", nargs=-1, type=flags.PATH),
    *flags.SCORING,
    flags.out,
    *flags.RESULT,
    flags.images,
)
def score(options: Options, console: Console) -> int:
    """Score a file of predictions.

    PREDICTIONS are tables (JSON Lines, JSON, CSV, Parquet, xlsx), a folder of them or of labels, or - for stdin.
    """
    from refeval.commands.score import score_with
    from refeval.scoring.options import score_options

    run = score_with(options)
    return console.show_run(run, next(iter(score_options(options).predictions)).parent)
