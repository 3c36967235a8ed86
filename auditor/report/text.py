"""Text from a dump stays text, wherever it is written."""

import contextlib
import re
import sys

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """With control characters spelt out, so that a name cannot move the cursor or forge a line."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def spreadsheet_cell(text: str) -> str:
    """With a quote before anything that a spreadsheet would take for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def log(line: str) -> None:
    """Nobody may be reading stderr any more, and that must not end a job."""
    with contextlib.suppress(OSError):
        print(line, file=sys.stderr, flush=True)
