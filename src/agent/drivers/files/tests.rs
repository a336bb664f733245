use crate::protocol::Outcome;
use crate::testing::scripted_model::session_without_tools;
use crate::testing::server::Script;
use crate::testing::{Live, Scratch, numbered};

fn last_words(live: &Live) -> String {
    live.state.conversation.last().unwrap().text()
}

const STATS: &str =
    "import math\n\n\ndef mean(xs):\n    return sum(xs) / len(xs)\n\n\ndef root(x):\n    return math.sqrt(x)\n";

#[test]
fn a_model_that_pastes_code_for_a_call_is_given_the_files_from_then_on() {
    let whole = format!("```python\n{}```", STATS.replace("math.sqrt(x)", "x ** 0.5"));
    let (mut live, model) =
        session_without_tools("unsized", &[("stats.py", STATS)], &["```python\nmade up\n```", &whole]);
    assert_eq!(live.ask("In stats.py, use ** in root"), Outcome::Done);
    assert_eq!(live.proposed("stats.py"), STATS.replace("math.sqrt(x)", "x ** 0.5").as_bytes());
    assert!(model.requests()[1].text.contains(STATS));
}

#[test]
fn a_tiny_model_is_asked_once_with_the_file_and_a_cap() {
    let first = STATS.replace("len(xs)", "max(len(xs), 1)");
    let second = STATS.replace("len(xs)", "max(len(xs), 2)");
    let replies = [
        format!("Here:\n```python\n# src/stats.py\n{first}```\nRun:\n```bash\npython\n```"),
        format!("```\n{second}```"),
    ];
    let crlf = STATS.replace('\n', "\r\n");
    let (mut live, model) =
        session_without_tools("SmolLM2-1.7B", &[("src/stats.py", &crlf)], &[&replies[0], &replies[1]]);
    assert_eq!(live.ask("In `stats.py`, guard mean, e.g. against xs.empty."), Outcome::Done);
    assert_eq!(live.proposed("src/stats.py"), first.replace('\n', "\r\n").as_bytes());
    assert_eq!(last_words(&live), "Replaced src/stats.py.");
    live.ask("make that 2");
    assert_eq!(live.proposed("src/stats.py"), second.replace('\n', "\r\n").as_bytes());
    let asked = model.requests();
    assert!(asked.len() == 2 && asked[1].text.contains(&first));
    assert!(asked.iter().all(|request| request.tools == 0 && request.max_tokens.unwrap() < 600));
}

/// The file after a tiny model's one answer.
fn answered(name: &str, text: &str, request: &str, answer: &str) -> Option<String> {
    let (mut live, _) = session_without_tools("qwen:0.5b", &[(name, text)], &[answer]);
    assert_eq!(live.ask(&format!("In {name}, {request}")), Outcome::Done);
    (!live.state.draft.is_empty()).then(|| String::from_utf8(live.proposed(name)).unwrap())
}

#[test]
fn a_part_of_a_file_goes_to_its_place_and_deletes_nothing() {
    let code = |text: &str| format!("```\n{text}\n```");
    let stats = |request, answer: &str| answered("s.py", STATS, request, &code(answer));
    let changed = Some(STATS.replace("sum(xs) / len(xs)", "0"));
    assert_eq!(
        stats("fix mean", "def mean(xs):\n    return 0\n\n# ... rest unchanged\nresult = mean([])\nprint(result)"),
        changed
    );
    assert_eq!(
        stats("add one", "import os\n\ndef one():\n    return 1"),
        Some(format!("{}\n\ndef one():\n    return 1\n", STATS.replacen("math\n", "math\nimport os\n", 1)))
    );
    let without_root = STATS.split("\n\n\ndef root").next().unwrap();
    assert_eq!(stats("remove root", without_root), Some(format!("{without_root}\n")));
    assert_eq!(stats("fix mean", "return 0"), None);
    assert_eq!(stats("fix mean", &STATS.replace("return math.sqrt(x)", "# ... existing code")), None);

    let class =
        "class A {\n  one() {\n    return 1;\n  }\n\n  two() {\n    return 2;\n  }\n}\n\nmodule.exports = { A };\n";
    assert_eq!(answered("a.js", class, "fix two", &code("two() {\n  return 3;\n}")), Some(class.replace('2', "3")));
    assert_eq!(answered("a.js", class, "fix two", &code("class A {\n  two() {\n    return 3;\n  }\n}")), None);
    let script = "def f():\n    return 1\n\nprint(f())\n";
    assert_eq!(answered("a.py", script, "give 2", &code("def f():\n    return 2")), Some(script.replace('1', "2")));
}

#[test]
fn an_answer_that_goes_round_ends_and_only_what_is_whole_counts() {
    let new = STATS.replace("sum", "math.fsum");
    let round =
        format!("```python\n{STATS}```\nbecomes\n```python\n{new}```\n```python\n{new}```\n```python\nimport ma✂");
    assert_eq!(answered("s.py", STATS, "use fsum", &round), Some(new.clone()));
    assert_eq!(answered("s.py", STATS, "use fsum", &format!("```python\n{new}✂")), None);
    assert_eq!(answered("s.py", STATS, "use fsum", &new), Some(new.clone()));
    assert_eq!(answered("s.py", STATS, "what does mean do?", &format!("```python\n{new}```")), None);
}

#[test]
fn a_long_file_is_changed_by_blocks_with_one_more_try_after_a_miss() {
    let block = |old: &str| format!("```\n<<<<<<< SEARCH\n{old}\n=======\nchanged\n>>>>>>> REPLACE\n```\n");
    let twice = format!("{}{}<<<<<<< SEARCH\nli✂", block("line 70"), block("line 70"));
    let (mut live, model) =
        session_without_tools("tiny-1b", &[("long.txt", &numbered(2_000, &[]))], &[&block("line seventy"), &twice]);
    assert_eq!(live.ask("Change line 70 of long.txt"), Outcome::Done);
    assert_eq!(live.proposed("long.txt"), numbered(2_000, &[(70, "changed")]).as_bytes());
    assert!(model.requests()[1].text.contains("did not fit"));
    // The model saw only the first page, so its answer cannot be the file.
    assert_eq!(
        answered("long.txt", &numbered(2_000, &[]), "rewrite it", &format!("```\n{}```", numbered(900, &[]))),
        None
    );
}

#[test]
fn the_files_come_from_the_request_and_a_doubt_goes_to_the_user() {
    let files = [
        ("a/util.py", "x = 1\n"),
        ("b/util.py", "x = 2\n"),
        (".gitignore", "old.py\n"),
        ("old.py", "mine\n"),
        ("logo.py", "\0"),
    ];
    let answer = "a/util.py\n```\nx = 3\n```\n**new.py**\n```\ny = 1\n```";
    let (mut live, model) = session_without_tools("tiny-1b", &files, &[answer, "```\nz = 1\n```", "```\nz = 1\n```"]);
    for (request, words) in [
        ("Fix util.py", "Several files are called util.py"),
        ("Fix absent.py", "There is no absent.py"),
        ("Fix logo.py", "binary file"),
    ] {
        live.ask(request);
        assert!(last_words(&live).contains(words), "{}", last_words(&live));
    }
    assert!(model.requests().is_empty());
    live.ask("Change a/util.py and create new.py");
    assert_eq!((live.proposed("a/util.py"), live.proposed("new.py")), (b"x = 3\n".into(), b"y = 1\n".into()));
    live.ask("Create old.py");
    assert_eq!(live.state.draft.changes().len(), 2, "{}", last_words(&live));
}

#[test]
fn a_file_that_quotes_the_footer_of_a_page_is_whole() {
    let old = "x = 1\ny = \"\"\"\n[That was lines 1-2 of 9.]\n[... 5 bytes cut from the middle; \n\"\"\"\n";
    let new = old.replace("x = 1", "x = 2");
    assert_eq!(answered("a.py", old, "make x 2", &format!("```python\n{new}```")), Some(new));
}

#[test]
fn an_empty_file_is_filled_and_one_that_was_cut_is_never_replaced() {
    assert_eq!(answered("a.py", "", "set x", "```\nx = 1\n```"), Some("x = 1\n".to_owned()));
    assert_eq!(answered("a.txt", &"word ".repeat(9_000), "rewrite it", "```\nshort\n```"), None);
}

/// A session on a server, with a model whose name is that of a tiny one.
fn tiny_on_a_server(files: &[(&str, &str)], scripts: Vec<Script>) -> Live {
    Live::start_with(Scratch::with(files), "", scripts, |setup| {
        setup.config.settings.backend.model = Some("tiny-1b".into());
    })
}

fn refusal(message: &str) -> Script {
    Script::status(400, "", &serde_json::json!({"error": {"message": message}}).to_string())
}

#[test]
fn a_tiny_model_whose_server_refuses_tools_is_given_the_files_in_the_same_turn() {
    let scripts = vec![refusal("tiny-1b does not support tools"), Script::text("```\nx = 2\n```")];
    let mut live = tiny_on_a_server(&[("a.py", "x = 1\n")], scripts);
    assert_eq!(live.ask("Change x in a.py"), Outcome::Done);
    assert_eq!(live.proposed("a.py"), b"x = 2\n");
    assert_eq!(live.server.requests().len(), 2);
}

#[test]
fn after_an_overflow_the_model_gets_a_part_of_the_file_which_no_answer_replaces() {
    let scripts = vec![
        refusal("tiny-1b does not support tools"),
        refusal("This model's maximum context length is 4096 tokens"),
        Script::text(&format!("```\n{}```", numbered(900, &[]))),
    ];
    let mut live = tiny_on_a_server(&[("long.txt", &numbered(1_000, &[]))], scripts);
    assert_eq!(live.ask("Rewrite long.txt"), Outcome::Done);
    assert!(live.server.last_messages().concat().contains("long.txt (a part of it)"));
    assert!(live.state.draft.is_empty());
}
