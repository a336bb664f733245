//! Renaming a folder of the user's works as it does in their tree.

use super::*;

on_both_stages!(
    any_program_can_rename_a_folder,
    an_ordinary_user_can_rename_a_folder,
    a_renamed_folder_keeps_its_modes_times_links_and_drafted_files,
    a_rename_that_must_fail_gives_the_usual_error_and_changes_nothing,
    renaming_a_folder_never_uncovers_a_hidden_file,
);

fn any_program_can_rename_a_folder(choice: StageChoice) {
    let scratch = Scratch::with(&[("pkg/old/a", "1"), ("pkg/old/sub/b", "2")]).committed();
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let moved = ["new/a: none -> 1", "new/sub/b: none -> 2", "pkg/old/a: 1 -> none", "pkg/old/sub/b: 2 -> none"];
    for line in [
        "perl -e 'rename q(pkg/old/), q(new)'",
        "cd pkg; perl -e 'rename q(old), q(../new)'",
        "mkdir new; ln -s $PWD/pkg link; perl -e 'rename qq($ENV{PWD}/link/old), q(new)'; rm link",
        "git mv pkg/old new",
    ] {
        assert_eq!(run(&mut stage, &Layer::new(), line).changes(), moved, "{line}");
    }
    assert_eq!(run_unconfined(&mut stage, "perl -e 'rename q(pkg/old), q(new)'").changes(), moved);
    assert_eq!(scratch.read("pkg/old/sub/b"), "2");
}

fn an_ordinary_user_can_rename_a_folder(choice: StageChoice) {
    if nix::unistd::geteuid().is_root() {
        return assert_passes(as_nobody(&mut again("user")));
    }
    let scratch = Scratch::with(&[("d/sub/a", "1")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let line = "chmod 555 d/sub; perl -e 'rename q(d), q(e) or die'; chmod 755 e/sub";
    assert_eq!(run(&mut stage, &Layer::new(), line).changes(), ["d/sub/a: 1 -> none", "e/sub/a: none -> 1"]);
    assert_eq!(run_unconfined(&mut stage, line).changes(), ["d/sub/a: 1 -> none", "e/sub/a: none -> 1"]);
}

fn a_renamed_folder_keeps_its_modes_times_links_and_drafted_files(choice: StageChoice) {
    let scratch = Scratch::with(&[("d/a", "1"), ("d/gone", "2"), ("d/sub/b", "3")]);
    std::os::unix::fs::symlink("sub", scratch.at("d/link")).unwrap();
    let line =
        "list() { (cd $1; ls -lR | grep -v '^total\\|^d'; ls -ld sub | cut -c-10); }; chmod 750 d/sub; before=$(list d)
        perl -e 'rename q(d), q(e) or die'; test \"$before\" = \"$(list e)\" && ls -A . e | xargs";
    let drafted = layer(&[("d/gone", None), ("d/new", Some("4"))]);
    assert_eq!(run(&mut open(&scratch, choice, StageRole::Agent), &drafted, line).output, ".: e e: a link new sub\n");
}

fn a_rename_that_must_fail_gives_the_usual_error_and_changes_nothing(choice: StageChoice) {
    let scratch = Scratch::with(&[("d/sub/a", "1"), ("full/b", "2"), ("file", "3")]);
    let line = "perl -e 'rename q(d), $_ or print 0 + $!, q( ) for qw(full file d/sub/in no/such)'; ls -A | xargs";
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), line);
    let errors = [libc::ENOTEMPTY, libc::ENOTDIR, libc::EINVAL, libc::ENOENT].map(|error| error.to_string());
    assert_eq!((ran.changes().len(), ran.output), (0, format!("{} d file full\n", errors.join(" "))));
}

fn renaming_a_folder_never_uncovers_a_hidden_file(choice: StageChoice) {
    let scratch = Scratch::with(&[("d/private", "mine"), ("d/a", "1"), ("e/private/b", "mine")]);
    let mut stage =
        open_with(&scratch, choice, |sandbox| sandbox.hidden = vec!["d/private".into(), "e/private".into()]);
    let line = "perl -e 'rename q(e/private), q(out); rename $_, qq($_.new) for qw(d e)'; grep -rs mine .; ls -A";
    let ran = run(&mut stage, &Layer::new(), line);
    assert!(!ran.output.contains("mine") && !ran.output.contains(".galley"), "{}", ran.output);
    assert!(!ran.changes().concat().contains("mine"), "{:?}", ran.changes());
}

#[test]
#[cfg(target_os = "linux")]
fn two_folders_can_be_exchanged_on_the_overlay() {
    if !is_available(StageChoice::Overlay) {
        return;
    }
    let scratch = Scratch::with(&[("d/a", "1"), ("e/b", "2")]);
    let arguments =
        format!("{}, {at}, $d, {at}, $e, {}", libc::SYS_renameat2, libc::RENAME_EXCHANGE, at = libc::AT_FDCWD);
    let line = format!("perl -e '($d, $e) = qw(d e); syscall({arguments})'");
    let ran = run(&mut open(&scratch, StageChoice::Overlay, StageRole::Agent), &Layer::new(), &line);
    assert_eq!(ran.changes(), ["d/a: 1 -> none", "d/b: none -> 2", "e/a: none -> 1", "e/b: 2 -> none"]);
}
