"""`refeval fetch`."""

import click

from refeval.cli import completion, flags
from refeval.cli.command import command
from refeval.cli.console import DONE, Console, exit_status
from refeval.core.options import Options


@command(
    click.argument("name", required=False, shell_complete=completion.among(completion.data_sets)),
    flags.split,
    flags.value("--dataset", "NAME", "For coco-images: the data set whose images to fetch."),
    flags.value(
        "--from",
        "FILE",
        "Take an archive or a file that you already have.",
        multiple=True,
        type=flags.PATH,
    ),
    flags.dataset_hub,
    flags.data_dir,
    flags.output_format,
)
def fetch(options: Options, console: Console) -> int:
    """Download a data set, or list those that are known."""
    from refeval.commands import fetch as fetcher
    from refeval.datasets.catalogue import Catalogue
    from refeval.report.fetch_report import catalogue_document, fetched_document
    from refeval.report.view import View

    settings = fetcher.fetch_options(options)
    catalogue = Catalogue(settings)
    if settings.name is None:
        entries = fetcher.list_entries(catalogue)
        listing = {"cache": str(catalogue.root), "entries": entries}
        console.show(View(lambda: listing, lambda: catalogue_document(entries, catalogue.root)))
        return DONE
    fetched = fetcher.fetch(catalogue, settings)
    console.show(View(fetched.summary, lambda: fetched_document(fetched)))
    return exit_status(complete=not fetched.repair or fetched.repair.complete)
