//! The loopback of a command's private network, and the ports in it that lead to the host's.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use libc::c_char;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::descriptors;

fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// In the keeper: listens on each port, and hands the sockets to Galley, which is in the host's network.
pub fn listen(ports: &[u16], channel: BorrowedFd<'_>) -> rustix::io::Result<()> {
    let hand_over = |family, address: &SocketAddr| {
        let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
        net::bind(&socket, address)?;
        net::listen(&socket, 128)?;
        descriptors::send(channel, socket.as_fd())
    };
    for [v4, v6] in ports.iter().copied().map(loopback) {
        match hand_over(AddressFamily::INET, &v4) {
            // The port is listed twice.
            Ok(()) | Err(rustix::io::Errno::ADDRINUSE) => {}
            Err(error) => return Err(error),
        }
        // The kernel may have no IPv6.
        let _ = hand_over(AddressFamily::INET6, &v6);
    }
    Ok(())
}

/// Relays connections to the sockets that the keeper has handed over, until the guard is dropped.
pub fn forward(channel: &UnixStream) -> io::Result<DropGuard> {
    let listeners: Vec<std::net::TcpListener> =
        std::iter::from_fn(|| descriptors::receive(channel)).map(Into::into).collect();
    let ended = CancellationToken::new();
    let guard = ended.clone().drop_guard();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    for listener in listeners {
        runtime.spawn(async {
            if let Err(error) = relay(listener).await {
                tracing::warn!("a port in sandbox.ports is no longer forwarded: {error}");
            }
        });
    }
    std::thread::Builder::new().name("stage-ports".to_owned()).spawn(move || runtime.block_on(ended.cancelled()))?;
    Ok(guard)
}

async fn relay(listener: std::net::TcpListener) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let host = loopback(listener.local_addr()?.port());
    loop {
        let (mut from_command, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut to_host = TcpStream::connect(&host[..]).await?;
            from_command.set_nodelay(true).and(to_host.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut from_command, &mut to_host).await
        });
    }
}

/// A new network namespace has only a loopback device, which is down. Tests may want their own server on it.
pub fn raise_loopback() {
    // SAFETY: an all-zero `ifreq` is valid, and the call reads only its name and flags.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as libc::c_short;
        let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
        libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &raw const request);
        libc::close(socket);
    }
}
