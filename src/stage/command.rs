//! A command to run on a stage.

use std::io::PipeWriter;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Lookups;
use super::program_path::find_program;

/// Whether a command runs in the sandbox. Either way it sees the stage's view of the project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    Confined,
    /// It has the network, the user's real home folder and their variables.
    Unconfined,
}

#[derive(Clone, Debug)]
pub struct Command {
    /// The program, then its arguments.
    pub arguments: Vec<String>,
    /// Relative to the project's root.
    pub folder: PathBuf,
    pub timeout: Option<Duration>,
    pub confinement: Confinement,
    /// Hands over Galley's own stdin, stdout and stderr, instead of no input and captured output.
    pub interactive: bool,
    pub extras: Extras,
}

/// What one command gets beyond what the settings give to all.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub variables: Vec<(String, String)>,
    /// Variables that it does not get even outside the sandbox, unless the settings let them through.
    pub withheld: Vec<String>,
    /// The command's own files, such as a skill's scripts. They may lie in a hidden folder.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Closed paths that the user opened for the session. Hidden paths inside them stay hidden.
    pub opened: Vec<PathBuf>,
    /// Scripts and programs that the user named, which may be in their home folder.
    pub programs: Vec<PathBuf>,
    pub input: Vec<u8>,
    /// Takes stdout, so that only stderr is captured.
    pub stdout: Option<Arc<PipeWriter>>,
    pub builds: Builds,
    /// Takes the paths that the command looks for, if it is confined.
    pub lookups: Option<Arc<Lookups>>,
}

/// Whether a check starts from the last command's build products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Builds {
    /// Nothing that an earlier command left, since the user may have saved anything meanwhile.
    #[default]
    Fresh,
    /// What the last command built from the same layer. For the later steps of one check.
    Reused,
}

impl Command {
    /// A confined program, run from the project's root.
    pub fn program(arguments: Vec<String>, timeout: Duration) -> Self {
        Self {
            arguments,
            folder: PathBuf::new(),
            timeout: Some(timeout),
            confinement: Confinement::Confined,
            interactive: false,
            extras: Extras::default(),
        }
    }

    /// A confined shell line, run from the project's root.
    pub fn shell(line: &str, timeout: Duration) -> Self {
        // Models write for bash, whatever the user's own shell is.
        let shell = if find_program("bash").is_some() { "bash" } else { "sh" };
        Self::program([shell, "-c", line].map(str::to_owned).into(), timeout)
    }
}
