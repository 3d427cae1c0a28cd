"""`refeval score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from refeval.cli import flags
from refeval.cli.console import command, finish


def score(
    predictions: Annotated[
        list[Path] | None,
        Argument(help="JSON Lines, JSON, CSV or TSV files, a folder of them, or - for standard input."),
    ] = None,
    truth: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="The annotations, if the rows lack them.", rich_help_panel="Input"),
    ] = None,
    task: Annotated[
        str | None, Option(metavar="NAME", help="Default: inferred from the truth.", rich_help_panel="Input")
    ] = None,
    coords: Annotated[
        str | None,
        Option(
            metavar="SPACE",
            help="The space of predicted boxes: auto (the default), pixels, 0-1, 0-100, 0-1000, "
            "or a model, such as qwen2.5-vl or gemini.",
            rich_help_panel="Input",
        ),
    ] = None,
    field: flags.Field = None,
    partial: flags.Partial = None,
    by: flags.By = None,
    output_format: flags.Format = None,
    out: flags.Out = None,
    name: flags.Name = None,
    require: flags.Require = None,
    strict: flags.Strict = None,
    workers: flags.Workers = None,
    config: flags.Config = None,
    settings: flags.Set = None,
    debug: flags.Debug = None,
) -> None:
    """Score a file of predictions."""
    with command(debug) as console:
        from refeval.report.run_report import run_document
        from refeval.scoring.pipeline import score_with

        options = console.options(
            config,
            settings,
            predictions=predictions or None,
            truth=truth,
            task=task,
            coords=coords,
            field=flags.fields(field),
            partial=partial,
            by=by,
            format=output_format,
            out=out,
            name=name,
            require=require,
            strict=strict,
            workers=workers,
            debug=debug,
        )
        run = score_with(options)
        console.show(run.summary, lambda: run_document(run))
        finish(complete=run.complete, passed=run.passed)
