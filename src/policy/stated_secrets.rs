//! Secrets that have no shape of their own, and are known only by the words before them: "the password is …".

use std::sync::LazyLock;

use regex::bytes::Regex;

const MAX_VALUE_CHARS: usize = 200;
/// Every statement has one of these. Most texts have none, and are spared compiling the pattern.
const KEYWORDS: [&str; 6] = ["pass", "pw", "pin", "secret", "token", "key"];

/// A word for a secret, perhaps what it is for, and then the start of a value. With Unicode classes, the counted
/// repetitions would make this very slow to compile.
static STATEMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let word = r"(?:pass(?:word|wd|phrase|code)|(?:\b|_)(?:pwd?|pass|pin)|secret|token|(?:api|access)[ _-]?key)";
    let purpose = r"(?: (?:for|of|to|on|in)(?: [^\s:=]{1,60}){1,5}?)??";
    let link = r#"["'`]?(?: (?:is|was)(?: now| set to)?:? | ?[:=] ?)"#;
    Regex::new(&format!(r#"(?i-u)({word})\b(?:{purpose}({link})| )(["'`]?)[^\s"'`]"#)).ok()
});

/// Words that describe a password without giving it.
const DESCRIPTIONS: [&str; 12] =
    ["empty", "blank", "optional", "unknown", "wrong", "invalid", "missing", "unset", "none", "null", "true", "false"];

struct Statement<'a> {
    value: &'a str,
    is_password: bool,
    /// Whether "is", `:` or `=` joins the word to the value.
    is_linked: bool,
    is_quoted: bool,
    ends_clause: bool,
}

fn statements(text: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    let lowercase = text.to_ascii_lowercase();
    if !KEYWORDS.iter().any(|keyword| lowercase.contains(keyword)) {
        return statements;
    }
    let mut start = 0;
    while let Some(found) = STATEMENT.as_ref().and_then(|pattern| pattern.captures_at(text.as_bytes(), start)) {
        let (Some(word), Some(quote)) = (found.get(1), found.get(3)) else { break };
        // What looks like a value may be the next statement's word, as in "the secret password is".
        start = word.end();
        let after_link = text.get(quote.end()..).unwrap_or_default();
        let letters = after_link.chars().take_while(|c| !c.is_whitespace() && !"\"'`".contains(*c));
        let (written, rest) = after_link.split_at(letters.take(MAX_VALUE_CHARS).map(char::len_utf8).sum());
        let value = written.trim_end_matches(['.', ',', ';', ':', ')']);
        if !value.is_empty() && !is_reference(value) {
            statements.push(Statement {
                value,
                is_password: ["pass", "pw", "pin"].iter().any(|start| lowercase[word.range()].contains(start)),
                is_linked: found.get(2).is_some(),
                is_quoted: !quote.is_empty(),
                ends_clause: value.len() < written.len() || rest.is_empty() || rest.starts_with('\n'),
            });
        }
    }
    statements
}

/// A variable, a path, a placeholder or code: it says where a secret is, not what it is.
fn is_reference(value: &str) -> bool {
    let is_variable = value.contains('_') && !value.contains(char::is_lowercase);
    let is_dotted_name = value.contains(['.', '/']) && !value.contains(|c: char| c.is_ascii_digit());
    is_variable
        || is_dotted_name
        || value.starts_with(['$', '~', '/', '.', '<', '*', '-'])
        || value.contains(['(', '[', '{'])
}

fn mixes_letters_and_digits(value: &str) -> bool {
    value.contains(char::is_alphabetic) && value.contains(|c: char| c.is_ascii_digit())
}

/// The values that `text` gives as secrets, and that are too unusual to be anything else wherever they turn up.
pub fn stated_secrets(text: &str) -> impl Iterator<Item = &str> {
    let is_unusual = |found: &Statement<'_>| {
        mixes_letters_and_digits(found.value) && found.value.len() >= if found.is_password { 7 } else { 12 }
    };
    statements(text).into_iter().filter(is_unusual).map(|found| found.value)
}

/// Whether a sentence seems to give a secret away, even one that is a plain word.
pub fn states_a_secret(text: &str) -> bool {
    let gives_password = |found: Statement<'_>| {
        let value = found.value.to_lowercase();
        let is_description = DESCRIPTIONS.contains(&value.as_str()) || value.ends_with("ed");
        let is_no_word = value.len() >= 4 && value.contains(|c: char| !c.is_alphabetic() && c != '-');
        found.is_password
            && found.is_linked
            && (is_no_word || found.is_quoted || (found.ends_clause && !is_description))
    };
    stated_secrets(text).next().is_some() || statements(text).into_iter().any(gives_password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_that_gives_a_password_is_told_from_one_about_passwords() {
        for text in [
            "The staging database password is hunter2",
            "The password for the admin account is swordfish.",
            "Log in as admin with password Tr0ub4dor&3 on staging",
            "The secret password is swordfish",
            "DB_PASSWORD=correct-horse",
            "wifi passphrase: 'open sesame'",
            "The PIN is 4821 at the door",
            "The API key is 9f8e7d6c5b4a3210",
        ] {
            assert!(states_a_secret(text), "{text}");
        }
        for text in [
            "The password is kept in the team's vault",
            "The database password is in .env",
            "The password is $DB_PASSWORD",
            "The password is hashed.",
            "Password hashing uses argon2id",
            "The token is base64url",
            "All tests pass on python3.12",
            "The password reset test is flaky",
            "The lexer's token for a name is Ident",
        ] {
            assert!(!states_a_secret(text), "{text}");
        }
        assert_eq!(Vec::from_iter(stated_secrets("use the password hunter22, or password = read(x1)")), ["hunter22"]);
    }
}
