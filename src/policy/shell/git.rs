//! What a call of `git` does.

use super::findings::Effect;
use super::words::{COMPUTED, after_options, has_option, is_among, operands};

const VALUED_OPTIONS: &str = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";

/// These run under `/ask`.
const READERS: &str = "status log show diff blame grep ls-files ls-tree rev-parse rev-list cat-file describe shortlog \
    merge-base show-ref";
/// These change no history either, but may write a file or reach a remote.
const OTHER_QUERIES: &str = "annotate archive check-attr check-ignore cherry count-objects diff-files diff-index diff-tree \
    for-each-ref format-patch fsck help ls-remote name-rev range-diff show-branch var verify-commit verify-tag version \
    whatchanged";
/// With one of these, `git branch` and `git tag` only list, and their operands are patterns.
const LISTING_OPTIONS: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
const COMMITTING: &str = "am cherry-pick commit commit-tree filter-branch filter-repo merge pull rebase revert subtree";

/// The subcommand and its arguments.
fn subcommand<'a>(arguments: &'a [&'a str]) -> &'a [&'a str] {
    after_options(arguments, VALUED_OPTIONS)
}

/// What is not known to leave history alone, such as an alias, may do anything.
pub fn effect(arguments: &[&str]) -> Effect {
    if only_reads(arguments) {
        Effect::Reads
    } else if leaves_history_alone(arguments) {
        Effect::Builds
    } else {
        Effect::Anything
    }
}

fn only_reads(arguments: &[&str]) -> bool {
    // A computed word could be any option.
    let may_run_or_write = has_option(arguments, &['O'], "output")
        || has_option(arguments, &[], "open-files-in-pager")
        || arguments.iter().any(|word| [COMPUTED, "--config-env", "--exec-path"].iter().any(|it| word.starts_with(it)));
    // The value of `-c` is taken for the subcommand, so a line that changes settings never counts as reading.
    !may_run_or_write && is_reader(after_options(arguments, "-C"))
}

fn is_reader(call: &[&str]) -> bool {
    match call {
        ["branch" | "tag" | "remote", rest @ ..] => {
            rest.iter().all(|word| is_among(word, "-a -r -v -vv -l --list --show-current"))
        }
        ["stash" | "worktree", "list"] => true,
        [name, ..] => is_among(name, READERS),
        [] => true,
    }
}

fn leaves_history_alone(arguments: &[&str]) -> bool {
    match subcommand(arguments) {
        call if is_reader(call) => true,
        ["branch" | "tag", rest @ ..] => {
            let only_formats = rest.iter().all(|word| word.starts_with("--sort=") || word.starts_with("--format="));
            only_formats || rest.iter().any(|word| is_among(word.split('=').next().unwrap_or(word), LISTING_OPTIONS))
        }
        ["stash" | "worktree" | "notes", "list" | "show", ..] | ["submodule", "status", ..] => true,
        ["remote", "show" | "get-url", ..] | ["config", "get" | "list", ..] => true,
        ["config", rest @ ..] => {
            operands(rest).len() < 2
                && !rest.iter().any(|word| word.starts_with("--unset") || word.ends_with("-section"))
        }
        ["reflog", rest @ ..] => !rest.iter().any(|word| is_among(word, "expire delete drop")),
        [name, ..] => is_among(name, OTHER_QUERIES),
        [] => true,
    }
}

pub fn is_subcommand_computed(arguments: &[&str]) -> bool {
    subcommand(arguments).first().is_some_and(|name| name.contains(COMPUTED))
}

pub fn pushes(arguments: &[&str]) -> bool {
    match subcommand(arguments) {
        ["push" | "send-pack", ..] => true,
        ["subtree" | "lfs", rest @ ..] => rest.contains(&"push"),
        _ => false,
    }
}

pub fn makes_commits(arguments: &[&str]) -> bool {
    subcommand(arguments).first().is_some_and(|name| is_among(name, COMMITTING))
}

pub fn rewrites_remote(arguments: &[&str]) -> bool {
    let ["push", rest @ ..] = subcommand(arguments) else { return false };
    has_option(rest, &['f', 'd'], "delete")
        || rest.iter().any(|word| {
            word.starts_with(['+', ':']) || word.starts_with("--force") || is_among(word, "--mirror --prune")
        })
}
