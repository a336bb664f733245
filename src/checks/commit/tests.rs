use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::draft::apply::Turn;
use crate::repo::Mode;
use crate::testing::{Scratch, file, numbered, path};

fn write(scratch: &Scratch, name: &str, new: Option<Version>) -> Write {
    Write { path: path(name), old: scratch.project.read(&path(name)).unwrap(), new }
}

fn commit(project: &Project, writes: Vec<Write>, mine: Mine) -> Result<String, CommitError> {
    let plan = plan_commit(project, &writes, mine)?;
    Turn::take(project)?.apply("test", None, writes)?;
    Ok(plan.commit("fix: `it` $(now)", &mut |_| {})?)
}

fn edit(scratch: &Scratch, name: &str, text: &str, mine: Mine) -> Result<String, CommitError> {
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
    let (staged, unstaged, accepted) = ((2, "staged"), (5, "unstaged"), (6, "accepted"));
    scratch.write("f", numbered(9, &[staged]));
    scratch.write("other", "2");
    scratch.git(&["add", "."]);
    scratch.write("f", numbered(9, &[staged, unstaged]));
    let sha = edit(&scratch, "f", &numbered(9, &[staged, unstaged, accepted]), Mine::Merge).unwrap();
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
    for (name, text, mine) in
        [("f", "mine\nB\n", Mine::Refuse), ("f", "MINE\nb\n", Mine::Merge), ("untracked", "mine\nB\n", Mine::Merge)]
    {
        assert!(
            matches!(edit(&scratch, name, text, mine), Err(CommitError::Uncommitted(paths)) if paths == [path(name)])
        );
    }
    edit(&scratch, "f", "mine\nB\n", Mine::Include).unwrap();
    assert_eq!((scratch.git(&["show", "HEAD:f"]), status(&scratch)), ("mine\nB\n".into(), "?? untracked\n".into()));
}

#[test]
fn links_modes_renames_odd_names_and_ignored_files_are_committed() {
    let files =
        [("run", "x"), ("old", "moved"), ("swap", "y"), ("d/only", "z"), (".gitignore", "*.log"), ("bystander", "1")];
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
        ["*", ":(top)x", "-n", "a\n\"b", "kept.log", "swap/in", "d"].map(|name| write(&scratch, name, file("odd"))),
    );
    writes.extend((0..400).map(|number| write(&scratch, &format!("many/{number}"), file(number.to_string()))));
    commit(&scratch.project, writes, Mine::Refuse).unwrap();
    assert_eq!(scratch.git(&["status", "--porcelain", "--ignored"]), " M bystander\n");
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
    edit(&scratch, "sub/f.up", "mine\r\nnew\r\n", Mine::Merge).unwrap();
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
    commit(&linked, vec![write(&scratch, "staged", file("2"))], Mine::Refuse).unwrap();
    assert_eq!(scratch.git(&["show", "linked:staged", "main:staged"]), "21");
    assert_eq!(scratch.git(&["-C", "../linked", "status", "--porcelain"]), "");

    scratch.git(&["update-ref", "-d", "HEAD"]);
    edit(&scratch, "first", "x", Mine::Merge).unwrap();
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
    let error = edit(&scratch, "f", "2", Mine::Merge).unwrap_err();
    assert!(format!("{error:#}").ends_with("no f"), "{error:#}");
    assert_eq!((fs::read(scratch.at(".git/index")).unwrap(), scratch.read("f")), (index, "2".into()));
}

#[test]
fn the_index_follows_what_a_hook_adds() {
    let scratch = Scratch::with(&[("f", "1")]).committed();
    script(&scratch, ".git/hooks/pre-commit", "echo formatted | tee f > extra; git add f extra");
    edit(&scratch, "f", "2", Mine::Merge).unwrap();
    assert_eq!(status(&scratch), "");
}

#[test]
fn each_refusal_says_why() {
    let refusal = |scratch: &Scratch| edit(scratch, "f", "2", Mine::Merge).unwrap_err().to_string();
    let scratch = Scratch::with(&[("f", "1")]);
    assert!(refusal(&scratch).contains("git init"));
    let scratch = scratch.committed();
    scratch.git(&["config", "user.name", ""]);
    assert!(refusal(&scratch).contains("user.name"));
    scratch.write(".git/MERGE_HEAD", "");
    assert!(refusal(&scratch).contains("a merge is in progress"));
}
