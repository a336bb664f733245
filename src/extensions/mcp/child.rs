//! A server's process, which ends with Galley however Galley ends.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::listener::Listener;

/// Its input ends when Galley does, even by SIGKILL. It then ends the server's whole process group.
const WATCHDOG: &str = "read _; kill -s KILL -- \"-$1\"";

pub(super) struct Process {
    group: Pid,
    _children: [Child; 2],
}

impl Process {
    pub fn start(
        words: &[String],
        variables: &BTreeMap<String, String>,
        folder: &Path,
        listener: Arc<Listener>,
    ) -> Result<(Self, (ChildStdout, ChildStdin))> {
        let (program, arguments) = words.split_first().context("its command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(variables).current_dir(folder).process_group(0).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server =
            command.spawn().with_context(|| format!("cannot start {program}; install it, or mend the command"))?;
        let group = server.id().context("it ended at once")?;
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG, "sh", &group.to_string()]).process_group(0).kill_on_drop(true);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let (pipes, mut log) =
            server.stdout.take().zip(server.stdin.take()).zip(server.stderr.take()).context("it has no pipes")?;
        tokio::spawn(async move {
            let mut piece = vec![0; 8 << 10];
            while let Ok(length @ 1..) = log.read(&mut piece).await {
                listener.push_stderr(&piece[..length]);
            }
        });
        Ok((Self { group: Pid::from_raw(group as i32), _children: [watchdog, server] }, pipes))
    }

    pub fn end(&self) {
        let _ = killpg(self.group, Signal::SIGKILL);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}
