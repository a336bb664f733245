//! Whose packages a stage shows: the user's, its own session's, or those that are shared with a check.

use super::*;

on_both_stages!(
    a_new_session_gets_build_caches_but_no_installs_or_deletions,
    a_stage_with_installs_waits_for_its_session,
    a_check_gets_what_the_selected_manifest_asks_for,
    a_check_gets_packages_as_they_were_installed,
    a_package_that_was_uninstalled_is_gone_for_the_check,
    a_package_folder_may_be_a_link,
    python_packages_may_be_declared_after_their_install,
    a_check_builds_again_after_a_save,
);

/// `npm install NAME VERSION [NEEDED]` and `npm uninstall NAME`, which leave the manifest alone.
const NPM: &str = r#"#!/bin/sh
rm -rf node_modules/$2
if [ $1 = install ]; then
    mkdir -p node_modules/$2
    echo "{\"version\": \"$3\", \"dependencies\": {\"${4:-none}\": \"*\"}}" > node_modules/$2/package.json
    echo $2-$3 > node_modules/$2/index.js
fi
echo $* > node_modules/.package-lock.json
sleep 0.02
"#;

/// `pip install NAME VERSION [REQUIREMENT]`.
const PIP: &str = r#"#!/bin/sh
site=env/lib/python3/site-packages
mkdir -p $site/$2-$3.dist-info
touch env/pyvenv.cfg
echo $2-$3 > $site/$2.py
echo "Requires-Dist: ${4:-none}" > $site/$2-$3.dist-info/METADATA
echo "$2.py,," > $site/$2-$3.dist-info/RECORD
"#;

const MODULES: &str = "cat node_modules/*/index.js | xargs";

fn project() -> Scratch {
    let scratch = Scratch::with(&[
        ("package.json", &manifest(&["dep"])),
        ("node_modules/dep/package.json", r#"{"version": "1.0.0"}"#),
        ("node_modules/dep/index.js", "dep-1.0.0\n"),
        ("requirements.txt", ""),
        ("npm", NPM),
        ("pip", PIP),
    ]);
    for program in ["npm", "pip"] {
        fs::set_permissions(scratch.at(program), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    scratch
}

fn manifest(names: &[&str]) -> String {
    let dependencies: serde_json::Map<_, _> = names.iter().map(|name| ((*name).to_owned(), "*".into())).collect();
    serde_json::json!({"dependencies": dependencies}).to_string()
}

fn declaring(names: &[&str]) -> Layer {
    layer(&[("package.json", Some(&manifest(names)))])
}

fn open_for(session: &str, scratch: &Scratch, choice: StageChoice, role: StageRole) -> Stage {
    Stage::open_for(session, &scratch.project, role, &options(scratch, choice)).unwrap()
}

/// As an install with the network runs, which on the copy can also change the user's packages.
fn install(stage: &mut Stage, layer: &Layer, line: &str) {
    let command = Command { confinement: Confinement::Unconfined, ..Command::shell(line, PATIENCE) };
    stage.show(layer).unwrap();
    let exit = stage.run(&command, &CancellationToken::new(), &mut |_| {}).unwrap();
    stage.collect().unwrap();
    assert!(exit.is_success(), "{line}");
}

fn a_new_session_gets_build_caches_but_no_installs_or_deletions(choice: StageChoice) {
    let scratch = project();
    let nothing = Layer::new();
    scratch.write(".gitignore", "*.db\ntarget/\n");
    let line = "rm -r node_modules; mkdir -p node_modules/made target; echo made > node_modules/made/index.js
        echo warm > target/.rustc_info.json; printf '\\0' > state.db";
    install(&mut open_for("first", &scratch, choice, StageRole::Agent), &nothing, line);
    let look = format!("{MODULES}; cat target/.rustc_info.json; ls *.db 2>/dev/null");
    let seen_by = |session| run(&mut open_for(session, &scratch, choice, StageRole::Agent), &nothing, &look).output;
    assert_eq!(seen_by("first"), "made\nwarm\nstate.db\n");
    assert_eq!(seen_by("second"), "dep-1.0.0\nwarm\n");
}

fn a_stage_with_installs_waits_for_its_session(choice: StageChoice) {
    let scratch = project();
    let selection = declaring(&["dep", "added"]);
    install(&mut open_for("first", &scratch, choice, StageRole::Agent), &selection, "./npm install added 1.0.0");
    let seen_by = |session, role| run(&mut open_for(session, &scratch, choice, role), &selection, MODULES).output;
    assert_eq!(seen_by("second", StageRole::Agent), "dep-1.0.0\n");
    assert_eq!(seen_by("second", StageRole::Check), "dep-1.0.0\n");
    assert_eq!(seen_by("first", StageRole::Check), "added-1.0.0 dep-1.0.0\n");
    assert_eq!(seen_by("first", StageRole::Agent), "added-1.0.0 dep-1.0.0\n");

    release_session_stages(&scratch.project, "first");
    assert_eq!(seen_by("third", StageRole::Agent), "dep-1.0.0\n");
    assert_eq!(seen_by("third", StageRole::Check), "dep-1.0.0\n");
    let stages = || file_ops::entries(&scratch.project.cache).count();
    assert_eq!(stages(), 3);
    remove_session_stages(&scratch.project, "third").unwrap();
    assert_eq!(stages(), 1);
}

fn a_check_gets_what_the_selected_manifest_asks_for(choice: StageChoice) {
    let scratch = project();
    let draft = declaring(&["a", "b", "dep"]);
    let mut agent = open(&scratch, choice, StageRole::Agent);
    let mut check = open(&scratch, choice, StageRole::Check);
    let line =
        "./npm install a 1.0.0 needed; ./npm install needed 1.0.0; ./npm install b 1.0.0; ./npm install unsaved 1.0.0";
    install(&mut agent, &draft, line);
    assert_eq!(run(&mut check, &draft, MODULES).output, "a-1.0.0 b-1.0.0 dep-1.0.0 needed-1.0.0\n");
    assert_eq!(run(&mut check, &declaring(&["b", "dep"]), MODULES).output, "b-1.0.0 dep-1.0.0\n");
    assert_eq!(run(&mut check, &Layer::new(), MODULES).output, "dep-1.0.0\n");
    let other_version = layer(&[("package.json", Some(r#"{"dependencies": {"a": "2.0.0"}}"#))]);
    assert_eq!(run(&mut check, &other_version, MODULES).output, "dep-1.0.0\n");
    let notes = agent.unshared_packages(&draft).unwrap();
    assert!(notes.len() == 1 && notes[0].ends_with(": unsaved"), "{notes:?}");
}

fn a_check_gets_packages_as_they_were_installed(choice: StageChoice) {
    let scratch = project();
    let draft = declaring(&["a", "b", "by-hand", "dep"]);
    let mut agent = open(&scratch, choice, StageRole::Agent);
    let mut check = open(&scratch, choice, StageRole::Check);
    install(&mut agent, &draft, "mkdir node_modules/.cache; echo 1 > node_modules/.cache/entry");
    assert_eq!(agent.unshared_packages(&draft).unwrap(), [""; 0]);
    for line in [
        "echo before > node_modules/dep/index.js; ./npm install a 1.0.0; echo after > node_modules/a/index.js",
        "./npm install b 1.0.0",
        "echo later > node_modules/b/index.js; mkdir node_modules/by-hand; echo made > node_modules/by-hand/index.js",
    ] {
        install(&mut agent, &draft, line);
    }
    assert_eq!(run(&mut agent, &draft, MODULES).output, "after later made before\n");
    let seen = run(&mut check, &draft, &format!("{MODULES}; echo test > node_modules/b/index.js")).output;
    assert!(seen.ends_with("b-1.0.0 dep-1.0.0\n") && !seen.contains("after"), "{seen}");
    assert_eq!(run(&mut check, &draft, MODULES).output, seen, "what the tests wrote is gone");
    let notes = agent.unshared_packages(&draft).unwrap().concat();
    for name in ["a", "b", "by-hand", "dep"] {
        assert!(notes.contains(&format!("node_modules/{name}")), "{notes}");
    }
}

fn a_package_that_was_uninstalled_is_gone_for_the_check(choice: StageChoice) {
    let scratch = project();
    let draft = declaring(&["a"]);
    let mut agent = open(&scratch, choice, StageRole::Agent);
    let mut check = open(&scratch, choice, StageRole::Check);
    install(&mut agent, &draft, "./npm uninstall dep && ./npm install a 1.0.0");
    assert_eq!(run(&mut check, &draft, "ls node_modules").output, "a\n");
    assert_eq!(agent.unshared_packages(&draft).unwrap(), [""; 0]);
}

#[test]
fn uv_finds_the_users_environment_installed_on_the_copy() {
    let metadata = ".venv/lib/python3/site-packages/calc-1.dist-info";
    let scratch = Scratch::with(&[(".gitignore", ".venv\n"), ("pyproject.toml", ""), ("uv.lock", "")]).committed();
    scratch.write(".venv/pyvenv.cfg", "");
    scratch.write(&format!("{metadata}/direct_url.json"), format!("file://{}", scratch.project.root.display()));
    let mut stage = open(&scratch, StageChoice::Copy, StageRole::Agent);
    let is_installed = format!(r#"[ ! -L {metadata} ] && [ "$(cat {metadata}/direct_url.json)" = "file://$PWD" ]"#);
    assert!(run(&mut stage, &Layer::new(), &is_installed).exit.is_success());

    let show = "echo no sync: $UV_NO_SYNC";
    if is_available(StageChoice::Overlay) {
        let mut overlay = open(&scratch, StageChoice::Overlay, StageRole::Agent);
        assert_eq!(run(&mut overlay, &layer(&[("src/calc.py", Some(""))]), show).output, "no sync: 1\n");
    }
    assert_eq!(run(&mut stage, &Layer::new(), show).output, "no sync: 1\n");
    assert_eq!(run(&mut stage, &Layer::new(), &format!("{show} || uv add x")).output, "no sync:\n");
    assert_eq!(run(&mut stage, &layer(&[("pyproject.toml", Some("[project]"))]), show).output, "no sync:\n");
}

fn a_package_folder_may_be_a_link(choice: StageChoice) {
    let scratch = Scratch::with(&[(".gitignore", "node_modules\n"), ("package.json", "{}")]).committed();
    scratch.write("../other/node_modules/left/index.js", "left");
    std::os::unix::fs::symlink(scratch.at("../other/node_modules").canonicalize().unwrap(), scratch.at("node_modules"))
        .unwrap();
    let mut stage = open(&scratch, choice, StageRole::Agent);
    assert_eq!(run(&mut stage, &Layer::new(), "cat node_modules/left/index.js").output, "left");
}

fn python_packages_may_be_declared_after_their_install(choice: StageChoice) {
    let scratch = project();
    let mut agent = open(&scratch, choice, StageRole::Agent);
    let mut check = open(&scratch, choice, StageRole::Check);
    let line =
        r#"./pip install Web_Kit 2.1 'core>=1'; ./pip install core 1.0 'tool; extra == "dev"'; ./pip install tool 1.0"#;
    install(&mut agent, &Layer::new(), &format!("eval {}", shlex::try_quote(line).unwrap()));
    let mut seen_with = |requirements| {
        let selection = layer(&[("requirements.txt", Some(requirements))]);
        run(&mut check, &selection, "cat env/lib/*/*/*.py 2>/dev/null | LC_ALL=C sort | xargs").output
    };
    assert_eq!(seen_with("web-kit>=2  # the server\r\n"), "Web_Kit-2.1 core-1.0\n");
    assert_eq!(seen_with("core[dev]\n"), "core-1.0 tool-1.0\n");
    assert_eq!(seen_with("web-kit==3.0\n"), "\n");
    assert_eq!(seen_with("# web-kit\n"), "\n");
}

fn a_check_builds_again_after_a_save(choice: StageChoice) {
    let scratch = Scratch::with(&[("Makefile", "out:\n\t@cp in out\n"), ("in", "first"), (".gitignore", "out\n")]);
    let mut stage = open(&scratch, choice, StageRole::Check);
    assert_eq!(run(&mut stage, &Layer::new(), "make -s; cat out").output, "first");
    scratch.write("in", "saved");
    assert_eq!(run(&mut stage, &Layer::new(), "make -s; cat out").output, "saved");
    stage.set_builds(Builds::Reused);
    assert_eq!(run(&mut stage, &Layer::new(), "cat out").output, "saved");
}
