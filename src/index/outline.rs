//! The ranked outline that the model gets with a request.

use std::path::Path;
use std::sync::Arc;

use super::file::File;
use super::rank::{Opened, Ranking};
use crate::repo::{RelPath, View};

const HEADING: &str = "Outline of files that may matter, the likeliest first, with the lines of some definitions:\n";
const OTHERS: &str = "Other files, by folder:\n";
/// Below this, there is no room for anything after the heading.
const SMALLEST_BUDGET: usize = 300;
const LARGEST_BUDGET: u64 = 8 << 10;
/// What is assumed of a model whose window is not known.
const SMALL_WINDOW: u64 = 8_192;
/// A request that matches fewer files than this also gets the project's most used ones.
const FEW_MATCHES: usize = 12;
/// How many files a later request can add.
const LATER_FILES: usize = 3;

/// In bytes. At three bytes a token, that is a twelfth of the window. The smallest windows have none to spare.
pub fn outline_budget(window: Option<u64>) -> usize {
    match window.unwrap_or(SMALL_WINDOW) {
        ..4_000 => 0,
        window => (window / 4).min(LARGEST_BUDGET) as usize,
    }
}

/// The limits on what the model is shown.
pub struct Reader<'a> {
    /// In bytes.
    pub budget: usize,
    /// The outlines that are still in its conversation.
    pub earlier: &'a [Arc<str>],
    pub may_see: &'a dyn Fn(&Path) -> bool,
    pub redact: &'a dyn Fn(&str) -> String,
}

#[derive(Debug, Default)]
pub struct Outline {
    /// Empty if there is nothing to say.
    pub text: String,
    /// The files in it, the likeliest first.
    pub files: Vec<RelPath>,
}

impl Outline {
    /// The first outline fills the budget. Later ones add only what is new and a good match, and all of them
    /// together get half a budget more.
    pub fn new(files: &[Arc<File>], view: View<'_>, request: &str, reader: &Reader<'_>) -> Self {
        let spent: usize = reader.earlier.iter().map(|text| text.len()).sum();
        let budget = reader.budget.min((reader.budget * 3 / 2).saturating_sub(spent));
        if budget < SMALLEST_BUDGET {
            return Self::default();
        }
        let mut ranking = Ranking::new(files, view, request);
        if spent == 0 && ranking.best(FEW_MATCHES).len() < FEW_MATCHES {
            ranking.add_importance();
        }
        let mut order = ranking.best(if spent == 0 { budget / 4 } else { LATER_FILES });
        order.retain(|at| (reader.may_see)(&files[*at].path));
        if spent > 0 {
            let is_shown = |path: String| reader.earlier.iter().any(|text| text.lines().any(|line| line == path));
            order.retain(|at| ranking.is_good_match(*at) && !is_shown(files[*at].path.to_string()));
        }

        let mut text = HEADING.to_owned();
        let mut taken = 0;
        let detailed = if spent == 0 { budget * 2 / 3 } else { budget };
        for at in &order {
            let most = (budget / 1_024 + 1).min(5) + if taken < 2 { 1 } else { 0 };
            let lines = ranking.open(*at).map(|opened| lines_of(&opened, most)).unwrap_or_default();
            let entry = |count| (reader.redact)(&format!("{}\n{}", files[*at].path, in_file_order(&lines[..count])));
            // The entry with the most definitions that still fits. A file that has definitions shows at least one.
            let mut entries = (usize::from(!lines.is_empty())..=lines.len()).rev().map(entry);
            let Some(entry) = entries.find(|entry| text.len() + entry.len() <= detailed) else { break };
            text += &entry;
            taken += 1;
        }
        let paths: Vec<RelPath> = order.iter().map(|at| files[*at].path.clone()).collect();
        let (others, count) = by_folder(&paths[taken..], budget - text.len(), reader);
        match taken + count {
            0 => Self::default(),
            all => Self { text: (text + &others).trim_end().to_owned(), files: paths[..all].to_vec() },
        }
    }
}

/// The most relevant definitions, each with its line's number.
fn lines_of(opened: &Opened, most: usize) -> Vec<(usize, String)> {
    let best = opened.definitions.first().map_or(0.0, |(_, relevance)| *relevance);
    let relevant = opened.definitions.iter().take(most).filter(|(_, relevance)| *relevance >= best / 3.0);
    let lines = relevant.map(|(definition, _)| {
        let signature = definition.signature(opened.version.bytes());
        match definition.name.rsplit_once('.') {
            Some((owner, _)) if !signature.contains(owner) => (definition.line, format!("{owner}: {signature}")),
            _ => (definition.line, signature),
        }
    });
    lines.collect()
}

fn in_file_order(lines: &[(usize, String)]) -> String {
    let mut lines = lines.to_vec();
    lines.sort();
    lines.iter().map(|(number, text)| format!("  {number} {text}\n")).collect()
}

/// As many of `paths` as fit in `room`, a line for each folder, and how many that is.
fn by_folder(paths: &[RelPath], room: usize, reader: &Reader<'_>) -> (String, usize) {
    let mut folders = Vec::<(String, Vec<String>)>::new();
    let mut size = OTHERS.len();
    let mut count = 0;
    for path in paths {
        let written = (reader.redact)(&path.to_string());
        // A quoted path cannot be taken apart.
        let (folder, name) = written.rsplit_once('/').filter(|_| !written.starts_with('"')).unwrap_or((".", &written));
        let known = folders.iter().position(|(known, _)| known == folder);
        size += name.len() + ", ".len() + if known.is_none() { folder.len() + "  /\n".len() } else { 0 };
        if size > room {
            break;
        }
        match known {
            Some(at) => folders[at].1.push(name.to_owned()),
            None => folders.push((folder.to_owned(), vec![name.to_owned()])),
        }
        count += 1;
    }
    let lines = folders.iter().map(|(folder, names)| format!("  {folder}/: {}\n", names.join(", ")));
    (if count == 0 { String::new() } else { OTHERS.to_owned() + &lines.collect::<String>() }, count)
}
