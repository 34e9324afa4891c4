"""An event as the ledger stores it: masked on the way in, and typed again on the way out."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from inspect import get_annotations
from typing import Any, Literal, TypeVar, get_args, get_origin

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from .events import KINDS, Body, Ended, Evidence, Kept, Note, Queued, Unapplied
from .findings import Finding

AnyStruct = TypeVar("AnyStruct", bound=Struct)

# Format 1 of the ledger kept these in a note, each under a key of its own.
ONCE_NOTES: dict[type[Body], str] = {Queued: "queue", Kept: "kept", Unapplied: "unapplied"}


@dataclass(frozen=True)
class Event:
    id: int
    project: str
    task: str
    time: float
    kind: str
    data: Mapping[str, Any]

    @property
    def body(self) -> Body:
        """`data`, with its types."""
        for kind, key in ONCE_NOTES.items() if self.kind == "note" else ():
            if key in self.data:
                return kind(*[self.data[key]])
        if self.kind not in KINDS:
            return Note(f"An event that this hguard does not know: {self.kind}")
        try:
            return convert(self.data, KINDS[self.kind])
        except ValidationError:  # format 1 was not typed
            return convert(_unmasked(KINDS[self.kind], self.data), KINDS[self.kind], strict=False)


def masked(body: AnyStruct, mask: Callable[[str], str]) -> AnyStruct:
    """With each free text passed through `mask`: every plain `str`, but no `Name` and no fixed word."""

    def of(value: Any, is_text: bool) -> Any:
        if isinstance(value, list):
            return [of(item, is_text) for item in value]
        return masked(value, mask) if isinstance(value, Struct) else mask(value) if is_text and value else value

    types = _field_types(type(body))
    return replace(
        body, **{name: of(getattr(body, name), kind in (str, str | None, list[str])) for name, kind in types}
    )


@cache
def _field_types(kind: type[Struct]) -> list[tuple[str, Any]]:
    declared = {name: hint for parent in kind.__mro__ for name, hint in get_annotations(parent).items()}
    return [(name, declared[name]) for name in kind.__struct_fields__]


def _unmasked(kind: type[Struct], data: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 masked a secret wherever it stood, even one that was a fixed word such as "completed"."""
    likely = ["recovered", "incomplete", "needs-review"]
    if kind is Ended and data.get("verdict") and data["verdict"] != data["status"]:
        likely = ["completed", "accepted" if data.get("reason") else "verified"]
    elif kind is Ended and data.get("verdict"):
        likely = ["needs-review"]
    elif kind is Evidence and all(finding["level"] in ("pass", "note") for finding in data["findings"]):
        likely = ["verified"]
    mended = dict(data)
    if kind is Evidence:
        mended["findings"] = [_unmasked(Finding, finding) for finding in data["findings"]]
    for name, hint in _field_types(kind):
        words = [word for part in (hint, *get_args(hint)) if get_origin(part) is Literal for word in get_args(part)]
        if words and "***" in str(data.get(name)):
            pattern = ".+".join(map(re.escape, data[name].split("***")))
            mended[name] = next((w for w in (*likely, *words) if w in words and re.fullmatch(pattern, w)), None)
    return mended
