//! Environment variables whose names say that they hold a credential.

const ANYWHERE: [&str; 7] = ["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "CONNECTION_STRING"];
const WHOLE_WORDS: [&str; 3] = ["KEY", "PASS", "AUTHORIZATION"];
const ENDINGS: [&str; 8] = ["_PWD", "_PAT", "_AUTH", "_AUTH_CONFIG", "_DSN", "_COOKIE", "_JWT", "_WEBHOOK_URL"];

pub fn is_credential_name(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    // Git fails if `GIT_CONFIG_COUNT` is set and one of its keys is missing.
    !name.starts_with("GIT_CONFIG_KEY_")
        && (ANYWHERE.iter().any(|part| name.contains(part))
            || name.split(['_', '-']).any(|word| word.ends_with("TOKEN") || WHOLE_WORDS.contains(&word))
            || ENDINGS.iter().any(|ending| name.ends_with(ending)))
}
