"""Have the task measure the samples in batches: here, in workers or on a cluster."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from refeval.core.samples import Samples
from refeval.runtime.progress import progress
from refeval.runtime.workers import parallel_map, worker_count
from refeval.scoring.settings import ScoreSettings
from refeval.tasks.protocol import Batch, Task

if TYPE_CHECKING:
    from refeval.runtime.cluster import Cluster

_LONGEST_PATH = 4096


@contextmanager
def cluster_if_any(settings: ScoreSettings) -> Iterator["Cluster | None"]:
    """Connect to the cluster that the settings name, if they name one."""
    if not settings.scheduler:
        yield None
        return
    from refeval.runtime.cluster import connect

    with connect(settings.scheduler, settings.cluster_timeout) as cluster:
        yield cluster


def measure(
    task: Task, samples: Samples, asked_workers: int | None, cluster: "Cluster | None"
) -> list[Any]:
    """Run the task's `measure` over all the samples, and give its results in their order."""
    if cluster:
        workers = max(cluster.threads, 1)
    else:
        workers = worker_count(asked_workers, len(samples), task.samples_per_worker)

    size = min(task.batch_size, math.ceil(len(samples) / workers))
    spans = []
    for start in range(0, len(samples), size):
        spans.append(slice(start, min(start + size, len(samples))))
    batches = (Batch.of(samples, span, task.batch_tags) for span in spans)
    if cluster:
        results = cluster.parallel_map(task.measure, batches, partial(_files_of, task))
    else:
        results = parallel_map(task.measure, batches, workers)

    measured = []
    with progress("Scoring", len(samples), "sample") as advance:
        for result, span in zip(results, spans, strict=True):
            measured.append(result)
            advance(span.stop - span.start)
    return measured


def _files_of(task: Task, batch: Batch) -> list[str]:
    """List the values of a batch that may be files, which a cluster's worker has to see."""
    if not task.reads_files:
        return []
    files = []
    for value in (*batch.predictions, *batch.truths):
        if isinstance(value, str | os.PathLike) and len(str(value)) < _LONGEST_PATH:
            files.append(str(value))
    return files
