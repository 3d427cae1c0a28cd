"""`refeval report` and `refeval compare`."""

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console, exit_status
from refeval.core.options import Options

_RUNS = click.argument("runs", nargs=-1, type=flags.PATH)


@command(
    _RUNS,
    flags.value("--worst", "N", "Also show the worst samples, with their replies."),
    flags.value("--id", "ID", "Show one sample, with each step from reply to score."),
    *flags.SCORING,
    *flags.RESULT,
    flags.images,
)
def report(options: Options, console: Console) -> int:
    """Show a run, or several side by side.

    RUNS are folders that --out wrote, or files of predictions.
    """
    from refeval.report.run_views import report_with

    result = report_with(options, console.image_folders)
    console.show(result.view)
    return exit_status(complete=result.view.complete, passed=result.passed)


@command(
    _RUNS,
    flags.value("--fail-on-regression", "METRIC", "Exit 1 if it is significantly worse.", multiple=True),
    *flags.SCORING,
    flags.by,
    flags.output_format,
    flags.require,
    flags.strict,
)
def compare(options: Options, console: Console) -> int:
    """Test whether runs differ from the first, the baseline.

    RUNS are folders that --out wrote, or files of predictions. --require bounds the difference.
    """
    from refeval.report.compare_report import comparison_view
    from refeval.scoring.compare import compare_with

    result = compare_with(options)
    console.show(comparison_view(result))
    return exit_status(complete=result.complete, passed=result.passed)
