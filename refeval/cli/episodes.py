"""`refeval episodes`."""

import click

from refeval.cli import flags
from refeval.cli.command import command
from refeval.cli.console import DONE, Console
from refeval.core.messages import count
from refeval.core.options import Options


@command(
    click.argument("voc_dir", required=False, type=flags.PATH),
    flags.value("--fold", "N", "0 to 3."),
    flags.value("--shots", "K", "Support images for each episode. Default: 1."),
    flags.value("--count", "N", "Episodes. Default: each pair of image and class once."),
    flags.value("--seed", "N", "Default: 0."),
    flags.value("--min-pixels", "N", "The smallest object that counts. Default: 2048."),
    flags.id_list,
    flags.value(
        "--out", "PATH", "A .jsonl file, or a folder. Default: standard output.", type=flags.PATH
    ),
    flags.workers,
)
def episodes(options: Options, console: Console) -> int:
    """Write a seeded list of PASCAL-5i episodes, as JSON Lines."""
    from refeval.labels.episodes import draw_episodes

    drawn = draw_episodes(options)
    if not drawn.file:
        console.write(drawn.text)
    console.say_findings(drawn.findings)
    console.say(
        f"{count(drawn.size, 'episode')} from {drawn.labels}"
        + (f", in {drawn.file}" if drawn.file else "")
    )
    return DONE
