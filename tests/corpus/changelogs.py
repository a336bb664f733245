"""Real changes: a release's changelog entry, the release before it, and the source files that differ."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from real_diffs import run


@dataclass(frozen=True)
class Package:
    registry: str
    name: str
    newest: str
    changelog: str
    source: str
    """The folder with the package's own code. Only a change in there counts."""


# The split is by package, and was made before any tuning.
TUNING = [
    Package("pypi", "werkzeug", "3.1.3", "CHANGES.rst", "src"),
    Package("pypi", "httpx", "0.28.1", "CHANGELOG.md", "httpx"),
    Package("pypi", "coverage", "7.6.10", "CHANGES.rst", "coverage"),
    Package("npm", "axios", "1.7.9", "CHANGELOG.md", "lib"),
    Package("npm", "mongoose", "5.13.9", "History.md", "lib"),
    Package("npm", "nodemailer", "6.9.16", "CHANGELOG.md", "lib"),
    Package("npm", "mysql", "2.18.1", "Changes.md", "lib"),
    Package("crates", "tokio-util", "0.7.13", "CHANGELOG.md", "src"),
    Package("crates", "h2", "0.4.7", "CHANGELOG.md", "src"),
    Package("crates", "axum", "0.7.9", "CHANGELOG.md", "src"),
    Package("crates", "sysinfo", "0.33.1", "CHANGELOG.md", "src"),
]
HELD_OUT = [
    Package("pypi", "urllib3", "2.3.0", "CHANGES.rst", "src"),
    Package("pypi", "starlette", "0.45.3", "docs/release-notes.md", "starlette"),
    Package("pypi", "pytest", "8.3.4", "doc/en/changelog.rst", "src"),
    Package("pypi", "anyio", "4.8.0", "docs/versionhistory.rst", "src"),
    Package("npm", "knex", "2.5.1", "CHANGELOG.md", "lib"),
    Package("npm", "stylelint", "13.13.1", "CHANGELOG.md", "lib"),
    Package("npm", "mobx", "6.13.5", "CHANGELOG.md", "src"),
    Package("npm", "mocha", "8.4.0", "CHANGELOG.md", "lib"),
    Package("crates", "tokio", "1.43.0", "CHANGELOG.md", "src"),
    Package("crates", "tower-http", "0.6.2", "CHANGELOG.md", "src"),
    Package("crates", "tracing-subscriber", "0.3.19", "CHANGELOG.md", "src"),
    Package("crates", "actix-web", "4.9.0", "CHANGES.md", "src"),
]

RELEASES_PER_PACKAGE = 12
# A short entry and a few files make one change, as a request is; a long one is a whole season's work.
ENTRY_WORDS = range(5, 91)
MOST_CHANGED_FILES = 5
SOURCE_SUFFIXES = {".py", ".js", ".mjs", ".cjs", ".ts", ".rs"}
HEADING = re.compile(r"^(?:#+ *|\*\*)?(?:[Vv]ersion |pytest )?\[?v?(\d+\.\d+\.\d+)(?![\w.-]*[a-z])(?=\W|$).*$", re.MULTILINE)


@dataclass(frozen=True)
class Change:
    name: str
    description: str
    before: Path
    files: frozenset[str]


def download(package: Package, version: str, work: Path) -> Path:
    if package.registry == "npm":
        run("npm", "pack", "--ignore-scripts", f"{package.name}@{version}", cwd=work)
    elif package.registry == "pypi":
        wanted = f"{package.name}=={version}"
        run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", package.name, wanted, cwd=work)
    else:
        run("cargo", "info", f"{package.name}@{version}", cwd=work)
        cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        shutil.copy(next(cargo_home.glob(f"registry/cache/*/{package.name}-{version}.crate")), work)
    (archive,) = work.iterdir()
    return archive


def fetch(cache: Path, package: Package, version: str) -> Path | None:
    """An unpacked release, or None if the registry does not give it. Delete its `.missing` file to ask again."""
    tree, missing = cache / f"{package.name}-{version}", cache / f"{package.name}-{version}.missing"
    if not tree.exists() and not missing.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            try:
                archive = download(package, version, Path(scratch))
            except RuntimeError as error:
                print(f"left out: {package.name} {version}: {str(error).splitlines()[-1]}", file=sys.stderr)
                missing.write_text(str(error))
                return None
            with tarfile.open(archive) as tar:
                tar.extractall(Path(scratch) / "unpacked", filter="data")
            (unpacked,) = (Path(scratch) / "unpacked").iterdir()
            # File times would tell which files the authors had been working on.
            for path in unpacked.rglob("*"):
                os.utime(path, (1e9, 1e9), follow_symlinks=False)
            unpacked.rename(tree)
    return tree if tree.exists() else None


def prose(entry: str) -> str:
    """An entry without its links, issue numbers, headings and lists of contributors."""
    entry = re.split(r"(?i)#+ *contributors", entry)[0]
    entry = re.sub(r"(?m)^(?:#.*|\[.*\]: .*|\.\. _.*|Released.*|.*\n[-=~^]{3,}|[-=~^]{3,})$", "", entry)
    entry = re.sub(r"\[`?[0-9a-f]{7,40}`?\]|\]\(http[^)]*\)|<?https?://\S+|:(?:issue|pr|ghsa):`[^`]*`|#\d+", " ", entry)
    return " ".join(re.sub(r"[\[\]]|\(\W*\)", "", entry).split())


def without_versions(path: Path) -> list[bytes]:
    """A file's lines, but for those that only state a version."""
    stated = re.compile(rb"(?i)(?:version|html_root_url).*\d+(?:\.|, )\d+")
    return [line.strip() for line in path.read_bytes().splitlines() if line.strip() and not stated.search(line)]


def changed_files(package: Package, before: Path, after: Path) -> frozenset[str]:
    names = (path.relative_to(before) for path in (before / package.source).rglob("*") if path.suffix in SOURCE_SUFFIXES)
    return frozenset(
        str(name)
        for name in names
        if (before / name).is_file()
        and not re.search(r"\b_*tests?_*\b", str(name))
        and (not (after / name).exists() or without_versions(before / name) != without_versions(after / name))
    )


def changes_of(cache: Path, package: Package) -> list[Change]:
    newest = fetch(cache, package, package.newest)
    if newest is None or not (newest / package.changelog).exists():
        print(f"left out: {package.name}, which has no {package.changelog}", file=sys.stderr)
        return []
    _, *parts = HEADING.split((newest / package.changelog).read_text())
    entries = dict(zip(parts[::2], map(prose, parts[1::2])))
    versions = sorted(entries, key=lambda version: [int(number) for number in version.split(".")], reverse=True)
    short = [(new, old) for new, old in zip(versions, versions[1:]) if len(entries[new].split()) in ENTRY_WORDS]
    changes = []
    for new, old in short[:RELEASES_PER_PACKAGE]:
        before, after = fetch(cache, package, old), fetch(cache, package, new)
        files = changed_files(package, before, after) if before and after else frozenset()
        if before and 0 < len(files) <= MOST_CHANGED_FILES:
            changes.append(Change(f"{package.name} {new}", entries[new], before, files))
    return changes
