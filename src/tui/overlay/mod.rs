//! What can lie over the panes. The topmost one has the keyboard.

mod files;
mod page;
mod prompt;

pub use files::FileList;
pub use page::Page;
pub use prompt::{Prompt, Purpose};

pub enum Overlay {
    Page(Page),
    Prompt(Box<Prompt>),
    Files(FileList),
}
