//! Choosing a back end, and what the stage says about a project.

use std::time::SystemTime;

use super::*;
use crate::config::ConfinementChoice;
use crate::error::ErrorCode;

fn refuses_confinement_but_runs(scratch: &Scratch, options: &StageOptions) {
    let found = probe(&scratch.project, options);
    assert!(!found.confined && found.gaps.len() == 1, "{found:?}");
    let mut stage = Stage::open(&scratch.project, StageRole::Agent, options).unwrap();
    let refusal = stage.run(&Command::shell("true", PATIENCE), &CancellationToken::new(), &mut |_| {}).unwrap_err();
    assert_eq!(ErrorCode::of(&refusal), ErrorCode::SandboxUnavailable);
    assert_eq!(run_unconfined(&mut stage, "echo x > a").changes(), ["a: none -> x"]);
    assert!(!scratch.at("a").exists());
}

#[test]
fn without_confinement_commands_still_run_on_a_stage_but_never_as_confined() {
    let scratch = Scratch::with(&[]);
    let mut options = options(&scratch, StageChoice::Auto);
    options.settings.sandbox.confinement = ConfinementChoice::None;
    refuses_confinement_but_runs(&scratch, &options);
}

#[cfg(target_os = "linux")]
#[test]
fn a_kernel_without_landlock_is_never_passed_off_as_confining() {
    let scratch = Scratch::with(&[]);
    system::NEWEST_LANDLOCK.set(0);
    refuses_confinement_but_runs(&scratch, &options(&scratch, StageChoice::Copy));
}

#[cfg(target_os = "linux")]
#[test]
fn each_older_landlock_runs_commands_and_admits_more_gaps() {
    let scratch = Scratch::with(&[]);
    let mut counts = Vec::new();
    for version in [1, 2, 3, 6].into_iter().filter(|_| is_available(StageChoice::Copy)) {
        system::NEWEST_LANDLOCK.set(version);
        let ran = run(&mut open(&scratch, StageChoice::Copy, StageRole::Agent), &Layer::new(), "echo 1 > a");
        assert_eq!(ran.changes(), ["a: none -> 1"]);
        counts.push(probe(&scratch.project, &options(&scratch, StageChoice::Copy)).gaps.len());
    }
    assert!(
        counts.is_sorted_by(|older, newer| older >= newer) && counts.first().is_none_or(|gaps| *gaps == 3),
        "{counts:?}"
    );
}

#[test]
fn choices_that_contradict_each_other_give_no_stage() {
    let scratch = Scratch::with(&[]);
    let mut options = options(&scratch, StageChoice::Copy);
    options.settings.sandbox.confinement = ConfinementChoice::Bwrap;
    assert_eq!(probe(&scratch.project, &options).stage, "none");
    assert!(
        Stage::open(&scratch.project, StageRole::Agent, &options)
            .is_err_and(|error| ErrorCode::of(&error) == ErrorCode::SandboxUnavailable)
    );
}

#[test]
fn a_tree_with_a_foreign_owner_gets_the_copy() {
    let mut scratch = Scratch::with(&[("shared/a", "1")]);
    if let Some(root) = std::env::var_os(PART) {
        scratch.project = Project::find(root.as_ref(), &scratch.at("data"), &scratch.at("cache")).unwrap();
        assert_eq!(probe(&scratch.project, &options(&scratch, StageChoice::Auto)).stage, "copy");
        let forced = probe(&scratch.project, &options(&scratch, StageChoice::Overlay));
        assert!(forced.stage == "none" && forced.gaps[0].contains("shared belongs to another"), "{forced:?}");
        let ran = run_unconfined(&mut open(&scratch, StageChoice::Auto, StageRole::Agent), "echo 2 > shared/b");
        return assert_eq!(ran.changes(), ["shared/b: none -> 2"]);
    }
    if !nix::unistd::geteuid().is_root() {
        return say_not_run("only root can give a folder to another group");
    }
    for (name, group) in [("..", NOBODY), ("", NOBODY), ("shared/a", NOBODY), ("shared", 0)] {
        std::os::unix::fs::chown(scratch.at(name), Some(NOBODY), Some(group)).unwrap();
    }
    assert_passes(as_nobody(&mut again(&scratch.project.root)));
}

#[test]
fn an_editable_install_outside_the_project_is_redirected_or_reported() {
    let scratch = Scratch::with(&[("src/a.py", "")]);
    let root = scratch.project.root.display();
    let site = "../env/lib/python3/site-packages";
    scratch.write(&format!("{site}/plain.pth"), format!("{root}/src\n"));
    let environment = format!("VIRTUAL_ENV={}", scratch.at("../env").canonicalize().unwrap().display());
    let mut stage = open_with(&scratch, StageChoice::Copy, |sandbox| sandbox.env = vec![environment]);
    let ran = run_unconfined(&mut stage, "test ${PYTHONPATH%%:*} -ef src");
    assert_eq!((ran.exit, stage.caveat()), (Exit::Code(0), None));
    scratch.write(&format!("{site}/__editable___a_finder.py"), format!("MAPPING = {{'a': '{root}/src/a'}}\n"));
    run_unconfined(&mut stage, "true");
    assert!(stage.caveat().unwrap().contains("__editable___a_finder.py"));
}

#[test]
fn only_stages_that_are_old_and_free_are_removed() {
    let scratch = Scratch::with(&[]);
    let claim = |role| StageFolder::claim(&scratch.project, role, BackendKind::Mirror, "session").unwrap();
    let held = claim(StageRole::Agent);
    let [recent, old] = [StageRole::Check, StageRole::User].map(|role| claim(role).to_path_buf());
    for stage in [&*held, &old] {
        file_ops::set_modified(&stage.join("lock"), SystemTime::now() - Duration::from_secs(8 * 24 * 3600)).unwrap();
    }
    folder::remove_expired(scratch.project.cache.parent().unwrap());
    assert_eq!([held.exists(), recent.exists(), old.exists()], [true, true, false]);
}

#[test]
fn changed_manifests_name_their_install_command() {
    let files =
        ["web/pnpm-lock.yaml", "web/ui/package.json", "my app/package.json", "requirements.txt", ".venv/bin/pip"];
    let scratch = Scratch::with(&files.map(|name| (name, "")));
    for (changed, expected) in [
        ("web/ui/package.json", Some("(cd ./web && pnpm install)")),
        ("my app/package.json", Some("(cd './my app' && npm install)")),
        ("requirements.txt", Some(".venv/bin/pip install -r requirements.txt")),
        ("deleted/package.json", None),
        ("src/main.rs", None),
    ] {
        assert_eq!(install_command(&[path(changed)], &scratch.project).as_deref(), expected);
    }
}

#[test]
fn stages_keep_the_folder_names_that_stored_ones_have() {
    let scratch = Scratch::with(&[]);
    for (role, kind, expected) in [
        (StageRole::Agent, BackendKind::Overlay, "agent-overlay-1"),
        (StageRole::Check, BackendKind::Mirror, "check-copy-1"),
        (StageRole::User, BackendKind::Mirror, "user-copy-1"),
        (StageRole::UnconfinedHook, BackendKind::Overlay, "outside-overlay-1"),
    ] {
        assert!(StageFolder::claim(&scratch.project, role, kind, "session").unwrap().ends_with(expected));
    }
}
