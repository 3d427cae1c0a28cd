"""`refeval compare`."""

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console, exit_status
from refeval.core.options import Options


@command(
    flags.runs,
    flags.value(
        "--fail-on-regression", "METRIC", "Exit 1 if it is significantly worse.", multiple=True
    ),
    *flags.SCORING,
    flags.by,
    flags.output_format,
    flags.require("'ACC@0.5>=-0.01' allows a loss of one point"),
    flags.strict,
)
def compare(options: Options, console: Console) -> int:
    """Test whether runs differ from the first, the baseline.

    RUNS are folders that --out wrote, or files of predictions. --require bounds the difference.
    """
    from refeval.commands.compare import compare_with
    from refeval.report.compare_report import comparison_view

    result = compare_with(options)
    console.show(comparison_view(result))
    return exit_status(complete=result.complete, passed=result.passed)
