//! The files driver's one request to the model. It holds the files and the user's words, and none of the conversation.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::request::Request;
use super::source_file::SourceFile;
use crate::model::Prompt;
use crate::protocol::{Message, Role};

const TEMPLATES: &str = include_str!("../../../../assets/prompts/files.toml");

/// The cap on a reply is this, plus room for the files that it may repeat.
const SPARE_TOKENS: usize = 400;

#[derive(Deserialize)]
struct Templates {
    /// The system prompt for a question.
    talk: String,
    whole: AnswerFormat,
    blocks: AnswerFormat,
}

#[derive(Deserialize)]
struct AnswerFormat {
    system: String,
    reminder: String,
    example_request: String,
    example_reply: String,
}

pub struct FilesPrompt {
    system: String,
    messages: Vec<Arc<Message>>,
    max_tokens: u32,
}

impl FilesPrompt {
    pub fn for_question(request: &Request, files: &[SourceFile]) -> Result<Self> {
        let message = Message::plain(Role::User, &files_and_request(request, files));
        Ok(Self::new(templates()?.talk, vec![message], files))
    }

    /// Asks for whole files if all are short, and otherwise for SEARCH/REPLACE blocks.
    pub fn for_change(request: &Request, files: &[SourceFile], miss: Option<&str>) -> Result<Self> {
        let templates = templates()?;
        let format = if files.iter().all(SourceFile::can_be_repeated) { templates.whole } else { templates.blocks };
        let mut parts = vec![files_and_request(request, files)];
        if let Some(miss) = miss {
            parts.push(format!("An earlier answer did not fit: {miss}"));
        }
        parts.push(format.reminder);
        let messages = vec![
            Message::plain(Role::User, &format.example_request),
            Message::plain(Role::Assistant, &format.example_reply),
            Message::plain(Role::User, &parts.join("\n\n")),
        ];
        Ok(Self::new(format.system, messages, files))
    }

    fn new(system: String, messages: Vec<Message>, files: &[SourceFile]) -> Self {
        let max_tokens = SPARE_TOKENS + files.iter().map(SourceFile::answer_tokens).sum::<usize>();
        Self { system, messages: messages.into_iter().map(Arc::new).collect(), max_tokens: max_tokens as u32 }
    }

    pub fn as_prompt(&self) -> Prompt<'_> {
        Prompt {
            system: &self.system,
            tools: &[],
            messages: &self.messages,
            max_tokens: Some(self.max_tokens),
            // Any randomness makes a small model miscopy the file.
            temperature: Some(0.0),
        }
    }
}

fn templates() -> Result<Templates> {
    toml::from_str(TEMPLATES).context("the built-in prompts for small models cannot be read")
}

fn files_and_request(request: &Request, files: &[SourceFile]) -> String {
    let mut parts: Vec<String> = files.iter().map(SourceFile::listing).collect();
    parts.push(request.text().to_owned());
    parts.join("\n\n")
}
