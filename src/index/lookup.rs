//! Finds a definition by its name.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;

use super::definitions::{Definition, canonical_name, definitions, short_name};
use super::file::{File, MAX_INDEXED_BYTES};
use super::grammars::Shape;
use super::priors::{Tests, prior};
use crate::repo::{RelPath, Version, View};

/// Of the thousands of files that can define `new`, only the likeliest are opened.
const MAX_OPENED: usize = 20;

pub struct Found {
    pub path: RelPath,
    pub version: Version,
    pub definition: Definition,
}

impl Found {
    /// The definition's whole lines, and the number of the first.
    pub fn lines(&self) -> (&[u8], usize) {
        let source = self.version.bytes();
        let bytes = &self.definition.bytes;
        let start = source[..bytes.start].rfind_byte(b'\n').map_or(0, |at| at + 1);
        let last = bytes.end.saturating_sub(1).max(start);
        let end = source[last..].find_byte(b'\n').map_or(source.len(), |at| last + at + 1);
        (&source[start..end], source[..start].find_iter("\n").count() + 1)
    }
}

/// How well a definition's name fits the one that was asked for, from the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    OtherCase,
    /// The name fits, but the module that was given with it is not in the file's path.
    OtherModule,
    /// The file is not indexed yet, and holds the name somewhere.
    Mentioned,
    /// One of the two names is the other with a class or a module before it.
    Qualified,
    Exact,
}

/// A name as it was asked for: `total`, `Cart.total`, `cart::Cart::total` or `total()`.
struct Wanted(String);

impl Wanted {
    fn new(asked: &str) -> Self {
        let asked = asked.trim().trim_matches('`');
        let name = if asked.contains("operator") { asked } else { asked.split('(').next().unwrap_or(asked) };
        // Models also write `def total`.
        let name = if name.contains(['<', '[']) { name } else { name.split_whitespace().last().unwrap_or(name) };
        Self(canonical_name(name.trim_end_matches([':', '!'])))
    }

    fn fit(&self, name: &str, path: &Path) -> Option<Fit> {
        let ends_with = |long: &str, end: &str| long.strip_suffix(end).is_some_and(|rest| rest.ends_with('.'));
        let wanted = self.0.as_str();
        if !short_name(name).eq_ignore_ascii_case(short_name(wanted)) {
            None
        } else if name == wanted {
            Some(Fit::Exact)
        } else if ends_with(name, wanted) {
            Some(Fit::Qualified)
        } else if ends_with(wanted, name) {
            // What is left over should be a module, and so a part of the path.
            let module = short_name(&wanted[..wanted.len() - name.len() - 1]);
            Some(if path.with_extension("").iter().any(|part| part == module) {
                Fit::Qualified
            } else {
                Fit::OtherModule
            })
        } else {
            (name.eq_ignore_ascii_case(wanted) || !wanted.contains('.')).then_some(Fit::OtherCase)
        }
    }
}

/// The definitions called `name`, the likeliest first. `is_searched` says which files to look in.
pub fn find_definitions(
    files: &[Arc<File>],
    view: View<'_>,
    name: &str,
    is_searched: &dyn Fn(&Path) -> bool,
) -> Vec<Found> {
    let wanted = Wanted::new(name);
    let read = |file: &File| {
        if !is_searched(&file.path) {
            return None;
        }
        let version = view.read(&file.path).ok()??;
        (version.is_text() && version.bytes().len() as u64 <= MAX_INDEXED_BYTES).then_some(version)
    };
    let likelihood = |file: &File| (prior(file, Tests::Unwanted) * 100.0) as u8;
    let mut candidates: Vec<(Fit, &File)> = Vec::new();
    for file in files {
        let fit = if file.is_read() {
            file.names().filter_map(|name| wanted.fit(name, &file.path)).max()
        } else {
            // Searching a file is a hundred times quicker than waiting for it to be indexed.
            let version = file.language().and_then(|_| read(file));
            version.filter(|version| version.bytes().contains_str(short_name(&wanted.0))).map(|_| Fit::Mentioned)
        };
        if let Some(fit) = fit {
            candidates.push((fit, file));
        }
    }
    candidates.sort_by_cached_key(|(fit, file)| Reverse((*fit, likelihood(file))));

    let mut found = Vec::new();
    let mut files_with_one = 0;
    for (_, file) in candidates {
        let Some((language, version)) = file.language().zip(read(file)) else { continue };
        let before = found.len();
        for definition in definitions(language, version.bytes()) {
            if let Some(fit) = wanted.fit(&definition.name, &file.path) {
                let order = (fit.min(Fit::Qualified), definition.shape != Shape::Declaration, likelihood(file), fit);
                found.push((order, Found { path: file.path.clone(), version: version.clone(), definition }));
            }
        }
        files_with_one += usize::from(found.len() > before);
        if files_with_one == MAX_OPENED {
            break;
        }
    }
    found.sort_by_key(|(order, _)| Reverse(*order));
    let best = found.first().map(|(order, _)| order.0);
    found.into_iter().filter(|(order, _)| Some(order.0) == best).map(|(_, found)| found).collect()
}

/// Up to three names that `name` may be a misspelling of.
pub fn similar_names(files: &[Arc<File>], name: &str, is_searched: &dyn Fn(&Path) -> bool) -> Vec<String> {
    let wanted = short_name(&Wanted::new(name).0).to_lowercase();
    let mut near = BTreeSet::new();
    for file in files {
        for name in file.names().filter(|name| short_name(name).len().abs_diff(wanted.len()) <= 2) {
            let distance = strsim::osa_distance(&short_name(name).to_lowercase(), &wanted);
            if distance <= (wanted.len() / 3).min(3) && is_searched(&file.path) {
                near.insert((distance, name));
            }
        }
    }
    near.into_iter().take(3).map(|(_, name)| name.to_owned()).collect()
}
