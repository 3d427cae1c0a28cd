"""What `fetch` prints."""

from pathlib import Path
from typing import Any

from refeval.commands.fetch import Fetched
from refeval.report.document import Document, Grid, Paragraph, Text


def catalogue_document(entries: list[dict[str, Any]], cache: Path) -> Document:
    terms = list(dict.fromkeys(entry["terms"] for entry in entries))
    rows = [
        [e["name"], e["about"], e["size"], str(terms.index(e["terms"]) + 1), e["cached"]]
        for e in entries
    ]
    return [
        [Grid(["name", "what it is", "size", "terms", "cached"], rows, 5)],
        [
            Paragraph(Text(f"terms {number}:", "faint"), Text(text or "not stated"))
            for number, text in enumerate(terms, 1)
        ],
        [Paragraph(Text("cache:", "faint"), Text(str(cache)))],
    ]


def fetched_document(fetched: Fetched) -> Document:
    from refeval.report.label_report import label_document

    places = [
        Text(f"{fetched.name} is ready:", "strong"),
        *(Text(str(path), verbatim=True) for path in fetched.paths),
    ]
    return [*(label_document(fetched.repair) if fetched.repair else []), places]
