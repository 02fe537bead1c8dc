//! A provider's response. Its body is private to this file: it leaves as frames that an API's reader has seen, or
//! as [`Unjudged`].

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http::{HeaderMap, Response, StatusCode};

use super::attempt::UpstreamAttempt;
use crate::conversation::without_new_calls;
use crate::gate::failure::Failure;
use crate::gate::inbound::Purpose;
use crate::gate::owners;
use crate::gate::unjudged::Unjudged;
use crate::json::Json;
use crate::upstream::{self, Body, Chunks, Encoding};
use crate::wake::seldom;
use crate::wire::frames::Framing;
use crate::wire::reply::{MAX_CALLS, Progress, Reply, Round, Seed, Unreadable};

pub(super) const MAX_ERROR_BYTES: usize = 1 << 20;
const UNKNOWN_ENCODING: Unreadable = Unreadable::Malformed("its content encoding is unknown");

/// One whose head has come.
pub(in crate::gate) struct UpstreamResponse {
    head: Parts,
    body: Chunks,
    attempt: UpstreamAttempt,
}

/// Feeds a response to a reply, which decides what of it the agent gets.
pub(in crate::gate) struct ResponseReader {
    /// `None` if it cannot be decoded.
    body: Option<Chunks>,
    /// Received, and not fed yet.
    chunk: Bytes,
    attempt: UpstreamAttempt,
}

/// In observe mode, a response that passes while a copy of it is read.
pub(in crate::gate) struct ObservedResponse {
    body: Chunks,
    /// `None` once it has been handed over.
    copy: Option<ObservedCopy>,
}

struct ObservedCopy {
    reply: Result<Reply, Unreadable>,
    attempt: UpstreamAttempt,
    bytes_read: usize,
    /// What the reply would have passed on, were the policy enforced.
    bytes_written: usize,
}

impl UpstreamResponse {
    pub(super) fn new(response: Response<Chunks>, mut attempt: UpstreamAttempt) -> Self {
        let (head, body) = response.into_parts();
        attempt.note_head(&head);
        Self { head, body, attempt }
    }

    pub fn status(&self) -> StatusCode {
        self.head.status
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The body ends early if `stopped` does.
    pub(super) fn until(self, stopped: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { body: self.body.take_until(seldom(stopped)).boxed(), ..self }
    }

    pub fn read(mut self) -> (Response<()>, ResponseReader) {
        let body = Encoding::take(&mut self.head.headers).ok().map(|encoding| encoding.decode(self.body));
        (
            Response::from_parts(self.head, ()),
            ResponseReader { body, chunk: Bytes::new(), attempt: self.attempt },
        )
    }

    /// Reads a response that is for the gateway alone, and logs the request that it answers.
    pub async fn read_unseen(self, mut reply: Reply) -> Result<Round, Failure> {
        let (_, mut reader) = self.read();
        let reading = async {
            reader.check_encoding()?;
            while reply.progress() != Progress::Ended && reader.receive().await? {
                reader.feed(&mut reply, &mut Vec::new())?;
            }
            if reply.progress() != Progress::Ended {
                reader.feed_rest(&mut reply, &mut Vec::new())?;
            }
            Ok(reader.end_round(&mut reply)?)
        };
        let round = reading.await;
        match &round {
            Ok(round) => reader.into_attempt().end(Some(round)),
            Err(failure) => {
                let logging = reader.into_attempt().fail(failure);
                logging.await;
            }
        }
        round
    }

    pub fn observe(mut self, framing: Framing, seed: Seed) -> (Unjudged<Response<()>>, ObservedResponse) {
        let (body, reply) = match Encoding::take(&mut self.head.headers) {
            Ok(encoding) => {
                (encoding.decode(self.body), Ok(Reply::new(self.attempt.journal().plan().api, framing, seed)))
            }
            Err(_) => (self.body, Err(UNKNOWN_ENCODING)),
        };
        // With a length, the client could go on before the response is recorded.
        self.head.headers.remove(CONTENT_LENGTH);
        let copy = Some(ObservedCopy { reply, attempt: self.attempt, bytes_read: 0, bytes_written: 0 });
        (Unjudged::new(Response::from_parts(self.head, ())), ObservedResponse { body, copy })
    }

    /// The answer to a request that only carries a history. Nothing in it is judged, so it may hold no new call.
    pub async fn without_new_calls(self, request: &[u8]) -> Result<Unjudged<Response<Body>>, Failure> {
        let (journal, upstream) = (Arc::clone(self.attempt.journal()), Arc::clone(self.attempt.upstream()));
        let plan = journal.plan();
        let response = if plan.purpose == Purpose::Search || (plan.is_observing() && plan.purpose.is_free()) {
            self.into_response()
        } else {
            self.read_history(request).await?
        };
        let response = match plan.purpose {
            Purpose::Cache if upstream.key.is_some() => {
                owners::own_created(journal.store(), &plan.who.principal, response).await?
            }
            _ => response,
        };
        journal.flush().await;
        Ok(Unjudged::new(response))
    }

    /// For a status of failure, under which no client looks for calls.
    pub(super) fn into_error(self) -> Failure {
        Failure::Provider(Box::new(Unjudged::new(self.into_response())))
    }

    /// The same, with a copy of the error's body.
    pub(super) async fn read_error(self) -> Result<(Failure, Bytes), Failure> {
        let Self { mut head, body, attempt: _attempt } = self;
        let body = upstream::read_to_end(&mut decoded(&mut head, body), MAX_ERROR_BYTES).await?;
        let body = body.ok_or(Unreadable::Malformed("its error is past the limit of 1 MiB"))?;
        let response = Response::from_parts(head, upstream::whole(body.clone()));
        Ok((Failure::Provider(Box::new(Unjudged::new(response))), body))
    }

    async fn read_history(self, request: &[u8]) -> Result<Response<Body>, Failure> {
        let Self { mut head, body, mut attempt } = self;
        let journal = Arc::clone(attempt.journal());
        let plan = journal.plan();
        let body = upstream::read_to_end(&mut decoded(&mut head, body), plan.config.max_request_bytes).await;
        let body = body.inspect_err(|error| attempt.note_error(error))?.ok_or(Unreadable::TooLong)?;
        if plan.is_observing() {
            // It is read only for its usage.
            let text = String::from_utf8_lossy(&body);
            attempt.end(Json::parse(&text).ok().and_then(|json| plan.api.read_whole(json).ok()).as_ref());
            return Ok(Response::from_parts(head, upstream::whole(body)));
        }
        match without_new_calls(plan.api, request, body) {
            Ok((round, body)) => {
                attempt.end(Some(&round));
                Ok(Response::from_parts(head, upstream::whole(body)))
            }
            Err(unreadable) => {
                let failure = unreadable.into();
                attempt.fail(&failure).await;
                Err(failure)
            }
        }
    }

    fn into_response(self) -> Response<Body> {
        Response::from_parts(self.head, upstream::streamed(self.body))
    }
}

impl ResponseReader {
    pub fn check_encoding(&self) -> Result<(), Unreadable> {
        self.body.as_ref().map(drop).ok_or(UNKNOWN_ENCODING)
    }

    /// Waits for more of the body. Returns `false` at its end.
    pub async fn receive(&mut self) -> io::Result<bool> {
        let Some(body) = &mut self.body else { return Ok(false) };
        let Some(chunk) = body.try_next().await? else { return Ok(false) };
        self.attempt.note_chunk();
        self.chunk = chunk;
        Ok(true)
    }

    /// Gives `reply` what has been received.
    pub fn feed(&mut self, reply: &mut Reply, out: &mut Vec<u8>) -> Result<(), Unreadable> {
        let read = reply.read(&std::mem::take(&mut self.chunk), out);
        self.attempt.note_progress(reply.spent());
        read
    }

    /// Tells `reply` that the body has ended.
    pub fn feed_rest(&mut self, reply: &mut Reply, out: &mut Vec<u8>) -> Result<(), Unreadable> {
        let read = reply.read_end(out);
        self.attempt.note_progress(reply.spent());
        read
    }

    pub fn end_round(&mut self, reply: &mut Reply) -> Result<Round, Unreadable> {
        end_round(reply, &mut self.attempt)
    }

    /// For logging how the response has ended.
    pub fn into_attempt(self) -> UpstreamAttempt {
        self.attempt
    }
}

impl ObservedResponse {
    pub async fn next(&mut self) -> io::Result<Option<Unjudged<Bytes>>> {
        let Some(chunk) = self.body.try_next().await? else { return Ok(None) };
        self.copy.iter_mut().for_each(|copy| copy.read(&chunk));
        Ok(Some(Unjudged::new(chunk)))
    }

    /// About how much of the copy is in memory.
    pub fn kept_bytes(&self) -> usize {
        self.copy.as_ref().and_then(|copy| copy.reply.as_ref().ok()).map_or(0, Reply::kept_bytes)
    }

    pub fn is_being_read(&self) -> bool {
        self.copy.is_some()
    }

    /// Whether the API's terminal event has come.
    pub fn has_ended(&self) -> bool {
        matches!(&self.copy, Some(ObservedCopy { reply: Ok(reply), .. }) if reply.progress() == Progress::Ended)
    }

    /// Stops reading, and returns what the copy has come to. `None` the second time.
    pub fn end(&mut self) -> Option<Result<Round, Unreadable>> {
        let ObservedCopy { reply, mut attempt, .. } = self.copy.take()?;
        let round = reply.and_then(|mut reply| {
            if reply.progress() != Progress::Ended {
                reply.read_end(&mut Vec::new()).inspect_err(|_| attempt.note_progress(reply.spent()))?;
            }
            end_round(&mut reply, &mut attempt)
        });
        let read = round.as_ref().inspect_err(|unreadable| attempt.note_error(unreadable)).ok();
        attempt.end(read);
        Some(round)
    }

    /// Stops reading. Returns the reply, if the agent has had just what that has written.
    pub fn abandon(&mut self) -> Option<Reply> {
        let copy = self.copy.take()?;
        let reply = copy.reply.ok()?;
        (reply.progress() == Progress::Passing && copy.bytes_read == copy.bytes_written).then_some(reply)
    }
}

impl ObservedCopy {
    fn read(&mut self, chunk: &[u8]) {
        self.attempt.note_chunk();
        let Ok(reply) = &mut self.reply else { return };
        let mut out = Vec::new();
        let read = reply.read(chunk, &mut out);
        self.attempt.note_progress(reply.spent());
        if let Err(unreadable) = read {
            self.reply = Err(unreadable);
        }
        self.bytes_read += chunk.len();
        self.bytes_written += out.len();
    }
}

fn end_round(reply: &mut Reply, attempt: &mut UpstreamAttempt) -> Result<Round, Unreadable> {
    let round = reply.end_round();
    attempt.note_progress(reply.spent());
    match round? {
        round if round.choices.iter().map(|choice| choice.calls.len()).sum::<usize>() > MAX_CALLS => {
            Err(Unreadable::TooMany)
        }
        round => Ok(round),
    }
}

/// A body in an unknown encoding stays as it is.
fn decoded(head: &mut Parts, body: Chunks) -> Chunks {
    match Encoding::take(&mut head.headers) {
        Ok(encoding) => encoding.decode(body),
        Err(_) => body,
    }
}
