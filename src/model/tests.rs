use std::net::TcpListener;

use serde_json::{Value, json};

use super::*;
use crate::config::{BackendSettings, Protocol, Seconds};
use crate::protocol::{Block, Role};
use crate::testing::server::{Script, Server};

fn connect(settings: &BackendSettings, candidates: &[&str]) -> anyhow::Result<Arc<dyn Model>> {
    let mut config = crate::testing::Scratch::with(&[]).config("");
    config.settings.backend = settings.clone();
    let search = Search::at(candidates.iter().map(|&url| url.to_owned()).collect());
    super::connect(&config, &search, &CancellationToken::new())
}

fn settings(url: &str) -> BackendSettings {
    BackendSettings { base_url: Some(url.to_owned()), model: Some("m".into()), ..BackendSettings::default() }
}

fn ask_with(settings: &BackendSettings) -> (Result<Reply, ModelError>, String) {
    ask_and_on_text(settings, |_| {})
}

fn ask_and_on_text(settings: &BackendSettings, on_text: fn(&CancellationToken)) -> (Result<Reply, ModelError>, String) {
    let messages = [Arc::new(Message { role: Role::User, blocks: vec![Block::Text { text: "hi".into() }] })];
    let cancel = CancellationToken::new();
    let mut shown = String::new();
    let reply = connect(settings, &[]).unwrap().reply(
        &Prompt { system: "s", tools: &[], messages: &messages, ..Prompt::default() },
        &cancel,
        &mut |progress| {
            if let Progress::Text(text) = progress {
                shown += text;
                on_text(&cancel);
            }
        },
    );
    (reply, shown)
}

fn ask(scripts: Vec<Script>) -> (Result<Reply, ModelError>, String, usize) {
    let server = Server::start(scripts);
    let (reply, shown) = ask_with(&settings(&server.url));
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
    assert!(ask_with(&impatient).0.unwrap_err().to_string().contains("first_token_timeout_secs"));
    let impatient = BackendSettings { silence_timeout_secs: Seconds(1), ..settings(&server.url) };
    assert!(ask_with(&impatient).0.unwrap_err().to_string().contains("silence_timeout_secs"));
}

#[test]
fn cancelling_ends_a_stalled_stream() {
    let server = Server::start(vec![Script::deltas(&[json!({"content": "a"})]).stalling()]);
    assert!(matches!(ask_and_on_text(&settings(&server.url), CancellationToken::cancel).0, Err(ModelError::Cancelled)));
}

#[test]
fn a_dead_server_is_named() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://user:hunter2@{}", socket.local_addr().unwrap());
    let error = ask_with(&BackendSettings { retries: 0, ..settings(&url) }).0.unwrap_err().to_string();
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
        let prompt = Prompt { system: "s", tools: &[], messages: &[], ..Prompt::default() };
        connect(&settings, &[&server.url]).unwrap().reply(&prompt, &CancellationToken::new(), &mut |_| {}).unwrap();
    }
    assert_eq!(server.requests().iter().map(|(head, _)| head.contains("Bearer k")).collect::<Vec<_>>(), [false, true]);
    assert_eq!(server.last_messages(), ["s"]);
}

#[test]
fn thinking_is_told_from_the_answer_wherever_the_stream_is_split() {
    let cases = [("<think>hmm é</think>\n\nyes", "hmm é"), ("hmm é</think>yes", "hmm é"), ("yes", "")];
    for (whole, thought) in cases {
        for (at, _) in whole.char_indices() {
            let deltas = [json!({"content": &whole[..at]}), json!({"content": &whole[at..]})];
            let message = ask(vec![Script::deltas(&deltas).done()]).0.unwrap().message;
            assert_eq!((message.text().trim(), message.reasoning().trim()), ("yes", thought), "{whole} at {at}");
        }
    }
    let twice = [json!({"reasoning_content": "a", "reasoning": "a"}), json!({"content": "b"})];
    assert_eq!(ask(vec![Script::deltas(&twice).done()]).0.unwrap().message.reasoning(), "a");
}

#[test]
fn a_reply_may_end_with_a_finish_reason_or_done_alone() {
    let blank_finish = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"},\"finish_reason\":\"\"}]}\n\n";
    let endings = ["data: [DONE]\n\n", "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n", ""];
    let ends_well = |ending| ask(vec![Script::deltas(&[]).then(blank_finish).then(ending)]).0.is_ok();
    assert_eq!(endings.map(ends_well), [true, true, false]);
}

#[test]
fn each_servers_overflow_is_recognised() {
    let texts = [
        "context_length_exceeded",
        "This model's maximum context length is 8192 tokens",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "The input token count exceeds the maximum number of tokens allowed (1048576)",
        "request (9000 tokens) exceeds the available context size (8192 tokens)",
        "the input length exceeds the context length",
        "Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)",
        "Context size has been exceeded",
        "Your request exceeded model token limit: 262144",
    ];
    let is_overflow = |status, text: &str| {
        ModelError::refused(Some(status), &json!({"error": {"message": text}}).to_string()).is_overflow()
    };
    for text in texts {
        assert!(is_overflow(400, text), "{text}");
    }
    assert!(!is_overflow(429, "Rate limit reached: too many tokens per minute"));
}

#[test]
fn an_error_after_200_is_one_in_every_protocol() {
    let streams = [
        (Protocol::Ollama, "{\"error\":\"it broke\"}\n"),
        (
            Protocol::Anthropic,
            "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"api_error\",\"message\":\"it broke\"}}\n\n",
        ),
        (
            Protocol::Responses,
            "data: {\"type\":\"response.failed\",\"response\":{\"error\":{\"message\":\"it broke\"}}}\n\n",
        ),
    ];
    for (protocol, stream) in streams {
        let server = Server::start(vec![Script::status(200, "", stream)]);
        let settings = BackendSettings { kind: Some(protocol), retries: 0, ..settings(&server.url) };
        assert!(ask_with(&settings).0.unwrap_err().to_string().contains("it broke"), "{protocol:?}");
    }
}

#[test]
fn an_endless_frame_is_refused() {
    let endless = Script::deltas(&[]).then(&format!("data: {}", "x".repeat(17 << 20))).stalling();
    assert!(ask(vec![endless]).0.unwrap_err().to_string().contains("over 16 MiB"));
}

#[test]
fn a_long_wait_counts_down_and_can_be_cancelled() {
    let server = Server::start(vec![Script::status(429, "Retry-After: 30\r\n", "")]);
    let cancel = CancellationToken::new();
    let mut said = String::new();
    let reply = connect(&settings(&server.url), &[]).unwrap().reply(&Prompt::default(), &cancel, &mut |progress| {
        if let Progress::Retrying(text) = progress {
            said += text;
            cancel.cancel();
        }
    });
    assert!(matches!(reply, Err(ModelError::Cancelled)) && said.starts_with("trying again in 30 s"), "{said}");
}

#[test]
fn signed_reasoning_goes_back_as_openrouter_and_gemini_need_it() {
    let detail = |text: &str, signature: &str| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]});
    let extra = json!({"google": {"thought_signature": "g"}});
    let call = json!({"tool_calls": [{"id": "", "function": {"name": "a", "arguments": "{}"}}]});
    let deltas = [detail("one ", ""), detail("two", "s"), call, json!({"tool_calls": [{"extra_content": extra}]})];
    let server = Server::start(vec![Script::deltas(&deltas).done()]);
    let messages = [Arc::new(ask_with(&settings(&server.url)).0.unwrap().message)];
    let prompt = Prompt { messages: &messages, ..Prompt::default() };
    connect(&settings(&server.url), &[]).unwrap().reply(&prompt, &CancellationToken::new(), &mut |_| {}).unwrap();
    let sent = &serde_json::from_str::<Value>(&server.requests()[1].1).unwrap()["messages"][1];
    assert_eq!(sent["reasoning_details"], detail("one two", "s")["reasoning_details"]);
    assert_eq!(sent["tool_calls"][0]["extra_content"], extra);
}

#[test]
fn each_kind_of_failure_has_its_code() {
    let refusal = |status, text: &str| Script::status(status, "x-should-retry: false\r\n", text);
    for (script, code) in [
        (refusal(401, "bad key"), ErrorCode::ModelKeyRejected),
        (refusal(429, ""), ErrorCode::RateLimited),
        (refusal(400, "prompt is too long"), ErrorCode::ContextOverflow),
        (refusal(404, ""), ErrorCode::ModelRefused),
        (Script::deltas(&[json!({"content": "half"})]), ErrorCode::ModelReplyInvalid),
    ] {
        assert_eq!(ask(vec![script]).0.unwrap_err().code(), code);
    }
    let none = connect(&BackendSettings::default(), &[]).err().unwrap();
    assert_eq!(ErrorCode::of(&none), ErrorCode::NoModel);
}

#[test]
fn a_key_command_that_hangs_is_cancelled() {
    let scratch = crate::testing::Scratch::with(&[]);
    let pipe = scratch.at("started");
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let server = Server::start(vec![]);
    let mut config = scratch.config("");
    let api_key_command = Some(format!("echo > '{}'; sleep 600", pipe.display()));
    config.settings.backend = BackendSettings { api_key_command, ..settings(&server.url) };
    let cancel = CancellationToken::new();
    let error = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::fs::read(&pipe).unwrap();
            cancel.cancel();
        });
        super::connect(&config, &Search::at(Vec::new()), &cancel).err().unwrap()
    });
    assert_eq!(ErrorCode::of(&error), ErrorCode::Cancelled);
}

#[test]
fn the_listing_of_a_silent_server_is_cancelled() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let search = Search::at(vec![format!("http://{}", silent.local_addr().unwrap())]);
    let config = crate::testing::Scratch::with(&[]).config("");
    let cancel = CancellationToken::new();
    let error = std::thread::scope(|scope| {
        scope.spawn(|| {
            let _connection = silent.accept().unwrap();
            cancel.cancel();
        });
        models(&config, &search, &cancel).err().unwrap()
    });
    assert_eq!(ErrorCode::of(&error), ErrorCode::Cancelled);
}
