//! Syntax colours, worked out on a thread of their own. Until they arrive, text is drawn plain.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use parking_lot::Mutex;
use ratatui::style::Color;
use syntect::easy::HighlightLines;
use syntect::parsing::{SyntaxReference, SyntaxSet};
use two_face::theme::EmbeddedLazyThemeSet;

use crate::repo::Hash;

const LINES_PER_CHUNK: usize = 100;
/// How far back a chunk's parse starts, to know whether it is inside a comment or a string.
const CONTEXT_LINES: usize = 200;
const MAX_LINE_BYTES: usize = 1_000;
const MAX_CHUNKS: usize = 400;

/// Called from the highlighter's thread when there are more colours to draw.
pub type ColoursReady = Arc<dyn Fn() + Send + Sync>;
/// For one line, the byte offset at which each run of a colour ends.
pub type Colours = Vec<(usize, Option<Color>)>;
/// A text's hash, and the number of a chunk of its lines.
type ChunkId = (Hash, usize);
/// `None` is a chunk that has been requested and is not ready.
type Chunks = HashMap<ChunkId, Option<Arc<Vec<Colours>>>>;

struct ChunkRequest {
    id: ChunkId,
    /// A file's name, or a code block's language.
    language: String,
    lines: Vec<String>,
    /// How many of `lines` come before the chunk.
    context: usize,
}

impl ChunkRequest {
    fn new<'a>(id: ChunkId, language: &str, line_at: impl Fn(usize) -> &'a [u8]) -> Self {
        let first = id.1 * LINES_PER_CHUNK;
        let context = first.min(CONTEXT_LINES);
        let mut lines = Vec::new();
        for line in (first - context..first + LINES_PER_CHUNK).map(line_at) {
            // Offsets must stay those of the bytes, so a line that is not UTF-8 goes uncoloured.
            let text = if line.len() <= MAX_LINE_BYTES { str::from_utf8(line).unwrap_or_default() } else { "" };
            lines.push(text.to_owned());
        }
        // Past the text's end the lines are empty, and each would cost a search for every pattern.
        while lines.len() > context && lines.last().is_some_and(String::is_empty) {
            lines.pop();
        }
        Self { id, language: language.to_owned(), lines, context }
    }

    fn syntax<'a>(&self, syntaxes: &'a SyntaxSet) -> Option<&'a SyntaxReference> {
        let path = Path::new(&self.language);
        let mut names = [path.file_name(), path.extension()].into_iter().flatten();
        names
            .find_map(|name| syntaxes.find_syntax_by_token(name.to_str()?))
            .or_else(|| syntaxes.find_syntax_by_first_line(self.lines.first()?))
    }
}

pub struct Highlighter {
    theme: String,
    chunks: Arc<Mutex<Chunks>>,
    worker: OnceCell<Sender<ChunkRequest>>,
    ready: ColoursReady,
    missed: Cell<bool>,
}

impl Highlighter {
    /// No grammar is loaded until one is needed.
    pub fn new(theme: &str, ready: ColoursReady) -> Self {
        Self {
            theme: theme.to_owned(),
            chunks: Arc::default(),
            worker: OnceCell::new(),
            ready,
            missed: Cell::new(false),
        }
    }

    /// The colours of line `index` of the text that `hash` names.
    /// If they are not ready, requests them and returns none.
    pub fn colours<'a>(
        &self,
        hash: Hash,
        language: &str,
        index: usize,
        line_at: impl Fn(usize) -> &'a [u8],
    ) -> Colours {
        if self.theme.is_empty() {
            return Colours::new();
        }
        let id = (hash, index / LINES_PER_CHUNK);
        let mut chunks = self.chunks.lock();
        match chunks.get(&id) {
            Some(Some(chunk)) => return chunk.get(index % LINES_PER_CHUNK).cloned().unwrap_or_default(),
            Some(None) => {}
            None => {
                if chunks.len() > MAX_CHUNKS {
                    chunks.clear();
                }
                let worker = self.worker.get_or_init(|| self.start_worker());
                let was_sent = worker.send(ChunkRequest::new(id, language, line_at)).is_ok();
                // Without a worker the text stays plain.
                chunks.insert(id, if was_sent { None } else { Some(Arc::default()) });
            }
        }
        self.missed.set(true);
        Colours::new()
    }

    pub fn is_working(&self) -> bool {
        self.chunks.lock().values().any(Option::is_none)
    }

    /// Whether any colours were wanted and not ready since the last call.
    pub fn take_missed(&self) -> bool {
        self.missed.take()
    }

    fn start_worker(&self) -> Sender<ChunkRequest> {
        let (sender, requests) = mpsc::channel();
        let theme = self.theme.clone();
        let chunks = self.chunks.clone();
        let ready = self.ready.clone();
        thread::spawn(move || serve(&theme, &requests, &chunks, &*ready));
        sender
    }
}

pub fn colour_at(colours: &Colours, offset: usize) -> Option<Color> {
    colours.get(colours.partition_point(|(end, _)| *end <= offset))?.1
}

fn serve(theme: &str, requests: &Receiver<ChunkRequest>, chunks: &Mutex<Chunks>, ready: &dyn Fn()) {
    let syntaxes = two_face::syntax::extra_newlines();
    let themes = two_face::theme::extra();
    let Some(name) = EmbeddedLazyThemeSet::theme_names().iter().find(|name| name.as_name() == theme) else { return };
    let mut waiting = Vec::new();
    loop {
        // The newest request comes first, because it is for what is on the screen now.
        waiting.extend(requests.try_iter());
        let Some(request) = waiting.pop().or_else(|| requests.recv().ok()) else { return };
        let colours = highlight(&request, &syntaxes, themes.get(*name));
        // `ready` is called under the lock, so that whoever sees `is_working` turn false has been notified already.
        let mut chunks = chunks.lock();
        chunks.insert(request.id, Some(Arc::new(colours)));
        ready();
    }
}

fn highlight(request: &ChunkRequest, syntaxes: &SyntaxSet, theme: &syntect::highlighting::Theme) -> Vec<Colours> {
    let Some(syntax) = request.syntax(syntaxes) else { return Vec::new() };
    let mut parser = HighlightLines::new(syntax, theme);
    let mut lines = Vec::new();
    for line in &request.lines {
        let mut colours = Colours::new();
        let mut end = 0;
        for (style, text) in parser.highlight_line(line, syntaxes).unwrap_or_default() {
            end += text.len();
            colours.push((end, terminal_colour(style.foreground)));
        }
        lines.push(colours);
    }
    lines.split_off(request.context)
}

/// Themes for the terminal's own palette use alpha 0 for an index in the red channel, and 1 for the default colour.
fn terminal_colour(colour: syntect::highlighting::Color) -> Option<Color> {
    match colour.a {
        0 => Some(Color::Indexed(colour.r)),
        1 => None,
        _ => Some(Color::Rgb(colour.r, colour.g, colour.b)),
    }
}
