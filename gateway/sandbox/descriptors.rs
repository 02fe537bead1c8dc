//! Handing a socket from the inside of a sandbox to the outside. It stays in the network in which it was made.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use tokio::io::Interest;
use tokio::net::UnixStream;

/// Sends one byte, with the socket if there is one.
#[cfg(target_os = "linux")]
pub(super) fn send(link: &std::os::unix::net::UnixStream, socket: Option<OwnedFd>) -> io::Result<()> {
    use std::os::fd::AsFd;

    use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

    let descriptors: Vec<_> = socket.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    Ok(sendmsg(link, &[io::IoSlice::new(&[0])], &mut rights, SendFlags::empty()).map(drop)?)
}

/// `None` if the byte came without one, or the sandbox has ended.
pub(super) async fn receive(link: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        recvmsg(link, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::empty())?;
        Ok(rights.drain().find_map(|message| {
            if let RecvAncillaryMessage::ScmRights(mut own) = message { own.next() } else { None }
        }))
    };
    let socket = link.async_io(Interest::READABLE, receive).await?;
    // No program that `run` starts later may inherit it.
    socket.iter().try_for_each(|socket| rustix::io::fcntl_setfd(socket, rustix::io::FdFlags::CLOEXEC))?;
    Ok(socket)
}
