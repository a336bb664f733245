use std::fs;
use std::os::unix::fs::PermissionsExt;

use tokio_util::sync::CancellationToken;

use super::*;
use crate::apply::transaction::ApplyLock;
use crate::draft::Write;
use crate::repo::git::tests::{each_form, shell};
use crate::repo::{Layer, Mode, Project, RelPath, Version};
use crate::testing::{Scratch, file, numbered, path};

fn write(scratch: &Scratch, name: &str, new: Option<Version>) -> Write {
    Write { path: path(name), old: scratch.project.read(&path(name)).unwrap(), new }
}

/// Plans the commit of `writes`, and applies them.
fn apply(project: &Project, writes: Vec<Write>, mine: Uncommitted) -> Result<CommitPlan, CommitError> {
    let plan = plan_commit(project, &writes, mine, Filters::OnHost, &CancellationToken::new())?;
    ApplyLock::for_test(project).apply("test", None, writes)?;
    Ok(plan)
}

fn finish(project: &Project, mut plan: CommitPlan) -> anyhow::Result<String> {
    let hooks = Hooks::find(plan.git())?;
    let mut messages = [CommitMessage::by_user("fix: `it` $(now)")];
    plan.run_hooks_on_host(&hooks, &mut messages, &mut |_| {})?;
    Ok(plan.commit(project, &ApplyLock::for_test(project), &messages, None, RefHook::Run)?.0.tip().to_owned())
}

fn commit(project: &Project, writes: Vec<Write>, mine: Uncommitted) -> Result<String, CommitError> {
    Ok(finish(project, apply(project, writes, mine)?)?)
}

fn edit(scratch: &Scratch, name: &str, text: &str, mine: Uncommitted) -> Result<String, CommitError> {
    commit(&scratch.project, vec![write(scratch, name, file(text))], mine)
}

fn script(scratch: &Scratch, name: &str, body: &str) {
    scratch.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(scratch.at(name), fs::Permissions::from_mode(0o755)).unwrap();
}

fn status(scratch: &Scratch) -> String {
    scratch.git(&["status", "--porcelain"])
}

#[test]
fn staged_and_unstaged_lines_stay_so_even_in_the_same_file() {
    let scratch = Scratch::with(&[("f", &numbered(9, &[])), ("other", "1")]).committed();
    let staged = (2, "staged");
    let unstaged = (5, "unstaged");
    let accepted = (6, "accepted");
    scratch.write("f", numbered(9, &[staged]));
    scratch.write("other", "2");
    scratch.git(&["add", "."]);
    scratch.write("f", numbered(9, &[staged, unstaged]));
    let sha = edit(&scratch, "f", &numbered(9, &[staged, unstaged, accepted]), Uncommitted::LeaveOut).unwrap();
    assert_eq!(scratch.git(&["log", "-1", "--format=%H %s"]), format!("{sha} fix: `it` $(now)\n"));
    assert_eq!(scratch.git(&["show", "HEAD:f"]), numbered(9, &[accepted]));
    assert_eq!(scratch.git(&["show", ":f"]), numbered(9, &[staged, accepted]));
    assert_eq!(status(&scratch), "MM f\nM  other\n");
}

#[test]
fn uncommitted_work_in_the_way_is_refused_unless_included() {
    let scratch = Scratch::with(&[("f", "a\nb\n")]).committed();
    scratch.write("f", "mine\nb\n");
    scratch.write("untracked", "mine\n");
    for (name, text, mine) in [
        ("f", "mine\nB\n", Uncommitted::Refuse),
        ("f", "MINE\nb\n", Uncommitted::LeaveOut),
        ("untracked", "mine\nB\n", Uncommitted::LeaveOut),
    ] {
        assert!(
            matches!(edit(&scratch, name, text, mine), Err(CommitError::Uncommitted(paths)) if paths == [path(name)])
        );
    }
    edit(&scratch, "f", "mine\nB\n", Uncommitted::Include).unwrap();
    assert_eq!((scratch.git(&["show", "HEAD:f"]), status(&scratch)), ("mine\nB\n".into(), "?? untracked\n".into()));
}

#[test]
fn links_modes_renames_and_odd_names_are_committed_but_no_new_ignored_file() {
    let files = [
        ("run", "x"),
        ("old", "moved"),
        ("swap", "y"),
        ("d/only", "z"),
        (".gitignore", "*.log"),
        ("bystander", "1"),
        ("tracked.log", "1"),
    ];
    let scratch = Scratch::with(&files).committed();
    scratch.write("bystander", "2");
    let mut writes = vec![
        write(&scratch, "run", Some(Version::new(Mode::File(0o755), "x"))),
        write(&scratch, "link", Some(Version::new(Mode::Link, "run"))),
        write(&scratch, "new/name", file("moved")),
        Write { path: RelPath::from_bytes(b"caf\xe9").unwrap(), old: None, new: file("odd") },
    ];
    writes.extend(["old", "swap", "d/only"].map(|name| write(&scratch, name, None)));
    writes.extend(
        ["*", ":(top)x", "-n", "a\n\"b", "new.log", "tracked.log", "swap/in", "d"]
            .map(|name| write(&scratch, name, file("odd"))),
    );
    writes.extend((0..400).map(|number| write(&scratch, &format!("many/{number}"), file(number.to_string()))));
    commit(&scratch.project, writes, Uncommitted::Refuse).unwrap();
    assert_eq!(scratch.git(&["status", "--porcelain", "--ignored"]), " M bystander\n!! new.log\n");
    assert!(matches!(edit(&scratch, "new.log", "more", Uncommitted::Include), Err(CommitError::Ignored(_))));
}

#[test]
fn line_endings_and_clean_filters_are_converted_as_git_would() {
    let scratch = Scratch::with(&[(".gitattributes", "*.up filter=up\n")]).committed();
    script(&scratch, "upper", "tr a-z A-Z");
    scratch.git(&["config", "core.autocrlf", "true"]);
    scratch.git(&["config", "filter.up.clean", "./upper"]);
    scratch.write("sub/f.up", "a\r\nb\r\n");
    scratch.git(&["add", "."]);
    scratch.git(&["commit", "-qm", "more"]);
    scratch.write("sub/f.up", "mine\r\nb\r\n");
    edit(&scratch, "sub/f.up", "mine\r\nnew\r\n", Uncommitted::LeaveOut).unwrap();
    assert_eq!(
        (scratch.git(&["show", "HEAD:sub/f.up"]), status(&scratch)),
        ("A\nNEW\n".into(), " M sub/f.up\n".into())
    );
}

#[test]
fn the_first_commit_and_a_linked_work_tree_work() {
    let scratch = Scratch::with(&[("staged", "1")]).committed();
    let beside = scratch.project.root.with_file_name("linked");
    scratch.git(&["worktree", "add", "-q", beside.to_str().unwrap()]);
    let linked = Project::find(&beside, &scratch.project.data, &scratch.project.cache).unwrap();
    commit(&linked, vec![write(&scratch, "staged", file("2"))], Uncommitted::Refuse).unwrap();
    assert_eq!(scratch.git(&["show", "linked:staged", "main:staged"]), "21");
    assert_eq!(scratch.git(&["-C", "../linked", "status", "--porcelain"]), "");

    scratch.git(&["update-ref", "-d", "HEAD"]);
    edit(&scratch, "first", "x", Uncommitted::LeaveOut).unwrap();
    assert_eq!(
        (scratch.git(&["ls-tree", "--name-only", "HEAD"]), status(&scratch)),
        ("first\n".into(), "A  staged\n".into())
    );
}

#[test]
fn a_failing_hook_is_quoted_and_leaves_the_index_alone() {
    let scratch = Scratch::with(&[("f", "1")]).committed();
    script(&scratch, ".git/hooks/pre-commit", "cat; echo \"no $(git diff --cached --name-only)\"; exit 1");
    let index = fs::read(scratch.at(".git/index")).unwrap();
    let error = edit(&scratch, "f", "2", Uncommitted::LeaveOut).unwrap_err();
    assert!(format!("{error:#}").ends_with("no f"), "{error:#}");
    assert_eq!((fs::read(scratch.at(".git/index")).unwrap(), scratch.read("f")), (index, "2".into()));
}

#[test]
fn the_index_follows_what_a_hook_adds() {
    let scratch = Scratch::with(&[("f", "1")]).committed();
    script(&scratch, ".git/hooks/pre-commit", "echo formatted | tee f > extra; git add f extra");
    edit(&scratch, "f", "2", Uncommitted::LeaveOut).unwrap();
    assert_eq!(status(&scratch), "");
}

#[test]
fn each_refusal_says_why() {
    let refusal = |scratch: &Scratch| edit(scratch, "f", "2", Uncommitted::LeaveOut).unwrap_err().to_string();
    let scratch = Scratch::with(&[("f", "1")]);
    assert!(refusal(&scratch).contains("git init"));
    let scratch = scratch.committed();
    scratch.git(&["config", "user.name", ""]);
    assert!(refusal(&scratch).contains("user.name"));
    scratch.write(".git/MERGE_HEAD", "");
    assert!(refusal(&scratch).contains("a merge is in progress"));
}

#[test]
fn every_form_of_repository_takes_a_commit() {
    each_form(|form, scratch| {
        let writes = vec![write(scratch, "dist/kept", None), write(scratch, "dist/new", file("3\n"))];
        commit(&scratch.project, writes, Uncommitted::Refuse).unwrap_or_else(|error| panic!("{form}: {error:#}"));
        assert_eq!(scratch.git(&["ls-tree", "-r", "--name-only", "HEAD"]), "away/far\ndist/new\n", "{form}");
        assert_eq!(status(scratch), "", "{form}");
    });
}

#[test]
fn message_hooks_have_their_say_and_signing_follows_the_settings() {
    let scratch = Scratch::with(&[("f", "1")]).committed();
    script(&scratch, ".git/hooks/prepare-commit-msg", "printf '\\nSource: %s\\n' \"$2\" >> \"$1\"");
    script(&scratch, ".git/hooks/commit-msg", "echo \"Files: $(git diff --cached --name-only)\" >> \"$1\"");
    let signature = "echo '-----BEGIN PGP SIGNATURE-----'; echo '-----END PGP SIGNATURE-----'";
    script(&scratch, "../sign", &format!("cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; {signature}"));
    scratch.git(&["config", "gpg.program", scratch.at("../sign").to_str().unwrap()]);
    scratch.git(&["config", "commit.gpgSign", "yes"]);
    edit(&scratch, "f", "2", Uncommitted::LeaveOut).unwrap();
    let commit = scratch.git(&["cat-file", "commit", "HEAD"]);
    assert!(commit.contains("\ngpgsig ") && commit.ends_with("$(now)\n\nSource: message\nFiles: f\n"), "{commit}");
}

#[test]
fn a_commit_that_arrives_meanwhile_is_never_reverted() {
    let scratch = Scratch::with(&[("f", "1"), ("other", "1")]).committed();
    let plan = apply(&scratch.project, vec![write(&scratch, "f", file("2"))], Uncommitted::Refuse).unwrap();
    // Signing comes after HEAD is read and before it is moved.
    let rival = "[ -e ../raced ] || { touch ../raced; echo 2 > other; git commit -q --no-gpg-sign -m rival other; }";
    script(&scratch, "../sign", &format!("cat > /dev/null; {rival}; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo x"));
    scratch.git(&["config", "gpg.program", scratch.at("../sign").to_str().unwrap()]);
    scratch.git(&["config", "commit.gpgSign", "yes"]);
    finish(&scratch.project, plan).unwrap();
    assert_eq!(scratch.git(&["log", "-2", "--format=", "--name-only"]), "f\nother\n");
    assert_eq!(status(&scratch), "");

    let plan = apply(&scratch.project, vec![write(&scratch, "f", file("3"))], Uncommitted::Refuse).unwrap();
    assert!(shell(&scratch, "echo theirs > f && git commit -q --no-gpg-sign -am theirs"));
    assert!(finish(&scratch.project, plan).unwrap_err().to_string().contains("another commit has changed f"));
    assert_eq!(scratch.git(&["show", "HEAD:f"]), "theirs\n");
}

#[test]
fn an_interrupted_commit_is_finished_unless_the_user_has_moved_on() {
    let locked = "mv .git/index .git/galley-index && ln .git/galley-index .git/index.lock && mv ../index .git";
    let back = format!("git update-ref HEAD HEAD~ && {locked}");
    for (crash, is_finished, head, left) in [
        (locked, true, "2", ""),
        (back.as_str(), true, "2", ""),
        (format!("{back} && printf mine > f").as_str(), false, "1", " M f\n"),
        ("mv ../index .git && printf mine > f && git add f", true, "2", "M  f\n"),
        ("mv ../index .git && git commit -qm reverse", true, "1", " M f\n"),
    ] {
        let scratch = Scratch::with(&[("f", "1")]).committed();
        fs::copy(scratch.at(".git/index"), scratch.at("../index")).unwrap();
        let project = &scratch.project;
        let mut plan = apply(project, vec![write(&scratch, "f", file("2"))], Uncommitted::Refuse).unwrap();
        let lock = ApplyLock::for_test(project);
        let (_, mut record) = plan.commit(project, &lock, &[CommitMessage::by_user("a")], None, RefHook::Run).unwrap();
        assert!(CommitRecord::interrupted(project, &lock).is_empty());
        assert!(shell(&scratch, crash), "{crash}");
        let recovered = PendingCommit::recover(project, &mut record).unwrap();
        assert_eq!(matches!(recovered.unwrap(), Recovered::Finished(_)), is_finished, "{crash}");
        assert_eq!((scratch.git(&["show", "HEAD:f"]), status(&scratch)), (head.into(), left.into()), "{crash}");
        assert!(!scratch.at(".git/index.lock").exists(), "{crash}");
    }
}

#[test]
fn a_stand_in_is_never_committed() {
    let scratch = Scratch::with(&[("f", "1")]).committed();
    let text = format!("key = galley_stand_in_{}\n", "0".repeat(16));
    assert!(edit(&scratch, "f", &text, Uncommitted::Include).unwrap_err().to_string().contains("f holds a stand-in"));
    let mut plan = apply(&scratch.project, vec![write(&scratch, "f", file("2"))], Uncommitted::Refuse).unwrap();
    assert!(plan.add_earlier(Layer::from([(path("f"), file(text))]), Filters::OnHost).is_err());
}

#[test]
fn a_trailer_joins_those_that_a_message_has() {
    for (text, gap) in [("fix: a", "\n\n"), ("a\n\nWhy it is: so.", "\n\n"), ("a\n\nSigned-off-by: Ann", "\n")] {
        let mut message = CommitMessage::by_user(format!("{text}\n"));
        message.add_trailer("Key: value");
        assert_eq!(message.text, format!("{text}{gap}Key: value"));
    }
}
