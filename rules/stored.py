"""An event as the ledger stores it: masked on the way in, and typed again on the way out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from inspect import get_annotations
from typing import Any, TypeVar

from msgspec import Struct, convert
from msgspec.structs import replace

from .events import KINDS, Body, Note

AnyStruct = TypeVar("AnyStruct", bound=Struct)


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
        if self.kind not in KINDS:
            return Note(f"An event that this hguard does not know: {self.kind}")
        return convert(self.data, KINDS[self.kind])


def masked(body: AnyStruct, mask: Callable[[str], str]) -> AnyStruct:
    """With each free text passed through `mask`: every plain `str`, but no `Name` and no fixed word."""

    def of(value: Any, is_text: bool) -> Any:
        if isinstance(value, list):
            return [of(item, is_text) for item in value]
        return masked(value, mask) if isinstance(value, Struct) else mask(value) if is_text and value else value

    types = field_types(type(body))
    return replace(
        body, **{name: of(getattr(body, name), kind in (str, str | None, list[str])) for name, kind in types}
    )


@cache
def field_types(kind: type[Struct]) -> list[tuple[str, Any]]:
    declared = {name: hint for parent in kind.__mro__ for name, hint in get_annotations(parent).items()}
    return [(name, declared[name]) for name in kind.__struct_fields__]
