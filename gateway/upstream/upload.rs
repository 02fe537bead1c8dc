//! Writing a request on an HTTP/1 connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Uri, Version};
use hyper::body::Body as _;
use tokio::io::AsyncWrite;
use tokio_util::io::poll_write_buf;
use ureq_proto::client::state::RecvResponse;
use ureq_proto::client::{Call, SendRequestResult};

use super::body::Body;

/// What is left to send of a request.
pub(super) struct Upload {
    /// A head or a chunk's size, and the data behind it.
    unsent: Chain<Bytes, Bytes>,
    /// `None` once it has ended.
    body: Option<Body>,
    framing: Framing,
}

enum Framing {
    /// The bytes that the body still owes.
    Length(u64),
    Chunked {
        has_begun: bool,
    },
}

/// Only a broken connection may still have a response waiting.
pub(super) enum UploadError {
    Body(io::Error),
    Connection(io::Error),
}

impl Upload {
    /// It comes with the reader of its response, since a server may answer before it has had the whole request.
    pub fn new(request: Request<Body>) -> io::Result<(Self, Call<RecvResponse>)> {
        let (mut head, body) = request.into_parts();
        let stated = head.headers.remove(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        let length = body.size_hint().exact().or(stated).or(body.is_end_stream().then_some(0));
        head.headers.remove(TRANSFER_ENCODING);
        match length {
            Some(0)
                if stated.is_none() && ![Method::POST, Method::PUT, Method::PATCH].contains(&head.method) =>
            {
                None
            }
            Some(length) => head.headers.insert(CONTENT_LENGTH, length.into()),
            None => head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        let (head, call) = write_head(in_origin_form(head), length).map_err(io::Error::other)?;
        let framing = length.map_or(Framing::Chunked { has_begun: false }, Framing::Length);
        Ok((Self { unsent: head.chain(Bytes::new()), body: Some(body), framing }, call))
    }

    pub fn poll_send(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<Result<(), UploadError>> {
        loop {
            // So a head shares its packet with the start of the body.
            let next = self.poll_body(context).map_err(UploadError::Body)?;
            if self.unsent.has_remaining() {
                let written = ready!(poll_write_buf(Pin::new(&mut *stream), context, &mut self.unsent));
                if written.map_err(UploadError::Connection)? == 0 {
                    return Poll::Ready(Err(UploadError::Connection(io::ErrorKind::WriteZero.into())));
                }
            } else if next.is_pending() || self.body.is_none() {
                ready!(Pin::new(stream).poll_flush(context)).map_err(UploadError::Connection)?;
                return next.map(Ok);
            }
        }
    }

    /// Takes more of the body, unless some is waiting to be sent.
    fn poll_body(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(body) = self.body.as_mut().filter(|_| self.unsent.last_ref().is_empty()) else {
            return Poll::Ready(Ok(()));
        };
        let data = match ready!(Pin::new(body).poll_frame(context)).transpose()? {
            Some(frame) => match frame.into_data() {
                Ok(data) if !data.is_empty() => data,
                _ => return Poll::Ready(Ok(())),
            },
            None => {
                self.body = None;
                Bytes::new()
            }
        };
        match &mut self.framing {
            Framing::Length(left) => {
                *left = (left.checked_sub(data.len() as u64))
                    .filter(|left| *left == 0 || !data.is_empty())
                    .ok_or_else(|| {
                    io::Error::other("the request's body does not have its stated length")
                })?;
            }
            Framing::Chunked { has_begun } => {
                let before = if std::mem::replace(has_begun, true) { "\r\n" } else { "" };
                let after = if data.is_empty() { "\r\n" } else { "" };
                let size = format!("{before}{:x}\r\n{after}", data.len());
                *self.unsent.first_mut() = [self.unsent.first_ref(), size.as_bytes()].concat().into();
            }
        }
        *self.unsent.last_mut() = data;
        Poll::Ready(Ok(()))
    }
}

fn write_head(
    mut head: Parts,
    length: Option<u64>,
) -> Result<(Bytes, Call<RecvResponse>), ureq_proto::Error> {
    let fields: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    let mut bytes = vec![0; head.method.as_str().len() + target + fields + 32];
    // `ureq-proto` would refuse a badly pasted key, which is for the provider to do.
    let keys: Vec<_> = head.headers.get_all(AUTHORIZATION).iter().cloned().collect();
    head.headers.remove(AUTHORIZATION);
    let mut call = Call::new(Request::from_parts(head, ()))?;
    call.allow_non_standard_methods(true);
    call.force_send_body();
    let mut call = call.proceed();
    let written = call.write(&mut bytes)?;
    bytes.truncate(written.saturating_sub("\r\n".len()));
    keys.iter().for_each(|key| bytes.extend([b"authorization: ", key.as_bytes(), b"\r\n"].concat()));
    bytes.extend(b"\r\n");
    let call = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        // The body goes out without being copied through it.
        Some(SendRequestResult::SendBody(mut call)) => {
            match length {
                Some(length) => call.consume_direct_write(length as usize)?,
                None => drop(call.write(&[], &mut [0; 8])?),
            }
            call.proceed()
        }
        _ => None,
    };
    Ok((bytes.into(), call.ok_or(ureq_proto::Error::OutputOverflow)?))
}

/// Moves the server's name from the address to `Host`.
fn in_origin_form(mut head: Parts) -> Parts {
    let uri = std::mem::take(&mut head.uri);
    head.uri = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    head.version = Version::HTTP_11;
    head.headers.remove(EXPECT);
    let server = uri.authority().and_then(|server| server.as_str().rsplit('@').next()).unwrap_or_default();
    let usual_port = if uri.scheme_str() == Some("https") { ":443" } else { ":80" };
    if let Ok(host) = HeaderValue::from_str(server.strip_suffix(usual_port).unwrap_or(server)) {
        head.headers.entry(HOST).or_insert(host);
    }
    head
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures_util::{StreamExt, stream};
    use http::request::Builder;

    use super::*;
    use crate::upstream::body::{streamed, whole};

    async fn sent(head: Builder, body: Body) -> Option<String> {
        let ((mut upload, _), mut bytes) = (Upload::new(head.body(body).unwrap()).unwrap(), Vec::new());
        poll_fn(|context| upload.poll_send(&mut bytes, context)).await.ok()?;
        String::from_utf8(bytes).ok()
    }

    fn in_parts() -> Body {
        streamed(stream::iter(["ab", "", "0123456789"]).map(|part| Ok(part.into())).boxed())
    }

    #[tokio::test]
    async fn the_host_header_has_no_user_and_no_usual_port() {
        for (address, host, path) in [
            ("https://api.example:443/v1?a=b", "api.example", "/v1?a=b"),
            ("http://dev:secret@api.example:80", "api.example", "/"),
            ("http://api.example:443/v1", "api.example:443", "/v1"),
            ("https://[::1]:8443/v1", "[::1]:8443", "/v1"),
        ] {
            let expected = format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n");
            assert_eq!(sent(Request::get(address), whole("")).await, Some(expected));
        }
    }

    #[tokio::test]
    async fn a_body_is_framed_by_its_length_or_in_chunks() {
        let post = || Request::post("http://a/").header(HOST, "a");
        for (head, body, rest) in [
            (post(), whole(""), "content-length: 0\r\n\r\n"),
            (
                post().header(AUTHORIZATION, "é".as_bytes()),
                whole(""),
                "content-length: 0\r\nauthorization: é\r\n\r\n",
            ),
            (post().header(CONTENT_LENGTH, 9), whole("ab"), "content-length: 2\r\n\r\nab"),
            (post().header(CONTENT_LENGTH, 12), in_parts(), "content-length: 12\r\n\r\nab0123456789"),
            (post(), in_parts(), "transfer-encoding: chunked\r\n\r\n2\r\nab\r\na\r\n0123456789\r\n0\r\n\r\n"),
        ] {
            assert_eq!(sent(head, body).await, Some(format!("POST / HTTP/1.1\r\nhost: a\r\n{rest}")));
        }
    }

    #[tokio::test]
    async fn a_body_of_another_length_than_stated_fails() {
        for stated in [11, 13] {
            assert_eq!(
                sent(Request::post("http://a/").header(CONTENT_LENGTH, stated), in_parts()).await,
                None
            );
        }
    }
}
