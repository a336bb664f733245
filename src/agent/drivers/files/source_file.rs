//! A file as the files driver shows it to the model.

use crate::model::fenced;
use crate::protocol::CallResult;

/// Above this, copying a file out takes a small model minutes and goes wrong, so it is asked for blocks.
const WHOLE_FILE_BYTES: usize = 4_000;
const NEW_FILE_TOKENS: usize = 600;

pub struct SourceFile {
    path: String,
    text: Option<String>,
    /// Whether `text` is only a part of the file. No answer may then replace the file.
    is_partial: bool,
}

impl SourceFile {
    /// `result` is that of a `read_file` call.
    pub fn read(path: &str, result: &CallResult) -> Self {
        let footer = result.footer.as_deref().unwrap_or_default();
        let text = result.text.strip_suffix(footer).unwrap_or(&result.text);
        Self { path: path.to_owned(), text: Some(text.to_owned()), is_partial: result.is_partial }
    }

    pub fn to_create(path: &str) -> Self {
        Self { path: path.to_owned(), text: None, is_partial: false }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// `None` for a file that is to be created.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// A file with a fence inside cannot be, since that would end the answer's own fence early.
    pub fn can_be_replaced(&self) -> bool {
        !self.is_partial && self.text().is_none_or(|text| !text.contains("```"))
    }

    /// Whether the model can be asked to write out all of it.
    pub fn can_be_repeated(&self) -> bool {
        self.can_be_replaced() && self.text().is_none_or(|text| text.len() <= WHOLE_FILE_BYTES)
    }

    /// The room that an answer needs for this file.
    pub fn answer_tokens(&self) -> usize {
        self.text().map_or(NEW_FILE_TOKENS, |text| text.len().min(WHOLE_FILE_BYTES) / 2)
    }

    /// Its name and text, for the prompt.
    pub fn listing(&self) -> String {
        let Some(text) = self.text() else { return format!("{} is a new file.", self.path) };
        let language = match self.path.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "py" => "python",
            "js" => "javascript",
            "ts" => "typescript",
            "rs" => "rust",
            other => other,
        };
        let extent = if self.is_partial { " (a part of it)" } else { "" };
        format!("{}{extent}\n{}", self.path, fenced(language, text))
    }
}
