//! Gives a command a home folder of links, beside the mirror.
//!
//! Landlock can only refuse a file, and tools give up on settings that they are refused. Here what is closed is absent,
//! settings have no credentials, caches can be written, and `../sibling` leads where it does in the user's tree.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{caches, paths};
use crate::stage::file_ops::{self, entries};
use crate::stage::home::{self, Entry, Home, Skeleton};
use crate::stage::sandbox::access::{Access, Grants};
use crate::stage::sandbox::process::Variables;

/// Tools need these to be writable even where there is no home folder to stand in for.
const ALWAYS_PRIVATE: [&str; 3] = ["XDG_CACHE_HOME", "CARGO_HOME", "npm_config_cache"];

/// For a command outside the sandbox, which has the real home folder and needs only the project's siblings.
pub fn link_siblings(stage: &Path, root: &Path) -> io::Result<()> {
    let top = paths::skeleton_top(stage);
    clear(&top, root)?;
    let mut siblings = home::declared_by(root);
    siblings.dedup_by(|inner, outer| inner.starts_with(outer));
    for sibling in siblings {
        let inside = sibling.strip_prefix("/").unwrap_or(&sibling);
        file_ops::make_parent(&top, inside)?;
        symlink(&sibling, top.join(inside))?;
    }
    Ok(())
}

/// Removes everything but the mirror.
fn clear(top: &Path, root: &Path) -> io::Result<()> {
    let mut folder = top.to_owned();
    for name in root.iter().skip(1) {
        for entry in entries(&folder).filter(|entry| entry.file_name() != Some(name)) {
            file_ops::remove(&entry)?;
        }
        folder.push(name);
    }
    Ok(())
}

/// Lays the home out for a confined command, points `variables` at it, and adds what it takes to `grants`.
pub fn lay_out(
    stage: &Path,
    root: &Path,
    access: &Access,
    variables: &mut Variables,
    grants: &mut Grants,
) -> io::Result<()> {
    let top = paths::skeleton_top(stage);
    let home = &access.home;
    let manifests = home::manifests(root);
    clear(&top, root)?;
    let mut skeleton = Skeleton::begin(home, stage, &top)?;
    for (path, entry) in home.entries() {
        match entry {
            Entry::Project => {}
            Entry::Closed => {
                if !root.starts_with(path) {
                    fs::create_dir(skeleton.make_room(path)?)?;
                }
                grants.closed.push(path.to_owned());
            }
            Entry::Scratch | Entry::Cache(_) => {
                let own = skeleton.own_folder(path)?;
                symlink(&own, skeleton.make_room(path)?)?;
                if let Entry::Cache(warming) = entry {
                    caches::warm(path, &own, *warming, &manifests)?;
                    grants.linked.push(path.to_owned());
                    grants.listable.push(path.to_owned());
                } else {
                    grants.closed.push(path.to_owned());
                }
                grants.own.push(own);
            }
            Entry::Open => {
                link_around(&mut skeleton, path, root)?;
                grants.linked.push(path.to_owned());
            }
            Entry::Link(target) => {
                let is_here =
                    home.leads_to_entry(target) || home.entry_for(target).is_some() || target.starts_with(root);
                let target = if is_here { skeleton.address(target) } else { target.clone() };
                symlink(target, skeleton.make_room(path)?)?;
            }
            Entry::Settings(text) | Entry::CleanedSettings(text) => {
                let text = relocate(text, home, &skeleton);
                fs::write(skeleton.make_room(path)?, text)?;
                if matches!(entry, Entry::Settings(_)) {
                    grants.linked.push(path.to_owned());
                } else {
                    grants.closed.push(path.to_owned());
                }
            }
        }
    }
    grants.listable.extend(home.listable().iter().cloned());
    grants.linked.push(top.clone());
    point_variables(access, &skeleton, variables, grants)?;
    // Cargo reads settings in every folder above it, which would bring it to the real ones as well. This ends its search.
    if top
        .ancestors()
        .any(|above| ["config.toml", "config"].iter().any(|name| above.join(".cargo").join(name).exists()))
    {
        variables.insert("__CARGO_TEST_ROOT".into(), top.into());
    }
    skeleton.finish()
}

/// Links `path`, or all that is in it beside the project.
fn link_around(skeleton: &mut Skeleton<'_>, path: &Path, root: &Path) -> io::Result<()> {
    if !root.starts_with(path) {
        return symlink(path, skeleton.make_room(path)?);
    }
    if path != root {
        for below in entries(path) {
            link_around(skeleton, &below, root)?;
        }
    }
    Ok(())
}

/// Has the paths in a settings file lead to the stage's versions of the files that they name.
fn relocate(text: &[u8], home: &Home, skeleton: &Skeleton<'_>) -> Vec<u8> {
    let replaced = home.entries().filter(|(path, entry)| !matches!(entry, Entry::Open) && !home.is_nested(path));
    replaced.fold(text.to_vec(), |text, (path, _)| paths::replace(&text, path, &skeleton.address(path)))
}

/// Points the variables that name caches and settings at the stage's versions.
fn point_variables(
    access: &Access,
    skeleton: &Skeleton<'_>,
    variables: &mut Variables,
    grants: &mut Grants,
) -> io::Result<()> {
    let home = &access.home;
    let given_home = variables.get(OsStr::new("HOME")).and_then(|path| Path::new(path).canonicalize().ok());
    let moved_home = given_home.filter(|path| matches!(home.entry_for(path), Some((_, Entry::Closed))));
    let mut pointed = Vec::new();
    for variable in home.variables() {
        let path = &variable.path;
        let value = match home.entry_for(path) {
            // A toolchain's path ends up in virtual environments and builds, which must not depend on one stage.
            Some((_, Entry::Open)) if !variable.is_set => path.clone(),
            Some((_, Entry::Open)) => continue,
            None if !home.leads_to_entry(path) => continue,
            _ if variable.is_set || moved_home.is_none() => skeleton.address(path),
            _ => continue,
        };
        // npm takes its variables in either case.
        variables.retain(|name, _| !name.eq_ignore_ascii_case(variable.name));
        variables.insert(variable.name.into(), value.into());
        pointed.push(variable.name);
    }
    for name in ALWAYS_PRIVATE.into_iter().filter(|name| !pointed.contains(name)) {
        let path = home.variables().iter().find(|variable| variable.name == name).map(|variable| &variable.path);
        let is_writable = path.is_some_and(|path| access.writable.iter().any(|writable| path.starts_with(writable)));
        if !is_writable && (moved_home.is_none() || variables.contains_key(OsStr::new(name))) {
            let own = skeleton.own_folder(name.as_ref())?;
            variables.insert(name.into(), own.clone().into());
            grants.own.push(own);
        }
    }
    if let Some(real_home) = moved_home {
        point_home(home, skeleton.address(&real_home), variables);
    }
    Ok(())
}

/// Makes `moved` the command's home folder.
fn point_home(home: &Home, moved: PathBuf, variables: &mut Variables) {
    // Java takes its home folder from the account, and not from `HOME`.
    let gradle = home.variables().iter().find(|variable| variable.name == "GRADLE_USER_HOME");
    if let Some(caches) = gradle.map(|gradle| gradle.path.join("caches")).filter(|caches| caches.is_dir()) {
        variables.entry("GRADLE_RO_DEP_CACHE".into()).or_insert(caches.into());
    }
    variables.entry("GRADLE_USER_HOME".into()).or_insert(moved.join(".gradle").into());
    let options: &mut OsString = variables.entry("MAVEN_OPTS".into()).or_default();
    options.push(" -Duser.home=");
    options.push(&moved);
    variables.insert("HOME".into(), moved.into());
}
