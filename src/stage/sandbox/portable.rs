//! What `linux` provides, for other Unix systems. On macOS, Seatbelt confines commands.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::access::{Access, DEVICES, Grants};
use super::limits::Usage;
use super::process::{Child, Program};
use crate::config::SandboxSettings;
use crate::process::{HostCommand, Terminal};

const SEATBELT: &str = "/usr/bin/sandbox-exec";
const PS_TIME_LIMIT: Duration = Duration::from_secs(5);

pub fn overlay_gaps(_: &SandboxSettings) -> Vec<String> {
    Vec::new()
}

pub fn mirror_gaps(_: &SandboxSettings) -> Result<Vec<String>, String> {
    if !Path::new(SEATBELT).exists() {
        return Err("Galley cannot confine commands on this system; run it in a Linux container".to_owned());
    }
    Ok(vec![
        "confinement by Seatbelt is untested; for code that you distrust, use Linux".to_owned(),
        "a process outlives its call if it leaves its process group or Galley is killed; Linux ends those too"
            .to_owned(),
    ])
}

#[cfg_attr(target_os = "linux", allow(dead_code))]
pub fn spawn_on_mirror(program: &Program, access: &Access, grants: &Grants) -> Result<Child> {
    spawn(program, Some((access, grants)))
}

/// Starts an unconfined command. These systems cannot mount the mirror at the project's path for it.
pub fn spawn_over_project(program: &Program, _mirror: &Path, root: &Path, users_tree: &Path) -> Result<Child> {
    crate::stage::file_ops::replace_with_link(users_tree, root)?;
    spawn(program, None)
}

#[allow(clippy::disallowed_methods, reason = "this starts a command on the stage, not a host program")]
fn spawn(program: &Program, confinement: Option<(&Access, &Grants)>) -> Result<Child> {
    let path = program.path()?;
    #[expect(clippy::disallowed_methods, reason = "the stage confines and supervises its own commands")]
    let mut command = Command::new(if confinement.is_some() { Path::new(SEATBELT) } else { &path });
    if let Some((access, grants)) = confinement {
        command.arg("-p").arg(profile(access, grants)).arg(&path);
    }
    command.args(program.arguments.iter().skip(1)).env_clear().envs(&program.variables).current_dir(&program.folder);
    let (output, output_end) = io::pipe()?;
    if !program.interactive {
        let stdout = program.stdout.as_deref().unwrap_or(&output_end).try_clone()?;
        command.stdin(program.input.try_clone()?).stdout(stdout).stderr(output_end);
        // SAFETY: `setsid` is one system call.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    }
    let pid = command.spawn().with_context(|| format!("cannot start {}", path.display()))?.id() as i32;
    let mut child = Child::new(Pid::from_raw(pid), (!program.interactive).then_some(output), move || {
        // This fails only if all of the processes have ended already.
        let _ = kill(Pid::from_raw(-pid), Signal::SIGKILL).or_else(|_| kill(Pid::from_raw(pid), Signal::SIGKILL));
    });
    if !program.interactive {
        child.may_leave_orphans();
    }
    Ok(child)
}

/// In Seatbelt's language, where the last rule that matches decides.
fn profile(access: &Access, grants: &Grants) -> String {
    let rule = |action: &str, paths: &[PathBuf]| -> String {
        let quoted = paths.iter().map(|path| path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""));
        quoted.map(|path| format!("({action} (subpath \"{path}\"))\n")).collect()
    };
    // Open and closed paths lie within one another, so the rule for the deepest path comes last.
    let kinds = [
        ("allow file-read-data", &grants.linked),
        ("allow file-read-data file-write*", &access.writable),
        ("deny file-read-data file-write*", &grants.closed),
    ];
    let mut files: Vec<(&str, &PathBuf)> =
        kinds.into_iter().flat_map(|(action, paths)| paths.iter().map(move |path| (action, path))).collect();
    files.sort_by_key(|(_, path)| path.iter().count());
    let files: String = files.into_iter().map(|(action, path)| rule(action, std::slice::from_ref(path))).collect();
    let ports = access.ports.iter().map(|port| format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n"));
    let network = "(allow network* (remote ip) (local ip))\n(allow network-outbound (literal \"/private/var/run/mDNSResponder\"))\n";
    [
        "(version 1)\n(allow default)\n(deny file-write* network* signal appleevent-send lsopen)\n",
        "(allow signal (target same-sandbox))\n(deny mach-lookup (global-name \"com.apple.SecurityServer\"))\n",
        &files,
        &rule("deny file-read-data", &["/dev".into()]),
        &rule("allow file-read-data file-write* network*", &grants.own),
        &rule("allow file-read-data file-write*", &DEVICES.map(PathBuf::from)),
        &rule("allow file-read-data file-write*", &["/dev/fd".into()]),
        &rule("allow network-outbound", &access.sockets),
        &ports.collect::<String>(),
        if access.network { network } else { "" },
    ]
    .concat()
}

pub fn processes() -> Vec<Usage> {
    let ps = HostCommand::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "rss=", "-o", "time="]);
    match ps.terminal(Terminal::Unused).time_limit(PS_TIME_LIMIT).run() {
        Ok(finished) => String::from_utf8_lossy(&finished.stdout).lines().filter_map(parse_usage).collect(),
        Err(failure) => {
            tracing::warn!("cannot measure a command against its limits: {failure}");
            Vec::new()
        }
    }
}

fn parse_usage(line: &str) -> Option<Usage> {
    let mut fields = line.split_whitespace();
    let pid = fields.next()?.parse().ok()?;
    let parent = fields.next()?.parse().ok()?;
    let resident_bytes = fields.next()?.parse::<u64>().ok()? << 10;
    let mut secs = 0.0;
    for part in fields.next()?.split(':') {
        secs = secs * 60.0 + part.parse::<f64>().ok()?;
    }
    Some(Usage { pid, parent, resident_bytes, cpu: Duration::try_from_secs_f64(secs).ok()? })
}

pub fn own_memory(process: &Usage) -> u64 {
    process.resident_bytes
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::stage::{StageRole, no_overlay};
    use crate::testing::Scratch;

    /// Seatbelt itself cannot be tried here; all the rest can.
    #[test]
    fn without_seatbelt_there_is_no_confinement_but_a_command_runs_and_is_measured() {
        let scratch = Scratch::with(&[]);
        let project = &scratch.project;
        let settings = SandboxSettings::default();
        assert!(no_overlay::check_support(project).is_err());
        assert!(no_overlay::open(project, StageRole::Agent, &project.root).is_err());
        assert!(overlay_gaps(&settings).is_empty() && mirror_gaps(&settings).is_err());

        let arguments = ["/bin/sh", "-c", "echo ran"].map(Into::into).into();
        let variables = Default::default();
        let input = std::fs::File::open("/dev/null").unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        let stdout = Some(writer.into());
        let program = Program { arguments, variables, folder: "/".into(), interactive: false, input, stdout };
        let _child = spawn_over_project(&program, &project.root, &project.root, &project.root.join("link")).unwrap();
        drop(program);
        let mut printed = String::new();
        reader.read_to_string(&mut printed).unwrap();
        assert_eq!(printed, "ran\n");
        assert!(processes().iter().any(|process| process.pid == std::process::id() as i32 && own_memory(process) > 0));
    }
}
