//! Tells an unknown name that was meant to restrict something from one that can be ignored.

use toml::Value;

use super::keys::Key;

/// Every key in these sections limits what may happen.
const SECTIONS: [&str; 6] = ["policy", "sandbox", "secrets", "precommit", "quality", "mcp"];
/// Without one of these, a program would run, or code would go elsewhere than the user meant.
const KEYS: [&str; 3] = ["hooks_enabled", "backend.base_url", "backend.provider"];
/// The words with which other tools name their restrictions.
const WORDS: [&str; 19] = [
    "allowed",
    "allowlist",
    "approval",
    "blacklist",
    "block",
    "denied",
    "deny",
    "disable",
    "disallow",
    "enabledtools",
    "exclude",
    "forbid",
    "hidden",
    "ignore",
    "permission",
    "readonly",
    "restrict",
    "sandbox",
    "whitelist",
];

/// A name without its letter case and its separators: `allowedTools` is `allowed-tools`.
pub fn normalized_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether `name` is `known`, or a typo away from it.
pub fn is_misspelling_of(name: &str, known: &str) -> bool {
    let known = normalized_name(known);
    strsim::osa_distance(&normalized_name(name), &known) <= if known.len() > 8 { 2 } else { 1 }
}

pub fn sounds_like_a_restriction(name: &str) -> bool {
    let name = normalized_name(name);
    WORDS.iter().any(|word| name.contains(word))
}

/// For a dotted name that is no setting.
pub(super) fn is_meant_to_restrict(name: &str) -> bool {
    let section_of = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let is_in_section = |name: &str| SECTIONS.iter().any(|section| is_misspelling_of(&section_of(name), section));
    is_in_section(name)
        || Key::nearest(name).is_some_and(|near| is_in_section(near) || KEYS.contains(&near))
        || (sounds_like_a_restriction(name) && section_of(name) != "ui")
}

/// A field of an MCP server or a hook that Galley does not read, and that was meant to turn it off or to limit it.
pub(super) fn unread_restriction<'a>(key: &Key, value: &'a Value) -> Option<&'a str> {
    let entries: Vec<&Value> = match (key.name, value) {
        ("mcp_servers", Value::Table(servers)) => servers.values().collect(),
        ("hooks", Value::Array(hooks)) => hooks.iter().collect(),
        _ => return None,
    };
    let mut fields = entries.into_iter().filter_map(Value::as_table).flat_map(|entry| entry.keys()).map(String::as_str);
    fields.find(|field| {
        *field != "enabled"
            && (is_misspelling_of(field, "enabled")
                || normalized_name(field).ends_with("tools")
                || sounds_like_a_restriction(field))
    })
}
