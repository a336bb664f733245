//! What can lie over the panes. The topmost one has the keyboard.

mod page;
mod picker;
mod prompt;

pub use page::Page;
pub use picker::{Among, Deed, Picker};
pub use prompt::{Prompt, Purpose};

pub enum Overlay {
    Page(Page),
    Prompt(Box<Prompt>),
    Picker(Box<Picker>),
}
