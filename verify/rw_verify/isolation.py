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


def _child(work: Callable[[Guard], Verdict], guard: Guard) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        guard.parent.send(work(guard))
    except StepError as error:
        guard.parent.send(error.verdict)
    except UsageError as error:
        guard.parent.send(error)
    except Exception as error:
        guard.parent.send(Verdict(Kind.BEFORE_FAILS, [f"the comparison fails: {cause_of(error)}"]))
    finally:
        os._exit(0)


def isolated(work: Callable[[Guard], Verdict], timeout: float) -> Verdict:
    reader, writer = Pipe(duplex=False)
    child = os.fork()
    if child == 0:
        _child(work, Guard(writer, timeout))
    writer.close()
    last: Blame | Verdict | UsageError = Blame(Verdict(Kind.BEFORE_FAILS, ["the comparison does not start"]))
    with reader, suppress(EOFError):
        while True:
            last = reader.recv()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if isinstance(last, UsageError):
        raise last
    if isinstance(last, Verdict):
        return last
    if status == -signal.SIGALRM:
        return last.because(f"it takes over {timeout:g} s, the limit that --timeout sets")
    return last.because(f"the runtime crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})")
