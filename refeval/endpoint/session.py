"""Ask a run's questions: each only once, many at a time, and with a count of what they cost."""

import queue
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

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
_PREPARING_THREADS = 4
# Replies on their way are paid for, so an interrupted run waits for them. It waits only briefly,
# since Ctrl-C should still be felt.
_SECONDS_FOR_LAST_REPLIES = 3


class Session:
    """A run's requests to one endpoint, with the journal that keeps their replies."""

    def __init__(self, client: Client, journal: Journal) -> None:
        """Start a session that asks the client whatever the journal does not hold."""
        self._client = client
        self._journal = journal
        self._paid: list[Reply] = []
        self._reused: list[Reply] = []
        self._stop_reason: str | None = None

    def ask(
        self,
        identity: Any,
        content: Callable[[], Content],
        schema: Mapping[str, Any] | None = None,
        check: Callable[[Reply], object] | None = None,
    ) -> Reply:
        """Return the reply to a question, from the journal or else from the endpoint.

        `identity` is everything that the content depends on. `content` is called only for a
        request. A new reply for which `check` raises is not kept in the journal.
        """
        settings = self._client.options
        key = key_of(settings.model, settings.generation, identity)
        reply = self._journal.replies.get(key)
        if reply is None:
            reply = self._request(content, schema)
            self._paid.append(reply)
            if check:
                check(reply)
            self._journal.add(key, reply)
        else:
            self._reused.append(reply)

        if len(reply.text or "") > limits.current().max_reply_chars:
            too_long = limits.exceeded("max_reply_chars", "the reply has more than {} characters")
            raise NoReplyError(str(too_long))
        return reply

    def each(
        self, work: Callable[[Job], Result], jobs: Iterable[Job], total: int, title: str
    ) -> list[Result]:
        """Call `work` on each job in threads, and return the results in the jobs' order.

        Jobs are taken only as threads come free. `total` and `title` are for the progress bar.
        """
        thread_count = min(self._client.options.concurrency + _PREPARING_THREADS, total + 1)
        pool = _ThreadPool(work, jobs, thread_count)
        results: dict[int, Result] = {}
        try:
            with progress(title, total, "request") as advance:
                for finished in pool.run():
                    results[finished.number] = finished.result
                    advance(1)
        except BaseException:
            pool.abandon()
            self._client.stopped.set()
            raise
        finally:
            pool.wait(_SECONDS_FOR_LAST_REPLIES)
        return [results[number] for number in sorted(results)]

    def with_usage(self, run: Run, task: Task) -> Run:
        """Return the run with the model's settings, the usage, and findings about the endpoint."""
        usage = self._usage()
        findings = [*self._findings(run, task, usage["cut_off"]), *run.findings]
        model_settings = {
            "model": self._client.options.model,
            "generation_config": self._client.options.generation,
        }
        return replace(
            run,
            settings={**run.settings, **model_settings},
            findings=warnings_first(findings),
            details={**run.details, "usage": usage},
        )

    def _request(self, content: Callable[[], Content], schema: Mapping[str, Any] | None) -> Reply:
        """Send one request. After an error that ends the run, every later one fails unsent."""
        if self._stop_reason:
            raise NoReplyError(self._stop_reason)
        try:
            return self._client.ask(content(), schema)
        except RefevalError as error:
            # Before any reply, the command is at fault. Later, the replies are worth scoring.
            if not self._client.has_answered and not isinstance(error, IncompleteError):
                raise
            self._stop_reason = self._stop_reason or str(error)
            self._client.stopped.set()
            raise NoReplyError(str(error)) from error

    def _usage(self) -> dict[str, Any]:
        """Add up the tokens and times of all replies, including those from the journal."""
        replies = self._paid + self._reused
        seconds = [reply.seconds for reply in replies] or [0.0]
        return {
            "requests": len(self._paid),
            "reused": len(self._reused),
            "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
            "completion_tokens": sum(reply.completion_tokens for reply in replies),
            "retries": sum(reply.retries for reply in replies),
            "cut_off": sum(reply.finish_reason == "length" for reply in replies),
            "median_seconds": statistics.median(seconds),
            "slowest_seconds": max(seconds),
        }

    def _findings(self, run: Run, task: Task, cut_off: int) -> Iterator[Finding]:
        if self._stop_reason:
            announce(f"error: {self._stop_reason}")
            yield warning("endpoint-stopped", f"The run stopped early: {self._stop_reason}")
        if self._client.changes:
            changes = " and ".join(self._client.changes)
            yield note("parameter-changed", f"To suit the server, {changes}.")
        if cut_off:
            limit = self._client.options.generation["max_tokens"]
            message = (
                f"{count(cut_off, 'reply', 'replies')} reached the limit of {limit:,} tokens. "
                "Raise it with --generation-config max_tokens=N."
            )
            # A reply that was cut after its answer has lost nothing.
            if run.counts["unparsed"] or run.counts["failed"] or task.scores_whole_reply:
                yield warning("replies-cut-off", message)
            else:
                yield note("replies-cut-off", message)


@contextmanager
def open_session(options: EndpointSettings, folder: Path) -> Iterator[Session]:
    """Open a session with the endpoint that `options` names, and the journal in `folder`."""
    with closing(Client(options)) as client, open_journal(folder) as journal:
        yield Session(client, journal)


class _Finished(NamedTuple, Generic[Result]):
    """A job's result, and the job's place in the order."""

    number: int
    result: Result


class _ThreadPool(Generic[Job, Result]):
    """Threads that share one stream of jobs.

    They are daemons, unlike a ThreadPoolExecutor's, so that a server that hangs cannot keep the
    process alive after Ctrl-C.
    """

    def __init__(self, work: Callable[[Job], Result], jobs: Iterable[Job], size: int) -> None:
        self._work = work
        self._jobs = enumerate(jobs)
        self._jobs_lock = threading.Lock()
        self._abandoned = threading.Event()
        # A thread sends its results, then its error if it has one, and last of all None.
        self._messages: queue.SimpleQueue[_Finished[Result] | BaseException | None]
        self._messages = queue.SimpleQueue()
        self._threads = []
        for _ in range(size):
            context = copy_context()  # It carries the limits that are in force.
            thread = threading.Thread(target=context.run, args=[self._take_jobs], daemon=True)
            self._threads.append(thread)

    def run(self) -> Iterator[_Finished[Result]]:
        """Start the threads, and yield results as they come. A thread's error is raised here."""
        for thread in self._threads:
            thread.start()
        running = len(self._threads)
        while running:
            message = self._messages.get()
            if message is None:
                running -= 1
            elif isinstance(message, BaseException):
                raise message
            else:
                yield message

    def abandon(self) -> None:
        """Keep the threads from taking further jobs."""
        self._abandoned.set()

    def wait(self, seconds: float) -> None:
        """Wait for the threads to end, for at most so many seconds in all."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def _take_jobs(self) -> None:
        try:
            while not self._abandoned.is_set():
                with self._jobs_lock:
                    numbered_job = next(self._jobs, None)
                if numbered_job is None:
                    break
                number, job = numbered_job
                self._messages.put(_Finished(number, self._work(job)))
        except BaseException as error:
            self._messages.put(error)
        self._messages.put(None)
