//! The settings, hooks and small files that the task's git folder takes from the user's.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::write;
use crate::policy::holds_credential;
use crate::repo::git::state::is_state_file;
use crate::repo::git::{Git, Stamps};
use crate::repo::quote_path;
use crate::stage::backend::GitPlaces;
use crate::stage::command::Confinement;
use crate::stage::file_ops;
use crate::stage::sandbox::access::Access;

/// The folders that are copied, apart from the hooks. git-crypt's filter finds its key in the last.
const COPIED_FOLDERS: [&str; 2] = ["info", "git-crypt"];

/// The files at the top that are not copied, by how their names start. They are written anew, or are the user's alone.
const NOT_COPIED: [&str; 9] =
    ["HEAD", "index", "sharedindex.", "packed-refs", "config", "commondir", "gitdir", "gc.", "galley-"];
const MAX_COPIED_BYTES: u64 = 1 << 20;

/// These say how the user's repository is stored, or read more files, whose settings are listed already.
const LEFT_OUT: [&str; 6] =
    ["include.", "includeif.", "core.worktree", "extensions.refstorage", "extensions.worktreeconfig", "lfs.storage"];

/// Nothing runs in the background, since it would not outlive its command. A commit is signed when it lands.
const FIXED: &str = "[core]\n\tbare = false\n\tfsmonitor = false\n\tsplitIndex = false\n\tlogAllRefUpdates = true\n\
    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n\
    [commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n\tforceSignAnnotated = false\n";

/// Copied files have the user's sizes and times but not their inodes, and git is to trust that much.
const FOR_COPIED_FILES: &str = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n";

const COMMIT_HOOKS: [&str; 2] = ["pre-commit", "commit-msg"];

/// What was last written.
#[derive(Default)]
pub struct Settings {
    /// For whom: how the command ran, and the patterns of what was hidden from it.
    written_for: Option<(Confinement, Vec<Vec<u8>>)>,
    sources: Stamps,
    /// The settings file, as it was last seen.
    config: Vec<u8>,
    has_commit_hook: bool,
    /// The commit hooks in the git folder, and the lines of the settings that name another folder for them.
    hooks: Vec<Option<Vec<u8>>>,
}

struct Setting {
    /// Git has put the section and the last part in lower case.
    name: BString,
    value: Option<BString>,
}

impl Settings {
    pub fn write(git: &Git, places: &GitPlaces, confinement: Confinement, access: &Access) -> Result<Self> {
        let own = git.folder();
        let common = git.common_folder();
        let folder = &places.folder;
        let is_confined = confinement == Confinement::Confined;
        let mut sources = Stamps::default();
        for file in [common.join("config"), own.join("config.worktree"), common.join("shallow")] {
            sources.add(file);
        }
        let UsersSettings { mut settings, hooks_path } = read_users(git, &mut sources)?;

        let mut hooks = git.root().join(hooks_path.unwrap_or_else(|| common.join("hooks")));
        hooks = hooks.canonicalize().unwrap_or(hooks);
        sources.add_tree(&hooks);
        let mut hooks_on_stage = None;
        if hooks.starts_with(&common) {
            // A relative link leads to the same file of the project only from the usual place.
            let keeps_links = is_confined && hooks == git.root().join(".git/hooks");
            copy(&hooks, &folder.join("hooks"), keeps_links)?;
            hooks_on_stage = (hooks != common.join("hooks")).then(|| places.seen_at.join("hooks"));
        } else if let Ok(inside) = hooks.strip_prefix(git.root()) {
            // The draft may have changed these hooks, and its lines must not run outside the sandbox.
            hooks_on_stage = Some(if is_confined { inside.to_owned() } else { places.users_tree.join(inside) });
        }
        if let Some(path) = hooks_on_stage {
            settings.push(Setting { name: "core.hookspath".into(), value: Some(path.as_os_str().as_bytes().into()) });
        }

        // Git takes a remote's relative path from the work tree, which the mirror has elsewhere.
        for Setting { name, value } in &mut settings {
            let is_address = name.starts_with(b"remote.") && (name.ends_with(b".url") || name.ends_with(b".pushurl"));
            if let Some(path) = value.as_mut().filter(|path| is_address && path.starts_with(b"../")) {
                *path = git.root().join(OsStr::from_bytes(path)).as_os_str().as_bytes().into();
            }
        }
        let entries = settings.iter().map(Setting::to_config);
        let mut text: Vec<u8> = entries.filter(|entry| !(is_confined && holds_credential(entry))).flatten().collect();
        text.extend(FIXED.bytes());
        if places.has_copied_files {
            text.extend(FOR_COPIED_FILES.bytes());
        }
        write(folder, "config", &text)?;

        // A linked work tree's own files, such as its sparse patterns, go over the shared ones.
        for source in [&common, &own].into_iter().take(if own.join("commondir").exists() { 2 } else { 1 }) {
            for name in COPIED_FOLDERS {
                sources.add_tree(&source.join(name));
                copy(&source.join(name), &folder.join(name), false)?;
            }
            copy_small_files(source, folder)?;
        }
        let hidden = if is_confined { access.hidden_from_git.clone() } else { Vec::new() };
        hide_from_diffs(folder, &hidden)?;
        Ok(Self {
            written_for: Some((confinement, hidden)),
            sources,
            config: text,
            has_commit_hook: COMMIT_HOOKS.iter().any(|name| hooks.join(name).is_file()),
            hooks: hooks_in(folder),
        })
    }

    pub fn are_current(&self, confinement: Confinement, access: &Access) -> bool {
        let is_for_command = |(written_for, hidden): &(Confinement, Vec<Vec<u8>>)| {
            *written_for == confinement && (confinement == Confinement::Unconfined || *hidden == access.hidden_from_git)
        };
        self.written_for.as_ref().is_some_and(is_for_command) && self.sources.are_current()
    }

    pub fn expire_unless_confined(&mut self) {
        self.written_for.take_if(|(confinement, _)| *confinement == Confinement::Unconfined);
    }

    /// Whether a command has set anything in `folder`'s settings file. Deleting or renaming a branch rewrites it too.
    pub fn has_new_setting(&mut self, folder: &Path) -> bool {
        let earlier = std::mem::replace(&mut self.config, read_plain(&folder.join("config")).unwrap_or_default());
        let known: HashSet<&[u8]> = earlier.lines().collect();
        let is_branch_header = |line: &[u8]| line.starts_with(b"[branch \"") && line.ends_with(b"\"]");
        self.config.lines().any(|line| !known.contains(line) && !is_branch_header(line))
    }

    /// Whether the user has a hook that can refuse a commit.
    pub fn has_commit_hook(&self) -> bool {
        self.has_commit_hook
    }

    /// Whether a command has changed or turned off such a hook in `folder`.
    pub fn skips_hooks(&self, folder: &Path) -> bool {
        self.has_commit_hook && self.hooks != hooks_in(folder)
    }
}

impl Setting {
    /// With a section header of its own, so that it can be left out alone.
    fn to_config(&self) -> Vec<u8> {
        let quoted = |text: &[u8]| [b"\"", &text.replace("\\", "\\\\").replace("\"", "\\\"")[..], b"\""].concat();
        let (path, key) = self.name.rsplit_once_str(".").unwrap_or_default();
        let header = match path.split_once_str(".") {
            Some((section, subsection)) => [section, b" ", &quoted(subsection)].concat(),
            None => path.to_vec(),
        };
        let value = self.value.as_ref().map(|value| [b" = ", &quoted(value).replace("\n", "\\n")[..]].concat());
        [b"[", &header[..], b"]\n\t", key, &value.unwrap_or_default(), b"\n"].concat()
    }
}

struct UsersSettings {
    /// Those that a command would not find by itself.
    settings: Vec<Setting>,
    hooks_path: Option<PathBuf>,
}

/// Lists the repository's settings, with the files that they include. Git reads those from the user's tree, not the draft.
fn read_users(git: &Git, sources: &mut Stamps) -> Result<UsersSettings> {
    let listing = git.read(&["config", "--list", "--includes", "--show-scope", "--show-origin", "-z"]).output()?;
    let fields: Vec<&[u8]> = listing.split_str("\0").collect();
    let mut settings: Vec<Setting> = Vec::new();
    let mut hooks_path = None;
    let mut last_origin = &b""[..];
    // The file of the user's own that last had an `includeIf`.
    let mut including = None;
    for [scope, origin, entry] in fields.as_chunks::<3>().0.iter().copied() {
        let Some(file) = origin.strip_prefix(b"file:") else { continue };
        if std::mem::replace(&mut last_origin, origin) != origin {
            sources.add(git.root().join(OsStr::from_bytes(file)));
        }
        let (name, value) = entry.split_once_str("\n").map_or((entry, None), |(name, value)| (name, Some(value)));
        if name == b"core.hookspath" {
            hooks_path = value.map(expand_home);
        }
        if name.starts_with(b"includeif.") {
            including.get_or_insert(origin);
        }
        // A condition on the git folder's path, as for a work address, does not hold where the stage has that folder.
        let is_conditional = including.is_some_and(|including| including != origin);
        let overrides = settings.iter().any(|earlier| earlier.name == name);
        let is_wanted = matches!(scope, b"local" | b"worktree") || is_conditional || overrides;
        if is_wanted && !LEFT_OUT.iter().any(|start| name.starts_with(start.as_bytes())) {
            settings.push(Setting { name: name.into(), value: value.map(BString::from) });
        }
    }
    Ok(UsersSettings { settings, hooks_path })
}

fn expand_home(path: &[u8]) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(path));
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(inside), Some(home)) => home.join(inside),
        _ => path.to_owned(),
    }
}

fn read_plain(file: &Path) -> Option<Vec<u8>> {
    file_ops::is_plain_file(file).then(|| fs::read(file).ok()).flatten()
}

fn hooks_in(folder: &Path) -> Vec<Option<Vec<u8>>> {
    let hook = |name: &str| {
        let path = folder.join("hooks").join(name);
        let mode = fs::symlink_metadata(&path).ok().map(|found| format!("{:?}", found.permissions()))?;
        Some([mode.into_bytes(), read_plain(&path).unwrap_or_default()].concat())
    };
    let config = read_plain(&folder.join("config")).unwrap_or_default().to_ascii_lowercase();
    let hook_paths = config.lines().filter(|line| line.contains_str("hookspath")).map(|line| Some(line.to_vec()));
    COMMIT_HOOKS.into_iter().map(hook).chain(hook_paths).collect()
}

fn copy_small_files(source: &Path, folder: &Path) -> io::Result<()> {
    for entry in file_ops::entries(source) {
        let Some(name) = entry.file_name() else { continue };
        let is_copied = !NOT_COPIED.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
        let is_small = |found: fs::Metadata| found.is_file() && (found.len() <= MAX_COPIED_BYTES || name == "shallow");
        if is_copied && !is_state_file(name.as_ref()) && fs::metadata(&entry).is_ok_and(is_small) {
            copy(&entry, &folder.join(name), false)?;
        }
    }
    Ok(())
}

/// Copies a file or a folder. Other links than those that it keeps are followed, and only to files, since a copied link
/// could lead a command's writes back to the user's.
fn copy(source: &Path, target: &Path, keeps_relative_links: bool) -> io::Result<()> {
    if source.extension().is_some_and(|ending| ending == "lock" || ending == "sample") {
        return Ok(());
    }
    let is_kept_link = keeps_relative_links && fs::read_link(source).is_ok_and(|to| to.starts_with("../.."));
    let found = if is_kept_link { fs::symlink_metadata(source) } else { fs::metadata(source) };
    let copied = match found {
        Ok(found) if found.is_file() || is_kept_link => {
            file_ops::remove(target).and_then(|()| file_ops::copy_file(source, &found, target))
        }
        Ok(_) if file_ops::is_folder(source) => {
            fs::create_dir_all(target)?;
            for below in file_ops::entries(source) {
                copy(&below, &target.join(below.file_name().unwrap_or_default()), keeps_relative_links)?;
            }
            Ok(())
        }
        _ => Ok(()),
    };
    match copied {
        // The user's git may be at work, and a repository of someone else's may have files that they keep to themselves.
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => Ok(()),
        other => other,
    }
}

/// Git then takes each such file for binary, and leaves its lines out of every diff, log and search.
fn hide_from_diffs(folder: &Path, patterns: &[Vec<u8>]) -> io::Result<()> {
    if patterns.is_empty() {
        return Ok(());
    }
    let mut text = fs::read(folder.join("info/attributes")).unwrap_or_default();
    for pattern in patterns {
        // A pattern ends at a space, unless it is quoted.
        let quoted = quote_path(pattern);
        let quoted = if quoted.starts_with('"') { quoted } else { format!("\"{quoted}\"") };
        text.extend(format!("\n{quoted} -diff\n").bytes());
    }
    write(folder, "info/attributes", text)
}
