"""Dask workers whose refeval has its modules elsewhere, as the first release does."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from refeval.runtime import progress
from tests.helpers import assert_says, refusal, save
from tests.scoring.test_cluster import MASKS, Dask


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_another_layout_is_said_to_have_another_version(joins_late, tmp_path_factory):
    save("other/refeval/__init__.py", '__version__ = "0.1.0"')
    with ExitStack() as stack:
        dask = Dask(tmp_path_factory.mktemp("dask"), stack)

        def start_worker(*_):
            dask.workers(PYTHONPATH=str(Path("other").absolute()))

        if joins_late:
            stack.callback(progress.listener.reset, progress.listener.set(start_worker))
        else:
            start_worker()
        message = refusal(MASKS, scheduler=dask.address, cluster_timeout=120)
    assert_says(message, "has another version of refeval", "Install the same refeval")
