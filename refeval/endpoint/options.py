"""The options of every command that calls a model."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from refeval.core.conversion import Positive, convert, positive
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest
from refeval.core.options import Options

# Room for a model that reasons before it answers.
DEFAULT_GENERATION = {"temperature": 0, "max_tokens": 4096}

_GENERATION_TYPES: dict[str, Any] = {
    **dict.fromkeys(
        ("temperature", "top_p", "frequency_penalty", "presence_penalty", "repetition_penalty"),
        float,
    ),
    **dict.fromkeys(("max_tokens", "top_k", "seed"), int),
    "stop": Any,
    "reasoning_effort": str,
    "extra_body": Any,
}
# EvalScope keeps these among the generation settings. They change no reply.
_TRANSPORT = {"timeout": "timeout", "retries": "retries", "batch_size": "concurrency"}
_OTHER_NAMES = {"eval_batch_size": "concurrency", "work_dir": "out", "use_cache": "out"}


def as_mapping(value: Any) -> dict[str, Any]:
    """From a mapping, JSON, or `a=1,b=2`."""
    if isinstance(value, str) and not value.lstrip().startswith("{") and "=" in value:
        return dict(part.strip().partition("=")[::2] for part in value.split(","))
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not valid JSON ({error})") from error
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping, not {quote(value)}")
    return dict(value)


def _typed(value: Any) -> Any:
    """A config's scalars are text, and a server wants `false` and `20`."""
    if isinstance(value, Mapping):
        return {key: _typed(item) for key, item in value.items()}
    is_literal = isinstance(value, str) and re.fullmatch(
        r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?", value
    )
    return json.loads(value) if is_literal else value


def _generation(value: Any) -> dict[str, Any]:
    settings = {}
    for key, item in as_mapping(value).items():
        if (
            key in _TRANSPORT
            or item is None
            or (key, str(item).lower()) in (("stream", "false"), ("n", "1"))
        ):
            continue
        if key not in _GENERATION_TYPES:
            raise ValueError(
                f"has {quote(key)}, which refeval does not support. {suggest(key, _GENERATION_TYPES)}"
            )
        try:
            settings[key] = (
                _typed(as_mapping(item))
                if key == "extra_body"
                else convert(item, _GENERATION_TYPES[key])
            )
        except ValueError as problem:
            raise ValueError(f"has {key}, which {problem}") from problem
    return settings


def _above_zero(value: Any) -> float:
    if (number := float(convert(value, float))) <= 0:
        raise ValueError(f"must be above 0, not {quote(value)}")
    return number


def _retries(value: Any) -> int:
    return 0 if convert(value, int) == 0 else positive(value)


@dataclass(frozen=True)
class EndpointOptions:
    model: str = ""
    api_url: str = ""
    api_key: str | None = field(default=None, repr=False)
    generation_config: Annotated[dict[str, Any], _generation] = field(default_factory=dict)
    concurrency: Positive = 8
    timeout: Annotated[float, _above_zero] = 120
    retries: Annotated[int, _retries] = 4
    rate: Annotated[float | None, _above_zero] = None
    out: Path | None = None

    @property
    def generation(self) -> dict[str, Any]:
        settings: dict[str, Any] = DEFAULT_GENERATION | self.generation_config
        settings |= settings.pop("extra_body", {})
        # 0 and 0.0 are one setting, and must find the same replies in a journal.
        return {
            key: int(v) if isinstance(v, float) and v.is_integer() else v
            for key, v in settings.items()
        }

    @property
    def key(self) -> str:
        key = (
            self.api_key
            or os.environ.get("REFEVAL_API_KEY")
            or os.environ.get("OPENAI_API_KEY")
            or ""
        ).strip()
        if not (key.isascii() and key.isprintable()):
            raise RefevalError(
                "the API key holds a character that no key has", remedy="Copy it again."
            )
        return key

    def require_endpoint(self) -> None:
        if not (self.model and self.api_url):
            remedy = "Give --model NAME and --api-url URL, such as http://localhost:8000/v1."
            raise RefevalError(
                f"the {'address' if self.model else 'model'} is not given", remedy=remedy
            )
        try:
            address = urlsplit(self.api_url)
            is_valid = (
                address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
            )
        except ValueError:
            is_valid = False
        if not is_valid:
            raise RefevalError(
                "--api-url is no web address", remedy="Write it as http://localhost:8000/v1."
            )

    def folder_for(self, *data: str) -> Path:
        """No timestamp, since the same command must find its journal again."""
        parts = (
            re.sub(r"[^\w.+-]+", "_", part).strip("._")[-80:]
            for part in (self.model or "model", *data)
        )
        return self.out or Path("runs") / "-".join(parts)


def under_our_names(given: Options) -> Options:
    """EvalScope's names for options that we have too."""
    options = dict(given)
    if (generation := given.get("generation_config")) and generation.value is not None:
        try:
            inside = as_mapping(generation.value)
        except ValueError:  # Reported when the option is converted.
            inside = {}
        lifted = {
            ours: generation._replace(value=inside[key])
            for key, ours in _TRANSPORT.items()
            if key in inside
        }
        options = lifted | options
    for theirs, ours in _OTHER_NAMES.items():
        # A flag, which has no line, beats a config's key.
        if (option := options.pop(theirs, None)) and (ours not in options or not option.where):
            options[ours] = option
    return options
