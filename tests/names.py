"""The names that users meet today. The manual explains each, and released ones must remain."""

import re

from refeval.commands.agree import AgreeSettings
from refeval.commands.compare import CompareSettings
from refeval.commands.eval import EvalSettings
from refeval.commands.fetch import FetchSettings
from refeval.commands.options import Display, gather
from refeval.commands.report import ReportSettings
from refeval.endpoint.judge_settings import JudgeSettings
from refeval.labels.episodes import EpisodeSettings
from refeval.labels.repair import RepairSettings
from refeval.scoring.agreement import METRICS
from refeval.scoring.settings import ScoreSettings
from refeval.tasks.registry import TASKS, make_task, setting_names
from tests.helpers import ROOT


def config_keys():
    kinds = [Display, ScoreSettings, ReportSettings, CompareSettings, RepairSettings]
    kinds += [EpisodeSettings, FetchSettings, EvalSettings, JudgeSettings, AgreeSettings]
    keys = [key for kind in kinds for key in kind.known_keys()]
    keys += [key for task in TASKS for key in setting_names(task)]
    return {key.rstrip("_") for key in keys}


def metric_names():
    everything = gather(None, metrics="all", fold=0)
    metrics = [metric for task in TASKS for metric in make_task(task, everything).metrics]
    return {metric.name for metric in [*METRICS, *metrics]}


def finding_codes():
    source = "".join(path.read_text() for path in ROOT.glob("refeval/**/*.py"))
    return set(re.findall(r'\b(?:warning|note|Finding)\(\s*"([a-z-]+)"', source))
