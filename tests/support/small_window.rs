//! A model with a window of 8,192 tokens, which it counts in its own way and enforces.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::server::{Script, Server, edit};

pub const WINDOW: usize = 8_192;

#[derive(Default)]
pub struct Tally {
    pub rejected: usize,
    pub summaries: usize,
    /// Requests that did not start with the one before.
    pub rewritten: usize,
    pub last_request: String,
}

/// `notes.txt`, and the seven modules that the model reads in turn.
pub fn files() -> Vec<(String, String)> {
    let module = |number| {
        (0..30).map(|step| format!("def step_{number}_{step}(value):\n    return value + {step}\n\n")).collect()
    };
    (0..7)
        .map(|number| (format!("m{number}.py"), module(number)))
        .chain([("notes.txt".to_owned(), "draft 0\n".to_owned())])
        .collect()
}

/// It reads a file for each request, and for the third one edits `notes.txt`. Of three summaries, one fails and one
/// is too long.
pub fn start() -> (Server, Arc<Mutex<Tally>>) {
    let tally = Arc::new(Mutex::new(Tally::default()));
    let mut requests = 0;
    let shared = tally.clone();
    let server = Server::responding(move |_, text| {
        let body: Value = serde_json::from_str(text).unwrap();
        let tokens = text.len() / 3;
        let mut tally = shared.lock().unwrap();
        let messages = body["messages"].as_array().unwrap();
        let is_parted = |pair: &[Value]| pair[0]["tool_calls"].is_array() != (pair[1]["role"] == "tool");
        if tokens > WINDOW || messages.windows(2).any(is_parted) {
            tally.rejected += 1;
            return Script::status(400, "", "{\"error\":\"the request exceeds the available context size\"}");
        } else if body["tools"].is_null() {
            tally.summaries += 1;
            return match tally.summaries % 3 {
                0 => Script::status(400, "", "down"),
                1 => Script::text("The agent has been reading modules."),
                _ => Script::text(&"On and on. ".repeat(2_000)),
            };
        }
        tally.rewritten += usize::from(!text.starts_with(tally.last_request.trim_end_matches("]}")));
        text.clone_into(&mut tally.last_request);
        let is_request = messages.last().unwrap()["role"] == "user";
        requests += usize::from(is_request);
        let reply = match requests {
            _ if !is_request => Script::text(&format!("That module adds a number to each value. Reply {requests}.")),
            3 => Script::calls(&[edit("notes.txt", "draft 0", "an unwanted line")]),
            _ => Script::calls(&[("read_file", json!({"path": format!("m{}.py", requests % 7)}))]),
        };
        let usage = json!({"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 30}});
        Script { body: format!("data: {usage}\n\n{}", reply.body), ..reply }
    });
    (server, tally)
}
