//! Finds which accepted hunk makes the tests fail, in few runs of them.

mod names;
mod search;
#[cfg(test)]
mod tests;
mod verdict;

pub use search::find_blame;
