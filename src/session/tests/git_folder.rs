//! What the agent does with git lasts from one command to the next, and comes up for review.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::draft::{CommitFlag, HistoryChange, NoteKind, Obstacle, Progress, RefChangeKind};
use crate::protocol::Outcome;
use crate::repo::git::state::Operation;
use crate::repo::git::tests::{each_form, shell as users_shell};
use crate::testing::server::{Script, shell};

const STAGES: [&str; 2] = ["", "[sandbox]\nstage = \"copy\"\n"];

/// Three commits on `main`, and `topic`, which has two of its own from the second.
fn project() -> Scratch {
    let scratch =
        Scratch::with(&[("a", &numbered(20, &[])), ("b", "one\n"), (".gitignore", "*.log\n.env\n")]).committed();
    let history = "echo two >> b && git commit -qam second && git switch -qc topic &&
        sed -i 's/line 2$/topic/' a && git commit -qam 'topic one' && echo t > t && git add t && git commit -qm 'topic two' &&
        git switch -q main && sed -i 's/line 18/main/' a && git commit -qam third";
    assert!(users_shell(&scratch, history));
    scratch
}

fn after(scratch: Scratch, stage: &str, lines: &[&str]) -> Live {
    let before = users_git_folder(&scratch);
    let live = Live::after_calls(scratch, stage, &lines.iter().map(|line| shell(line)).collect::<Vec<_>>());
    assert_eq!(users_git_folder(&live.scratch), before, "the user's repository has changed");
    live
}

fn users_git_folder(scratch: &Scratch) -> [String; 3] {
    let all_objects = ["cat-file", "--batch-all-objects", "--batch-check"];
    [scratch.git(&["for-each-ref"]), scratch.git(&all_objects), scratch.git(&["ls-files", "--stage"])]
}

/// Each entry and obstacle in a few words.
fn summary(live: &Live) -> Vec<String> {
    let history = live.state.draft.history();
    let describe = |change: &HistoryChange| match change {
        HistoryChange::Ref(change) => {
            format!("{} {:?} -{} +{}", change.name, change.kind, change.before.count, change.after.count)
        }
        HistoryChange::Commit(commit) => {
            let paths: Vec<String> = commit.changes.iter().map(|change| change.path.to_string()).collect();
            format!("{} [{}] for {}", commit.subject(), paths.join(" "), commit.replaces.len())
        }
        HistoryChange::Switch { to, .. } => format!("switch to {}", to.branch.as_deref().unwrap_or("no branch")),
        HistoryChange::Resolution { operation, progress, resolved } => {
            format!("{operation} {progress:?} {}", crate::text::list_names(resolved, 9))
        }
        HistoryChange::KnownFiles(files) => format!("known {}", crate::text::list_names(files.keys(), 9)),
    };
    let entries = history.entries.iter().map(|entry| describe(&entry.change));
    entries.chain(history.obstacles.iter().map(ToString::to_string)).collect()
}

#[track_caller]
fn assert_summary(live: &Live, expected: &[&str]) {
    assert_eq!(summary(live), expected, "{:#?}", live.results());
}

#[test]
fn the_users_own_work_is_committed_in_two_steps() {
    for stage in STAGES {
        let scratch = project();
        assert!(users_shell(&scratch, "echo staged >> b && git add b && echo mine >> a && echo new > c"));
        let lines = [
            "git commit -qm 'staged part'",
            "git add -N c",
            "git status --short",
            "git commit -qam rest",
            "git log -3 --format=%s",
        ];
        let live = after(scratch, stage, &lines);
        assert_summary(&live, &["refs/heads/main Advanced -0 +2", "staged part [b] for 0", "rest [a c] for 0"]);
        assert!(live.results()[2].starts_with(" M a\n A c\n"), "{:?}", live.results());
        assert!(live.results()[4].starts_with("rest\nstaged part\nthird\n"));
        assert_eq!(live.state.draft.changes().len(), 0);
    }
}

#[test]
fn a_stash_and_a_bisection_leave_nothing_to_review() {
    for stage in STAGES {
        let scratch = project();
        assert!(users_shell(
            &scratch,
            "echo kept > b && git stash -q && echo staged >> b && git add b && echo mine >> a"
        ));
        let lines = [
            "git stash -q",
            "git stash list | wc -l; tail -n 1 a",
            "git bisect start HEAD HEAD~2",
            "git bisect run grep -q 'line 18' a | grep -c third",
            "git bisect reset -q || git bisect reset",
            "git stash pop -q --index",
            "git status --short --branch; git stash list | wc -l",
        ];
        let live = after(scratch, stage, &lines);
        let results = live.results();
        assert!(results[1].starts_with("2\nline 20\n") && !results[3].starts_with('0'), "{results:#?}");
        assert!(results[6].starts_with("## main\n M a\nM  b\n1\n"), "{results:#?}");
        assert!(live.state.draft.is_empty() && live.state.dropped.is_empty(), "{:?}", summary(&live));
        assert!(live.state.draft.git_changes().head.is_none() && live.state.draft.git_changes().index.is_empty());
    }
}

#[test]
fn a_rebase_shows_only_what_differs_from_the_old_commits() {
    for stage in STAGES {
        let scratch = project();
        scratch.git(&["switch", "-q", "topic"]);
        let live = after(scratch, stage, &["git rebase -q main", "echo u >> t; git commit -qa --amend -m 'topic 2'"]);
        assert_summary(
            &live,
            &["refs/heads/topic Rewritten -2 +3", "topic one [] for 1", "topic 2 [t] for 1", "known a"],
        );
        let amended = &live.state.draft.history().commits().last().unwrap().changes[0];
        assert_eq!(amended.base.as_ref().unwrap().bytes(), b"t\n");
        assert!(live.state.draft.history().needs_a_person());
    }
}

#[test]
fn a_squash_a_revert_and_a_cherry_pick_are_described() {
    let cases: [(&str, &[&str]); 6] = [
        ("git reset -q --soft HEAD~2 && git commit -qm both", &["refs/heads/main Rewritten -2 +1", "both [] for 2"]),
        ("git revert HEAD", &["refs/heads/main Advanced -0 +1", "Revert \"third\" [a] for 0"]),
        ("git cherry-pick topic", &["refs/heads/main Advanced -0 +1", "topic two [t] for 0"]),
        ("git merge topic", &["refs/heads/main Advanced -0 +3", "Merge branch 'topic' [] for 0", "known a, t"]),
        (
            "git reset -q --hard HEAD~; git branch -qD topic",
            &["refs/heads/main Rewound -1 +0", "refs/heads/topic Deleted -2 +0", "known a"],
        ),
        (
            "git switch -q topic; git tag -am first v1",
            &["refs/tags/v1 Created -0 +0", "switch to refs/heads/topic", "known a, t"],
        ),
    ];
    for (line, expected) in cases {
        assert_summary(&after(project(), "", &[line]), expected);
    }
}

#[test]
fn a_rebase_that_stops_is_named_and_can_go_on_after_a_resume() {
    for stage in STAGES {
        let scratch = project();
        assert!(users_shell(&scratch, "sed -i 's/line 2$/other/' a && git commit -qam fourth && git switch -q topic"));
        let live = after(scratch, stage, &["git rebase main"]);
        assert_eq!(live.state.draft.history().obstacles, [Obstacle::Unfinished(Operation::Rebase)]);
        assert!(live.change("a").notes.iter().any(|note| note.kind == NoteKind::ConflictMarkers));

        // A stage is only a cache.
        let cache = live.scratch.project.cache.clone();
        let mut live = reopened(live, stage);
        crate::stage::remove_folder(&cache).unwrap();
        let resolve = "git status --short; sed -i '/^[<=>]/d' a && git add a && git rebase --continue";
        live.request(Request::Shell(resolve.to_owned())).unwrap();
        assert_summary(&live, &["refs/heads/topic Rewritten -2 +4", "topic one [a] for 1", "topic two [] for 1"]);
        assert!(live.change("a").notes.is_empty());
    }
}

#[test]
fn the_users_own_merge_is_resolved_and_concluded() {
    for (stage, reftable) in STAGES.into_iter().zip(["", "git refs migrate --ref-format=reftable 2> /dev/null;"]) {
        for (operation, begin) in [(Operation::Merge, "merge topic"), (Operation::CherryPick, "cherry-pick topic~")] {
            let scratch = project();
            let conflict = "sed -i 's/line 2$/other/' a && git commit -qam fourth";
            assert!(users_shell(&scratch, &format!("rm -r .git/logs; {reftable} {conflict} && ! git {begin}")));
            let mut live = after(scratch, stage, &["git checkout --ours a && git add a"]);
            assert_summary(&live, &[&format!("{operation} StillUnderWay a")]);
            live.request(Request::Shell("echo more >> a; git commit -qa --no-edit".to_owned())).unwrap();
            let history = live.state.draft.history();
            let HistoryChange::Resolution { progress, .. } = history.entries[0].change else { panic!("{history:?}") };
            assert_eq!(
                (progress, history.commits().count(), &history.obstacles[..]),
                (Progress::Concluded, 1, &[][..])
            );
            // Taking one side whole is shown as a choice.
            let resolution = &history.commits().next().unwrap().changes[0];
            assert_eq!(operation == Operation::Merge, resolution.base.as_ref().unwrap().bytes().contains(&b'<'));
        }
    }
}

#[test]
fn a_task_follows_the_user_until_it_changes_history() {
    for stage in STAGES {
        let scripts = ["echo 1 > c; git add c", "git log -1 --format=%s; git status --short; git commit -qm mine"];
        let scripts = scripts.into_iter().flat_map(|line| [Script::calls(&[shell(line)]), Script::text("Done.")]);
        let mut live = Live::start(project(), stage, scripts.collect());
        live.ask("stage it");
        assert!(users_shell(&live.scratch, "echo three >> b && git commit -qam fourth"));
        assert_eq!(live.ask("commit it"), Outcome::Done);
        assert!(live.results()[1].starts_with("fourth\nA  c\n"), "{:?}", live.results());

        assert!(users_shell(&live.scratch, "echo new > d && git add d && git commit -qm fifth"));
        let users = live.scratch.git(&["rev-parse", "HEAD"]).trim().to_owned();
        live.request(Request::Shell("true".to_owned())).unwrap();
        let stale = Obstacle::Stale { name: "refs/heads/main".to_owned(), commit: Some(users.clone()) };
        assert_eq!(live.state.draft.history().obstacles, [stale]);
        live.request(Request::Shell(format!("git add d && git rebase --autostash {users}"))).unwrap();
        assert_summary(&live, &["refs/heads/main Advanced -0 +1", "mine [c] for 0"]);
    }
}

#[test]
fn what_must_not_be_committed_is_flagged_in_any_commit() {
    let scratch = project();
    scratch.write(".env", "DB_PASSWORD=Zq8vR2mK9xT4wL7p\n");
    scratch.write(".git/hooks/pre-commit", "#!/bin/sh\n");
    std::fs::set_permissions(scratch.at(".git/hooks/pre-commit"), PermissionsExt::from_mode(0o755)).unwrap();
    let token = "printf 'ghp_%s\\n' a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8 > key";
    let lines = [
        &format!("{token}; git add key; git commit -qm add; git rm -q key; git commit -qm remove"),
        "echo x > x.log; git add -f x.log; git commit -qm log",
        "git commit -qnm quick --allow-empty",
        "git add -f .env; git commit -qm env",
    ];
    let live = after(scratch, "", &lines);
    let history = live.state.draft.history();
    let commits: Vec<_> = history.commits().collect();
    let notes = |at: usize| commits[at].notes().map(|(_, kind)| kind.clone()).collect::<Vec<_>>();
    assert_eq!([notes(0), notes(1), notes(2)], [vec![NoteKind::Secret], vec![], vec![NoteKind::Ignored]]);
    assert_eq!([&commits[2].flags[..], &commits[3].flags[..]], [&[][..], &[CommitFlag::SkippedHooks]]);
    assert!(matches!(&history.obstacles[..], [Obstacle::StandIn { .. }]), "{:?}", history.obstacles);
}

#[test]
fn outside_the_sandbox_git_has_the_users_hooks_and_settings() {
    for stage in STAGES {
        for hooks in [".git/hooks", "hooks"] {
            let scratch = project();
            let hook = format!("{hooks}/pre-commit");
            scratch.write(&hook, "#!/bin/sh\necho the users hook\n");
            std::fs::set_permissions(scratch.at(&hook), PermissionsExt::from_mode(0o755)).unwrap();
            scratch.write("shared.ini", "[alias]\nwho = !echo the users alias\n");
            assert!(users_shell(
                &scratch,
                &format!("git config core.hooksPath {hooks}; git config include.path ../shared.ini")
            ));
            let plant =
                format!("sed -i s/users/tasks/ {hook} shared.ini; git config alias.who '!echo the tasks alias'");
            let run = "git who; git commit -q --allow-empty -m x";
            let calls = [shell(&plant), shell(run), ("shell", serde_json::json!({"command": run, "network": true}))];
            let live = Live::after_calls(scratch, &format!("{stage}[policy]\napproval = \"auto\"\n"), &calls);
            let results = live.results();
            assert!(results[0].contains(".git/config"), "{results:#?}");
            assert!(results[1].starts_with("the tasks alias\nthe tasks hook"), "{results:#?}");
            assert!(results[2].starts_with("the users alias\nthe users hook"), "{results:#?}");
        }
    }
}

#[test]
fn a_stopped_or_destructive_command_does_not_spoil_the_folder() {
    for stage in STAGES {
        let lines = [
            "git commit -q --allow-empty -m one; touch .git/index.lock",
            "rm -rf .git",
            "git commit -q --allow-empty -m two",
        ];
        let live = after(project(), stage, &lines);
        assert_summary(&live, &["refs/heads/main Advanced -0 +2", "one [] for 0", "two [] for 0"]);
    }
}

#[test]
fn every_form_of_repository_takes_a_branch_and_a_commit() {
    each_form(|form, scratch| {
        for stage in STAGES {
            let lines = [
                "git switch -qc side",
                "echo more >> dist/kept; git commit -qam more",
                "git status --short; git reflog | wc -l",
            ];
            let model = Calling(move || lines.map(shell).into());
            let mut setup = setup_with_model(scratch, stage, Arc::new(model));
            setup.attended = false;
            let session = crate::session::OneShot::open(setup, Box::new(|_| {}), CancellationToken::new());
            session.propose("do it").unwrap();
            let draft = session.draft();
            let history = draft.history();
            let kinds: Vec<RefChangeKind> = history.refs().map(|change| change.kind).collect();
            assert_eq!((kinds, &history.obstacles[..]), (vec![RefChangeKind::Created], &[][..]), "{form} {stage}");
            let paths: Vec<_> =
                history.commits().flat_map(|commit| &commit.changes).map(|change| &change.path).collect();
            assert_eq!(paths, Vec::from_iter(history.committed_files.keys()), "{form} {stage}");
            assert_eq!((paths.len(), draft.git_changes().objects.len()), (1, 4), "{form} {stage}");
        }
    });
}

#[test]
fn a_shell_in_another_process_hands_its_commits_to_the_open_session() {
    use crate::stage::{Command, Confinement, Stage, StageOptions, StageRole};

    let mut live = after(project(), "", &["git commit -q --allow-empty -m agent"]);
    let config = live.scratch.config("");
    let options = StageOptions { settings: config.settings.clone(), folders: config.inputs.folders.clone() };
    let in_shell = |live: &Live, line: &str| {
        let mut stage = Stage::open(&live.scratch.project, StageRole::User, &options).unwrap();
        stage.show(&live.state.draft.proposed()).unwrap();
        stage.show_git(live.state.draft.git_changes());
        let command = Command {
            confinement: Confinement::Unconfined,
            ..Command::shell(line, std::time::Duration::from_secs(60))
        };
        assert!(stage.run(&command, &CancellationToken::new(), &mut |_| {}).unwrap().is_success());
        stage.collect().unwrap()
    };
    let hand_over = |live: &mut Live, collected, commits: usize| {
        crate::session::workflows::shell::hand_over(&live.scratch.project, &live.state.session, collected).unwrap();
        crate::session::workflows::shell::wake_workbench(&live.scratch.project);
        live.until(|state| state.draft.history().commits().count() == commits);
    };
    let collected = in_shell(&live, "echo x > b; git commit -qam mine");
    hand_over(&mut live, collected, 2);
    assert_summary(&live, &["refs/heads/main Advanced -0 +2", "agent [] for 0", "mine [b] for 0"]);

    let collected = in_shell(&live, "git commit -q --allow-empty -m late");
    live.request(Request::Shell("git commit -q --allow-empty -m meanwhile".to_owned())).unwrap();
    hand_over(&mut live, collected, 4);
    let branches: Vec<&str> = live.state.draft.history().refs().map(|change| &change.name[..15]).collect();
    assert_eq!(branches, ["refs/heads/main", "refs/heads/shel"]);
}

#[test]
fn a_file_that_another_branch_tracks_is_source_although_it_is_ignored() {
    for stage in STAGES {
        let scratch = project();
        let track = "git switch -q topic && echo kept > kept.log && git add -f kept.log && git commit -qm log && git switch -q main";
        assert!(users_shell(&scratch, track));
        let live = after(scratch, stage, &["git switch -q topic", "git status --short"]);
        assert_summary(&live, &["switch to refs/heads/topic", "known a, kept.log, t"]);
        assert!(
            live.results()[1].starts_with("[exit code 0]") && live.state.dropped.is_empty(),
            "{:?}",
            live.results()
        );
    }
}

#[test]
fn a_stash_gives_back_a_secret_and_leaves_a_hidden_file_alone() {
    for stage in STAGES {
        let scratch = Scratch::with(&[(".env", "PORT=1\n"), ("private", "one\n")]).committed();
        scratch.write(".env", "PORT=1\nDB_PASSWORD=Zq8vR2mK9xT4wL7p\n");
        scratch.write("private", "two\n");
        scratch.write("secrets.toml", "api_key = \"Hs7dK2pQ9vB4nM6x\"\n");
        let settings = format!("[sandbox]\nhidden = [\"private\"]\n{}", stage.trim_start_matches("[sandbox]"));
        let live = after(scratch, &settings, &["git stash -qu", "git stash pop -q", "git status --short"]);
        assert!(live.results()[2].starts_with(" M .env\n?? secrets.toml\n["), "{:#?}", live.results());
        assert!(live.state.draft.is_empty(), "{:#?}", live.state.draft.proposed_changes());
    }
}

#[test]
fn shallow_clones_submodules_and_large_files_take_commits() {
    let shallow = "mv .git ../origin && rm -r a b .gitignore && git clone -q --depth 1 file://$PWD/../origin . && name";
    let submodule = "mkdir ../library && (cd ../library && echo l > l && init && commit) &&
        git -c protocol.file.allow=always submodule add -q ../library lib && git commit -qm library";
    let large = "git lfs install --local && git lfs track '*.bin' && echo old > old.bin && commit &&
        git switch -qc newer && echo newer > old.bin && commit && git switch -q main";
    for stage in STAGES {
        for (set_up, line) in
            [(shallow, "true"), (submodule, "true"), (large, "git switch -q newer; echo new > new.bin")]
        {
            let scratch = project();
            assert!(users_shell(&scratch, set_up), "{set_up}");
            let lines = [
                line,
                "echo more >> b; git add -A; git commit -qm more",
                "git status --short; git fsck --no-dangling; cat old.bin",
            ];
            let live = after(scratch, stage, &lines);
            let history = live.state.draft.history();
            let paths: Vec<String> =
                history.commits().flat_map(|commit| &commit.changes).map(|change| change.path.to_string()).collect();
            let is_large = set_up == large;
            assert_eq!(paths, if is_large { &["b", "new.bin"][..] } else { &["b"] }, "{:#?}", live.results());
            assert!(live.results()[2].starts_with(if is_large { "newer\n" } else { "cat: " }), "{:#?}", live.results());
            assert_eq!(
                (live.state.draft.git_changes().large_files.len(), history.obstacles.len()),
                (is_large.into(), 0)
            );
        }
    }
}

#[test]
fn a_history_without_secrets_is_passed_on_even_in_the_middle_of_a_rebase() {
    let work =
        "sed -i 's/line 2$/mine/' a && git commit -qam mine && git tag -am note v1 && echo s > s && git stash -qu";
    let live = after(project(), "", &[work, "git rebase topic; echo staged > new; git add new"]);
    let draft = &live.state.draft;
    assert!(draft.git_changes().changes_operation() && !draft.git_changes().stashed.is_empty());
    let mut passed = crate::draft::Draft::default();
    let event = Event::DraftChanged { delta: draft.delta_from(&passed) };
    let record = crate::protocol::Record { seq: 1, at: jiff::Timestamp::now(), agent: "main".into(), event };
    let mut scrubber =
        crate::journal::EventScrubber::new(crate::journal::Scrubber::without_settings(&live.scratch.project));
    let Event::DraftChanged { delta } = scrubber.record(&record).event else { panic!("the event is left out") };
    passed.apply_delta(&delta);
    assert_eq!(passed.history().obstacles, draft.history().obstacles);
    assert_eq!((passed.git_changes(), passed.history().revision()), (draft.git_changes(), draft.history().revision()));
}

#[test]
fn a_commit_cannot_point_at_one_that_was_made_in_a_submodule() {
    let add = "mkdir ../library && (cd ../library && echo l > l && init && commit) &&
        git -c protocol.file.allow=always submodule add -q ../library lib && git commit -qm library &&
        cd lib && name && echo mine >> l && git commit -qam mine";
    for stage in STAGES {
        let scratch = project();
        assert!(users_shell(&scratch, add));
        let mut live = after(scratch, stage, &["git -C lib log --format=%s", "git commit -qam bump"]);
        assert!(live.results()[0].starts_with("mine\nstart\n[exit code 0]"), "{:?}", live.results());
        assert_summary(&live, &["refs/heads/main Advanced -0 +1", "bump [lib] for 0"]);
        assert_eq!(live.state.dropped, []);

        let inside = "echo more >> lib/l; git -C lib commit -qam more; git commit -qam again";
        live.request(Request::Shell(inside.to_owned())).unwrap();
        assert!(
            matches!(&live.state.draft.history().obstacles[..], [Obstacle::Submodule { .. }]),
            "{:?}",
            summary(&live)
        );
        assert_eq!(live.state.dropped[0].path, "lib/.git");
    }
}

#[test]
fn other_work_trees_keep_their_branches_and_a_new_one_is_no_heap_of_files() {
    for stage in STAGES {
        let scratch = project();
        scratch.git(&["worktree", "add", "-q", "../other", "topic"]);
        let lines = [
            "git worktree prune; git switch topic",
            "git worktree add -q --detach inside",
            "git worktree add -q --detach $TMPDIR/old HEAD~2",
            "git -C $TMPDIR/old log --format=%s",
        ];
        let live = after(scratch, stage, &lines);
        let results = live.results();
        assert!(results[0].contains("another-work-tree") && results[3].starts_with("start\n"), "{results:#?}");
        assert!(live.state.draft.is_empty() && results[1].contains("Put it in $TMPDIR"), "{results:#?}");
    }
}

#[test]
fn a_remote_with_a_relative_path_is_found_from_both_stages() {
    for stage in STAGES {
        let scratch = project();
        assert!(users_shell(&scratch, "git init -q --bare ../remote.git && git remote add origin ../remote.git"));
        let mut live = after(scratch, stage, &["git commit -q --allow-empty -m new"]);
        live.request(Request::Shell("git push -q origin main".to_owned())).unwrap();
        assert!(live.state.draft.history().commits().all(|commit| commit.is_published));
        assert_eq!(live.scratch.git(&["--git-dir=../remote.git", "log", "-1", "--format=%s", "main"]), "new\n");
    }
}

#[test]
fn a_commit_that_a_rebase_drops_is_named_and_its_lines_are_shown() {
    let dropped = |live: &Live| -> Vec<String> {
        live.state.draft.history().dropped_commits.values().flatten().map(|line| line.subject.clone()).collect()
    };
    let scratch = project();
    scratch.git(&["switch", "-q", "topic"]);
    let live = after(scratch, "", &["GIT_SEQUENCE_EDITOR='sed -i 2d' git rebase -qi main"]);
    assert_summary(&live, &["refs/heads/topic Rewritten -2 +2", "topic one [] for 1", "known a"]);
    assert!(dropped(&live) == ["topic two"] && live.change("t").proposed.is_none());

    let scratch = project();
    assert!(users_shell(&scratch, "git cherry-pick topic && git switch -q topic"));
    let live =
        after(scratch, "", &["git rebase -q main; git commit -q --amend --no-edit --author 'B <b@example.invalid>'"]);
    assert_eq!(dropped(&live), [""; 0], "the new base has that change");
    assert_eq!(live.state.draft.history().commits().next().unwrap().flags, [CommitFlag::OtherAuthor]);
}
