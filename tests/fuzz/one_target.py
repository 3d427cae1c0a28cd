"""Fuzz one target: its name, then the seconds. atheris ends the process."""

import hashlib
import os
import pkgutil
import sys
import traceback
import warnings
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["refeval"], enable_loader_override=False):
    import refeval
    from refeval import RefevalError

    # Some are imported on first use, which would be too late.
    for module in pkgutil.walk_packages(refeval.__path__, "refeval."):
        if module.name != "refeval.__main__":
            import_module(module.name)
    from tests.fuzz.targets import FOLDER, TARGETS, WORDS


def fuzz(name, seconds):
    """It goes on after a find, and keeps one input for each place that raised."""
    target, folder = TARGETS[name], FOLDER / name
    for part in ("corpus", "finds", "scratch"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    os.chdir(folder / "scratch")
    for seed in target.seeds():
        (folder / "corpus" / hashlib.sha256(seed).hexdigest()).write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))

    def try_one(content):
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                target.run(content)
        except RefevalError:
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = ([frame for frame in frames if "/refeval/" in frame.filename] or frames)[-1]
            find = (
                folder
                / "finds"
                / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            )
            if not find.exists():
                find.write_bytes(content)
                find.with_suffix(".txt").write_text(
                    traceback.format_exc(), errors="backslashreplace"
                )

    flags = [
        f"-max_total_time={seconds}",
        "-timeout=10",
        "-rss_limit_mb=3000",
        "-max_len=4096",
        f"-dict={folder}/words",
    ]
    atheris.Setup(
        [name, str(folder / "corpus"), *flags, f"-artifact_prefix={folder}/finds/"], try_one
    )
    atheris.Fuzz()


fuzz(*sys.argv[1:])
