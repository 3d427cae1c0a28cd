"""`refeval report`."""

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console, exit_status
from refeval.core.options import Options


@command(
    flags.runs,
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
    from refeval.commands.report import report_with

    result = report_with(options, console.image_folders)
    console.show(result.view)
    return exit_status(complete=result.view.complete, passed=result.passed)
