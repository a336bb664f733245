//! Classifies a value by its form alone: a well-known default, a word, or something made to be unguessable.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

/// A value made only of these is a default that guards nothing.
const COMMON: &str = "postgres postgresql mysql mariadb mongo mongodb redis rabbitmq elastic minio minioadmin keycloak
    grafana oracle docker localstack sail homestead root admin administrator guest user username default local localhost
    dev development test testing staging production demo app db database password passwd pass pwd secret key token api
    jwt session my not a no none null nil undefined empty unset true false yes on off enabled disabled required optional
    basic bearer insecure unsafe fake mock foo bar ollama lm studio needed only for";
/// One of these makes a value a placeholder.
const PLACEHOLDERS: &str = "changeme changethis replaceme placeholder dummy xxx xxxx xxxxx redacted";
/// A password can have one of these too, so they make a placeholder only with one of `PLACEHOLDER_ENDS`.
const PLACEHOLDER_STARTS: &str = "your change replace todo";
const PLACEHOLDER_ENDS: &str = "me this here with key apikey token secret password pass passphrase id value string";
const FILE_ENDINGS: [&str; 8] = [".json", ".pem", ".key", ".pub", ".p12", ".crt", ".txt", ".tfstate"];

/// Short terms of ordinary code that have no English spelling, or that often take a number: `html`, `utf8`, `arg1`.
const CODE_TERMS: &str = "html http https smtp imap ldap grpc json yaml toml nginx sqlite django pnpm npm utf int uint
    float vec mat sha md crc base ipv arm amd win ext py es mp log arg var val tmp temp col row item node line file test
    user step page a b c f h i k p s t u v x y z";

/// A value that is shorter than these turns up in other text by chance.
const SHORTEST_REDACTED: usize = 4;
const SHORTEST_REDACTED_NUMBER: usize = 5;
/// From these lengths on, a value is redacted even if it reads as code, or as a word or a round number.
const SHORTEST_REDACTED_CODE: usize = 6;
const SHORTEST_REDACTED_WORD: usize = 8;

/// Whether `word` is in a list that is separated by white space, in any letter case.
pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// The stretches of letters and digits in a value.
fn segments(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).filter(|segment| !segment.is_empty())
}

/// Whether it has a segment of letters and digits such as a generator makes.
pub fn looks_random(value: &[u8]) -> bool {
    segments(value).any(|segment| {
        let is_switch = |pair: &&[u8]| {
            pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
        };
        let switches = segment.windows(2).filter(is_switch).count();
        let classes = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
        let has_all_classes = classes.iter().all(|class| segment.iter().any(class));
        (segment.len() >= 16 && switches >= 4) || (segment.len() >= 8 && has_all_classes && switches >= 2)
    })
}

pub fn is_word(value: &[u8]) -> bool {
    value.iter().all(u8::is_ascii_alphabetic) && !looks_random(value)
}

/// Whether it is made of English syllables, in a letter case that people write: `tiger` or `myApp`, but not `qwrtz`.
pub fn is_plausible_word(value: &[u8]) -> bool {
    static SYLLABLES: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let onset = "s?[cpt][hlr]?|[bfg][hlr]?|d[rw]?|s[hklmnw]?|[st]hr|chr|s?qu|k[hnr]?|tw|w[hr]?|[hjlmnrvz]";
        let coda = "[lr]?[bdfgkmnpt]|[lnrt]?ch|[lnrs]?t|[nr]?th|[r]?sh|[cns]k|n[cdg]|m[bp]|[cfpx]t|ght?|s[mp]|r[cl]|[chlrwxz]|\
            bb|dd|ff|gg|ll|nn|pp|ss|tt|zz|w[kln]|ngth";
        Regex::new(&format!(r"(?i-u)\A(?:(?:{onset})?[aeiouy]{{1,3}}(?:{coda})?s?)+\z")).ok()
    });
    let is_all_capitals = value.iter().all(u8::is_ascii_uppercase);
    let mut humps = value.chunk_by(|_, next| is_all_capitals || !next.is_ascii_uppercase());
    is_word(value)
        && (is_among(CODE_TERMS, &value.to_str_lossy())
            || humps.all(|hump| hump.len() >= 2 && has_shape(&SYLLABLES, hump)))
}

/// A number that people pick and programs print: `10000`, `12345`, `65535`.
fn is_usual_number(digits: &[u8]) -> bool {
    let number: u64 = digits.to_str_lossy().parse().unwrap_or_default();
    number.is_multiple_of(100)
        || number.is_power_of_two()
        || (number + 1).is_power_of_two()
        || digits.iter().all(|digit| *digit == digits[0])
        || b"01234567890 9876543210".contains_str(digits)
}

/// Whether a short value with a digit or a symbol is likely to be in ordinary code: `utf8`, `1.0.2`, `a_b`, `-rf`.
fn is_plausible_code(value: &[u8]) -> bool {
    let is_term = |segment: &[u8]| {
        let stem = segment.trim_end_with(|letter| letter.is_ascii_digit());
        stem.is_empty() || is_among(CODE_TERMS, &stem.to_str_lossy()) || !segment.iter().any(u8::is_ascii_digit)
    };
    let has_password_symbol = value.find_byteset(b"!#$%&*?@^~").is_some();
    is_fact(value) || (!has_password_symbol && segments(value).all(is_term))
}

fn has_shape(shape: &LazyLock<Option<Regex>>, value: &[u8]) -> bool {
    shape.as_ref().is_some_and(|shape| shape.is_match(value))
}

/// A number, a duration, a size, an e-mail address or an algorithm, such as `TOKEN_TTL` or `PASSWORD_HASH` holds.
pub(super) fn is_fact(value: &[u8]) -> bool {
    static SHAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let unit = r"(?:[mun]?s|[mhdwy%]|[kmg]i?b?|(?:sec|second|min|minute|hour|day|week|month|year)s?)";
        let amount = format!(r"-?[\d._]+(?:e-?\d)?|(?:[\d.]+ ?{unit})+|\d+/{unit}");
        let address = r"[\w.+-]+@(?-i:[a-z][a-z\d.-]*\.[a-z]{2,})";
        let algorithm = r"argon2i?d?|[bs]crypt|pbkdf2|sha-?\d{1,3}|[hrep]s(?:256|384|512)|aes-?\d{3}(?:-[a-z]{3})?";
        Regex::new(&format!(r"(?i-u)\A(?:{amount}|{address}|{algorithm})\z")).ok()
    });
    has_shape(&SHAPE, value)
}

/// Words as a program names things: `csrftoken`, `jobs:queue:v2`, `XSRF-TOKEN`.
pub(super) fn is_label(value: &[u8]) -> bool {
    static SHAPE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?-u)\A_*[A-Za-z]+(?:[:/._-]+(?:[A-Za-z]+|v?\d))*:?\z").ok());
    has_shape(&SHAPE, value) && !looks_random(value)
}

/// A class or a product with a digit in its name, such as `OAuth2Client`, which only seems random.
pub(super) fn reads_as_words(value: &[u8]) -> bool {
    static WORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?-u)[A-Z]?[a-z]{3,}").ok());
    segments(value).filter(|segment| looks_random(segment)).all(|segment| {
        let words = WORD.iter().flat_map(|word| word.find_iter(segment));
        let spoken: Vec<usize> = words
            .filter(|word| word.as_bytes().find_byteset(b"aeiouyAEIOU").is_some())
            .map(|word| word.len())
            .collect();
        let has_digit_in_word = segment.windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_lowercase());
        !has_digit_in_word && spoken.len() >= 2 && spoken.iter().sum::<usize>() * 4 >= segment.len() * 3
    })
}

/// A placeholder that asks for a value, such as `your-key-here` or `<token>`.
fn is_placeholder(value: &[u8]) -> bool {
    let has_one_of = |list: &str| segments(value).any(|segment| is_among(list, &segment.to_str_lossy()));
    let has_symbol = value.trim_end_with(|letter| letter == '!').find_byteset(b"!#%&*+?^~@").is_some();
    let is_worded = has_one_of(PLACEHOLDERS) || (has_one_of(PLACEHOLDER_STARTS) && has_one_of(PLACEHOLDER_ENDS));
    ((value.starts_with(b"<") && value.ends_with(b">")) || (is_worded && !has_symbol)) && !looks_random(value)
}

/// Whether it is no secret under any name: empty, a default, a placeholder, or the path of a file.
pub(super) fn is_harmless(value: &[u8]) -> bool {
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with_str(start))
        || FILE_ENDINGS.iter().any(|ending| value.ends_with_str(ending))
        || (value.starts_with(b"/") && !looks_random(value));
    let is_usual = |segment: &[u8]| {
        [COMMON, PLACEHOLDERS, PLACEHOLDER_STARTS].iter().any(|list| is_among(list, &segment.to_str_lossy()))
    };
    is_path || matches!(value, b"0" | b"1") || is_placeholder(value) || segments(value).all(is_usual)
}

/// Whether a secret can be replaced wherever it turns up without spoiling other text.
pub fn can_be_redacted(secret: &[u8]) -> bool {
    if secret.len() < SHORTEST_REDACTED || secret.starts_with(b"-----") || is_harmless(secret) {
        return false;
    }
    if secret.len() >= SHORTEST_REDACTED_WORD {
        true
    } else if secret.iter().all(u8::is_ascii_digit) {
        secret.len() >= SHORTEST_REDACTED_NUMBER && !is_usual_number(secret)
    } else if is_word(secret) {
        !is_plausible_word(secret)
    } else {
        secret.len() >= SHORTEST_REDACTED_CODE || !is_plausible_code(secret)
    }
}
