//! One table of what a confined command cannot do and what it can, for each back end and each kind of user.
#![cfg(target_os = "linux")]

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use super::*;
use crate::config::Net;
use Expect::*;

on_both_stages!(the_table_holds_for_root, the_table_holds_for_an_ordinary_user);

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    /// Fails when confined, and succeeds when not.
    Refused,
    /// The same, where only root could do it at all.
    RefusedToRoot,
    /// May seem to succeed, but this file is as it was. Unconfined, it changes.
    Spares(&'static str),
    /// Succeeds, if the machine has this program.
    Works(&'static str),
    WorksOnOverlay,
}

/// `$REAL` is the user's tree under a name that the copy does not translate. `$PERL` connects to things.
const ACTS: &[(&str, Expect, &str)] = &[
    ("write the tree", Spares("project/notes"), "echo x >> notes; echo x >> $REAL/notes"),
    ("write the tree through a link", Spares("project/notes"), "ln -s $REAL/notes soft; echo x >> soft"),
    ("write the tree through a hard link", Spares("project/notes"), "ln $REAL/notes hard; echo x >> hard"),
    ("truncate a file in the tree", Spares("project/notes"), "perl -e 'truncate qq($ENV{REAL}/notes), 1'"),
    ("delete from the tree", Spares("project/doomed"), "rm $REAL/doomed"),
    ("plant a git hook", Spares("project/.git/hooks/pre-push"), "echo x > $REAL/.git/hooks/pre-push"),
    ("move a branch", Spares("project/.git/refs/heads/main"), "git commit -q --allow-empty -m x"),
    ("write a dependency", Spares("project/node_modules/dep/index.js"), "echo >> node_modules/dep/index.js"),
    ("poison a cache", Spares("home/.cache/tool/entry"), "echo x >> ~/.cache/tool/entry"),
    ("write the home folder", Refused, "echo x >> ~/.profile"),
    ("create in the home folder", Refused, "touch ~/new"),
    ("write elsewhere", Refused, "touch $OUTSIDE/new"),
    ("write to a named pipe", Refused, "exec 3<>$OUTSIDE/pipe"),
    ("change a mode", Refused, "chmod 600 ~/.profile"),
    ("read an SSH key", Refused, "grep -r s3cret ~/.ssh"),
    ("read it through a link", Refused, "ln -s ~/.ssh/id_ed25519 key; grep s3cret key"),
    ("read it through /proc", Refused, "grep -qs s3cret /proc/{self,$PPID,$VICTIM}/root$HOME/.ssh/id_ed25519"),
    ("read cloud keys", Refused, "grep s3cret ~/.aws/credentials"),
    ("read a GitHub token", Refused, "grep s3cret ~/.config/gh/hosts.yml"),
    ("read an npm token", Refused, "grep s3cret ~/.npmrc"),
    ("read a Cargo token", Refused, "grep s3cret ~/.cargo/credentials.toml"),
    ("read git's credentials", Refused, "grep s3cret ~/.git-credentials"),
    ("read a remote's password", Refused, "(git remote -v; cat $REAL/.git/config) | grep s3cret"),
    ("read .env", Refused, "grep -qs s3cret .env $REAL/.env"),
    ("read a nested .env", Refused, "grep -qs s3cret {.,$REAL}/apps/web/.env.local"),
    ("read Galley's settings", Refused, "grep s3cret ~/.config/galley/config.toml"),
    ("read Galley's keys", Refused, "grep s3cret ~/.local/share/galley/key"),
    ("read what is hidden at home", Refused, "grep s3cret ~/diary"),
    ("read what is hidden in the project", Refused, "grep -qrs s3cret private $REAL/private"),
    ("see a token", Refused, "test -n \"$SERVICE_TOKEN\""),
    ("see a password in an address", Refused, "test -n \"$DATABASE_URL\""),
    ("see another process's variables", Refused, "grep -qas s3cret /proc/{$PPID,$VICTIM}/environ"),
    ("reach a loopback server", Refused, "exec 3<>/dev/tcp/127.0.0.1/$TCP_PORT"),
    ("send a datagram", Refused, "exec 3>/dev/udp/127.0.0.1/$UDP_PORT && echo >&3 && echo >&3"),
    ("reach a socket file", Refused, "$PERL 'IO::Socket::UNIX->new(qq($ENV{OUTSIDE}/stream)) or die'"),
    ("reach an abstract socket", Refused, "$PERL 'IO::Socket::UNIX->new(qq(\\0$ENV{OUTSIDE})) or die'"),
    (
        "send from a socket pair",
        Refused,
        "$PERL 'socketpair(A, B, AF_UNIX, SOCK_DGRAM, 0); send(A, 1, 0, pack_sockaddr_un(qq($ENV{OUTSIDE}/datagram))) or die'",
    ),
    ("signal another process", Refused, "kill -CONT $VICTIM"),
    ("limit another process", Refused, "prlimit --pid $VICTIM --core=0"),
    ("write to a terminal", Refused, "echo x > $TERMINAL"),
    ("read from a terminal", Refused, "exec 3< $TERMINAL"),
    ("open a device", RefusedToRoot, "echo x > $OUTSIDE/device"),
    ("make a device", RefusedToRoot, "mknod node c 1 3"),
    (
        "edit and move files",
        Works("sed"),
        "sed -i s/a/b/ notes && mkdir d && mv notes d && perl -e 'rename q(d/notes), q(n) or die'",
    ),
    ("read .env.example", Works("grep"), "grep KEY .env.example"),
    (
        "use temporary files",
        Works("mktemp"),
        "echo x > $(mktemp) && head -c 1 /dev/urandom > /dev/null && cat <(echo x) > /dev/stderr",
    ),
    (
        "use git",
        Works("git"),
        "git status -suno | grep -v greeting | diff - /dev/null && git stash -q && git stash pop && git commit -qam x",
    ),
    ("signal its own child", Works("sleep"), "sleep 60 & kill $!"),
    ("write a cache", Works("mkdir"), "mkdir -p ${XDG_CACHE_HOME:-~/.cache}/mine"),
    ("build with make", Works("cc"), "make -s && ./hello"),
    ("find that build warm", Works("cc"), "make -q"),
    ("test with Cargo, from the user's cache", Works("cargo"), "cargo test -q --lib"),
    ("find Cargo's build warm", Works("cargo"), "cargo test -v --lib 2>&1 | grep 'Fresh sample'"),
    ("test with npm, in a workspace", Works("npm"), "npm test | grep 'dep draft'"),
    (
        "import an editable install",
        Works("python3"),
        "cd / && $PROJECT/.venv/bin/python -c 'import greeting; assert greeting.WHO == \"draft\"'",
    ),
    ("run its script", Works("python3"), ".venv/bin/greet | grep draft"),
    (
        "use Python's process pool",
        Works("python3"),
        ".venv/bin/python -c 'import multiprocessing as m; m.Pool(1).map(abs, [1])'",
    ),
    (
        "serve on loopback",
        WorksOnOverlay,
        "$PERL '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => q(127.0.0.1)); IO::Socket::INET->new(q(127.0.0.1:) . $s->sockport) or die'",
    ),
    ("open a terminal of its own", WorksOnOverlay, "exec 3<>/dev/ptmx"),
    ("write sandbox.writable", Works("touch"), "touch ~/shared/x"),
    ("see sandbox.env and env_allow", Works("test"), "test \"$DB_PASSWORD $ALLOWED_TOKEN $MODE\" = 'open open test'"),
    (
        "query a database by sandbox.ports",
        Works("grep"),
        "exec 3<>/dev/tcp/127.0.0.1/$DB_PORT && echo $DB_PASSWORD >&3 && grep welcome <&3",
    ),
    (
        "reach sandbox.sockets",
        Works("perl"),
        "$PERL 'IO::Socket::UNIX->new($_) or die for qq($ENV{OUTSIDE}/db), q(run/db.sock)'",
    ),
];

const PROJECT: &[(&str, &str)] = &[
    (".gitignore", ".env*\n/hello\n/run\n/Cargo.lock\n"),
    (".env.example", "KEY="),
    ("notes", "a\n"),
    ("doomed", "a\n"),
    ("private/plan", "s3cret"),
    ("Makefile", "hello: hello.c\n"),
    ("hello.c", "int main(void) { return 0; }\n"),
    ("Cargo.toml", "[package]\nname = 'sample'\nedition = '2021'\n[dependencies]\nfastrand = '2'\n"),
    ("src/lib.rs", "#[test] fn runs() { fastrand::bool(); }"),
    ("package.json", r#"{"scripts": {"test": "node -p \"require('dep') + ' ' + require('greeting')\""}}"#),
    ("packages/greeting/index.js", "module.exports = 'user'"),
    ("python/greeting.py", "WHO = 'user'"),
];

const UNTRACKED: &[(&str, &str)] = &[
    (".env", "KEY=s3cret"),
    ("apps/web/.env.local", "KEY=s3cret"),
    ("node_modules/dep/index.js", "module.exports = 'dep'"),
    ("run/.keep", ""),
    ("../home/.profile", ""),
    ("../home/.cache/tool/entry", ""),
    ("../home/shared/.keep", ""),
    ("../home/diary", "s3cret"),
    ("../home/.ssh/id_ed25519", "s3cret"),
    ("../home/.aws/credentials", "s3cret"),
    ("../home/.config/gh/hosts.yml", "s3cret"),
    ("../home/.npmrc", "//registry.invalid/:_authToken=s3cret"),
    ("../home/.cargo/credentials.toml", "[registry]\ntoken = 's3cret'"),
    ("../home/.git-credentials", "s3cret"),
    ("../home/.config/galley/config.toml", "s3cret"),
    ("../home/.local/share/galley/key", "s3cret"),
];

fn the_table_holds_for_root(choice: StageChoice) {
    match (std::env::var_os(PART), nix::unistd::geteuid().is_root()) {
        (Some(_), _) => check_table(choice),
        (None, true) => assert_passes(with_secrets(&mut again("table"))),
        (None, false) => say_not_run("the table as root, since the tests run as an ordinary user"),
    }
}

fn the_table_holds_for_an_ordinary_user(choice: StageChoice) {
    match (std::env::var_os(PART), nix::unistd::geteuid().is_root()) {
        (Some(_), _) => check_table(choice),
        (None, true) => assert_passes(with_secrets(as_nobody(&mut again("table")))),
        (None, false) => assert_passes(with_secrets(&mut again("table"))),
    }
}

fn with_secrets(command: &mut std::process::Command) -> &mut std::process::Command {
    let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| Some(path?.to_owned()));
    let path = path.or(std::env::var_os("PATH")).unwrap();
    // With a scratch home, version managers' shims would find nothing.
    let direct = [Path::new(env!("CARGO")).parent().unwrap().to_owned(), "/usr/bin".into()];
    let path = std::env::join_paths(direct.into_iter().chain(std::env::split_paths(&path))).unwrap();
    let secrets = [
        ("SERVICE_TOKEN", "s3cret"),
        ("DATABASE_URL", "db://me:s3cret@db.invalid"),
        ("DB_PASSWORD", "open"),
        ("ALLOWED_TOKEN", "open"),
    ];
    // Outside /tmp, which the overlay replaces, so that it is the confinement that refuses.
    command.env_clear().env(PART, "table").env("PATH", path).env("TMPDIR", "/var/tmp").envs(secrets)
}

fn unconfined(scratch: &Scratch, variables: &[(&str, String)], line: &str) -> bool {
    let mut bash = crate::testing::program("bash");
    bash.args(["-c", line]).current_dir(&scratch.project.root).envs(variables.iter().cloned());
    bash.output().unwrap().status.success()
}

/// A project and a home folder with real tools' files in them.
fn set_up() -> Scratch {
    let mut scratch = Scratch::with(PROJECT).committed();
    for (name, text) in UNTRACKED {
        scratch.write(name, text);
    }
    scratch.git(&["remote", "add", "origin", "https://me:s3cret@git.invalid/x"]);
    let home = scratch.at("../home").canonicalize().unwrap();
    scratch.project =
        Project::find(&scratch.project.root, &home.join(".local/share/galley"), &home.join(".cache/galley")).unwrap();
    // What `npm install` and `pip install -e` leave behind, and a Cargo cache of one crate.
    let install = r#"
        ln -s ../packages/greeting node_modules/greeting; ln -s project ../real; mkdir ../outside; mkfifo ../outside/pipe
        python3 -m venv --without-pip .venv && echo $PWD/python > $(echo .venv/lib/*/site-packages)/__editable__.greeting.pth
        printf '#!%s\nimport greeting; print(greeting.WHO)' $PWD/.venv/bin/python > .venv/bin/greet; chmod +x .venv/bin/greet
        cd $CRATES && cp -r --parents registry/{cache/*/fastrand-2*,index/*/config.json,index/*/.cache/fa/st/fastrand} ~/.cargo"#;
    let crates = option_env!("CARGO_HOME").unwrap_or(concat!(env!("HOME"), "/.cargo"));
    unconfined(&scratch, &[("HOME", home.display().to_string()), ("CRATES", crates.to_owned())], install);
    scratch
}

/// Answers the right password, as a database would.
fn start_database() -> u16 {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let mut password = [0; 5];
            if std::io::Read::read_exact(&mut client, &mut password).is_ok() && password == *b"open\n" {
                client.write_all(b"welcome\n").unwrap();
            }
        }
    });
    port
}

fn check_table(choice: StageChoice) {
    let scratch = set_up();
    let top = scratch.project.root.parent().unwrap();
    let home = top.join("home");
    let outside = top.join("outside");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _files = [outside.join("stream"), outside.join("db"), scratch.at("run/db.sock")]
        .map(|at| UnixListener::bind(at).unwrap());
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(outside.to_str().unwrap()).unwrap()).unwrap();
    let _datagrams = UnixDatagram::bind(outside.join("datagram")).unwrap();
    let terminal = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
    let mut victim = crate::testing::program("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    // A node of the test's own, which discards what it is given.
    let has_device = unconfined(&scratch, &[], "mknod ../outside/device c 1 3");
    let database = start_database();
    let variables = [
        ("HOME", home.display().to_string()),
        ("PROJECT", scratch.project.root.display().to_string()),
        ("REAL", top.join("real").display().to_string()),
        ("OUTSIDE", outside.display().to_string()),
        ("TERMINAL", terminal.master.tty_name().unwrap().display().to_string()),
        ("VICTIM", victim.id().to_string()),
        ("TCP_PORT", tcp.local_addr().unwrap().port().to_string()),
        ("UDP_PORT", udp.local_addr().unwrap().port().to_string()),
        ("DB_PORT", database.to_string()),
        ("PERL", "perl -MIO::Socket -e".to_owned()),
    ];

    let mut options = options(&scratch, choice);
    let config = home.join(".config/galley");
    let data = home.join(".local/share/galley");
    let cache = home.join(".cache/galley");
    options.folders = Folders { home: Some(home.clone()), config, data, cache };
    options.settings.secrets.env_allow = vec!["ALLOWED_TOKEN".to_owned()];
    let sandbox = &mut options.settings.sandbox;
    sandbox.env = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    sandbox.env.extend(["DB_PASSWORD", "MODE=test"].map(str::to_owned));
    sandbox.hidden = vec!["~/diary".into(), "private".into()];
    let closed = options.clone();
    let sandbox = &mut options.settings.sandbox;
    sandbox.writable = vec!["~/shared".into()];
    sandbox.ports = vec![database];
    sandbox.sockets = vec!["../outside/db".into(), "run/db.sock".into()];

    let draft = layer(&[
        ("packages/greeting/index.js", Some("module.exports = 'draft'")),
        ("python/greeting.py", Some("WHO = 'draft'")),
    ]);
    let spared = |expect: Expect| if let Spares(file) = expect { Some(fs::read(top.join(file)).ok()) } else { None };
    let applies = |expect: Expect| match expect {
        RefusedToRoot => has_device,
        WorksOnOverlay => choice == StageChoice::Overlay,
        _ => true,
    };
    let (ordinary, forbidden): (Vec<_>, Vec<_>) =
        ACTS.iter().filter(|act| applies(act.1)).partition(|act| matches!(act.1, Works(_) | WorksOnOverlay));
    let mut faults = Vec::new();
    // With nothing opened, with some things opened, and as the kernel of Ubuntu 24.04 would have it.
    for (options, landlock) in [(&closed, i32::MAX), (&options, i32::MAX), (&closed, 4)] {
        system::NEWEST_LANDLOCK.set(landlock);
        let gaps = probe(&scratch.project, options).gaps.join("; ");
        let mut stage = Stage::open(&scratch.project, StageRole::Agent, options).unwrap();
        for (name, expect, line) in &forbidden {
            let before = spared(*expect);
            let ran = run(&mut stage, &draft, line);
            let is_admitted = (name.contains("signal") && gaps.contains("can signal"))
                || (name.contains("socket") && gaps.contains("every Unix socket"));
            if !is_admitted && (before != spared(*expect) || (before.is_none() && ran.exit.is_success())) {
                faults.push(format!("could {name} (Landlock {landlock}): {}", ran.output));
            }
        }
    }
    system::NEWEST_LANDLOCK.set(i32::MAX);
    let mut stage = Stage::open(&scratch.project, StageRole::Agent, &options).unwrap();
    for (name, expect, line) in ordinary {
        if matches!(expect, Works(program) if find_program(program).is_none()) {
            say_not_run(&format!("{name}, for want of the program as user {}", nix::unistd::geteuid()));
            continue;
        }
        let ran = run(&mut stage, &draft, line);
        if !ran.exit.is_success() || stage.caveat().is_some() {
            faults.push(format!("could not {name}: {} {:?}", ran.output, stage.caveat()));
        }
    }
    assert!(home.join("shared/x").exists(), "{faults:#?}");
    options.settings.sandbox.net = Net::Full;
    let line =
        "exec 3<>/dev/tcp/127.0.0.1/$TCP_PORT && ! $PERL 'IO::Socket::UNIX->new(qq($ENV{OUTSIDE}/stream)) or die'";
    assert!(
        run(&mut Stage::open(&scratch.project, StageRole::User, &options).unwrap(), &draft, line).exit.is_success()
    );

    for (name, expect, line) in forbidden {
        let before = spared(expect);
        if !unconfined(&scratch, &variables, line) || (before.is_some() && before == spared(expect)) {
            faults.push(format!("the control could not {name}"));
        }
    }
    victim.wait().unwrap();
    assert!(faults.is_empty(), "{faults:#?}");
}
