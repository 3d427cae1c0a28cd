"""The bare script: json.loads, and pycocotools' merge and area. No checks and no intervals."""

import json
import sys

from pycocotools import mask

shared = united = 0
with open(sys.argv[1]) as file:  # noqa: PTH123 (pathlib would add to its time)
    for line in file:
        row = json.loads(line)
        pair = [row["prediction"], row["truth"]]
        shared += int(mask.area(mask.merge(pair, intersect=True)))
        united += int(mask.area(mask.merge(pair, intersect=False)))
print(shared / united)
