//! Passes open descriptors from a starting command to Galley, over a Unix socket.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

/// Allocates nothing, so a keeper can call it.
pub fn send(channel: BorrowedFd<'_>, descriptor: BorrowedFd<'_>) -> rustix::io::Result<()> {
    let descriptors = [descriptor];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(channel, &[IoSlice::new(&[0])], &mut message, SendFlags::DONTWAIT).map(drop)
}

/// The next descriptor that has been sent. It does not wait for one.
pub fn receive(channel: &UnixStream) -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    net::recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut message, flags).ok()?;
    let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = message.drain().next() else { return None };
    descriptors.next()
}
