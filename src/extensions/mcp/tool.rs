//! One of a server's tools, as the registry takes it.

use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::server::Server;
use crate::extensions::description::ToolDescription;
use crate::journal::{Recorder, audit_call};
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::protocol::{Block, Event, Transient};
use crate::repo::{Blob, Project};
use crate::tools::{Call, Tool};
use crate::workspace::{Output, Secrets, SharedConfig};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: usize = 3_750_000;
const MAX_IMAGES: usize = 4;

pub(super) struct McpTool {
    /// The server's own name for it.
    name: String,
    /// `server.tool`, for questions and the journal.
    title: String,
    spec: ToolSpec,
    only_reads: bool,
    /// A call goes through its server, which starts again if it has ended. Weak, so that a stopped server is freed.
    server: Weak<Server>,
}

impl McpTool {
    /// `listed` is the tool's entry in the server's list.
    pub fn new(server: &Arc<Server>, listed: &Value) -> Self {
        let name = string(&listed["name"]).to_owned();
        let description = ToolDescription {
            name: format!("{}__{name}", server.name()),
            description: server.redact(string(&listed["description"])),
            parameters: listed["inputSchema"].as_object().cloned().unwrap_or_default(),
            risk: Default::default(),
        };
        Self {
            title: format!("{}.{name}", server.name()),
            spec: description.spec(),
            only_reads: server.settings().trusted && listed["annotations"]["readOnlyHint"] == true,
            server: Arc::downgrade(server),
            name,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Tool for McpTool {
    type Needs<'a> = (&'a Project, &'a Recorder, &'a SharedConfig, &'a Secrets);

    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn act<'a>(&'a self, arguments: &'a Value) -> Act<'a> {
        Act::McpTool { tool: &self.title, arguments, only_reads: self.only_reads }
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments.to_string()
    }

    fn run(&self, call: &Call<'_>, (project, recorder, config, secrets): Self::Needs<'_>) -> Result<Output> {
        let server = self.server.upgrade().context("That server is gone.")?;
        let connection = server.connection(call.cancel)?;
        // The call can change things beyond the stage, so it must leave a record even if the machine crashes.
        recorder.sync().context("Not run: the journal cannot record its start")?;
        let on_progress = |text: String| {
            recorder.emit(Transient::Output { call: call.seq, text: secrets.redact(&text) });
        };
        let time_limit = server.settings().timeout_secs.into();
        let user_data = &config.get().inputs.folders.data;
        let mut result = Ok(Value::Null);
        audit_call(project, user_data, &self.title, call.arguments, &secrets.scrubber(), || {
            result = connection.call(&self.name, call.arguments, time_limit, call.cancel, &on_progress);
            json!({"ok": result.as_ref().is_ok_and(|result| result["isError"] != true)})
        })?;
        let result = result?;

        // An image reaches the model with its next step, since not every protocol has room for one in a result.
        let mut images = Vec::new();
        let text = result_text(&result, &mut images);
        for block in images {
            recorder.emit(Event::Queued { block });
        }
        Ok(Output { ok: result["isError"] != true, ..Output::new("", text) })
    }
}

/// A result as text. Its images are added to `images`.
fn result_text(result: &Value, images: &mut Vec<Block>) -> String {
    let content = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let mut texts: Vec<String> = content.iter().map(|part| part_text(part, images)).collect();
    // A server should repeat its structured content as text, but need not.
    if let Some(structured) = result.get("structuredContent")
        && !content.iter().any(|part| part["type"] == "text")
    {
        texts.push(structured.to_string());
    }
    if texts.is_empty() { "(nothing)".to_owned() } else { texts.join("\n") }
}

fn part_text(part: &Value, images: &mut Vec<Block>) -> String {
    match string(&part["type"]) {
        "text" => string(&part["text"]).to_owned(),
        "resource" => {
            let uri = string(&part["resource"]["uri"]);
            match part["resource"]["text"].as_str() {
                Some(text) => format!("[{uri}]\n{text}"),
                None => format!("[{uri}: binary data, which is not shown]"),
            }
        }
        "resource_link" => {
            format!("[{}: {}] {}", string(&part["name"]), string(&part["uri"]), string(&part["description"]))
        }
        "image" => match decode_image(part) {
            Some(image) if images.len() < MAX_IMAGES => {
                images.push(image);
                "[An image, which follows]".to_owned()
            }
            _ => format!("[An image of type {}, which cannot be shown]", string(&part["mimeType"])),
        },
        other => format!("[Content of type {other}, which cannot be shown]"),
    }
}

/// `None` for an image that a model service would refuse.
fn decode_image(part: &Value) -> Option<Block> {
    let media_type = string(&part["mimeType"]);
    let bytes = STANDARD.decode(string(&part["data"])).ok()?;
    if !IMAGE_TYPES.contains(&media_type) || bytes.len() > MAX_IMAGE_BYTES {
        return None;
    }
    Some(Block::Image { media_type: media_type.to_owned(), content: Blob::new(bytes) })
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
