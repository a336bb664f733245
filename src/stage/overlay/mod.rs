//! The overlay back end: the project, mounted at its own path, from three layers.
//!
//! From the bottom: the user's tree; `shown`, which only Galley writes; and `upper`, which takes what a
//! command writes. Between commands `upper` holds ignored files alone, so whatever else is in it after
//! one is that command's change.

mod before;
mod collect;
mod drafted_rules;
mod home;
mod mounts;
mod shown;
mod survey;

use std::fs;
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use nix::unistd::{getegid, geteuid};

use crate::repo::{Layer, Project, ReadError, RelPath, Version, create_private_dir};
use crate::stage::backend::{self, Backend, Job};
use crate::stage::changes::classify::has_product_name;
use crate::stage::folder::{self, changed_at};
use crate::stage::sandbox::access::Access;
use crate::stage::sandbox::git_masks::GitMasks;
use crate::stage::sandbox::linux::launch::{self, Namespaces};
use crate::stage::sandbox::linux::restrict::Restriction;
use crate::stage::sandbox::process::{Child, Program};
use crate::stage::{Collected, StageRole, Unavailable};
use before::Before;
use drafted_rules::DraftedRules;
use shown::Shown;

/// How much of the tree is checked for a foreign owner. Such trees nearly always have one at the top.
const OWNERS_CHECKED: usize = 5_000;

pub struct Overlay {
    project: Project,
    role: StageRole,
    folder: PathBuf,
    shown: Shown,
    /// The layer that was last shown.
    layer: Layer,
    /// The topmost ignored paths in `upper`.
    outputs: Vec<RelPath>,
    /// The source folders in `upper`, which a command may have left empty.
    folders: Vec<RelPath>,
    /// Build products in `upper` that took the place of source.
    replacements: Vec<RelPath>,
    surveyed: survey::Surveyed,
    before: Before,
    drafted_rules: DraftedRules,
    git: GitMasks,
    /// What the last command could not see.
    hidden: Vec<RelPath>,
    /// When the last command began.
    began: SystemTime,
}

impl Overlay {
    pub fn open(project: &Project, role: StageRole, folder: &Path) -> io::Result<Self> {
        let upper = folder.join("upper");
        fs::create_dir_all(&upper)?;
        // The mounted root takes its mode from here.
        fs::set_permissions(&upper, fs::metadata(&project.root)?.permissions())?;
        let shown = Shown::open(folder, project)?;
        let mut overlay = Self {
            project: project.clone(),
            role,
            folder: folder.to_owned(),
            layer: shown.paths().map(|path| (path.clone(), None)).collect(),
            shown,
            outputs: Vec::new(),
            folders: Vec::new(),
            replacements: Vec::new(),
            surveyed: survey::Surveyed::default(),
            before: Before::default(),
            drafted_rules: DraftedRules::open(folder),
            git: GitMasks::new(folder),
            hidden: Vec::new(),
            began: SystemTime::now(),
        };
        overlay.drafted_rules.restore(&mut overlay.layer);
        // A crash may have left a command's changes behind. They belong to no draft now.
        overlay.take_changes()?;
        Ok(overlay)
    }

    /// Puts git's masked files where the overlays show them in place of the user's.
    fn mask_git(&mut self, access: &Access) -> io::Result<()> {
        let Some(git) = &self.project.git else { return Ok(()) };
        let common = git.common_folder();
        for (original, masked) in self.git.prepare(git, access)? {
            let place = match (original.strip_prefix(&self.project.root), original.strip_prefix(&common)) {
                (Ok(inside), _) => Path::new("upper").join(inside),
                (_, Ok(inside)) => Path::new("git/upper").join(inside),
                _ => continue,
            };
            folder::make_folder(&self.folder, place.parent().unwrap_or(&place))?;
            folder::remove(&self.folder.join(&place))?;
            folder::copy_file(&masked, &fs::metadata(&masked)?, &self.folder.join(place))?;
        }
        Ok(())
    }

    /// An ignored file such as local settings, once touched by a command, would hide the user's later edits.
    fn drop_outdated_copies(&mut self) {
        let upper = self.folder.join("upper");
        // Deeper down there are object files by the thousand, which no one edits.
        let is_shallow = |path: &&RelPath| path.as_bytes().find_byte(b'/') == path.as_bytes().rfind_byte(b'/');
        let edited = self.outputs.iter().filter(|path| !has_product_name(path));
        for path in self.outputs.iter().filter(is_shallow).take(200).chain(edited) {
            if let (Ok(copy), Ok(original)) =
                (fs::symlink_metadata(upper.join(path)), fs::symlink_metadata(self.project.root.join(path)))
                && !copy.is_dir()
                && !original.is_dir()
                && changed_at(&original) > changed_at(&copy)
            {
                let _ = fs::remove_file(upper.join(path));
            }
        }
    }
}

impl Backend for Overlay {
    fn view_root(&self) -> &Path {
        &self.project.root
    }

    fn files(&self) -> PathBuf {
        self.folder.join("upper")
    }

    fn outputs(&mut self) -> &mut Vec<RelPath> {
        &mut self.outputs
    }

    fn show(&mut self, layer: &Layer) -> io::Result<()> {
        let upper = self.files();
        self.drop_outdated_copies();
        // With nothing built here yet, the user's own build may be newer than the layer and pass for its result.
        let renew = self.role == StageRole::Check || self.outputs.is_empty();
        self.shown.update(self.project.view(layer), renew)?;
        // A folder that took a file's place would go on hiding it once that change is rejected.
        for path in self.folders.iter().filter(|path| self.was_file(path)) {
            folder::remove_below(&upper, path)?;
        }
        for path in self.replacements.extract_if(.., |path| self.project.view(layer).kind(path).is_some()) {
            folder::remove_below(&upper, &path)?;
        }
        for (path, version) in layer {
            // A file that a command wrote to an ignored path would hide the layer's own.
            let found = folder::first_non_folder(&upper, path);
            if !folder::is_folder(&found) || (version.is_some() && found == upper.join(path)) {
                folder::remove(&found)?;
            }
            // So would an ignored folder that a command removed and made again.
            for above in found.ancestors().skip(1).take_while(|above| *above != upper) {
                let _ = rustix::fs::lremovexattr(above, folder::OPAQUE);
            }
        }
        self.layer = layer.clone();
        Ok(())
    }

    fn spawn(&mut self, job: Job) -> Result<Child> {
        let steps = mounts::plan(&self.folder, &self.project, &job).context("cannot prepare the stage")?;
        let Job { mut program, access, confined } = job;
        self.hidden.clear();
        if confined {
            self.mask_git(&access).context("cannot prepare git's folder on the stage")?;
            self.hidden.clone_from(&access.hidden_in_project);
            program.variables.insert("TMPDIR".into(), "/tmp".into());
        }
        let restriction = confined.then(|| Restriction::for_overlay(&access, &self.project)).transpose()?;
        let forwarded_ports = (confined && !access.network).then_some(&access.ports[..]);
        self.began = SystemTime::now();
        if self.role != StageRole::Check {
            let upper = self.files();
            self.before.refresh(self.project.view(&self.layer), &upper);
        }
        launch::spawn(&program, Some(Namespaces { steps: &steps, forwarded_ports }), restriction.as_ref())
    }

    fn collect(&mut self) -> io::Result<Collected> {
        let collected = self.take_changes()?;
        // A full disk must not cost the command's changes.
        let _ = self.drafted_rules.save(&self.layer, &collected.proposals);
        Ok(collected)
    }

    fn read_output(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        backend::read_plain_file(&self.files(), path)
    }
}

pub fn open(project: &Project, role: StageRole, folder: &Path) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Overlay::open(project, role, folder).context("cannot prepare the stage")?))
}

/// Fails, with the reason, if this machine or this project rules the overlay out.
pub fn check_support(project: &Project) -> Result<()> {
    refuse_foreign_owners(project)?;
    try_out(project)
}

/// Mounts a small overlay beside the project's stages, to learn whether this machine allows it.
pub fn try_out(project: &Project) -> Result<()> {
    let place = folder::place_for(project)?;
    let scratch = create_private_dir(&place).and_then(|()| tempfile::tempdir_in(&place)).with_context(|| {
        format!("cannot create {}; set GALLEY_HOME to a folder that you can write", place.display())
    })?;
    let program = Program {
        arguments: ["/bin/sh", "-c", ":"].map(Into::into).into(),
        variables: Default::default(),
        folder: "/".into(),
        interactive: false,
        input: std::fs::File::open("/dev/null")?,
        answer: None,
    };
    let steps = mounts::trial(scratch.path())?;
    let started =
        launch::spawn(&program, Some(Namespaces { steps: &steps, forwarded_ports: Some(&[]) }), None).map(drop);
    // The kernel leaves a folder with no permissions in there.
    folder::remove(scratch.path())?;
    started
}

/// An ordinary user's namespace knows one user and one group. The kernel cannot copy up a file or
/// folder of any other, and fails the write with `EOVERFLOW`.
pub fn refuse_foreign_owners(project: &Project) -> Result<()> {
    if geteuid().is_root() {
        return Ok(());
    }
    match find_foreign_owner(project, (geteuid().as_raw(), getegid().as_raw())) {
        Some(path) => bail!(Unavailable(format!(
            "{} belongs to another user or group, so the overlay could not change it; `chown -R $(id -u):$(id -g)` the project",
            path.display()
        ))),
        None => Ok(()),
    }
}

fn find_foreign_owner(project: &Project, ours: (u32, u32)) -> Option<PathBuf> {
    let mut foreign = None;
    let mut checked = 0;
    project.view(&Layer::new()).walk(Path::new(""), &mut |path, _| {
        let path = project.root.join(path);
        foreign = fs::symlink_metadata(&path).is_ok_and(|found| (found.uid(), found.gid()) != ours).then_some(path);
        checked += 1;
        if foreign.is_some() || checked == OWNERS_CHECKED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    foreign
}
