"""Results as JSON text."""

import json
from typing import Any


def dumps(summary: dict[str, Any]) -> str:
    """Indented, but with a confusion matrix a row to a line: 847 classes would otherwise take 700,000 lines."""
    if not (matrix := summary.get("confusion")):
        return json.dumps(summary, indent=2, allow_nan=False) + "\n"
    rows = ",\n".join(f"    {json.dumps(row)}" for row in matrix)
    rest = dumps({key: value for key, value in summary.items() if key != "confusion"})
    return f'{rest.rstrip().removesuffix("}").rstrip()},\n  "confusion": [\n{rows}\n  ]\n}}\n'
