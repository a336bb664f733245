//! Galley: a terminal workbench in which a coding agent works on a private draft of a repository.

mod draft;
mod repo;
#[cfg(test)]
mod testing;
