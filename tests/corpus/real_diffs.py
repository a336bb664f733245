#!/usr/bin/env python3
"""Checks `galley apply` against `git apply` on diffs between released versions of public packages.

Each diff is applied twice: as it was written, and with its hunk counts damaged. Both times the tree must
equal git's in bytes, executable bits and links. Needs git, diff, pip and npm.
"""

from __future__ import annotations

import argparse
import collections
import hashlib
import itertools
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

MINIMUM_DIFFS = 300

# Source archives bring tests, pictures and scripts; tzdata and pytz bring binary deltas; wheels bring renames.
RELEASES: list[tuple[str, str, str]] = [
    ("sdist", "click", "8.1.3 8.1.4 8.1.5 8.1.6 8.1.7 8.1.8"),
    ("sdist", "flask", "2.3.0 2.3.1 2.3.2 2.3.3 3.0.0 3.0.1 3.0.2 3.0.3 3.1.0"),
    ("sdist", "werkzeug", "2.3.5 2.3.6 2.3.7 2.3.8 3.0.0 3.0.1 3.0.2 3.0.3"),
    ("sdist", "packaging", "22.0 23.0 23.1 23.2 24.0 24.1 24.2"),
    ("wheel", "requests", "2.28.0 2.28.1 2.28.2 2.29.0 2.30.0 2.31.0"),
    ("wheel", "rich", "13.4.2 13.5.0 13.5.1 13.5.2 13.5.3 13.6.0 13.7.0"),
    ("wheel", "pytest", "7.4.4 8.0.0 8.0.1 8.0.2 8.1.1 8.1.2 8.2.0"),
    ("wheel", "tzdata", "2023.3 2023.4 2024.1 2024.2"),
    ("wheel", "pytz", "2023.4 2024.1 2024.2"),
    ("npm", "express", "4.16.4 4.17.0 4.17.1 4.17.2 4.17.3 4.18.0 4.18.1 4.18.2 4.18.3 4.19.0"),
    ("npm", "semver", "7.3.8 7.4.0 7.5.0 7.5.1 7.5.2 7.5.3 7.5.4 7.6.0 7.6.1 7.6.2 7.6.3"),
    ("npm", "commander", "9.4.1 9.5.0 10.0.0 10.0.1 11.0.0 11.1.0 12.0.0 12.1.0"),
    ("npm", "qs", "6.10.5 6.11.0 6.11.1 6.11.2 6.12.0 6.12.1 6.12.2 6.12.3 6.13.0"),
    ("npm", "axios", "0.19.2 0.20.0 0.21.0 0.21.1 0.21.2 0.21.3 0.21.4 0.22.0 0.23.0 0.24.0 0.25.0 0.26.0 0.26.1 0.27.0"),
    ("npm", "ws", "8.13.0 8.14.0 8.14.1 8.14.2 8.15.0 8.15.1 8.16.0 8.17.0"),
    ("npm", "yargs", "17.4.1 17.5.0 17.5.1 17.6.0 17.6.1 17.6.2 17.7.0 17.7.1 17.7.2"),
    ("npm", "iconv-lite", "0.4.24 0.5.0 0.5.1 0.5.2 0.6.0 0.6.1 0.6.2 0.6.3"),
    ("npm", "undici", "5.22.1 5.23.0 5.24.0 5.25.0 5.26.0 5.26.5 5.27.0 5.27.1 5.27.2 5.28.0"),
]

# Nobody's settings may change what git writes or applies.
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Corpus"), ("EMAIL", "corpus@example.invalid"), ("DATE", "2020-01-01T00:00:00Z"))
}
HUNK_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    name: str
    writer: str
    old: Path
    folder: str
    """The top-level folder that the diff is limited to, or "." for the whole release."""
    patch: bytes


def run(*command: str | Path, cwd: Path, allowed: tuple[int, ...] = (0,)) -> bytes:
    done = subprocess.run(command, cwd=cwd, env=os.environ | GIT_ENV, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode not in allowed:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def fetch(cache: Path, kind: str, name: str, version: str) -> Path:
    """Gives the folder of an unpacked release, downloading it if the cache lacks it."""
    tree = cache / f"{name}-{version}"
    if tree.exists():
        return tree
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        work = Path(scratch)
        if kind == "npm":
            run("npm", "pack", "--ignore-scripts", f"{name}@{version}", cwd=work)
        else:
            form = "--no-binary" if kind == "sdist" else "--only-binary"
            run(sys.executable, "-m", "pip", "download", "--no-deps", form, name, f"{name}=={version}", cwd=work)
        (archive,) = work.iterdir()
        unpacked = work / "unpacked"
        if kind == "wheel":
            with zipfile.ZipFile(archive) as wheel:
                wheel.extractall(unpacked)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(unpacked, filter="data")
            (unpacked,) = unpacked.iterdir()
        # Some archives date their files to 1970, which git takes for a missing file in the output of `diff -N`.
        for path in unpacked.rglob("*"):
            os.utime(path, follow_symlinks=False)
        unpacked.rename(tree)
    return tree


def cases_between(old: Path, new: Path, turns: Iterator[int]) -> Iterator[Case]:
    """One diff for the release, and one for each top-level folder in which several files changed."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        run("git", "init", "-q", cwd=work)
        (work / ".git/info").mkdir(exist_ok=True)
        (work / ".git/info/attributes").write_text("* -text -ident\n")
        for side, tree in (("old", old), ("new", new)):
            (work / side).symlink_to(tree)
            run("git", "read-tree", "--empty", cwd=work)
            run("git", "--work-tree", tree, "add", "-f", "-A", cwd=work)
            run("git", "commit", "-q", "--allow-empty", "-m", f"Release {tree.name}", cwd=work)
        changed = os.fsdecode(run("git", "diff", "-M", "--name-only", "-z", "HEAD~", "HEAD", cwd=work)).split("\0")[:-1]
        files_in = collections.Counter(name.split("/")[0] for name in changed if "/" in name)
        files_in["."] = len(changed)
        for folder in sorted(folder for folder, files in files_in.items() if files > 1):
            writer, patch = "git diff", run("git", "diff", "--binary", "-M", "HEAD~", "HEAD", "--", folder, cwd=work)
            turn = next(turns) % 5
            if turn == 0:
                writer, patch = "git format-patch", run("git", "format-patch", "--stdout", "-1", "--", folder, cwd=work)
            elif turn == 1 and b"\nGIT binary patch\n" not in patch:
                sides = (os.path.normpath(f"{side}/{folder}") for side in ("old", "new"))
                writer, patch = "diff -ruN", run("diff", "-ruN", *sides, cwd=work, allowed=(0, 1))
            yield Case(f"{old.name}..{new.name}:{folder}", writer, old, folder, patch)


def with_damaged_counts(patch: bytes, seed: str) -> bytes:
    """Makes both counts of every hunk wrong, or leaves them out."""
    chance = random.Random(seed)

    def wrong(count: bytes | None) -> bytes:
        right = int(count or b"1")
        near = {max(0, right + error) for error in (-3, -2, -1, 1, 2, 3, 40)}
        choice = chance.choice(sorted((near | {0, 1}) - {right}))
        return b"" if choice == 1 else b",%d" % choice

    return HUNK_HEADER.sub(lambda at: b"@@ -%s%s +%s%s @@" % (at[1], wrong(at[2]), at[3], wrong(at[4])), patch)


def contents(tree: Path) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = {}
    for path in tree.rglob("*"):
        name = path.relative_to(tree)
        if name.parts[0] == ".galley":
            continue
        if path.is_symlink():
            found[str(name)] = ("link", os.readlink(path))
        elif path.is_file():
            kind = "executable" if path.stat().st_mode & 0o100 else "plain"
            found[str(name)] = (kind, hashlib.sha256(path.read_bytes()).hexdigest())
    return found


def tree_after(case: Case, patch: bytes, *command: str | Path) -> dict[str, tuple[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        tree = work / "tree"
        if (case.old / case.folder).is_dir():
            shutil.copytree(case.old / case.folder, tree / case.folder, symlinks=True)
        tree.mkdir(exist_ok=True)
        (work / "patch").write_bytes(patch)
        run("env", f"GALLEY_HOME={work / 'home'}", *command, work / "patch", cwd=tree)
        return contents(tree)


def differences(case: Case, galley: Path, seed: int) -> dict[str, str]:
    """What went wrong with each form of the diff that did not give git's tree."""
    expected = tree_after(case, case.patch, "git", "apply", "--whitespace=nowarn")
    failures: dict[str, str] = {}
    for form, patch in (("exact", case.patch), ("damaged", with_damaged_counts(case.patch, f"{seed} {case.name}"))):
        try:
            got = tree_after(case, patch, galley, "apply", "--yes", "--no-commit", "--no-tests")
        except RuntimeError as error:
            failures[form] = str(error)
            continue
        if unlike := sorted(name for name in expected.keys() | got.keys() if expected.get(name) != got.get(name)):
            failures[form] = "differs in " + ", ".join(unlike[:5])
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser.add_argument("--galley", type=Path, required=True, help="the binary to check")
    parser.add_argument("--cache", type=Path, default=user_cache / "galley-corpus", help="where releases are kept")
    parser.add_argument("--seed", type=int, default=7, help="decides how the counts are damaged")
    options = parser.parse_args()
    cache, galley = options.cache.resolve(), options.galley.resolve()
    cache.mkdir(parents=True, exist_ok=True)

    cases: list[Case] = []
    turns = itertools.count()
    failed: collections.Counter[str] = collections.Counter()
    with ThreadPoolExecutor(max_workers=3) as pool:
        for kind, name, versions in RELEASES:
            trees = pool.map(lambda version: fetch(cache, kind, name, version), versions.split())
            for old, new in itertools.pairwise(list(trees)):
                cases.extend(cases_between(old, new, turns))
        for case, failures in zip(cases, pool.map(lambda case: differences(case, galley, options.seed), cases)):
            for form, cause in failures.items():
                failed[form] += 1
                print(f"{case.name} ({case.writer}, {form}): {cause}", flush=True)

    def total(pattern: bytes) -> int:
        return sum(len(re.findall(pattern, case.patch, re.MULTILINE)) for case in cases)

    writers = collections.Counter(case.writer for case in cases)
    print(f"{len(cases)} diffs of {len(RELEASES)} packages:", ", ".join(f"{n} by {w}" for w, n in writers.items()))
    parts = {"files": b"^diff -", "hunks": b"^@@ -", "renames": b"^rename to ", "binary files": b"^GIT binary patch$"}
    print(", ".join(f"{total(pattern)} {part}" for part, pattern in parts.items()))
    for form in ("exact", "damaged"):
        print(f"{form}: {len(cases) - failed[form]} of {len(cases)} give the same tree as git apply")
    if len(cases) < MINIMUM_DIFFS:
        print(f"fewer than {MINIMUM_DIFFS} diffs; add releases to the list")
    return int(bool(failed) or len(cases) < MINIMUM_DIFFS)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (RuntimeError, OSError) as error:
        sys.exit(f"error: {error}")
