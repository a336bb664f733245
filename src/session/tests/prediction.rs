//! The verdict on the screen is that of applying the selection to a plain copy, installing, and testing there.
//!
//! `PROPTEST_CASES` sets the number of cases for each stage.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::OnceLock;

use proptest::prelude::*;
use serde_json::json;

use crate::draft::Decision;
use crate::protocol::{Answer, Event, Request};
use crate::session::workflows::checks::accepted_layer;
use crate::stage::{StageOptions, probe};
use crate::testing::server::Script;
use crate::testing::{Live, Scratch, path, seeded};

/// Builds only if nothing is built, like a Makefile that misses every dependency. Any byte can turn the verdict.
const TEST: &str = r#"export LC_ALL=C
test -f out/sum || { mkdir -p out; grep -r '' src node_modules/*/index.js local.cfg 2>/dev/null | sort | cksum > out/sum; }
read sum size < out/sum
echo "sum $sum."
exit $((sum % 2))
"#;

/// `install NAME`, `install NAME --no-save` and `uninstall NAME`. Plain `install` follows the manifest.
const NPM: &str = r#"#!/bin/sh
fetch() { rm -rf node_modules/$1; mkdir -p node_modules/$1; echo '{}' > node_modules/$1/package.json; echo $1 > node_modules/$1/index.js; }
if [ -z "$2" ]; then
    for name in old left right; do
        if ! grep -q $name package.json; then rm -rf node_modules/$name; elif ! test -d node_modules/$name; then fetch $name; fi
    done
elif [ $1 = uninstall ]; then
    rm -rf node_modules/$2
    grep -v $2 package.json > new.json; mv new.json package.json
else
    fetch $2
    [ -n "$3" ] || sh declare $2
fi
echo $* > node_modules/.package-lock.json
"#;

const DECLARE: &str = r#"grep -q $1 package.json && exit
{ head -n 1 package.json; echo "\"$1\": \"*\","; tail -n +2 package.json; } > new.json; mv new.json package.json
"#;

const MANIFEST: &str = "{\"dependencies\": {\n\"old\": \"*\",\n\"dep\": \"*\"\n}}\n";
const SOURCES: [&str; 2] = ["src/a.txt", "src/b.txt"];
const LINES: usize = 18;

#[derive(Clone, Debug)]
enum Step {
    Agent {
        line: String,
        network: bool,
    },
    /// `!COMMAND`.
    UsersCommand(String),
    Save {
        file: usize,
        line: usize,
    },
    UserEditsIgnoredFile(&'static str),
    UserInstalls,
    /// Each number is taken modulo how many there are. With a `line`, only that added or removed line is decided.
    Decide {
        file: usize,
        hunk: usize,
        line: Option<usize>,
        decision: Decision,
    },
    AcceptAll,
    Test,
}

fn source_edit() -> impl Strategy<Value = String> {
    let file = || proptest::sample::select(&SOURCES[..]);
    prop_oneof![
        3 => (file(), 1..=LINES).prop_map(|(file, line)| format!("sed '{line}s/.*/new/' {file} > new && mv new {file}")),
        2 => file().prop_map(|file| format!("sed '2s/.*/new/; 16s/.*/new/' {file} > new && mv new {file}")),
        1 => file().prop_map(|file| format!("rm -f {file}")),
        1 => Just("echo added >> src/c.txt".to_owned()),
        1 => Just("sh test.sh".to_owned()),
        1 => Just("echo agent >> local.cfg".to_owned()),
    ]
}

fn new_package() -> impl Strategy<Value = &'static str> {
    proptest::sample::select(&["left", "right"][..])
}

fn install() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => new_package().prop_map(|name| format!("./npm install {name}")),
        1 => new_package().prop_map(|name| format!("./npm install {name} --no-save")),
        1 => new_package().prop_map(|name| format!("./npm install {name} --no-save; sh declare {name}")),
        1 => new_package().prop_map(|name| format!("./npm uninstall {name}")),
        1 => Just("./npm uninstall old".to_owned()),
        1 => new_package().prop_map(|name| format!("echo hack >> node_modules/dep/index.js; sleep 0.02; ./npm install {name}")),
    ]
}

fn package_edit() -> impl Strategy<Value = String> {
    let name = || proptest::sample::select(&["dep", "old", "left", "right"][..]);
    prop_oneof![
        3 => name().prop_map(|name| format!("mkdir -p node_modules/{name}; echo hack >> node_modules/{name}/index.js")),
        1 => name().prop_map(|name| format!("rm -f node_modules/{name}/index.js")),
        1 => Just("rm -rf node_modules/dep".to_owned()),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let decision = prop_oneof![3 => Just(Decision::Accepted), 2 => Just(Decision::Rejected)];
    prop_oneof![
        3 => source_edit().prop_map(|line| Step::Agent { line, network: false }),
        3 => install().prop_map(|line| Step::Agent { line, network: true }),
        2 => (package_edit(), any::<bool>()).prop_map(|(line, network)| Step::Agent { line, network }),
        1 => new_package().prop_map(|name| Step::UsersCommand(format!("./npm install {name}"))),
        2 => (0..SOURCES.len(), 0..LINES).prop_map(|(file, line)| Step::Save { file, line }),
        1 => proptest::sample::select(&["node_modules/dep/index.js", "local.cfg"][..]).prop_map(Step::UserEditsIgnoredFile),
        1 => Just(Step::UserInstalls),
        5 => (0..6usize, 0..6usize, proptest::option::of(0..6usize), decision)
            .prop_map(|(file, hunk, line, decision)| Step::Decide { file, hunk, line, decision }),
        3 => Just(Step::AcceptAll),
        3 => Just(Step::Test),
    ]
}

fn project() -> Scratch {
    let same_lines = "same\n".repeat(LINES);
    let source: String =
        (0..LINES).map(|line| if line % 7 == 1 { "same\n".to_owned() } else { format!("{line}\n") }).collect();
    let scratch = Scratch::with(&[
        (SOURCES[0], &source),
        (SOURCES[1], &same_lines),
        (".gitignore", "node_modules/\nout/\nlocal.cfg\n"),
        ("local.cfg", "mine\n"),
        ("package.json", MANIFEST),
        ("node_modules/dep/package.json", "{}\n"),
        ("node_modules/dep/index.js", "dep\n"),
        ("node_modules/old/package.json", "{}\n"),
        ("node_modules/old/index.js", "old\n"),
        ("test.sh", TEST),
        ("declare", DECLARE),
        ("npm", NPM),
    ]);
    fs::set_permissions(scratch.at("npm"), fs::Permissions::from_mode(0o755)).unwrap();
    scratch
}

/// What the tests print and whether they pass, once the accepted lines are in a plain copy.
fn in_a_plain_copy(live: &Live) -> (String, bool) {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy");
    assert!(
        crate::testing::program("cp").arg("-R").args([&live.scratch.project.root, &copy]).status().unwrap().success()
    );
    for (name, version) in accepted_layer(&live.state.draft) {
        let _ = fs::remove_file(copy.join(&name));
        if let Some(version) = version {
            version.create(&copy.join(&name)).unwrap();
        }
    }
    let needs_install = fs::read_to_string(copy.join("package.json")).unwrap() != MANIFEST;
    let line = if needs_install { "sh npm install; sh test.sh" } else { "sh test.sh" };
    let ran = crate::testing::program("sh").args(["-c", line]).current_dir(&copy).output().unwrap();
    (String::from_utf8(ran.stdout).unwrap(), ran.status.success())
}

fn append(file: &Path, text: &str) {
    fs::File::options().append(true).open(file).unwrap().write_all(text.as_bytes()).unwrap();
}

fn take_turn(live: &mut Live) {
    live.send(Request::Send("go on".to_owned()));
    while !live.next(|event| Some(matches!(event, Event::TurnEnded { .. }))) {
        if !live.state.questions.is_empty() {
            live.answer(Answer::Allow);
        }
    }
}

fn decide(live: &mut Live, file: usize, hunk: usize, line: Option<usize>, decision: Decision) {
    let changes: Vec<_> = live.state.draft.changes().collect();
    let Some(change) = changes.get(file % changes.len().max(1)) else { return };
    let mut lines = change.pick([hunk % change.diff().hunks.len()], |_| true);
    let old: Vec<usize> = lines.old.iter().cloned().flatten().collect();
    let new: Vec<usize> = lines.new.iter().cloned().flatten().collect();
    // Half of a line that only moved could leave a manifest that no package manager was run for.
    if let Some(line) = line.filter(|_| old.len() + new.len() > 0 && change.path != path("package.json")) {
        let at = line % (old.len() + new.len());
        let only = |line: Option<&usize>| Vec::from_iter(line.map(|line| *line..line + 1));
        lines.old = only(old.get(at));
        lines.new = only(at.checked_sub(old.len()).and_then(|at| new.get(at)));
    }
    let file = live.drawn(&change.path.to_string());
    live.send(Request::Decide { file, lines, decision, overrule: false });
}

fn await_staleness(live: &mut Live) {
    live.until(|state| state.tests.as_ref().is_none_or(|tests| tests.tree_changed));
}

fn play(stage: &str, steps: &[Step]) {
    let turn = |step: &Step| match step {
        Step::Agent { line, network } => {
            vec![Script::calls(&[("shell", json!({"command": line, "network": network}))]), Script::text("Done.")]
        }
        _ => Vec::new(),
    };
    let settings = format!("[test]\ncommand = 'sh test.sh'\n[sandbox]\nstage = '{stage}'");
    let mut live = Live::start(project(), &settings, steps.iter().flat_map(turn).collect());
    // What the last run printed. An edit inside a package makes no result stale, so none is judged after one.
    let mut printed = None;
    for (number, step) in steps.iter().chain([&Step::Test]).enumerate() {
        match step {
            Step::Agent { .. } => take_turn(&mut live),
            Step::UsersCommand(line) => {
                live.send(Request::Shell(line.clone()));
                live.next(|event| matches!(event, Event::CallFinished { .. }).then_some(()));
            }
            Step::Save { file, line } => {
                let mut lines: Vec<String> =
                    live.scratch.read(SOURCES[*file]).lines().map(|line| format!("{line}\n")).collect();
                lines[*line] = format!("saved {number}\n");
                live.scratch.write("../saving", lines.concat());
                fs::rename(live.scratch.at("../saving"), live.scratch.at(SOURCES[*file])).unwrap();
                await_staleness(&mut live);
            }
            Step::UserEditsIgnoredFile(name) => {
                append(&live.scratch.at(name), "user\n");
                if name.starts_with("node_modules") {
                    printed = None;
                } else {
                    await_staleness(&mut live);
                }
            }
            Step::UserInstalls => {
                live.scratch.write(&format!("node_modules/mine{number}/index.js"), "mine\n");
                await_staleness(&mut live);
            }
            Step::Decide { file, hunk, line, decision } => decide(&mut live, *file, *hunk, *line, *decision),
            Step::AcceptAll => {
                let files = live.state.draft.changes().map(|change| live.drawn(&change.path.to_string()));
                live.send(Request::AcceptPending { files: files.collect(), history: None });
            }
            Step::Test => {
                live.test();
                printed = live.results().pop();
            }
        }
        live.catch_up();
        let shown = live.state.tests.as_ref().filter(|tests| !tests.selection_changed && !tests.tree_changed);
        assert!(shown.is_some() || !matches!(step, Step::Test), "step {number}: a new result is stale");
        if let Some((tests, printed)) = shown.zip(printed.as_ref()) {
            let (expected, passes) = in_a_plain_copy(&live);
            assert!(
                printed.starts_with(&expected) && tests.result.passed == passes,
                "step {number}: the plain copy gives {expected}{:#?}",
                live.results()
            );
        }
    }
}

fn is_available(stage: &str) -> bool {
    let scratch = Scratch::with(&[]);
    let config = scratch.config(&format!("[sandbox]\nstage = '{stage}'"));
    let found = probe(&scratch.project, &StageOptions { settings: config.settings, folders: config.inputs.folders });
    if !found.confined {
        crate::testing::say_not_run(&found.gaps.join("; "));
    }
    found.confined
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 60, ..seeded(12) })]

    #[test]
    fn on_the_overlay(steps in proptest::collection::vec(step(), 3..12)) {
        static IS_AVAILABLE: OnceLock<bool> = OnceLock::new();
        if *IS_AVAILABLE.get_or_init(|| is_available("overlay")) {
            play("overlay", &steps);
        }
    }

    #[test]
    fn on_the_copy(steps in proptest::collection::vec(step(), 3..12)) {
        static IS_AVAILABLE: OnceLock<bool> = OnceLock::new();
        if *IS_AVAILABLE.get_or_init(|| is_available("copy")) {
            play("copy", &steps);
        }
    }
}
