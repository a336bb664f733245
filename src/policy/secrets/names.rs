//! What the name of a variable or a setting says about its value.

use super::values::is_among;

/// Parts of a word, as in `PGPASSWORD`.
const SECRET_PARTS: &str = "SECRET CREDENTIAL APIKEY";
const PASSWORD_PARTS: &str = "PASSWORD PASSWD PASSPHRASE PASSWORT KENNWORT CONTRASENA";
const PASSWORD_WORDS: &str = "PASS PASSE MDP SENHA CLAVE";
/// A word that ends in one of these names a password: `DBPASS`, `MAILPW`.
const PASSWORD_ENDINGS: &str = "PASS PWD PW";
/// Words that end so and name something else.
const NOT_PASSWORDS: &str = "OLDPWD COMPASS ENCOMPASS SURPASS TRESPASS OVERPASS UNDERPASS LOWPASS HIGHPASS BANDPASS
    MULTIPASS SINGLEPASS ONEPASS TWOPASS FIRSTPASS SECONDPASS PREPASS RENDERPASS NOPASS MUSTPASS";
const SECRET_WORDS: &str = "KEY KEYS AUTHORIZATION CREDS";
/// These name a secret as the last word, and a topic elsewhere: `NPM_AUTH`, but `AUTH_STRATEGY`.
const TOPICS: &str = "AUTH PAT DSN COOKIE JWT WEBHOOK";
/// Last words that name a secret.
const SHORT_FORMS: &str = "PIN SALT PEPPER MNEMONIC BEARER PRIVATE";
/// Last words for a fact about a thing, as in `TOKEN_TTL`.
const FACTS: &str = "URL URI ENDPOINT HOST HOSTNAME DOMAIN PORT PATH FILE DIR SOCK NAME USER USERNAME EMAIL DB DATABASE
    TTL EXPIRY EXPIRES EXPIRATION IN LIFETIME TIMEOUT AGE SECONDS MINUTES HOURS DAYS LENGTH SIZE LIMIT ROUNDS ALGORITHM
    ALG HEADER TYPE MODE METHOD PROVIDER BACKEND DRIVER STRATEGY POLICY ISSUER AUDIENCE SCOPE ENABLED REQUIRED PREFIX
    ALIAS REGION ZONE BUCKET MODEL VERSION ENV ARN TITLE HASHER ENCODER ENCODING CIPHER SCHEME FORMAT CLASS FIELD PARAM SUBJECT
    TEMPLATE ROUTE PATTERN REGEX ROTATION INTERVAL THRESHOLD SAMESITE";
/// After a word for a password, these say whose it is: `PASSWORD_DB`.
const OWNERS: &str = "DB BD DATABASE USER EMAIL MAIL SMTP ADMIN ROOT PROD PRODUCTION STAGING DEV";
/// Facts that can also say what a secret is for: `TOKEN_PROVIDER` holds a provider's name, or its token.
const PURPOSES: &str = "HOST DOMAIN PROVIDER BACKEND DRIVER BUCKET MODEL ENV REGION ZONE";
/// With one of these in the name, a number is a setting: `MAX_TOKEN`, `LED_PIN`.
const MEASURES: &str = "MAX MIN NUM PER COUNT COST PRICE LED GPIO";
/// `REDIS_KEY` or `CSRF_COOKIE` holds a name more often than a secret.
const STORES: &str = "REDIS QUEUE STREAM LOCK STATE STORAGE OBJECT PRIMARY IDEMPOTENCY CSRF XSRF LOCALE";
/// Last words for values that look random and are not secret.
const IDENTIFIERS: &str = "ID IDS SHA COMMIT AMI IMAGE TAG DIGEST CHECKSUM ADDRESS";
/// Before `KEY`, these make it no secret.
const OPEN_KEYS: &str = "PUBLIC PUBLISHABLE SITE SORT PARTITION FOREIGN CACHE ROUTING PROJECT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Secret,
    /// Has a secret's word, but not at its end: `SECRET_KEY_BASE`, `PASSWORD_COST`.
    LikelySecret,
    /// Holds a secret, or the name under which something is stored: `REDIS_KEY`.
    LabelOrSecret,
    Harmless,
    Unknown,
}

/// The words of `DB_PASSWORD_2`, `db.password` or `dbPassword`, in capitals.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for letter in name.chars() {
        if after_lowercase && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lowercase = letter.is_ascii_lowercase();
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_uppercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn is_password_word(word: &str) -> bool {
    is_among(PASSWORD_WORDS, word) || PASSWORD_PARTS.split(' ').any(|part| word.contains(part))
}

fn has_password_ending(word: &str) -> bool {
    let is_other_word = is_among(NOT_PASSWORDS, word) || word.ends_with("BYPASS") || word.ends_with("ASKPASS");
    !is_other_word && PASSWORD_ENDINGS.split(' ').any(|ending| word.ends_with(ending))
}

fn is_secret_word(word: &str) -> bool {
    word.ends_with("TOKEN")
        || is_among(SECRET_WORDS, word)
        || is_password_word(word)
        || SECRET_PARTS.split(' ').any(|part| word.contains(part))
}

pub(super) fn meaning(name: &str) -> Meaning {
    let words = words(name);
    let Some((last, before)) = words.split_last() else { return Meaning::Unknown };
    let previous = before.last().map_or("", String::as_str);
    let follows_secret = before.iter().any(|word| is_secret_word(word) || word == "TOKENS");
    let is_owner = is_among(OWNERS, last);
    if (last == "KEY" && is_among(OPEN_KEYS, previous)) || name.starts_with("GIT_CONFIG_KEY_") {
        Meaning::Harmless
    } else if (is_owner && (is_password_word(previous) || has_password_ending(previous)))
        || (last == "PHRASE" && is_among("SEED RECOVERY MNEMONIC PASS", previous))
    {
        Meaning::Secret
    } else if (is_owner && follows_secret)
        || (last == "TOKENS" && (before.is_empty() || is_among("API AUTH ACCESS", previous)))
    {
        Meaning::LikelySecret
    } else if is_among(FACTS, last) {
        if follows_secret && is_among(PURPOSES, last) { Meaning::Unknown } else { Meaning::Harmless }
    } else if (is_among("KEY KEYS COOKIE", last) && is_among(STORES, previous))
        || (last == "COOKIE" && is_among("SESSION AUTH", previous))
    {
        Meaning::LabelOrSecret
    } else if is_secret_word(last) || is_among(TOPICS, last) || is_among(SHORT_FORMS, last) || has_password_ending(last)
    {
        let is_measure = !is_password_word(last) && before.iter().any(|word| is_among(MEASURES, word));
        if is_measure { Meaning::LikelySecret } else { Meaning::Secret }
    } else if follows_secret {
        Meaning::LikelySecret
    } else if is_among(IDENTIFIERS, last) {
        Meaning::Harmless
    } else {
        Meaning::Unknown
    }
}

/// Whether the word alone makes a variable a credential, whatever its value.
pub(super) fn is_credential_word(word: &str) -> bool {
    is_secret_word(word) || is_among(TOPICS, word)
}
