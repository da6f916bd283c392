"""Darknet's command lines, translated to our commands, and the lines that Darknet prints."""

from dataclasses import dataclass, field

import typer


@dataclass(frozen=True)
class Line:
    """A command line in our spelling. Commands find it in their context."""

    arguments: list[str] = field(default_factory=list)
    is_darknets: bool = False  # so scripts expect Darknet's output
    flags: dict[str, str] = field(default_factory=dict)  # the one-dash flags, with their values


def line_of(context: typer.Context) -> Line:
    line: Line = context.ensure_object(Line)
    return line
