import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import refeval
from refeval.cli.app import app
from refeval.tasks.registry import task_of_run

ROOT = Path(__file__).parent.parent
TRUTH = [64, 48, 320, 240]
ELSEWHERE = [400, 300, 600, 450]


def cli(*arguments, stdin=None):
    return CliRunner().invoke(
        app, [str(each) for each in arguments], input=stdin, catch_exceptions=False
    )


def cli_json(*arguments, status=0, stdin=None):
    result = cli(*arguments, "--format", "json", stdin=stdin)
    assert result.exit_code == status, result.stderr
    return json.loads(result.stdout)


def process(*arguments, **options):
    command = [sys.executable, "-m", "refeval", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def row(prediction, **more):
    return {"prediction": prediction, "truth": TRUTH, "width": 640, "height": 480} | more


def lines(rows):
    return "".join(json.dumps(each) + "\n" for each in rows)


def save(name, content):
    """Text and bytes as they are; rows as JSON Lines if the name says so, else as JSON."""
    if not isinstance(content, str | bytes):
        content = lines(content) if str(name).endswith(".jsonl") else json.dumps(content)
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def value(run, metric):
    return run.metrics[metric].value


def findings(run):
    return {finding.code: finding for finding in run.findings}


def warnings(run):
    return [finding.code for finding in run.findings if finding.level == "warning"]


def refusal(*arguments, using=refeval.score, **options):
    with pytest.raises(refeval.RefevalError) as caught:
        using(*arguments, **options)
    return str(caught.value)


def assert_says(message, *words):
    assert [word for word in words if word not in message] == [], message


def maps_of(run, row=0):
    """The pixels that the gallery paints for one sample."""
    return task_of_run(run).panels(run, run.outcomes[row])[0].paint()


def page_data(html):
    """What an HTML report holds for its gallery."""
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', html)[1])


def photos_in(html):
    return [uri for uri in page_data(html)["pictures"] if uri.startswith("data:image/webp")]


def rounded(summary):
    """Sums may differ in their last bits."""
    return json.loads(json.dumps(summary), parse_float=lambda text: round(float(text), 11))
