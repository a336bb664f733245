//! What the agent gets of credential files and hidden paths, through whole sessions.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::draft::NoteKind;
use crate::journal::Item;
use crate::protocol::{Answer, Request};
use crate::stage::{StageOptions, probe};
use crate::testing::server::{Script, edit, shell};
use crate::testing::{Live, Scratch, say_not_run};

/// Every secret here has this in it.
const MARK: &str = "T5wq9Zk";

/// The start of a `[sandbox]` section for each stage that can confine commands here.
fn stages() -> Vec<String> {
    let can_confine = |settings: &String| {
        let scratch = Scratch::with(&[]);
        let config = scratch.config(settings);
        let found =
            probe(&scratch.project, &StageOptions { settings: config.settings, folders: config.inputs.folders });
        if !found.confined {
            say_not_run(&found.gaps.join("; "));
        }
        found.confined
    };
    ["overlay", "copy"].map(|stage| format!("[sandbox]\nstage = {stage:?}\n")).into_iter().filter(can_confine).collect()
}

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({"path": path}))
}

fn project() -> Scratch {
    let old =
        [(".gitignore", ".env\n*.log\n/out\n"), (".env", "KEY=oT5wq9Zk\n"), (".env.test", "TOKEN=fixture-4711\n")];
    let scratch = Scratch::with(&old).committed();
    scratch.git(&["rm", "-q", ".env"]);
    scratch.git(&["commit", "-qm", "untrack"]);
    scratch.write(".env", "PORT=1\r\nDB_PASSWORD=\"aT5wq9Zk\"\r\nPIN=97531\r\n");
    scratch
}

#[track_caller]
fn assert_nothing_leaked(live: &Live) {
    let sent = live.server.requests().pop().unwrap().1;
    assert!(!sent.contains(MARK) && !sent.contains("PIN=97531"), "{:#?}", live.results());
}

fn flags(live: &Live, name: &str) -> Vec<NoteKind> {
    live.change(name).notes.iter().map(|note| note.kind.clone()).collect()
}

#[test]
fn harmless_values_stay_and_secrets_reach_no_tool_or_command() {
    for settings in stages() {
        let scratch = project();
        scratch.write("app.log", "tried oT5wq9Zk, then aT5wq9Zk\n");
        scratch.write("keys/real", "TOKEN=bT5wq9Zk\n");
        scratch.write("../outside", "SIZE=7\nTOKEN=cT5wq9Zk\n");
        symlink("keys/real", scratch.at("inside.env")).unwrap();
        symlink("../outside", scratch.at("outside.env")).unwrap();
        let calls = [
            (read("app.log"), "tried [REDACTED], then [REDACTED]"),
            (read(".env"), "PORT=1\nDB_PASSWORD=\"galley_stand_in_"),
            (read("keys/real"), "TOKEN=galley_stand_in_"),
            (read("outside.env"), "SIZE=7\nTOKEN=galley_stand_in_"),
            (("grep", json!({"pattern": "TOKEN"})), "keys/real:1:TOKEN=galley_stand_in_"),
            (shell("cat .env *.env keys/real ../outside 2>/dev/null | grep -c 'T5w.9Zk'"), "0\n"),
            (
                shell("cat .env *.env | grep -c stand_in; grep -h SIZE *.env; cat .env.test"),
                "4\nSIZE=7\nTOKEN=fixture-4711",
            ),
            (shell("git log -p"), "-KEY=[REDACTED]"),
        ];
        let live = Live::after_calls(scratch, &settings, &calls.clone().map(|(call, _)| call));
        for (result, (call, words)) in live.results().iter().zip(&calls) {
            assert!(result.contains(words), "{settings}{call:?} gave {result:?}");
        }
        assert_nothing_leaked(&live);
        assert!(
            live.state.draft.is_empty() && live.server.requests().pop().unwrap().1.contains("replaced by stand-ins")
        );
        let is_notice = |item: &Item| matches!(item, Item::Notice(_, text) if text.contains("stand-ins"));
        assert_eq!(live.state.entries.iter().filter(|entry| is_notice(&entry.item)).count(), 1);
    }
}

#[test]
fn an_edit_keeps_the_real_bytes_and_a_moved_or_lost_secret_is_flagged() {
    for settings in stages() {
        let scratch = project();
        scratch.write("a.tfvars", "size = 1\npassword = \"bT5wq9Zk\"\n");
        scratch.write("api/.env", "PORT=1\nKEY=cT5wq9Zk\n");
        scratch.write("out/.env", "KEY=dT5wq9Zk\n");
        scratch.write(".npmrc", "a=1\n_authToken=eT5wq9Zk\n");
        let patch = "--- a/a.tfvars\n+++ b/a.tfvars\n@@\n-size = 1\n+size = 2\n";
        let calls = [
            edit(".env", "PORT=1", "PORT=2"),
            shell(
                "sed -i s/PORT=2/PORT=3/ .env; sed -i s/PORT=1/PORT=2/ api/.env; grep PIN .env > copy.txt; rm -rf out",
            ),
            ("apply_patch", json!({"patch": patch})),
            ("write_file", json!({"path": ".npmrc", "content": "a=2\n"})),
            read(".env"),
        ];
        let live = Live::after_calls(scratch, &settings, &calls);
        assert_eq!(live.proposed(".env"), live.scratch.read(".env").replace("PORT=1", "PORT=3").as_bytes());
        assert_eq!(live.proposed("api/.env"), b"PORT=2\nKEY=cT5wq9Zk\n");
        assert_eq!(live.proposed("a.tfvars"), b"size = 2\npassword = \"bT5wq9Zk\"\n");
        assert_eq!(flags(&live, "a.tfvars"), []);
        assert!(flags(&live, "api/.env").iter().any(NoteKind::needs_a_person), "an ignored file waits for a person");
        assert!(flags(&live, "copy.txt").contains(&NoteKind::StandIn));
        assert!(flags(&live, ".npmrc").contains(&NoteKind::RemovesSecret));
        assert_eq!(live.state.draft.changes().len(), 5, "{:#?}", live.results());
        assert_nothing_leaked(&live);
    }
}

#[test]
fn an_encoded_or_hashed_stand_in_is_flagged_and_an_ordinary_change_is_not() {
    for settings in stages() {
        let calls = [
            shell("base64 < .env > base64.txt; od -An -tx1 .env > hex.txt"),
            shell("git hash-object .env > hash.txt"),
            shell(". ./.env 2>/dev/null; echo 'x = 1' > plain.txt"),
        ];
        let live = Live::after_calls(project(), &settings, &calls);
        assert_eq!([flags(&live, "base64.txt"), flags(&live, "hex.txt")], [[NoteKind::StandIn], [NoteKind::StandIn]]);
        assert_eq!(flags(&live, "hash.txt"), [NoteKind::FromStandIns { source: crate::testing::path(".env") }]);
        assert!(live.results()[1].contains("real_secrets: true"), "{:#?}", live.results());
        assert_eq!(flags(&live, "plain.txt"), []);
    }
}

#[test]
fn a_short_password_and_a_binary_key_reach_no_tool_or_command() {
    for settings in stages() {
        let scratch = project();
        scratch.write(".env", "DB_PASSWORD=x9K!\nADMIN_PASSWORD=admin\n");
        scratch.write("app.log", "admin logged in with x9K!\n");
        for name in ["aes.key", "tls.der", "release.p12"] {
            scratch.write(name, b"\x8f\0T5wq9Zk\xff");
        }
        let grep = ("grep", json!({"pattern": "T5w"}));
        let calls = [read("app.log"), shell("cat *.key *.der *.p12 | grep -ac T5w"), read("aes.key"), grep];
        let live = Live::after_calls(scratch, &settings, &calls);
        let results = live.results();
        assert!(
            results[0].contains("admin logged in with [REDACTED]") && results[1].starts_with("0\n"),
            "{results:#?}"
        );
        assert_nothing_leaked(&live);
    }
}

#[test]
fn one_question_gives_a_task_the_real_values() {
    let count = "grep -c 'T5w.9Zk' .env; grep PASS .env";
    let asking = ("shell", json!({"command": count, "real_secrets": true}));
    let failing = shell("echo password authentication failed; false");
    for settings in stages() {
        for (first, answer, expected) in [(&asking, Answer::Allow, "1\n"), (&failing, Answer::Deny, "0\n")] {
            let calls = [shell(count), first.clone(), asking.clone(), failing.clone(), shell(count), read(".env")];
            let mut live = Live::start(project(), &settings, vec![Script::calls(&calls)]);
            live.send(Request::Send("go".to_owned()));
            assert_eq!(live.answer(answer).subject, ".env");
            live.turn_end();
            let results = live.results();
            assert!(results[0].starts_with("0\n") && results[4].starts_with(expected), "{results:#?}");
            assert!(results[5].contains("PIN=galley_stand_in_"));
            assert_nothing_leaked(&live);
        }
    }
}

#[test]
fn a_hidden_path_is_hidden_from_tools_commands_and_gits_output() {
    for settings in stages() {
        let files = [("private/a b.txt", "aT5wq9Zk\n"), ("old/gone.csv", "bT5wq9Zk\n"), ("open.txt", "plain\n")];
        let scratch = Scratch::with(&files).committed();
        scratch.git(&["rm", "-qr", "old"]);
        scratch.git(&["commit", "-qm", "remove"]);
        scratch.write("deep/new.csv", "cT5wq9Zk\n");
        symlink("private", scratch.at("shortcut")).unwrap();
        let calls = [
            shell("git log -p; git grep T5w HEAD~; grep -r T5w ."),
            shell("git show 'HEAD:private/a b.txt'"),
            shell("git cat-file -p HEAD~:./old/gone.csv"),
            shell("git blame HEAD~ -- old/gone.csv"),
            read("private/a b.txt"),
            read("deep/new.csv"),
            ("grep", json!({"pattern": "T5w"})),
        ];
        let live = Live::after_calls(scratch, &format!("{settings}hidden = ['shortcut', '*.csv']"), &calls);
        assert!(live.results()[0].contains("+plain"), "{:#?}", live.results());
        assert_nothing_leaked(&live);
    }
}

#[test]
fn a_pass_that_read_stand_ins_says_so_and_a_second_run_asks_for_the_real_values() {
    for settings in stages() {
        let settings = format!("{settings}[test]\ncommand = '! grep -q PIN=97531 .env'");
        let mut live = Live::after_calls(project(), &settings, &[edit(".env.test", "TOKEN", "NAME")]);
        live.decide(".env.test", 0, crate::draft::Decision::Accepted);
        let first = live.send(Request::Test);
        live.told("A check passed with stand-ins for the secrets in .env,");
        live.reply(first).unwrap();
        let result = live.state.tests.clone().unwrap().result;
        assert_eq!((result.passed, result.summary.as_str()), (true, "passed (with stand-ins)"));
        assert!(result.caveat.unwrap().contains("secrets in .env. Test again"));

        let again = live.send(Request::Test);
        assert!(live.answer(Answer::Allow).title.contains("real secrets"));
        live.reply(again).unwrap();
        let result = live.state.tests.clone().unwrap().result;
        assert_eq!((result.passed, result.caveat), (false, None));
    }
}

#[test]
fn a_pass_that_opened_no_credential_file_is_a_plain_pass() {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version: Vec<u32> = release.split('.').map_while(|number| number.parse().ok()).collect();
    if version[..] < [6, 5][..] {
        return say_not_run("seeing which files a check opens, which takes Linux 6.5");
    }
    for settings in stages() {
        let settings = format!("{settings}[test]\ncommand = 'test -s .env'");
        let mut live = Live::after_calls(project(), &settings, &[edit(".env.test", "TOKEN", "NAME")]);
        live.decide(".env.test", 0, crate::draft::Decision::Accepted);
        for _ in 0..2 {
            live.request(Request::Test).unwrap();
        }
        let result = live.state.tests.clone().unwrap().result;
        assert_eq!((result.summary.as_str(), result.caveat), ("passed", None));
    }
}

#[test]
fn a_failed_check_names_the_files_that_had_stand_ins() {
    for settings in stages() {
        let settings = format!("{settings}[test]\ncommand = 'grep -q PIN=97531 .env'");
        let mut live = Live::after_calls(project(), &settings, &[edit(".env.test", "TOKEN", "NAME")]);
        live.decide(".env.test", 0, crate::draft::Decision::Accepted);
        live.send(Request::Test);
        live.told("Checks run with stand-ins for the secrets in .env.");
    }
}
