"""How often the outline has a file that a real change touched, beside a keyword search of the same size.

    python3 tests/corpus/ranking.py --galley target/release/galley --cache /tmp/galley-changes
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from changelogs import HELD_OUT, TUNING, Change, changes_of

WINDOW = 8_192
MAX_FILE_BYTES = 1 << 20


def outline(galley: str, change: Change, home: str) -> tuple[list[str], int]:
    """The outline's files, the likeliest first, and its budget in bytes."""
    command = [galley, "--cwd", str(change.before), "context", "outline", "--json", f"--window={WINDOW}", "--", change.description]
    result = json.loads(subprocess.run(command, env=os.environ | {"GALLEY_HOME": home}, capture_output=True, check=True).stdout)
    return result["files"], result["budget"]


def words(text: str) -> list[str]:
    return re.findall(r"\w{3,}", text.lower())


def keyword_search(change: Change, budget: int) -> list[str]:
    """Files by the TF-IDF of the description's words in their path and text. All of the budget goes to paths."""
    wanted, counts = set(words(change.description)), {}
    for path in sorted(change.before.rglob("*")):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES and b"\0" not in (data := path.read_bytes()):
            name = str(path.relative_to(change.before))
            counts[name] = Counter(word for word in words(f"{name} {data.decode(errors='replace')}") if word in wanted)
    spread = Counter(word for found in counts.values() for word in found)
    scores = {
        name: sum((1 + math.log(count)) * math.log(1 + len(counts) / spread[word]) for word, count in found.items())
        for name, found in counts.items()
        if found
    }
    listed = []
    for name in sorted(scores, key=lambda name: -scores[name]):
        budget -= len(name) + 1
        if budget < 0:
            break
        listed.append(name)
    return listed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--galley", required=True)
    parser.add_argument("--cache", type=Path, required=True, help="where the packages are kept; outside any git repository")
    parser.add_argument("--tuning", action="store_true", help="use the packages that are set aside for tuning")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    changes = [change for package in (TUNING if arguments.tuning else HELD_OUT) for change in changes_of(arguments.cache, package)]
    lists: dict[str, list[list[str]]] = {"outline": [], "keywords": []}
    with tempfile.TemporaryDirectory() as home:
        for change in changes:
            files, budget = outline(arguments.galley, change, home)
            lists["outline"].append(files)
            lists["keywords"].append(keyword_search(change, budget))
    print(f"{len(changes)} changes from {len({change.name.split()[0] for change in changes})} packages")
    for method, found in lists.items():
        hits = [sum(not change.files.isdisjoint(files[:most]) for change, files in zip(changes, found)) for most in (None, 5, 1)]
        print(f"{method}: a changed file is listed in {hits[0]}, among the first five in {hits[1]}, first in {hits[2]}")


if __name__ == "__main__":
    main()
