//! An HTTP/1 connection that is driven by whoever waits for its response, and has next to no buffer while it waits.
//!
//! `ureq-proto` knows the protocol. hyper's client would keep about 30 KB for each open stream, and pass each event
//! through a channel. `docs/cost.md` has the measurement.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult};

use super::body::{Body, whole};
use super::upload::{Upload, UploadError};

/// The most that one connection buffers, and so the largest head.
pub const BUFFER_BYTES: usize = 64 << 10;

/// `ureq-proto` refuses a longer line for a chunk's size, which only an extension makes.
const SHORT_SIZE_BYTES: usize = 20;

/// This much room is kept between reads, which is enough for an ordinary event.
const KEPT_BYTES: usize = 512;

thread_local! {
    /// On the stack, each of its pages would be touched for every read.
    static RECEIVED: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_BYTES / 2]);
}

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

pub(super) struct Connection(Box<dyn Socket>);

/// A connection with a request under way.
struct Transfer {
    connection: Connection,
    /// `None` once it is sent, or cannot be.
    upload: Option<Box<Upload>>,
    is_reusable: bool,
    /// The start of a head or of a chunk's size, or what came behind the head.
    unread: Vec<u8>,
    release: Box<dyn FnOnce(Connection) + Send>,
}

struct ResponseBody {
    /// `None` once it has ended.
    open: Option<(Transfer, Call<RecvBody>)>,
    has_tried_unread: bool,
}

impl Connection {
    pub fn new(socket: impl Socket + 'static) -> Self {
        Self(Box::new(socket))
    }

    /// `release` gets the connection if all of the response's body has been read. The error of a response that is not
    /// HTTP has the kind `InvalidData`.
    pub async fn send(
        self,
        request: Request<Body>,
        release: impl FnOnce(Self) + Send + 'static,
    ) -> io::Result<Response<Body>> {
        let (upload, mut call) = Upload::new(request)?;
        let (upload, release) = (Some(Box::new(upload)), Box::new(release));
        let mut transfer =
            Transfer { connection: self, upload, is_reusable: true, unread: Vec::new(), release };
        let head = poll_fn(|context| transfer.poll_head(&mut call, context)).await;
        // Half a head shows that the request has arrived, so it must not be sent again.
        let mut head =
            head.map_err(|error| if transfer.unread.is_empty() { error } else { invalid(error) })?;
        if head.headers().contains_key(TRANSFER_ENCODING) {
            head.headers_mut().remove(CONTENT_LENGTH);
        }
        let must_close = match call.proceed() {
            Some(RecvResponseResult::RecvBody(mut call)) => {
                call.stop_on_chunk_boundary(true);
                // It may have been given as a list of equal numbers.
                if let BodyMode::LengthDelimited(length) = call.body_mode() {
                    head.headers_mut().insert(CONTENT_LENGTH, length.into());
                }
                let body = ResponseBody { open: Some((transfer, call)), has_tried_unread: false };
                return Ok(head.map(|()| body.boxed_unsync()));
            }
            Some(RecvResponseResult::Redirect(call)) => call.must_close_connection(),
            Some(RecvResponseResult::Cleanup(call)) => call.must_close_connection(),
            None => true,
        };
        transfer.end(must_close);
        Ok(head.map(|()| whole(Bytes::new())))
    }

    /// Whether it is open, and its server has sent nothing unasked.
    pub fn is_ready(&mut self) -> bool {
        let context = &mut Context::from_waker(Waker::noop());
        Pin::new(&mut self.0).poll_read(context, &mut ReadBuf::new(&mut [0])).is_pending()
    }
}

impl Transfer {
    fn poll_head(
        &mut self,
        call: &mut Call<RecvResponse>,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<Response<()>>> {
        loop {
            if ready!(self.poll_receive(context))? == 0 {
                return Poll::Ready(Err(cut_short()));
            }
            // A head of 1xx is used up without a response.
            while let (used @ 1.., head) = call.try_response(&self.unread, false).map_err(invalid)? {
                self.unread.drain(..used);
                match head {
                    Some(head) if head.status() == StatusCode::SWITCHING_PROTOCOLS => {
                        return Poll::Ready(Err(invalid("it switched protocols unasked")));
                    }
                    Some(head) => return Poll::Ready(Ok(head)),
                    None => {}
                }
            }
        }
    }

    /// Goes on with the upload, and adds to `unread`. Returns how much it has added.
    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if let Some(upload) = &mut self.upload
            && let Poll::Ready(sent) = upload.poll_send(&mut self.connection.0, context)
        {
            (self.upload, self.is_reusable) = (None, sent.is_ok());
            match sent {
                Err(UploadError::Body(error)) => return Poll::Ready(Err(error)),
                Err(UploadError::Connection(error)) => {
                    tracing::debug!("cannot send a whole request: {error}")
                }
                Ok(()) => {}
            }
        }
        let room = (BUFFER_BYTES / 2).min(BUFFER_BYTES - self.unread.len());
        if room == 0 {
            return Poll::Ready(Err(invalid("the response's head is past the limit of 64 KiB")));
        }
        RECEIVED.with_borrow_mut(|buffer| {
            let mut received = ReadBuf::new(&mut buffer[..room]);
            ready!(Pin::new(&mut self.connection.0).poll_read(context, &mut received))?;
            self.unread.extend_from_slice(received.filled());
            Poll::Ready(Ok(received.filled().len()))
        })
    }

    /// The body's bytes among those that are unread.
    fn decode(&mut self, call: &mut Call<RecvBody>) -> io::Result<Bytes> {
        let (mut data, mut used, mut length) = (self.unread.clone(), 0, 0);
        while let (taken @ 1.., written) = read_piece(call, &self.unread[used..], &mut data[length..])? {
            (used, length) = (used + taken, length + written);
        }
        self.unread.drain(..used);
        self.unread.shrink_to(KEPT_BYTES);
        data.truncate(length);
        Ok(data.into())
    }

    fn end(self, must_close: bool) {
        if !must_close && self.is_reusable && self.upload.is_none() && self.unread.is_empty() {
            (self.release)(self.connection);
        }
    }
}

impl ResponseBody {
    /// The bytes may be empty.
    fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let Some((transfer, call)) = &mut self.open else { return Poll::Ready(Ok(Bytes::new())) };
        let ends_by_closing = matches!(call.body_mode(), BodyMode::CloseDelimited);
        if std::mem::replace(&mut self.has_tried_unread, true) && ready!(transfer.poll_receive(context))? == 0
        {
            self.open = None;
            return Poll::Ready(if ends_by_closing { Ok(Bytes::new()) } else { Err(cut_short()) });
        }
        let data = transfer.decode(call)?;
        if let Some((transfer, call)) = self.open.take_if(|(_, call)| !ends_by_closing && call.can_proceed())
        {
            transfer.end(match call.proceed() {
                Some(RecvBodyResult::Redirect(call)) => call.must_close_connection(),
                Some(RecvBodyResult::Cleanup(call)) => call.must_close_connection(),
                None => true,
            });
        }
        Poll::Ready(Ok(data))
    }
}

impl hyper::body::Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        while self.open.is_some() {
            let data = ready!(self.poll_data(context)).inspect_err(|_| self.open = None)?;
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.open.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.open.as_ref().map(|(_, call)| call.body_mode()) {
            Some(BodyMode::LengthDelimited(left)) => SizeHint::with_exact(left),
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(0),
        }
    }
}

/// Returns how much it has taken, and how much it has written.
fn read_piece(call: &mut Call<RecvBody>, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)> {
    let has_long_size = matches!(call.body_mode(), BodyMode::Chunked)
        && call.is_on_chunk_boundary()
        && !input.iter().take(SHORT_SIZE_BYTES).any(|byte| *byte == b'\r');
    if has_long_size && let Ok(httparse::Status::Complete((taken, size))) = httparse::parse_chunk_size(input)
    {
        call.read(format!("{size:x}\r\n").as_bytes(), output).map_err(invalid)?;
        return Ok((taken, 0));
    }
    call.read(input, output).map_err(invalid)
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed before the response was complete")
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;
    use crate::upstream::body::streamed;

    /// The response's body, and whether the connection is kept. It arrives in pieces of `piece_bytes`.
    async fn exchange(request: Body, response: &str, piece_bytes: usize) -> io::Result<(Bytes, bool)> {
        let ((near, far), (sender, kept)) = (duplex(piece_bytes), std::sync::mpsc::channel());
        let ((mut reader, mut writer), response) = (tokio::io::split(far), response.to_owned());
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        tokio::spawn(async move { writer.write_all(response.as_bytes()).await.and(writer.shutdown().await) });
        let request = Request::post("http://a/").body(request).unwrap();
        let response = Connection::new(near).send(request, move |_| _ = sender.send(())).await?;
        let (head, body) = response.into_parts();
        let body = body.collect().await?.to_bytes();
        // The agent gets this header, so a wrong one would cut its body.
        assert!(head.headers.get_all(CONTENT_LENGTH).iter().all(|stated| *stated == body.len().to_string()));
        Ok((body, kept.try_recv().is_ok()))
    }

    #[tokio::test]
    async fn a_body_is_the_same_in_any_framing_and_any_pieces() {
        for (response, is_kept) in [
            ("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello", true),
            ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello", true),
            (
                "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2;a\r\nhe\r\n3\r\nllo\r\n0\r\nx: y\r\n\r\n",
                true,
            ),
            (
                "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhe\r\n3;name=\"a value of some length\"\r\nllo\r\n0\r\n\r\n",
                true,
            ),
            ("HTTP/1.1 200 OK\r\ncontent-length: 5, 5\r\n\r\nhello", true),
            (
                "HTTP/1.1 200 OK\r\ncontent-length: 2\r\ntransfer-encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
                true,
            ),
            ("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 5\r\n\r\nhello", false),
            ("HTTP/1.0 200 OK\r\n\r\nhello", false),
        ] {
            for piece_bytes in [1, 7, 1000] {
                let (body, was_kept) = exchange(whole(""), response, piece_bytes).await.unwrap();
                assert_eq!(body, "hello", "{response}");
                // In small pieces, the response may overtake the request.
                assert!(was_kept == is_kept || (piece_bytes < 1000 && !was_kept), "{response}");
            }
        }
    }

    #[tokio::test]
    async fn a_broken_response_is_an_error() {
        let endless = format!("HTTP/1.1 200 OK\r\nx: {}\r\n\r\n", "y".repeat(BUFFER_BYTES));
        for (response, kind) in [
            ("", io::ErrorKind::UnexpectedEof),
            ("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhell", io::ErrorKind::UnexpectedEof),
            (
                "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhe\r\n",
                io::ErrorKind::UnexpectedEof,
            ),
            ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n", io::ErrorKind::InvalidData),
            ("SSH-2.0-OpenSSH\r\n", io::ErrorKind::InvalidData),
            ("HTTP/1.1 200 OK\r\ncontent-", io::ErrorKind::InvalidData),
            ("HTTP/1.1 101 Switching Protocols\r\n\r\n", io::ErrorKind::InvalidData),
            (&endless, io::ErrorKind::InvalidData),
        ] {
            assert_eq!(exchange(whole(""), response, 1000).await.unwrap_err().kind(), kind, "{response:.60}");
        }
    }

    #[tokio::test]
    async fn a_connection_with_anything_left_over_is_not_kept() {
        let response = "HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\n\r\nno";
        let unfinished = exchange(streamed(stream::pending().boxed()), response, 1000).await;
        assert_eq!(unfinished.unwrap(), ("no".into(), false));
        assert_eq!(
            exchange(whole(""), &format!("{response}more"), 1000).await.unwrap(),
            ("no".into(), false)
        );
    }
}
