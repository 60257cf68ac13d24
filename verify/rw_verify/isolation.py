"""Runs work in a forked process, so that it gives a verdict even if the runtime crashes or never returns."""

import os
import re
import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from .protocol import Kind, UnsupportedError, UsageError, Verdict


@dataclass
class Blame:
    """What a failure of the step in hand means. The cause completes the verdict's last line."""

    verdict: Verdict

    def because(self, cause: str) -> Verdict:
        *lines, last = self.verdict.lines
        return Verdict(self.verdict.kind, [*lines, f"{last}: {cause}"], self.verdict.first_value)


class StepError(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def cause_of(error: Exception) -> str:
    """The message on one line, without the runtime's status codes and source locations."""
    noise = (
        r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(cc|h):\d+ ((\S+ ){0,3}\S+::\S+\(.*?\)( const)?( \[with .*?\])? )?"
    )
    return " ".join(re.sub(noise, "", str(error)).split())[:400] or type(error).__name__


@dataclass
class Guard:
    parent: Connection
    timeout: float

    @contextmanager
    def step(self, if_it_fails: Verdict) -> Iterator[None]:
        blame = Blame(if_it_fails)
        self.parent.send(blame)
        signal.setitimer(signal.ITIMER_REAL, self.timeout)  # unhandled, so it ends native code too
        try:
            yield
        except UsageError:
            raise
        except UnsupportedError as error:
            raise StepError(Verdict(Kind.UNSUPPORTED, [str(error)])) from error
        except Exception as error:
            raise StepError(blame.because(cause_of(error))) from error
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


Work = Callable[[Guard], Verdict]


def _outcome(work: Work, guard: Guard) -> Verdict | UsageError:
    try:
        return work(guard)
    except StepError as error:
        return error.verdict
    except UsageError as error:
        return error
    except Exception as error:
        return Verdict(Kind.BEFORE_FAILS, [f"the comparison fails: {cause_of(error)}"])


def _child(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        while True:
            work, timeout = parent.recv()
            parent.send(_outcome(work, Guard(parent, timeout)))
    finally:
        os._exit(0)


class Worker:
    """Takes one piece of work after another. Once it has crashed or been stopped, the next gets a new process."""

    def __init__(self) -> None:
        self.child: tuple[int, Connection] | None = None

    def connection(self) -> Connection:
        if not self.child:
            ours, theirs = Pipe()
            if (process := os.fork()) == 0:
                ours.close()
                _child(theirs)
            theirs.close()
            self.child = process, ours
        return self.child[1]

    def stop(self) -> int:
        """Gives the exit status."""
        if not self.child:
            return 0
        (process, connection), self.child = self.child, None
        connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])

    def verdict(self, work: Work, timeout: float) -> Verdict:
        connection = self.connection()
        last: Blame | Verdict | UsageError = Blame(Verdict(Kind.BEFORE_FAILS, ["the comparison does not start"]))
        with suppress(EOFError, ConnectionError):
            connection.send((work, timeout))
            while isinstance(last, Blame):
                last = connection.recv()
        if isinstance(last, UsageError):
            raise last
        if isinstance(last, Verdict):
            return last
        status = self.stop()
        if status == -signal.SIGALRM:
            return last.because(f"it takes over {timeout:g} s, the limit that --timeout sets")
        return last.because(f"the runtime crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})")
