//! Random git commands run in a session and in a plain copy, with the user's own saves and commits in between. Once
//! everything is accepted, the two repositories are the same.
//!
//! `PROPTEST_CASES=2000 cargo test --lib session::tests::git_twin` runs more cases.

use std::path::Path;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::*;
use crate::repo::Project;
use crate::repo::git::tests::shell as users_shell;
use crate::testing::server::shell;
use crate::testing::{program, seeded};

const CASES: u32 = 6;

/// With fixed dates, the same commit has the same name in both repositories. No draft holds an empty folder.
const PRELUDE: &str = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true \
    GIT_CONFIG_GLOBAL=/dev/null LC_ALL=C; exec 2> /dev/null; find . -name .git -prune -o -type d -print | sort -r | xargs rmdir";

/// The files, the refs with their authors and messages, HEAD, the index and the stash.
const LISTING: &str = "find . -name .git -prune -o -name .galley -prune -o -type f -print | sort | xargs -r cksum; \
    git for-each-ref --format='%(refname) %(objectname) %(author) %(subject)' refs/heads refs/tags; \
    git rev-parse --symbolic-full-name HEAD; git rev-parse HEAD; git status --porcelain; git stash list --format=%H";

/// Ends whatever would keep the history from landing. Staging does not land, so it goes too.
const FINISH: &str = "{ git rebase --abort; git merge --abort; git cherry-pick --abort; git revert --abort; \
    git rebase --quit; git merge --quit; git cherry-pick --quit; git reset; \
    git stash pop; git reset; git stash clear; } > /dev/null";

#[derive(Clone, Debug)]
enum Step {
    /// One call of the agent's, or with `true` a `!` of the user's.
    Call(Vec<String>, bool),
    /// The user saves a file of their own in the real project, and with `true` commits it.
    Save(u8, bool),
    Land,
}

fn command() -> impl Strategy<Value = String> {
    let file = || select(&["a", "b", "src/c", "lib/c", "new"][..]);
    let branch = || select(&["main", "topic", "side"][..]);
    let commit = || select(&["main", "topic", "side", "HEAD~", "topic~", "v1"][..]);
    let edit = |(file, line, text): (&str, u8, u8)| {
        format!("mkdir -p $(dirname {file}); [ -f {file} ] || seq 9 > {file}; sed -i '{line}s/.*/{text}/' {file}")
    };
    prop_oneof![
        4 => (file(), 1..9u8, 0..9u8).prop_map(edit),
        4 => (file(), 1..9u8, 0..9u8).prop_map(move |change| format!("{}; git add -A; git commit -m 'edit {}'", edit(change), change.2)),
        2 => file().prop_map(|file| format!("git add {file}")),
        1 => file().prop_map(|file| format!("git add -N {file}")),
        1 => file().prop_map(|file| format!("git rm {file}")),
        3 => (0..9).prop_map(|number| format!("git commit -m 'commit {number}' --author 'Other <other@example.invalid>'")),
        2 => (0..9).prop_map(|number| format!("git commit -a --amend -m 'amended {number}' -m body")),
        2 => select(&["", "-u", "pop", "pop --index"][..]).prop_map(|how| format!("git stash {how}")),
        3 => branch().prop_map(|branch| format!("git switch {branch} || git switch -c {branch}")),
        1 => commit().prop_map(|commit| format!("git switch --detach {commit}")),
        1 => branch().prop_map(|branch| format!("git branch -D {branch}")),
        2 => commit().prop_map(|commit| format!("git merge {commit}")),
        2 => commit().prop_map(|commit| format!("git rebase --autostash {commit}")),
        2 => commit().prop_map(|commit| format!("git cherry-pick {commit}")),
        1 => Just("git revert HEAD".to_owned()),
        2 => Just("git add -A; git rebase --continue || git commit --no-edit".to_owned()),
        2 => (select(&["--soft", "--mixed", "--hard"][..]), commit()).prop_map(|(how, commit)| format!("git reset {how} {commit}")),
        1 => select(&["v1", "-f v1", "-a v2 -m note", "-d v1"][..]).prop_map(|how| format!("git tag {how}")),
        2 => select(&["src lib", "lib src"][..]).prop_map(|folders| format!("git mv {folders}")),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (prop::collection::vec(command(), 1..4), prop::bool::weighted(0.2)).prop_map(|(lines, is_users)| Step::Call(lines, is_users)),
        2 => (0..99u8, any::<bool>()).prop_map(|(text, commits)| Step::Save(text, commits)),
        1 => Just(Step::Land),
    ]
}

fn bash(folder: &Path, line: &str) -> String {
    let ended = program("bash").args(["-c", &format!("{PRELUDE}\n{line}")]).current_dir(folder).output().unwrap();
    String::from_utf8_lossy(&ended.stdout).into_owned()
}

struct Twins {
    live: Live,
    next_call: Arc<Mutex<Option<String>>>,
    copy: std::path::PathBuf,
}

impl Twins {
    fn new(start: &Scratch, stage: &str) -> Self {
        let mut scratch = Scratch::with(&[]);
        let root = scratch.project.root.clone();
        bash(&root, &format!("cp -a '{}/.' . && cp -a . ../twin", start.project.root.display()));
        scratch.project = Project::find(&root, &scratch.at("../data"), &scratch.at("../cache")).unwrap();
        let copy = scratch.at("../twin");
        let next_call = Arc::new(Mutex::new(None::<String>));
        let calls = next_call.clone();
        let model = Calling(move || calls.lock().take().iter().map(|line| shell(line)).collect());
        let live = Live::start_with(scratch, stage, Vec::new(), |setup| setup.model = Some(Arc::new(model)));
        Self { live, next_call, copy }
    }

    fn users_refs_and_objects(&self) -> String {
        bash(&self.live.scratch.project.root, "git for-each-ref; git cat-file --batch-all-objects --batch-check")
    }

    /// Runs `line` on both sides, each of which must begin where the other does.
    fn call(&mut self, line: &str, is_users: bool) -> Result<(), TestCaseError> {
        let before = self.users_refs_and_objects();
        let line = format!("{LISTING}; echo end\n{{ {line}; }} > /dev/null");
        if is_users {
            self.live.request(Request::Shell(format!("{PRELUDE}\n{line}"))).unwrap();
        } else {
            *self.next_call.lock() = Some(format!("{PRELUDE}\n{line}"));
            self.live.request(Request::Send("go on".to_owned())).unwrap();
        }
        let printed = self.live.records.iter().rev().find_map(|record| match &record.event {
            Event::CallFinished { result, .. } => Some(result.text.to_string()),
            _ => None,
        });
        let printed = printed.unwrap_or_default();
        let expected = bash(&self.copy, &line);
        prop_assert!(
            printed.starts_with(expected.trim_end()),
            "before {line}:\n{printed}\nand in the copy:\n{expected}"
        );
        prop_assert!(self.live.state.dropped.is_empty(), "{:?}", self.live.state.dropped);
        prop_assert_eq!(self.users_refs_and_objects(), before);
        Ok(())
    }

    fn land(&mut self) -> Result<(), TestCaseError> {
        self.call(FINISH, false)?;
        if !self.live.state.draft.is_empty() {
            prop_assert_eq!(&self.live.state.draft.history().obstacles, &[]);
            let landed = self.live.land();
            prop_assert!(landed.is_ok() && self.live.state.draft.is_empty(), "{landed:?}");
        }
        prop_assert_eq!(bash(&self.live.scratch.project.root, LISTING), bash(&self.copy, LISTING));
        Ok(())
    }

    fn save(&mut self, text: u8, commits: bool) -> Result<(), TestCaseError> {
        let draft = &self.live.state.draft;
        // In a plain copy the two would take turns, so nothing of the task's could go stale or conflict.
        let git = draft.git_changes();
        let has_drafted = draft.get(&crate::testing::path("mine")).is_some();
        if has_drafted || (commits && (git.head.is_some() || git.index.contains_key(Path::new("mine")))) {
            self.land()?;
        }
        let commit = if commits { "git add mine && git commit -m mine mine" } else { "" };
        for folder in [&self.live.scratch.project.root, &self.copy] {
            bash(folder, &format!("echo {text} > mine; {commit}"));
        }
        Ok(())
    }
}

fn check(start: &Scratch, stage: &str, steps: &[Step]) -> Result<(), TestCaseError> {
    let mut twins = Twins::new(start, stage);
    for step in steps {
        match step {
            Step::Call(lines, is_users) => twins.call(&lines.join("; "), *is_users)?,
            Step::Save(text, commits) => twins.save(*text, *commits)?,
            Step::Land => twins.land()?,
        }
    }
    twins.land()?;
    let problems = bash(&twins.live.scratch.project.root, "git fsck --strict --no-dangling 2>&1 || echo failed");
    prop_assert_eq!(problems, "");
    Ok(())
}

fn run_on(stage: &str) {
    let lines = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
    let start = Scratch::with(&[("a", lines), ("b", lines), ("src/c", lines), ("mine", "0\n")]).committed();
    let history = "rm -r .git/hooks && git tag v1 && git switch -qc topic && sed -i 2s/.*/t/ a && git commit -qam 'topic one' &&
        sed -i 5s/.*/t/ src/c && git commit -qam 'topic two' && git switch -q main && sed -i 8s/.*/m/ a && git commit -qam second";
    assert!(users_shell(&start, history));
    let cases = std::env::var("PROPTEST_CASES").map_or(CASES, |cases| cases.parse().unwrap());
    let config = proptest::test_runner::Config { max_shrink_iters: 25, ..seeded(cases) };
    let outcome =
        TestRunner::new(config).run(&prop::collection::vec(step(), 2..8), |steps| check(&start, stage, &steps));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn the_landed_repository_equals_its_twin_on_the_overlay() {
    run_on("");
}

#[test]
fn the_landed_repository_equals_its_twin_on_the_copy() {
    run_on("[sandbox]\nstage = \"copy\"\n");
}
