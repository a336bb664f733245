//! What the user types: keys, the actions that they are bound to, pastes, and Chat's input with its commands.

pub mod action;
pub mod burst;
pub mod commands;
pub mod completion;
pub mod composer;
pub mod history;
pub mod key;
pub mod keymap;
pub mod search;
pub mod text_box;
