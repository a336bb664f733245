//! Earlier names, until their last callers have moved.
#![allow(dead_code)]

use super::*;
use crate::repo::{Project, RelPath};

impl Draft {
    pub fn of(writes: Vec<Write>, in_tree: bool) -> Self {
        if in_tree { Self::from_writes_in_tree(writes) } else { Self::from_writes(writes) }
    }
    pub fn absorb(&mut self, delta: &DraftDelta) {
        self.apply_delta(delta)
    }
    pub fn follow(&mut self, project: &Project) -> Vec<RelPath> {
        self.merge_saves(project)
    }
    pub fn settle(&mut self, applied: bool) {
        self.end_review(if applied { ReviewEnd::Applied } else { ReviewEnd::Sent })
    }
    pub fn review_report(&self, applied: bool) -> Option<String> {
        review_report(self, if applied { ReviewEnd::Applied } else { ReviewEnd::Sent })
    }
    pub fn remarks(&self) -> Vec<Remark> {
        review_remarks(self)
    }
    pub fn overrules(&self, remark: &Remark) -> bool {
        remark.is_overruled_by(self)
    }
    pub fn flag_additions(&mut self, earlier: &Self, is_secret: impl Fn(&[u8]) -> bool) {
        flag_additions(self, earlier, is_secret)
    }
    pub fn flag_files(&mut self, earlier: &Self, flags: &[(RelPath, NoteKind)]) {
        flag_files(self, earlier, flags)
    }
    pub fn flag_lost_work(&mut self, earlier: &Self, git: &crate::repo::git::Git) -> anyhow::Result<()> {
        flag_lost_work(self, earlier, git)
    }
}

impl UnfinishedSaves {
    pub fn follow(&mut self, draft: &mut Draft, project: &Project) -> Vec<RelPath> {
        self.merge_saves(draft, project)
    }
}
