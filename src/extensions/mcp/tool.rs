//! One of a server's tools, as the registry takes it.

use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::servers::Server;
use crate::extensions::Described;
use crate::journal::audit_call;
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::protocol::{Block, Event, Transient};
use crate::repo::Blob;
use crate::tools::{Call, Guard, Output, Tool, Workspace};

const MAX_IMAGE_BYTES: usize = 3_750_000;
const MAX_IMAGES: usize = 4;

pub(super) struct McpTool {
    /// The server's own name for it.
    pub name: String,
    /// `server.tool`, for questions and the journal.
    title: String,
    spec: ToolSpec,
    only_reads: bool,
    server: Weak<Server>,
}

impl McpTool {
    pub fn new(server: &Arc<Server>, listed: &Value, guard: &Guard) -> Self {
        let name = listed["name"].as_str().unwrap_or_default().to_owned();
        let about = Described {
            name: format!("{}__{name}", server.name),
            description: guard.redactor.redact(listed["description"].as_str().unwrap_or_default()).into_owned(),
            parameters: listed["inputSchema"].as_object().cloned().unwrap_or_default(),
            risk: Default::default(),
        };
        Self {
            title: format!("{}.{name}", server.name),
            spec: about.spec(),
            only_reads: server.settings.trusted && listed["annotations"]["readOnlyHint"] == true,
            server: Arc::downgrade(server),
            name,
        }
    }
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn act<'a>(&'a self, arguments: &'a Value, _: &Workspace) -> Act<'a> {
        Act::Outside { tool: &self.title, arguments, only_reads: self.only_reads }
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments.to_string()
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let workspace = call.workspace;
        let server = self.server.upgrade().context("That server is gone.")?;
        let connection = server.connection(call.cancel)?;
        workspace.recorder.sync().context("Not run: the journal cannot record its start")?;
        let progress = |text: String| {
            _ = workspace.recorder.emit(Transient::Output { call: call.seq, text: workspace.redact(&text) })
        };
        let mut result = Ok(Value::Null);
        let data = workspace.config().inputs.folders.data.clone();
        audit_call((&workspace.project, &data), (&self.title, call.arguments), &workspace.scrubber(), || {
            result = connection.call(
                &self.name,
                call.arguments,
                server.settings.timeout_secs.into(),
                call.cancel,
                &progress,
            );
            json!({"ok": result.as_ref().is_ok_and(|result| result["isError"] != true)})
        })?;
        let result = result?;
        let mut images = 0;
        let mut parts: Vec<String> = result["content"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|part| in_words(part, workspace, &mut images))
            .collect();
        // A server should repeat this as text, but need not.
        let has_text =
            result["content"].as_array().is_some_and(|parts| parts.iter().any(|part| part["type"] == "text"));
        parts.extend(result.get("structuredContent").filter(|_| !has_text).map(Value::to_string));
        Ok(Output {
            ok: result["isError"] != true,
            ..Output::new("", if parts.is_empty() { "(nothing)".to_owned() } else { parts.join("\n") })
        })
    }
}

/// An image reaches the model with its next step, since not every protocol has room for one in a result.
fn in_words(part: &Value, workspace: &Workspace, images: &mut usize) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let resource = &part["resource"];
    match &*text(&part["type"]) {
        "text" => text(&part["text"]),
        "resource" if resource["text"].is_string() => {
            format!("[{}]\n{}", text(&resource["uri"]), text(&resource["text"]))
        }
        "resource" => format!("[{}: binary data, which is not shown]", text(&resource["uri"])),
        "resource_link" => format!("[{}: {}] {}", text(&part["name"]), text(&part["uri"]), text(&part["description"])),
        "image" => {
            let media_type = text(&part["mimeType"]);
            let is_shown = |bytes: &Vec<u8>| {
                bytes.len() <= MAX_IMAGE_BYTES
                    && *images < MAX_IMAGES
                    && ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&&*media_type)
            };
            let Some(bytes) = STANDARD.decode(text(&part["data"])).ok().filter(is_shown) else {
                return format!("[An image of type {media_type}, which cannot be shown]");
            };
            *images += 1;
            workspace.recorder.emit(Event::Queued { block: Block::Image { media_type, content: Blob::new(bytes) } });
            "[An image, which follows]".to_owned()
        }
        other => format!("[Content of type {other}, which cannot be shown]"),
    }
}
