"""An item's stamp is a digest of all that its rows depend on. Rows with the same stamp are reused."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from operator import attrgetter

from auditor.core.kind import Trace
from auditor.io.compression import as_stored
from auditor.io.files import StoredFile
from auditor.kinds.registry import KINDS
from auditor.scanning.version import kind_digest, shared_digest
from auditor.settings import Settings
from auditor.sources.items import Item, files_of

_FACTS = attrgetter(*(one.name for one in dataclasses.fields(Trace) if one.name not in ("files", "extras")))


@dataclass(frozen=True)
class Stamper:
    """`key` stands for the settings and the code that all kinds share. A run with another has nothing to reuse."""

    key: str
    exclude: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings) -> "Stamper":
        key = _digest(json.dumps([shared_digest(), settings.rules, settings.case_pattern, settings.label_pattern]))
        return cls(key, settings.exclude)

    def stamp(self, item: Item, slice_number: int | None = None) -> str | None:
        """None if a change could go unseen."""
        files = files_of(item)
        versions = sorted(
            [
                f"{name} {file.size} {file.version}"
                for name, file in zip(files, map(as_stored, files.values()), strict=True)
                if isinstance(file, StoredFile) and file.version
            ]
        )
        if not files or len(versions) < len(files):
            return None
        if isinstance(item, Trace):
            own = _code_of(item.kind), _FACTS(item)
        else:
            own = "".join(map(_code_of, KINDS)), (item.name, self.exclude, slice_number)
        return _digest("\0".join((self.key, item.url, repr(own), *versions)))


def _code_of(kind: str) -> str:
    return kind_digest(type(KINDS[kind]).__module__)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
