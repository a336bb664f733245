"""Runs a file of OpenDev's `Tool` classes as a script tool: `FILE --describe`, or `FILE NAME` with JSON on stdin."""

from __future__ import annotations

import sys

# The project's own modules must not stand in for Python's.
sys.path[:] = [folder for folder in sys.path if folder]

import asyncio
import contextlib
import enum
import importlib.util
import inspect
import json
import types
from pathlib import Path
from typing import Any

ToolKind = enum.Enum("ToolKind", {kind.upper(): kind for kind in "read write shell network memory mcp".split()}, type=str)


class ToolInvocation:
    def __init__(self, params: dict[str, Any], cwd: Path) -> None:
        self.params, self.cwd = params, cwd


class ToolResult:
    def __init__(self, success: bool, output: str = "", error: str | None = None, **_: Any) -> None:
        self.success, self.output, self.error = success, output, error

    @classmethod
    def success_result(cls, output: str, **_: Any) -> ToolResult:
        return cls(True, output)

    @classmethod
    def error_result(cls, error: str, output: str = "", **_: Any) -> ToolResult:
        return cls(False, output, error)


class Tool:
    name = ""
    description = ""
    kind: Any = None
    schema: Any = {}

    def __init__(self, config: Any = None) -> None:
        self.config = config


def describe(tool: Tool) -> dict[str, Any]:
    schema = tool.schema
    if not isinstance(schema, dict):
        # The second name is pydantic 1's.
        schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema.schema()
    risk = "read" if tool.kind == "read" else "write"
    return {"name": tool.name, "description": tool.description, "parameters": schema.get("parameters", schema), "risk": risk}


def call(tool: Any, params: dict[str, Any]) -> dict[str, Any]:
    try:
        if not isinstance(tool.schema, dict):
            tool.schema(**params)
    except ValueError as error:
        return {"content": f"Bad arguments: {error}", "is_error": True}
    result = tool.execute(ToolInvocation(params, Path.cwd()))
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    return {"content": "\n".join(str(part) for part in [result.error, result.output] if part), "is_error": not result.success}


def answer(file: str, wanted: str) -> Any:
    base = sys.modules["tools.base"] = types.ModuleType("tools.base")
    vars(base).update({kind.__name__: kind for kind in [Tool, ToolInvocation, ToolKind, ToolResult]})
    package = sys.modules["tools"] = types.ModuleType("tools")
    vars(package).update(base=base, __path__=[str(Path(file).parent)])
    sys.path[:0] = [str(Path(file).parent), str(Path.cwd())]
    spec: Any = importlib.util.spec_from_file_location("opendev_tool", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = vars(module).values()
    classes = [kind for kind in found if inspect.isclass(kind) and issubclass(kind, Tool) and kind.name]
    config = types.SimpleNamespace(cwd=Path.cwd())
    tools = {kind.name: kind(config) if inspect.signature(kind).parameters else kind() for kind in classes}
    if wanted == "--describe":
        return [describe(tool) for tool in tools.values()]
    return call(tools[wanted], json.load(sys.stdin))


# What a tool prints is its log.
with contextlib.redirect_stdout(sys.stderr):
    reply = answer(*sys.argv[1:3])
print(json.dumps(reply))
