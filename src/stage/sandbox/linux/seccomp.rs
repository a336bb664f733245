//! The system calls that a confined command is refused, where neither a namespace nor Landlock would refuse them.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::c_int;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule, TargetArch,
};

/// The kinds of socket that a command can open.
#[derive(Clone, Copy)]
pub struct Sockets {
    pub unix: bool,
    pub internet: Internet,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Internet {
    None,
    /// Landlock then picks the ports.
    TcpOnly,
    All,
}

/// x86-64 has a second set of numbers for the same calls, with this bit set.
const X32: u32 = 0x4000_0000;

fn architecture() -> Option<TargetArch> {
    std::env::consts::ARCH.try_into().ok()
}

pub fn is_available() -> bool {
    // SAFETY: the call takes no pointer.
    architecture().is_some() && unsafe { libc::prctl(libc::PR_GET_SECCOMP) } >= 0
}

/// A rule that holds when all of its tests, each of one argument, do.
fn when(tests: &[(u8, SeccompCmpOp, c_int)]) -> Result<SeccompRule> {
    let conditions = tests.iter().map(|(argument, test, value)| {
        SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, test.clone(), u64::from(*value as u32))
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
}

pub fn filter(sockets: Sockets) -> Result<Option<BpfProgram>> {
    let Some(architecture) = architecture().filter(|_| is_available()) else { return Ok(None) };
    // io_uring opens sockets unseen by this filter, and the kernel's key rings hold the user's credentials.
    let always = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_bpf];
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = always.map(|call| (call, Vec::new())).into();
    refused.insert(
        libc::SYS_ioctl,
        vec![when(&[(1, Eq, libc::TIOCSTI as c_int)])?, when(&[(1, Eq, libc::TIOCLINUX as c_int)])?],
    );
    // A limit set on another process can kill it.
    let sets_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?;
    let of_another = SeccompCondition::new(0, SeccompCmpArgLen::Dword, Ne, 0)?;
    refused.insert(libc::SYS_prlimit64, vec![SeccompRule::new(vec![of_another, sets_limit])?]);

    let internet = [libc::AF_INET, libc::AF_INET6];
    let families = [libc::AF_NETLINK].into_iter().chain(sockets.unix.then_some(libc::AF_UNIX));
    let families = families.chain(internet.into_iter().filter(|_| sockets.internet != Internet::None));
    let mut opening = vec![when(&families.map(|family| (0, Ne, family)).collect::<Vec<_>>())?];
    let is_kind = |kind| (1, MaskedEq(0xf), kind);
    if sockets.internet == Internet::TcpOnly {
        for family in internet {
            opening.push(when(&[(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
            for kind in (0..16).filter(|kind| *kind != libc::SOCK_STREAM) {
                opening.push(when(&[(0, Eq, family), is_kind(kind)])?);
            }
        }
        // Fast Open connects without the call that Landlock checks.
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            refused.insert(call, vec![when(&[(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)])?]);
        }
    }
    refused.insert(libc::SYS_socket, opening);
    if !sockets.unix {
        // One of a pair of datagram sockets can still send to any address.
        refused
            .insert(libc::SYS_socketpair, vec![when(&[is_kind(libc::SOCK_DGRAM)])?, when(&[is_kind(libc::SOCK_RAW)])?]);
    }
    let denial = SeccompAction::Errno(libc::EPERM as u32);
    let program: BpfProgram = SeccompFilter::new(refused, SeccompAction::Allow, denial, architecture)?.try_into()?;
    let instruction = |code: u32, k, jf| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    let without_x32 = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ];
    Ok(Some(without_x32.into_iter().chain(program).collect()))
}
