//! Random commands run on a stage and in a plain copy. With everything accepted, the trees differ only in build
//! products and in what was named as dropped.
//!
//! `PROPTEST_CASES=2000 cargo test --lib stage::tests::twin` runs more cases.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::*;
use crate::apply::transaction::ApplyLock;
use crate::draft::{Draft, Dropped, DroppedKind, ReviewEnd};
use crate::repo::Mode;
use crate::testing::seeded;

on_both_stages!(the_applied_tree_equals_its_twin);

const CASES: u32 = 16;

const TRACKED: [(&str, &str); 7] = [
    (".gitignore", "*.o\n*.log\n*.yml\nout/\n/private/\n/clones/\n"),
    ("a", "one a\n"),
    ("src/b", "one b\n"),
    ("src/target/c", "one c\n"),
    ("out/tracked", "one tracked\n"),
    ("rs/Cargo.toml", "one manifest\n"),
    ("swap", "one swap\n"),
];
const UNTRACKED: [&str; 8] =
    ["note", "local.yml", "src/local.yml", "src/b.o", "run.log", "out/old.o", "private/plan", "clones/one/d"];

/// As bash reads them inside `$'…'`. `swap` is a file in some commands and a folder in others.
const FILES: [&str; 29] = [
    "a",
    "note",
    "new",
    "src/b",
    "src/new",
    "src/target/c",
    "src/target/new",
    "target/new",
    "moved/b",
    "swap",
    "swap/inner",
    "two words",
    "-dash",
    r"src/line\nbreak",
    r#"src/\"naïve\\"#,
    r"\xff*",
    "local.yml",
    "src/local.yml",
    "new.yml",
    "src/b.o",
    "run.log",
    "out/tracked",
    "out/old.o",
    "out/new",
    "private/plan",
    "rs/target/new",
    "node_modules/new",
    "clones/one/d",
    "clones/one/new",
];
const FOLDERS: [&str; 9] =
    ["src", "src/target", "target", "moved", "swap", "out", "out/sub", "private", "node_modules"];
const LINK_TARGETS: [&str; 5] = ["a", "b", "new", "src", "nowhere"];

/// Whether an empty folder exists is left out, so no command may depend on it.
const PRELUDE: &str = "exec 2> /dev/null; find . -type d -empty -not -path '*/.git/*' -delete";
const LISTING: &str =
    "find . -name .git -prune -o -type l -printf '%p %l\\n' -o -type f -printf '%p %m %s\\n' | LC_ALL=C sort";

fn command() -> impl Strategy<Value = String> {
    let file = || select(&FILES[..]);
    let folder = || select(&FOLDERS[..]);
    let at = |name: &str| format!("$'./{name}'");
    let room =
        move |name: &str| name.rsplit_once('/').map_or(String::new(), |(above, _)| format!("mkdir -p {}; ", at(above)));
    let apart = |(from, to): &(&str, &str)| !to.starts_with(from) && !from.starts_with(to);
    prop_oneof![
        3 => (file(), 0..99).prop_map(move |(to, text)| format!("{}echo one {text} > {}", room(to), at(to))),
        1 => file().prop_map(move |to| format!("{}echo more >> {}", room(to), at(to))),
        1 => file().prop_map(move |to| format!("{}printf '\\0\\1' > {}", room(to), at(to))),
        1 => file().prop_map(move |to| format!("{}touch {}", room(to), at(to))),
        2 => file().prop_map(move |to| format!("sed -i s/one/two/ {}", at(to))),
        3 => (file(), file()).prop_filter("nested", apart).prop_map(move |(from, to)| {
            format!("{}[ ! -d {} ] && mv -fT {1} {}", room(to), at(from), at(to))
        }),
        1 => (file(), file()).prop_map(move |(from, to)| format!("{}cp -PT --remove-destination {} {}", room(to), at(from), at(to))),
        2 => file().prop_map(move |name| format!("rm -f {}", at(name))),
        2 => folder().prop_map(move |name| format!("rm -rf {}", at(name))),
        2 => (folder(), folder()).prop_filter("nested", apart).prop_map(move |(from, to)| {
            format!("{}[ -d {} -a ! -L {1} -a ! -e {} ] && mv -T {1} {2}", room(to), at(from), at(to))
        }),
        2 => (file(), select(&["755", "644", "600"][..])).prop_map(move |(name, mode)| {
            format!("[ -f {} ] && chmod {mode} {0}", at(name))
        }),
        2 => (file(), select(&LINK_TARGETS[..])).prop_map(move |(to, target)| format!("{}ln -sfT {target} {}", room(to), at(to))),
    ]
}

/// Each call's commands, and whether the draft is applied after it.
type Calls = Vec<(Vec<String>, bool)>;
type Tree = BTreeMap<RelPath, Version>;

fn the_applied_tree_equals_its_twin(choice: StageChoice) {
    let start = Scratch::with(&TRACKED).committed();
    for name in UNTRACKED {
        start.write(name, format!("one {name}\n"));
    }
    start.git(&["init", "-q", "--template=", "clones/one"]);
    file_ops::remove(&start.at(".git/hooks")).unwrap();
    let cases = std::env::var("PROPTEST_CASES").map_or(CASES, |cases| cases.parse().unwrap());
    let call = (prop::collection::vec(command(), 1..6), prop::bool::weighted(0.25));
    // A rare case, so it always runs: a folder with a build product in it takes a file's place.
    let swap = vec![(vec!["rm swap; mv out swap".to_owned()], false), (vec!["true".to_owned()], false)];
    check(&start, choice, &swap).unwrap();
    let outcome =
        TestRunner::new(seeded(cases)).run(&prop::collection::vec(call, 1..5), |calls| check(&start, choice, &calls));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn bash(folder: &Path, line: &str) -> String {
    let ended = crate::testing::program("bash").args(["-c", line]).current_dir(folder).output().unwrap();
    String::from_utf8_lossy(&ended.stdout).into_owned()
}

fn read_tree(top: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        for place in file_ops::entries(&folder) {
            let Ok(path) = RelPath::new(place.strip_prefix(top).unwrap()) else { continue };
            match Version::read(&place).unwrap() {
                Some(version) => {
                    tree.insert(path, version);
                }
                None => pending.push(place),
            }
        }
    }
    tree
}

fn check(start: &Scratch, choice: StageChoice, calls: &Calls) -> Result<(), TestCaseError> {
    let mut scratch = Scratch::with(&[]);
    let root = scratch.project.root.clone();
    let twin = scratch.at("../twin");
    bash(&root, &format!("cp -a '{}/.' . && cp -a . ../twin", start.project.root.display()));
    scratch.project = Project::find(&root, &scratch.at("../data"), &scratch.at("../cache")).unwrap();
    let project = &scratch.project;
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let mut draft = Draft::default();
    let mut named = BTreeSet::new();
    let before = read_tree(&root);
    for (number, (commands, applies)) in calls.iter().enumerate() {
        let line = format!("{LISTING}; {PRELUDE}\n{}", commands.join("\n"));
        let ran = run(&mut stage, &draft.proposed(), &line);
        prop_assert_eq!(ran.output, bash(&twin, &line), "call {} begins with other files than the twin has", number);
        let Collected { proposals, flags, dropped, withdrawn, .. } = ran.collected;
        let is_deletion = |dropped: &Dropped| dropped.kind == DroppedKind::Other && !twin.join(&dropped.path).is_file();
        prop_assert!(
            dropped.iter().all(|dropped| dropped.kind == DroppedKind::Ignored || is_deletion(dropped)),
            "{dropped:?}"
        );
        named.retain(|path| !withdrawn.iter().any(|gone| gone.to_string() == *path));
        named.extend(dropped.into_iter().map(|dropped| dropped.path));
        let earlier = draft.clone();
        draft.propose(project, proposals).unwrap();
        crate::draft::flag_files(&mut draft, &earlier, &flags);
        prop_assert!(!draft.changes().any(|change| change.is_conflicted()), "a conflict with no one");
        if *applies || number + 1 == calls.len() {
            draft.accept_all();
            ApplyLock::for_test(project).apply("twin", None, draft.writes()).unwrap();
            crate::draft::end_review(&mut draft, ReviewEnd::Applied);
        }
    }
    let last = run(&mut stage, &draft.proposed(), LISTING);
    prop_assert_eq!((last.changes(), last.output), (vec![], bash(&twin, LISTING)));

    let applied = read_tree(&root);
    let twin = read_tree(&twin);
    for path in applied.keys().chain(twin.keys()) {
        let got = applied.get(path);
        let wanted = twin.get(path);
        // Plain text is named, and so is a link that is ignored by itself.
        let is_accounted_for = |links_count: bool| {
            let is_telling = wanted.is_some_and(|file| file.is_text() || (links_count && file.mode == Mode::Link));
            got == wanted || !is_telling || named.contains(&path.to_string())
        };
        let is_plain_text = |file: Option<&Version>| file.is_some_and(Version::is_text);
        let holds = match row_of(path) {
            Row::Source => got == wanted,
            Row::Product => got == before.get(path),
            Row::InIgnoredFolder => {
                // `out` is a folder that builds fill.
                let is_users_and_gone = path.starts_with("private") && got.is_some() && wanted.is_none();
                got == before.get(path)
                    && is_accounted_for(false)
                    && (!is_users_and_gone || named.contains(&path.to_string()))
            }
            Row::Settings if is_plain_text(got) => got == wanted,
            Row::Settings => is_accounted_for(true),
        };
        let text = |file: Option<&Version>| file.map(|file| (file.mode, file.bytes().as_bstr().to_owned()));
        prop_assert!(holds, "{path} is {:?}, and in the twin {:?}; named: {named:?}", text(got), text(wanted));
    }
    Ok(())
}

enum Row {
    Source,
    Product,
    InIgnoredFolder,
    /// Proposed while the user has it as text, and otherwise named.
    Settings,
}

/// The manual's table, for the names above.
fn row_of(path: &RelPath) -> Row {
    let is_in = |name: &str| path.folders().any(|folder| folder.ends_with(name));
    let extension = path.extension().unwrap_or_default();
    if TRACKED.iter().any(|(name, _)| **path == *Path::new(name)) || path.starts_with("clones/one") {
        Row::Source
    } else if is_in("node_modules") || is_in("rs/target") || extension == "o" || extension == "log" {
        Row::Product
    } else if is_in("out") || path.starts_with("private") || (extension == "yml" && is_in("target")) {
        Row::InIgnoredFolder
    } else if extension == "yml" {
        Row::Settings
    } else {
        Row::Source
    }
}
