"""The chat client: bounded, paced and retried, and shared by many threads."""

import json
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx2
import msgspec

from refeval.core.errors import IncompleteError, RefevalError
from refeval.endpoint.settings import EndpointSettings
from refeval.runtime import http, limits


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str | None
    reasoning: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    retries: int = 0


def read_reply(body: Any) -> Reply:
    """Raises ValueError for anything but a chat completion."""
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        message = choice["message"]
        text = message.get("content")
        if isinstance(text, list):
            text = "".join(
                part if isinstance(part, str) else part.get("text") or "" for part in text
            )
        fields = {
            "text": text if text is not None else message.get("refusal"),
            "reasoning": message.get("reasoning") or message.get("reasoning_content"),
            "finish_reason": choice.get("finish_reason"),
        }
        counts = {
            name: usage[name]
            for name in ("prompt_tokens", "completion_tokens")
            if type(usage.get(name)) is int
        }
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("the answer is no chat completion") from error
    # A lone surrogate could not be written to the journal.
    texts = {
        name: v.encode(errors="replace").decode() if isinstance(v, str) else None
        for name, v in fields.items()
    }
    return msgspec.convert(texts | counts, Reply)


Content = list[dict[str, Any]]

_QUOTA = re.compile(
    r"insufficient_quota|exceeded your current quota|quota.{0,20}exhausted|billing|out of credit",
    re.I,
)
_NO_SUCH_MODEL = re.compile(
    r"model.{0,100}(not found|not exist|not_found)|(unknown|invalid|no such) model", re.I
)
_NAMES_JSON = re.compile(r"response_format|json_schema|json_object|guided|grammar", re.I)
_TOO_MANY_TOKENS = re.compile(r"too large|context length|less than or equal|at most|exceed", re.I)
_JSON_MODES = ("json_schema", "json_object", "text")
# So many samples in a row, each after its retries, mean that the endpoint is down.
_FAILURES_TO_GIVE_UP = 20


class NoReplyError(Exception):
    """This sample gets no answer. The run goes on."""


class _RetryError(Exception):
    def __init__(self, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.headers = headers


class Client:
    """`ask` raises NoReplyError for one sample, and a RefevalError where no sample could succeed."""

    def __init__(self, options: EndpointSettings) -> None:
        self.options, self._key = options, options.key
        given = httpx2.URL(options.api_url.strip())
        self._base = given.copy_with(path=given.path.rstrip("/").removesuffix("/chat/completions"))
        self.address = str(self._base.copy_with(username=None, password=None, query=None))
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._http = http.new_client(options.timeout, options.concurrency)
        self._slots, self._lock = threading.Semaphore(options.concurrency), threading.Lock()
        self._parameters, self._json_mode, self._next_start, self._failures_in_a_row = (
            options.generation,
            0,
            0.0,
            0,
        )
        self.stopped = threading.Event()
        self.has_answered = False
        self.changes: list[str] = []
        """How requests were changed to suit the server."""

    def close(self) -> None:
        self._http.close()

    def ask(self, content: Content, schema: Mapping[str, Any] | None = None) -> Reply:
        retries = 0
        while True:
            try:
                reply = self._attempt(content, schema)
            except _RetryError as problem:
                if retries == self.options.retries:
                    self._count_failure(problem)
                    raise NoReplyError(
                        self._redacted(f"{problem}, after {retries + 1} tries")
                    ) from problem
                retries += 1
                self.stopped.wait(http.wait_before(retries, problem.headers))
                continue
            if reply:
                self.has_answered, self._failures_in_a_row = True, 0
                return msgspec.structs.replace(reply, retries=retries)

    def _count_failure(self, problem: Exception) -> None:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_TO_GIVE_UP:
            cause = self._redacted(
                f"{_FAILURES_TO_GIVE_UP} samples in a row got no answer ({problem})"
            )
            raise IncompleteError(
                cause, where=self.address, remedy="When it is back, run the same command again."
            )

    def _attempt(self, content: Content, schema: Mapping[str, Any] | None) -> Reply | None:
        """None where the request was changed and should be sent again."""
        parameters, json_mode = self._parameters, self._json_mode
        request = {
            "model": self.options.model,
            "messages": [{"role": "user", "content": content}],
            **parameters,
        }
        if schema and (mode := _JSON_MODES[json_mode]) != "text":
            details = (
                {"json_schema": {"name": "answer", "schema": schema}}
                if mode == "json_schema"
                else {}
            )
            request["response_format"] = {"type": mode} | details
        response, seconds = self._post(json.dumps(request).encode())
        if response.status_code == 200:
            return self._read(response, seconds)
        said = self._redacted(_error_text(response))[:300]
        if (
            response.status_code in (400, 422)
            and "tokens" in said
            and _TOO_MANY_TOKENS.search(said)
        ):
            remedy = "Ask for less with --generation-config max_tokens=N."
            raise NoReplyError(
                f"it needs more tokens than the model has. {remedy} The server said: {said}"
            )
        if response.status_code in (400, 422) and self._adapt(request, parameters, json_mode, said):
            return None
        self._refuse_hopeless(response, said)
        if http.retryable(response.status_code):
            raise _RetryError(f"HTTP {response.status_code}: {said}", response.headers)
        raise NoReplyError(f"HTTP {response.status_code}: {said}")

    def _post(self, body: bytes) -> tuple[httpx2.Response, float]:
        with self._slots:
            if self.options.rate:
                with self._lock:
                    start = max(self._next_start, time.monotonic())
                    self._next_start = start + 60 / self.options.rate
                self.stopped.wait(start - time.monotonic())
            if self.stopped.is_set():
                raise NoReplyError("the run was stopped")
            address, started = self._url("chat/completions"), time.monotonic()
            try:
                with self._http.stream(
                    "POST", address, content=body, headers=self._headers
                ) as streamed:
                    response = _read_whole(streamed)
            except httpx2.HTTPError as error:
                reason = self._redacted(http.describe(error))
                if (
                    isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                    and not self.has_answered
                ):
                    raise self._wrong_address(reason) from None
                raise _RetryError(reason) from None
            return response, time.monotonic() - started

    def _url(self, path: str) -> httpx2.URL:
        return self._base.copy_with(path=f"{self._base.path.rstrip('/')}/{path}")

    def _read(self, response: httpx2.Response, seconds: float) -> Reply:
        try:
            # A short key, such as EMPTY, is a placeholder, and may be a word of the reply.
            text = (
                response.text.replace(self._key, "[key]") if len(self._key) >= 8 else response.text
            )
            return msgspec.structs.replace(read_reply(json.loads(text)), seconds=round(seconds, 3))
        except (ValueError, RecursionError):
            if (
                self._failures_in_a_row >= 2
                and not self.has_answered
                and "html" in response.text[:200].lower()
            ):
                raise self._wrong_address("it answers with a web page") from None
            said = self._redacted(_error_text(response))[:100]
            raise _RetryError(f"the answer is no chat completion: {said}") from None

    def _adapt(
        self, request: Mapping[str, Any], parameters: dict[str, Any], json_mode: int, said: str
    ) -> bool:
        """Give way to a 400 that names a parameter. Another thread may have done so already."""
        with self._lock:
            if "response_format" in request and _NAMES_JSON.search(said):
                self._json_mode = max(self._json_mode, json_mode + 1)
                change = f"{_JSON_MODES[json_mode]} became {_JSON_MODES[json_mode + 1]}"
            elif name := next(
                (n for n in ("max_tokens", "temperature") if n in parameters and n in said), None
            ):
                renamed = (
                    {"max_completion_tokens": parameters[name]} if name == "max_tokens" else {}
                )
                self._parameters = {
                    key: value for key, value in self._parameters.items() if key != name
                } | renamed
                change = (
                    "max_tokens became max_completion_tokens"
                    if renamed
                    else "temperature was dropped"
                )
            else:
                return False
            self.changes = list(dict.fromkeys([*self.changes, change]))
            return True

    def _refuse_hopeless(self, response: httpx2.Response, said: str) -> None:
        status = response.status_code
        answer = f"HTTP {status}: {said}"
        if status == 402 or (status in (400, 403, 429) and _QUOTA.search(response.text[:2000])):
            raise IncompleteError(
                f"the quota is used up ({answer})",
                where=self.address,
                remedy="Top it up and run again.",
            )
        if status in (401, 403):
            cause = (
                f"the API key was refused ({answer})"
                if self._key
                else f"it wants an API key ({answer})"
            )
            raise RefevalError(
                cause,
                where=self.address,
                remedy="Give the key with --api-key, or in REFEVAL_API_KEY.",
            )
        if status in (404, 405) or (status == 400 and _NO_SUCH_MODEL.search(said)):
            served = self._served_models()
            if "model" not in said.lower() and (not served or self.options.model in served):
                raise self._wrong_address(answer)
            remedy = (
                f"Set --model to one that it serves: {', '.join(served[:10])}."
                if served
                else "Check --model."
            )
            raise RefevalError(
                f"it has no model {self.options.model!r} ({answer})",
                where=self.address,
                remedy=remedy,
            )

    def _served_models(self) -> list[str]:
        try:
            listed = self._http.get(self._url("models"), headers=self._headers, timeout=3).json()
            return [str(each["id"]) for each in listed["data"]]
        except (
            httpx2.HTTPError,
            ValueError,
            LookupError,
            TypeError,
        ):  # Not every server lists them.
            return []

    def _wrong_address(self, reason: str) -> RefevalError:
        remedy = "Check --api-url, which usually ends in /v1, and that the server is running."
        return RefevalError(
            f"there is no chat endpoint at this address ({reason})",
            where=self.address,
            remedy=remedy,
        )

    def _redacted(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= 3 else text


def _read_whole(streamed: httpx2.Response) -> httpx2.Response:
    content = bytearray()
    for chunk in streamed.iter_bytes():
        content += chunk
        if len(content) > limits.current().max_line_bytes:
            raise NoReplyError(
                str(limits.exceeded("max_line_bytes", "the answer has more than {} bytes"))
            )
    headers = {
        name: value for name, value in streamed.headers.items() if name != "content-encoding"
    }
    return httpx2.Response(streamed.status_code, headers=headers, content=bytes(content))


def _error_text(response: httpx2.Response) -> str:
    said = None
    with suppress(ValueError, AttributeError, RecursionError):
        body = response.json()
        said = body.get("error") or body.get("detail") or body
    if isinstance(said, dict):
        said = " ".join(str(said[key]) for key in ("message", "param") if said.get(key))
    return " ".join(str(said or response.text[:5000]).split())
