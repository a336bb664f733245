//! Whatever a command changes is proposed, is plainly a build product, or is named.

use super::*;
use crate::draft::{DroppedKind, NoteKind};

on_both_stages!(
    each_kind_of_path_goes_where_it_belongs,
    a_build_over_the_users_own_is_neither_proposed_nor_named,
    the_users_ignored_files_are_there_and_stay_as_they_are,
    the_users_build_never_passes_for_the_drafts,
    a_clone_in_an_ignored_folder_is_source,
    a_deletion_is_flagged_if_its_content_is_not_proposed,
    an_ignored_file_can_be_taken_and_is_withdrawn_when_it_goes,
    what_only_the_draft_ignores_can_be_taken_after_a_resume,
    a_deep_tree_is_dropped_by_name,
    moving_a_folder_proposes_no_empty_copy_of_a_hidden_file,
    a_stash_in_a_submodule_is_undone,
    deleting_the_users_ignored_files_is_named,
    cleaning_builds_is_not_named,
    ignored_source_and_documents_are_named,
    an_empty_folder_lasts_until_the_next_command,
    what_the_user_moves_during_a_command_is_a_conflict,
    a_file_cut_short_by_a_stopped_command_is_flagged,
    a_full_disk_flags_what_was_written,
);

impl Ran {
    fn dropped(&self, kind: DroppedKind) -> Vec<&str> {
        let of_kind = self.collected.dropped.iter().filter(|dropped| dropped.kind == kind);
        let mut paths: Vec<&str> = of_kind.map(|dropped| dropped.path.as_str()).collect();
        paths.sort_unstable();
        paths
    }

    fn proposed(&self) -> Vec<String> {
        self.collected.proposals.iter().map(|change| change.write.path.to_string()).collect()
    }

    fn layer(&self) -> Layer {
        self.collected.proposals.iter().map(|change| (change.write.path.clone(), change.write.new.clone())).collect()
    }
}

fn each_kind_of_path_goes_where_it_belongs(choice: StageChoice) {
    let rules = "*.yml\n*.log\n*.bin\nout/\nlib/\n";
    let scratch =
        Scratch::with(&[(".gitignore", rules), ("node_modules/tracked", "1"), ("rs/Cargo.toml", "")]).committed();
    scratch.write("local.yml", "port: 1\n");
    scratch.write("gone.yml", "port: 1\n");
    let line = r"mkdir -p src/target rs/target new/target env2 out lib empty web/node_modules; mkfifo pipe
        for file in src/target/a.c rs/target/a.c new/{Cargo.toml,target/a.c} env2/{pyvenv.cfg,a.c} web/node_modules/a \
            node_modules/{tracked,new} out/{a.o,a.js,notes.md} lib/util.ts local.yml new.yml run.log; do echo 2 > $file; done
        printf '\0' > data.bin; rm gone.yml; truncate -s 33M large; git init -q src/sub";
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), line);
    assert_eq!(ran.proposed(), ["gone.yml", "local.yml", "new/Cargo.toml", "node_modules/tracked", "src/target/a.c"]);
    assert_eq!(ran.collected.flags, ["gone.yml", "local.yml"].map(|name| (path(name), NoteKind::Ignored)));
    assert_eq!(ran.dropped(DroppedKind::Ignored), ["lib/util.ts", "new.yml", "out/notes.md"]);
    assert_eq!(ran.dropped(DroppedKind::Source), ["large"]);
    assert_eq!(ran.dropped(DroppedKind::Other), ["src/sub/.git"]);
}

fn a_build_over_the_users_own_is_neither_proposed_nor_named(choice: StageChoice) {
    let built = "app.js main.d tsconfig.tsbuildinfo coverage.xml .eslintcache package-lock.json dev.sqlite3 debug.log.1 \
        dist/index.html logs/today.json config.h build/_deps/x/a.c";
    let rules = built.replace(' ', "\n") + "\nbuild/\n";
    let scratch = Scratch::with(&[(".gitignore", &rules), ("app.ts", ""), ("config.h.in", "")]).committed();
    for name in built.split(' ') {
        scratch.write(name, "old\n");
    }
    scratch.write("build/CMakeCache.txt", "");
    scratch.git(&["init", "-q", "build/_deps/x"]);
    let line = format!("mkdir -p build/_deps/x; for file in {built}; do echo new > $file; done");
    let mut stage = open(&scratch, choice, StageRole::Agent);
    for line in [line.as_str(), "git clean -qffdx"] {
        let ran = run(&mut stage, &Layer::new(), line);
        assert_eq!((ran.proposed(), ran.collected.dropped), (vec![], vec![]), "{line}");
    }
    assert_eq!(scratch.read("dev.sqlite3"), "old\n");
}

fn the_users_ignored_files_are_there_and_stay_as_they_are(choice: StageChoice) {
    let names = ["local.yml", "dev.db", "data/sub/rows", "data/other"];
    let scratch = Scratch::with(&[(".gitignore", "*.yml\n*.db\ndata/\n")]);
    for name in names {
        scratch.write(name, "1");
    }
    std::os::unix::fs::symlink(scratch.at("dev.db"), scratch.at("data/link")).unwrap();
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let read = format!("cat {} 2>/dev/null", names.join(" "));
    let ran = run(&mut stage, &Layer::new(), &read);
    assert_eq!((ran.output.as_str(), ran.collected.build_outputs), ("1111", vec![]));
    run_unconfined(&mut stage, "printf 2 > data/link; printf 2 >> data/sub/rows; rm data/other");
    assert_eq!(run(&mut stage, &Layer::new(), &read).output, "1212");
    assert_eq!(names.map(|name| scratch.read(name)), ["1"; 4]);
    scratch.write("dev.db", "3");
    assert_eq!(run(&mut stage, &Layer::new(), "cat dev.db").output, "3", "the user's later change shows");
}

fn the_users_build_never_passes_for_the_drafts(choice: StageChoice) {
    let scratch = Scratch::with(&[("Makefile", "a.o: in\n\t@cp in a.o\n"), ("in", "user"), (".gitignore", "*.o\n")]);
    let mut stage = open(&scratch, choice, StageRole::Check);
    let draft = layer(&[("in", Some("draft"))]);
    run(&mut stage, &draft, "true");
    scratch.write("a.o", "user");
    assert_eq!(run(&mut stage, &draft, "make -s; cat a.o").output, "draft");
}

fn a_clone_in_an_ignored_folder_is_source(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "/services/\n*.c\n")]).committed();
    scratch.write("services/team/billing/rates.c", "19");
    scratch.write("services/team/billing/.gitignore", "out/\n");
    scratch.git(&["init", "-q", "services/team/billing"]);
    let line = "cd services; echo x > a.o; cd team/billing; sed -i s/19/21/ rates.c; echo 1 > new.c; mkdir out; echo x > out/a.o";
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), line);
    assert_eq!(ran.changes(), ["services/team/billing/new.c: none -> 1", "services/team/billing/rates.c: 19 -> 21"]);
    assert_eq!((ran.collected.flags, ran.collected.dropped), (vec![], vec![]));
}

fn a_deletion_is_flagged_if_its_content_is_not_proposed(choice: StageChoice) {
    let cases: [(&[&str], bool); 12] = [
        (&["mkdir out; mv src/a out/"], true),
        (&["mkdir out; cp -r src out/", "rm -r src"], true),
        (&["cp src/a a.bak; echo more >> a.bak", "rm src/a"], true),
        (&["mkdir node_modules; mv src node_modules/"], true),
        (&["mv src/a $TMPDIR/"], true),
        (&["tar czf all.tgz src; rm -r src"], true),
        (&["mkdir out; mv src/a out/; sed -i s/first/1st/ out/a"], true),
        (&["mkdir out; cat src/a > out/a", "rm src/a"], true),
        (&["sh build", "rm src/a"], false),
        (&["cp build again; sh again", "cat out/a; rm src/a"], false),
        (&["mkdir out; echo other > out/a; rm src/a"], false),
        (&["rm src/a"], false),
    ];
    for (lines, is_flagged) in cases {
        let scratch = Scratch::with(&[
            (".gitignore", "out/\n*.bak\n*.tgz\n"),
            ("src/a", "the first line\nthe second line\n"),
            ("build", "mkdir out; cp src/a out/"),
        ]);
        scratch.write("users.bak", scratch.read("src/a"));
        let mut stage = open(&scratch, choice, StageRole::Agent);
        let flags: Vec<_> =
            lines.iter().flat_map(|line| run(&mut stage, &Layer::new(), line).collected.flags).collect();
        let found = matches!(&flags[..], [(file, NoteKind::MovedAway { .. })] if *file == path("src/a"));
        assert!(found == is_flagged && (found || flags.is_empty()), "{lines:?}: {flags:?}");
    }
}

fn an_ignored_file_can_be_taken_and_is_withdrawn_when_it_goes(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "*.yml\nlib/\n")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run(
        &mut stage,
        &Layer::new(),
        "pwd > a.yml; echo b > b.yml; mkdir lib; for n in {1..30}; do echo $n > lib/$n.c; done",
    );
    assert_eq!(ran.dropped(DroppedKind::Ignored), ["a.yml", "b.yml", "lib"]);
    let ran = run(&mut stage, &Layer::new(), "rm b.yml");
    assert_eq!((ran.collected.dropped, ran.collected.withdrawn), (vec![], vec![path("b.yml")]));
    let taken = stage.take_ignored(&path("a.yml"), &Layer::new()).unwrap();
    assert_eq!(taken[0].write.new, crate::testing::file(format!("{}\n", scratch.project.root.display())));
    assert_eq!(stage.take_ignored(&path("lib"), &Layer::new()).unwrap().len(), 30);
}

fn what_only_the_draft_ignores_can_be_taken_after_a_resume(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "")]);
    let line = "echo '*.yml' > .gitignore; echo 1 > new.yml";
    let draft = run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), line).layer();
    let mut stage = open(&scratch, choice, StageRole::Agent);
    assert_eq!(stage.take_ignored(&path("new.yml"), &draft).unwrap().len(), 1);
    let ran = run(&mut stage, &draft, "cat new.yml");
    assert_eq!((ran.output.as_str(), ran.collected.dropped), ("1\n", vec![]));
}

fn a_deep_tree_is_dropped_by_name(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "out/\n")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let nest = |top: &str, name: &str, levels: usize, last: &str| {
        format!("(mkdir {top}; cd {top}; perl -e 'for (1..{levels}) {{ mkdir {name}; chdir {name} }} {last}')")
    };
    let file = "open F, q(>file)";
    let trees = [nest("a", "q(d)", 3000, ""), nest("b", "q(e) x 250", 20, file), nest("out", "q(d)", 3000, file)];
    let ran = run(&mut stage, &Layer::new(), &format!("{}; echo x > c", trees.join("; ")));
    assert_eq!((ran.proposed(), ran.dropped(DroppedKind::Other)), (vec!["c".to_owned()], vec!["a/d"]));
    assert_eq!(ran.dropped(DroppedKind::Source), [format!("b/{}", "e".repeat(250))]);
    assert_eq!(run(&mut stage, &Layer::new(), "true").collected.dropped, []);
    drop(stage);
    file_ops::remove(&scratch.project.cache).unwrap();
}

fn an_empty_folder_lasts_until_the_next_command(choice: StageChoice) {
    let scratch = Scratch::with(&[("again/a", "1"), ("file", "2"), ("emptied/a", "3")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run(&mut stage, &Layer::new(), "rm -r again file emptied/a; mkdir -p new/deep again file");
    let ran = run(&mut stage, &ran.layer(), "touch {new/deep,again,file,emptied}/b");
    assert_eq!(ran.proposed(), ["again/b", "emptied/b", "file/b", "new/deep/b"], "{}", ran.output);
}

fn what_the_user_moves_during_a_command_is_a_conflict(choice: StageChoice) {
    let scratch = Scratch::with(&[("d/f", "x"), ("note", "x"), ("calm/f", "x"), ("../other/f", "mine")]);
    let line = "sed -i s/x/y/ d/f note calm/f; echo y > new; echo done; sleep 60";
    let ran = run_watching(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), line, |output, cancel| {
        if output.contains("done") && !cancel.is_cancelled() {
            fs::rename(scratch.at("d"), scratch.at("../old")).unwrap();
            fs::rename(scratch.at("../other"), scratch.at("d")).unwrap();
            fs::remove_file(scratch.at("note")).unwrap();
            scratch.write("calm/unrelated", "");
            cancel.cancel();
        }
    });
    let raced: Vec<bool> = ran.collected.proposals.iter().map(|change| change.raced).collect();
    assert_eq!(ran.proposed(), ["calm/f", "d/f", "new", "note"]);
    assert_eq!(raced, [false, true, false, true]);
}

fn a_file_cut_short_by_a_stopped_command_is_flagged(choice: StageChoice) {
    let scratch = Scratch::with(&[("a", "one\ntwo\n"), ("b", "one\n")]);
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run(&mut stage, &Layer::new(), "echo other > b; echo one > a; kill -9 $$");
    assert_eq!(ran.collected.flags, [(path("a"), NoteKind::CutShort)]);
    assert_eq!(run(&mut stage, &Layer::new(), "echo one > a; false").collected.flags, []);
}

#[cfg(not(target_os = "linux"))]
fn a_full_disk_flags_what_was_written(_: StageChoice) {
    say_not_run("a full disk, which takes Linux to mount");
}

#[cfg(target_os = "linux")]
fn a_full_disk_flags_what_was_written(choice: StageChoice) {
    use nix::mount::{MsFlags, mount, umount};
    let scratch = Scratch::with(&[("a", "whole\n"), (".gitignore", "*.bin\n")]);
    let cache = &scratch.project.cache;
    fs::create_dir_all(cache).unwrap();
    // The mount is for this thread alone, and ends with it.
    let mounted = nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS)
        .and_then(|()| mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>))
        .and_then(|()| mount(Some("tmpfs"), cache, Some("tmpfs"), MsFlags::empty(), Some("size=8m")));
    if mounted.is_err() {
        return say_not_run("a full disk, which takes root to mount");
    }
    let mut stage = open(&scratch, choice, StageRole::Agent);
    assert_eq!(run(&mut stage, &Layer::new(), "seq 9 > a").collected.flags, []);
    for line in ["head -c 7M /dev/zero > fill.bin; seq 999999 > a; rm fill.bin", "seq 9999999 > a 2> /dev/null; true"] {
        assert_eq!(run(&mut stage, &Layer::new(), line).collected.flags, [(path("a"), NoteKind::CutShort)], "{line}");
    }
    drop(stage);
    // A child of another test may still hold a descriptor in it.
    let _ = umount(cache);
}

fn a_stash_in_a_submodule_is_undone(choice: StageChoice) {
    let library = Scratch::with(&[("a", "1")]).committed();
    let scratch = Scratch::with(&[]).committed();
    let source = library.project.root.to_str().unwrap();
    scratch.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", source, "lib"]);
    scratch.git(&["commit", "-qm", "add the library"]);
    let line = "cd lib && git -c user.name=A -c user.email=a@b.invalid stash -q";
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &layer(&[("lib/a", Some("drafted"))]), line);
    assert_eq!(ran.proposed(), [""; 0], "{}", ran.output);
    assert_eq!(ran.dropped(DroppedKind::Other), ["lib/.git"], "{}", ran.output);
}

fn deleting_the_users_ignored_files_is_named(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "notes/\ndata/\ntmp/\nmany/\n*.pdf\n"), ("src/a", "1")]).committed();
    for name in ["notes/plan.md", "notes/old/idea.md", "notes/run.log", "src/notes/todo", "tmp/scratch.py"] {
        scratch.write(name, "mine\n");
    }
    scratch.write("notes/.env", "API_TOKEN=tulip7788\n");
    scratch.write("data/rows.npy", "\0");
    scratch.write("data/table.csv", "1,2\n");
    scratch.write("paper.pdf", "\0");
    for number in 0..30 {
        scratch.write(&format!("many/{number}.txt"), "mine\n");
    }
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let cases: [(&str, &[&str]); 8] = [
        ("rm notes/plan.md notes/run.log", &["notes/plan.md"]),
        ("true", &[]),
        ("rm -r notes/old paper.pdf tmp", &["notes/old/idea.md", "paper.pdf", "tmp/scratch.py"]),
        ("rm -r data; mkdir data; echo 1,2 > data/table.csv", &["data/rows.npy"]),
        ("rm -r many", &["many"]),
        ("rm -r src", &["src/notes/todo"]),
        ("true", &[]),
        ("rm notes/.env", &["notes/.env"]),
    ];
    for (line, expected) in cases {
        let ran = run(&mut stage, &Layer::new(), line);
        assert_eq!(ran.dropped(DroppedKind::Other), expected, "{line}: {}", ran.output);
    }
    let ran = run(&mut stage, &Layer::new(), "mkdir -p tmp; echo mine > tmp/scratch.py");
    assert!(ran.collected.withdrawn.contains(&path("tmp/scratch.py")));
    assert_eq!(scratch.read("notes/plan.md"), "mine\n");
}

fn cleaning_builds_is_not_named(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "build/\ndist/\nlib/\nbin/\ntmp/\ngen/\n")]).committed();
    let built = "build/Makefile dist/LICENSE.txt lib/index.js lib/index.d.ts tmp/cache/entry tmp/server.pid node_modules/a/README.md";
    for name in built.split(' ') {
        scratch.write(name, "built\n");
    }
    scratch.write("bin/app", "\0");
    scratch.write("gen/api.py", "# Generated by protoc\n");
    let mut stage = open(&scratch, choice, StageRole::Agent);
    let ran = run_unconfined(
        &mut stage,
        "mkdir gen/new; echo x > gen/new/a.o; rm -r build dist lib bin tmp gen node_modules",
    );
    assert!(ran.exit.is_success(), "{}", ran.output);
    assert_eq!((ran.proposed(), ran.collected.dropped), (vec![], vec![]));
}

fn ignored_source_and_documents_are_named(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "build/\n*.xlsx\n*.png\napp\n")]);
    let line = r"mkdir -p src/build build; echo 1 | tee src/build/a.js build/a.js; printf '\0' | tee sums.xlsx build/a.png app";
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), line);
    assert_eq!(ran.dropped(DroppedKind::Ignored), ["src/build/a.js", "sums.xlsx"]);
}

fn moving_a_folder_proposes_no_empty_copy_of_a_hidden_file(choice: StageChoice) {
    let scratch = Scratch::with(&[("old/a", "1"), ("old/private.csv", "1")]);
    let mut stage = open_with(&scratch, choice, |sandbox| sandbox.hidden = vec!["old/private.csv".into()]);
    assert_eq!(run(&mut stage, &Layer::new(), "mv old new").proposed(), ["new/a", "old/a"]);
}

#[test]
fn the_copy_links_large_ignored_data_read_only_and_names_what_it_lacks() {
    if !is_available(StageChoice::Copy) {
        return;
    }
    let scratch = Scratch::with(&[(".gitignore", "data/\ndist/\nlogs/\n")]).committed();
    scratch.write("data/sub/rows", "mine\n");
    scratch.write("data/private", "unseen\n");
    let mut stage = open_with(&scratch, StageChoice::Copy, |sandbox| sandbox.hidden = vec!["data/private".into()]);
    let none = Layer::new();
    assert_eq!((run(&mut stage, &none, "cat data/sub/rows").output.as_str(), stage.caveat()), ("mine\n", None));
    for name in ["data/huge", "dist/huge", "logs/huge"] {
        scratch.write(name, "");
        fs::File::create(scratch.at(name)).unwrap().set_len(65 << 20).unwrap();
    }

    let line = "exec 2>/dev/null; echo x > data/sub/rows; echo x > data/new; rm data/huge; chmod 600 data/sub/rows
        cat data/sub/rows data/private; mkdir dist && git status --short";
    let ran = run(&mut stage, &none, line);
    assert_eq!((ran.output.as_str(), ran.proposed(), ran.collected.dropped.len()), ("mine\n", vec![], 0));
    let caveat = stage.caveat().unwrap();
    assert!(caveat.contains("lacks the user's dist, and has a read-only link for data,"), "{caveat}");

    let ran = run(&mut stage, &none, "mv data moved");
    assert_eq!((ran.proposed(), ran.dropped(DroppedKind::Source)), (vec![], vec!["moved"]));
    assert_eq!(ran.dropped(DroppedKind::Other), ["data"]);

    run_unconfined(&mut stage, "mkdir -p data/sub; echo x > data/sub/rows");
    assert!(stage.caveat().unwrap().contains("lacks the user's data, dist"));
    assert_eq!(scratch.read("data/sub/rows"), "mine\n");
    assert!(scratch.at("data/huge").exists() && !scratch.at("data/new").exists());
}
