"""Judges one pair of models."""

import itertools
import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from .compare import difference
from .inputs import Inputs, Shapes
from .isolation import Guard, StepError
from .model import Array, Call, Runtime, Values
from .pairing import linked
from .protocol import Kind, Options, Pair, Verdict, counted, listed


@dataclass
class Run:
    """The calls for each model, and what `before` gave."""

    shapes: Shapes
    before: list[Call]
    after: list[Call]
    expected: list[Values]


def described(shapes: Shapes) -> str:
    """The sizes that were chosen."""
    chosen = [f"{p.name}{list(shape)}" for p, shape in shapes.items() if list(shape) != p.shape]
    return " on " + ", ".join(chosen[:3]) + (", ..." if chosen[3:] else "") if chosen else ""


def plain(data: Array) -> Array:
    """Without Python objects, which only pickling could store."""
    if data.dtype != object:
        return data
    return data.astype(bytes if any(isinstance(item, bytes) for item in data.flat) else str)


def save(path: str, groups: dict[str, Values]) -> None:
    with zipfile.ZipFile(f"{path}.part", "w") as archive:
        for prefix, values in groups.items():
            for name, value in values.items():
                if isinstance(value.data, np.ndarray):
                    with archive.open(f"{prefix}{name}.npy", "w", force_zip64=True) as file:
                        np.save(file, plain(value.data))
    os.replace(f"{path}.part", path)


class Trial:
    inputs_type = Inputs

    def __init__(self, pair: Pair, before: Runtime, after: Runtime, options: Options, guard: Guard) -> None:
        self.before, self.after, self.options, self.guard = before, after, options, guard
        self.links, self.notes = linked(before, after)
        self.inputs = self.inputs_type(self.links, pair.shapes, options, max(before.invocations, after.invocations))

    def run_before(self, shapes: Shapes, calls: list[Call]) -> list[Values]:
        with self.guard.step(Verdict(Kind.BEFORE_FAILS, [f"the first model does not run{described(shapes)}"])):
            return self.before.run(calls)

    def run_after(self, run: Run) -> list[Values]:
        with self.guard.step(Verdict(Kind.AFTER_FAILS, [f"the second model does not run{described(run.shapes)}"])):
            return self.after.run(run.after)

    def runs_alone(self, index: int) -> bool:
        variants = [variant for style in self.inputs.styles() for variant in self.inputs.variants(style)]
        for variant, shapes in itertools.product(variants, self.inputs.candidates()):
            with suppress(StepError):
                self.run_before(shapes, [self.inputs.calls(shapes, variant)[0][index]])
                return True
        return False

    def drop_failing_links(self) -> bool:
        """Whether some were dropped, which takes another that runs."""
        if not self.before.has_optional_entries or len(self.links) < 2:
            return False
        failing = [link for index, link in enumerate(self.links) if not self.runs_alone(index)]
        if len(failing) in (0, len(self.links)):
            return False
        names = listed([link.before.name for link in failing])
        self.notes.append(f"signatures not compared, as the first model needs --data or --shape to run them: {names}")
        self.links = self.inputs.links = [link for link in self.links if link not in failing]
        return True

    def runs(self) -> Iterator[Run]:
        """One for each style of values that `before` accepts, on new sizes while there are any."""
        queue = self.inputs.candidates()
        refusals = []
        has_run = False
        for style in self.inputs.styles():
            for shapes, variant in itertools.product(list(queue), self.inputs.variants(style)):
                before, after = self.inputs.calls(shapes, variant)
                try:
                    expected = self.run_before(shapes, before)
                except StepError as error:
                    refusals.append(error.verdict)
                    continue
                has_run = True
                yield Run(shapes, before, after, expected)
                queue.remove(shapes)
                queue.append(shapes)
                break
        if not has_run and self.drop_failing_links():
            yield from self.runs()
        elif not has_run:
            hints = [] if self.inputs.is_all_given else ["--data, --shape or --dim can give it inputs that suit it"]
            raise StepError(refusals[0].noting(*hints))

    def differences(self, run: Run, results: list[Values], is_rerun: bool = False) -> Iterator[tuple[int, str]]:
        """Each with the number of calls that it takes to show."""
        for index, (link, expected, actual) in enumerate(zip(itertools.cycle(self.links), run.expected, results)):
            for old, new in link.outputs.items():
                name = old.name if is_rerun else new.name
                sides = expected[old.name], actual[name]
                if not old.quantization and not new.quantization:
                    sides = replace(sides[0], quantization=None), replace(sides[1], quantization=None)
                if found := difference(*sides, self.options.tolerance):
                    when = ", in the second invocation" if index >= len(self.links) else ""
                    yield index + 1, f'"{name}"{found}{described(run.shapes)}{when}'

    def traced(self, verdict: Verdict, run: Run, count: int) -> Verdict:
        """Looks at the inner values after `count` calls, to name the first that differs and to save them."""
        inputs = run.before[count - 1][1]
        if self.options.save:
            save(self.options.save, {"": inputs})  # in case tracing fails
        with self.guard.step(verdict.noting("inner values cannot be read")):
            before = self.before.trace(run.before[:count])
            after = self.after.trace(run.after[:count]) if verdict.kind != Kind.AFTER_FAILS else {}
        if self.options.save:
            save(self.options.save, {"": inputs, "before/": before, "after/": after})
        if verdict.kind != Kind.DIFFERENT:
            return verdict
        link = self.links[(count - 1) % len(self.links)]
        renamed = {new.names[-1]: old.names[-1] for old, new in link.outputs.items()}
        for name, value in after.items():
            expected = before.get(renamed.get(name, name))
            if expected and difference(expected, value, self.options.tolerance):
                return replace(verdict, first_value=name)
        return verdict

    def unsteadiness(self, run: Run) -> Verdict | None:
        for _, found in self.differences(run, self.run_before(run.shapes, run.before), is_rerun=True):
            return Verdict(Kind.BEFORE_FAILS, ["the first model differs from itself, run to run", found])
        return None

    def mismatch(self, run: Run) -> Verdict | None:
        try:
            results = self.run_after(run)
        except StepError as error:
            return self.traced(error.verdict, run, 1) if self.options.save else error.verdict
        for count, found in self.differences(run, results):
            return self.unsteadiness(run) or self.traced(Verdict(Kind.DIFFERENT, [found, *self.notes]), run, count)
        return None

    def new_flaw(self) -> Verdict | None:
        with self.guard.step(Verdict(Kind.AFTER_FAILS, ["the second model cannot be checked"])):
            flaws = self.after.flaws()
        with self.guard.step(Verdict(Kind.BEFORE_FAILS, ["the first model cannot be checked"])):
            excused = self.before.flaws() if flaws else {}
        new = (f"only the second model fails {check}: {text}" for check, text in flaws.items() if check not in excused)
        return next((Verdict(Kind.AFTER_FAILS, [line]) for line in new), None)

    def agreement(self, runs: list[Run]) -> Verdict:
        outputs = [port.name for link in self.links for port in link.outputs]
        sizes = len({tuple(run.shapes.values()) for run in runs})
        summary = f"{counted(len(outputs), 'output')} in {counted(len(runs), 'run')}"
        if self.inputs.unranked or any(isinstance(size, str) for port in self.inputs.ports for size in port.shape):
            summary += f", at {counted(sizes, 'size')}"
        seen = [item for run in runs for values in run.expected for item in values.items()]
        telling = {name for name, value in seen if not is_blank(value.data)}
        blank = [name for name in outputs if name not in telling]
        notes = [f"always empty or NaN, which shows little: {listed(blank)}"] if blank else []
        return Verdict(Kind.SAME, [summary, *self.notes, *notes])

    def verdict(self) -> Verdict:
        runs = []
        for run in self.runs():
            if found := self.mismatch(run):
                return found
            runs.append(run)
        verdict = self.new_flaw() or self.agreement(runs)
        return self.traced(verdict, runs[0], 1) if self.options.save else verdict


def is_blank(data: object) -> bool:
    return isinstance(data, np.ndarray) and bool((data != data).all())


def judge(
    pair: Pair,
    runtimes: tuple[type[Runtime], type[Runtime]],
    options: Options,
    guard: Guard,
    trial: type[Trial] = Trial,
) -> Verdict:
    with guard.step(Verdict(Kind.BEFORE_FAILS, ["the first model does not load"])):
        before = runtimes[0](pair.before, pair.after, options)
    with guard.step(Verdict(Kind.AFTER_FAILS, ["the second model does not load"])):
        after = runtimes[1](pair.after, pair.before, replace(options, is_first=False))
    return trial(pair, before, after, options, guard).verdict()
