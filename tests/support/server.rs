//! A scripted model server on a loopback port of its own.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

/// The whole response to one request.
pub struct Script {
    pub head: String,
    pub body: String,
    /// Keeps the connection open afterwards, until the client hangs up.
    pub stalls: bool,
    /// Between its pieces, for a benchmark.
    pub pause: std::time::Duration,
}

impl Script {
    pub fn status(code: u16, headers: &str, body: &str) -> Self {
        Self {
            head: format!("HTTP/1.1 {code} X\r\n{headers}"),
            body: body.to_owned(),
            stalls: false,
            pause: Default::default(),
        }
    }

    /// A stream of these deltas, with no proper end.
    pub fn deltas(deltas: &[Value]) -> Self {
        let events: String =
            deltas.iter().map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))).collect();
        Self::status(200, "Content-Type: text/event-stream\r\n", &events)
    }

    pub fn then(mut self, more: &str) -> Self {
        self.body += more;
        self
    }

    pub fn done(self) -> Self {
        self.then("data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n")
    }

    pub fn stalling(self) -> Self {
        Self { stalls: true, ..self }
    }

    pub fn text(text: &str) -> Self {
        Self::deltas(&[json!({"content": text})]).done()
    }

    pub fn calls(calls: &[(&str, Value)]) -> Self {
        let call = |(index, (name, arguments)): (usize, &(&str, Value))| json!({"tool_calls": [{"index": index, "id": format!("call{index}"), "function": {"name": name, "arguments": arguments.to_string()}}]});
        Self::deltas(&calls.iter().enumerate().map(call).collect::<Vec<_>>()).done()
    }
}

/// Answers a request, given its head and its body.
pub type Responder = Box<dyn FnMut(&str, &str) -> Script + Send>;

#[derive(Default)]
struct Shared {
    responder: Option<Responder>,
    scripts: VecDeque<Script>,
    pages: BTreeMap<String, Value>,
    /// The head and the body of each POST.
    requests: Vec<(String, String)>,
}

pub struct Server {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
}

impl Server {
    /// Answers each POST with the next script, and with "ok" once they run out.
    pub fn start(scripts: Vec<Script>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Mutex::new(Shared { scripts: scripts.into(), ..Shared::default() }));
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: shared.clone() };
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || serve(connection, &shared));
            }
        });
        server
    }

    /// Answers each request by what it holds, and keeps none of them.
    pub fn responding(responder: impl FnMut(&str, &str) -> Script + Send + 'static) -> Self {
        let server = Self::start(Vec::new());
        server.shared.lock().unwrap().responder = Some(Box::new(responder));
        server
    }

    pub fn with_page(self, path: &str, page: Value) -> Self {
        self.shared.lock().unwrap().pages.insert(path.to_owned(), page);
        self
    }

    pub fn requests(&self) -> Vec<(String, String)> {
        self.shared.lock().unwrap().requests.clone()
    }

    /// The contents of the last request's messages.
    pub fn last_messages(&self) -> Vec<String> {
        let body: Value = serde_json::from_str(&self.requests().last().unwrap().1).unwrap();
        body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["content"].as_str().unwrap().to_owned())
            .collect()
    }
}

fn serve(mut connection: TcpStream, shared: &Mutex<Shared>) -> Option<()> {
    let mut reader = BufReader::new(connection.try_clone().ok()?);
    let mut head = String::new();
    while reader.read_line(&mut head).ok()? > 2 {}
    // A client may hang up before it has asked for anything.
    head.ends_with("\r\n\r\n").then_some(())?;
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let mut shared = shared.lock().unwrap();
    // Without a responder, or for discovery, a GET is answered from the pages.
    let is_discovery =
        ["/v1/", "/api/", "/models", "/props"].iter().any(|start| head.starts_with(&format!("GET {start}")));
    let script = if head.starts_with("GET") && (shared.responder.is_none() || is_discovery) {
        let page = shared.pages.get(head.split(' ').nth(1)?);
        page.map_or(Script::status(404, "", ""), |page| Script::status(200, "", &page.to_string()))
    } else if let Some(responder) = &mut shared.responder {
        responder(&head, std::str::from_utf8(&body).ok()?)
    } else {
        shared.requests.push((head, String::from_utf8(body).ok()?));
        shared.scripts.pop_front().unwrap_or_else(|| Script::text("ok"))
    };
    drop(shared);
    connection.set_nodelay(true).ok()?;
    write!(connection, "{}Connection: close\r\n\r\n", script.head).ok()?;
    // Odd pieces, so that events and characters straddle them.
    script
        .body
        .as_bytes()
        .chunks(if script.body.len() < 1 << 20 { 61 } else { 61_001 })
        .inspect(|_| thread::sleep(script.pause))
        .try_for_each(|piece| connection.write_all(piece))
        .ok()?;
    if script.stalls {
        let _ = reader.read(&mut [0]);
    }
    Some(())
}

pub fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

pub fn write_file(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": content}))
}

pub fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({"command": command}))
}
