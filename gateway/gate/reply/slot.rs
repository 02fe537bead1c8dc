//! From a future that writes a response to a response that drives that future.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http::Response;
use hyper::body::Frame;

use crate::gate::failure::Failure;
use crate::gate::offload::{Offload, Offloadable};
use crate::gate::unjudged::Unjudged;
use crate::upstream::Body;
use crate::wire::Api;

/// It holds one output. Whoever takes that also polls the work, so neither side has to wake the other.
#[derive(Default)]
pub(in crate::gate) struct ResponseSlot(Arc<Mutex<Option<Output>>>);

enum Output {
    Whole(Response<Body>),
    Head(Response<()>),
    Chunk(io::Result<Bytes>),
}

/// The body of a response. Polling it runs the work that writes it.
struct DrivingBody<F> {
    work: Offloadable<F>,
    slot: ResponseSlot,
}

/// No task is spawned, so a slow reader slows the work, and a hang-up drops it.
pub(in crate::gate) async fn respond<F: Future<Output = ()> + Send + 'static>(
    offload: &Offload,
    work: impl FnOnce(ResponseSlot) -> F,
) -> Response<Body> {
    let slot = ResponseSlot::default();
    let mut body = DrivingBody { work: offload.run(work(ResponseSlot(Arc::clone(&slot.0)))), slot };
    match poll_fn(|context| body.poll_output(context)).await {
        Some(Output::Whole(response)) => response,
        Some(Output::Head(head)) => head.map(|()| Body::new(body)),
        Some(Output::Chunk(_)) | None => unreachable!("the gate answers every request, head first"),
    }
}

impl<F: Future<Output = ()> + Send + 'static> DrivingBody<F> {
    fn poll_output(&mut self, context: &mut Context<'_>) -> Poll<Option<Output>> {
        let polled = self.work.poll_unpin(context);
        if self.work.is_away() {
            return Poll::Pending;
        }
        match self.slot.output().take() {
            None if polled.is_pending() => Poll::Pending,
            output => Poll::Ready(output),
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::body::Body for DrivingBody<F> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.poll_output(context).map(|output| match output? {
            Output::Chunk(chunk) => Some(chunk.map(Frame::data)),
            Output::Whole(_) | Output::Head(_) => {
                Some(Err(io::Error::other("the response has a head already")))
            }
        })
    }
}

impl ResponseSlot {
    /// Answers with what passes unjudged, or with an error in the API's own shape.
    pub async fn answer(&self, api: Api, response: Result<Unjudged<Response<Body>>, Failure>) {
        self.send_whole(response.map_or_else(|failure| failure.into_response(api), Unjudged::into_inner))
            .await;
    }

    pub(super) async fn send_whole(&self, response: Response<Body>) {
        self.put(Output::Whole(response)).await;
    }

    pub(super) async fn open(&self, head: Response<()>) {
        self.put(Output::Head(head)).await;
    }

    pub(super) async fn send(&self, chunk: impl Into<Bytes>) {
        self.put(Output::Chunk(Ok(chunk.into()))).await;
    }

    /// Breaks the connection of a response that is open.
    pub(super) async fn break_off(&self, error: io::Error) {
        // The server sends what it has only when the body makes it wait.
        self.emptied().await;
        tokio::task::yield_now().await;
        self.put(Output::Chunk(Err(error))).await;
    }

    async fn put(&self, output: Output) {
        self.emptied().await;
        *self.output() = Some(output);
    }

    async fn emptied(&self) {
        poll_fn(|_| if self.output().is_some() { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    fn output(&self) -> std::sync::MutexGuard<'_, Option<Output>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
