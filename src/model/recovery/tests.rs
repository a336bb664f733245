use std::collections::VecDeque;

use parking_lot::Mutex;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::protocol::Outcome;
use crate::testing::server::Script;
use crate::testing::{Live, Scratch, numbered, seeded};
use crate::tools::Registry;

/// Streams each of its replies a character at a time. One that ends in `✂` hit the length limit there.
struct Scripted {
    info: ModelInfo,
    replies: Mutex<VecDeque<String>>,
    /// Each request's system prompt and messages as one text, its number of tools, and its cap.
    asked: Mutex<Vec<(String, usize, Option<u32>)>>,
}

fn scripted(name: &str, tools: bool, replies: &[&str]) -> Arc<Scripted> {
    let info = ModelInfo { name: name.into(), tools: Some(tools), context_window: Some(8_192), ..ModelInfo::default() };
    Arc::new(Scripted {
        info,
        replies: Mutex::new(replies.iter().map(|it| it.to_string()).collect()),
        asked: Mutex::default(),
    })
}

impl Model for Scripted {
    fn info(&self) -> ModelInfo {
        self.info.clone()
    }

    fn reply(
        &self,
        prompt: &Prompt<'_>,
        _: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let said: Vec<String> = prompt.messages.iter().map(|message| message.text()).collect();
        let whole = format!("{}\n{}", prompt.system, said.join("\n"));
        self.asked.lock().push((whole, prompt.tools.len(), prompt.max_tokens));
        let written = self.replies.lock().pop_front().unwrap_or("Done.".into());
        let text = written.trim_end_matches('✂');
        text.chars().for_each(|c| progress(Progress::Text(&c.to_string())));
        Ok(Reply { message: super::said(Role::Assistant, text), usage: None, cut_off: text != written })
    }
}

/// The calls in a reply from a model with tool support, and the text that the user saw.
fn recovered(text: &str) -> (Vec<(String, Value)>, String) {
    let tools = Registry::new(Default::default());
    let mut shown = String::new();
    let prompt = Prompt { system: "", tools: tools.specs(), messages: &[], ..Prompt::default() };
    let model = Recovering::around(scripted("big", true, &[text]), ToolCalls::Auto);
    let reply = model.reply(&prompt, &CancellationToken::new(), &mut |progress| {
        if let Progress::Text(text) = progress {
            shown.push_str(text);
        }
    });
    let message = reply.unwrap().message;
    assert_eq!(message.text().trim(), shown.trim());
    let read = |call: &ToolCall| (call.name.clone(), serde_json::from_str(&call.arguments).unwrap_or_default());
    (message.calls().map(read).collect(), shown.trim().to_owned())
}

const DIALECTS: [&str; 13] = [
    "<tool_call>\n{\"name\": \"read_file\", \"arguments\": {\"path\": \"é.py\", \"limit\": 5}}\n</tool_call>",
    "<tool_call>{'name': 'read_file', 'arguments': {'path': 'é.py', 'limit': 5,}</tool_call>",
    "<tool_call>\n<function=read_file>\n<parameter=path>\né.py\n</parameter>\n<parameter=limit>\n5\n</parameter>\n</function>\n</tool_call>",
    "<function=read_file>\n<parameter=path>\né.py\n</parameter>\n<parameter=limit>\n5\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>read_file\n<arg_key>path</arg_key>\n<arg_value>é.py</arg_value>\n<arg_key>limit</arg_key>\n<arg_value>5</arg_value>\n</tool_call>",
    "[TOOL_CALLS]read_file[ARGS]{\"path\": \"é.py\", \"limit\": 5}",
    "[TOOL_CALLS]read_file[CALL_ID]a1b2c3d4e[ARGS]{\"path\": \"é.py\", \"limit\": 5}",
    "[TOOL_CALLS] [{\"name\": \"read_file\", \"arguments\": {\"path\": \"é.py\", \"limit\": 5}}]",
    "{\"name\": \"read_file\", \"arguments\": {\"path\": \"é.py\", \"limit\": 5}}",
    "{\"name\": \"read_file\", \"arguments\": \"{\\\"path\\\": \\\"é.py\\\", \\\"limit\\\": 5}\"}",
    "```json\n{\n  \"name\": \"read_file\",\n  \"arguments\": {\"path\": \"é.py\", \"limit\": 5}\n}\n```",
    "[TOOL_REQUEST]{\"name\": \"read_file\", \"arguments\": {\"path\": \"é.py\", \"limit\": 5}}[END_TOOL_REQUEST]",
    "[TOOL_REQUEST]\n{\"name\": \"read_file\", \"arguments\": {\"path\": \"é.py\", \"limit\": 5}\n[END_TOOL_REQUEST]",
];

#[test]
fn each_dialect_is_recovered_and_never_shown() {
    let call = |path: &str| ("read_file".to_owned(), json!({"path": path, "limit": 5}));
    for written in DIALECTS {
        assert_eq!(
            recovered(&format!("Let me look.\n{written}\n")),
            (vec![call("é.py")], "Let me look.".into()),
            "{written}"
        );
        let two = format!("{written}\n{}", written.replace("é.py", "b.py"));
        assert_eq!(recovered(&two).0, [call("é.py"), call("b.py")], "{written}");
    }
}

#[test]
fn a_call_that_stops_anywhere_is_whole_or_has_no_arguments() {
    for written in DIALECTS {
        for (end, _) in written.char_indices() {
            for (_, arguments) in recovered(&written[..end]).0 {
                assert!(arguments.is_null() || arguments == json!({"path": "é.py", "limit": 5}), "{}", &written[..end]);
            }
        }
    }
    let unescaped =
        r#"<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "s = "}}"; more"}}</tool_call>"#;
    assert_eq!(recovered(unescaped).0, [("write_file".to_owned(), Value::Null)]);
}

#[test]
fn a_raw_value_keeps_its_bytes_and_stays_text() {
    let written = "<function=write_file><parameter=path>\n7\n</parameter><parameter=content>\n  {\"a\": \"</parameter>\"}\n\n</parameter></function>";
    assert_eq!(recovered(written).0[0].1, json!({"path": "7", "content": "  {\"a\": \"</parameter>\"}\n"}));
}

#[test]
fn examples_and_undeclared_tools_stay_text() {
    let call = r#"{"name": "shell", "arguments": {"command": "rm x"}}"#;
    for text in [
        format!("Write `<tool_call>{call}</tool_call>` to call it."),
        format!("> <tool_call>{call}</tool_call>"),
        format!("A call looks like this:\n```json\n{call}\n```\nThe server then runs it."),
        format!("```python\ntext = '''\n<tool_call>{call}</tool_call>\n'''\n```"),
        format!("<tool_call>{}</tool_call>", call.replace("shell", "launch")),
        r#"{"name": "shell", "version": "1.0.0"}"#.to_owned(),
        r#"{"name": "shell", "description": "Runs it", "parameters": {}}"#.to_owned(),
        "[1, 2] < [3] and {x} <tool".to_owned(),
    ] {
        assert_eq!(recovered(&text), (Vec::new(), text.clone()));
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_text_panics_and_text_without_a_call_is_shown_whole(pieces in prop::collection::vec((0..DIALECTS.len(), 0..120usize, 0..60usize), 1..6)) {
        let text: String = pieces.iter().flat_map(|(which, skip, take)| DIALECTS[*which].chars().skip(*skip).take(*take)).collect();
        let (calls, shown) = recovered(&text);
        prop_assert!(!calls.is_empty() || shown == text.trim());
    }
}

#[test]
fn text_is_not_searched_when_a_structured_call_came_and_reasoning_is_when_nothing_did() {
    let written = r#"<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "x"}}</tool_call>"#;
    let structured =
        json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "list_dir", "arguments": "{}"}}]});
    let scripts = vec![
        Script::deltas(&[json!({"content": written}), structured]).done(),
        Script::text("Listed."),
        Script::deltas(&[json!({"reasoning_content": format!("I will write it.\n{written}")})]).done(),
    ];
    let mut live = Live::start(Scratch::with(&[]), "", scripts);
    live.ask("one");
    assert!(live.results().len() == 1 && live.state.draft.is_empty());
    live.ask("two");
    assert_eq!(live.proposed("a"), b"x");
}

#[test]
fn a_server_that_refuses_tools_gets_the_text_protocol() {
    let refusal = Script::status(400, "", r#"{"error": {"message": "scripted does not support tools"}}"#);
    let call = r#"<tool_call>{"name": "read_file", "arguments": {"path": "a"}}</tool_call>"#;
    let scripts = vec![refusal, Script::text(&format!("{call}\nResult of read_file: made up"))];
    let mut live = Live::start(Scratch::with(&[("a", "the truth\n")]), "", scripts);
    assert_eq!(live.ask("read it"), Outcome::Done);
    let bodies: Vec<Value> =
        live.server.requests().iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect();
    assert_eq!(bodies.iter().map(|body| body.get("tools").is_some()).collect::<Vec<_>>(), [true, false, false]);
    let [before, after] = [1, 2].map(|at| bodies[at]["messages"].as_array().unwrap());
    assert_eq!(after[..2], before[..]);
    assert!(after[0]["content"].as_str().unwrap().contains("- read_file: "));
    assert!(after[2].get("tool_calls").is_none() && !after[2].to_string().contains("made up"));
    assert_eq!(after[3], json!({"role": "user", "content": "Result of read_file:\n```\nthe truth\n```"}));
}

fn session(name: &str, files: &[(&str, &str)], replies: &[&str]) -> (Live, Arc<Scripted>) {
    let model = scripted(name, false, replies);
    let wrapped = Recovering::around(model.clone(), ToolCalls::Auto);
    (Live::start_with(Scratch::with(files), "", Vec::new(), |setup| setup.model = Some(wrapped)), model)
}

fn last_words(live: &Live) -> String {
    live.state.conversation.last().unwrap().text()
}

const STATS: &str =
    "import math\n\n\ndef mean(xs):\n    return sum(xs) / len(xs)\n\n\ndef root(x):\n    return math.sqrt(x)\n";

#[test]
fn a_call_that_the_limit_cut_is_not_run() {
    let cut = r#"<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "half✂"#;
    let (mut live, model) = session("gemma3:27b", &[], &[cut]);
    live.ask("write");
    assert!(live.results()[0].starts_with("Not run") && live.state.draft.is_empty());
    assert_eq!(model.asked.lock()[0].2, Some(2_048));
}

#[test]
fn a_model_that_pastes_code_for_a_call_is_given_the_files_from_then_on() {
    let whole = format!("```python\n{}```", STATS.replace("math.sqrt(x)", "x ** 0.5"));
    let (mut live, model) = session("unsized", &[("stats.py", STATS)], &["```python\nmade up\n```", &whole]);
    assert_eq!(live.ask("In stats.py, use ** in root"), Outcome::Done);
    assert_eq!(live.proposed("stats.py"), STATS.replace("math.sqrt(x)", "x ** 0.5").as_bytes());
    assert!(model.asked.lock()[1].0.contains(STATS));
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
    let (mut live, model) = session("SmolLM2-1.7B", &[("src/stats.py", &crlf)], &[&replies[0], &replies[1]]);
    assert_eq!(live.ask("In `stats.py`, guard mean, e.g. against xs.empty."), Outcome::Done);
    assert_eq!(live.proposed("src/stats.py"), first.replace('\n', "\r\n").as_bytes());
    assert_eq!(last_words(&live), "Replaced src/stats.py.");
    live.ask("make that 2");
    assert_eq!(live.proposed("src/stats.py"), second.replace('\n', "\r\n").as_bytes());
    let asked = model.asked.lock();
    assert!(asked.len() == 2 && asked[1].0.contains(&first));
    assert!(asked.iter().all(|(_, tools, cap)| *tools == 0 && cap.unwrap() < 600));
}

/// The file after a tiny model's one answer.
fn answered(name: &str, text: &str, request: &str, answer: &str) -> Option<String> {
    let (mut live, _) = session("qwen:0.5b", &[(name, text)], &[answer]);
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
        session("tiny-1b", &[("long.txt", &numbered(2_000, &[]))], &[&block("line seventy"), &twice]);
    assert_eq!(live.ask("Change line 70 of long.txt"), Outcome::Done);
    assert_eq!(live.proposed("long.txt"), numbered(2_000, &[(70, "changed")]).as_bytes());
    assert!(model.asked.lock()[1].0.contains("did not fit"));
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
    let (mut live, model) = session("tiny-1b", &files, &[answer, "```\nz = 1\n```", "```\nz = 1\n```"]);
    for (request, words) in [
        ("Fix util.py", "Several files are called util.py"),
        ("Fix absent.py", "There is no absent.py"),
        ("Fix logo.py", "binary file"),
    ] {
        live.ask(request);
        assert!(last_words(&live).contains(words), "{}", last_words(&live));
    }
    assert!(model.asked.lock().is_empty());
    live.ask("Change a/util.py and create new.py");
    assert_eq!((live.proposed("a/util.py"), live.proposed("new.py")), (b"x = 3\n".into(), b"y = 1\n".into()));
    live.ask("Create old.py");
    assert_eq!(live.state.draft.changes().len(), 2, "{}", last_words(&live));
}

#[test]
fn a_size_is_read_from_the_models_name() {
    let sizes =
        ["gemma3:1b", "SmolLM2-360M-Instruct.gguf", "qwen3-30b-a3b", "qwen2.5-7b-1m", "phi3"].map(parameters_in);
    assert_eq!(sizes, [Some(1e9), Some(36e7), Some(3e10), Some(7e9), None]);
}
