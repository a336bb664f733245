//! What commands find in the home folder, with the project and Galley's own folders in it as they usually are.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

on_both_stages!(
    private_files_are_closed_and_programs_on_path_run,
    settings_are_served_without_their_credentials,
    caches_are_warm_and_private_wherever_variables_put_them,
    a_home_made_of_links_works_and_stays_closed,
    a_project_cannot_open_the_home_by_links_or_manifests,
    readable_opens_a_folder_but_not_its_credentials,
    a_missed_sibling_is_named_with_those_it_needs,
    a_work_tree_reaches_its_git_folder_but_not_the_main_one,
    an_unconfined_command_finds_the_stage_by_a_path_from_the_home_folder,
);

struct User {
    scratch: Scratch,
    home: PathBuf,
    options: StageOptions,
}

impl User {
    /// The project is `~/src/app`. A file that starts with `#!` can be run, and `$REAL` in a text is the home's full path.
    fn with(choice: StageChoice, files: &[(&str, &str)]) -> Self {
        let mut scratch = Scratch::with(&[]);
        let home = scratch.project.root.with_file_name("home");
        fs::create_dir_all(home.join("src/app")).unwrap();
        for (name, text) in files {
            let file = home.join(name);
            scratch.write(file.to_str().unwrap(), text.replace("$REAL", home.to_str().unwrap()));
            let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
            fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
        }
        let data = home.join(".local/share/galley");
        let cache = home.join(".cache/galley");
        scratch.project = Project::find(&home.join("src/app"), &data, &cache).unwrap();
        let mut options = options(&scratch, choice);
        options.folders = Folders { home: Some(home.clone()), config: home.join(".config/galley"), data, cache };
        let mut user = Self { scratch, home, options };
        user.set("PATH=/usr/bin:/bin");
        for name in ["CARGO_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "GOPATH", "GOMODCACHE"] {
            user.set(&format!("{name}="));
        }
        user
    }

    fn set(&mut self, variable: &str) {
        self.options.settings.sandbox.env.push(variable.replace("$REAL", self.home.to_str().unwrap()));
    }

    fn link(&self, link: &str, target: &str) {
        fs::create_dir_all(self.home.join(link).parent().unwrap()).unwrap();
        symlink(target.replace("$REAL", self.home.to_str().unwrap()), self.home.join(link)).unwrap();
    }

    fn run(&self, line: &str) -> Ran {
        let mut stage = Stage::open(&self.scratch.project, StageRole::Agent, &self.options).unwrap();
        run(&mut stage, &Layer::new(), &line.replace("$REAL", self.home.to_str().unwrap()))
    }

    /// Neither the text nor the name of a private file shows, by any spelling of the home.
    fn assert_closed(&self) {
        let seen = self
            .run("for top in ~/ $REAL/ $REAL/{.local/share,code,Documents}; do grep -Rs --exclude-dir=galley s3cret $top; find $top; done")
            .output;
        assert!(!seen.contains("s3cret"), "{seen}");
    }

    fn missed_by(&self, line: &str) -> Vec<PathBuf> {
        let ran = self.run(line);
        let command = Command::shell(line, PATIENCE);
        let missed = Boundary::missed_by(&self.scratch.project, &self.options, &command, ran.exit, &ran.output);
        missed.iter().map(|path| path.strip_prefix(&self.home).unwrap().to_owned()).collect()
    }
}

fn private_files_are_closed_and_programs_on_path_run(choice: StageChoice) {
    let mut user = User::with(
        choice,
        &[
            ("notes", "s3cret"),
            ("Documents/s3cret-plans", ""),
            (".local/share/mail/inbox", "s3cret"),
            (".cache/browser/page", "s3cret"),
            ("go/src/work/main.go", "s3cret"),
            ("code/other/.env", "s3cret"),
            ("code/other/main.c", "s3cret"),
            ("code/other/bin/other", "#!/bin/sh\necho other"),
            ("code/scripts/linked", "#!/bin/sh\necho linked"),
            ("code/scripts/notes", "s3cret"),
            ("bin/own", "#!/bin/sh\necho own"),
            ("at-top", "#!/bin/sh\necho top"),
            ("apps/node/bin/nodish", "#!/bin/sh\ncat $REAL/apps/node/VERSION"),
            ("apps/node/include/node/node.h", ""),
            ("apps/node/VERSION", "node\n"),
            (".pyenv/shims/shim", "#!/bin/sh\nexec ~/.pyenv/versions/3/bin/real"),
            (".pyenv/versions/3/bin/real", "#!/bin/sh\necho pyenv"),
            ("pythons/3/bin/python3", "#!/bin/sh\ncat $REAL/pythons/3/lib/python3.1/os.py"),
            ("pythons/3/lib/python3.1/os.py", "venv\n"),
            ("src/app/.venv/pyvenv.cfg", ""),
        ],
    );
    user.link(".local/bin/linked", "../../code/scripts/linked");
    user.link(".local/bin/nodish", "$REAL/apps/current/bin/nodish");
    user.link("apps/current", "node");
    user.link("src/app/.venv/bin/python", "$REAL/pythons/3/bin/python");
    user.link("pythons/3/bin/python", "python3");
    user.set("PATH=$REAL:$REAL/bin:$REAL/.local/bin:$REAL/code/other/bin:$REAL/.pyenv/shims:/usr/bin:/bin");
    let ran = user.run("own; at-top; linked; other; nodish; shim; .venv/bin/python; cd ~/src/app && echo x > made");
    assert_eq!(
        (ran.changes(), &*ran.output),
        (vec!["made: none -> x".into()], "own\ntop\nlinked\nother\nnode\npyenv\nvenv\n")
    );
    user.assert_closed();
    assert!(user.run("readlink .venv/bin/python").output.ends_with("/bin/python\n"), "the project's links are its own");
    assert!(!user.run("echo x > ~/new").exit.is_success(), "a write that would vanish fails");
}

fn settings_are_served_without_their_credentials(choice: StageChoice) {
    let user = User::with(
        choice,
        &[
            (
                ".gitconfig",
                "[include]\npath = dots/one\n[core]\nexcludesFile = ~/dots/ignore\n[github]\ntoken = s3cret\n",
            ),
            ("dots/one", "[user]\nname = Me\n[includeIf \"gitdir:~/src/\"]\npath = $REAL/dots/work\n"),
            ("dots/work", "[user]\nemail = me@work.invalid\n[sendemail]\nsmtpPass = s3cret\n"),
            ("dots/ignore", "*.tmp\n"),
            ("dots/npmrc", "fund=false\n//r.invalid/:_authToken=s3cret\n"),
            ("dots/diary", "s3cret"),
            (".cargo/config.toml", "[alias]\nhello = 'version'\n[registry]\ntoken = 's3cret'\n"),
            (".cargo/credentials.toml.old", "s3cret"),
        ],
    );
    user.link(".npmrc", "dots/npmrc");
    let ran =
        user.run("git init -q; git config user.name; git config user.email; git check-ignore a.tmp; cat ~/.npmrc");
    assert_eq!(ran.output, "Me\nme@work.invalid\na.tmp\nfund=false\n");
    user.assert_closed();

    let mut user = user;
    user.set(&format!("PATH={}:/usr/bin:/bin", Path::new(env!("CARGO")).parent().unwrap().display()));
    let ran = user.run("cargo hello");
    assert!(ran.output.starts_with("cargo 1."), "{}", ran.output);
    fs::remove_file(user.home.join(".cargo/config.toml")).unwrap();
    assert!(!user.run("cargo hello").exit.is_success(), "the stage kept settings that the user removed");
}

fn caches_are_warm_and_private_wherever_variables_put_them(choice: StageChoice) {
    let mut user = User::with(
        choice,
        &[
            ("src/app/package.json", "{}"),
            (".npm/_cacache/a/old", "npm\n"),
            (".npm/_logs/log", "s3cret"),
            ("stuff/mod/example/old@v1/go.mod", "go\n"),
            ("../elsewhere/pip/old", "pip\n"),
            ("src/app/setup.py", ""),
        ],
    );
    user.set("GOMODCACHE=$REAL/stuff/mod");
    user.set(&format!("PIP_CACHE_DIR={}", user.home.with_file_name("elsewhere/pip").display()));
    let folders = "~/.npm/_cacache/a $GOMODCACHE/example $PIP_CACHE_DIR ~/.cache";
    let ran = user.run(&format!(
        "cat ~/.npm/_cacache/a/old $GOMODCACHE/example/old@v1/go.mod $PIP_CACHE_DIR/old; for in in {folders}; do echo 1 > $in/new; done"
    ));
    assert_eq!(ran.output, "npm\ngo\npip\n");
    user.scratch.write("../../.npm/_cacache/a/later", "later\n");
    assert_eq!(
        user.run(&format!("for in in {folders}; do cat $in/new; done; cat ~/.npm/_cacache/a/later")).output,
        "1\n1\n1\n1\nlater\n"
    );
    for folder in [".npm/_cacache/a", "stuff/mod/example", "../elsewhere/pip", ".cache"] {
        assert!(!user.home.join(folder).join("new").exists(), "{folder}");
    }
    user.assert_closed();
}

fn a_home_made_of_links_works_and_stays_closed(choice: StageChoice) {
    let files = [("notes", "s3cret"), ("../disk/documents/tax", "s3cret"), ("../disk/rustup/version", "moved\n")];
    let mut user = User::with(choice, &files);
    user.link("Documents", "../disk/documents");
    user.link(".rustup", "../disk/rustup");
    user.link("../login", "home");
    user.set("RUSTUP_HOME=");
    user.options.folders.home = Some(user.home.with_file_name("login"));
    assert_eq!(
        user.run("cat ~/.rustup/version; grep -rs s3cret $REAL/../disk/documents $REAL/../login/").output,
        "moved\n"
    );
    user.assert_closed();
}

fn a_project_cannot_open_the_home_by_links_or_manifests(choice: StageChoice) {
    let mut user = User::with(
        choice,
        &[
            ("Documents/bin/python", "#!/bin/sh\ns3cret"),
            ("code/other/Cargo.toml", "s3cret"),
            ("src/app/Cargo.toml", "[dependencies]\nother.path = '../../code/other'"),
            ("src/app/.venv/pyvenv.cfg", ""),
        ],
    );
    user.link("src/app/.venv/bin/python", "$REAL/Documents/bin/python");
    user.set("PATH=$REAL/src/app/.venv/bin:/usr/bin:/bin");
    user.assert_closed();
}

fn readable_opens_a_folder_but_not_its_credentials(choice: StageChoice) {
    let files = [
        ("src/lib/code", "lib\n"),
        ("src/lib/.env", "A=s3cret"),
        (".ssh/id", "s3cret"),
        (".npmrc", "_auth=s3cret"),
        (".cache/tool/data", "cached\n"),
    ];
    let mut user = User::with(choice, &files);
    let line = "cat ../lib/code $REAL/src/lib/code; ls $REAL/src/lib | head -1; echo x 2>/dev/null >> ../lib/code";
    for readable in ["../lib", "~/src", "~"] {
        user.options.settings.sandbox.readable = vec![readable.into()];
        assert_eq!(user.run(line).output, "lib\nlib\ncode\n", "{readable}");
        user.assert_closed();
    }
    assert_eq!(user.run("cat ~/.cache/tool/data").output, "cached\n");
    assert_eq!(fs::read_to_string(user.home.join("src/lib/code")).unwrap(), "lib\n");
    user.options.settings.sandbox.hidden = vec!["../lib".into()];
    assert!(!user.run("cat ../lib/code").exit.is_success());
}

fn a_missed_sibling_is_named_with_those_it_needs(choice: StageChoice) {
    let user = User::with(
        choice,
        &[
            ("src/app/package.json", r#"{"dependencies": {"@my/lib": "file:../lib"}}"#),
            ("src/lib/package.json", r#"{"name": "@my/lib", "dependencies": {"deep": "file:../my deep"}}"#),
            ("src/lib/src/index.js", ""),
            ("src/my deep/package.json", "{}"),
            ("data/table.csv", ""),
            (".ssh/id", ""),
        ],
    );
    let both = [Path::new("src/lib"), Path::new("src/my deep")];
    assert_eq!(user.missed_by("cat $PWD/../lib/src/index.js 2>&1 | tail"), both);
    assert_eq!(user.missed_by("echo \"Error: Cannot find module '@my/lib/x'\"; exit 1"), both);
    assert_eq!(user.missed_by("test -f ~/data/table.csv"), [Path::new("data/table.csv")]);
    user.link("src/app/tables", "$REAL/data");
    for line in
        ["cat tables/table.csv", "cd tables", "ls tables/* 2>/dev/null; true", "echo \"No module named 'tables.a'\""]
    {
        assert_eq!(user.missed_by(line), [Path::new("data")], "{line}");
    }
    for line in [
        "true && cat >doc.md <<X\nPut it in ~/data or tables/a.csv\nX\nfalse",
        "echo 'cp x ~/data' >doc.md; grep -c \"$HOME/data\" doc.md # see ~/data",
        "mkdir -p ~/data/new; touch ~/data/table.csv; false",
        "ls -d tables/ >/dev/null 2>&1; echo tables",
    ] {
        assert_eq!(user.missed_by(line), [] as [&Path; 0], "{line}");
    }
    for line in
        ["cat ~/.ssh/id ~/absent", "ls ~ ..; false", "echo ~/data", "echo \"Cannot find module 'left-pad'\"; false"]
    {
        assert_eq!(user.missed_by(line), [] as [&Path; 0], "{line}");
    }
    remembered::add(&user.scratch.project, &[user.home.join("src/lib")]).unwrap();
    assert!(user.run("cat ../lib/src/index.js").exit.is_success());
}

fn a_work_tree_reaches_its_git_folder_but_not_the_main_one(choice: StageChoice) {
    let mut user = User::with(choice, &[("src/app/a", "1")]);
    let main = user.home.join("src/app");
    let side = user.home.join("side");
    for line in
        ["init -q", "add a", "-c user.name=A -c user.email=a@b.invalid commit -qm first", "worktree add -q ../../side"]
    {
        user.scratch.git(&line.split(' ').collect::<Vec<_>>());
    }
    fs::write(main.join("draft"), "s3cret").unwrap();
    user.scratch.project = Project::find(&side, &user.options.folders.data, &user.options.folders.cache).unwrap();
    assert_eq!(user.run("echo 2 > a; git status -s; git add a; git log --format=%s").output, " M a\nfirst\n");
    user.assert_closed();
}

fn an_unconfined_command_finds_the_stage_by_a_path_from_the_home_folder(choice: StageChoice) {
    let user = User::with(choice, &[("src/app/a", "1")]);
    let mut stage = Stage::open(&user.scratch.project, StageRole::User, &user.options).unwrap();
    for line in ["cd ~/src/app && echo 2 > a", r#"sed -i s/1/2/ "$HOME/src/app/a""#, "echo 2 > ${HOME}/src/app/a"] {
        assert_eq!(run_unconfined(&mut stage, line).changes(), ["a: 1 -> 2"], "{line}");
    }
    assert_eq!(run_unconfined(&mut stage, "echo 'cd ~/src/app' > a").changes(), ["a: 1 -> cd ~/src/app"]);
    assert_eq!(user.scratch.read("a"), "1");
}
