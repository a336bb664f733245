//! Makes a task's commits and tags anew: with another message, or signed. Trees, authors and dates stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use tokio_util::sync::CancellationToken;

use super::TaskObjects;
use crate::draft::{GitChanges, ObjectKind, short_id};
use crate::error::Failure;
use crate::repo::Blob;
use crate::repo::git::state::{RepoState, is_object_name, object_names_in};
use crate::repo::git::{Git, GitCommand};

/// How a signature begins at the end of a tag's message.
const TAG_SIGNATURES: [&str; 4] = [
    "\n-----BEGIN PGP SIGNATURE-----",
    "\n-----BEGIN PGP MESSAGE-----",
    "\n-----BEGIN SIGNED MESSAGE-----",
    "\n-----BEGIN SSH SIGNATURE-----",
];

/// The new name of each object that was made anew, by its old name.
#[derive(Debug, Default)]
pub struct Renamed(BTreeMap<String, String>);

impl Renamed {
    /// `name` itself, if that object is unchanged.
    pub fn get(&self, name: &str) -> String {
        self.0.get(name).map_or(name, String::as_str).to_owned()
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn is_named_in(&self, text: &[u8]) -> bool {
        names_in_prose(text).any(|name| self.has(name))
    }

    fn in_text(&self, text: &[u8]) -> Vec<u8> {
        let names: BTreeSet<&str> = names_in_prose(text).filter(|name| self.has(name)).collect();
        names.into_iter().fold(text.to_vec(), |text, name| text.replace(name, self.get(name)))
    }

    fn in_changes(&self, changes: &mut GitChanges) {
        let tips = changes.refs.values_mut().map(|moved| &mut moved.new);
        for tip in tips.chain(changes.head.iter_mut().map(|head| &mut head.new.commit)).flatten() {
            *tip = self.get(tip);
        }
        for line in changes.logs.values_mut().flatten().chain(&mut changes.stashed) {
            *line = self.in_text(line.as_bytes()).to_str_lossy().into_owned();
        }
        for content in changes.files.values_mut().filter_map(|moved| moved.new.as_mut()) {
            *content = Blob::new(self.in_text(content.bytes()));
        }
        changes.unhooked = changes.unhooked.iter().map(|commit| self.get(commit)).collect();
    }
}

/// The full names in a text such as `This reverts commit NAME.`, where punctuation may follow one.
fn names_in_prose(text: &[u8]) -> impl Iterator<Item = &str> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric());
    words.filter_map(|word| word.to_str().ok()).filter(|word| is_object_name(word))
}

/// Gives one of the task's commits another message. Its descendants, and all that names them, follow.
pub fn reword(git: &Git, changes: &GitChanges, commit: &str, message: &str) -> Result<GitChanges> {
    let short = short_id(commit);
    ensure!(
        Parsed::find(changes, commit, ObjectKind::Commit).is_some(),
        Failure::not_now(format!("Commit {short} is not one of this task's, so its message cannot be edited here."))
    );
    let remote_refs = changes.refs.iter().filter(|(name, _)| name.starts_with("refs/remotes/"));
    let published = remote_refs.filter_map(|(_, moved)| moved.new.as_ref()).chain(&changes.fetched);
    let published = in_order(changes, published.map(String::as_str), Follow::Parents);
    let published: BTreeSet<&str> = published.into_iter().map(|(name, _)| name).collect();
    ensure!(
        !published.contains(commit),
        Failure::not_now(format!("A remote has commit {short} already, so its message cannot be edited."))
    );
    let message = git.read(&["stripspace"]).with_input(message.replace('\0', "")).output()?;
    ensure!(!message.is_empty(), Failure::not_now("A commit needs a message. Type one, or leave the old one."));

    let objects = TaskObjects::new(git, changes)?;
    let mut rewriter = Rewriter::new(&objects, CancellationToken::new());
    let all = || changes.objects.keys().map(String::as_str);
    for (name, mut parsed) in in_order(changes, all(), Follow::AllNamed) {
        if name == commit {
            parsed.message = &message;
            parsed.headers.retain(|(key, _)| *key != b"encoding");
        }
        if name == commit || (rewriter.is_outdated(&parsed) && !published.contains(name)) {
            rewriter.commit(name, &parsed, Signing::Off)?;
        }
    }
    for name in all() {
        rewriter.tag(changes, name, Signing::Off)?;
    }
    let mut reworded = changes.clone();
    rewriter.renamed.in_changes(&mut reworded);
    objects.keep_needed(&mut reworded, &RepoState::read(git)?)?;
    Ok(reworded)
}

/// Signs `commits`, and the task's own annotated tags among `tips`, if the user's git would have signed them.
///
/// The new objects are in `objects` only. One that has a signature keeps it, unless what it refers to has changed.
pub fn sign(
    objects: &TaskObjects<'_>,
    changes: &GitChanges,
    commits: &BTreeSet<&str>,
    tips: &[&str],
    cancel: &CancellationToken,
) -> Result<Renamed> {
    let mut rewriter = Rewriter::new(objects, cancel.clone());
    if !commits.is_empty() && objects.git().signs_commits()? {
        for (name, parsed) in in_order(changes, commits.iter().copied(), Follow::AllNamed) {
            if commits.contains(name) && (!parsed.is_signed_commit() || rewriter.is_outdated(&parsed)) {
                let cannot_sign = || format!("cannot sign commit {}", short_id(name));
                rewriter.commit(name, &parsed, Signing::On).with_context(cannot_sign)?;
            }
        }
    }
    for tag in tips.iter().filter(|tip| Parsed::find(changes, tip, ObjectKind::Tag).is_some()) {
        let signing = Signing::of_tags(objects.git())?;
        rewriter.tag(changes, tag, signing).context("cannot sign a tag")?;
    }
    Ok(rewriter.renamed)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Signing {
    On,
    Off,
}

impl Signing {
    fn of_tags(git: &Git) -> Result<Self> {
        for setting in ["tag.gpgSign", "tag.forceSignAnnotated"] {
            if git.read(&["config", "--type=bool", "--default=false", setting]).text()? == "true" {
                return Ok(Self::On);
            }
        }
        Ok(Self::Off)
    }
}

/// A commit or a tag. Of a header with several lines, only the first is here.
struct Parsed<'a> {
    headers: Vec<(&'a [u8], &'a [u8])>,
    message: &'a [u8],
}

impl<'a> Parsed<'a> {
    fn find(changes: &'a GitChanges, name: &str, kind: ObjectKind) -> Option<Self> {
        let bytes = changes.objects.get(name).filter(|object| object.kind == kind)?.content.bytes();
        let (headers, message) = bytes.split_once_str("\n\n").unwrap_or((bytes, b""));
        Some(Self { headers: headers.split_str("\n").filter_map(|line| line.split_once_str(" ")).collect(), message })
    }

    fn values(&self, wanted: &'static str) -> impl Iterator<Item = &'a [u8]> {
        self.headers.iter().filter(move |(key, _)| *key == wanted.as_bytes()).map(|(_, value)| *value)
    }

    fn value(&self, key: &'static str) -> Result<&'a [u8]> {
        self.values(key).next().with_context(|| format!("a git object of the task has no {key}"))
    }

    fn objects(&self, key: &'static str) -> impl Iterator<Item = &'a str> {
        self.values(key).flat_map(object_names_in)
    }

    fn object(&self, key: &'static str) -> Result<&'a str> {
        self.objects(key).next().with_context(|| format!("a git object of the task has no {key}"))
    }

    fn is_signed_commit(&self) -> bool {
        self.headers.iter().any(|(key, _)| key.starts_with(b"gpgsig"))
    }

    /// A tag's message without its signature.
    fn unsigned_message(&self) -> &'a [u8] {
        let start = TAG_SIGNATURES.iter().filter_map(|marker| self.message.rfind(marker)).max();
        start.map_or(self.message, |start| &self.message[..=start])
    }

    /// Makes `command` act as the person in the header `key`, at the time given there. `role` is git's word for them.
    fn act_as(&self, command: GitCommand, key: &'static str, role: &str) -> Result<GitCommand> {
        let split = |line: &'a [u8]| {
            let (name, rest) = line.split_once_str("<")?;
            let (address, time) = rest.rsplit_once_str("> ")?;
            Some((name, address, time))
        };
        let Some((name, address, time)) = split(self.value(key)?) else { bail!("git cannot read its {key}") };
        Ok(command
            .env(&format!("GIT_{role}_NAME"), OsStr::from_bytes(name))
            .env(&format!("GIT_{role}_EMAIL"), OsStr::from_bytes(address))
            .env(&format!("GIT_{role}_DATE"), format!("@{}", time.to_str_lossy())))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Follow {
    Parents,
    /// Also the commits that a message names, as that of a cherry-pick does.
    AllNamed,
}

/// The task's commits that `tips` lead to, each after those that it leads to.
fn in_order<'a>(
    changes: &'a GitChanges,
    tips: impl Iterator<Item = &'a str>,
    follow: Follow,
) -> Vec<(&'a str, Parsed<'a>)> {
    let mut ordered = Vec::new();
    let mut seen = BTreeSet::new();
    // A commit is on the stack a second time, parsed, while its parents are visited.
    let mut stack: Vec<(&str, Option<Parsed<'_>>)> = tips.map(|tip| (tip, None)).collect();
    while let Some((name, visited)) = stack.pop() {
        if let Some(parsed) = visited {
            ordered.push((name, parsed));
        } else if seen.insert(name)
            && let Some(parsed) = Parsed::find(changes, name, ObjectKind::Commit)
        {
            let named = names_in_prose(parsed.message).filter(|_| follow == Follow::AllNamed);
            let parents: Vec<&str> = parsed.objects("parent").chain(named).collect();
            stack.push((name, Some(parsed)));
            stack.extend(parents.into_iter().map(|parent| (parent, None)));
        }
    }
    ordered
}

struct Rewriter<'a> {
    objects: &'a TaskObjects<'a>,
    /// Stops the signing program, which may wait for a key to be touched.
    cancel: CancellationToken,
    renamed: Renamed,
}

impl<'a> Rewriter<'a> {
    fn new(objects: &'a TaskObjects<'a>, cancel: CancellationToken) -> Self {
        Self { objects, cancel, renamed: Renamed::default() }
    }

    /// Whether a parent, or a commit that its message names, has been made anew.
    fn is_outdated(&self, commit: &Parsed<'_>) -> bool {
        commit.objects("parent").any(|parent| self.renamed.has(parent)) || self.renamed.is_named_in(commit.message)
    }

    fn commit(&mut self, name: &str, commit: &Parsed<'_>, signing: Signing) -> Result<()> {
        let encoding = commit.values("encoding").next().unwrap_or(b"UTF-8").to_str_lossy();
        let mut command = self
            .objects
            .command(&["commit-tree", commit.object("tree")?])
            .arg(if signing == Signing::On { "-S" } else { "--no-gpg-sign" })
            .setting(format!("i18n.commitEncoding={encoding}"));
        for parent in commit.objects("parent") {
            command = command.arg("-p").arg(self.renamed.get(parent));
        }
        command = commit.act_as(command, "author", "AUTHOR")?;
        command = commit.act_as(command, "committer", "COMMITTER")?;
        let new_name = command.with_input(self.renamed.in_text(commit.message)).cancel_on(&self.cancel).text()?;
        self.renamed.0.insert(name.to_owned(), new_name);
        Ok(())
    }

    /// Does nothing unless `name` is a tag of the task's that names a changed commit, or that is to be signed and is not.
    fn tag(&mut self, changes: &GitChanges, name: &str, signing: Signing) -> Result<()> {
        let Some(tag) = Parsed::find(changes, name, ObjectKind::Tag) else { return Ok(()) };
        let target = tag.object("object")?;
        let lacks_signature = signing == Signing::On && tag.unsigned_message() == tag.message;
        if changes.fetched.contains(name)
            || !(lacks_signature || self.renamed.has(target) || self.renamed.is_named_in(tag.message))
        {
            return Ok(());
        }
        // `git tag` always writes a ref, so it runs in an empty repository that has the user's settings for signing.
        let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
        let format = if name.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        GitCommand::new(scratch.path(), &["init", "--quiet", "--bare", "--template=", format]).output()?;
        let in_scratch = |arguments: &[&str]| self.objects.command(arguments).env("GIT_DIR", scratch.path());

        let kind = if signing == Signing::On { "--sign" } else { "--annotate" };
        let label = tag.value("tag")?.to_str_lossy();
        let mut command =
            in_scratch(&["tag", kind, "--cleanup=verbatim", "--file=-", "--", &label, &self.renamed.get(target)])
                .setting("tag.gpgSign=false");
        let settings = self.objects.git().read(&["config", "--null", "--get-regexp", r"^(gpg\.|user\.signingkey$)"]);
        for setting in settings.answer()?.unwrap_or_default().to_str_lossy().split_terminator('\0') {
            command = command.setting(setting.replacen('\n', "=", 1));
        }
        command = tag.act_as(command, "tagger", "COMMITTER")?;
        command.with_input(self.renamed.in_text(tag.unsigned_message())).cancel_on(&self.cancel).output()?;
        let new_name = in_scratch(&["rev-parse", "--verify", &format!("refs/tags/{label}")]).text()?;
        self.renamed.0.insert(name.to_owned(), new_name);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::Moved;
    use crate::repo::git::tests::shell;
    use crate::testing::Scratch;

    /// A task that has made two commits, the first by another author, and a tag. Gives the first commit too.
    fn task() -> (Scratch, GitChanges, String) {
        let scratch = Scratch::with(&[("f", "1")]).committed();
        let git = Git::new(&scratch.project.root);
        let users = RepoState::read(&git).unwrap();
        let work = "git commit -q --allow-empty -m one --author 'Ann <ann@example.invalid>' --date '@86400 +0530' &&
            echo 2 > f && git commit -qam two && git tag -am release v1";
        assert!(shell(&scratch, work));
        let tasks = RepoState::read(&git).unwrap();
        let first = scratch.git(&["rev-parse", "HEAD~"]).trim().to_owned();
        let moved = |(name, new): (String, String)| {
            (name.clone(), Moved { old: users.refs.get(&name).cloned(), new: Some(new) })
        };
        let mut changes = GitChanges {
            head: Some(Moved { old: users.head.clone(), new: tasks.head }),
            refs: tasks.refs.into_iter().map(moved).collect(),
            unhooked: BTreeSet::from([first.clone()]),
            ..GitChanges::default()
        };
        TaskObjects::new(&git, &changes).unwrap().keep_needed(&mut changes, &users).unwrap();
        assert!(shell(&scratch, "git tag -d v1 && git reset -q --hard HEAD~2"));
        (scratch, changes, first)
    }

    fn tip<'a>(changes: &'a GitChanges, name: &str) -> &'a str {
        changes.refs[name].new.as_deref().unwrap()
    }

    #[test]
    fn a_reworded_commit_keeps_its_author_and_its_descendants_and_tags_follow() {
        let (scratch, changes, first) = task();
        let git = Git::new(&scratch.project.root);
        let stored = scratch.git(&["count-objects"]);
        let reworded = reword(&git, &changes, &first, "# `better`\n\nWhy.  \n\n").unwrap();
        let objects = TaskObjects::new(&git, &reworded).unwrap();
        let tag = tip(&reworded, "refs/tags/v1");
        let log = objects.read(&["log", "-2", "--format=%H %B", tag]).text().unwrap();
        let new_first = reworded.unhooked.first().unwrap();
        assert_eq!(log, format!("{} two\n\n{new_first} # `better`\n\nWhy.", tip(&reworded, "refs/heads/main")));
        let author = objects.read(&["log", "-1", "--format=%an %ad", "--date=raw", new_first]).text().unwrap();
        assert_eq!(author, "Ann 86400 +0530");
        assert_eq!(reworded.head.as_ref().unwrap().new.commit.as_deref(), Some(tip(&reworded, "refs/heads/main")));
        assert!(!reworded.objects.contains_key(&first));
        assert_eq!((scratch.git(&["count-objects"]), scratch.git(&["tag"])), (stored, String::new()));
    }

    #[test]
    fn an_empty_message_a_published_commit_and_a_commit_of_the_users_are_refused() {
        let (scratch, mut changes, first) = task();
        let git = Git::new(&scratch.project.root);
        let refusal = |changes: &GitChanges, commit: &str, text| reword(&git, changes, commit, text).unwrap_err();
        assert!(refusal(&changes, &first, " \n").to_string().contains("needs a message"));
        assert!(refusal(&changes, &git.head().unwrap(), "a").to_string().contains("not one of this task's"));
        changes.refs.insert("refs/remotes/origin/main".to_owned(), changes.refs["refs/heads/main"].clone());
        assert!(refusal(&changes, &first, "a").to_string().contains("A remote has"));
    }

    #[test]
    fn commits_and_tags_are_signed_as_the_settings_say() {
        let (scratch, changes, first) = task();
        let git = Git::new(&scratch.project.root);
        let objects = TaskObjects::new(&git, &changes).unwrap();
        let tips = [tip(&changes, "refs/heads/main"), tip(&changes, "refs/tags/v1")];
        let signed = |commits: &[&str]| {
            sign(&objects, &changes, &commits.iter().copied().collect(), &tips, &CancellationToken::new()).unwrap()
        };
        assert!(signed(&[&first, tips[0]]).0.is_empty());

        let set_up = "ssh-keygen -q -t ed25519 -N '' -f ../key && echo \"* $(cat ../key.pub)\" > ../signers &&
            git config gpg.format ssh && git config user.signingKey ../key && git config commit.gpgSign true &&
            git config gpg.ssh.allowedSignersFile ../signers && git config tag.gpgSign true";
        assert!(shell(&scratch, set_up));
        let renamed = signed(&[&first, tips[0]]);
        let tag = renamed.get(tips[1]);
        assert_eq!(objects.command(&["log", "--format=%G? %s", &tag]).text().unwrap(), "G two\nG one\nN start");
        objects.command(&["verify-tag", &tag]).output().unwrap();
        assert!(!signed(&[tips[0]]).has(&first), "a commit that is not listed stays as it is");
    }
}
