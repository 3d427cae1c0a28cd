"""`refeval eval`."""

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import DONE, Console
from refeval.core.options import Options
from refeval.report.document import Grid, Text


@command(
    *flags.ENDPOINT,
    flags.value("--datasets", "NAME...", "refcoco, refcoco+ or refcocog.", multiple=True),
    # EvalScope's flag takes several names, which a flag here cannot.
    click.argument("more_datasets", nargs=-1, metavar=""),
    flags.value(
        "--mode",
        "MODE",
        "bbox (the default) or seg: caption a region. bbox_rec: find an expression's box.",
        among=("bbox", "seg", "bbox_rec"),
    ),
    flags.split,
    flags.value("--limit", "N", "Objects for each split."),
    flags.coords,
    flags.value(
        "--dataset-args",
        "JSON",
        "As in EvalScope: subset_list, local_path and extra_params.eval_mode.",
    ),
    flags.value("--dataset-hub", "HUB", "huggingface (the default), modelscope, or local."),
    flags.data_dir,
    flags.switch(
        "dry-run", "Write the first prompts and images and count the requests, with no call."
    ),
    click.option("--eval-type", hidden=True),
    click.option("--no-timestamp", is_flag=True, default=None, hidden=True),
    *flags.RESULT,
)
def eval(options: Options, console: Console) -> int:
    """Run a model on RefCOCO through an OpenAI-compatible endpoint.

    The same command resumes where it stopped.
    """
    from refeval.commands.eval import DryRun, evaluate
    from refeval.report.view import View

    if more := options.pop("more_datasets", None):
        named = options.get("datasets")
        options["datasets"] = more._replace(
            value=[*(named.value if named and not named.where else ()), *more.value]
        )
    result = evaluate(options)
    if not isinstance(result, DryRun):
        return console.show_run(result)
    sizes = Grid(
        ["split", "requests"], [[name, f"{size:,}"] for name, size in result.splits.items()]
    )
    where = Text(
        f"{result.requests:,} requests would be made. The first prompts and images are in:",
        "strong",
    )
    console.show(
        View(result.summary, lambda: [[sizes], [where, Text(str(result.folder), verbatim=True)]])
    )
    return DONE
