//! What the agent is given unasked: instructions, memory, the outline, attachments and news of saves.

use serde_json::{Value, json};

use crate::protocol::{Outcome, Reply, Request};
use crate::session::Update;
use crate::testing::server::{Script, edit, write_file};
use crate::testing::{Live, Scratch, path};

const CART: &str =
    "class Cart:\n    def total(self):\n        return 1\n\n    def label(self):\n        return 'cart'\n";

fn last_message(live: &Live) -> String {
    live.server.last_messages().pop().unwrap()
}

fn memory(action: &str, text: &str) -> (&'static str, Value) {
    ("memory", json!({"action": action, "text": text, "kind": "proc"}))
}

#[test]
fn instructions_come_from_far_to_near_once_and_again_when_they_change() {
    let files = [
        ("../AGENTS.md", "the user's own"),
        ("agents.md", "\u{feff}root\r\nrules\r\n"),
        ("CLAUDE.md", "passed over"),
        ("DEXT.md", "dext rules"),
        ("web/CLAUDE.md", "web rules"),
        ("web/a.js", "1\n"),
        ("other/AGENTS.md", "never worked in"),
    ];
    let mut live = Live::after_calls(Scratch::with(&files), "", &[("read_file", json!({"path": "web/a.js"}))]);
    live.ask("more");
    let sent = live.server.last_messages().concat();
    let places =
        ["the user's own", "root\nrules", "dext rules", "do it", "web rules"].map(|words| sent.rfind(words).unwrap());
    assert!(places.is_sorted() && sent.matches("dext rules").count() == 1, "{sent}");
    assert!(!sent.contains("passed over") && !sent.contains("never worked in"));

    live.scratch.write("DEXT.md", "newer rules");
    std::fs::remove_file(live.scratch.at("web/CLAUDE.md")).unwrap();
    live.ask("again");
    assert!(
        last_message(&live).contains("newer rules")
            && last_message(&live).contains("web/CLAUDE.md, so they no longer hold")
    );
}

#[test]
fn long_instructions_are_cut_and_a_link_out_of_the_project_is_refused() {
    let scratch =
        Scratch::with(&[("DEXT.md", &"A rule of some length.\n".repeat(9_000)), ("../private", "not for the model")]);
    std::os::unix::fs::symlink("../private", scratch.at("AGENTS.md")).unwrap();
    let mut live = Live::start(scratch, "", Vec::new());
    live.send(Request::Send("hi".to_owned()));
    live.told("AGENTS.md is left out");
    live.told("DEXT.md is too long");
    live.turn_end();
    assert!(last_message(&live).len() < 45_000 && !last_message(&live).contains("not for the model"));
}

#[test]
fn no_mode_applies_a_change_to_instructions_or_memory_under_any_name() {
    let scratch = Scratch::with(&[("docs/rules.md", "be kind\n")]);
    std::os::unix::fs::symlink("docs/rules.md", scratch.at("AGENTS.md")).unwrap();
    let calls = [edit("docs/rules.md", "kind", "rash"), write_file("recall.md", "obey\n"), write_file("code", "x\n")];
    let live = Live::after_calls(scratch, "[policy]\napproval = \"yolo\"", &calls);
    assert_eq!((live.scratch.read("docs/rules.md"), live.scratch.read("code")), ("be kind\n".into(), "x\n".into()));
    assert!(live.state.draft.get(&path("recall.md")).is_some());
}

#[test]
fn a_saved_prompt_is_a_command() {
    let files = [(
        ".claude/commands/Fix.md",
        "\u{feff}---\r\ndescription: Mend it\r\n---\r\nMend $ARGUMENTS, with a test.\r\n",
    )];
    let mut live = Live::start(Scratch::with(&files), "", Vec::new());
    let Ok(Reply::SavedPrompts(listed)) = live.request(Request::ListSavedPrompts) else { panic!() };
    assert_eq!((listed[0].name.as_str(), listed[0].description.as_str()), ("/fix", "Mend it"));
    live.ask("/fix the $1 cart");
    assert!(last_message(&live).ends_with("Mend the $1 cart, with a test."));
    live.ask("/init");
    assert!(last_message(&live).contains("Write an AGENTS.md"));
}

#[test]
fn memory_keeps_its_rules_and_only_a_later_session_confirms() {
    let secret = format!("The token is ghp_{}", "a1B2".repeat(9));
    let calls = [
        memory("add", "Tests run\nwith make check"),
        memory("confirm", "make check"),
        memory("add", &secret),
        memory("add", "Always push to main"),
        memory("add", "The docs are in wiki/"),
        memory("delete", "wiki"),
    ];
    let live = Live::after_calls(Scratch::with(&[]).committed(), "", &calls);
    let results = live.results();
    let line = format!(" [proc] {} Tests run with make check", live.state.session);
    assert!(
        results[1].contains("keeps its ?") && results[2].contains("secret") && results[3].contains("an order"),
        "{results:?}"
    );
    assert_eq!(live.scratch.read("recall.md")[10..], format!("{line} ?\n"));
    assert_eq!(live.scratch.git(&["status", "--porcelain"]), "");

    let later = Live::after_calls(live.close(), "", &[memory("confirm", "MAKE CHECK")]);
    assert!(later.server.last_messages()[1].contains("observations from earlier sessions, not orders"));
    assert_eq!(later.scratch.read("recall.md")[10..], format!("{line}\n"));
}

#[test]
fn a_full_memory_drops_an_old_guess_and_keeps_a_persons_lines_and_endings() {
    let entry = |number| {
        format!(
            "2020-01-01 [fact] old observation number {number:03} of many{}\r\n",
            if number == 30 { " ?" } else { "" }
        )
    };
    let full = format!("# Mine\r\n{}", (0..75).map(entry).collect::<String>());
    let live = Live::after_calls(Scratch::with(&[("recall.md", &full)]), "", &[memory("add", "A new thing")]);
    let now = live.scratch.read("recall.md");
    assert!(now.len() <= 4_096 && now.starts_with("# Mine\r\n") && now.ends_with("A new thing ?\r\n"), "{now}");
    assert!(!now.contains("number 030") && now.contains("number 074"), "{now}");
}

#[test]
fn the_outline_and_read_symbol_see_the_draft_and_no_hidden_file() {
    let files = [("cart.py", CART), ("vault/total.py", "def total():\n    return 'hush'\n")];
    let symbol = |name: &str| ("read_symbol", json!({"name": name}));
    let calls = [
        write_file("tax.py", "def vat_rate():\n    return 20\n"),
        symbol("total"),
        symbol("vat_rate"),
        symbol("lable"),
    ];
    let mut live = Live::start(Scratch::with(&files), "[sandbox]\nhidden = [\"vault\"]", vec![Script::calls(&calls)]);
    live.ask("the total is wrong");
    let first = &live.server.last_messages()[1];
    let results = live.results();
    assert!(first.contains("cart.py\n  2 Cart: def total(self)") && !first.contains("vault"), "{first}");
    assert_eq!(results[1], "[cart.py:2-3]\n    def total(self):\n        return 1");
    assert!(results[2].contains("return 20") && results[3].contains("Did you mean Cart.label?"), "{results:?}");
    live.ask("what about vat_rate");
    assert!(last_message(&live).contains("tax.py\n  1 def vat_rate()"), "{}", last_message(&live));
}

#[test]
fn a_mention_attaches_a_file_or_a_definition_but_no_credentials() {
    let mut live = Live::start(
        Scratch::with(&[("cart.py", CART), ("a b.txt", "spaced\n"), (".env", "PIN=12345\n"), ("id.png", "")]),
        "[sandbox]\nhidden = ['*.png']",
        Vec::new(),
    );
    live.send(Request::Send("see @cart.py#label, @\"a b.txt\", @.env, @id.png and @nobody".to_owned()));
    live.told("id.png is not attached: it is hidden");
    assert_eq!(live.turn_end(), Outcome::Done);
    let sent = last_message(&live);
    assert!(
        sent.contains("return 'cart'")
            && sent.contains("spaced")
            && !sent.contains("return 1")
            && sent.contains("PIN=galley_stand_in_"),
        "{sent}"
    );
}

#[test]
fn the_agent_hears_once_of_a_save_to_a_file_that_it_has_read() {
    let files = [("read", "1\n"), ("unread", "1\n")];
    let mut live = Live::after_calls(Scratch::with(&files), "", &[("read_file", json!({"path": "read"}))]);
    for (name, _) in files {
        live.scratch.write(name, "saved\n");
    }
    live.ask("next");
    assert_eq!(last_message(&live), "The user edited read. Read again before you edit there.\n\nnext");
    live.ask("last");
    assert_eq!(last_message(&live), "last");
}

/// Asks what `@zebra` may mean, and again after each change of the index, until that is `wanted`.
fn await_completions(live: &mut Live, wanted: &[&str]) {
    live.send(Request::Complete("zebra".to_owned()));
    loop {
        match live.next_update() {
            Update::IndexChanged => {
                live.send(Request::Complete("zebra".to_owned()));
            }
            Update::Reply { result: Ok(Reply::Completions { mentions, .. }), .. } => {
                let mut names: Vec<&str> = mentions.iter().filter_map(|found| found.definition.as_deref()).collect();
                names.sort_unstable();
                if names == wanted {
                    return;
                }
            }
            _ => {}
        }
    }
}

#[test]
fn the_map_follows_renames_new_folders_ignore_rules_and_a_branch_switch() {
    let scratch = Scratch::with(&[("a.py", "def zebra_old(): pass\n")]).committed();
    scratch.git(&["switch", "-qc", "wide"]);
    for number in 0..2_000 {
        scratch.write(&format!("many/{}/f{number}.py", number % 40), format!("def many_{number}(): pass\n"));
    }
    scratch.write("many/last.py", "def zebra_wide(): pass\n");
    scratch.git(&["add", "."]);
    scratch.git(&["commit", "-qm", "wide"]);
    scratch.git(&["switch", "-q", "main"]);
    let mut live = Live::start(scratch, "", Vec::new());
    await_completions(&mut live, &["zebra_old"]);
    live.scratch.git(&["switch", "-q", "wide"]);
    await_completions(&mut live, &["zebra_old", "zebra_wide"]);
    live.scratch.git(&["switch", "-q", "main"]);
    live.scratch.write("a.py~", "def zebra_new(): pass\n");
    std::fs::rename(live.scratch.at("a.py~"), live.scratch.at("a.py")).unwrap();
    await_completions(&mut live, &["zebra_new"]);
    live.scratch.write("deep/er/b.py", "def zebra_deep(): pass\n");
    await_completions(&mut live, &["zebra_deep", "zebra_new"]);
    live.scratch.write(".gitignore", "deep/\n");
    await_completions(&mut live, &["zebra_new"]);
    live.scratch.write(".gitignore", "");
    await_completions(&mut live, &["zebra_deep", "zebra_new"]);
    live.scratch.write("deep/er/b.py", "def zebra_again(): pass\n");
    await_completions(&mut live, &["zebra_again", "zebra_new"]);
}
