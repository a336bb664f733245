//! Which paths are source, by git's ignore rules and by the folders that tools own. The file tools, the stage and
//! the watcher all ask here.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use super::git::{Git, Tracked};
use super::project::OWN_FILES;
use super::{RelPath, View, tool_folders};
use crate::text::without_bom;

/// The temporary files of an apply that is under way.
static BUILT_IN: LazyLock<Option<Arc<Gitignore>>> = LazyLock::new(|| compile(Path::new(""), b".galley-apply-*"));

/// How far an ignored folder is searched for clones.
const CLONE_SEARCH_LEVELS: usize = 4;
const CLONE_SEARCH_ENTRIES: usize = 5_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// Tracked, drafted or not ignored, by the nearest repository. For a folder: it may hold such a file.
    Source,
    /// At or in a folder that a tool fills, such as `node_modules`, or written by Galley itself.
    Tool,
    /// At or in an ignored folder.
    IgnoredFolder,
    /// Ignored, in a folder that is not.
    IgnoredFile,
}

/// Git's ignore rules as they stand in a view, so a `.gitignore` in the draft counts too.
pub struct Ignores<'a> {
    view: View<'a>,
    /// Holds what a command has written and the view does not have.
    stage_files: Option<&'a Path>,
    folders: HashMap<OsString, Arc<Folder>>,
}

#[derive(Clone)]
struct Folder {
    /// The rules in force inside it, weakest first.
    rules: Vec<Arc<Gitignore>>,
    category: Category,
    /// The nearest repository at or above it.
    repository: Arc<Repository>,
}

struct Repository {
    /// Relative to the project's root.
    top: PathBuf,
    git: Option<Arc<Git>>,
    tracked: OnceLock<Arc<Tracked>>,
    /// Whether it is a clone that the project's own repository ignores.
    is_ignored: bool,
}

impl Repository {
    /// Whether it tracks the file at `path`, or for a folder any file in it.
    fn tracks(&self, path: &Path, is_folder: bool) -> bool {
        let tracked = self.tracked.get_or_init(|| self.git.as_ref().map(|git| git.tracked()).unwrap_or_default());
        let inside = path.strip_prefix(&self.top).unwrap_or(path);
        tracked.has_file(inside) || (is_folder && tracked.has_file_in(inside))
    }
}

impl Folder {
    /// The rule that decides on an entry of this folder.
    fn rule_for(&self, path: &Path, is_folder: bool) -> Match<&ignore::gitignore::Glob> {
        let mut matches = self.rules.iter().rev().map(|rules| rules.matched(path, is_folder));
        matches.find(|found| !found.is_none()).unwrap_or(Match::None)
    }
}

impl<'a> Ignores<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, stage_files: None, folders: HashMap::new() }
    }

    /// Also goes by the manifests and tools' marker files that commands have written below `files`.
    pub fn on_stage(view: View<'a>, files: &'a Path) -> Self {
        Self { stage_files: Some(files), ..Self::new(view) }
    }

    /// A file that git tracks or the layer holds is never ignored, nor is a folder with one in it. All of a clone
    /// that the project ignores is ignored.
    pub fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        let holder = self.folder(if is_folder { path } else { parent_of(path) });
        if holder.repository.is_ignored {
            return !self.is_drafted(path, is_folder);
        }
        self.category_by_rules(path, is_folder) != Category::Source
    }

    /// Unlike `is_ignored`, this takes a clone's files for source wherever the user keeps the clone.
    pub fn category(&mut self, path: &Path, is_folder: bool) -> Category {
        match self.category_by_rules(path, is_folder) {
            Category::IgnoredFolder if is_folder && self.holds_clone(path) => Category::Source,
            category => category,
        }
    }

    /// Quicker than `category`, since it looks for no clone.
    pub fn is_tool_folder(&mut self, path: &Path) -> bool {
        self.folder(path).category == Category::Tool
    }

    fn category_by_rules(&mut self, path: &Path, is_folder: bool) -> Category {
        let parent = self.folder(parent_of(path));
        let category = match parent.category {
            _ if is_folder => self.folder(path).category,
            Category::Tool => Category::Tool,
            _ if self.is_own_file(path) && !parent.rule_for(path, false).is_whitelist() => Category::Tool,
            Category::Source if parent.rule_for(path, false).is_ignore() => Category::IgnoredFile,
            category => category,
        };
        let is_source = category == Category::Source
            || self.is_drafted(path, is_folder)
            || parent.repository.tracks(path, is_folder);
        if is_source { Category::Source } else { category }
    }

    fn is_drafted(&self, path: &Path, is_folder: bool) -> bool {
        self.view.layer.contains_key(path) || (is_folder && self.view.layer_below(path).next().is_some())
    }

    fn is_own_file(&self, path: &Path) -> bool {
        let folder = parent_of(path);
        (folder == Path::new(".galley") || folder == Path::new(self.view.project.own_folder))
            && OWN_FILES.lines().any(|line| path.ends_with(line.trim_matches('/')))
    }

    fn holds_clone(&mut self, top: &Path) -> bool {
        let mut unvisited = VecDeque::from([(top.to_owned(), 1)]);
        let mut entries_left = CLONE_SEARCH_ENTRIES;
        while let Some((folder, level)) = unvisited.pop_front() {
            let entries = fs::read_dir(self.view.project.root.join(&folder)).into_iter().flatten().flatten();
            for entry in entries.take(entries_left) {
                entries_left -= 1;
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    continue;
                }
                let below = folder.join(entry.file_name());
                match self.folder(&below).category {
                    Category::Source => return true,
                    Category::IgnoredFolder if level < CLONE_SEARCH_LEVELS => unvisited.push_back((below, level + 1)),
                    _ => {}
                }
            }
        }
        false
    }

    fn folder(&mut self, path: &Path) -> Arc<Folder> {
        if let Some(known) = self.folders.get(path.as_os_str()) {
            return known.clone();
        }
        // From the top down, so that a deep path costs no stack.
        let unknown: Vec<&Path> =
            path.ancestors().take_while(|above| !self.folders.contains_key(above.as_os_str())).collect();
        let mut above = unknown.last().and_then(|top| self.folders.get(top.parent()?.as_os_str())).cloned();
        for path in unknown.into_iter().rev() {
            let folder = Arc::new(self.read_folder(path, above.as_deref()));
            self.folders.insert(path.as_os_str().to_owned(), folder.clone());
            above = Some(folder);
        }
        above.unwrap_or_else(|| Arc::new(self.read_folder(path, None)))
    }

    fn read_folder(&self, path: &Path, parent: Option<&Folder>) -> Folder {
        let project = self.view.project;
        let mut folder = match parent {
            None => work_tree(path, project.git.clone(), false),
            Some(parent) => {
                let category = self.category_in(parent, path);
                let place = project.root.join(path);
                if category != Category::Tool && place.join(".git").exists() {
                    let is_ignored = parent.repository.is_ignored
                        || (category != Category::Source && !parent.repository.tracks(path, true));
                    work_tree(path, Some(Arc::new(Git::new(&place))), is_ignored)
                } else {
                    Folder { category, ..parent.clone() }
                }
            }
        };
        if folder.category == Category::Source
            && let Ok(file) = RelPath::new(path.join(".gitignore"))
            && let Ok(Some(version)) = self.view.read(&file)
        {
            folder.rules.extend(compile(path, version.bytes()));
        }
        folder
    }

    /// What the folder at `path` is to the repository around it.
    fn category_in(&self, parent: &Folder, path: &Path) -> Category {
        if parent.category == Category::Tool || self.is_own_file(path) {
            return Category::Tool;
        }
        let rule = parent.rule_for(path, true);
        let is_ignored = parent.category == Category::IgnoredFolder || rule.is_ignore();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // `!node_modules` makes a tool's folder source again. `!*/` is not meant to.
        let is_included_by_name = matches!(rule, Match::Whitelist(glob) if glob.original().contains(&*name));
        let has = |file: &Path| self.has_file(file);
        let is_tool_folder = tool_folders::is_known_by_name(path, has)
            || (is_ignored && tool_folders::is_known_if_ignored(path, has))
            || (tool_folders::is_marked(path, has) && !parent.repository.tracks(path, true));
        if is_tool_folder && !is_included_by_name {
            Category::Tool
        } else if is_ignored {
            Category::IgnoredFolder
        } else {
            Category::Source
        }
    }

    fn has_file(&self, path: &Path) -> bool {
        matches!(self.view.layer.get(path), Some(Some(_)))
            || self.view.project.root.join(path).is_file()
            || self.stage_files.is_some_and(|files| files.join(path).is_file())
    }
}

fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// The top of a work tree, in which no rule of an enclosing repository counts.
fn work_tree(top: &Path, git: Option<Arc<Git>>, is_ignored: bool) -> Folder {
    let files = [gitconfig_excludes_path(), git.as_ref().map(|git| git.exclude_file())];
    let texts = files.into_iter().flatten().filter_map(|file| fs::read(file).ok());
    let rules = BUILT_IN.iter().cloned().chain(texts.filter_map(|text| compile(top, &text)));
    let repository = Repository { top: top.to_owned(), git, tracked: OnceLock::new(), is_ignored };
    Folder { rules: rules.collect(), category: Category::Source, repository: Arc::new(repository) }
}

fn compile(folder: &Path, text: &[u8]) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
    for line in String::from_utf8_lossy(without_bom(text)).lines() {
        // Git also skips a pattern that it cannot read.
        if builder.add_line(None, line).is_err() {
            tracing::debug!("an ignore rule in ./{} is not valid", folder.display());
        }
    }
    builder.build().ok().filter(|rules| !rules.is_empty()).map(Arc::new)
}
