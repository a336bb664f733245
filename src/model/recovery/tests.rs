use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::protocol::{Outcome, ToolCall};
use crate::testing::scripted_model::{ScriptedModel, session_without_tools};
use crate::testing::server::Script;
use crate::testing::{Live, Scratch, seeded};
use crate::tools::Registry;

/// The calls in a reply from a model with tool support, and the text that the user saw.
fn recovered(text: &str) -> (Vec<(String, Value)>, String) {
    let tools = Registry::new(Default::default());
    let mut shown = String::new();
    let prompt = Prompt { system: "", tools: tools.specs(), messages: &[], ..Prompt::default() };
    let model = Recovering::around(ScriptedModel::new("big", Some(true), &[text]), ToolCalls::Auto);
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

#[test]
fn a_call_that_the_limit_cut_is_not_run() {
    let cut = r#"<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "half✂"#;
    let (mut live, model) = session_without_tools("gemma3:27b", &[], &[cut]);
    live.ask("write");
    assert!(live.results()[0].starts_with("Not run") && live.state.draft.is_empty());
    assert_eq!(model.requests()[0].max_tokens, Some(2_048));
}

#[test]
fn a_size_is_read_from_the_models_name() {
    let sizes =
        ["gemma3:1b", "SmolLM2-360M-Instruct.gguf", "qwen3-30b-a3b", "qwen2.5-7b-1m", "phi3"].map(parameters_in);
    assert_eq!(sizes, [Some(1e9), Some(36e7), Some(3e10), Some(7e9), None]);
}
