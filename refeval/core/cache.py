"""Where downloads and indexes are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if named := os.environ.get("REFEVAL_CACHE"):
        return Path(named).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("refeval", appauthor=False)
