"""Finds what corresponds to what in two models."""

from dataclasses import dataclass
from typing import TypeVar

from .isolation import StepError
from .model import Entry, Port, Runtime
from .protocol import Kind, Verdict, listed

T = TypeVar("T", Entry, Port)


def paired(before: list[T], after: list[T]) -> dict[T, T]:
    """By name, then by alias, and the rest by position if as many are left on each side."""
    pairs: dict[T, T] = {}
    left = list(after)
    for count in 1, None:
        for old in before:
            namesakes = (new for new in left if set(old.names[:count]) & set(new.names[:count]))
            if old not in pairs and (found := next(namesakes, None)):
                pairs[old] = found
                left.remove(found)
    rest = [old for old in before if old not in pairs]
    if len(rest) == len(left):
        pairs.update(zip(rest, left, strict=True))
    return {old: pairs[old] for old in before if old in pairs}


def unpaired(what: str, before: list[T], after: list[T], pairs: dict[T, T]) -> list[str]:
    alone = {
        "first": [old.name for old in before if old not in pairs],
        "second": [new.name for new in after if new not in pairs.values()],
    }
    return [f"{what} of the {side} model only: {listed(names)}" for side, names in alone.items() if names]


@dataclass
class Link:
    """An entry of both models. Its ports map from those of `before`."""

    before: Entry
    after: Entry
    inputs: dict[Port, Port]
    outputs: dict[Port, Port]


def required(entry: Entry) -> list[Port]:
    return [port for port in entry.inputs if not port.has_default]


def linked(before: Runtime, after: Runtime) -> tuple[list[Link], list[str]]:
    """The links, and notes on what is left over."""
    entries = paired(before.entries, after.entries)
    notes = unpaired("signatures", before.entries, after.entries, entries)
    links = []
    for old, new in entries.items():
        inputs, outputs = paired(required(old), required(new)), paired(old.outputs, new.outputs)
        notes += unpaired("inputs", required(old), required(new), inputs)
        notes += unpaired("outputs", old.outputs, new.outputs, outputs)
        if len(inputs) < len(required(new)):
            raise StepError(Verdict(Kind.AFTER_FAILS, ["the second model needs more inputs", *notes]))
        defaults = {port.name: port for port in new.inputs if port.has_default}
        inputs |= {port: defaults[port.name] for port in old.inputs if port.name in defaults}
        for ports in (*inputs.items(), *outputs.items()):
            # Codes that only one of the models calls quantized are still the same codes.
            if ports[0].dtype == ports[1].dtype and not all(port.quantization for port in ports):
                ports[0].quantization = ports[1].quantization = None
        links.append(Link(old, new, inputs, outputs))
    if not any(link.outputs for link in links):
        raise StepError(Verdict(Kind.DIFFERENT, ["the models share no output", *notes]))
    return links, notes
