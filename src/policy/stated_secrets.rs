//! Secrets that have no shape of their own, and are known only by the words before them: "the password is …".

use std::sync::LazyLock;

use regex::Regex;

/// A word for a secret, perhaps what it is for, and then a value.
static STATEMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let word = r"(?:pass(?:word|wd|phrase|code)|(?:\b|_)(?:pwd?|pass|pin)|secret|token|(?:api|access)[ _-]?key)";
    let purpose = r"(?: (?:for|of|to|on|in)(?: [^\s:=]{1,60}){1,5}?)??";
    let link = r#"["'`]?(?: (?:is|was)(?: now| set to)?:? | ?[:=] ?)"#;
    Regex::new(&format!(r#"(?i)({word})\b(?:{purpose}({link})| )(["'`]?)([^\s"'`]{{1,200}})"#)).ok()
});

/// What is said of a password without giving it.
const REMARKS: [&str; 12] =
    ["empty", "blank", "optional", "unknown", "wrong", "invalid", "missing", "unset", "none", "null", "true", "false"];

struct Statement<'a> {
    value: &'a str,
    is_password: bool,
    /// By "is", `:` or `=`.
    is_linked: bool,
    is_quoted: bool,
    ends_clause: bool,
}

fn statements(text: &str) -> impl Iterator<Item = Statement<'_>> {
    let mut start = 0;
    let found = std::iter::from_fn(move || {
        let found = STATEMENT.as_ref()?.captures_at(text, start)?;
        // What looks like a value may be the next statement's word, as in "the secret password is".
        start = found.get(1)?.end();
        Some(found)
    });
    found.filter_map(move |found| {
        let word = found.get(1)?.as_str().to_lowercase();
        let quote = found.get(3)?;
        let written = found.get(4)?;
        let value = written.as_str().trim_end_matches(['.', ',', ';', ':', ')']);
        let rest = &text[written.end()..];
        let statement = Statement {
            value,
            is_password: ["pass", "pw", "pin"].iter().any(|start| word.contains(start)),
            is_linked: found.get(2).is_some(),
            is_quoted: !quote.is_empty(),
            ends_clause: value.len() < written.len() || rest.is_empty() || rest.starts_with('\n'),
        };
        (!value.is_empty() && !is_reference(value)).then_some(statement)
    })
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
    statements(text).filter(is_unusual).map(|found| found.value)
}

/// Whether a sentence seems to give a secret away, even one that is a plain word.
pub fn states_a_secret(text: &str) -> bool {
    let gives_password = |found: Statement<'_>| {
        let value = found.value.to_lowercase();
        let is_remark = REMARKS.contains(&value.as_str()) || value.ends_with("ed");
        let is_no_word = value.len() >= 4 && value.contains(|c: char| !c.is_alphabetic() && c != '-');
        found.is_password && found.is_linked && (is_no_word || found.is_quoted || (found.ends_clause && !is_remark))
    };
    stated_secrets(text).next().is_some() || statements(text).any(gives_password)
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
