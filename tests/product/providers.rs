//! Choosing a provider, logging in, and `doctor`. Every provider here is a server that the test started.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::machine::Machine;
use crate::server::{Script, Server};

const KEY: &str = "key-0123456789abcdef";

/// A machine whose settings choose no server, and whose OpenRouter and DeepSeek are these.
fn with_providers(openrouter: &Server, deepseek: &Server) -> Machine {
    let machine = Machine::with(&[]).with_variable("GALLEY_BASE_URL", "").with_variable("GALLEY_MODEL", "");
    let mut settings = String::new();
    for name in ["openrouter", "deepseek", "ollama", "lm-studio", "llama-server", "vllm"] {
        let server = [("openrouter", openrouter), ("deepseek", deepseek)].into_iter().find(|(known, _)| *known == name);
        settings += &format!(
            "[providers.{name}]\nbase_url = {:?}\n",
            server.map_or(&machine.model.url, |(_, server)| &server.url)
        );
    }
    fs::write(machine.outside("galley/config.toml"), settings).unwrap();
    machine
}

fn listing(name: &str, scripts: Vec<Script>) -> Server {
    Server::start(scripts).with_page("/v1/models", json!({"data": [{"id": name, "context_length": 64_000}]}))
}

fn stored_text(machine: &Machine) -> String {
    let files = ignore::WalkBuilder::new(machine.outside("galley")).standard_filters(false).build().flatten();
    files
        .filter(|file| file.file_name() != "credentials.json")
        .filter_map(|file| fs::read_to_string(file.path()).ok())
        .collect()
}

#[test]
fn a_key_goes_to_its_own_provider_alone_and_into_no_log() {
    let echo = Script::status(401, "", &json!({"error": {"message": format!("{KEY} is wrong")}}).to_string());
    let openrouter = listing("big", vec![Script::text("hello"), echo]);
    let deepseek = listing("deep", Vec::new());
    let machine = with_providers(&openrouter, &deepseek).with_variable("DEEPSEEK_API_KEY", "deep-key");
    machine.run(&["exec", "hi"]).ended(1, "You have a key for DeepSeek");
    machine.run(&["--provider", "openrouter", "exec", "hi"]).ended(1, "galley login openrouter");
    machine.pipe(format!("\u{feff}{KEY}\r\n"), &["login", "OpenRouter"]).ended(0, "now sends your requests there");
    let credentials = fs::metadata(machine.outside("galley/data/credentials.json")).unwrap();
    assert_eq!(credentials.permissions().mode() & 0o777, 0o600);

    machine.run(&["models"]).ended(0, "big  openrouter  64k window");
    machine.run(&["exec", "hi"]).ended(0, "hello");
    machine.run(&["exec", "hi"]).ended(1, "[the key] is wrong");
    machine.run(&["provider", "deepseek"]).ended(0, "Galley uses DeepSeek");
    machine.run(&["exec", "hi"]).ended(0, "ok");
    assert!(openrouter.requests()[0].0.contains(&format!("Bearer {KEY}")));
    assert!(deepseek.requests()[0].0.contains("Bearer deep-key") && !stored_text(&machine).contains(KEY));

    machine.run(&["logout", "openrouter"]).ended(0, "Dropped");
    let providers = machine.run(&["providers", "--json"]).json().remove(0);
    let row = |name: &str| providers["providers"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    assert_eq!((&row("openrouter")["needs_key"], &row("deepseek")["chosen"]), (&true.into(), &true.into()));
    machine.run(&["provider", "auto"]).ended(0, "whichever local server");
    machine.run(&["provider", "nonesuch"]).ended(64, "choose one of");
}

#[test]
fn a_newcomer_logs_in_and_talks_without_leaving_the_screen() {
    let thought = Script::deltas(&[json!({"reasoning": "pondering deeply"}), json!({"content": "hello there"})]).done();
    let openrouter = listing("big", vec![thought]);
    let deepseek = listing("deep", Vec::new());
    let machine = with_providers(&openrouter, &deepseek);
    let terminal = machine.open(&[]);
    let step = |keys: &str, words: &str| {
        terminal.keys(keys);
        terminal.wait_for(words);
    };
    step("", "No model found");
    step("/providers\r", "needs a key");
    step("openrouter\r", "Key for OpenRouter");
    step(KEY, &"•".repeat(KEY.len()));
    step("\r", "Now talking to big");
    step("hi\r", "thought for 2 words");
    step("\x0f", "pondering deeply");
    step("/stats\r", "Turns           1");
    assert!(!stored_text(&machine).contains(KEY));
    machine.run(&["provider"]).ended(0, "OpenRouter");
}

#[test]
fn doctor_names_a_log_that_holds_no_secret() {
    // The model's name is logged, which gets a secret into an event.
    let secret = "kT4v9Qx2Lm7Rb3Zp8Wn5";
    let machine = Machine::with(&[])
        .committed()
        .answering(vec![Script::text("ok")])
        .with_variable("DEPLOY_TOKEN", secret)
        .with_variable("GALLEY_LOG", "debug");
    let report = machine.run(&["doctor", "--json", "--model", secret]).json().remove(0);
    let log = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "log").unwrap();
    let lines = std::fs::read_to_string(log["detail"].as_str().unwrap()).unwrap();
    assert!(lines.contains("git --version ran for") && lines.contains("using the model [REDACTED]"), "{lines}");
    machine.with_variable("GALLEY_LOG", "loud").run(&["doctor"]).ended(64, "GALLEY_LOG is \"loud\"");
}

#[test]
fn doctor_names_each_part_and_gives_a_fix_for_what_fails() {
    let machine =
        Machine::with(&[]).committed().answering(vec![Script::text("ok"), Script::status(404, "", "no such model")]);
    let well = machine.run(&["doctor", "--json"]).ended(0, "answered in").json().remove(0);
    let checks = well["checks"].as_array().unwrap();
    let names: Vec<&str> = checks.iter().map(|check| check["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        ["settings", "stage", "confinement", "git", "terminal", "log", "server", "model", "window", "tools"]
    );
    assert!(checks.iter().all(|check| (check["status"] == "ok") != check["fix"].is_string()));
    machine.run(&["doctor"]).ended(1, "✗ model       scripted does not answer\n              Fix: ");
}

#[test]
fn a_proxy_is_used_by_the_usual_variable() {
    let proxy = Server::responding(|head, _| Script::text(head));
    let machine = Machine::with(&[]).with_variable("HTTP_PROXY", &proxy.url);
    machine
        .run(&["--backend-url", "http://model.invalid/v1", "exec", "hi"])
        .ended(0, "POST http://model.invalid/v1/chat");
}
