//! Bodies as streams of chunks, and back.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyDataStream, BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::time::{Instant, Sleep, sleep};

/// Chunks that are at hand together are joined up to this size, so that a burst of events costs one write.
const JOINED_BYTES: usize = 16 << 10;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

struct Patient {
    /// `None` once it has ended.
    body: Option<BodyDataStream<Body>>,
    /// It came behind bytes that had to go first.
    error: Option<io::Error>,
    patience: Duration,
    /// One timer that is moved costs less than one for each chunk.
    deadline: Pin<Box<Sleep>>,
    is_waiting: bool,
}

/// A body's bytes. It fails when nothing has come for `patience`.
pub fn chunks(body: Body, patience: Duration) -> Chunks {
    let (body, deadline) = (Some(body.into_data_stream()), Box::pin(sleep(patience)));
    Patient { body, error: None, patience, deadline, is_waiting: true }.boxed()
}

impl Stream for Patient {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut joined = Bytes::new();
        while let Some(body) = self.body.as_mut().filter(|_| joined.len() < JOINED_BYTES) {
            match body.poll_next_unpin(context) {
                Poll::Ready(Some(Ok(chunk))) if joined.is_empty() => joined = chunk,
                Poll::Ready(Some(Ok(chunk))) => {
                    let mut both = BytesMut::from(joined);
                    both.extend_from_slice(&chunk);
                    joined = both.freeze();
                }
                Poll::Ready(end) => (self.body, self.error) = (None, end.and_then(Result::err)),
                Poll::Pending => break,
            }
        }
        if !joined.is_empty() {
            self.is_waiting = false;
            return Poll::Ready(Some(Ok(joined)));
        }
        if self.body.is_none() {
            return Poll::Ready(self.error.take().map(Err));
        }
        if !std::mem::replace(&mut self.is_waiting, true)
            && let Some(deadline) = Instant::now().checked_add(self.patience)
        {
            self.deadline.as_mut().reset(deadline);
        }
        ready!(self.deadline.as_mut().poll(context));
        self.body = None;
        let silence = format!("nothing came for {}", humantime::format_duration(self.patience));
        Poll::Ready(Some(Err(io::Error::new(io::ErrorKind::TimedOut, silence))))
    }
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
