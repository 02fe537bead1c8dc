//! Keeping a connection's buffer small.
//!
//! hyper doubles its read buffer whenever a read fills it, and keeps that memory until the connection ends. After one
//! large request, that would be most of what an open stream costs beside its body.

use std::cell::Cell;
use std::io::{self, Cursor, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

/// Just short of filling hyper's first buffer.
const PIECE_BYTES: usize = (8 << 10) - 1;
const READ_AHEAD_BYTES: usize = 64 << 10;
/// An event and its framing are copied together up to this size, since `send` costs the kernel less than `writev`.
const JOINED_BYTES: usize = 512;

thread_local! {
    /// It lets a large body be read in few system calls. One connection at a time borrows it.
    static READ_AHEAD: Cell<Option<Vec<u8>>> = const { Cell::new(Some(Vec::new())) };
}

pub(super) struct SmallReads<S> {
    stream: S,
    /// Never empty.
    read_ahead: Option<ReadAhead>,
    /// The last read got all that it asked for.
    expects_more: bool,
}

/// The thread's buffer, which goes back when this is dropped.
struct ReadAhead(Cursor<Vec<u8>>);

impl<S> SmallReads<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, read_ahead: None, expects_more: false }
    }
}

impl ReadAhead {
    fn borrow() -> Option<Self> {
        let mut buffer = READ_AHEAD.take()?;
        buffer.clear();
        buffer.reserve_exact(READ_AHEAD_BYTES);
        Some(Self(Cursor::new(buffer)))
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        // The thread may be ending.
        READ_AHEAD.try_with(|place| place.set(Some(std::mem::take(self.0.get_mut())))).ok();
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for SmallReads<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, read_ahead, expects_more } = self.get_mut();
        let (stream, room) = (Pin::new(stream), buffer.remaining().min(PIECE_BYTES));
        let mut ahead = if let Some(ahead) = read_ahead.take() {
            ahead
        } else if std::mem::take(expects_more)
            && let Some(mut ahead) = ReadAhead::borrow()
        {
            *expects_more = ready!(poll_read_buf(stream, context, ahead.0.get_mut()))? == READ_AHEAD_BYTES;
            ahead
        } else {
            *expects_more = ready!(poll_read_buf(stream, context, &mut buffer.limit(room)))? == room;
            return Poll::Ready(Ok(()));
        };
        buffer.put(Buf::take(&mut ahead.0, room));
        *read_ahead = ahead.0.has_remaining().then_some(ahead);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for SmallReads<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length: usize = slices.iter().map(|slice| slice.len()).sum();
        if length > JOINED_BYTES {
            return Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        }
        let mut joined = [0; JOINED_BYTES];
        let mut room = &mut joined[..];
        slices.iter().for_each(|slice| room.put_slice(slice));
        Pin::new(&mut self.stream).poll_write(context, &joined[..length])
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn every_byte_comes_in_order_and_in_small_pieces() -> io::Result<()> {
        for length in [0, 1, PIECE_BYTES, PIECE_BYTES + READ_AHEAD_BYTES, 200_000] {
            let sent: Vec<u8> = (0..=250).cycle().take(length).collect();
            let (mut stream, mut read) = (SmallReads::new(&*sent), Vec::with_capacity(length + 1));
            while let piece @ 1.. = stream.read_buf(&mut read).await? {
                assert!(piece <= PIECE_BYTES);
            }
            assert_eq!(read, sent);
        }
        Ok(())
    }
}
