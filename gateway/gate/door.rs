//! From a future that writes a response to a response that drives that future.

use std::future::ready;
use std::io;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::Response;
use tokio::sync::mpsc;

use crate::upstream::{self, Body};

pub(super) struct Door(mpsc::Sender<Output>);

enum Output {
    Whole(Response<Body>),
    Head(Response<()>),
    Chunk(io::Result<Bytes>),
}

/// No task is spawned, so a slow reader slows the work, and a hang-up drops it.
pub(super) async fn respond<F: Future<Output = ()> + Send + 'static>(
    work: impl FnOnce(Door) -> F,
) -> Response<Body> {
    let (sender, mut receiver) = mpsc::channel(1);
    let work = work(Door(sender)).boxed().into_stream().filter_map(|()| ready(None));
    let written = stream::poll_fn(move |context| receiver.poll_recv(context));
    // With the work first, what it writes is picked up in the same poll.
    let mut outputs = stream::select_with_strategy(work, written, |(): &mut ()| stream::PollNext::Left);
    match outputs.next().await {
        Some(Output::Whole(response)) => response,
        Some(Output::Head(head)) => {
            let chunks = outputs.filter_map(|output| {
                ready(if let Output::Chunk(chunk) = output { Some(chunk) } else { None })
            });
            head.map(|()| upstream::streamed(chunks.boxed()))
        }
        Some(Output::Chunk(_)) | None => unreachable!("the gate answers every request, head first"),
    }
}

impl Door {
    pub async fn answer(&self, response: Response<Body>) {
        self.put(Output::Whole(response)).await;
    }

    pub async fn open(&self, head: Response<()>) {
        self.put(Output::Head(head)).await;
    }

    pub async fn send(&self, chunk: impl Into<Bytes>) {
        self.put(Output::Chunk(Ok(chunk.into()))).await;
    }

    /// Breaks the connection of a response that is open.
    pub async fn slam(&self, error: io::Error) {
        // The server sends what it has only when the body makes it wait.
        drop(self.0.reserve().await);
        tokio::task::yield_now().await;
        self.put(Output::Chunk(Err(error))).await;
    }

    async fn put(&self, output: Output) {
        // The receiver is only ever dropped together with the work.
        drop(self.0.send(output).await);
    }
}
