//! What the search for affected tests gives, for any framework.

use crate::checks::suites::suite::TestCommand;

/// Some of a project's test files, crates or tests.
pub struct Subset {
    pub command: TestCommand,
    pub names: Vec<String>,
    /// How many the project has in all.
    pub total: usize,
    /// What they are, in the plural.
    pub unit: &'static str,
}

/// Why the tests cannot be narrowed down. It completes "Running everything, since …".
pub type Doubt = String;
