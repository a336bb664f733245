"""Holds the snapshot of each protocol's request to the types in its vendor's SDK.

    pip install openai anthropic ollama && python tests/protocols/check_shapes.py
"""

import collections.abc
import json
import sys
import types
import typing
from importlib.metadata import version
from pathlib import Path

import ollama._types
import pydantic
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

SNAPSHOTS = Path(__file__).parents[2] / "src/engine/tests/snapshots"

# Each protocol's package, its type, and the fields that servers take although that type lacks them.
PROTOCOLS: dict[str, tuple[str, object, set[str]]] = {
    "chat-completions": ("openai", CompletionCreateParamsStreaming, {"reasoning_content"}),
    "responses": ("openai", ResponseCreateParamsStreaming, set()),
    "anthropic": ("anthropic", MessageCreateParamsStreaming, {"temperature"}),
    "ollama": ("ollama", ollama._types.ChatRequest, {"truncate", "shift", "id", "tool_call_id"}),
}


def fields_of(kind: object) -> tuple[dict[str, object], set[str]] | None:
    """A record type's fields, and which of them it requires."""
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        fields = kind.model_fields
        return {name: field.annotation for name, field in fields.items()}, {n for n in fields if fields[n].is_required()}
    if typing_extensions.is_typeddict(kind):
        hints = typing_extensions.get_type_hints(kind, include_extras=True)
        return hints, {name for name, hint in hints.items() if typing.get_origin(hint) is typing_extensions.Required}
    return None


def faults(value: object, kind: object, place: str, extra: set[str]) -> list[str]:
    """Unlike pydantic, this also finds a field that the type does not have."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return faults(value, kind.__value__, place, extra)
    if origin in (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated):
        return faults(value, parts[0], place, extra)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, part, place, extra) for part in parts), key=len)
    if kind in (object, typing.Any) or (kind is ollama._types.Image and isinstance(value, str)):
        return []
    if origin in (typing.Literal, typing_extensions.Literal) and value in parts:
        return []
    if isinstance(value, dict) and (record := fields_of(kind)):
        fields, required = record
        found = [f"{place} lacks {name}" for name in required - value.keys()]
        found += [f"{place} has an unknown {name}" for name in value.keys() - fields.keys() - extra]
        return found + [f for n in value.keys() & fields.keys() for f in faults(value[n], fields[n], f"{place}.{n}", extra)]
    if isinstance(value, dict) and origin in (dict, collections.abc.Mapping):
        return [fault for name, item in value.items() for fault in faults(item, parts[1], f"{place}.{name}", extra)]
    if isinstance(value, list) and parts and origin not in (dict, collections.abc.Mapping, typing.Literal):
        return [fault for at, item in enumerate(value) for fault in faults(item, parts[0], f"{place}[{at}]", extra)]
    return [] if type(value) is kind or (kind is float and type(value) is int) else [f"{place} is no {kind}"]


def main() -> int:
    failed = False
    for protocol, (package, kind, extra) in PROTOCOLS.items():
        (snapshot,) = SNAPSHOTS.glob(f"*protocols__{protocol}.snap")
        body = json.loads(snapshot.read_text().split("---\n", 2)[2])
        found = faults(body, kind, "body", extra)
        if not faults(body | {"invented": 1}, kind, "body", extra):
            found.append("the check lets an invented field through")
        print(f"{protocol}, against {package} {version(package)}: {'; '.join(found) or 'fits'}")
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
