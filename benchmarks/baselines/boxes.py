"""The bare script: json.loads, one regex, IoU. No checks and no intervals."""

import json
import re
import sys

BOX = re.compile(r"\[(\d+),\s*(\d+),\s*(\d+),\s*(\d+)\]")


def main(path: str) -> None:
    hits = total = 0
    with open(path) as file:  # noqa: PTH123 (pathlib would add to its time)
        for line in file:
            row = json.loads(line)
            total += 1
            if match := BOX.search(row["prediction"]):
                x1, y1, x2, y2 = map(float, match.groups())
                left, top, right, bottom = row["truth"]
                shared = max(0, min(x2, right) - max(x1, left)) * max(
                    0, min(y2, bottom) - max(y1, top)
                )
                hits += shared >= 0.5 * (
                    (x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared
                )
    print(hits / total)


main(sys.argv[1])
