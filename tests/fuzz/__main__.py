"""`make fuzz`: each target under atheris, in a process of its own.

Finds and corpora are kept in build/fuzz.
"""

import argparse
import subprocess
import sys

from tests.fuzz.targets import FOLDER, TARGETS


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, default=300, help="for each")
    arguments = parser.parse_args()
    failed = False
    for name in arguments.names or TARGETS:
        command = [sys.executable, "-m", "tests.fuzz.one_target", name, str(arguments.seconds)]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        finds = [
            str(path) for path in sorted(FOLDER.glob(f"{name}/finds/*")) if path.suffix != ".txt"
        ]
        print(f"{name}: {done.stderr.splitlines()[-1]}", *finds, sep="\n  ", flush=True)
        failed = failed or bool(finds or done.returncode)
    sys.exit(failed)


main()
