//! Syntax colours, worked out on a thread of their own. Until they arrive, text is drawn plain.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use parking_lot::Mutex;
use ratatui::style::Color;
use syntect::easy::HighlightLines;
use syntect::parsing::SyntaxSet;

use crate::repo::Hash;

const LINES_PER_CHUNK: usize = 100;
/// How far back a chunk's parse starts, to know whether it is inside a comment or a string.
const RUN_UP_LINES: usize = 200;
const MAX_LINE_BYTES: usize = 1_000;
const MAX_CHUNKS: usize = 400;

/// For one line, where each run of a colour ends.
pub type Colours = Vec<(usize, Option<Color>)>;
type Chunks = HashMap<(Hash, usize), Option<Arc<Vec<Colours>>>>;

struct Order {
    key: (Hash, usize),
    /// A file's name, or a code block's language.
    language: String,
    lines: Vec<String>,
    run_up: usize,
}

pub struct Highlighter {
    theme: String,
    /// `None` is ordered and not ready yet.
    chunks: Arc<Mutex<Chunks>>,
    worker: OnceCell<Sender<Order>>,
    ready: Arc<dyn Fn() + Send + Sync>,
    missed: RefCell<bool>,
}

impl Highlighter {
    /// `ready` is called whenever more colours can be drawn. No grammar is loaded until one is needed.
    pub fn new(theme: &str, ready: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self {
            theme: theme.to_owned(),
            chunks: Arc::default(),
            worker: OnceCell::new(),
            ready,
            missed: RefCell::new(false),
        }
    }

    /// The colours of line `index` of the text that `hash` names, whose lines `line` gives.
    pub fn colours<'a>(&self, hash: Hash, language: &str, index: usize, line: impl Fn(usize) -> &'a [u8]) -> Colours {
        if self.theme.is_empty() {
            return Colours::new();
        }
        let key = (hash, index / LINES_PER_CHUNK);
        let mut chunks = self.chunks.lock();
        match chunks.get(&key) {
            Some(Some(chunk)) => return chunk.get(index % LINES_PER_CHUNK).cloned().unwrap_or_default(),
            Some(None) => {}
            None => {
                if chunks.len() > MAX_CHUNKS {
                    chunks.clear();
                }
                chunks.insert(key, None);
                let first = key.1 * LINES_PER_CHUNK;
                let run_up = first.min(RUN_UP_LINES);
                // Offsets must stay those of the bytes, so a line that is not UTF-8 goes uncoloured.
                let readable =
                    |index| str::from_utf8(Some(line(index)).filter(|line| line.len() <= MAX_LINE_BYTES)?).ok();
                let mut lines: Vec<String> = (first - run_up..first + LINES_PER_CHUNK)
                    .map(|index| readable(index).unwrap_or_default().to_owned())
                    .collect();
                // Past the text's end the lines are empty, and each would cost a search for every pattern.
                lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1).max(run_up));
                let _ = self.worker.get_or_init(|| self.start()).send(Order {
                    key,
                    language: language.to_owned(),
                    lines,
                    run_up,
                });
            }
        }
        self.missed.replace(true);
        Colours::new()
    }

    pub fn is_working(&self) -> bool {
        self.chunks.lock().values().any(Option::is_none)
    }

    /// Whether any colours were wanted and not ready since the last call.
    pub fn take_missed(&self) -> bool {
        self.missed.replace(false)
    }

    fn start(&self) -> Sender<Order> {
        let (orders, received) = mpsc::channel();
        let theme = self.theme.clone();
        let chunks = self.chunks.clone();
        let ready = self.ready.clone();
        thread::spawn(move || work(&theme, &received, &chunks, &*ready));
        orders
    }
}

pub fn colour_at(colours: &Colours, offset: usize) -> Option<Color> {
    colours.get(colours.partition_point(|(end, _)| *end <= offset))?.1
}

fn work(theme: &str, orders: &Receiver<Order>, chunks: &Mutex<Chunks>, ready: &dyn Fn()) {
    let syntaxes = two_face::syntax::extra_newlines();
    let themes = two_face::theme::extra();
    let Some(name) = two_face::theme::EmbeddedLazyThemeSet::theme_names().iter().find(|name| name.as_name() == theme)
    else {
        return;
    };
    let mut waiting: Vec<Order> = Vec::new();
    // The newest order first: it is what is on the screen now.
    while let Some(order) = {
        waiting.extend(orders.try_iter());
        waiting.pop().or_else(|| orders.recv().ok())
    } {
        let colours = highlight(&order, &syntaxes, themes.get(*name)).unwrap_or_default();
        // Under one lock, so that whoever finds the work done has been told so.
        let mut chunks = chunks.lock();
        chunks.insert(order.key, Some(Arc::new(colours)));
        ready();
    }
}

fn highlight(order: &Order, syntaxes: &SyntaxSet, theme: &syntect::highlighting::Theme) -> Option<Vec<Colours>> {
    let path = Path::new(&order.language);
    let by_name = [path.file_name(), path.extension()]
        .into_iter()
        .flatten()
        .find_map(|name| syntaxes.find_syntax_by_token(name.to_str()?));
    let mut parser =
        HighlightLines::new(by_name.or_else(|| syntaxes.find_syntax_by_first_line(order.lines.first()?))?, theme);
    let lines = order.lines.iter().map(|line| {
        let mut end = 0;
        let runs = parser.highlight_line(line, syntaxes).unwrap_or_default().into_iter().map(|(style, text)| {
            end += text.len();
            // Themes for the terminal's own palette put its index in the red channel, with no alpha.
            let colour = match style.foreground {
                syntect::highlighting::Color { r, a: 0, .. } => Some(Color::Indexed(r)),
                syntect::highlighting::Color { a: 1, .. } => None,
                syntect::highlighting::Color { r, g, b, .. } => Some(Color::Rgb(r, g, b)),
            };
            (end, colour)
        });
        runs.collect::<Colours>()
    });
    Some(lines.collect::<Vec<_>>().split_off(order.run_up))
}
