use std::net::TcpListener;

use serde_json::{Value, json};

use super::*;
use crate::config::{BackendSettings, Seconds};
use crate::journal::{Block, Role};
use crate::testing::server::{Script, Server};

fn connect(settings: &BackendSettings, candidates: &[&str]) -> anyhow::Result<Arc<dyn Model>> {
    let mut config = crate::testing::Scratch::with(&[]).config("");
    config.settings.backend = settings.clone();
    discovery::connect(&config, candidates)
}

fn settings(url: &str) -> BackendSettings {
    BackendSettings { base_url: Some(url.to_owned()), model: Some("m".into()), ..BackendSettings::default() }
}

fn ask_with(settings: &BackendSettings, cancel_on_text: bool) -> (Result<Reply, ModelError>, String) {
    let messages = [Arc::new(Message { role: Role::User, blocks: vec![Block::Text { text: "hi".into() }] })];
    let (cancel, mut shown) = (CancellationToken::new(), String::new());
    let reply = connect(settings, &[]).unwrap().reply(
        &Prompt { system: "s", tools: &[], messages: &messages, max_tokens: None },
        &cancel,
        &mut |progress| {
            if let Progress::Text(text) = progress {
                shown += text;
                if cancel_on_text {
                    cancel.cancel();
                }
            }
        },
    );
    (reply, shown)
}

fn ask(scripts: Vec<Script>) -> (Result<Reply, ModelError>, String, usize) {
    let server = Server::start(scripts);
    let (reply, shown) = ask_with(&settings(&server.url), false);
    (reply, shown, server.requests().len())
}

fn calls(fragments: &[Value]) -> Vec<String> {
    let deltas: Vec<Value> = fragments.iter().map(|fragment| json!({"tool_calls": [fragment]})).collect();
    let reply = ask(vec![Script::deltas(&deltas).done()]).0.unwrap();
    assert!(reply.message.calls().all(|call| !call.id.is_empty()));
    reply.message.calls().map(|call| format!("{}{}", call.name, call.arguments)).collect()
}

#[test]
fn streams_text_and_reads_the_usage_after_the_finish() {
    let script = Script::deltas(&[json!({"reasoning_content": "hm"}), json!({"content": "naïve ✓ ".repeat(20)})]).then(
        ": ping\n\ndata: {\"choices\":[{\"delta\":{},\"finish_reason\":\"length\"}]}\r\n\r\n\
         data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":2}}\n\n",
    );
    let (reply, shown, _) = ask(vec![script]);
    let reply = reply.unwrap();
    assert_eq!(
        (reply.message.text(), reply.usage.map(|usage| (usage.input_tokens, usage.output_tokens)), reply.cut_off),
        (shown.clone(), Some((7, 2)), true)
    );
    assert_eq!(shown, "naïve ✓ ".repeat(20));
}

#[test]
fn joins_parallel_calls_however_the_server_numbers_them() {
    let expected = [r#"a{"x":1}"#, r#"b{"y":2}"#];
    let part = |index: Value, id: &str, name: &str, arguments: Value| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    let interleaved = [
        part(0.into(), "1", "a", "{\"x\"".into()),
        part(1.into(), "2", "b", "{\"y\"".into()),
        part(0.into(), "", "", ":1}".into()),
        part(1.into(), "fresh", "", ":2}".into()),
    ];
    assert_eq!(calls(&interleaved), expected);
    assert_eq!(
        calls(&[part(0.into(), "1", "a", "{\"x\":1}".into()), part(0.into(), "2", "b", json!({"y": 2}))]),
        expected
    );
    assert_eq!(
        calls(&[part(Value::Null, "", "a", "{\"x\":1}".into()), part(Value::Null, "", "b", "{\"y\":2}".into())]),
        expected
    );
}

#[test]
fn retries_what_may_pass_and_nothing_else() {
    let busy = || Script::status(429, "retry-after-ms: 1\r\n", "{\"error\":{\"message\":\"slow down\"}}");
    let (reply, _, requests) =
        ask(vec![busy(), Script::status(503, "Retry-After: 0.001\r\n", ""), Script::text("there")]);
    assert_eq!((reply.unwrap().message.text().as_str(), requests), ("there", 3));

    let (reply, _, requests) = ask((0..9).map(|_| busy()).collect());
    assert_eq!((reply.unwrap_err().to_string().contains("429: slow down"), requests), (true, 5));
    let (reply, _, requests) = ask(vec![Script::status(401, "", "{\"error\":\"bad key\"}")]);
    assert_eq!((reply.unwrap_err().to_string().contains("bad key. Check the key"), requests), (true, 1));
    assert_eq!(ask(vec![Script::status(500, "x-should-retry: false\r\n", "")]).2, 1);
}

#[test]
fn a_stream_cut_short_is_an_error_and_its_text_is_not_repeated() {
    let (reply, shown, requests) = ask(vec![Script::deltas(&[json!({"content": "half"})])]);
    assert!(matches!(reply, Err(ModelError::CutShort { .. })));
    assert_eq!((shown.as_str(), requests), ("half", 1));
}

#[test]
fn an_error_after_200_and_a_web_page_each_get_their_own_message() {
    let overflow = Script::deltas(&[])
        .then("data: {\"error\":{\"code\":400,\"message\":\"exceeds the available context size\"}}\n\n");
    assert!(ask(vec![overflow]).0.unwrap_err().to_string().contains("no longer fits"));
    let page = Script::status(200, "Content-Type: text/html\r\n", "<html>");
    assert!(ask(vec![page]).0.unwrap_err().to_string().contains("ends in /v1"));
}

#[test]
fn the_first_token_and_silence_have_limits_of_their_own() {
    let server = Server::start(vec![
        Script::deltas(&[json!({"role": "assistant"})]).stalling(),
        Script::deltas(&[json!({"content": "a"})]).stalling(),
    ]);
    let impatient = BackendSettings { first_token_timeout_secs: Seconds(1), ..settings(&server.url) };
    assert!(ask_with(&impatient, false).0.unwrap_err().to_string().contains("first_token_timeout_secs"));
    let impatient = BackendSettings { silence_timeout_secs: Seconds(1), ..settings(&server.url) };
    assert!(ask_with(&impatient, false).0.unwrap_err().to_string().contains("silence_timeout_secs"));
}

#[test]
fn cancelling_ends_a_stalled_stream() {
    let server = Server::start(vec![Script::deltas(&[json!({"content": "a"})]).stalling()]);
    assert!(matches!(ask_with(&settings(&server.url), true).0, Err(ModelError::Cancelled)));
}

#[test]
fn a_dead_server_is_named() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://user:hunter2@{}", socket.local_addr().unwrap());
    let error = ask_with(&BackendSettings { retries: 0, ..settings(&url) }, false).0.unwrap_err().to_string();
    assert!(
        error.contains("Cannot reach the model") && error.contains("refused") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn discovery_takes_the_first_server_with_a_model_and_prefers_a_loaded_one() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let other_program = Server::start(vec![]);
    let ollama = Server::start(vec![])
        .with_page("/v1/models", json!({"data": [{"id": "nomic-embed"}, {"id": "cold"}, {"id": "warm:latest"}]}))
        .with_page("/api/ps", json!({"models": [{"name": "warm:latest", "context_length": 4096}]}));
    let llama = Server::start(vec![])
        .with_page("/v1/models", json!({"data": [{"id": "gguf"}]}))
        .with_page("/props", json!({"default_generation_settings": {"n_ctx": 8192}}));
    let silent = format!("http://{}", silent.local_addr().unwrap());
    let found = |model: Option<&str>, candidates: &[&str]| {
        let settings = BackendSettings { model: model.map(str::to_owned), ..BackendSettings::default() };
        connect(&settings, candidates).map(|model| (model.info().name, model.info().context_window))
    };
    assert_eq!(
        found(None, &[&silent, &other_program.url, &ollama.url, &llama.url]).unwrap(),
        ("warm:latest".into(), Some(4096))
    );
    assert_eq!(found(Some("gguf"), &[&ollama.url, &llama.url]).unwrap(), ("gguf".into(), Some(8192)));
    assert!(found(None, &[&other_program.url]).unwrap_err().to_string().contains("Start Ollama"));
}

#[test]
fn the_key_goes_only_to_an_address_that_was_set() {
    let server = Server::start(vec![]).with_page("/v1/models", json!({"data": [{"id": "m"}]}));
    let keyed = BackendSettings { api_key: Some("k".into()), ..settings(&server.url) };
    for settings in [BackendSettings { base_url: None, ..keyed.clone() }, keyed] {
        let prompt = Prompt { system: "s", tools: &[], messages: &[], max_tokens: None };
        connect(&settings, &[&server.url]).unwrap().reply(&prompt, &CancellationToken::new(), &mut |_| {}).unwrap();
    }
    assert_eq!(server.requests().iter().map(|(head, _)| head.contains("Bearer k")).collect::<Vec<_>>(), [false, true]);
    assert_eq!(server.last_messages(), ["s"]);
}
