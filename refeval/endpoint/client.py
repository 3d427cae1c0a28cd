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

Content = list[dict[str, Any]]

_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|exceeded your current quota|quota.{0,20}exhausted|billing|out of credit",
    re.I,
)
_NO_SUCH_MODEL = re.compile(
    r"model.{0,100}(not found|not exist|not_found)|(unknown|invalid|no such) model", re.I
)
_NAMES_JSON = re.compile(r"response_format|json_schema|json_object|guided|grammar", re.I)
_TOO_MANY_TOKENS = re.compile(r"too large|context length|less than or equal|at most|exceed", re.I)

# Ways to ask for JSON, strictest first. A server that refuses one is asked in the next.
_JSON_MODES = ("json_schema", "json_object", "text")

# So many samples in a row, each after its retries, mean that the endpoint is down. Fewer would
# end a run over a few bad samples; more would keep the user waiting on a dead server.
_FAILURES_TO_GIVE_UP = 20
# A proxy may send a web page for a passing fault. Once so many samples have failed and none was
# answered, a web page means a wrong address.
_FAILURES_TO_BLAME_ADDRESS = 2

# A shorter key, such as EMPTY, is a placeholder and may be a word of the reply. Hiding it there
# would change what is scored.
_SHORTEST_KEY_HIDDEN_IN_REPLIES = 8
# Messages are not scored, so only a key that would match inside most words is left in them.
_SHORTEST_KEY_HIDDEN_IN_MESSAGES = 3

# How many characters of a response are read for each purpose. An error names its cause early, and
# what follows may echo the request, with words that look like a cause.
_ERROR_CHARS = 300  # Shown to the user, and searched for a parameter or a model.
_QUOTA_CHARS = 2000  # Searched for a used-up quota, whose code may follow a long message.
_WEB_PAGE_CHARS = 200  # Searched for "html".
# These only keep messages short and cheap.
_RAW_ERROR_CHARS = 5000
_BAD_ANSWER_CHARS = 100
_MODELS_SHOWN = 10

# The list of models only improves a message, so it is not worth a long wait.
_SECONDS_TO_LIST_MODELS = 3


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    """A model's answer and what it cost, as the journal stores it."""

    text: str | None
    reasoning: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    retries: int = 0


class NoReplyError(Exception):
    """This sample gets no answer. The run goes on."""


class _RetryError(Exception):
    """The same request may succeed later. The response's headers may say when."""

    def __init__(self, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.headers = headers


def read_reply(body: Any) -> Reply:
    """Return the reply in a chat completion's JSON, or raise ValueError if it is anything else."""
    try:
        choice = body["choices"][0]
        message = choice["message"]
        usage = body.get("usage") or {}
        return Reply(
            text=_valid_text(_message_text(message)),
            reasoning=_valid_text(message.get("reasoning") or message.get("reasoning_content")),
            finish_reason=_valid_text(choice.get("finish_reason")),
            prompt_tokens=_token_count(usage.get("prompt_tokens")),
            completion_tokens=_token_count(usage.get("completion_tokens")),
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("the answer is no chat completion") from error


class Client:
    """A connection to one chat endpoint, which adapts its requests to what the server accepts."""

    def __init__(self, options: EndpointSettings) -> None:
        self.options = options
        self._key = options.key
        url = httpx2.URL(options.api_url.strip())
        self._base = url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions"))
        # The address is shown in messages, so it leaves out the parts that may hold a secret.
        self.address = str(self._base.copy_with(username=None, password=None, query=None))
        self._headers = {"Content-Type": "application/json"}
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"
        self._http = http.new_client(options.timeout, options.concurrency)
        self._slots = threading.Semaphore(options.concurrency)
        self._lock = threading.Lock()
        self._parameters = options.generation
        self._json_mode = 0  # An index into _JSON_MODES.
        self._next_start = 0.0
        self._failures_in_a_row = 0
        self.stopped = threading.Event()
        self.has_answered = False
        self.changes: list[str] = []
        """How requests were changed to suit the server."""

    def close(self) -> None:
        self._http.close()

    def ask(self, content: Content, schema: Mapping[str, Any] | None = None) -> Reply:
        """Send one user message, with retries, and return the reply; `schema` asks for JSON.

        Raises NoReplyError if this sample fails, and a RefevalError if no sample could succeed.
        """
        retries = 0
        while True:
            try:
                reply = self._attempt(content, schema)
            except _RetryError as problem:
                if retries == self.options.retries:
                    self._count_failure(problem)
                    reason = self._redacted(f"{problem}, after {retries + 1} tries")
                    raise NoReplyError(reason) from problem
                retries += 1
                self.stopped.wait(http.wait_before(retries, problem.headers))
                continue
            if reply is not None:
                self.has_answered = True
                self._failures_in_a_row = 0
                return msgspec.structs.replace(reply, retries=retries)

    def _count_failure(self, problem: Exception) -> None:
        """Count a sample that used up its retries, and raise if the endpoint seems to be down."""
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_TO_GIVE_UP:
            cause = f"{_FAILURES_TO_GIVE_UP} samples in a row got no answer ({problem})"
            remedy = "When it is back, run the same command again."
            raise IncompleteError(self._redacted(cause), where=self.address, remedy=remedy)

    def _attempt(self, content: Content, schema: Mapping[str, Any] | None) -> Reply | None:
        """Send one request and return its reply, or None if it was adapted and should be resent."""
        # Another thread may change these while the request is on its way.
        parameters = self._parameters
        json_mode = self._json_mode
        request = {
            "model": self.options.model,
            "messages": [{"role": "user", "content": content}],
            **parameters,
        }
        if schema and _JSON_MODES[json_mode] != "text":
            request["response_format"] = _response_format(_JSON_MODES[json_mode], schema)
        response, seconds = self._post(json.dumps(request).encode())
        status = response.status_code
        if status == 200:
            return self._read(response, seconds)

        error_text = self._redacted(_error_text(response))[:_ERROR_CHARS]
        if status in (400, 422):
            # This comes first, since such an error may name max_tokens too.
            if "tokens" in error_text and _TOO_MANY_TOKENS.search(error_text):
                raise NoReplyError(
                    "it needs more tokens than the model has. "
                    "Ask for less with --generation-config max_tokens=N. "
                    f"The server said: {error_text}"
                )
            if self._adapt(request, parameters, json_mode, error_text):
                return None
        self._raise_if_fatal(response, error_text)
        reason = f"HTTP {status}: {error_text}"
        if http.retryable(status):
            raise _RetryError(reason, response.headers)
        raise NoReplyError(reason)

    def _post(self, body: bytes) -> tuple[httpx2.Response, float]:
        """Post a request when its turn comes, and return the response and the seconds it took."""
        with self._slots:
            self._keep_to_rate()
            if self.stopped.is_set():
                raise NoReplyError("the run was stopped")
            url = self._url("chat/completions")
            started = time.monotonic()
            try:
                with self._http.stream("POST", url, content=body, headers=self._headers) as stream:
                    response = _read_whole(stream)
            except httpx2.HTTPError as error:
                reason = self._redacted(http.describe(error))
                cannot_connect = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                if cannot_connect and not self.has_answered:
                    raise self._wrong_address(reason) from None
                raise _RetryError(reason) from None
            return response, time.monotonic() - started

    def _keep_to_rate(self) -> None:
        """Wait until the next request may start, if the requests per minute are limited."""
        if not self.options.rate:
            return
        with self._lock:
            start = max(self._next_start, time.monotonic())
            self._next_start = start + 60 / self.options.rate
        self.stopped.wait(start - time.monotonic())

    def _url(self, path: str) -> httpx2.URL:
        return self._base.copy_with(path=f"{self._base.path.rstrip('/')}/{path}")

    def _read(self, response: httpx2.Response, seconds: float) -> Reply:
        """Return the reply in a successful response, with the API key hidden."""
        try:
            text = response.text
            if len(self._key) >= _SHORTEST_KEY_HIDDEN_IN_REPLIES:
                text = text.replace(self._key, "[key]")
            reply = read_reply(json.loads(text))
        except (ValueError, RecursionError):
            keeps_failing = self._failures_in_a_row >= _FAILURES_TO_BLAME_ADDRESS
            is_web_page = "html" in response.text[:_WEB_PAGE_CHARS].lower()
            if is_web_page and keeps_failing and not self.has_answered:
                raise self._wrong_address("it answers with a web page") from None
            answer = self._redacted(_error_text(response))[:_BAD_ANSWER_CHARS]
            raise _RetryError(f"the answer is no chat completion: {answer}") from None
        return msgspec.structs.replace(reply, seconds=round(seconds, 3))

    def _adapt(
        self,
        request: Mapping[str, Any],
        parameters: dict[str, Any],
        json_mode: int,
        error_text: str,
    ) -> bool:
        """Change the parameter that an error names, and return whether there was one to change.

        `parameters` and `json_mode` are those of the refused request. Another thread may have
        made the same change since.
        """
        with self._lock:
            if "response_format" in request and _NAMES_JSON.search(error_text):
                self._json_mode = max(self._json_mode, json_mode + 1)
                change = f"{_JSON_MODES[json_mode]} became {_JSON_MODES[json_mode + 1]}"
            elif "max_tokens" in parameters and "max_tokens" in error_text:
                renamed = {"max_completion_tokens": parameters["max_tokens"]}
                self._parameters = _without(self._parameters, "max_tokens") | renamed
                change = "max_tokens became max_completion_tokens"
            elif "temperature" in parameters and "temperature" in error_text:
                self._parameters = _without(self._parameters, "temperature")
                change = "temperature was dropped"
            else:
                return False
            if change not in self.changes:
                self.changes.append(change)
            return True

    def _raise_if_fatal(self, response: httpx2.Response, error_text: str) -> None:
        """Raise a RefevalError if the fault is in the quota, the key, the model or the address."""
        status = response.status_code
        reason = f"HTTP {status}: {error_text}"
        if _is_out_of_quota(response):
            cause = f"the quota is used up ({reason})"
            raise IncompleteError(cause, where=self.address, remedy="Top it up and run again.")
        if status in (401, 403):
            cause = "the API key was refused" if self._key else "it wants an API key"
            remedy = "Give the key with --api-key, or in REFEVAL_API_KEY."
            raise RefevalError(f"{cause} ({reason})", where=self.address, remedy=remedy)
        if status in (404, 405) or (status == 400 and _NO_SUCH_MODEL.search(error_text)):
            served = self._served_models()
            error_names_model = "model" in error_text.lower()
            list_lacks_model = bool(served) and self.options.model not in served
            if error_names_model or list_lacks_model:
                raise self._wrong_model(reason, served)
            raise self._wrong_address(reason)

    def _served_models(self) -> list[str]:
        """Return the models that the server lists, or none: not every server has a list."""
        try:
            response = self._http.get(
                self._url("models"), headers=self._headers, timeout=_SECONDS_TO_LIST_MODELS
            )
            return [str(model["id"]) for model in response.json()["data"]]
        except (httpx2.HTTPError, ValueError, LookupError, TypeError):
            return []

    def _wrong_model(self, reason: str, served: list[str]) -> RefevalError:
        cause = f"it has no model {self.options.model!r} ({reason})"
        if served:
            remedy = f"Set --model to one that it serves: {', '.join(served[:_MODELS_SHOWN])}."
        else:
            remedy = "Check --model."
        return RefevalError(cause, where=self.address, remedy=remedy)

    def _wrong_address(self, reason: str) -> RefevalError:
        cause = f"there is no chat endpoint at this address ({reason})"
        remedy = "Check --api-url, which usually ends in /v1, and that the server is running."
        return RefevalError(cause, where=self.address, remedy=remedy)

    def _redacted(self, message: str) -> str:
        """Return the message with the API key hidden."""
        if len(self._key) < _SHORTEST_KEY_HIDDEN_IN_MESSAGES:
            return message
        return message.replace(self._key, "[key]")


def _message_text(message: Any) -> Any:
    """Return a message's content with its parts joined, or its refusal if it has no content."""
    content = message.get("content")
    if content is None:
        return message.get("refusal")
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        if isinstance(part, str):
            texts.append(part)
        else:
            texts.append(part.get("text") or "")
    return "".join(texts)


def _valid_text(value: Any) -> str | None:
    """Return a string without lone surrogates, which the journal cannot hold, or else None."""
    if not isinstance(value, str):
        return None
    return value.encode(errors="replace").decode()


def _token_count(value: Any) -> int:
    """Return an integer as it is, and 0 for anything else, a boolean included."""
    return value if type(value) is int else 0


def _response_format(mode: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `response_format` that asks for JSON in this mode."""
    if mode == "json_schema":
        return {"type": mode, "json_schema": {"name": "answer", "schema": schema}}
    return {"type": mode}


def _without(parameters: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a copy without `name`, since other threads may be reading the original."""
    return {key: value for key, value in parameters.items() if key != name}


def _read_whole(stream: httpx2.Response) -> httpx2.Response:
    """Read a streamed response into a whole one, or raise NoReplyError if it is over the limit."""
    content = bytearray()
    for chunk in stream.iter_bytes():
        content += chunk
        if len(content) > limits.current().max_line_bytes:
            error = limits.exceeded("max_line_bytes", "the answer has more than {} bytes")
            raise NoReplyError(str(error))
    # The content is decompressed already, and must not be decompressed again.
    headers = dict(stream.headers.items())
    headers.pop("content-encoding", None)
    return httpx2.Response(stream.status_code, headers=headers, content=bytes(content))


def _is_out_of_quota(response: httpx2.Response) -> bool:
    """Return whether an error says that the account has run out, and not only that it is busy."""
    if response.status_code == 402:
        return True
    if response.status_code not in (400, 403, 429):
        return False
    return _OUT_OF_QUOTA.search(response.text[:_QUOTA_CHARS]) is not None


def _error_text(response: httpx2.Response) -> str:
    """Return on one line the message in a response's JSON, or else the start of its body."""
    error = None
    with suppress(ValueError, AttributeError, RecursionError):
        body = response.json()
        error = body.get("error") or body.get("detail") or body
    if isinstance(error, dict):
        error = " ".join(str(error[key]) for key in ("message", "param") if error.get(key))
    text = str(error or response.text[:_RAW_ERROR_CHARS])
    return " ".join(text.split())
