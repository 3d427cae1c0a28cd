"""The `refeval` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import gc
import os

import click

from refeval.cli.agree import agree
from refeval.cli.compare import compare
from refeval.cli.episodes import episodes
from refeval.cli.eval import eval
from refeval.cli.fetch import fetch
from refeval.cli.fix_labels import fix_labels
from refeval.cli.judge import judge
from refeval.cli.report import report
from refeval.cli.score import score
from refeval.core.version import __version__


@click.group(
    commands=[score, fix_labels, episodes, fetch, eval, judge, agree, report, compare],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="refeval %(version)s")
def app() -> None:
    """Evaluate vision and vision-language models from the files you have, and learn why a number is off.

    Exit status: 0 done, 1 a gate failed, 2 bad input or usage, 3 incomplete.
    """


def main() -> None:
    # Our matrices are small. A thread for each core would only slow the start and compete with the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and parsed rows are many objects and no cycles, so collecting every 700 finds nothing.
    gc.set_threshold(200_000)
    app(prog_name="refeval")
