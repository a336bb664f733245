"""How often the outline has a file that a real change touched, beside a keyword search of the same size.

    python3 tests/corpus/ranking.py --galley target/release/galley --cache /tmp/galley-changes
"""

from __future__ import annotations

import argparse
import itertools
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
MAX_LISTED = 200
# As long as a definition's line in the outline.
MAX_LINE_CHARS = 100


def outline(galley: str, change: Change, home: str) -> tuple[list[str], int]:
    """The outline's files, the likeliest first, and its budget in bytes."""
    command = [galley, "--cwd", str(change.before), "context", "outline", "--json", f"--window={WINDOW}", "--", change.description]
    result = json.loads(subprocess.run(command, env=os.environ | {"GALLEY_HOME": home}, capture_output=True, check=True).stdout)
    return result["files"], result["budget"]


def words(text: str) -> list[str]:
    return re.findall(r"\w{3,}", text.lower())


def keyword_search(change: Change) -> list[tuple[str, str]]:
    """Files by the TF-IDF of the description's words in their path and text, each with its best line."""
    wanted, counts, texts = set(words(change.description)), {}, {}
    for path in sorted(change.before.rglob("*")):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES and b"\0" not in (data := path.read_bytes()):
            name = str(path.relative_to(change.before))
            texts[name] = data.decode(errors="replace")
            counts[name] = Counter(word for word in words(f"{name} {texts[name]}") if word in wanted)
    spread = Counter(word for found in counts.values() for word in found)
    scores = {
        name: sum((1 + math.log(count)) * math.log(1 + len(counts) / spread[word]) for word, count in found.items())
        for name, found in counts.items()
        if found
    }

    def best_line(name: str) -> str:
        line = max(texts[name].splitlines(), key=lambda line: len(wanted.intersection(words(line))), default="")
        return line.strip()[:MAX_LINE_CHARS]

    return [(name, best_line(name)) for name in sorted(scores, key=lambda name: -scores[name])[:MAX_LISTED]]


def within(budget: int, entries: list[tuple[str, str]]) -> list[str]:
    """The files of as many entries as fit, at a line each."""
    sizes = itertools.accumulate(len(name) + len(line) + 1 for name, line in entries)
    return [name for (name, _), size in zip(entries, sizes) if size <= budget]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--galley", required=True)
    parser.add_argument("--cache", type=Path, required=True, help="where the packages are kept; outside any git repository")
    parser.add_argument("--tuning", action="store_true", help="use the packages that are set aside for tuning")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    changes = [change for package in (TUNING if arguments.tuning else HELD_OUT) for change in changes_of(arguments.cache, package)]
    lists: dict[str, list[list[str]]] = {"outline": [], "keywords, with a line of each file": [], "keywords, paths only": []}
    with tempfile.TemporaryDirectory() as home:
        for change in changes:
            files, budget = outline(arguments.galley, change, home)
            lists["outline"].append(files)
            matches = keyword_search(change)
            lists["keywords, with a line of each file"].append(within(budget, matches))
            lists["keywords, paths only"].append(within(budget, [(name, "") for name, _ in matches]))
    print(f"{len(changes)} changes from {len({change.name.split()[0] for change in changes})} packages")
    for method, found in lists.items():
        hits = [sum(not change.files.isdisjoint(files[:most]) for change, files in zip(changes, found)) for most in (None, 5, 1)]
        print(f"{method}: a changed file is listed in {hits[0]}, among the first five in {hits[1]}, first in {hits[2]}")


if __name__ == "__main__":
    main()
