//! Points a shell line at the mirror where it spells the project's path from `~` or `$HOME`.
//!
//! An unconfined command has the real home folder, so such a path would lead it to the user's own tree.

use std::path::Path;

use crate::stage::sandbox::process::Program;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quotes {
    None,
    Single,
    Double,
}

pub fn relocate(program: &mut Program, home: &Path, root: &Path, mirror: &Path) {
    if let [.., flag, line] = &mut program.arguments[..]
        && flag == "-c"
        && let Some(inside) = root.strip_prefix(home).ok().and_then(Path::to_str).filter(|inside| !inside.is_empty())
        && let Some((text, mirror)) = line.to_str().zip(mirror.to_str())
    {
        *line = translate(text, inside, mirror).into();
    }
}

/// Replaces the path only where the shell would expand it, so that text which the line writes stays as it is.
/// `inside` is the project's path from the home folder.
fn translate(line: &str, inside: &str, mirror: &str) -> String {
    let mut translated = String::with_capacity(line.len());
    let mut quotes = Quotes::None;
    let mut here_document = None;
    let mut rest = line;
    while let Some(next) = rest.chars().next() {
        let starts_word =
            translated.chars().last().is_none_or(|last| last.is_whitespace() || "=:<>(;&|".contains(last));
        let spellings: &[&str] = match quotes {
            Quotes::None if starts_word => &["~/", "$HOME/", "${HOME}/"],
            Quotes::None | Quotes::Double => &["$HOME/", "${HOME}/"],
            Quotes::Single => &[],
        };
        let after_path = spellings.iter().find_map(|spelling| rest.strip_prefix(spelling)?.strip_prefix(inside));
        if let Some(after) =
            after_path.filter(|after| !after.starts_with(|c: char| c.is_alphanumeric() || "._-".contains(c)))
        {
            let quoted = shlex::try_quote(mirror).unwrap_or_default();
            translated += &if quotes == Quotes::Double { format!("\"{quoted}\"") } else { quoted.into_owned() };
            rest = after;
            continue;
        }
        let mut length = next.len_utf8();
        match (quotes, next) {
            (Quotes::None | Quotes::Double, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (Quotes::None, '\'') => quotes = Quotes::Single,
            (Quotes::None, '"') => quotes = Quotes::Double,
            (Quotes::Single, '\'') | (Quotes::Double, '"') => quotes = Quotes::None,
            (Quotes::None, '<') if rest.starts_with("<<<") => length = 3,
            (Quotes::None, '<') if rest.starts_with("<<") => here_document = delimiter(&rest[2..]),
            (Quotes::None, '\n') => length = here_document.take().map_or(1, |delimiter| body_length(rest, delimiter)),
            _ => {}
        }
        translated += &rest[..length];
        rest = &rest[length..];
    }
    translated
}

/// The word that ends a here-document, from the text after its `<<`.
fn delimiter(text: &str) -> Option<&str> {
    let word = text.trim_start_matches(['-', ' ', '\'', '"', '\\']);
    word.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|word| !word.is_empty())
}

/// The length of `text` up to the end of the line that holds `delimiter` alone.
fn body_length(text: &str, delimiter: &str) -> usize {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        length += line.len();
        if line.trim() == delimiter {
            break;
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_that_the_shell_expands_are_translated() {
        for (line, expected) in [
            ("cd ~/app; cat $HOME/app/a >${HOME}/app/b", "cd /m; cat /m/a >/m/b"),
            (r#"rm "$HOME/app/a b""#, r#"rm ""/m"/a b""#),
            ("cat <<'E' > ~/app/a\ncd ~/app # it's\nE\nls ~/app", "cat <<'E' > /m/a\ncd ~/app # it's\nE\nls /m"),
        ] {
            assert_eq!(translate(line, "app", "/m"), expected);
        }
        for line in [r#"echo '$HOME/app' "~/app" \$HOME/app a~/app"#, "ls ~/apple ~/app.old é\\"] {
            assert_eq!(translate(line, "app", "/m"), line);
        }
    }
}
