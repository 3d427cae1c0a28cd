"""The `refeval` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import os
from typing import Annotated

import typer

from refeval.cli.score import score
from refeval.core.version import __version__

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
app.command()(score)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"refeval {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Evaluate vision and vision-language models from the files you have, and learn why a number is off.

    Exit status: 0 done, 1 a gate failed, 2 bad input or usage, 3 incomplete.
    """


def main() -> None:
    # Our matrices are small. A thread for each core would only slow the start and compete with the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app(prog_name="refeval")
