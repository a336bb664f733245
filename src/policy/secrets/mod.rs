//! Keeps secrets out of what the model, the screen and the journal see.

mod files;
mod finder;
mod key_blocks;
mod literals;
mod names;
mod output;
mod redactor;
mod spans;
mod stand_ins;
#[cfg(test)]
mod tests;
mod tokens;
mod values;
mod variables;

pub use files::{Format, credential_file_patterns, is_credential_file, is_template};
pub use finder::{find_secrets, passwords_within, secrets_in_variable, tokens_in_paths};
pub use literals::Literals;
pub use redactor::Redactor;
pub use stand_ins::{STAND_IN_PREFIX, StandIns, has_stand_in, has_stand_in_in_any_encoding};
pub use values::{can_be_redacted, is_plausible_word, looks_random};
pub use variables::{holds_credential, is_credential_variable};
