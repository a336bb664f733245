//! How the subjects in a repository's log are written.

use super::parts::{Prefix, SubjectParts};
use crate::repo::git::Git;

const COMMITS_READ: &str = "--max-count=40";
/// Fewer subjects than this show no style.
const MIN_SUBJECTS: usize = 3;
/// Git words these subjects, not the project.
const GITS_OWN: [&str; 5] = ["Revert \"", "Reapply \"", "fixup! ", "squash! ", "amend! "];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubjectForm {
    /// `fix(cart): round half up`
    Conventional,
    /// `cart: round half up`
    Area,
    /// `Round half up`
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogStyle {
    pub form: SubjectForm,
    /// Whether the words after any prefix start with a capital letter.
    pub is_capitalised: bool,
}

impl LogStyle {
    /// What most of `subjects` have in common, if there are enough to tell.
    pub fn of(subjects: &[String]) -> Option<Self> {
        if subjects.len() < MIN_SUBJECTS {
            return None;
        }
        let parts: Vec<SubjectParts<'_>> = subjects.iter().map(|subject| SubjectParts::of(subject)).collect();
        let is_usual =
            |test: fn(&SubjectParts<'_>) -> bool| 2 * parts.iter().filter(|it| test(it)).count() > parts.len();
        let form = if is_usual(|parts| matches!(parts.prefix, Some(Prefix::Conventional(_)))) {
            SubjectForm::Conventional
        } else if is_usual(|parts| parts.prefix.is_some()) {
            SubjectForm::Area
        } else {
            SubjectForm::Plain
        };
        Some(Self { form, is_capitalised: is_usual(|parts| parts.summary.starts_with(char::is_uppercase)) })
    }
}

/// The latest subjects that people wrote, newest first. None if the log cannot be read, as before the first commit.
pub fn recent_subjects(git: &Git) -> Vec<String> {
    let options = ["--no-merges", "--no-show-signature", "--encoding=UTF-8", "--format=%an%x00%s"];
    let log = git.read(&["log", COMMITS_READ]).args(options).args(["HEAD", "--"]).text();
    let log = log.inspect_err(|error| tracing::debug!("the log shows no style: {error:#}")).unwrap_or_default();
    let is_a_persons = |(author, subject): &(&str, &str)| {
        !author.ends_with("[bot]") && !subject.is_empty() && !GITS_OWN.iter().any(|start| subject.starts_with(start))
    };
    let commits = log.lines().filter_map(|line| line.split_once('\0'));
    commits.filter(is_a_persons).map(|(_, subject)| subject.to_owned()).collect()
}
