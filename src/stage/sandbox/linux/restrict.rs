//! Confines a process with Landlock and seccomp, and says what this kernel leaves open.
//!
//! On the mirror they are all the confinement there is. On the overlay they close what namespaces leave open.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use seccompiler::BpfProgram;

use super::mount_steps::c_path;
use super::notify::Supervisor;
use super::seccomp::{self, Internet, Sockets};
use crate::config::{Net, SandboxSettings};
use crate::repo::Project;
use crate::stage::home::Entry;
use crate::stage::sandbox::access::{Access, DEVICES, Grants, SHARED_MEMORY, around};
use crate::stage::unavailable::unavailable;

/// The versions of Landlock that first control each of these.
const MOVES: i32 = 2;
const TRUNCATION: i32 = 3;
const TCP_PORTS: i32 = 4;
const SIGNALS_AND_ABSTRACT_SOCKETS: i32 = 6;
const SOCKET_FILES: i32 = 9;

#[cfg(test)]
thread_local! {
    /// Lets a test see what an older kernel would do.
    pub static NEWEST_LANDLOCK: std::cell::Cell<i32> = const { std::cell::Cell::new(i32::MAX) };
}

/// Zero if the kernel has none.
fn landlock_version() -> i32 {
    // SAFETY: with this flag the call reads no memory, and only gives the version.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) } as i32;
    #[cfg(test)]
    let version = version.min(NEWEST_LANDLOCK.get());
    version.clamp(0, SOCKET_FILES)
}

fn gaps_that_apply<const N: usize>(gaps: [(bool, &str); N]) -> Vec<String> {
    gaps.into_iter().filter(|(holds, _)| *holds).map(|(_, gap)| gap.to_owned()).collect()
}

pub fn overlay_gaps(sandbox: &SandboxSettings) -> Vec<String> {
    let version = landlock_version();
    gaps_that_apply([
        (
            version < SOCKET_FILES,
            "Unix sockets are hidden one by one, so a command can reach one that is opened while it runs or from another container; a kernel with Landlock 9 closes them all",
        ),
        (version < MOVES, "a command can write to your named pipes; use Linux 5.19 with Landlock"),
        (
            version < SIGNALS_AND_ABSTRACT_SOCKETS && sandbox.net == Net::Full,
            "with the network on, a command can reach the host's abstract Unix sockets; use --net off, or Linux 6.12 with Landlock",
        ),
        (
            !seccomp::is_available(),
            "without seccomp, a command can read the kernel's key rings and open sockets to a hypervisor; use a kernel that has it",
        ),
    ])
}

pub fn mirror_gaps(sandbox: &SandboxSettings) -> Result<Vec<String>, String> {
    let version = landlock_version();
    if version == 0 || !seccomp::is_available() {
        return Err("commands cannot be confined without Landlock and seccomp; use Linux 5.13 or later with landlock in its lsm= list, and allow it in the container's profile".to_owned());
    }
    let has_ports = !sandbox.ports.is_empty() && sandbox.net == Net::Off;
    Ok(gaps_that_apply([
        (version < MOVES, "a command cannot rename a file into another folder, which some builds need; use Linux 5.19"),
        (version < TRUNCATION, "a command can truncate your files; use Linux 6.2 or the overlay stage"),
        (
            version < SIGNALS_AND_ABSTRACT_SOCKETS,
            "a command can signal your other processes, and outlive its call by killing the one that watches it; use Linux 6.12 or the overlay stage",
        ),
        (has_ports && version < TCP_PORTS, "sandbox.ports stay closed; use Linux 6.7 or the overlay stage"),
        (
            has_ports && version >= TCP_PORTS,
            "sandbox.ports are open towards every host, not only this one, and a command can listen on a port that the kernel picks; the overlay stage closes both",
        ),
        (
            !sandbox.sockets.is_empty() && version < SOCKET_FILES,
            "sandbox.sockets opens every Unix socket, not only those listed; use a kernel with Landlock 9, or the overlay stage",
        ),
    ]))
}

/// The host's socket files, if Landlock cannot close them. A read-only mount does not stop a connection.
pub fn sockets_to_mask(access: &Access) -> Vec<PathBuf> {
    if landlock_version() >= SOCKET_FILES {
        return Vec::new();
    }
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let bound = table.lines().filter_map(|line| line.find(" /").map(|start| &line[start + 1..]));
    // A container is often given this one from outside.
    let names: std::collections::BTreeSet<&str> = bound.chain(["/run/docker.sock"]).collect();
    let mut sockets: Vec<PathBuf> = names.into_iter().filter_map(|name| fs::canonicalize(name).ok()).collect();
    sockets.retain(|socket| {
        socket.metadata().is_ok_and(|found| found.file_type().is_socket())
            && !access.sockets.iter().any(|open| socket.starts_with(open))
    });
    sockets
}

pub struct Restriction {
    ruleset: Option<OwnedFd>,
    filter: Option<BpfProgram>,
    /// Where files can be opened for writing. Their rules are added last, since mounts change what these paths lead to.
    mounted: Vec<CString>,
    supervisor: Option<Supervisor>,
}

impl Restriction {
    pub fn for_overlay(access: &Access, project: &Project) -> Result<Self> {
        let version = landlock_version();
        let filter = seccomp::filter(Sockets { unix: true, internet: Internet::All })?;
        if version < MOVES {
            return Ok(Self { ruleset: None, filter, mounted: Vec::new(), supervisor: None });
        }
        // A read-only mount does not stop a write to a named pipe. Any rule on files forbids moves between folders,
        // unless they are granted.
        let mut ruleset = Ruleset::default().handle_access(AccessFs::WriteFile | AccessFs::Refer)?;
        if version >= SOCKET_FILES {
            ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?;
        }
        if version >= SIGNALS_AND_ABSTRACT_SOCKETS {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
        let mut ruleset = ruleset.create()?;
        grant(&mut ruleset, ["/"], AccessFs::Refer.into())?;
        if version >= SOCKET_FILES {
            grant(&mut ruleset, &access.sockets, AccessFs::ResolveUnix.into())?;
        }
        let caches = access.home.entries().filter(|(_, entry)| matches!(entry, Entry::Scratch | Entry::Cache(_)));
        let mut mounted: Vec<PathBuf> = vec![project.root.clone(), "/tmp".into(), "/dev".into()];
        mounted.extend(project.git.as_ref().map(|git| git.common_folder()));
        mounted.extend(caches.map(|(path, _)| path.to_owned()).chain(access.writable.iter().cloned()));
        Ok(Self {
            ruleset: ruleset.into(),
            filter,
            supervisor: None,
            mounted: mounted.iter().map(c_path).collect::<Result<_, _>>()?,
        })
    }

    pub fn for_mirror(access: &Access, grants: &Grants) -> Result<Self> {
        let version = landlock_version();
        let internet = if access.network {
            Internet::All
        } else if version >= TCP_PORTS && !access.ports.is_empty() {
            Internet::TcpOnly
        } else {
            Internet::None
        };
        let all = AccessFs::from_all(ABI::from(version));
        let mut ruleset = Ruleset::default().handle_access(all)?;
        if version >= SIGNALS_AND_ABSTRACT_SOCKETS {
            ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
        }
        if internet == Internet::TcpOnly {
            ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
        }
        let mut ruleset = ruleset.create()?;
        for port in access.ports.iter().filter(|_| internet == Internet::TcpOnly) {
            (&mut ruleset).add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
        }

        // Landlock only grants, so a path is closed by granting all that lies around it.
        let closed: Vec<PathBuf> = grants.closed.iter().cloned().chain(["/dev".into()]).collect();
        let open_in = |tops: &[PathBuf]| tops.iter().flat_map(|top| around(top, &closed)).collect::<Vec<_>>();
        let read = AccessFs::ReadFile | AccessFs::Execute | AccessFs::ReadDir;
        let write = all & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::ResolveUnix);
        // A folder stays listable if only files in it are closed. The right passes down, so the folders above a closed one lose it.
        let closed_folders: Vec<PathBuf> = grants.closed.iter().filter(|path| path.is_dir()).cloned().collect();
        let listable = around("/".as_ref(), &closed_folders).into_iter().chain(grants.listable.iter().cloned());
        let listable = listable.chain(grants.linked.iter().chain(&access.writable).cloned());
        grant(&mut ruleset, listable.filter(|path| path.is_dir() && !path.is_symlink()), AccessFs::ReadDir.into())?;
        grant(&mut ruleset, open_in(&["/".into()]), read)?;
        grant(&mut ruleset, open_in(&grants.linked), read)?;
        let writable = [open_in(&access.writable), grants.own.clone()].concat();
        grant(&mut ruleset, &writable, write)?;
        grant(&mut ruleset, DEVICES, write)?;
        // Semaphores, as in Python's multiprocessing, are files in shared memory. But a right to write there would pass
        // down to the user's own tree, if that lies in it.
        if grants.closed.iter().any(|path| path.starts_with(SHARED_MEMORY)) {
            grant(&mut ruleset, around(SHARED_MEMORY.as_ref(), &grants.closed), read)?;
        } else {
            grant(&mut ruleset, [SHARED_MEMORY], write)?;
        }
        if version >= SOCKET_FILES {
            grant(&mut ruleset, &access.sockets, AccessFs::ResolveUnix.into())?;
        }
        let unix = version >= SOCKET_FILES || !access.sockets.is_empty();
        let filter = seccomp::filter(Sockets { unix, internet })?;
        let Some((ruleset, filter)) = Option::from(ruleset).zip(filter) else {
            bail!(unavailable("the kernel no longer offers Landlock and seccomp; start Galley again"));
        };
        Ok(Self {
            ruleset: Some(ruleset),
            filter: Some(filter),
            mounted: Vec::new(),
            supervisor: Some(Supervisor::for_mirror(&writable, access.lookups.clone())),
        })
    }

    pub fn supervisor(&self) -> Option<&Supervisor> {
        self.supervisor.as_ref()
    }

    /// Confines the calling process for good, with system calls only. If it fails, errno says why.
    /// The caller must then install the `supervisor`.
    pub fn enforce(&self) -> bool {
        if let Some(ruleset) = &self.ruleset {
            for path in &self.mounted {
                allow_writing(ruleset, path);
            }
        }
        // SAFETY: the descriptor is open, and the call takes no pointer.
        let restrict =
            |ruleset: &OwnedFd| unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) == 0 };
        self.ruleset.as_ref().is_none_or(restrict)
            && self.filter.as_ref().is_none_or(|filter| seccompiler::apply_filter(filter).is_ok())
    }
}

/// With system calls only. If it fails, writes to that path are refused.
fn allow_writing(ruleset: &OwnedFd, path: &CString) {
    const PATH_BENEATH: libc::c_int = 1;
    /// The kernel's `landlock_path_beneath_attr`: the rights, then the descriptor.
    #[repr(C, packed)]
    struct Rule(u64, libc::c_int);
    // SAFETY: the string and the rule outlive the calls that read them.
    unsafe {
        let opened = libc::open(path.as_ptr(), libc::O_PATH | libc::O_CLOEXEC);
        if opened >= 0 {
            let rule = Rule(AccessFs::WriteFile as u64, opened);
            libc::syscall(libc::SYS_landlock_add_rule, ruleset.as_raw_fd(), PATH_BENEATH, &raw const rule, 0);
            libc::close(opened);
        }
    }
}

/// Skips paths that have gone. The library leaves out the rights that only folders have where a path is a file.
fn grant(
    ruleset: &mut RulesetCreated,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    rights: BitFlags<AccessFs>,
) -> Result<()> {
    for path in paths {
        if let Ok(file) = File::options().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(&path) {
            ruleset.add_rule(PathBeneath::new(file, rights)).with_context(|| {
                format!("cannot open {} to the command; add it to sandbox.hidden", path.as_ref().display())
            })?;
        }
    }
    Ok(())
}
