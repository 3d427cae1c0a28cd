import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# Never the user's own cache. This one stays between runs, since the paraphrase index takes seconds to build.
os.environ["REFEVAL_CACHE"] = str(Path(__file__).parent.parent / "build/test-cache")
