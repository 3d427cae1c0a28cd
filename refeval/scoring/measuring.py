"""Cut the samples into batches, and have the task measure each: here, in other processes, or on a cluster."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from refeval.core.samples import Samples
from refeval.runtime.progress import progress
from refeval.runtime.workers import parallel_map, worker_count
from refeval.scoring.options import ScoreOptions
from refeval.tasks.protocol import Batch, Task

if TYPE_CHECKING:
    from refeval.runtime.cluster import Cluster

Measure = Callable[[Task, Samples], list[Any]]

_LONGEST_PATH = 4096


@contextmanager
def measuring(options: ScoreOptions) -> Iterator[Measure]:
    """Entered before the files are read, so that a fault of the cluster costs no wait."""
    if not options.scheduler:
        yield partial(_on_this_machine, options.workers)
        return
    from refeval.runtime.cluster import connect

    with connect(options.scheduler, options.cluster_timeout) as cluster:
        yield partial(_on_cluster, cluster)


def _on_this_machine(asked_workers: int | None, task: Task, samples: Samples) -> list[Any]:
    workers = worker_count(asked_workers, len(samples), task.samples_per_worker)
    return _in_batches(
        task, samples, workers, lambda batches: parallel_map(task.measure, batches, workers)
    )


def _on_cluster(cluster: "Cluster", task: Task, samples: Samples) -> list[Any]:
    def files_of(batch: Batch) -> Sequence[str]:
        values = (*batch.predictions, *batch.truths) if task.reads_files else ()
        return [
            path
            for v in values
            if isinstance(v, str | os.PathLike) and len(path := str(v)) < _LONGEST_PATH
        ]

    workers = max(cluster.threads, 1)
    return _in_batches(
        task,
        samples,
        workers,
        lambda batches: cluster.parallel_map(task.measure, batches, files_of),
    )


def _in_batches(
    task: Task, samples: Samples, workers: int, run: Callable[[Iterable[Batch]], Iterable[Any]]
) -> list[Any]:
    size = min(task.batch_size, -(-len(samples) // workers))
    spans = [
        slice(start, min(start + size, len(samples))) for start in range(0, len(samples), size)
    ]
    results = run(Batch.of(samples, span, task.batch_tags) for span in spans)
    measured = []
    with progress("Scoring", len(samples), "sample") as advance:
        for result, span in zip(results, spans, strict=True):
            measured.append(result)
            advance(span.stop - span.start)
    return measured
