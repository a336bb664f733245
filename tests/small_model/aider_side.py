#!/usr/bin/env python3
"""Runs the easy tasks of `galley eval` through aider, on a model that Ollama serves.

    aider_side.py --aider PROGRAM --ollama URL --model NAME [--keep FOLDER] [TASK...]

Galley's side is `galley eval easy`. Here each task gets the same files in a new git repository, the
same request and the same hidden test. aider is given the files that the request names, and has every
question answered with yes. It keeps its defaults for the model, but for a fixed window, which spares a
reload for each request, and a cap on a reply that never ends. Whatever it has written when its time runs
out is still tested.
The tests run the model's code unconfined, so use a container. Needs Python 3.11.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TASKS = Path(__file__).resolve().parents[2] / "assets/eval"
REQUEST_LIMITS = {"num_ctx": 8192, "max_tokens": 1024}

Table = dict[str, Any]


def easy_tasks() -> Iterator[tuple[Table, Table]]:
    for path in sorted(TASKS.glob("*.toml")):
        language = tomllib.loads(path.read_text())
        yield from ((language, task) for task in language["task"] if task["level"] == "easy")


def run_aider(options: argparse.Namespace, task: Table, project: Path, home: Path) -> bool:
    """Gives whether aider ended in time."""
    model = f"ollama_chat/{options.model}"
    # Without these facts aider tries to download its list of models.
    facts = {"max_input_tokens": 8192, "litellm_provider": "ollama_chat", "mode": "chat"}
    (home / ".aider.model.metadata.json").write_text(json.dumps({model: facts}))
    settings = [{"name": "aider/extra_params", "extra_params": REQUEST_LIMITS}]
    (home / ".aider.model.settings.yml").write_text(json.dumps(settings))
    named = [name for name in task["files"] if name in task["request"]]
    command = [options.aider, "--model", model, "--yes-always", "--no-auto-commits", "--no-check-update",
               "--no-analytics", "--no-show-release-notes", "--no-show-model-warnings", "--no-gitignore",
               "--no-pretty", "--message", task["request"], *named]
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_API_BASE": options.ollama,
                 "LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHONUNBUFFERED": "1"}
    with open(home / "aider.log", "w") as log:
        try:
            subprocess.run(command, cwd=project, env=variables, stdin=subprocess.DEVNULL, stdout=log,
                           stderr=log, timeout=options.seconds)
        except subprocess.TimeoutExpired:
            return False
    return True


def passes(language: Table, task: Table, project: Path) -> bool:
    (project / language["test_file"]).write_text(task["test"])
    try:
        ran = subprocess.run(language["command"], shell=True, cwd=project, stdin=subprocess.DEVNULL,
                             capture_output=True, text=True, timeout=120)
    except subprocess.TimeoutExpired:
        return False
    return ran.returncode == 0 and "PASSED" in ran.stdout.splitlines()


def attempt(options: argparse.Namespace, language: Table, task: Table, folder: Path) -> bool:
    project, home = folder / "project", folder / "home"
    project.mkdir(parents=True)
    home.mkdir()
    for name, text in task["files"].items():
        (project / name).write_text(text)
    for words in (["init", "-q"], ["config", "user.name", "Eval"], ["config", "user.email", "eval@example.invalid"],
                  ["add", "."], ["commit", "-q", "-m", "start"]):
        subprocess.run(["git", *words], cwd=project, check=True)
    began = time.monotonic()
    in_time = run_aider(options, task, project, home)
    seconds = time.monotonic() - began
    solved = passes(language, task, project)
    print(f"{task['name']:20} {'solved' if solved else 'failed'} {seconds:5.0f} s{'' if in_time else '  out of time'}",
          flush=True)
    return solved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--aider", "--ollama", "--model"):
        parser.add_argument(name, required=True)
    parser.add_argument("--seconds", type=int, default=600, help="the time for one task")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep each project and log")
    parser.add_argument("names", nargs="*", metavar="TASK")
    options = parser.parse_args()
    tasks = [pair for pair in easy_tasks() if not options.names or pair[1]["name"] in options.names]
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve()
        solved = sum(attempt(options, language, task, root / task["name"]) for language, task in tasks)
    print(f"aider solved {solved} of {len(tasks)}")


if __name__ == "__main__":
    main()
