"""`refeval agree`."""

from functools import partial

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console, exit_status
from refeval.core.options import Options


@command(
    click.argument("file", required=False, type=flags.PATH),
    flags.value(
        "--human", "FIELD", "The column of people's ratings. Several, as a,b, are averaged."
    ),
    flags.value(
        "--score",
        "FIELD",
        "The column of scores. Default: the rubric's overall, from the verdicts.",
    ),
    flags.output_format,
    flags.name,
    flags.require("'Spearman.low>0.3'"),
    flags.strict,
)
def agree(options: Options, console: Console) -> int:
    """Measure how well a judge agrees with people."""
    from refeval.commands.agree import agree_with
    from refeval.report.agree_report import agreement_document
    from refeval.report.view import View

    result = agree_with(options)
    document = partial(agreement_document, result)
    console.show(
        View(result.summary, document, result.name, result.gates, findings=result.findings)
    )
    return exit_status(passed=all(gate.passed for gate in result.gates))
