//! Tells by their names which ignored files and folders are a program's output.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Logs, caches, databases and compilers' output. These count only for a file that git ignores.
const PRODUCT_EXTENSIONS: &str = "o obj a so dylib dll exe lo la d gch pch gcda gcno gcov profraw su pyc pyo class \
    jar beam hi rlib wasm map tsbuildinfo log out err pid lock stamp tmp temp swp cache prof lcov db sqlite sqlite3 \
    db-journal db-wal db-shm sqlite-journal sqlite-wal sqlite-shm sqlite3-journal sqlite3-wal sqlite3-shm rdb aof \
    aux toc lof lot fls bbl blg nav snm fdb_latexmk ninja";
const PRODUCT_NAMES: [&str; 14] = [
    "package-lock.json",
    "pnpm-lock.yaml",
    "compile_commands.json",
    "CMakeCache.txt",
    "cmake_install.cmake",
    "config.status",
    "next-env.d.ts",
    "lcov.info",
    "tags",
    "TAGS",
    ".ninja_log",
    ".pnp.cjs",
    ".pnp.loader.mjs",
    ".rspec_status",
];
/// Binary files that a person asks for by name.
const DOCUMENT_EXTENSIONS: &str = "png jpg jpeg gif webp ico pdf xlsx xls ods docx odt pptx epub mp3 mp4 wav parquet";
const CODE_EXTENSIONS: &str =
    "js mjs cjs jsx ts mts cts tsx vue py pyi rs go c cc cpp h hpp java kt scala cs swift dart rb php ex erl sql";
const REPORT_STEMS: [&str; 5] = ["coverage", "junit", "test-results", "test-report", "nosetests"];

/// Folders for output. Projects often ignore all that is in one (`logs/*`) rather than the folder itself.
const OUTPUT_FOLDERS: [&str; 19] = [
    "build",
    "_build",
    "dist",
    "out",
    "output",
    "target",
    "obj",
    "_site",
    "generated",
    "coverage",
    "htmlcov",
    "test-results",
    "reports",
    "log",
    "logs",
    "cache",
    "tmp",
    "temp",
    "storage",
];

const RECORD_FOLDERS: [&str; 7] = ["log", "logs", "coverage", "htmlcov", "test-results", "tmp", "temp"];

/// What bundlers and report writers put in such a folder.
const OUTPUT_EXTENSIONS: [&str; 8] = ["js", "mjs", "cjs", "css", "html", "json", "xml", "svg"];

pub fn is_output_folder(name: &OsStr) -> bool {
    OUTPUT_FOLDERS.iter().any(|known| name == *known) || name.as_encoded_bytes().ends_with(b".egg-info")
}

/// Whether a folder of this name holds only logs, reports or temporary files.
pub fn is_record_folder(name: &OsStr) -> bool {
    RECORD_FOLDERS.iter().any(|known| name == *known)
}

pub fn is_in_output_folder(path: &Path) -> bool {
    let folders: Vec<&OsStr> = path.parent().into_iter().flatten().collect();
    // `src/build` or `src/cache` is source that a rule meant for the top of the project happens to match.
    let mut above_source = folders.iter().take_while(|name| **name != "src");
    above_source.any(|name| is_output_folder(name))
        || folders.iter().any(|name| *name == "generated" || name.as_encoded_bytes().ends_with(b".egg-info"))
}

/// Whether an ignored file's name alone shows that a program wrote it for its own use.
pub fn has_product_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_rotated_log = || name.contains(".log.") && extension.bytes().all(|byte| byte.is_ascii_digit());
    let is_report = || REPORT_STEMS.iter().any(|stem| name.starts_with(stem)) && ["xml", "json"].contains(&extension);
    let is_output = || OUTPUT_EXTENSIONS.contains(&extension) || name.ends_with(".d.ts");
    PRODUCT_EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(extension))
        || PRODUCT_NAMES.contains(&&*name)
        || (name.starts_with('.') && (name.ends_with("cache") || name.starts_with(".coverage.")))
        || is_rotated_log()
        || is_report()
        || (is_output() && is_in_output_folder(path))
        || path.parent().is_some_and(|parent| parent.extension().is_some_and(|ending| ending == "egg-info"))
}

pub fn is_document(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    DOCUMENT_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

pub fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| CODE_EXTENSIONS.split(' ').any(|known| extension == known))
}

/// Whether tests may read the ignored file at `place`. Logs, databases, compiled files, programs and the hidden files of
/// editors and test runners do not count.
pub fn is_input(place: &Path) -> bool {
    let name = Path::new(place.file_name().unwrap_or_default());
    let is_hidden = name.as_os_str().as_encoded_bytes().starts_with(b".");
    let is_program = || {
        place.extension().is_none()
            && place.symlink_metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
    };
    is_code(place) || !(is_hidden || has_product_name(name) || is_program())
}
