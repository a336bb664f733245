//! The user's project as it is on disk: paths, file contents, ignore rules and git.

mod content;
pub mod credentials;
pub mod git;
mod ignores;
mod location;
mod path;
mod permissions;
pub mod products;
mod project;
mod relocation;
mod stamp;
mod store;
mod tool_folders;
mod view;
mod watcher;

pub use content::{Blob, Hash, MAX_FILE_BYTES, Mode, ReadError, Version};
pub use ignores::{Category, Ignores};
pub use path::{MAX_PATH_BYTES, PathError, RelPath, quote_path, unquote_path};
pub use permissions::{Attributes, new_file_mode};
pub use project::Project;
pub use relocation::follow_move;
pub use stamp::Stamp;
pub use store::{Store, create_private_dir, write_atomically, write_in_parallel, write_in_project};
pub use view::{Kind, Layer, View};
pub use watcher::{WatchEvent, Watcher};
