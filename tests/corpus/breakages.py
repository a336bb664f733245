"""Breaks published packages on purpose, and compares `galley test impacted` with `galley test`.

    python3 tests/corpus/breakages.py --galley target/release/galley --cache /tmp/galley-breakages

python3 on PATH must have pytest 8.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from changelogs import Package, fetch
from real_diffs import run


@dataclass(frozen=True)
class Subject:
    package: Package
    sources: str
    """A pattern for the files that may be broken."""
    breakages: int
    script: str | None = None
    """For npm: the script that runs the tests alone, where `test` also lints."""


SUBJECTS = [
    Subject(Package("pypi", "boltons", "24.1.0", "", ""), "boltons/*.py", 22),
    Subject(Package("pypi", "cachetools", "5.5.0", "", ""), "src/cachetools/*.py", 4),
    Subject(Package("pypi", "sqlparse", "0.5.1", "", ""), "sqlparse/**/*.py", 4),
    Subject(Package("npm", "minimist", "1.2.8", "", ""), "index.js", 1, "tape 'test/*.js'"),
    Subject(Package("crates", "semver", "1.0.23", "", ""), "src/[dep]*.rs", 2),
]

# Each finds a function's head, and gives the line that makes it fail.
BREAKERS = {
    ".py": (re.compile(r"^( *)def \w+\([^()]*\)[^:\n]*:\n", re.MULTILINE), "{}    raise RuntimeError('broken')\n"),
    ".js": (re.compile(r"^( *)[^/*\n]*function[ \w]*\([^()]*\) \{\n", re.MULTILINE), "{}    throw new Error('broken');\n"),
    ".rs": (re.compile(r"^( *)(?:pub(?:\(crate\))? )?fn \w+\(.*\{\n", re.MULTILINE), "{}    assert!(std::hint::black_box(false));\n"),
}


def prepare(subject: Subject, cache: Path, tree: Path) -> None:
    source = fetch(cache, subject.package, subject.package.newest)
    if source is None:
        raise SystemExit(f"cannot fetch {subject.package.name}")
    shutil.copytree(source, tree, symlinks=True)
    if subject.script:
        manifest = json.loads((tree / "package.json").read_text())
        manifest["scripts"] = {"test": subject.script}
        (tree / "package.json").write_text(json.dumps(manifest | {"devDependencies": {}}))
        run("npm", "install", "--ignore-scripts", "--save-dev", "tape", cwd=tree)
    if subject.package.registry == "pypi":
        # Its `test` target would call tox.
        (tree / "Makefile").unlink(missing_ok=True)
    if (tree / "src").is_dir() and subject.package.registry == "pypi":
        (tree / "conftest.py").write_text("import sys\nsys.path.insert(0, 'src')\n")
    if subject.package.registry == "crates":
        (tree / "Cargo.toml.orig").unlink()
        run("cargo", "fetch", cwd=tree)
    for command in (["init", "-q"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-qm", "start"]):
        run("git", *command, cwd=tree)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--galley", required=True)
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    chance, tried, missed, narrow = random.Random(8), 0, 0, 0
    for subject in SUBJECTS:
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch) / "tree"
            prepare(subject, arguments.cache, tree)

            def test(*which: str) -> dict[str, str]:
                framework = ["--framework", "pytest"] if which and subject.package.registry == "pypi" else []
                command = [arguments.galley, "--cwd", str(tree), "--json", "test", *which, *framework]
                ran = subprocess.run(command, env=os.environ | {"GALLEY_HOME": scratch + "/home"}, capture_output=True, check=False)
                result = json.loads(ran.stdout)
                if "error" in result:
                    raise SystemExit(f"{subject.package.name}: {result['error']}")
                return result

            known, left = set(test()["failing"]), subject.breakages
            # A function that no test calls breaks nothing, and does not count.
            for _ in range(4 * subject.breakages):
                file = chance.choice(sorted(tree.glob(subject.sources)))
                (pattern, failure), text = BREAKERS[file.suffix], file.read_text()
                heads = list(pattern.finditer(text))
                if not heads or not left:
                    continue
                head = chance.choice(heads)
                file.write_text(text[: head.end()] + failure.format(head[1]) + text[head.end() :])
                if failing := set(test()["failing"]) - known:
                    selected = test("impacted")
                    share = re.match(r"Running (\d+) of (\d+)", selected["selection"])
                    is_missed = not failing <= set(selected["failing"]) and bool(share or not selected["failing"])
                    tried, missed, left = tried + 1, missed + is_missed, left - 1
                    narrow += bool(share and 2 * int(share[1]) < int(share[2]))
                    print(f"{'MISSED ' * is_missed}{subject.package.name} {file.name}: {len(failing)} fail. {selected['selection'][:110]}", flush=True)
                file.write_text(text)
    print(f"{tried} breakages: {missed} missed, and under half of the test files ran in {narrow}")
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
