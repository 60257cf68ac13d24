from typing import NamedTuple


class Location(NamedTuple):
    """A range in a rule file. Lines and columns count from 1, and the end is exclusive."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int


class Error(Exception):
    """What is wrong with a rule, a model or an option. As a string it is all that the command would show."""

    __module__ = "nnrewrite"

    def __init__(self, text: str, message: str = "", location: tuple[str, int, int, int, int] | None = None) -> None:
        super().__init__(text)
        self.message = message or text
        self.location = Location(*location) if location else None
