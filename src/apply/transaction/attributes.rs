//! Decides which extended attributes, such as an ACL, each file of an apply gets.

use std::collections::BTreeMap;

use crate::draft::{Draft, Write};
use crate::repo::{Attributes, Project, RelPath};

pub type ByPath = BTreeMap<RelPath, Attributes>;

/// The attributes of the files that `writes` delete, and of those that they create.
///
/// A renamed file takes its own along. One that an undo brings back gets those that the `undone` apply recorded.
pub fn of_moved_files(project: &Project, writes: &[Write], undone: &ByPath) -> ByPath {
    let mut moved = ByPath::new();
    for write in writes {
        let attributes = match (&write.old, &write.new) {
            (Some(_), None) => Attributes::read(&project.root.join(&write.path)),
            (None, Some(_)) => undone.get(&write.path).cloned().unwrap_or_default(),
            _ => continue,
        };
        if !attributes.is_empty() {
            moved.insert(write.path.clone(), attributes);
        }
    }
    if !moved.is_empty() {
        for change in Draft::from_writes(writes.to_vec()).changes() {
            if let Some(attributes) = change.from.as_ref().and_then(|from| moved.get(from)).cloned() {
                moved.insert(change.path.clone(), attributes);
            }
        }
    }
    moved
}
