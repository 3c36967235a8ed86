"""An excerpt as a compiler shows one."""

from collections.abc import Iterator

import typer
from rich.cells import cell_len

from auditor.core.wording import printable
from auditor.report.excerpts import Excerpt


def frame_lines(excerpt: Excerpt, colour: str) -> Iterator[str]:
    path = printable(excerpt.path)
    if not excerpt.lines:
        yield from (f"--> {path}:{number}: {mark}" for number, mark in excerpt.marks.items() if mark)
        return
    width = len(str(excerpt.lines[-1].number))

    def row(gutter: object, text: str = "") -> str:
        return f"{typer.style(f'{gutter:>{width}} |', fg='blue')} {text}".rstrip(" ")

    yield f"{' ' * width}--> {path}:{min(excerpt.marks)}"
    for before, line in zip([None, *excerpt.lines], excerpt.lines, strict=False):
        if before and line.number > before.number + 1:
            yield "..."
        text = printable(line.text)
        yield row(line.number, text)
        if line.mark is not None:
            code = text.lstrip(" ")
            carets = typer.style(f"{'^' * cell_len(code)} {line.mark}".rstrip(), fg=colour, bold=True)
            yield row("", " " * (len(text) - len(code)) + carets)
    if excerpt.caveat:
        yield typer.style(f"{' ' * width} = {excerpt.caveat}", fg="yellow")
