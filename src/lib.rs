//! Galley: a terminal workbench in which a coding agent works on a private draft of a repository.

mod checks;
mod config;
mod draft;
mod journal;
mod model;
mod policy;
mod repo;
mod stage;
#[cfg(test)]
mod testing;
