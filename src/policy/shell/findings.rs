//! What examining a shell line finds.

/// From the mildest to the worst, each with its cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    #[default]
    Ordinary,
    Unknown(&'static str),
    Dangerous(&'static str),
}

/// The most that a line may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    #[default]
    Reads,
    /// It also runs the tools that a read-only sandbox lets through.
    Builds,
    Anything,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub risk: Risk,
    pub effect: Effect,
    /// It runs `systemd-run`.
    pub starts_service: bool,
    /// It runs `git push`.
    pub pushes: bool,
    /// It runs `git commit`, `git rebase` or the like.
    pub makes_commits: bool,
    /// It is to run unconfined. The line does not show this, so the caller sets it.
    pub leaves_sandbox: bool,
}
