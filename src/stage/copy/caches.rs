//! Gives package managers caches on the stage, since the user's own are read-only to a confined command.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::stage::access::Access;
use crate::stage::folder::{self, Stamp, entries};
use crate::stage::process::Variables;

/// Each tool's variable, and its folder in the stage's caches.
const PLACES: [(&str, &str); 7] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("CARGO_HOME", "cargo"),
    ("npm_config_cache", "npm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOCACHE", "go-build"),
    ("CCACHE_DIR", "ccache"),
];

pub(super) fn redirect(caches: &Path, access: &Access, variables: &mut Variables) -> io::Result<()> {
    fs::create_dir_all(caches)?;
    variables.extend(PLACES.map(|(name, place)| (name.into(), caches.join(place).into())));
    // Git gives up on settings that it can see but not read.
    let git_settings = access.home.iter().flat_map(|home| [home.join(".gitconfig"), home.join(".config/git/config")]);
    if git_settings.filter_map(|file| file.canonicalize().ok()).any(|file| access.hidden.contains(&file)) {
        variables.insert("GIT_CONFIG_GLOBAL".into(), "/dev/null".into());
    }
    match access.cargo_home.as_ref().and_then(|home| home.canonicalize().ok()) {
        Some(home) => warm_cargo(&home, caches, access),
        None => Ok(()),
    }
}

/// Links in each crate that the user has, so that Cargo finds them all and can still unpack more beside them.
fn warm_cargo(home: &Path, caches: &Path, access: &Access) -> io::Result<()> {
    let watched = entries(&home.join("registry/cache"))
        .chain(entries(&home.join("git/checkouts")))
        .chain([home.join("config.toml")]);
    let state = format!("{:?}", watched.map(|place| Stamp::at(&place)).collect::<Vec<_>>());
    // Out of the command's reach, as it is written without a check.
    let record = caches.with_file_name("cargo-linked");
    if folder::is_folder(&caches.join("cargo")) && fs::read_to_string(&record).is_ok_and(|known| known == state) {
        return Ok(());
    }
    folder::make_folder(caches, "cargo".as_ref())?;
    for (name, depth) in [
        ("config.toml", 0),
        ("bin", 0),
        ("registry/cache", 2),
        ("registry/src", 2),
        ("registry/index", 5),
        ("git/db", 1),
        ("git/checkouts", 2),
    ] {
        let (source, inside) = (home.join(name), Path::new("cargo").join(name));
        if source.exists() && !access.hidden.contains(&source) {
            folder::make_folder(caches, inside.parent().unwrap_or(&inside))?;
            link_below(&source, &caches.join(inside), depth)?;
        }
    }
    fs::write(record, state)
}

/// Makes real folders down to `depth`, and links for all that the stage does not have there yet.
fn link_below(source: &Path, target: &Path, depth: usize) -> io::Result<()> {
    let is_opened = depth > 0 && source.is_dir();
    let made = if is_opened { fs::create_dir(target) } else { symlink(source, target) };
    made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
    if is_opened && folder::is_folder(target) {
        for below in entries(source) {
            link_below(&below, &target.join(below.file_name().unwrap_or_default()), depth - 1)?;
        }
    }
    Ok(())
}
