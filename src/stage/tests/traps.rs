//! Showing and collecting, and the ways in which a stage could answer for the wrong content.

use super::*;
use crate::repo::Mode;

on_both_stages!(
    an_editable_install_made_by_pip_imports_the_draft,
    a_rejected_folder_gives_way_to_the_file_it_replaced,
    a_command_sees_the_layer_at_the_projects_own_path_and_leaves_the_tree_alone,
    a_rejected_file_gets_a_new_time_so_make_builds_again,
    a_commands_own_rejected_change_gets_a_new_time_too,
    a_file_that_was_only_touched_does_not_hide_a_later_save,
    a_folder_can_be_moved_or_made_again,
    modes_and_links_are_collected,
    what_git_does_to_its_folder_lasts_for_one_command,
    a_new_ignore_file_counts_for_the_command_that_wrote_it,
    a_save_during_a_command_is_never_reverted,
    a_command_has_no_input_a_deadline_and_no_survivors,
    several_stages_are_in_use_at_once,
    a_check_never_answers_with_a_build_of_other_lines,
    the_projects_path_means_the_stage_in_arguments_output_and_files,
    a_build_product_becomes_a_change_once_it_is_not_ignored,
    hidden_files_make_no_hunk_and_leave_git_clean,
    only_an_open_command_or_a_setting_gets_real_secrets,
    git_works_in_a_linked_work_tree,
    an_install_outside_the_sandbox_stays_on_the_stage,
    a_computed_path_leads_an_unconfined_command_to_the_stage,
    a_tools_folder_is_there_or_is_named,
);

fn a_command_sees_the_layer_at_the_projects_own_path_and_leaves_the_tree_alone(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "user"), ("gone/only", "x"), ("b", "bee")]);
    let shown = layer(&[("a", Some("draft")), ("gone/only", None), ("new/c", Some("sea"))]);
    let ran = run(
        &mut open(&scratch, choice, StageRole::Agent),
        &shown,
        "pwd; cat a; echo; find . -mindepth 1 | sort | xargs; sed -i s/draft/sed/ a; mv b moved; rm -r new",
    );
    assert_eq!(ran.output, format!("{}\ndraft\n./a ./b ./new ./new/c\n", scratch.project.root.display()));
    assert_eq!(ran.changes(), ["a: draft -> sed", "b: bee -> none", "moved: none -> bee", "new/c: sea -> none"]);
    assert_eq!((scratch.read("a"), scratch.read("b")), ("user".into(), "bee".into()));
}

fn a_rejected_file_gets_a_new_time_so_make_builds_again(choice: StageChoice) {
    let scratch = Scratch::with(&[
        ("Makefile", "out: in\n\t@cp in out; echo built\n"),
        ("in", "user\n"),
        (".gitignore", "out\n"),
    ]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let drafted = layer(&[("in", Some("draft\n"))]);
    assert_eq!(run(&mut stage, &drafted, "make -s; cat out").output, "built\ndraft\n");
    let again = run(&mut stage, &drafted, "make -s; cat out");
    assert_eq!(
        (again.output.as_str(), again.collected.build_outputs),
        ("draft\n", vec![path("out")]),
        "the build stays warm"
    );
    assert_eq!(stage.read_ignored(&path("out")).unwrap().unwrap().bytes(), b"draft\n");
    assert_eq!(run(&mut stage, &Layer::new(), "make -s; cat out").output, "built\nuser\n");

    run(&mut stage, &drafted, "make -s");
    drop(stage);
    assert_eq!(
        run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), "make -s; cat out").output,
        "built\nuser\n",
        "in the next session too"
    );
}

fn a_commands_own_rejected_change_gets_a_new_time_too(choice: StageChoice) {
    let scratch = Scratch::with(&[("Makefile", "out: in\n\t@cp in out\n"), ("in", "user\n"), (".gitignore", "out\n")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    run(&mut stage, &Layer::new(), "echo sed > in; make -s");
    assert_eq!(run(&mut stage, &Layer::new(), "make -s; cat out").output, "user\n");
}

fn a_file_that_was_only_touched_does_not_hide_a_later_save(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "1"), ("b", "1"), ("local.cfg", "1"), (".gitignore", "*.cfg\n")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    assert_eq!(run(&mut stage, &layer(&[("b", Some("draft"))]), "touch a local.cfg; sleep 0.02").changes(), [""; 0]);
    run(&mut stage, &Layer::new(), "true");
    for name in ["a", "b", "local.cfg"] {
        scratch.write(name, "2");
    }
    assert_eq!(run(&mut stage, &Layer::new(), "cat a b local.cfg").output, "222");
}

fn a_folder_can_be_moved_or_made_again(choice: StageChoice) {
    let scratch =
        Scratch::with(&[("d/a", "1"), ("d/sub/b", "2"), ("e/c", "3"), ("e/same", "4"), ("f", "5"), ("g/h", "6")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run(
        &mut stage,
        &Layer::new(),
        "mv d moved; rm -r e f g; mkdir e f; printf 4 > e/same; echo 7 > f/in; echo 8 > g",
    );
    assert_eq!(
        ran.changes(),
        [
            "d/a: 1 -> none",
            "d/sub/b: 2 -> none",
            "e/c: 3 -> none",
            "f: 5 -> none",
            "f/in: none -> 7",
            "g: none -> 8",
            "g/h: 6 -> none",
            "moved/a: none -> 1",
            "moved/sub/b: none -> 2"
        ]
    );
    let proposed: Layer =
        ran.collected.proposals.into_iter().map(|change| (change.write.path, change.write.new)).collect();
    let list = "find . -mindepth 1 | sort | xargs";
    assert_eq!(
        run(&mut stage, &proposed, list).output,
        "./e ./e/same ./f ./f/in ./g ./moved ./moved/a ./moved/sub ./moved/sub/b\n"
    );
    assert_eq!(
        run(&mut stage, &Layer::new(), list).output,
        "./d ./d/a ./d/sub ./d/sub/b ./e ./e/c ./e/same ./f ./g ./g/h\n"
    );
}

fn modes_and_links_are_collected(choice: StageChoice) {
    let scratch = Scratch::with(&[("run", "x")]);
    let ran =
        run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), "chmod 755 run; ln -s run link; mkfifo pipe");
    let modes: Vec<Mode> =
        ran.collected.proposals.iter().map(|change| change.write.new.as_ref().unwrap().mode).collect();
    assert_eq!(modes, [Mode::Link, Mode::File(0o755)]);
}

fn what_git_does_to_its_folder_lasts_for_one_command(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "1")]).committed();
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run(&mut stage, &Layer::new(), "git commit -q --allow-empty -m more && git rev-list --count HEAD");
    assert_eq!((ran.output.as_str(), ran.changes().len()), ("2\n", 0));
    assert_eq!(run(&mut stage, &Layer::new(), "git rev-list --count HEAD").output, "1\n");
}

fn a_new_ignore_file_counts_for_the_command_that_wrote_it(choice: StageChoice) {
    let scratch = Scratch::with(&[]);
    let ran = run(
        &mut open(&scratch, choice, StageRole::Agent),
        &Layer::new(),
        "mkdir -p app/dist; echo dist > app/.gitignore; echo x > app/dist/x",
    );
    assert_eq!(
        (ran.changes(), ran.collected.build_outputs),
        (vec!["app/.gitignore: none -> dist".to_owned()], vec![path("app/dist")])
    );
}

fn a_save_during_a_command_is_never_reverted(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "old\n")]);
    let ran = run_watching(
        &mut open(&scratch, choice, StageRole::Agent),
        &Layer::new(),
        "sed -i s/old/sed/ a; sleep 0.02; echo rewritten; sleep 60",
        |output, cancel| {
            if output.contains("rewritten") {
                scratch.write("a", "saved\n");
                cancel.cancel();
            }
        },
    );
    assert_eq!((ran.exit, ran.collected.proposals[0].raced), (Exit::Cancelled, true));
}

fn a_command_has_no_input_a_deadline_and_no_survivors(choice: StageChoice) {
    let scratch = Scratch::with(&[]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let mark = unique_seconds();
    assert_eq!(
        run(&mut stage, &Layer::new(), &format!("cat; setsid sleep {mark} & nohup sleep {mark} & exit 3")).exit,
        Exit::Code(3)
    );
    let command = Command::shell(&format!("exec >&- 2>&-; sleep {mark}"), Duration::from_millis(50));
    assert_eq!(stage.run(&command, &CancellationToken::new(), &mut |_| {}).unwrap(), Exit::TimedOut { secs: 0 });
    assert!(!is_running(&mark));
}

fn several_stages_are_in_use_at_once(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "user")]);
    let mut first = open(&scratch, choice, StageRole::Agent);
    let mut second = open(&scratch, choice, StageRole::Agent);
    let mut inner = String::new();
    let outer = run_watching(&mut first, &layer(&[("a", Some("first"))]), "cat a; sleep 60", |output, cancel| {
        if output == "first" {
            inner = run(&mut second, &layer(&[("a", Some("second"))]), "cat a").output;
            cancel.cancel();
        }
    });
    assert_eq!((outer.output.as_str(), inner.as_str()), ("first", "second"));
}

fn a_check_never_answers_with_a_build_of_other_lines(choice: StageChoice) {
    let scratch = Scratch::with(&[("Makefile", "out:\n\t@cp in out\n"), ("in", "user"), (".gitignore", "out\n")]);
    let mut stage = open(&scratch, choice, StageRole::Check);
    assert_eq!(run(&mut stage, &layer(&[("in", Some("draft"))]), "make -s; cat out").output, "draft");
    assert_eq!(run(&mut stage, &Layer::new(), "make -s; cat out").output, "user");
}

fn the_projects_path_means_the_stage_in_arguments_output_and_files(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "user")]);
    let root = scratch.project.root.display();
    let line = format!("cat {root}/a; realpath a; pwd > {root}/where");
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &layer(&[("a", Some("draft "))]), &line);
    assert_eq!((ran.changes(), ran.output), (vec![format!("where: none -> {root}")], format!("draft {root}/a\n")));
}

fn a_build_product_becomes_a_change_once_it_is_not_ignored(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "*.o\n"), ("src/a", "")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run(&mut stage, &Layer::new(), "echo 1 > src/a.o; sleep 0.03");
    assert_eq!(ran.collected.build_outputs, [path("src/a.o")]);
    scratch.write(".gitignore", "");
    assert_eq!(run(&mut stage, &Layer::new(), "true").changes(), ["src/a.o: none -> 1"]);
}

fn hidden_files_make_no_hunk_and_leave_git_clean(choice: StageChoice) {
    let scratch = Scratch::with(&[("private/a", "mine"), ("open", "plain")]).committed();
    let mut stage = open_with(&scratch, choice, |sandbox| sandbox.hidden = vec!["private".into()]);
    let ran = run(&mut stage, &Layer::new(), "git status --short; git diff; cat open private/a 2>/dev/null");
    assert_eq!((ran.changes().len(), ran.output.as_str()), (0, "plain"));
    let ran = run(&mut stage, &Layer::new(), "mkdir -p private; echo x > private/a");
    assert!(ran.changes().is_empty(), "{}", ran.output);
    assert_eq!(run_unconfined(&mut stage, "cat private/a; git status --short -uno").output, "mine");
}

fn only_an_open_command_or_a_setting_gets_real_secrets(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "*.env\n"), (".env.test", "KEY=fixture7\n")]).committed();
    scratch.write(".env", "KEY=tulip77\n");
    scratch.write("plain.env", "PORT=1\n");
    let mut stage = open(&scratch, choice, StageRole::Agent);
    for _ in 0..2 {
        let ran = run(&mut stage, &Layer::new(), "git status --short; cat .env.test plain.env .env");
        assert!(ran.output.starts_with("KEY=fixture7\nPORT=1\nKEY=galley_stand_in_"), "{}", ran.output);
        assert!(ran.changes().is_empty());
        assert_eq!(run_unconfined(&mut stage, "cat .env").output, "KEY=tulip77\n");
    }
    let mut allowed = open_with(&scratch, choice, |sandbox| sandbox.writable = vec![".env".into()]);
    assert_eq!(run(&mut allowed, &Layer::new(), "cat .env; echo x > .env").output, "KEY=tulip77\n");
    assert_eq!(scratch.read(".env"), "KEY=tulip77\n");
}

fn git_works_in_a_linked_work_tree(choice: StageChoice) {
    let mut scratch = Scratch::with(&[("a", "1")]).committed();
    let linked = scratch.at("../linked");
    scratch.git(&["worktree", "add", "-q", "-b", "side", linked.to_str().unwrap()]);
    scratch.project = Project::find(&linked, &scratch.at("../data"), &scratch.at("../cache")).unwrap();
    let line = "git status -sb; git commit -qam more; git rev-list --count HEAD";
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &layer(&[("a", Some("22"))]), line);
    assert_eq!(ran.output, "## side\n M a\n2\n");
    assert_eq!(scratch.git(&["rev-list", "--count", "HEAD"]), "1\n");
}

fn an_install_outside_the_sandbox_stays_on_the_stage(choice: StageChoice) {
    let scratch = Scratch::with(&[("node_modules/dep/index.js", "user")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run_unconfined(&mut stage, "printf newer > node_modules/dep/index.js; echo x > made");
    assert_eq!(ran.changes(), ["made: none -> x"]);
    assert_eq!(run(&mut stage, &Layer::new(), "cat node_modules/dep/index.js").output, "newer");
    assert_eq!(scratch.read("node_modules/dep/index.js"), "user");
}

fn an_editable_install_made_by_pip_imports_the_draft(choice: StageChoice) {
    let scratch = Scratch::with(&[
        ("pyproject.toml", "[project]\nname = 'shop'\nversion = '1'\nscripts.shop = 'shop:main'\n"),
        ("shop/__init__.py", "def main(): print('user')"),
    ]);
    let install = "/usr/bin/python3 -m venv --system-site-packages --without-pip .venv &&
        .venv/bin/python -m pip install --no-index --no-build-isolation --no-cache-dir -e .";
    let installed =
        crate::testing::program("sh").args(["-c", install]).current_dir(&scratch.project.root).output().unwrap();
    if !installed.status.success() {
        return say_not_run("the system's Python lacks pip, setuptools or wheel");
    }
    let mut stage = open(&scratch, choice, StageRole::Check);
    let draft = layer(&[("shop/__init__.py", Some("def main(): print('draft')"))]);
    let ran = run(&mut stage, &draft, "source .venv/bin/activate; cd /; shop");
    assert_eq!((ran.output.as_str(), stage.caveat()), ("draft\n", None));
}

fn a_rejected_folder_gives_way_to_the_file_it_replaced(choice: StageChoice) {
    let scratch = Scratch::with(&[("f", "user")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    assert_eq!(run(&mut stage, &Layer::new(), "rm f; mkdir f").changes(), ["f: user -> none"]);
    assert_eq!(run(&mut stage, &Layer::new(), "cat f").output, "user");
}

fn a_computed_path_leads_an_unconfined_command_to_the_stage(choice: StageChoice) {
    if !is_available(StageChoice::Overlay) {
        return;
    }
    let scratch = Scratch::with(&[("a", "user")]).committed();
    let backwards: String = scratch.project.root.to_str().unwrap().chars().rev().collect();
    let line = format!("echo script > $(perl -e 'print scalar reverse q({backwards})')/a; git show HEAD:a");
    let ran = run_unconfined(&mut open(&scratch, choice, StageRole::Agent), &line);
    assert_eq!((ran.changes(), ran.output.as_str()), (vec!["a: user -> script".to_owned()], "user"));
    assert_eq!(scratch.read("a"), "user");
}

fn a_tools_folder_is_there_or_is_named(choice: StageChoice) {
    let scratch =
        Scratch::with(&[(".gitignore", "deps\nPods\n"), ("mix.exs", ""), ("Podfile", ""), ("Cargo.toml", "")]);
    for name in ["deps/plug/a", "Pods/Alamofire/a", "target/debug/app", "__pycache__/a.pyc"] {
        scratch.write(name, "1");
    }
    let mut stage = open(&scratch, choice, StageRole::Check);
    let ran = run(&mut stage, &Layer::new(), "cat deps/plug/a Pods/Alamofire/a target/debug/app 2> /dev/null");
    if choice == StageChoice::Overlay {
        return assert_eq!((ran.output.as_str(), stage.caveat()), ("111", None));
    }
    assert_eq!(ran.output, "11");
    assert_eq!(stage.caveat().unwrap(), "the copy stage lacks the user's target, which a tool built");
    run(&mut stage, &Layer::new(), "mkdir target");
    assert_eq!(stage.caveat(), None, "the tool has built its own");
}

#[test]
fn on_the_copy_a_save_to_other_lines_of_a_committed_file_is_merged() {
    if !is_available(StageChoice::Copy) {
        return;
    }
    let text = |replaced: &[(usize, &str)]| crate::testing::numbered(20, replaced);
    let scratch = Scratch::with(&[("a", &text(&[])), ("b", &text(&[]))]).committed();
    // Git cannot tell what this one held when the command began.
    scratch.write("b", text(&[(9, "uncommitted")]));
    let line = "sed -i 's/^line 2$/sed/' a b; echo rewritten; sleep 60";
    let ran = run_watching(
        &mut open(&scratch, StageChoice::Copy, StageRole::Agent),
        &Layer::new(),
        line,
        |output, cancel| {
            if output.contains("rewritten") {
                for name in ["a", "b"] {
                    scratch.write(name, text(&[(18, "saved")]));
                }
                cancel.cancel();
            }
        },
    );
    let mut draft = crate::draft::Draft::default();
    draft.propose(&scratch.project, ran.collected.proposals).unwrap();
    let [a, b] = ["a", "b"].map(|name| draft.get(&path(name)).unwrap());
    assert_eq!(a.proposed.as_ref().unwrap().bytes(), text(&[(2, "sed"), (18, "saved")]).as_bytes());
    assert_eq!((a.is_conflicted(), b.is_conflicted()), (false, true));
}
