"""What stays of a pass file's path from one build to the next."""

import re

from auditor.kinds.function_names import loop_of, without_counter

_PASS_FOLDER = re.compile(r"(?<![^/])(Pass|Strategy)_\d+(?=_[^/]*/)")
_PASS_FILE = re.compile(r"(?<![^/])(Before|After)_\d{3}_([A-Za-z0-9]+)_([^/]+?)(?:_\d+)?\.json$")


def without_build_numbers(name: str) -> str:
    """A pass file's name without the numbers of its pass and its function."""
    if not (match := _PASS_FILE.search(name)):
        return name
    side, pass_name, function = match.groups()
    loop = loop_of(function)
    variant = re.sub(r"(?<=_hiddenfunc)\d+", "", function.removeprefix(loop))
    folders = _PASS_FOLDER.sub(r"\1", name[: match.start()])
    return f"{folders}{side}_{pass_name}_{without_counter(loop)}{variant}.json"
