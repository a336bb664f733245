//! Modes, owners, times and extended attributes: a command changes those on the stage, and no real file's.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;

on_both_stages!(attributes_change_on_the_stage, real_files_keep_their_attributes);

fn attributes_change_on_the_stage(choice: StageChoice) {
    let scratch = Scratch::with(&[("run", "echo ran\n")]);
    let line = r#"set -e
        chmod 750 run; touch -d @1000 run; chown "$(id -u):$(id -g)" run; cp -p run copy
        ln -s run link; touch -h -d @2000 link; chown -h "$(id -u)" link
        mkdir in out; cp -a run link in; chmod -R go-rx in; tar cf in.tar in; tar xpf in.tar -C out
        (cd out/in; chmod g+r ../in/run); exec 3< copy; chmod 640 /dev/fd/3
        install -m 711 run "${TMPDIR:-/tmp}/installed"
        ! chmod 600 absent 2> /dev/null
        stat -c '%n %a %Y' run copy link out/in/run out/in/link; stat -c %a "${TMPDIR:-/tmp}/installed""#;
    let ran = run(&mut open(&scratch, choice, StageRole::Agent), &Layer::new(), line);
    assert_eq!(
        ran.output,
        "run 750 1000\ncopy 640 1000\nlink 777 2000\nout/in/run 740 1000\nout/in/link 777 2000\n711\n"
    );
}

fn real_files_keep_their_attributes(choice: StageChoice) {
    let scratch = Scratch::with(&[("node_modules/dep/cli.js", "x"), ("../beside/notes", "x"), ("../open/file", "x")]);
    let real = [scratch.at("node_modules/dep/cli.js"), scratch.at("../beside/notes"), scratch.at("../beside")];
    let attributes = || {
        let found = real.iter().map(|path| fs::metadata(path).unwrap());
        found.map(|found| (found.mode(), found.uid(), found.mtime(), found.ctime_nsec())).collect::<Vec<_>>()
    };
    let before = attributes();
    let [beside, opened] = ["../beside", "../open"].map(|name| scratch.at(name).canonicalize().unwrap());
    let line = format!(
        r#"ln -s {beside}/notes link
        for file in node_modules/dep/cli.js {beside}/notes {beside} link; do
            chmod 707 $file; chown 7:7 $file; touch -c -d @5 $file; chattr +d $file
            perl -e 'open F, $ARGV[0]; chmod 0707, *F; chown 7, 7, *F; utime 5, 5, *F' $file
            python3 -Sc 'import os, sys; os.setxattr(sys.argv[1], "user.note", b"x")' $file
        done
        chmod 604 {opened}/file"#,
        beside = beside.display(),
        opened = opened.display(),
    );
    let mut stage = open_with(&scratch, choice, |sandbox| sandbox.writable = vec![opened.clone()]);
    let ran = run(&mut stage, &Layer::new(), &line);
    assert_eq!(attributes(), before, "{}", ran.output);
    assert_eq!(fs::metadata(opened.join("file")).unwrap().permissions().mode() & 0o777, 0o604, "{}", ran.output);
}
