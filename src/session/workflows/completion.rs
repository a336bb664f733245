//! The files and definitions that a half-typed `@NAME` may mean.

use crate::index::Completion;
use crate::protocol::{Mention, Reply};
use crate::workspace::Workspace;

pub fn complete(workspace: &Workspace, query: String) -> Reply {
    let found = workspace.map.complete(&workspace.draft.snapshot().proposed(), &query);
    let visible = found.into_iter().filter(|found| !workspace.secrets.is_private(&found.path));
    Reply::Completions { mentions: visible.map(mention).collect(), query }
}

fn mention(Completion { path, definition }: Completion) -> Mention {
    let mut name = path.to_string_lossy().into_owned();
    if let Some(definition) = &definition {
        name = format!("{name}#{definition}");
    }
    let text = if name.contains(char::is_whitespace) { format!("@\"{name}\"") } else { format!("@{name}") };
    Mention { path, definition, text }
}
