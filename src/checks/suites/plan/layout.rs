//! A project's packages, test files and suites, from one walk of its tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::languages::{Language, defines_rust_test, holds_tests, is_test_folder, language_of};
use crate::checks::project_files;
use crate::checks::suites::detect;
use crate::checks::suites::suite::{Runner, Suite};
use crate::repo::{Kind, RelPath, View};

const MANIFESTS: [&str; 12] = [
    "Cargo.toml",
    "package.json",
    "go.mod",
    "CMakeLists.txt",
    "GNUmakefile",
    "makefile",
    "Makefile",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
];
const PYTHON_MANIFESTS: [&str; 7] =
    ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt", "manage.py"];
const NODE_LOCKS: [&str; 5] = ["package.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"];

/// What lies in these is data or another project's code, even if it looks like a package with tests.
const FOREIGN: [&str; 10] = [
    "fixtures",
    "__fixtures__",
    "testdata",
    "test_data",
    "template",
    "templates",
    "vendor",
    "third_party",
    "third-party",
    "site-packages",
];

/// Packages in these often need a set-up of their own, so they run only for a change in them.
const SIDE_PROJECTS: [&str; 9] =
    ["example", "examples", "demo", "samples", "docs", "website", "fuzz", "benches", "benchmarks"];

pub(super) struct Layout<'a> {
    view: View<'a>,
    /// The folders with a manifest.
    packages: BTreeSet<PathBuf>,
    test_files: Vec<RelPath>,
    rust_files: Vec<RelPath>,
    /// Python's test files, under the folder that they are run from.
    python: BTreeMap<PathBuf, Vec<RelPath>>,
    /// Outer folders' first.
    suites: Vec<Suite>,
}

fn has_name(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
}

impl<'a> Layout<'a> {
    pub fn survey(view: View<'a>) -> Self {
        let mut layout = Self {
            view,
            packages: BTreeSet::new(),
            test_files: Vec::new(),
            rust_files: Vec::new(),
            python: BTreeMap::new(),
            suites: Vec::new(),
        };
        view.walk(Path::new(""), &mut |path, kind| {
            if kind != Kind::Folder {
                layout.add_file(path);
            }
            ControlFlow::Continue(())
        });
        for test in layout.test_files.iter().filter(|test| language_of(test) == Some(Language::Python)) {
            let folder_to_run_in = layout.python_run_folder(test);
            layout.python.entry(folder_to_run_in).or_default().push(test.clone());
        }
        let folders: BTreeSet<PathBuf> = layout.packages.iter().chain(layout.python.keys()).cloned().collect();
        for folder in folders {
            let outer: Vec<&Suite> = layout.suites.iter().filter(|suite| folder.starts_with(suite.folder())).collect();
            let stands_alone =
                |suite: &&Suite| suite.runner() == Runner::Make && detect::make(view, suite.folder(), "test").is_some();
            if !outer.iter().any(stands_alone) {
                let found = detect::make(view, &folder, "test")
                    .map_or_else(|| layout.detect(&folder, &outer), |suite| vec![suite]);
                layout.suites.extend(found);
            }
        }
        layout
    }

    fn add_file(&mut self, path: &RelPath) {
        let start = &self.view.project.started_in;
        // A folder that the user started in counts, whatever its name.
        let unentered = || path.folders().filter(|folder| !start.starts_with(folder));
        if unentered().any(|folder| has_name(folder, &FOREIGN)) {
            return;
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        if has_name(path, &MANIFESTS) || has_name(path, &PYTHON_MANIFESTS) {
            // Projects below a folder of tests are what those tests work on.
            if !unentered().any(|above| above != folder && is_test_folder(above)) {
                self.packages.insert(folder.to_owned());
            }
        } else if language_of(path) == Some(Language::Rust) {
            self.rust_files.push(path.clone());
        } else if holds_tests(path, || project_files::text(self.view, path).unwrap_or_default()) {
            self.test_files.push(path.clone());
        }
    }

    /// The folder that a Python test is run from, so that it finds its settings and the code that it imports.
    fn python_run_folder(&self, test: &RelPath) -> PathBuf {
        let has = |folder: &Path, name: &str| project_files::has(self.view, folder.join(name));
        let is_project = |folder: &&Path| {
            self.packages.contains(*folder)
                && !is_test_folder(folder)
                && PYTHON_MANIFESTS.iter().any(|name| has(folder, name))
        };
        let project = test.ancestors().skip(1).find(is_project).unwrap_or(Path::new(""));
        if has(project, "manage.py") || detect::is_set_up_for_pytest(self.view, project) {
            return project.to_owned();
        }
        let inside = || test.folders().take_while(|folder| *folder != project);
        let outermost_tests = inside().filter(|folder| is_test_folder(folder)).last();
        let mut folder_to_run_in = outermost_tests.unwrap_or(test).parent().unwrap_or(project);
        while folder_to_run_in != project
            && (has(folder_to_run_in, "__init__.py") || has_name(folder_to_run_in, &["src", "lib"]))
        {
            folder_to_run_in = folder_to_run_in.parent().unwrap_or(project);
        }
        folder_to_run_in.to_owned()
    }

    /// The suites of one folder, without those that an `outer` folder's suite runs already.
    pub fn detect(&self, folder: &Path, outer: &[&Suite]) -> Vec<Suite> {
        let view = self.view;
        let has_jvm_tests =
            self.test_files.iter().any(|test| test.starts_with(folder) && language_of(test) == Some(Language::Jvm));
        let found = [
            detect::make(view, folder, "check"),
            detect::cargo(view, folder),
            detect::node(view, folder),
            detect::go(view, folder),
            detect::ctest(view, folder),
            detect::python(view, folder, self.python.get(folder).map_or(&[], Vec::as_slice)),
            detect::jvm(view, folder).filter(|_| has_jvm_tests),
        ];
        let is_covered = |suite: &Suite| {
            outer.iter().any(|outer| outer.runner() == suite.runner() && detect::covers(view, outer, folder))
        };
        found.into_iter().flatten().filter(|suite| !is_covered(suite)).collect()
    }

    /// Whether `path` is in a package, other than a root that has no tests.
    pub fn has_owner(&self, path: &RelPath) -> bool {
        path.folders().any(|folder| self.packages.contains(folder))
            || self.suites.iter().any(|suite| path.starts_with(suite.folder()))
    }

    /// The folders above `changed`, and above each package that depends on one of those, directly or not.
    pub fn touched_folders(&self, changed: &[RelPath]) -> BTreeSet<PathBuf> {
        let mut touched: BTreeSet<PathBuf> = changed.iter().flat_map(RelPath::folders).map(Path::to_owned).collect();
        let mut pending: Vec<&PathBuf> = self.packages.iter().filter(|package| touched.contains(*package)).collect();
        if pending.is_empty() {
            return touched;
        }
        let manifests_of = |package: &Path| -> String {
            MANIFESTS
                .iter()
                .chain(&PYTHON_MANIFESTS)
                .filter_map(|name| project_files::text(self.view, package.join(name)))
                .collect()
        };
        let mut others: Vec<(&PathBuf, String)> = self
            .packages
            .iter()
            .filter(|package| !touched.contains(*package))
            .map(|package| (package, manifests_of(package)))
            .collect();
        let mut named_by: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for (package, _) in &others {
            named_by.insert(package.to_path_buf(), self.paths_named_outside(package));
        }
        while let Some(used) = pending.pop() {
            let name = project_files::package_json(self.view, used)
                .and_then(|package| Some(format!("{:?}", package["name"].as_str()?)));
            let module = project_files::text(self.view, used.join("go.mod")).and_then(|text| {
                text.lines().find_map(|line| Some(format!("{} v", line.strip_prefix("module ")?.trim())))
            });
            let ending = format!("/{}", used.file_name().unwrap_or_default().to_string_lossy());
            let uses = |text: &str| {
                let mut paths = text.split(['"', '\'', ' ', '\r', '\n', ')', '[']).filter(|word| word.contains("../"));
                name.iter().chain(&module).any(|name| text.contains(name))
                    || paths.any(|path| path.trim_end_matches('/').ends_with(&ending))
            };
            let reaches_in = |package: &PathBuf| {
                !package.starts_with(used) && named_by[package].iter().any(|path| path.starts_with(used))
            };
            for (user, _) in others.extract_if(.., |(package, text)| uses(text) || reaches_in(package)) {
                touched.extend(user.ancestors().map(Path::to_owned));
                pending.push(user);
            }
        }
        touched
    }

    /// What the files of `package` name outside it with `../`, as a test does that starts a neighbour's server.
    fn paths_named_outside(&self, package: &Path) -> Vec<PathBuf> {
        let mut named = Vec::new();
        self.view.walk(package, &mut |file, kind| {
            if kind != Kind::File || super::is_prose(file) {
                return ControlFlow::Continue(());
            }
            let text = project_files::small_text(self.view, file).unwrap_or_default();
            for (start, _) in text.match_indices("../").filter(|(start, _)| !text[..*start].ends_with("../")) {
                let is_end = |c: char| c.is_whitespace() || "\"'`;:,)".contains(c);
                let relative = text[start..].split(is_end).next().unwrap_or_default();
                // An import starts at its file, and a command at the package.
                let starts = file.parent().into_iter().chain([package]);
                let paths = starts.filter_map(|folder| project_files::joined(folder, relative));
                named.extend(paths.filter(|path| !path.starts_with(package)));
            }
            ControlFlow::Continue(())
        });
        named
    }

    /// The Node workspaces whose own manifest or lock file is among `changed`, which concerns all their packages.
    pub fn workspaces_changed_by<'p>(&self, changed: &'p [RelPath]) -> Vec<&'p Path> {
        let is_workspace = |folder: &&Path| {
            project_files::has(self.view, folder.join("pnpm-workspace.yaml"))
                || project_files::package_json(self.view, folder)
                    .is_some_and(|package| !package["workspaces"].is_null())
        };
        changed
            .iter()
            .filter(|path| has_name(path, &NODE_LOCKS))
            .filter_map(|path| path.parent())
            .filter(is_workspace)
            .collect()
    }

    /// Whether `path` lies, below `top`, in examples, a hidden folder, a submodule or the like.
    fn is_in_side_project(&self, path: &Path, top: &Path) -> bool {
        path.ancestors().take_while(|folder| *folder != top).any(|folder| {
            has_name(folder, &SIDE_PROJECTS)
                || folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                || self.view.project.root.join(folder).join(".git").exists()
        })
    }

    /// The suites in the `touched` folders, and those anywhere `below` some others.
    pub fn suites(&self, touched: &BTreeSet<PathBuf>, below: &[&Path]) -> Vec<Suite> {
        let is_wanted = |suite: &&Suite| {
            touched.contains(suite.folder())
                || below
                    .iter()
                    .any(|top| suite.folder().starts_with(top) && !self.is_in_side_project(suite.folder(), top))
        };
        self.suites.iter().filter(is_wanted).cloned().collect()
    }

    /// The innermost suite that can run `test`.
    fn suite_for(&self, test: &RelPath) -> Option<&Suite> {
        let language = language_of(test)?;
        self.suites.iter().rfind(|suite| test.starts_with(suite.folder()) && language.is_run_by(suite.runner()))
    }

    pub fn without_runner(&self) -> Vec<RelPath> {
        let orphans = self.test_files.iter().filter(|test| self.suite_for(test).is_none());
        orphans.filter(|test| !self.is_in_side_project(test, Path::new(""))).cloned().collect()
    }

    pub fn a_test_file_of(&self, suite: &Suite) -> Option<RelPath> {
        let is_its = |test: &&RelPath| match suite.runner() {
            Runner::Configured | Runner::Make => test.starts_with(suite.folder()),
            runner => {
                self.suite_for(test).is_some_and(|found| found.folder() == suite.folder() && found.runner() == runner)
            }
        };
        let has_test = |file: &&RelPath| defines_rust_test(&project_files::text(self.view, file).unwrap_or_default());
        self.test_files.iter().find(is_its).or_else(|| self.rust_files.iter().filter(is_its).find(has_test)).cloned()
    }
}
