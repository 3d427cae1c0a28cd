"""`refeval fix-labels`."""

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import Console, exit_status
from refeval.core.options import Options


@command(
    click.argument("voc_dir", required=False, type=flags.PATH),
    flags.value(
        "--sbd",
        "DIR",
        "SBD's benchmark_RELEASE, dataset or cls, if it is not near VOC.",
        type=flags.PATH,
    ),
    flags.value(
        "--boundary",
        "sbd|band|none",
        "The void for labels that have none. Default: SBD's own boundary.",
        among=("sbd", "band", "none"),
    ),
    flags.switch(
        "palette", "Write VOC's palette, not grey. Default: the form that the output folder has."
    ),
    flags.switch("check", "Write nothing, and exit 1 on damage."),
    flags.switch("undo", "Restore the replaced files and remove the created ones."),
    flags.value(
        "--preview",
        "FILE.png",
        "Also draw the most changed labels. With --check, nothing is repaired.",
        type=flags.PATH,
    ),
    flags.value("--out", "DIR", "Where to write. Default: SegmentationClassAug.", type=flags.PATH),
    flags.output_format,
    flags.workers,
)
def fix_labels(options: Options, console: Console) -> int:
    """Audit and repair PASCAL VOC and SBD labels.

    VOC_DIR is VOC2012, VOCdevkit, their parent, or a plain folder of labels. Originals are never changed.
    """
    from refeval.labels.repair import fix_labels_with
    from refeval.report.label_report import label_document
    from refeval.report.view import View

    result = fix_labels_with(options)
    console.show(View(result.summary, lambda: label_document(result)))
    return exit_status(complete=result.complete, passed=result.passed)
