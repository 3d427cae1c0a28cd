"""What is around every command: its options from all sources, errors as messages, and the exit status."""

import sys
from collections.abc import Callable
from typing import Any

import click

from refeval.cli import flags
from refeval.cli.console import Console, OutputClosed, progress_bar
from refeval.core.errors import RefevalError
from refeval.core.options import Display, Options, build, gather, within_limits
from refeval.report.plain import printable
from refeval.runtime import progress

Body = Callable[[Options, Console], int]

# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            key = error.option_name.lstrip("-").replace("-", "_")
            hint = f"A setting that has no flag is given as --set {key}=VALUE."
            if key in ("out", "output", "o"):
                hint = "To save what a command prints, end it with `> FILE`."
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from error


def command(*parameters: flags.Decorator) -> Callable[[Body], click.Command]:
    """Make a command of a function that takes its options and returns its exit status."""

    def make(body: Body) -> click.Command:
        def callback(**values: Any) -> None:
            sys.exit(_run(body, values))

        for parameter in reversed([*parameters, *flags.COMMON]):
            parameter(callback)
        return click.command(body.__name__.replace("_", "-"), cls=_Command, help=body.__doc__)(
            callback
        )

    return make


def _run(body: Body, values: dict[str, Any]) -> int:
    config, assignments = values.pop("config"), values.pop("set")
    display = Display(debug=bool(values["debug"]))
    token = progress.display.set(progress_bar if sys.stderr.isatty() else None)
    listening = progress.listener.set(Console(display).say)
    try:
        with within_limits(gather(config, assignments, **flags.given(values))) as options:
            display = build(Display, options)
            if display.images and not display.images.is_dir():
                raise RefevalError(
                    "there is no such folder", where=display.images, remedy="Correct --images."
                )
            return body(options, Console(display))
    except OutputClosed:
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        return _report(error, debug=display.debug)
    finally:
        progress.display.reset(token)
        progress.listener.reset(listening)


def _report(error: Exception, *, debug: bool) -> int:
    if debug:
        import traceback

        traceback.print_exception(error)
    if isinstance(error, MemoryError):
        error = RefevalError(
            "out of memory", remedy="Use fewer --workers, or give the rows as JSON Lines."
        )
    elif not isinstance(error, RefevalError):
        error = RefevalError(
            f"refeval itself failed ({error!r})", remedy="Please report it, with --debug's output."
        )
    print(f"error: {printable(str(error))}", file=sys.stderr)
    return error.exit_status
