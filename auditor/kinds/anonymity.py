"""Stand-ins for names, and JSON that keeps only known keys."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

_NUMBER = re.compile(r"-?\d*|0[xX][0-9a-fA-F]+")

# For each key that may stay, what becomes of its text. Numbers always stay.
Keys = Mapping[str, Callable[[str], str]]


class Aliases:
    """Equal names get equal stand-ins. They are counted and not hashed, so no guess at a name can be confirmed."""

    def __init__(self) -> None:
        self._given: dict[str, dict[str, str]] = defaultdict(dict)

    def of(self, sort: str, name: str) -> str:
        given = self._given[sort]
        return name and given.setdefault(name, f"{sort}{len(given) + 1}")

    def unless_number(self, text: str) -> str:
        return text if _NUMBER.fullmatch(text) else self.of("text", text)

    def unless(self, pattern: str) -> Callable[[str], str]:
        """For the words of a format, such as opcodes."""
        is_known = re.compile(pattern).fullmatch
        return lambda text: text if is_known(text) else self.unless_number(text)


def with_known_keys(data: bytes, keys: Keys) -> bytes:
    def cleaned(value: Any, of_text: Callable[[str], str]) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item, keys[key]) for key, item in value.items() if key in keys}
        if isinstance(value, list):
            return [cleaned(item, of_text) for item in value]
        return of_text(value) if isinstance(value, str) else value

    return msgspec.json.encode(cleaned(msgspec.json.decode(data.decode("utf-8-sig")), lambda _: ""))
