"""A run's questions: each is asked once, many at a time, and what they cost is counted."""

import queue
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from refeval.core.errors import IncompleteError, RefevalError
from refeval.core.messages import Finding, count, note, warning, warnings_first
from refeval.core.run import Run
from refeval.endpoint.client import Client, Content, NoReplyError, Reply
from refeval.endpoint.journal import Journal, key_of, open_journal
from refeval.endpoint.settings import EndpointSettings
from refeval.runtime import limits
from refeval.runtime.progress import announce, progress
from refeval.tasks.protocol import Task

Job = TypeVar("Job")
Result = TypeVar("Result")

# Threads beyond those in flight prepare the next images, so that no slot waits for one.
_PREPARING = 4
_SECONDS_FOR_LAST_REPLIES = 3


class Session:
    def __init__(self, client: Client, journal: Journal) -> None:
        self._client, self._journal = client, journal
        self._paid: list[Reply] = []
        self._reused: list[Reply] = []
        self._stop_reason: str | None = None

    def ask(
        self,
        identity: Any,
        content: Callable[[], Content],
        schema: Mapping[str, Any] | None = None,
        check: Callable[[Reply], object] = id,
    ) -> Reply:
        """`identity` is all that the content depends on. A reply for which `check` raises is not kept."""
        key = key_of(self._client.options.model, self._client.options.generation, identity)
        if (reply := self._journal.replies.get(key)) is None:
            self._paid.append(reply := self._request(content, schema))
            check(reply)
            self._journal.add(key, reply)
        else:
            self._reused.append(reply)
        if len(reply.text or "") > limits.current().max_reply_chars:
            raise NoReplyError(
                str(limits.exceeded("max_reply_chars", "the reply has more than {} characters"))
            )
        return reply

    def _request(self, content: Callable[[], Content], schema: Mapping[str, Any] | None) -> Reply:
        if self._stop_reason:
            raise NoReplyError(self._stop_reason)
        try:
            return self._client.ask(content(), schema)
        except RefevalError as error:
            # Before the first reply, the command is at fault. Later, what was had is worth a result.
            if not (self._client.has_answered or isinstance(error, IncompleteError)):
                raise
            self._stop_reason = self._stop_reason or str(error)
            self._client.stopped.set()
            raise NoReplyError(str(error)) from error

    def each(
        self, work: Callable[[Job], Result], jobs: Iterable[Job], total: int, title: str
    ) -> list[Result]:
        """The results in the order of the jobs, which are drawn only as threads come free."""
        numbered, drawing = enumerate(jobs), threading.Lock()
        done: queue.SimpleQueue[tuple[int, Result] | BaseException | None] = queue.SimpleQueue()
        abandoned = threading.Event()

        def serve() -> None:
            try:
                while not abandoned.is_set():
                    with drawing:
                        drawn = next(numbered, None)
                    if drawn is None:
                        break
                    done.put((drawn[0], work(drawn[1])))
            except BaseException as error:
                done.put(error)
            done.put(None)

        size = min(self._client.options.concurrency + _PREPARING, total + 1)
        # Daemons, so that a server that hangs cannot keep the process alive after Ctrl-C.
        threads = [
            threading.Thread(target=copy_context().run, args=[serve], daemon=True)
            for _ in range(size)
        ]
        results: dict[int, Result] = {}
        try:
            with progress(title, total, "request") as advance:
                for thread in threads:
                    thread.start()
                while size:
                    if isinstance(item := done.get(), BaseException):
                        raise item
                    size -= item is None
                    if item:
                        results[item[0]] = item[1]
                        advance(1)
        except BaseException:
            abandoned.set()
            self._client.stopped.set()
            raise
        finally:
            # Replies on their way are paid for.
            deadline = time.monotonic() + _SECONDS_FOR_LAST_REPLIES
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(deadline - time.monotonic(), 0))
        return [results[number] for number in sorted(results)]

    def with_usage(self, run: Run, task: Task) -> Run:
        """Tokens and times are those of all the run's replies, whenever they were had."""
        replies, options = self._paid + self._reused, self._client.options
        seconds = sorted(reply.seconds for reply in replies) or [0.0]
        cut_off = sum(reply.finish_reason == "length" for reply in replies)
        summed = ("prompt_tokens", "completion_tokens", "retries")
        usage = {
            "requests": len(self._paid),
            "reused": len(self._reused),
            **{name: sum(getattr(reply, name) for reply in replies) for name in summed},
            "cut_off": cut_off,
            "median_seconds": statistics.median(seconds),
            "slowest_seconds": seconds[-1],
        }
        settings = {**run.settings, "model": options.model, "generation_config": options.generation}
        findings = warnings_first([*self._findings(run, task, cut_off), *run.findings])
        return replace(
            run, settings=settings, findings=findings, details={**run.details, "usage": usage}
        )

    def _findings(self, run: Run, task: Task, cut_off: int) -> Iterator[Finding]:
        if self._stop_reason:
            announce(f"error: {self._stop_reason}")
            yield warning("endpoint-stopped", f"The run stopped early: {self._stop_reason}")
        if self._client.changes:
            yield note(
                "parameter-changed", f"To suit the server, {' and '.join(self._client.changes)}."
            )
        if cut_off:
            limit = self._client.options.generation["max_tokens"]
            message = f"{count(cut_off, 'reply', 'replies')} reached the limit of {limit:,} tokens. Raise it with "
            lost_some = run.counts["unparsed"] + run.counts["failed"] or task.scores_whole_reply
            yield Finding(
                "replies-cut-off",
                "warning" if lost_some else "note",
                f"{message}--generation-config max_tokens=N.",
            )


@contextmanager
def open_session(options: EndpointSettings, folder: Path) -> Iterator[Session]:
    with closing(Client(options)) as client, open_journal(folder) as journal:
        yield Session(client, journal)
