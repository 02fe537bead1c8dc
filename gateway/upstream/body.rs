//! Bodies as streams of chunks, and back.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyDataStream, BodyExt, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use tokio::time::{Instant, Sleep, sleep};

use crate::wake::WakeFilter;

/// Chunks that are at hand together are joined up to this size, so that a burst of events is handled at once.
const JOINED_BYTES: usize = 16 << 10;
/// A chunk of this size is worth handling alone.
const LARGE_CHUNK_BYTES: usize = 4 << 10;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// A request's body. Only a whole one can be signed, or sent again.
pub(super) enum Payload {
    Whole(Bytes),
    Streamed(Body),
}

impl Payload {
    /// Reads `body` if it says that it has at most `whole_bytes`.
    pub async fn new(body: Body, whole_bytes: u64) -> io::Result<Self> {
        Ok(match body.size_hint().exact() {
            Some(length) if length <= whole_bytes => Self::Whole(body.collect().await?.to_bytes()),
            _ => Self::Streamed(body),
        })
    }

    pub fn into_body(self) -> Body {
        match self {
            Self::Whole(bytes) => whole(bytes),
            Self::Streamed(body) => body,
        }
    }
}

/// A body's bytes. It fails when nothing has come for `timeout`.
pub fn chunks(body: Body, timeout: Duration) -> Chunks {
    let timer = IdleTimer { timeout, waiting_since: None, sleep: None, filter: WakeFilter::default() };
    JoinedChunks { body: Some(body.into_data_stream()), error: None, timer }.boxed()
}

/// The whole body, or `None` if it is longer than `limit`.
pub async fn read_to_end(body: &mut Chunks, limit: usize) -> io::Result<Option<Bytes>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.try_next().await? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes.into()))
}

pub fn boxed(body: Incoming) -> Body {
    body.map_err(io::Error::other).boxed_unsync()
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(io::Error::other).boxed_unsync()
}

pub fn streamed(chunks: Chunks) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}

struct JoinedChunks {
    /// `None` once it has ended.
    body: Option<BodyDataStream<Body>>,
    /// It came behind bytes that had to go first.
    error: Option<io::Error>,
    timer: IdleTimer,
}

impl JoinedChunks {
    fn take_ready(&mut self, context: &mut Context<'_>) -> Bytes {
        let mut joined = Vec::new();
        while let Some(body) = self.body.as_mut().filter(|_| joined.len() < JOINED_BYTES) {
            match body.poll_next_unpin(context) {
                Poll::Ready(Some(Ok(chunk))) if joined.is_empty() && chunk.len() >= LARGE_CHUNK_BYTES => {
                    return chunk;
                }
                // This copies only what shares a connection's buffer.
                Poll::Ready(Some(Ok(chunk))) if joined.is_empty() => joined = chunk.into(),
                Poll::Ready(Some(Ok(chunk))) => joined.extend_from_slice(&chunk),
                Poll::Ready(end) => (self.body, self.error) = (None, end.and_then(Result::err)),
                Poll::Pending => break,
            }
        }
        joined.into()
    }
}

impl Stream for JoinedChunks {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let chunk = self.take_ready(context);
        if !chunk.is_empty() {
            self.timer.waiting_since = None;
            return Poll::Ready(Some(Ok(chunk)));
        }
        if self.body.is_none() {
            return Poll::Ready(self.error.take().map(Err));
        }
        ready!(self.timer.poll_expired(context));
        self.body = None;
        let silence = format!("nothing came for {}", humantime::format_duration(self.timer.timeout));
        Poll::Ready(Some(Err(io::Error::new(io::ErrorKind::TimedOut, silence))))
    }
}

/// Only the time that is spent waiting counts. The runtime's timer is moved when it fires, and not for each chunk.
struct IdleTimer {
    timeout: Duration,
    waiting_since: Option<Instant>,
    sleep: Option<Pin<Box<Sleep>>>,
    filter: WakeFilter,
}

impl IdleTimer {
    fn poll_expired(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let waiting_since = *self.waiting_since.get_or_insert_with(Instant::now);
        let timer = self.sleep.get_or_insert_with(|| Box::pin(sleep(self.timeout)));
        loop {
            ready!(self.filter.poll(context, |context| timer.as_mut().poll(context)));
            match self.timeout.saturating_sub(waiting_since.elapsed()) {
                Duration::ZERO => return Poll::Ready(()),
                left => timer.set(sleep(left)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;

    use super::*;

    fn body_of(parts: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Chunks {
        chunks(streamed(parts.boxed()), Duration::from_millis(1))
    }

    #[tokio::test]
    async fn chunks_at_hand_are_joined_and_come_before_the_error_behind_them() -> io::Result<()> {
        let mut body = body_of(stream::iter([Ok("a".into()), Ok("b".into()), Err(io::Error::other("cut"))]));
        assert_eq!(body.try_next().await?, Some("ab".into()));
        assert!(body.try_next().await.is_err());
        assert_eq!(body.try_next().await?, None);
        Ok(())
    }

    #[tokio::test]
    async fn joining_is_bounded() -> io::Result<()> {
        let mut body = body_of(stream::repeat_with(|| Ok("a".into())));
        assert_eq!(body.try_next().await?.map(|chunk| chunk.len()), Some(JOINED_BYTES));
        Ok(())
    }

    #[tokio::test]
    async fn a_silent_body_times_out() -> io::Result<()> {
        let mut body = body_of(stream::iter([Ok("a".into())]).chain(stream::pending()));
        assert_eq!(body.try_next().await?, Some("a".into()));
        assert!(body.try_next().await.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut));
        Ok(())
    }
}
