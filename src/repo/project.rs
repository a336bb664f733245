//! Finds the project that a folder belongs to, and where Galley keeps its own files for it.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::credentials::Credentials;
use super::git::Git;
use super::{Hash, Layer, ReadError, RelPath, Store, Version, View, create_private_dir, location};

/// What Galley writes in the project's `.galley` folder. The rest of that folder is the user's.
pub(super) const OWN_FILES: &str =
    "/.gitignore\n/journal.jsonl\n/index.json\n/reports/\n/attestations/\n/sbom.cdx.json\n";

#[derive(Clone, Debug)]
pub struct Project {
    /// Absolute, with no link in it.
    pub root: PathBuf,
    /// Where Galley was started, relative to the root.
    pub started_in: PathBuf,
    pub git: Option<Arc<Git>>,
    pub credentials: Arc<Credentials>,
    /// Sessions, stored contents and the history of applies, in the user's data folder.
    pub data: PathBuf,
    /// Stages, in the user's cache folder.
    pub cache: PathBuf,
    /// The context map, in their cache folder.
    pub map_cache: PathBuf,
    /// The cached fold of each journal that the user has read, in their cache folder.
    pub cached_folds: PathBuf,
    /// The project's folder for what Galley writes there by itself.
    pub own_folder: &'static str,
    /// The seat to use: a named set of sessions, apart from the project's others.
    pub seat: Option<String>,
}

impl Project {
    /// The enclosing git work tree, or else `folder` itself. Costs a few `stat` calls and writes nothing.
    pub fn find(folder: &Path, user_data: &Path, user_cache: &Path) -> Result<Self> {
        let folder = folder
            .canonicalize()
            .with_context(|| format!("cannot open the folder {}; check the path", folder.display()))?;
        ensure!(folder.is_dir(), "{} is a file; give the folder that holds it", folder.display());
        let work_tree = folder.ancestors().find(|candidate| {
            let git = candidate.join(".git");
            git.is_file() || git.join("HEAD").exists()
        });
        let root = work_tree.unwrap_or(&folder).to_owned();
        let name: String = root
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
            .take(32)
            .collect();
        let key = format!("{name}-{}", Hash::of(root.as_os_str().as_bytes()).short());
        Ok(Self {
            started_in: folder.strip_prefix(&root)?.to_owned(),
            git: work_tree.map(|root| Arc::new(Git::new(root))),
            credentials: Arc::default(),
            data: user_data.join("projects").join(&key),
            cache: user_cache.join("stages").join(&key),
            map_cache: user_cache.join("maps").join(&key),
            cached_folds: user_cache.join("summaries"),
            own_folder: ".galley",
            seat: None,
            root,
        })
    }

    pub fn seats(&self) -> PathBuf {
        self.data.join("seats")
    }

    pub fn sessions(&self) -> PathBuf {
        self.seat.as_ref().map_or(self.data.clone(), |seat| self.seats().join(seat)).join("sessions")
    }

    pub fn in_seat(&self, seat: Option<String>) -> Self {
        Self { seat, ..self.clone() }
    }

    pub fn store(&self) -> Store {
        Store::new(self.data.join("content"))
    }

    /// The user's tree with `layer` laid over it.
    pub fn view<'a>(&'a self, layer: &'a Layer) -> View<'a> {
        View::new(self, layer)
    }

    /// What the user's tree holds at `path`. A path behind a link holds nothing: links are never followed.
    pub fn read(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        if path.folders().any(|folder| self.root.join(folder).is_symlink()) {
            return Ok(None);
        }
        Version::read(&self.root.join(path))
    }

    /// Whether git's index has a file at `path`.
    pub fn tracks(&self, path: &Path) -> bool {
        self.git.as_ref().is_some_and(|git| git.tracked().has_file(path))
    }

    /// Creates the data folder. It ignores itself, in case the user keeps it inside a repository.
    pub fn prepare_data(&self) -> io::Result<()> {
        create_private_dir(&self.data)?;
        if !location::is_recorded(&self.data) {
            location::record(&self.root, &self.data);
        }
        match self.data.ancestors().nth(2).map(|user_data| user_data.join(".gitignore")) {
            Some(rules) if !rules.exists() => fs::write(rules, "*\n"),
            _ => Ok(()),
        }
    }

    /// Whether this is the `.gitignore` that Galley puts among its own files.
    pub fn is_own_rules(path: &RelPath, version: &Version) -> bool {
        path.ends_with(".gitignore") && version.bytes() == OWN_FILES.as_bytes()
    }

    /// Where to read one of Galley's own files.
    pub fn own_path(&self, name: &str) -> PathBuf {
        self.root.join(self.own_folder).join(name)
    }

    /// Where to write one of Galley's own files. Creates its folder, and has git ignore it.
    pub fn own_file(&self, name: &str) -> Result<PathBuf> {
        let folder = self.root.join(self.own_folder);
        let file = folder.join(name);
        let rules = folder.join(".gitignore");
        // A cloned repository could point these anywhere.
        for path in file.ancestors().take_while(|path| *path != self.root).chain([rules.as_path()]) {
            ensure!(!path.is_symlink(), "{} is a link; remove it so that Galley can write there", path.display());
        }
        fs::create_dir_all(file.parent().unwrap_or(&folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        match (fs::read_to_string(&rules), &self.git) {
            (Err(_), _) => fs::write(&rules, OWN_FILES)?,
            (Ok(text), Some(git)) if text != OWN_FILES => {
                git.exclude(&format!("/{}/{}", self.own_folder, name.split('/').next().unwrap_or(name)))?
            }
            (Ok(_), _) => {}
        }
        Ok(file)
    }
}
