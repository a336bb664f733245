//! Spots a comment such as `// ... rest unchanged` that a model wrote in place of code.

use std::collections::HashSet;

use bstr::ByteSlice;

const COMMENT_STARTS: [&str; 9] = ["#", "//", "/*", "{/*", "<!--", "--", ";", "...", "…"];
/// After an ellipsis, one of these is enough.
const WORDS: [&str; 9] =
    ["rest", "existing", "remaining", "other", "previous", "original", "unchanged", "same", "omitted"];
const PHRASES: [&str; 18] = [
    "rest unchanged",
    "rest is unchanged",
    "rest of the code",
    "rest of code",
    "rest of the file",
    "rest of file",
    "rest of the function",
    "rest of the class",
    "rest of your",
    "remains unchanged",
    "remain unchanged",
    "remains the same",
    "remain the same",
    "stays the same",
    "code unchanged",
    "existing code",
    "same as before",
    "for brevity",
];

/// Whether a line is a comment that says that code was left out.
pub fn stands_for_code(line: &str) -> bool {
    let line = line.trim();
    if line.len() > 160 || !COMMENT_STARTS.iter().any(|start| line.starts_with(start)) {
        return false;
    }
    let lower = line.to_lowercase();
    let words: Vec<&str> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let has_ellipsis = line.contains("...") || line.contains('…');
    let is_comment = !line.starts_with(['.', '…']);
    match words[..] {
        // Alone, `...` is Python, and `...rest` is JavaScript.
        [] | [_] if !is_comment => false,
        [] => has_ellipsis,
        ["unchanged"] => true,
        _ => {
            let text = words.join(" ");
            PHRASES.iter().any(|phrase| text.contains(phrase))
                || (has_ellipsis && WORDS.iter().any(|word| words.contains(word)))
        }
    }
}

/// The index of each line of `new` that is such a comment and was not in `old`, if `old` has lost lines.
pub fn elisions(old: &[u8], new: &[u8]) -> Vec<usize> {
    let is_elision = |line: &[u8]| line.to_str().is_ok_and(stands_for_code);
    let mut found: Vec<(usize, &[u8])> =
        new.lines().map(<[u8]>::trim_ascii).enumerate().filter(|(_, line)| is_elision(line)).collect();
    if found.is_empty() {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|text| text.lines().map(<[u8]>::trim_ascii).collect::<HashSet<_>>());
    let has_lost_lines = before.iter().any(|line| !line.is_empty() && !after.contains(line) && !is_elision(line));
    found.retain(|(_, line)| has_lost_lines && !before.contains(line));
    found.into_iter().map(|(at, _)| at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_elision_is_told_from_an_ordinary_comment_or_code() {
        for line in [
            "# ... rest unchanged",
            "  // Rest of the file remains the same",
            "/* ... existing methods ... */",
            "// ...",
            "<!-- (unchanged) -->",
            "... other functions ...",
        ] {
            assert!(stands_for_code(line), "{line}");
        }
        for line in [
            "...",
            "  ...rest,",
            "# Take the rest",
            "// wait...",
            "print('rest of the file')",
            "#",
            "#include <rest.h>",
        ] {
            assert!(!stands_for_code(line), "{line}");
        }
    }

    #[test]
    fn it_counts_only_if_it_is_new_and_code_is_gone() {
        assert_eq!(elisions(b"a\r\nb\r\n", b"a\r\n# rest unchanged\r\n"), [1]);
        assert!(elisions(b"a\n", b"a\n# rest unchanged\n").is_empty());
        assert!(elisions(b"a\n# rest unchanged\n", b"b\n# rest unchanged\n").is_empty());
    }
}
