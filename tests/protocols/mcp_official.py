"""Tries Galley against the official MCP servers, client and conformance suite.

    npm install --prefix /tmp/mcp @modelcontextprotocol/{sdk,server-everything,server-filesystem,conformance@0.2.0-alpha.12}
    python3 tests/protocols/mcp_official.py target/release/galley /tmp/mcp

It needs Node 22.
"""

from __future__ import annotations

import http.server
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

SCENARIOS = [
    *["initialize", "tools_call", "sse-retry", "request-metadata"],
    *["http-standard-headers", "http-custom-headers", "http-invalid-tool-headers"],
    *["json-schema-ref-no-deref", "json-schema-2020-12-preservation"],
]
SDK_CLIENT = """
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
const [command, cwd] = process.argv.slice(1), client = new Client({ name: "sdk", version: "1" });
await client.connect(new StdioClientTransport({ command, cwd, args: ["mcp", "serve", "--yes"], env: process.env }));
const call = { name: "galley.tool_call", arguments: { name: "shell_exec", args: { cmd: "echo hi" } } };
console.log((await client.listTools()).tools.length, JSON.stringify((await client.callTool(call)).structuredContent));
await client.close();
"""


def act_as_client(galley: str, url: str) -> None:
    """What the conformance suite runs: lists the tools, and calls each."""

    def call(*words: str) -> Any:
        return json.loads(subprocess.run([galley, "mcp", "call", "--url", url, *words], stdout=subprocess.PIPE).stdout or "{}")

    tools = call("--handshake-only").get("payload", {}).get("tools", [])
    calls = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
    arguments = {"a": 1, "b": 2, "region": "west"}
    if os.environ["MCP_CONFORMANCE_SCENARIO"].endswith("preservation"):
        calls = [{"name": tools[1]["name"], "arguments": {"schema": tools[0]["inputSchema"]}}]
    for wanted in calls or [{"name": tool["name"], "arguments": arguments} for tool in tools]:
        call("--call", wanted["name"], "--json", json.dumps(wanted["arguments"]))


def agent_results(galley: str, project: Path, server: str, calls: list[tuple[str, Any]]) -> str:
    """What a scripted model hears back from these calls."""
    requests: list[Any] = []

    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            message: dict[str, Any] = {"content": "Done."}
            for name, arguments in calls[len(requests) - 1 :][:1]:
                function = {"name": f"it__{name}", "arguments": json.dumps(arguments)}
                message = {"tool_calls": [{"index": 0, "id": f"call{len(requests)}", "function": function}]}
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps({'choices': [{'delta': message, 'finish_reason': 'stop'}]})}\n\ndata: [DONE]\n\n".encode())

        def log_message(self, *_: Any) -> None:
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        Path(os.environ["GALLEY_HOME"], "config.toml").write_text(f"[backend]\ncontext_window = 100000\n[mcp_servers.it]\n{server}\n")
        flags = ["--backend-url", f"http://127.0.0.1:{model.server_port}", "--model", "scripted", "--approval", "auto"]
        subprocess.run([galley, *flags, "exec", "go"], cwd=project, check=True, stdout=subprocess.DEVNULL)
        model.shutdown()
    return "\n".join(message["content"] for message in requests[-1]["messages"] if message["role"] == "tool")


def main(galley: str, prefix: Path, project: Path) -> bool:
    outcomes, programs = {}, prefix / "node_modules/.bin"
    note = str(project / "note.txt")
    steps = [("write_file", {"path": note, "content": "one"}), ("edit_file", {"path": note, "edits": [{"oldText": "one", "newText": "two"}]})]
    server = f"command = '{programs}/mcp-server-filesystem'\nargs = ['{project}']"
    outcomes["filesystem"] = agent_results(galley, project, server, [*steps, ("read_text_file", {"path": note})]).endswith("two")

    steps = [("echo", {"message": "hi"}), ("get-tiny-image", {}), ("get-resource-links", {}), ("get-structured-content", {"location": "Chicago"})]
    steps += [("trigger-long-running-operation", {"duration": 1, "steps": 2})]
    for transport, path in [("stdio", ""), ("streamableHttp", "mcp"), ("sse", "sse")]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        program = programs / "mcp-server-everything"
        quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([program, transport], env=os.environ | {"PORT": str(port)}, **quiet) as process:
            while path and process.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            heard = agent_results(galley, project, f"url = 'http://127.0.0.1:{port}/{path}'" if path else f"command = '{program}'", steps)
            process.kill()
        outcomes[f"everything over {transport}"] = all(words in heard for words in ["Echo: hi", "An image", "demo://", "temperature", "completed"])

    listed = subprocess.run(["node", "--input-type=module", "-e", SDK_CLIENT, galley, project], cwd=prefix, stdout=subprocess.PIPE, text=True)
    outcomes["the SDK's client"] = listed.stdout.startswith("9 ") and '"hi\\n"' in listed.stdout
    for scenario in SCENARIOS:
        client = shlex.join([sys.executable, os.path.abspath(__file__), "--client", galley])
        ran = subprocess.run([programs / "conformance", "client", "--command", client, "--scenario", scenario], cwd=project, capture_output=True, text=True)
        outcomes[scenario] = ran.returncode == 0
        print(end=(ran.stdout + ran.stderr)[-2500:] if ran.returncode else "")
    print("\n".join(f"{'ok    ' if passes else 'FAILED'} {name}" for name, passes in outcomes.items()))
    return all(outcomes.values())


if __name__ == "__main__":
    if sys.argv[1] == "--client":
        act_as_client(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
            os.environ["GALLEY_HOME"] = home
            sys.exit(not main(os.path.abspath(sys.argv[1]), Path(sys.argv[2]), Path(folder)))
