import argparse
import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

BENCHMARKS = [
    "boxes",
    "reward",
    "masks",
    "labels",
    "semantic",
    "slices",
    "captions",
    "endpoint",
    "page",
    "scale",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--boxes", type=Path, help="a real JSON Lines file to repeat, in place of generated rows"
    )
    parser.add_argument(
        "--masks", type=Path, help="real rows of two RLEs, `prediction` and `truth`"
    )
    parser.add_argument("--labels", type=Path, help="a folder of real VOC labels, likewise")
    parser.add_argument(
        "--captions", type=Path, nargs="+", help="real JSON Lines files of captions"
    )
    arguments = parser.parse_args()
    print(
        f"Python {platform.python_version()}, {os.cpu_count()} cores; medians of "
        f"{arguments.repeats} alternating runs"
    )
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            import_module(f"benchmarks.{name}").run(Path(folder), arguments)


if __name__ == "__main__":
    main()
