//! What may happen unasked, and what must not be shown. Nothing here does I/O.

mod protected;
mod rulings;
mod secrets;
mod shell;
#[cfg(test)]
mod tests;

pub use protected::is_protected;
pub use rulings::{Act, Does, Policy, Verdict};
pub use secrets::{Redactor, is_credential_name};
