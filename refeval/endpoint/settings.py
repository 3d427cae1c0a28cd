"""The settings of every command that calls a model. They take EvalScope's names too."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, PlainValidator

from refeval.core.config import Integer, Options, Positive, Settings, Text, UserPath, convert, only
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest

# Room for a model that reasons before it answers.
DEFAULT_GENERATION = {"temperature": 0, "max_tokens": 4096}

_GENERATION_TYPES: dict[str, Any] = {
    "temperature": float,
    "top_p": float,
    "frequency_penalty": float,
    "presence_penalty": float,
    "repetition_penalty": float,
    "max_tokens": Integer,
    "top_k": Integer,
    "seed": Integer,
    "stop": Any,
    "reasoning_effort": Text,
    "extra_body": Any,
}
# EvalScope keeps these among the generation settings. They change no reply, and are our settings.
_SETTINGS_IN_GENERATION = {"timeout": "timeout", "retries": "retries", "batch_size": "concurrency"}
# EvalScope's configs often spell these out. They are what we do anyway.
_AS_WE_DO = {"stream": "false", "n": "1"}
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?")
_LONGEST_PART_OF_A_NAME = 80


def as_mapping(value: Any) -> dict[str, Any]:
    """Take a mapping, JSON, or `a=1,b=2`. Like a validator, it raises ValueError."""
    if isinstance(value, str) and "=" in value and not value.lstrip().startswith("{"):
        mapping = {}
        for assignment in value.split(","):
            key, _, item = assignment.strip().partition("=")
            mapping[key] = item
        return mapping
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"is not valid JSON ({error})") from error
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping, not {quote(value)}")
    return dict(value)


def _read_generation(value: Any) -> dict[str, Any]:
    generation = {}
    for key, item in as_mapping(value).items():
        if (
            item is None
            or key in _SETTINGS_IN_GENERATION
            or _AS_WE_DO.get(key) == str(item).lower()
        ):
            continue
        if key not in _GENERATION_TYPES:
            remedy = suggest(key, _GENERATION_TYPES)
            raise ValueError(f"has {quote(key)}, which refeval does not support. {remedy}")
        try:
            if key == "extra_body":
                generation[key] = _with_json_types(as_mapping(item))
            else:
                generation[key] = convert(item, _GENERATION_TYPES[key])
        except ValueError as problem:
            raise ValueError(f"has {key}, which {problem}") from problem
    return generation


def _with_json_types(value: Any) -> Any:
    """Turn a config's scalars, which are text, into the `false` and `20` that a server wants."""
    if isinstance(value, Mapping):
        return {key: _with_json_types(item) for key, item in value.items()}
    if isinstance(value, str) and _JSON_SCALAR.fullmatch(value):
        return json.loads(value)
    return value


_AboveZero = Annotated[float, Field(gt=0)]


class EndpointSettings(Settings):
    """Which model to ask, where and how. docs/config.md explains each key."""

    other_names = {"eval_batch_size": "concurrency", "work_dir": "out", "use_cache": "out"}

    model: Text = ""
    api_url: Text = ""
    api_key: Text | None = Field(default=None, repr=False)
    generation_config: Annotated[dict[str, Any], PlainValidator(_read_generation)] = {}
    concurrency: Positive = 8
    timeout: _AboveZero = 120
    retries: Annotated[Integer, Field(ge=0)] = 4
    rate: _AboveZero | None = None
    out: UserPath | None = None

    @classmethod
    def implied_by(cls, options: Options) -> Options:
        """Add to the other names those inside `generation_config`."""
        implied = []
        for option in only(options, ["generation_config"]):
            with suppress(ValueError):  # It is reported when the option itself is checked.
                for key, value in as_mapping(option.value).items():
                    if key in _SETTINGS_IN_GENERATION:
                        own_key = _SETTINGS_IN_GENERATION[key]
                        implied.append(option._replace(key=own_key, value=value))
        return [*implied, *super().implied_by(options)]

    @property
    def generation(self) -> dict[str, Any]:
        """The parameters of each request."""
        parameters: dict[str, Any] = DEFAULT_GENERATION | self.generation_config
        parameters |= parameters.pop("extra_body", {})
        # 0 and 0.0 are one setting, and must find the same replies in a journal.
        for key, value in parameters.items():
            if isinstance(value, float) and value.is_integer():
                parameters[key] = int(value)
        return parameters

    @property
    def key(self) -> str:
        """The API key, from the settings or the environment. It may be empty."""
        key = self.api_key or os.environ.get("REFEVAL_API_KEY") or os.environ.get("OPENAI_API_KEY")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            cause = "the API key holds a character that no key has"
            raise RefevalError(cause, remedy="Copy it again.")
        return key

    def of_requests(self) -> dict[str, Any]:
        """Give the settings that `generation_config` stands for, with its defaults spelled out."""
        asked: dict[str, Any] = {"generation_config": DEFAULT_GENERATION | self.generation_config}
        for key in _SETTINGS_IN_GENERATION.values():
            if key in self.model_fields_set:
                asked[key] = getattr(self, key)
        return asked

    def require_endpoint(self) -> None:
        """Raise an error unless there is a model and a web address."""
        remedy = "Give --model NAME and --api-url URL, such as http://localhost:8000/v1."
        if not self.model:
            raise RefevalError("the model is not given", remedy=remedy)
        if not self.api_url:
            raise RefevalError("the address is not given", remedy=remedy)
        if not _is_web_address(self.api_url):
            remedy = "Write it as http://localhost:8000/v1."
            raise RefevalError("--api-url is no web address", remedy=remedy)

    def folder_for(self, *data: str) -> Path:
        """Give `out`, or name a folder after the model and the data.

        The name has no timestamp, since the same command must find its journal again.
        """
        if self.out:
            return self.out
        parts = []
        for text in (self.model or "model", *data):
            safe = re.sub(r"[^\w.+-]+", "_", text).strip("._")
            parts.append(safe[-_LONGEST_PART_OF_A_NAME:])
        return Path("runs") / "-".join(parts)


def _is_web_address(text: str) -> bool:
    try:
        address = urlsplit(text)
        return address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False
