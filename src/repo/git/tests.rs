use std::fs;

use tokio_util::sync::CancellationToken;

use super::*;
use crate::error::ErrorCode;
use crate::process::HostCommand;
use crate::testing::{Scratch, file, path};

/// Each is a shell line that turns a folder with `dist/kept` and `away/far` into a repository of some form.
const FORMS: [(&str, &str); 7] = [
    ("plain", "init && commit"),
    ("split index", "init && git config core.splitIndex true && commit"),
    ("sparse index", "init && commit && git sparse-checkout set --cone --sparse-index dist"),
    ("SHA-256", "init --object-format=sha256 && commit"),
    ("reftable", "init --ref-format=reftable && commit"),
    (
        "partial clone",
        "init && commit && git config uploadpack.allowFilter true && mv .git ../origin && rm -r dist away &&
         git clone -q --filter=blob:none --sparse \"file://$PWD/../origin\" . && git sparse-checkout set dist && name",
    ),
    (
        "linked work tree",
        "mkdir ../first && mv dist away ../first && cd ../first && init && commit && git switch -q --detach &&
         git worktree add -q ../project main",
    ),
];

pub fn shell(scratch: &Scratch, line: &str) -> bool {
    let helpers = "name() { git config user.name Test && git config user.email test@example.invalid; }
        init() { git init -q -b main \"$@\" && name; }
        commit() { git add -Af && git commit -qm start; }";
    let shell = HostCommand::shell(&format!("{helpers}\n{line}")).current_dir(&scratch.project.root);
    shell.env("GIT_CONFIG_GLOBAL", "/dev/null").run().unwrap().status.success()
}

/// A project in each form of repository that the installed git can make.
pub fn each_form(test: impl Fn(&str, &Scratch)) {
    each_owned_form(|form, scratch| test(form, &scratch));
}

/// As `each_form`, for a test that gives the project to a session.
pub fn each_owned_form(test: impl Fn(&str, Scratch)) {
    for (form, line) in FORMS {
        let mut scratch = Scratch::with(&[("dist/kept", "one\n"), ("away/far", "two\n")]);
        if !shell(&scratch, line) {
            assert_eq!(form, "reftable", "only reftable needs a recent git");
            writeln!(io::stderr(), "NOT RUN: a reftable, which this git lacks").unwrap();
            continue;
        }
        scratch.project.git = Some(Arc::new(Git::new(&scratch.project.root)));
        test(form, scratch);
    }
}

#[test]
fn every_form_of_repository_is_read() {
    each_form(|form, scratch| {
        let git = Git::new(&scratch.project.root);
        let kept = path("dist/kept");
        let tracked = git.tracked();
        assert!(tracked.has_file(&kept) && tracked.has_file_in(Path::new("away")), "{form}: {tracked:?}");
        assert_eq!(git.head().unwrap(), scratch.git(&["rev-parse", "HEAD"]).trim(), "{form}");
        assert_eq!(git.committed([&kept, &path("dist")]).unwrap(), [Some(b"one\n".to_vec()), None], "{form}");
        assert_eq!(git.branch(), Branch::Named("main".to_owned()), "{form}");

        assert!(Arc::ptr_eq(&tracked, &git.tracked()), "{form}");
        assert!(shell(scratch, "git switch -qc other && echo > dist/new && git add dist/new"));
        assert!(git.tracked().has_file(&path("dist/new")), "{form}");
        assert_eq!(git.branch(), Branch::Named("other".to_owned()), "{form}");
        scratch.git(&["pack-refs", "--all"]);
        assert_eq!(git.head().unwrap(), scratch.git(&["rev-parse", "HEAD"]).trim(), "{form}");
        assert_eq!(git.branch(), Branch::Named("other".to_owned()), "{form}");
        scratch.git(&["switch", "-q", "--detach"]);
        assert_eq!(git.branch(), Branch::Detached, "{form}");
    });
}

#[test]
fn a_submodules_files_are_tracked_and_saved_in_it() {
    let scratch = Scratch::with(&[("sub/f", "inner\n")]);
    assert!(shell(&scratch, "(cd sub && init && commit) && init && commit"));
    let git = Git::new(&scratch.project.root);
    assert!(git.tracked().has_file(&path("sub/f")));
    assert_eq!(versions_in_git(&git, &[&path("sub/f")]).unwrap()[0].head, b"inner\n");
    assert!(shell(&scratch, "cd sub && echo > g && git add g"));
    assert!(git.tracked().has_file(&path("sub/g")));
}

#[test]
fn a_repository_that_git_cannot_read_says_so() {
    let scratch = Scratch::with(&[("f", "1")]).committed();
    scratch.write(".git/index", "damaged");
    let git = Git::new(&scratch.project.root);
    assert!(git.tracked().failure().is_some_and(|cause| cause.contains("index")));
    assert!(versions_in_git(&git, &[&path("f")]).is_err());
}

#[test]
fn no_hook_monitor_or_unreviewed_filter_runs() {
    let scratch =
        Scratch::with(&[("f.up", "a\n"), ("g.up", "b\n"), (".gitattributes", "*.up filter=up\n")]).committed();
    scratch.write("tool", "#!/bin/sh\ntouch ../ran; cat\n");
    let set_up = "chmod +x tool && cp tool .git/hooks/post-index-change && git config core.fsmonitor ./tool &&
        git config filter.up.clean 'sh tool' && git config filter.up.smudge 'sh tool' && echo c > g.up";
    assert!(shell(&scratch, set_up));
    let git = Git::new(&scratch.project.root);
    let look = || {
        assert!(git.tracked().failure().is_none());
        versions_in_git(&git, &[&path("f.up"), &path("g.up")]).unwrap();
        git.command_with_filters(&["add", "g.up"]).unwrap().output().unwrap();
        scratch.at("../ran").exists()
    };
    Unreviewed::of(&git).add([(&path("tool"), None)].into_iter()).unwrap();
    assert!(!look());
    Unreviewed::of(&git).clear().unwrap();
    assert!(look());
}

#[test]
fn a_file_is_unreviewed_until_it_is_as_before() {
    let scratch = Scratch::with(&[("f", "1")]).committed();
    let unreviewed = Unreviewed::of(&Git::new(&scratch.project.root));
    for (old, new) in [("1", "2"), ("2", "3")] {
        unreviewed.add([(&path("f"), file(old).as_ref())].into_iter()).unwrap();
        scratch.write("f", new);
    }
    scratch.write("f", "2");
    assert_eq!(unreviewed.paths().unwrap(), [path("f")]);
    fs::write(scratch.at("f"), "1").unwrap();
    assert_eq!(unreviewed.paths().unwrap(), []);
}

#[test]
fn a_cancel_ends_a_filter_that_hangs_and_leaves_no_lock() {
    let scratch = Scratch::with(&[("f", "1"), (".gitattributes", "f filter=slow\n")]).committed();
    assert!(shell(&scratch, "mkfifo ../started && git config filter.slow.clean 'echo > ../started; sleep 600'"));
    scratch.write("f", "22");
    let cancel = CancellationToken::new();
    let add = Git::new(&scratch.project.root).command(&["add", "f"]).cancel_on(&cancel);
    let adding = std::thread::spawn(|| add.output());
    fs::read(scratch.at("../started")).unwrap();
    cancel.cancel();
    assert_eq!(ErrorCode::of(&adding.join().unwrap().unwrap_err()), ErrorCode::Cancelled);
    assert!(!scratch.at(".git/index.lock").exists());
}
