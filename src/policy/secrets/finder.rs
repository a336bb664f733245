//! Tells the secret values in a credential file from the harmless ones.

use std::collections::HashSet;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::files::Format;
use super::names::{self, Meaning};
use super::spans::{Span, merge};
use super::stand_ins::has_stand_in;
use super::tokens::known_shapes;
use super::values::{is_among, is_fact, is_harmless, is_label, is_word, looks_random, reads_as_words};
use crate::config::dotenv;
use crate::policy::stated_secrets;

type Pattern = LazyLock<Option<Regex>>;

fn compile(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).unicode(false).multi_line(true).crlf(true).build().ok()
}

static PRIVATE_KEY: Pattern =
    LazyLock::new(|| compile(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----\s*(.+?)\s*-----END "));
static URL_LOGIN: Pattern = LazyLock::new(|| compile(r#"://([^\s:/"']*):([^\s"']+)@[\w$\[{]"#));
/// The login of a MySQL address as Go writes it.
static GO_LOGIN: Pattern = LazyLock::new(|| compile(r#"\w:(/?[^\s"'/][^\s"']*)@(?:(?:tcp[46]?|unix)\(|/)"#));
/// The passwords of a connection string that `INNER_SETTING` misses or cuts short: quoted, in ODBC's braces, with
/// spaces or `&`, or in Oracle's `user/password@host`.
static CONNECTION_PASSWORD: Pattern = LazyLock::new(|| {
    let name = "(?i:password|pwd)(?:=| = )";
    let quoted = r#"'((?:[^'\\]|\\.)+)'|"([^"]+)"|\{([^{}]+)\}"#;
    let oracle = r#"jdbc:oracle:\w+:\w+/([^\s@"']+)@"#;
    compile(&format!(r#"\b{name}(?:{quoted})|[; ]{name}([^\s;"'{{][^\s;"']*)|{oracle}"#))
});
/// Whoever knows the path of a webhook's address can post to it.
static WEBHOOK_PATH: Pattern = LazyLock::new(|| compile(r"\Ahttps://[^/]+/(\S{12,})"));
/// Some package registries take their token as the first folder of an address.
static FIRST_FOLDER: Pattern = LazyLock::new(|| compile(r"https?://[^/\s]+/([\w-]{16,})/"));
static COMMENT: Pattern = LazyLock::new(|| compile(r"(?:^|[ \t])(?:#|;|//)(.+)$"));
/// The name of a table or a mapping in which each value is a secret, such as the passwords of several users.
static GROUP: Pattern = LazyLock::new(|| {
    let name = r"[\w.-]*(?i:passwords|keys|tokens)";
    compile(&format!(r#"^\[({name})\]|({name})["']?[ \t]*[=:][ \t]*(?:\{{|$)"#))
});
/// A setting within a value: `?token=x`, `;Password=x`.
static INNER_SETTING: Pattern = LazyLock::new(|| compile(r#"([A-Za-z_][\w.-]*)=([^\s;&"']+)"#));
static LONG_WORD: Pattern = LazyLock::new(|| compile(r"[\w+-]{16,}"));
static SETTING_NAME: Pattern = LazyLock::new(|| compile(r#"([A-Za-z_][\w.-]*)(?:["']?[ \t]*[=:][ \t]*|"[ \t]+)"#));
static NETRC_PASSWORD: Pattern = LazyLock::new(|| compile(r#"\b(?:password|account)\s+(?:"([^"]*)"|(\S+))"#));
static PGPASS_PASSWORD: Pattern = LazyLock::new(|| compile(r"^(?:(?:[^:\\\n]|\\.)*:){4}(.+)$"));
static LINE: Pattern = LazyLock::new(|| compile(r"^(?:\xEF\xBB\xBF)?[ \t]*([^#\s](?:.*\S)?)"));
/// A value that only says where the secret is: a variable, a command or a template's tag.
static REFERENCE: Pattern = LazyLock::new(|| {
    compile(r"\A(?:\$\{([\w.]+)\}|\$([A-Z][A-Z_0-9]+)|\$\d|\$\(.*\)|\$?\{\{.*\}\}|<%.*%>|op://.*|var\.\w+)\z")
});

/// A name, and where its value is written.
struct Setting {
    name: String,
    span: Span,
}

/// Where the secrets are in `text`. The spans are in order and do not overlap.
pub fn find_secrets(format: Format, text: &[u8]) -> Vec<Span> {
    let format = format.for_content(text);
    let mut spans = groups(&PRIVATE_KEY, text);
    if matches!(format, Format::Dotenv | Format::Settings) {
        spans.extend(in_comments(text));
    }
    match format {
        Format::Dotenv => {
            let entries = dotenv::entries(text).into_iter();
            let settings: Vec<Setting> = entries.map(|entry| Setting { name: entry.name, span: entry.span }).collect();
            spans.extend(in_settings(text, &settings));
        }
        Format::Settings => spans.extend(in_settings(text, &settings_in(text))),
        Format::Key if !text.contains_str("-----BEGIN ") => spans.extend(groups(&LINE, text)),
        Format::Key | Format::Pem => {}
        Format::KeyStore if text.is_empty() || is_certificate(text) || has_stand_in(text) => {}
        Format::KeyStore => return Vec::from([Span { start: 0, end: text.len() }]),
        Format::Netrc => spans.extend(groups(&NETRC_PASSWORD, text)),
        Format::Pgpass => spans.extend(groups(&PGPASS_PASSWORD, text)),
    }
    spans.retain(|span| !is_harmless(&text[span.clone()]) && !has_stand_in(&text[span.clone()]));
    merge(spans)
}

/// Whether it starts as an X.509 certificate in DER: two sequences, and then a version.
fn is_certificate(bytes: &[u8]) -> bool {
    matches!(bytes, [0x30, 0x82, _, _, 0x30, 0x82, _, _, 0xA0, ..] | [0x30, 0x82, _, _, 0x30, 0x81, _, 0xA0, ..])
}

/// The secrets in a variable's value: all of it, or a part such as the password of an address.
pub fn secrets_in_variable(name: &str, value: &str) -> Vec<String> {
    let text = value.as_bytes();
    let spans = in_settings(text, &[Setting { name: name.to_owned(), span: 0..text.len() }]);
    let mut secrets: Vec<&[u8]> = Vec::new();
    for span in spans {
        secrets.push(&text[span.clone()]);
        secrets.extend(passwords_within(&text[span]));
    }
    secrets.into_iter().map(|secret| secret.to_str_lossy().into_owned()).collect()
}

/// The passwords inside a secret that is a whole connection string. A program may print one without the rest.
pub fn passwords_within(secret: &[u8]) -> Vec<&[u8]> {
    let mut spans = secret_settings_in(secret);
    spans.extend(groups(&GO_LOGIN, secret));
    let logins = URL_LOGIN.iter().flat_map(|login| login.captures_iter(secret));
    spans.extend(logins.filter_map(|login| Some(login.get(2)?.range())));
    let passwords = merge(spans).into_iter().map(|span| &secret[span]);
    passwords.filter(|password| !is_reference(password) && !is_harmless(password)).collect()
}

/// The values of the secret settings within a value.
fn secret_settings_in(value: &[u8]) -> Vec<Span> {
    let passwords = groups(&CONNECTION_PASSWORD, value);
    let mut spans = passwords.clone();
    for found in INNER_SETTING.iter().flat_map(|setting| setting.captures_iter(value)) {
        let Some(inner) = found.get(2) else { continue };
        // Braces around a password are not part of it.
        let is_in_braces = value[inner.start()] == b'{' && passwords.iter().any(|span| span.start == inner.start() + 1);
        if !is_in_braces && names::meaning(&found[1].to_str_lossy()) == Meaning::Secret {
            spans.push(inner.range());
        }
    }
    merge(spans)
}

/// Where an address has a token in its path: `https://host/TOKEN/owner/simple`.
pub fn tokens_in_paths(text: &[u8]) -> Vec<Span> {
    let mut folders = groups(&FIRST_FOLDER, text);
    folders.retain(|folder| is_generated(&text[folder.clone()]));
    folders
}

fn is_generated(value: &[u8]) -> bool {
    looks_random(value) && !reads_as_words(value)
}

/// The secrets that comments give away: `# the old password is …`.
fn in_comments(text: &[u8]) -> Vec<Span> {
    let mut spans = Vec::new();
    for comment in groups(&COMMENT, text) {
        let written = &text[comment.clone()];
        let prose = written.to_str_lossy();
        // An assignment that is commented out is judged by its name, like any other.
        let is_assigned = |value: &str| prose.contains(&format!("={value}"));
        for value in stated_secrets(&prose).filter(|value| !value.contains("://") && !is_assigned(value)) {
            if !is_fact(value.as_bytes()) {
                spans.extend(written.find_iter(value).map(|at| comment.start + at..comment.start + at + value.len()));
            }
        }
    }
    spans
}

/// The first group that takes part in each match.
fn groups(pattern: &Pattern, text: &[u8]) -> Vec<Span> {
    let matches = pattern.iter().flat_map(|pattern| pattern.captures_iter(text));
    matches.filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range())).collect()
}

fn is_reference(value: &[u8]) -> bool {
    REFERENCE.as_ref().is_some_and(|reference| reference.is_match(value))
}

fn in_settings(text: &[u8], settings: &[Setting]) -> Vec<Span> {
    let value_of = |setting: &Setting| &text[setting.span.clone()];
    let mut spans = known_shapes(text);
    spans.extend(groups(&GO_LOGIN, text));
    // A variable is a secret under any name once a password is made of it.
    let mut used_as_secret: HashSet<&[u8]> = HashSet::new();
    let mut user_names: HashSet<&[u8]> = HashSet::new();
    for login in URL_LOGIN.iter().flat_map(|login| login.captures_iter(text)) {
        if let (Some(user), Some(password)) = (login.get(1), login.get(2)) {
            user_names.insert(user.as_bytes());
            spans.push(password.range());
        }
    }
    let mut covered_to = 0;
    for setting in settings {
        let value = value_of(setting);
        let meaning = names::meaning(&setting.name);
        spans.extend(random_words(text, covered_to..setting.span.start.max(covered_to)));
        covered_to = covered_to.max(setting.span.end);
        if is_secret(meaning, value) {
            spans.push(setting.span.clone());
            continue;
        }
        let last_word = setting.name.rsplit(['_', '.', '-']).next().unwrap_or_default();
        if is_among("USER USERNAME DB DATABASE", last_word) {
            user_names.insert(value);
        }
        if setting.name.to_ascii_uppercase().contains("WEBHOOK") {
            let start = setting.span.start;
            spans.extend(groups(&WEBHOOK_PATH, value).into_iter().map(|path| start + path.start..start + path.end));
        }
        spans.extend(within_value(text, setting.span.clone()));
    }
    spans.extend(random_words(text, covered_to..text.len()));
    for span in &spans {
        let value = &text[span.clone()];
        used_as_secret.extend(groups(&REFERENCE, value).into_iter().map(|name| &value[name]));
    }
    let referenced = settings.iter().filter(|setting| used_as_secret.contains(setting.name.as_bytes()));
    spans.extend(referenced.map(|setting| setting.span.clone()));
    spans.retain(|span| {
        let value = &text[span.clone()];
        // A development database often has one word for its name, its user and its password.
        let is_user_name = is_word(value) && user_names.contains(value);
        !(is_reference(value) || is_harmless(value) || is_user_name)
    });
    spans
}

fn is_url(value: &[u8]) -> bool {
    value
        .find("://")
        .is_some_and(|at| value[..at].iter().all(|byte| byte.is_ascii_lowercase() || b"+:2".contains(byte)))
}

/// Whether the whole value is a secret. In a URL, only parts can be.
fn is_secret(meaning: Meaning, value: &[u8]) -> bool {
    !is_url(value)
        && match meaning {
            Meaning::Secret => true,
            Meaning::LikelySecret => !is_fact(value),
            Meaning::LabelOrSecret => !is_label(value),
            Meaning::Harmless => false,
            Meaning::Unknown => is_generated(value) && value.find_byteset(b" ;@").is_none(),
        }
}

/// The secret parts of an address, a connection string or a line of options.
fn within_value(text: &[u8], span: Span) -> Vec<Span> {
    let value = &text[span.clone()];
    let shift = |inner: Span| span.start + inner.start..span.start + inner.end;
    let mut spans: Vec<Span> = secret_settings_in(value).into_iter().map(shift).collect();
    if let Some(scheme) = value.find("://").filter(|_| is_url(value)) {
        let start = scheme + "://".len();
        let path = value[start..].find_byteset(b"/?").map_or(value.len(), |length| start + length);
        let host = value[start..path].rfind_byte(b'@').map_or(start, |length| start + length);
        spans.extend(random_words(text, shift(start..host)));
        spans.extend(random_words(text, shift(path..value.len())));
    } else if value.starts_with_str("Bearer ") || value.starts_with_str("Basic ") || value.starts_with_str("{") {
        spans.extend(random_words(text, span.clone()));
    }
    spans
}

fn random_words(text: &[u8], within: Span) -> Vec<Span> {
    let words = LONG_WORD.iter().flat_map(|word| word.find_iter(&text[within.clone()]));
    let is_name = |end: usize| text[end..].trim_ascii_start().starts_with(b"=") && !text[end..].starts_with(b"==");
    words
        .filter(|word| looks_random(word.as_bytes()) && !is_name(within.start + word.end()))
        .map(|word| within.start + word.start()..within.start + word.end())
        .collect()
}

/// Matches patterns and does not parse, so that one reader serves every format, and also a file with a mistake in it.
fn settings_in(text: &[u8]) -> Vec<Setting> {
    let mut settings = Vec::new();
    let mut tables = tables_of_secrets(text).into_iter().peekable();
    let mut at = 0;
    while let Some(found) = SETTING_NAME.as_ref().and_then(|name| name.captures_at(text, at)) {
        let Some(whole) = found.get(0) else { break };
        at = whole.end();
        // This was an address: `https://host`, or the `//host:8080/` that starts a line of `.npmrc`.
        let is_address = text[at..].starts_with(b"//")
            || (whole.as_bytes().ends_with(b":") && text[..whole.start()].ends_with(b"/"));
        if is_address || (whole.as_bytes().find_byteset(b"=:").is_none() && text.get(at) != Some(&b'"')) {
            continue;
        }
        let mut name = found[1].to_str_lossy().into_owned();
        while tables.next_if(|table| table.span.end <= at).is_some() {}
        if let Some(table) = tables.peek().filter(|table| table.span.start <= whole.start()) {
            name = format!("{}.{name}", table.name);
        }
        let is_secret_name = matches!(names::meaning(&name), Meaning::Secret | Meaning::LikelySecret);
        let items = if is_secret_name { items_below(text, at) } else { Vec::new() };
        for span in if items.is_empty() { values_at(text, whole.start(), at) } else { items } {
            at = at.max(span.end);
            settings.push(Setting { name: name.clone(), span });
        }
    }
    settings
}

/// The outermost tables and mappings that match `GROUP`, in order.
fn tables_of_secrets(text: &[u8]) -> Vec<Setting> {
    let mut tables = Vec::new();
    let mut at = 0;
    while let Some(found) = GROUP.as_ref().and_then(|group| group.captures_at(text, at)) {
        let (Some(whole), Some(name)) = (found.get(0), found.get(1).or(found.get(2))) else { break };
        let start = whole.end();
        let up_to = |mark: &str| start..text[start..].find(mark).map_or(text.len(), |length| start + length);
        let span = match whole.as_bytes().last() {
            Some(b']') => up_to("\n["),
            Some(b'{') => up_to("}"),
            _ => indented_block(text, name.start(), start).unwrap_or(start..start),
        };
        at = span.end.max(start);
        let name = name.as_bytes().to_str_lossy().into_owned();
        if matches!(names::meaning(&name), Meaning::Secret | Meaning::LikelySecret) {
            tables.push(Setting { name, span });
        }
    }
    tables
}

/// The plain items of a YAML list that starts on the line after `start`, if nothing stands at `start`.
fn items_below(text: &[u8], start: usize) -> Vec<Span> {
    let mut items = Vec::new();
    if !matches!(text.get(start), Some(b'\r' | b'\n' | b'#')) {
        return items;
    }
    let mut lines = text[start..].lines_with_terminator();
    let mut end = start + lines.next().map_or(0, <[u8]>::len);
    for line in lines {
        end += line.len();
        let content = line.trim_ascii_start();
        if content.is_empty() || (content.starts_with(b"#") && !items.is_empty()) {
            continue;
        }
        let Some(item) = content.strip_prefix(b"- ").map(<[u8]>::trim_ascii_start) else { break };
        let from = end - item.len();
        let plain = dotenv::unquoted_value(text, from);
        let is_quoted = matches!(item.first(), Some(b'"' | b'\''));
        let close = if is_quoted { dotenv::closing_quote(&text[..end], from) } else { None };
        match close {
            Some(close) => items.push(from + 1..close),
            None if text[plain.clone()].contains_str(": ") || text[plain.clone()].ends_with(b":") => break,
            None => items.push(plain),
        }
    }
    items
}

/// The value that starts at `start`, or each string of a list.
fn values_at(text: &[u8], name_start: usize, start: usize) -> Vec<Span> {
    let rest = &text[start..];
    let line = || dotenv::unquoted_value(text, start);
    let span = match rest {
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => {
            rest[3..].find(&rest[..3]).map(|length| start + 3..start + 3 + length)
        }
        [b'"' | b'\'', ..] => Some(dotenv::closing_quote(text, start).map_or_else(line, |close| start + 1..close)),
        [b'[', ..] => return strings_of_list(text, start),
        [b'{', b'{', ..] => Some(line()),
        [b'{', ..] => None,
        [b'|' | b'>', ..] if line().len() <= 2 => indented_block(text, name_start, line().end),
        [b'<', b'<', ..] => {
            let marker = text[line()].trim_start_with(|letter| "<-".contains(letter));
            let body = line().end;
            text[body..].find(marker).map(|length| trim(text, body..body + length))
        }
        // In JSON on one line, other settings follow a number or a constant.
        _ if text[..start].trim_ascii_end().ends_with(b"\":") => None,
        _ => Some(line()),
    };
    Vec::from_iter(span)
}

fn strings_of_list(text: &[u8], open: usize) -> Vec<Span> {
    let mut strings = Vec::new();
    let mut at = open + 1;
    loop {
        at += text[at..].iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',').count();
        if !matches!(text.get(at), Some(b'"' | b'\'')) {
            return strings;
        }
        let Some(close) = dotenv::closing_quote(text, at) else { return strings };
        strings.push(at + 1..close);
        at = close + 1;
    }
}

/// The lines after `from` that are indented further than the name.
fn indented_block(text: &[u8], name_start: usize, from: usize) -> Option<Span> {
    let column = name_start - text[..name_start].rfind_byte(b'\n').map_or(0, |at| at + 1);
    let start = from + text[from..].find_byte(b'\n')? + 1;
    let is_inside = |line: &&[u8]| line.trim_ascii().is_empty() || line.len() - line.trim_ascii_start().len() > column;
    let length: usize = text[start..].lines_with_terminator().take_while(is_inside).map(<[u8]>::len).sum();
    Some(trim(text, start..start + length))
}

fn trim(text: &[u8], span: Span) -> Span {
    let start = span.end - text[span.clone()].trim_ascii_start().len();
    start..start + text[span].trim_ascii().len()
}
