from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from . import _core
from ._data import from_core, to_core
from ._model import AnyPath, Model, Names, OnProgress, listed

Functions = Mapping[str, Callable[..., Any]]


class Report:
    """What running rules did. As a string it is the command's summary."""

    def __init__(self, core: _core.Report) -> None:
        rules = core.rules
        self.counts: dict[str, int] = {rule.name: rule.count for rule in rules}
        self.why_not: dict[str, str] = {rule.name: rule.why_not for rule in rules if rule.why_not}
        """For a rule that never fired: the first refusal, or else the node that came closest."""
        self.explanations: dict[str, str] = {found.rule: found.text for found in core.explanations}
        self.violations: list[str] = [found.text for found in core.violations if found.is_certain]
        """What a `forbid` matched."""
        self.notes: list[str] = core.notes + [found.text for found in core.violations if not found.is_certain]
        self.nodes_before: int = core.nodes_before
        self.nodes_after: int = core.nodes_after
        self._shown = [rule.name for rule in rules if rule.count or not rule.from_standard_library]

    def __repr__(self) -> str:
        width = max(map(len, self._shown), default=0)
        lines = [f"  {name:<{width}} {self.counts[name]:>4}   {self.why_not.get(name, '')}" for name in self._shown]
        lines.append(f"{self.nodes_before} → {self.nodes_after} ops")
        lines += [f"note: {note}" for note in self.notes] + [f"forbidden: {found}" for found in self.violations]
        return "\n".join(line.rstrip() for line in lines)


def literal(value: Any) -> str:
    """As a rule spells it."""
    if isinstance(value, str):
        return '"' + "".join(f"\\x{byte:02x}" for byte in value.encode()) + '"'
    if hasattr(value, "tolist"):
        return literal(value.tolist())
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(literal, value))}]"
    if value is None or isinstance(value, int | float):
        return str(value).lower()
    raise TypeError(f"a param is a number, a string, a boolean, None or a list, not {type(value).__name__}")


def adapted(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    return lambda arguments: to_core(function(*from_core(arguments)))


class Rules:
    """Immutable, so one object can serve many threads at once.

    `text` needs no `dialect` line, and a rule in it no name. `functions` supplies the `extern def`s: each gets a
    constant as a read-only array of its real values, and any other value as a Value. `skip` leaves rules out.
    """

    def __init__(self, text: str, functions: Functions | None = None, *, skip: Names = ()) -> None:
        if not isinstance(text, str):
            raise TypeError(f"Rules takes the text of rules, not {type(text).__name__}; Rules.load takes a path")
        self._compile(text.encode(), False, functions, skip)

    @classmethod
    def load(cls, file: AnyPath, functions: Functions | None = None, *, skip: Names = ()) -> Rules:
        """From a path, or `std/NAME`."""
        rules = cls.__new__(cls)
        rules._compile(os.fsencode(file), True, functions, skip)
        return rules

    def _compile(self, source: bytes, is_file: bool, functions: Functions | None, skip: Names) -> None:
        supplied = {name: adapted(function) for name, function in (functions or {}).items()}
        self._core = _core.Rules(source, is_file, supplied, listed(skip))

    def apply(
        self,
        model: Model,
        params: Mapping[str, Any] | None = None,
        /,
        *,
        keep: Names = (),
        explain: Names = (),
        progress: OnProgress | None = None,
        **more_params: Any,
    ) -> Report:
        """Changes the model; if anything is raised, it stays as it was. Other keywords set `param`s.

        The values that `keep` names survive under their names, as outputs do. For the rules that `explain` names, the
        report has `explanations` of all near misses.
        """
        if not isinstance(model, Model):
            raise TypeError(f"apply takes a Model, which nnrewrite.load gives, not {type(model).__name__}")
        given = {**(params or {}), **more_params}
        settings = {name: value if isinstance(value, str) else literal(value) for name, value in given.items()}
        return Report(self._core.apply(model._core, settings, listed(keep), listed(explain), progress))
