use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::config::{Folders, Settings};
use crate::repo::{Layer, Mode};
use crate::stage::*;
use crate::testing::{Scratch, layer, path};

fn open(scratch: &Scratch, purpose: Purpose) -> Stage {
    let options = StageOptions { settings: Settings::default(), folders: Folders::under(scratch.project.data.clone()) };
    Stage::open(&scratch.project, purpose, &options).unwrap()
}

struct Ran {
    exit: Exit,
    output: String,
    collected: Collected,
}

impl Ran {
    /// Each change as `path: old -> new`.
    fn changes(&self) -> Vec<String> {
        let text = |version: &Option<crate::repo::Version>| {
            version.as_ref().map_or("none".into(), |version| String::from_utf8_lossy(version.bytes()).trim().to_owned())
        };
        self.collected
            .proposals
            .iter()
            .map(|change| format!("{}: {} -> {}", change.write.path, text(&change.write.old), text(&change.write.new)))
            .collect()
    }
}

fn run_watching(stage: &mut Stage, layer: &Layer, line: &str, mut watch: impl FnMut(&str, &CancellationToken)) -> Ran {
    let (mut output, cancel) = (String::new(), CancellationToken::new());
    stage.show(layer).unwrap();
    let exit = stage.run(&Command::shell(line, Duration::from_secs(60)), &cancel, &mut |piece| {
        output += &String::from_utf8_lossy(piece);
        watch(&output, &cancel);
    });
    Ran { exit: exit.unwrap(), output, collected: stage.collect().unwrap() }
}

fn run(stage: &mut Stage, layer: &Layer, line: &str) -> Ran {
    run_watching(stage, layer, line, |_, _| {})
}

#[test]
fn a_command_sees_the_layer_at_the_projects_own_path_and_leaves_the_tree_alone() {
    let scratch = Scratch::with(&[("a", "user"), ("gone/only", "x"), ("b", "bee")]);
    let shown = layer(&[("a", Some("draft")), ("gone/only", None), ("new/c", Some("sea"))]);
    let ran = run(
        &mut open(&scratch, Purpose::Agent),
        &shown,
        "pwd; cat a; echo; find . -mindepth 1 | sort | xargs; sed -i s/draft/sed/ a; mv b moved; rm -r new",
    );
    assert_eq!(ran.output, format!("{}\ndraft\n./a ./b ./new ./new/c\n", scratch.project.root.display()));
    assert_eq!(ran.changes(), ["a: draft -> sed", "b: bee -> none", "moved: none -> bee", "new/c: sea -> none"]);
    assert_eq!((scratch.read("a"), scratch.read("b")), ("user".into(), "bee".into()));
}

#[test]
fn a_rejected_file_gets_a_new_time_so_make_builds_again() {
    let scratch = Scratch::with(&[
        ("Makefile", "out: in\n\t@cp in out; echo built\n"),
        ("in", "user\n"),
        (".gitignore", "out\n"),
    ]);
    let mut stage = open(&scratch, Purpose::Agent);
    let drafted = layer(&[("in", Some("draft\n"))]);
    assert_eq!(run(&mut stage, &drafted, "make -s; cat out").output, "built\ndraft\n");
    let again = run(&mut stage, &drafted, "make -s; cat out");
    assert_eq!((again.output.as_str(), again.collected.kept), ("draft\n", vec![path("out")]), "the build stays warm");
    assert_eq!(stage.read_kept(&path("out")).unwrap().unwrap().bytes(), b"draft\n");
    assert_eq!(run(&mut stage, &Layer::new(), "make -s; cat out").output, "built\nuser\n");

    run(&mut stage, &drafted, "make -s");
    drop(stage);
    assert_eq!(
        run(&mut open(&scratch, Purpose::Agent), &Layer::new(), "make -s; cat out").output,
        "built\nuser\n",
        "in the next session too"
    );
}

#[test]
fn a_commands_own_rejected_change_gets_a_new_time_too() {
    let scratch = Scratch::with(&[("Makefile", "out: in\n\t@cp in out\n"), ("in", "user\n"), (".gitignore", "out\n")]);
    let mut stage = open(&scratch, Purpose::Agent);
    run(&mut stage, &Layer::new(), "echo sed > in; make -s");
    assert_eq!(run(&mut stage, &Layer::new(), "make -s; cat out").output, "user\n");
}

#[test]
fn a_file_that_was_only_touched_does_not_hide_a_later_save() {
    let scratch = Scratch::with(&[("a", "1"), ("b", "1"), ("local.cfg", "1"), (".gitignore", "*.cfg\n")]);
    let mut stage = open(&scratch, Purpose::Agent);
    assert_eq!(run(&mut stage, &layer(&[("b", Some("draft"))]), "touch a local.cfg; sleep 0.02").changes(), [""; 0]);
    run(&mut stage, &Layer::new(), "true");
    ["a", "b", "local.cfg"].iter().for_each(|name| scratch.write(name, "2"));
    assert_eq!(run(&mut stage, &Layer::new(), "cat a b local.cfg").output, "222");
}

#[test]
fn a_folder_can_be_moved_or_made_again() {
    let scratch =
        Scratch::with(&[("d/a", "1"), ("d/sub/b", "2"), ("e/c", "3"), ("e/same", "4"), ("f", "5"), ("g/h", "6")]);
    let mut stage = open(&scratch, Purpose::Agent);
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

#[test]
fn modes_and_links_are_collected() {
    let scratch = Scratch::with(&[("run", "x")]);
    let ran = run(&mut open(&scratch, Purpose::Agent), &Layer::new(), "chmod 755 run; ln -s run link; mkfifo pipe");
    let modes: Vec<Mode> =
        ran.collected.proposals.iter().map(|change| change.write.new.as_ref().unwrap().mode).collect();
    assert_eq!(modes, [Mode::Link, Mode::File(0o755)]);
}

#[test]
fn what_git_does_to_its_folder_lasts_for_one_command() {
    let scratch = Scratch::with(&[("a", "1")]).committed();
    let mut stage = open(&scratch, Purpose::Agent);
    let ran = run(&mut stage, &Layer::new(), "git commit -q --allow-empty -m more && git rev-list --count HEAD");
    assert_eq!((ran.output.as_str(), ran.changes().len()), ("2\n", 0));
    assert_eq!(run(&mut stage, &Layer::new(), "git rev-list --count HEAD").output, "1\n");
}

#[test]
fn a_new_ignore_file_counts_for_the_command_that_wrote_it() {
    let scratch = Scratch::with(&[]);
    let ran = run(
        &mut open(&scratch, Purpose::Agent),
        &Layer::new(),
        "mkdir -p app/dist; echo dist > app/.gitignore; echo x > app/dist/x",
    );
    assert_eq!(
        (ran.changes(), ran.collected.kept),
        (vec!["app/.gitignore: none -> dist".to_owned()], vec![path("app/dist")])
    );
}

#[test]
fn a_save_during_a_command_is_never_reverted() {
    let scratch = Scratch::with(&[("a", "old\n")]);
    let ran = run_watching(
        &mut open(&scratch, Purpose::Agent),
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

#[test]
fn a_command_has_no_input_a_deadline_and_no_survivors() {
    let scratch = Scratch::with(&[]);
    let mut stage = open(&scratch, Purpose::Agent);
    let mark = format!("{}.{}", 86_400, std::process::id());
    assert_eq!(
        run(&mut stage, &Layer::new(), &format!("cat; setsid sleep {mark} & nohup sleep {mark} & exit 3")).exit,
        Exit::Code(3)
    );
    let command = Command::shell(&format!("exec >&- 2>&-; sleep {mark}"), Duration::from_millis(50));
    assert_eq!(stage.run(&command, &CancellationToken::new(), &mut |_| {}).unwrap(), Exit::TimedOut { secs: 0 });
    let survives =
        |entry: fs::DirEntry| fs::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line.contains(&mark));
    assert!(!fs::read_dir("/proc").unwrap().flatten().any(survives));
}

#[test]
fn a_command_reaches_neither_the_hosts_servers_nor_files_outside() {
    let (scratch, server) = (Scratch::with(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    let mut stage = open(&scratch, Purpose::Agent);
    for line in [
        format!("exec 3<>/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port()),
        format!("touch {}/x", outside.path().display()),
    ] {
        assert!(!run(&mut stage, &Layer::new(), &line).exit.is_success(), "{line}");
        let open = Command { reach: Reach::Open, ..Command::shell(&line, Duration::from_secs(60)) };
        assert!(stage.run(&open, &CancellationToken::new(), &mut |_| {}).unwrap().is_success(), "control: {line}");
    }
}

#[test]
fn a_foreign_owner_is_found_before_any_command_fails_on_it() {
    let scratch = Scratch::with(&[("shared/a", "")]);
    let (user, group) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
    assert_eq!(super::find_foreign_owner(&scratch.project, (user, group)), None);
    assert_eq!(super::find_foreign_owner(&scratch.project, (user, group + 1)), Some(scratch.at("shared")));
}

#[test]
fn several_stages_are_in_use_at_once() {
    let scratch = Scratch::with(&[("a", "user")]);
    let (mut first, mut second) = (open(&scratch, Purpose::Agent), open(&scratch, Purpose::Agent));
    let mut inner = String::new();
    let outer = run_watching(&mut first, &layer(&[("a", Some("first"))]), "cat a; sleep 60", |output, cancel| {
        if output == "first" {
            inner = run(&mut second, &layer(&[("a", Some("second"))]), "cat a").output;
            cancel.cancel();
        }
    });
    assert_eq!((outer.output.as_str(), inner.as_str()), ("first", "second"));
}
