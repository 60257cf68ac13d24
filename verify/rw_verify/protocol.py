"""What is asked and answered; `verify/verify.h` documents the fields."""

from dataclasses import dataclass, replace
from enum import IntEnum


@dataclass
class Options:
    data: str
    save: str
    tolerance: float | None
    timeout: float
    seed: int
    dimensions: dict[str, int]
    probes: bool
    weights: str = ""
    is_first: bool = True  # whether the model that is being loaded is `before`


@dataclass
class Pair:
    before: str
    after: str
    shapes: dict[str, list[int]]


class Kind(IntEnum):
    SAME = 0
    DIFFERENT = 1
    AFTER_FAILS = 2
    BEFORE_FAILS = 3
    UNSUPPORTED = 4


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    lines: list[str]
    first_value: str = ""

    def noting(self, *lines: str) -> "Verdict":
        return replace(self, lines=[*self.lines, *lines])


class UsageError(Exception):
    """A message and a hint. It ends the whole request."""


class UnsupportedError(Exception):
    """The format allows what a model holds, but the runtime lacks it."""


def listed(names: list[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in names[:8])
    return f"{shown} and {len(names) - 8} more" if len(names) > 8 else shown or "none"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
