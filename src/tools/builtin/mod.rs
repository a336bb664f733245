//! The built-in tools, one a file, and the helpers that several of them share.

mod apply_patch;
mod edit;
mod glob;
mod grep;
mod indentation;
mod list_dir;
mod memory;
mod read_file;
mod read_symbol;
mod search;
mod shell;
mod text;
mod todos;
mod write_file;

use super::AnyTool;
pub use read_file::read_file;
pub use read_symbol::read_symbol;

/// In the order that the model is sent them.
pub(super) fn all() -> Vec<AnyTool> {
    vec![
        AnyTool::new(read_file::ReadFile),
        AnyTool::new(edit::Edit),
        AnyTool::new(write_file::WriteFile),
        AnyTool::new(apply_patch::ApplyPatch),
        AnyTool::new(shell::Shell::default()),
        AnyTool::new(list_dir::ListDir),
        AnyTool::new(grep::Grep),
        AnyTool::new(glob::Glob),
        AnyTool::new(read_symbol::ReadSymbol),
        AnyTool::new(todos::Todos),
        AnyTool::new(memory::Memory),
    ]
}
