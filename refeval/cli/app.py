"""The `refeval` command and its subcommands. Each imports what it needs only when it runs."""

from __future__ import annotations

import atexit
import gc
import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from refeval.cli import completion, flags, keys
from refeval.cli.flags import argument, arguments, hidden, switch, value, values
from refeval.core.version import __version__

if TYPE_CHECKING:
    from refeval.cli.console import Console
    from refeval.core.config import Options

    Body = Callable[[Options, Console], int]

# With rich's markup off, neither help nor a user's text in an error is read as markup.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


def main() -> None:
    """Run the command line."""
    # Our matrices are small. A thread for each core would slow the start, and compete with workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pydantic would search all installed packages for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # Imports and parsed rows are many objects and no cycles, so frequent collections find nothing.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # Nor would the last one, which Python makes as it exits.
    # typer would prepare the flags of every command, and not only of the one that is to run.
    named = [command for command in app.registered_commands if command.name in sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    if completion.is_asked_for():
        completion.answer(partial(app, prog_name="refeval"))
    else:
        app(prog_name="refeval")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"refeval {__version__}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Show the version."
)


@app.callback()
def _refeval(version: Annotated[bool, _VERSION] = False) -> None:
    """Evaluate vision and vision-language models from the files you have, and learn why a number
    is off.

    Exit status: 0 done, 1 a gate failed, 2 bad input or usage, 3 incomplete.
    """


class _Command(TyperCommand):
    """A command that says what to write instead of a flag that it lacks."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        problem = keys.watch(args)
        if problem:
            ctx.fail(problem)
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            message = keys.hide(error.format_message())
            if not hasattr(error, "possibilities"):  # Only the error for an unknown flag has them.
                if message != error.format_message():
                    ctx.fail(message)
                raise
            key = error.option_name.lstrip("-").replace("-", "_")  # type: ignore[attr-defined]
            hint = f"A setting that has no flag is given as --set {key}=VALUE."
            if key in ("out", "output", "o"):
                hint = "To save what a command prints, end it with `> FILE`."
            ctx.fail(keys.hide(f"{message}\n{hint}"))
            raise


def command(**own_flags: Any) -> Callable[[Body], Body]:
    """Register a function, which takes options and gives an exit status, as a typer command.

    Commands share most of their flags and pass all of them on as options. So the flags are listed
    here, by name and type, and not as parameters of the function.
    """

    def register(body: Body) -> Body:
        def callback(**given: Any) -> None:
            from refeval.cli.console import run_command

            raise typer.Exit(run_command(body, given))

        parameters = []
        for name, annotation in (own_flags | flags.COMMON).items():
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=None, annotation=annotation))
        callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        name = body.__name__.replace("_", "-")
        app.command(name, cls=_Command, help=inspect.getdoc(body))(callback)
        return body

    return register


@command(
    predictions=arguments("PREDICTIONS"),
    **flags.SCORING,
    out=value("DIR", "Save the run in this folder."),
    write_config=flags.WRITE_CONFIG,
    **flags.RESULT,
    images=flags.IMAGES,
)
def score(options: Options, console: Console) -> int:
    """Score a file of predictions.

    PREDICTIONS are tables (JSON Lines, JSON, CSV, Parquet, xlsx), a folder of them or of labels, or
    - for standard input.
    """
    from refeval.commands.score import score_settings, score_with

    run = score_with(options)
    if not score_settings(options).out:  # A saved run keeps the folder for its page.
        console.note_unused_images()
    return console.show_run(run)


@command(
    runs=arguments("RUNS"),
    worst=value("N", "Also show the worst samples, with their replies."),
    id=flags.ID,
    only=values("CAUSE", "Only the samples with this cause, or misses, hits or a status."),
    export=flags.EXPORT,
    metric=values("NAME", "What the table of several runs holds. Default: the headline."),
    decimals=value("N", "In that table. Default: 2."),
    names=values("NAMES", "Of its rows, in the runs' order: a,b,c."),
    published=value("FILE", "A CSV of published rows, to add to it as quoted."),
    sort=value("METRIC", "Order its rows by this, the best first."),
    **flags.SCORING,
    **flags.RESULT,
    images=flags.IMAGES,
)
def report(options: Options, console: Console) -> int:
    """Show a run, or several side by side.

    RUNS are folders that --out wrote, or files of predictions.
    """
    from refeval.commands.report import report_with

    console.note_unused_images()
    result = report_with(options)
    return console.show(result.view, passed=result.passed)


@command(
    runs=arguments("RUNS"),
    fail_on_regression=values("METRIC", "Exit 1 if it is significantly worse."),
    id=flags.ID,
    only=values("CHANGE", "For --export or the page: fixed, broken, or a cause."),
    export=flags.EXPORT,
    **flags.SCORING,
    by=flags.BY,
    format=flags.FORMAT,
    require=flags.require("'ACC@0.5>=-0.01' allows a loss of one point"),
    strict=flags.STRICT,
    images=flags.IMAGES,
)
def compare(options: Options, console: Console) -> int:
    """Test whether runs differ from the first, the baseline.

    RUNS are folders that --out wrote, or files of predictions. --require bounds the difference.
    """
    from refeval.commands.compare import view_of_comparison

    console.note_unused_images()
    result = view_of_comparison(options)
    return console.show(result.view, passed=result.passed)


@command(
    voc_dir=argument("VOC_DIR"),
    sbd=value("DIR", "SBD's benchmark_RELEASE, dataset or cls, if it is not near VOC."),
    boundary=value(
        "sbd|band|none",
        "The void for labels that have none. Default: SBD's own boundary.",
        among=("sbd", "band", "none"),
    ),
    palette=switch("Write VOC's palette, not grey. Default: the form that the output folder has."),
    check=switch("Write nothing, and exit 1 on damage."),
    undo=switch("Restore the replaced files and remove the created ones."),
    preview=value(
        "FILE.png", "Also draw the most changed labels. With --check, nothing is repaired."
    ),
    out=value("DIR", "Where to write. Default: SegmentationClassAug."),
    format=flags.FORMAT,
    workers=flags.WORKERS,
)
def fix_labels(options: Options, console: Console) -> int:
    """Audit and repair PASCAL VOC and SBD labels.

    VOC_DIR is VOC2012, VOCdevkit, their parent, or a plain folder of labels. Originals are never
    changed.
    """
    from refeval.commands.fix_labels import fix_labels_with
    from refeval.reports.labels import label_document
    from refeval.reports.view import View

    result = fix_labels_with(options)
    view = View(result.summary, partial(label_document, result), complete=result.complete)
    return console.show(view, passed=result.passed)


@command(
    voc_dir=argument("VOC_DIR"),
    fold=value("N", "0 to 3."),
    shots=value("K", "Support images for each episode. Default: 1."),
    count=value("N", "Episodes. Default: each pair of image and class once."),
    seed=value("N", "Default: 0."),
    min_pixels=value("N", "The smallest object that counts. Default: 2048."),
    list=flags.ID_LIST,
    out=value("PATH", "A .jsonl file, or a folder. Default: standard output."),
    workers=flags.WORKERS,
)
def episodes(options: Options, console: Console) -> int:
    """Write a seeded list of PASCAL-5i episodes, as JSON Lines."""
    from refeval.cli.console import DONE, say
    from refeval.commands.episodes import episodes_with
    from refeval.core.messages import count

    drawn = episodes_with(options)
    account = f"{count(drawn.size, 'episode')} from {drawn.labels}"
    if drawn.file:
        account += f", in {drawn.file}"
    else:
        console.write(drawn.text)
    console.say_findings(drawn.findings)
    say(account)
    return DONE


@command(
    name=argument("NAME", among=completion.data_sets),
    split=flags.SPLIT,
    dataset=value("NAME", "For coco-images: the data set whose images to fetch."),
    from_=values("FILE", "Take an archive or a file that you already have.", "--from"),
    annotations_only=switch("Leave out the images, which only eval needs."),
    dataset_hub=flags.DATASET_HUB,
    data_dir=flags.DATA_DIR,
    format=flags.FORMAT,
)
def fetch(options: Options, console: Console) -> int:
    """Download a data set, by its name or its YAML file, or list those that are known."""
    from refeval.commands.fetch import Listing, fetch_with
    from refeval.reports.view import View

    result = fetch_with(options)
    if isinstance(result, Listing):
        return console.show(View(result.summary, result.document))
    console.say_findings(result.notes)
    complete = result.repair is None or result.repair.complete
    return console.show(View(result.summary, result.document, complete=complete))


@command(
    **flags.ENDPOINT,
    datasets=values(
        "NAME...", "A table, a data set's YAML file, or one that `refeval fetch` lists."
    ),
    more_datasets=arguments("NAME"),
    images=value("DIR", "The folder of the images that the rows name."),
    task=value(
        "NAME",
        "Ask for a box, click, multibox, point or caption. Default: as the truth suggests.",
        among=completion.questions,
    ),
    field=values(
        "NAME=PATH", "Which column is the id, image, query, truth, width, height or split."
    ),
    prompt=value("TEXT", "With {query}, or any other column, where a row's text goes."),
    system_prompt=value("TEXT", "Default: none, or the data set's."),
    mode=value(
        "MODE",
        "For RefCOCO. bbox (the default) or seg: caption a region. bbox_rec: find a box.",
        "--mode",
        among=("bbox", "seg", "bbox_rec"),
    ),
    split=flags.SPLIT,
    limit=value("N", "Only the first samples of each split, or a share such as 0.1."),
    shuffle=switch("Have --limit choose at random, by --seed."),
    coords=flags.COORDS,
    dataset_args=value("JSON", "As in EvalScope: subset_list, local_path, dataset_id and others."),
    dataset_hub=value("HUB", "huggingface (the default), modelscope, or local."),
    data_dir=flags.DATA_DIR,
    dry_run=switch("Write the first prompts and images and count the requests, with no call."),
    dataset_dir=hidden("--dataset-dir"),
    eval_type=hidden("--eval-type"),
    model_id=hidden("--model-id"),
    repeats=hidden("--repeats"),
    ignore_errors=hidden("--ignore-errors", takes_value=False),
    no_timestamp=hidden("--no-timestamp", takes_value=False),
    **flags.RESULT,
)
def eval(options: Options, console: Console) -> int:
    """Run a model on a data set, through an OpenAI-compatible endpoint or in this process.

    The same command resumes where it stopped.
    """
    from refeval.commands.dry_run import DryRun
    from refeval.commands.eval import eval_with
    from refeval.reports.view import View

    result = eval_with(options)
    if isinstance(result, DryRun):
        return console.show(View(result.summary, result.document))
    return console.show_run(result)


@command(
    items=argument("ITEMS"),
    **flags.ENDPOINT,
    checks=value("FILE", "A prompt set: DSG-1k, DPG-Bench, GenEval 2, GEdit-Bench, or your own."),
    images=value("DIR", "For a file of prompts: a file or a folder for each prompt's id."),
    grid=value(
        "auto|2x2|none",
        "Whether each image is a grid of four, as in DPG-Bench.",
        among=("auto", "2x2", "none"),
    ),
    query=value("TEXT", "With --image, in place of ITEMS."),
    image=values("FILE", "A path or an address."),
    source_image=values("FILE", "The image that was edited."),
    mode=value(
        "json|plain|soft",
        "plain asks one yes/no question at a time. soft also reads the probability of yes.",
        among=("json", "plain", "soft"),
    ),
    limit=value("N", "Only the first items, or a share such as 0.1."),
    **flags.RESULT | {"require": flags.require("'overall>=3', 'pass_rate.low>80%'")},
)
def judge(options: Options, console: Console) -> int:
    """Judge generated images against their prompts, from 0 to 4.

    ITEMS is a table with query and reply_imgs. The same command resumes where it stopped.
    """
    from refeval.commands.judge import judge_with

    return console.show_run(judge_with(options))


@command(
    file=argument("FILE"),
    human=value("FIELD", "The column of people's ratings. Several, as a,b, are averaged."),
    score=value("FIELD", "The column of scores. Default: the verdicts' overall, or soft_mean."),
    within=value("FIELD", "Also rank the rows that share this column, such as query, in pairs."),
    format=flags.FORMAT,
    name=flags.NAME,
    require=flags.require("'Spearman.low>0.3'"),
    strict=flags.STRICT,
)
def agree(options: Options, console: Console) -> int:
    """Measure how well a judge agrees with people."""
    from refeval.commands.agree import agree_with
    from refeval.reports.agreement import agreement_view

    agreement = agree_with(options)
    passed = all(gate.passed for gate in agreement.gates)
    return console.show(agreement_view(agreement), passed=passed)
