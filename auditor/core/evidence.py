"""The one shape in which every finding is argued, and its JSON in the `evidence` column."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from auditor.core.figures import Figure, Group, Ops, Party, Pipes, Tasks
from auditor.core.tasks import ancestry_sentences

_TEXTS = ("problem", "doubt", "cause", "remedy", "follows")


class Evidence(msgspec.Struct, kw_only=True, gc=False):
    """`problem` says what is wrong, `doubt` what the dump cannot settle, `cause` why, and `remedy` what to do.

    `follows` is the fingerprint of the finding of which this one is only a consequence. The runner sets it.
    `details` are further facts for queries, which no report reads. In JSON all keys stand side by side,
    `figure` names the figure, and what is unset is left out.
    """

    problem: str
    doubt: str | UnsetType | None = UNSET
    cause: str | UnsetType | None = UNSET
    remedy: str | UnsetType | None = UNSET
    follows: str | UnsetType = UNSET
    figure: Figure = msgspec.field(default_factory=Group)
    details: dict[str, Any] = {}

    @property
    def involved(self) -> list[Party]:
        return self.figure.involved

    @property
    def is_near(self) -> bool:
        """Whether the finding's source line is only that of a neighbour, or of the loop around its tasks."""
        if isinstance(self.figure, Tasks):
            return not any(task["source"] for task in self.figure.tasks)
        return isinstance(self.figure, Ops | Pipes) and self.figure.near

    @property
    def message(self) -> str:
        return " ".join(self.sentences())

    @property
    def notes(self) -> list[tuple[str, str]]:
        """What follows the problem, each with its label."""
        labelled = (("Uncertain", self.doubt), ("Cause", self.cause), ("Remedy", self.remedy))
        return [(label, text) for label, text in labelled if text]

    def sentences(self) -> list[str]:
        deeds = (party.deed for party in self.involved if party.deed)
        return [*deeds, self.problem, *(f"{label}: {text}." for label, text in self.notes)]

    def background(self) -> list[str]:
        """Sentences that only the longer reports add to the message."""
        match self.figure:
            case Tasks(ancestry=ancestry) if ancestry is not UNSET:
                return ancestry_sentences(ancestry)
        return []

    def document(self) -> dict[str, Any]:
        if taken := self.details.keys() & _own_keys(self.figure):
            raise ValueError(f"the detail {min(taken)!r} has the name of a key of the evidence itself")
        texts = {key: text for key in _TEXTS if (text := getattr(self, key)) is not UNSET}
        return msgspec.to_builtins(self.figure) | msgspec.to_builtins(self.details) | texts

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> "Evidence":
        figure = msgspec.convert(document, Figure)
        own = _own_keys(figure)
        return cls(
            **{key: document[key] for key in _TEXTS if key in document},
            figure=figure,
            details={key: value for key, value in document.items() if key not in own},
        )


def _own_keys(figure: Figure) -> set[str]:
    return {"figure", *_TEXTS, *figure.__struct_encode_fields__}
