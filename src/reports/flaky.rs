//! The list of tests whose failures the gate excuses.

use crate::checks::junit::Case;
use crate::text::decode_text;

/// The lines of `flaky_tests.txt`.
#[derive(Default)]
pub struct Flaky(Vec<String>);

/// Runners spell one test as `a/b.py::c`, `a.b.c` and `a::b::c`.
fn normalise(name: &str) -> String {
    name.trim().to_lowercase().replace(".py::", ".").replace("::", ".").replace(['/', '#'], ".")
}

impl Flaky {
    pub fn read(text: &str) -> Self {
        let text = decode_text(text.as_bytes());
        let lines = text.split(['\n', '\r']).map(|line| line.split(" #").next().unwrap_or_default().trim());
        Self(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(normalise).collect())
    }

    /// A line names a whole test, with or without its module and class, so that `adds an item` does not excuse
    /// `adds an item twice`. It covers each of the test's parameters. `*` is any text.
    pub(super) fn covers(&self, case: &Case) -> bool {
        let name = normalise(&case.full_name());
        let bare = name.split_once('[').filter(|_| name.ends_with(']')).map_or(name.as_str(), |(bare, _)| bare);
        // A dot or a slash in a name of several words is part of its text.
        let path_length = name.find(char::is_whitespace).unwrap_or(name.len()).min(bare.len());
        let after_dots = name[..path_length].match_indices('.').map(|(at, _)| at + 1);
        let after_suites =
            [" > ", " › "].into_iter().flat_map(|mark| name.match_indices(mark)).map(|(at, mark)| at + mark.len());
        let own_name = name.strip_suffix(&normalise(&case.name)).map(str::len);
        let starts: Vec<usize> = [0].into_iter().chain(after_dots).chain(after_suites).chain(own_name).collect();
        let endings = || starts.iter().flat_map(|start| [name.get(*start..), bare.get(*start..)]).flatten();
        self.0.iter().any(|line| endings().any(|ending| is_match(line, ending)))
    }
}

/// Whether all of `text` fits `pattern`, in which `*` is any text.
fn is_match(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}
