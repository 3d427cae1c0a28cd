"""`refeval judge`: checks for each query, then verdicts for each image, then the rubric."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from refeval.core.conversion import WITH_FOLDER, Positive, convert
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest
from refeval.core.options import Options, build, gather, within_limits
from refeval.core.run import Run
from refeval.endpoint import judge as prompts
from refeval.endpoint.client import NoReplyError
from refeval.endpoint.items import Item, locate, read_items
from refeval.endpoint.judge import Prompts, as_data, fill
from refeval.endpoint.options import EndpointOptions, under_our_names
from refeval.endpoint.pictures import fit_to_send, image_bytes, image_part, shown, text_part
from refeval.endpoint.scoring import Scoring
from refeval.endpoint.session import Session, open_session
from refeval.formats.table import find_key
from refeval.scoring.store import refuse_to_overwrite
from refeval.scoring.summary import no_such_column
from refeval.tasks.judge import checks as reading
from refeval.tasks.judge.checks import Check
from refeval.tasks.judge.rubric import result_str, scores_of

T = TypeVar("T")


def _prompts(value: Any) -> Prompts:
    templates: dict[str, str] = convert(value, dict[str, str])
    for name, template in templates.items():
        if name not in prompts.NEEDED:
            raise ValueError(f"has no template {quote(name)}. {suggest(name, prompts.NEEDED)}")
        for needed in (each for each in prompts.NEEDED[name] if f"{{{each}}}" not in template):
            raise ValueError(f"has a {name} template without {{{needed}}}")
    return Prompts(**templates)


def _places(value: Any, folder: Path) -> list[str]:
    return [
        locate(str(each), folder)
        for each in (value if isinstance(value, list | tuple) else [value])
    ]


@dataclass(frozen=True)
class JudgeOptions(EndpointOptions):
    items: Path | None = None
    images: Path | None = None
    query: str | None = None
    image: Annotated[list[str] | None, _places, WITH_FOLDER] = None
    source_image: Annotated[list[str] | None, _places, WITH_FOLDER] = None
    mode: Literal["json", "plain"] = "json"
    prompts: Annotated[Prompts, _prompts] = Prompts()  # noqa: RUF009 (it is frozen)
    limit: Positive | None = None
    image_side: Positive = 1024
    max_image_bytes: Positive = 50_000_000
    image_timeout: Positive = 30


def judge(
    items: Any = None, *, config: str | os.PathLike[str] | None = None, **options: Any
) -> Run:
    """Judge generated images against their prompts, as `refeval judge` does.

    `items` is a path, or rows with `query` and `reply_imgs`. The other arguments are the keys of a config:
    `judge("items.jsonl", model="m", api_url="http://localhost:8000/v1")`.
    """
    is_path = isinstance(items, str | os.PathLike)
    with within_limits(gather(config, items=items if is_path else None, **options)) as given:
        return judge_with(given, None if is_path else items)


def judge_with(given: Options, rows: Any = None) -> Run:
    given = under_our_names(given)
    options, scoring = build(JudgeOptions, given), Scoring("judge", given, JudgeOptions)
    options.require_endpoint()
    items = _items(options, rows)[: options.limit]
    columns = {"id", "query", *(name for item in items for name in item.tags)}
    for field in scoring.options.by:  # Before the first request, not after the last.
        if find_key(dict.fromkeys(columns), field.partition(".")[0]) is None:
            raise no_such_column(field, sorted(columns))
    source = options.items.stem if options.items else "image" if options.image else "items"
    folder = options.folder_for("judge", source)
    refuse_to_overwrite(folder, [options.items] if options.items else [], ["verdicts.jsonl"])
    with open_session(options, folder) as session:
        asker = _Judge(session, options)
        queries = list(
            dict.fromkeys(item.query for item in items if not item.checks and item.images)
        )
        checks = session.each(asker.checks_for, queries, len(queries), "Writing checks")
        written = dict(zip(queries, checks, strict=True))
        judged = session.each(
            lambda item: asker.row_for(item, written), items, len(items), "Judging"
        )
        name = scoring.options.name or (options.items.stem if options.items else "image")
        return scoring.run(
            judged,
            folder / "verdicts.jsonl",
            lambda run: replace(session.with_usage(run), name=name),
        )


def _items(options: JudgeOptions, rows: Any) -> list[Item]:
    source = options.items if rows is None else rows
    if source is None and options.query and options.image:
        return [Item("0", options.query, options.image, options.source_image or [])]
    if source is None or options.query or options.image:
        raise RefevalError(
            "what should be judged?",
            remedy="Give either a file of items, or --query TEXT --image FILE.",
        )
    return read_items(source, options.images)


@dataclass(frozen=True)
class _Judge:
    session: Session
    options: JudgeOptions

    def checks_for(self, query: str) -> list[Check] | NoReplyError:
        templates = self.options.prompts
        if self.options.mode == "plain":
            return [Check("1", "subject", fill(templates.whole, query=as_data(query)))]
        try:
            return self._ask(
                fill(templates.checks, query=as_data(query)),
                [],
                reading.checks_in,
                prompts.CHECKS_SCHEMA,
            )
        except NoReplyError as error:
            return NoReplyError(f"no checks could be written: {error}")

    def row_for(
        self, item: Item, written: Mapping[str, list[Check] | NoReplyError]
    ) -> dict[str, Any]:
        options = self.options
        row = {"id": item.id, "query": item.query, "reply_imgs": list(map(shown, item.images))}
        row |= {"source_imgs": list(map(shown, item.sources))} if item.sources else {}
        row |= {key: value for key, value in item.tags.items() if key not in ("error", *row)}
        row |= {
            "judge": options.model,
            "mode": options.mode,
            "prompts": options.prompts.digest(options.mode),
        }
        try:
            if not item.images:
                raise NoReplyError("it has no image")
            if isinstance(checks := item.checks or written[item.query], NoReplyError):
                raise NoReplyError(str(checks))
            sources = list(map(self._load, item.sources))
            judged = [
                replace(check, image=number)
                for number, place in enumerate(item.images)
                for check in self._verdicts(item.query, checks, sources, self._load(place))
            ]
        except NoReplyError as error:
            return row | {"checks": None, "error": str(error)}
        result = {"scores": scores_of(judged), "result_str": result_str(item.query, judged)}
        return row | {"checks": [check.as_json() for check in judged]} | result

    def _load(self, place: str) -> bytes:
        return image_bytes(place, self.options.max_image_bytes, self.options.image_timeout)

    def _verdicts(
        self, query: str, checks: list[Check], sources: list[bytes], image: bytes
    ) -> list[Check]:
        asked, templates = (
            [check for check in checks if sources or not check.needs_source],
            self.options.prompts,
        )
        if self.options.mode == "plain":
            judged = [
                self._yes_or_no(check, [*sources, image] if check.needs_source else [image])
                for check in asked
            ]
        else:
            listed = "\n".join(
                as_data({"id": check.id, "question": check.question}) for check in asked
            )
            before = (
                "The images before it are the sources that were to be edited. " if sources else ""
            )
            prompt = fill(templates.verdicts, query=as_data(query), checks=listed, sources=before)
            read = partial(reading.verdicts_in, checks=asked)
            judged = (
                self._ask(prompt, [*sources, image], read, prompts.VERDICTS_SCHEMA) if asked else []
            )
        by_id = {check.id: check for check in judged}
        return [by_id.get(check.id) or replace(check, verdict="unverifiable") for check in checks]

    def _yes_or_no(self, check: Check, images: list[bytes]) -> Check:
        prompt = fill(self.options.prompts.plain, question=check.question)
        return self._ask(prompt, images, partial(reading.yes_or_no, check=check))

    def _ask(
        self,
        prompt: str,
        images: list[bytes],
        read: Callable[[str], T],
        schema: Mapping[str, Any] | None = None,
    ) -> T:
        """A reply that cannot be read is asked for once more, and never kept."""
        side = self.options.image_side
        identity = [
            prompt,
            side if images else None,
            [hashlib.sha256(image).hexdigest() for image in images],
        ]
        complaint = ""

        def content() -> list[dict[str, Any]]:
            # Images first, so that a server can reuse what it computed of them for the next question.
            return [
                *(image_part(fit_to_send(image, side)) for image in images),
                text_part(prompt + complaint),
            ]

        for _ in range(2):
            try:
                reply = self.session.ask(
                    identity, content, schema, check=lambda reply: read(reply.text or "")
                )
                return read(reply.text or "")
            except ValueError as error:
                problem = str(error)
                complaint = f"\n\nAn earlier reply could not be used: {problem}. Answer in the form that is asked for."
        hint = " If the model cannot write JSON, use --mode plain" if schema else ""
        raise NoReplyError(f"the judge's reply was unreadable twice ({problem}).{hint}")
