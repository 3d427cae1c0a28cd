"""Results as JSON text."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec


def dumps(summary: dict[str, Any]) -> str:
    """Indented, but with a confusion matrix a row to a line: 847 classes would otherwise take 700,000 lines."""
    if not (matrix := summary.get("confusion")):
        return json.dumps(summary, indent=2, allow_nan=False) + "\n"
    rows = ",\n".join(f"    {json.dumps(row)}" for row in matrix)
    rest = dumps({key: value for key, value in summary.items() if key != "confusion"})
    return f'{rest.rstrip().removesuffix("}").rstrip()},\n  "confusion": [\n{rows}\n  ]\n}}\n'


def encode_lines(values: Sequence[Any]) -> bytes:
    try:
        return msgspec.json.Encoder(enc_hook=_plain).encode_lines(values)
    except (UnicodeError, TypeError, OverflowError):
        # A lone surrogate, which only an escape can spell.
        lines = (
            json.dumps(msgspec.to_builtins(value, enc_hook=_plain, str_keys=True))
            for value in values
        )
        return "".join(f"{line}\n" for line in lines).encode()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
