//! The user's commit hooks, called as `git commit` calls them.
//!
//! Galley calls them itself, so that they can run on the stage and so that HEAD moves only by compare and swap.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use nix::unistd::{AccessFlags, access};

use super::script::{Script, quote};
use crate::repo::git::Git;
use crate::repo::{Layer, Mode};

/// Gives the hook an index that holds `$tree`. It starts from the user's index, so git need not read every file again.
const SET_UP_INDEX: &str = r#"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
index=$(git rev-parse --git-path index)
if [ -e "$index" ]; then cp -p "$index" "$scratch/index"; fi
export GIT_INDEX_FILE="$scratch/index"
git -c core.hooksPath=/dev/null read-tree --reset "$tree"
git -c core.hooksPath=/dev/null update-index -q --refresh >&2 || true
"#;

/// Some hooks read git's usual file, whatever their argument.
const SET_UP_MESSAGE: &str = r#"
message=$(git rev-parse --git-path COMMIT_EDITMSG)
cat > "$message"
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Its script prints the index that the hook leaves, as `git ls-files --stage -z` prints it.
    PreCommit,
    /// The scripts of this hook and the next print the message that the hook leaves.
    PrepareCommitMsg,
    CommitMsg,
    PostCommit,
}

impl Hook {
    pub const ON_MESSAGE: [Self; 2] = [Self::PrepareCommitMsg, Self::CommitMsg];

    fn name(self) -> &'static str {
        match self {
            Self::PreCommit => "pre-commit",
            Self::PrepareCommitMsg => "prepare-commit-msg",
            Self::CommitMsg => "commit-msg",
            Self::PostCommit => "post-commit",
        }
    }
}

pub struct Hooks {
    root: PathBuf,
    folder: PathBuf,
    /// The folder as a word of a script. A stage may have the project and its git folder at other paths.
    shell_word: String,
    /// Whether the folder is in neither the project nor its git folder.
    is_outside: bool,
}

impl Hooks {
    pub fn find(git: &Git) -> Result<Self> {
        let named = git.command(&["rev-parse", "--git-path", "hooks"]).with_hooks().output()?;
        let folder = git.root().join(named.trim_end_with(|c| c == '\n').to_path()?);
        let folder = folder.canonicalize().unwrap_or(folder);
        let in_git_folder = folder.strip_prefix(git.common_folder());
        let in_project = folder.strip_prefix(git.root());
        let is_outside = in_git_folder.is_err() && in_project.is_err();
        let shell_word = match (in_git_folder, in_project) {
            (Ok(inside), _) => format!("\"$(git rev-parse --git-common-dir)\"/{}", quote(inside)?),
            (_, Ok(inside)) => quote(&Path::new(".").join(inside))?,
            _ => quote(&folder)?,
        };
        Ok(Self { root: git.root().to_owned(), folder, shell_word, is_outside })
    }

    /// Whether git would run `hook` with `layer` over the user's tree.
    pub fn has(&self, hook: Hook, layer: &Layer) -> bool {
        let file = self.folder.join(hook.name());
        match file.strip_prefix(&self.root).ok().and_then(|path| layer.get(path)) {
            Some(drafted) => drafted.as_ref().is_some_and(|file| file.mode == Mode::Link || file.mode.is_executable()),
            None => file.is_file() && access(&file, AccessFlags::X_OK).is_ok(),
        }
    }

    /// The hook's lines that are not comments. Empty if it is no script.
    fn source(&self, hook: Hook) -> String {
        let text = std::fs::read_to_string(self.folder.join(hook.name())).unwrap_or_default();
        text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')).collect()
    }

    pub fn has_pre_push(&self) -> bool {
        access(&self.folder.join("pre-push"), AccessFlags::X_OK).is_ok()
    }

    pub fn has_any_before_commit(&self, layer: &Layer) -> bool {
        self.has(Hook::PreCommit, layer) || Hook::ON_MESSAGE.into_iter().any(|hook| self.has(hook, layer))
    }

    /// The script that runs `hook` for a commit of `tree` with `message`.
    pub fn script(&self, hook: Hook, tree: &str, message: &str) -> Result<Script> {
        let call = |arguments: &str| format!("{}/{} {arguments} >&2 < /dev/null\n", self.shell_word, hook.name());
        let on_message = |arguments| format!("{SET_UP_INDEX}{SET_UP_MESSAGE}{}cat \"$message\"", call(arguments));
        let body = match hook {
            Hook::PreCommit => format!("{SET_UP_INDEX}{}git ls-files --stage -z", call("")),
            Hook::PrepareCommitMsg => on_message("\"$message\" message"),
            Hook::CommitMsg => on_message("\"$message\""),
            Hook::PostCommit => call(""),
        };
        let mut readable = Vec::new();
        if self.is_outside {
            readable.push(self.folder.clone());
        }
        // The hook may be a link to a file outside the project.
        readable.extend(self.folder.join(hook.name()).canonicalize().ok().filter(|file| !file.starts_with(&self.root)));
        Ok(Script {
            name: format!("{} hook", hook.name()),
            text: format!("set -e\ntree={tree}\nexport GIT_EDITOR=: PATH=\"$(git --exec-path):$PATH\"\n{body}"),
            input: format!("{}\n", message.trim_end()).into_bytes(),
            source: self.source(hook),
            readable,
        })
    }
}
