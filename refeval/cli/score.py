"""`refeval score`."""

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console
from refeval.core.options import Options


@command(
    click.argument("predictions", nargs=-1, type=flags.PATH),
    flags.value("--truth", "PATH", "The annotations, if the rows lack them.", multiple=True, type=flags.PATH),
    flags.value("--dataset", "NAME", "Take the truth from a fetched data set, such as refcoco."),
    flags.split,
    flags.dataset_hub,
    flags.data_dir,
    flags.value("--task", "NAME", "Default: inferred from the truth."),
    flags.coords,
    flags.value("--protocol", "NAME", "Score boxes by the rules of evalscope or lmms-eval, faults included."),
    flags.value("--classes", "SET", "Semantic classes: voc, ade20k, cityscapes, a number or a YAML file."),
    flags.id_list,
    flags.value("--episodes", "FILE", "Few-shot episodes to expect: our list or HSNet's.", type=flags.PATH),
    flags.value("--metrics", "NAMES", "Which caption or semantic metrics to give, or all.", multiple=True),
    flags.field,
    flags.partial,
    flags.out,
    *flags.RESULT,
    flags.workers,
)
def score(options: Options, console: Console) -> int:
    """Score a file of predictions.

    PREDICTIONS are tables (JSON Lines, JSON, CSV, Parquet, xlsx), a folder of them or of labels, or - for stdin.
    """
    from refeval.scoring.pipeline import score_with

    return console.show_run(score_with(options))
