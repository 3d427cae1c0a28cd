"""`refeval score`."""

import click

from refeval.cli import flags
from refeval.cli.command import command, exit_status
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
    flags.value(
        "--coords",
        "SPACE",
        "The space of predicted boxes: auto (the default), pixels, 0-1, 0-100, 0-1000, or a model, such as gemini.",
    ),
    flags.value("--protocol", "NAME", "Score boxes by the rules of evalscope or lmms-eval, faults included."),
    flags.value("--classes", "SET", "Semantic classes: voc, ade20k, cityscapes, a number or a YAML file."),
    flags.id_list,
    flags.value("--episodes", "FILE", "Few-shot episodes to expect: our list or HSNet's.", type=flags.PATH),
    flags.value("--metrics", "NAMES", "Which caption or semantic metrics to give, or all.", multiple=True),
    flags.field,
    flags.partial,
    flags.by,
    flags.output_format,
    flags.out,
    flags.name,
    flags.require,
    flags.strict,
    flags.workers,
)
def score(options: Options, console: Console) -> int:
    """Score a file of predictions.

    PREDICTIONS are tables (JSON Lines, JSON, CSV, Parquet, xlsx), a folder of them or of labels, or - for stdin.
    """
    from refeval.report.run_report import run_document
    from refeval.scoring.pipeline import score_with

    run = score_with(options)
    console.show(run.summary, lambda: run_document(run))
    return exit_status(complete=run.complete, passed=run.passed)
