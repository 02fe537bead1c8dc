//! Writing one reply. A call gets in only as a [`Permit`], and a notice only once its exchange is stored.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, ETAG};
use http::{HeaderMap, HeaderValue, Response};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::slot::ResponseSlot;
use crate::agents::Caller;
use crate::event::Id;
use crate::gate::failure::Failure;
use crate::gate::inbound::{Inbound, Purpose};
use crate::gate::offload::{LARGE_REQUEST_BYTES, LARGE_RESPONSE_BYTES, Offload};
use crate::gate::record::{Permit, Recorded};
use crate::gate::rounds::Notice;
use crate::gate::unjudged::Unjudged;
use crate::store::Stored;
use crate::telemetry::Span;
use crate::upstream::{self, Body};
use crate::wake::WakeFilter;
use crate::wire::Api;
use crate::wire::frames::Framing;
use crate::wire::history::Outline;
use crate::wire::reply::{HeldCalls, KeepAlive, MAX_HELD_BYTES, Reply, Seed, Unreadable};

const TICK: Duration = Duration::from_secs(1);
/// With the tick, this keeps every gap at two seconds or less.
const SILENCE: Duration = Duration::from_millis(1100);
/// Empty text changes a reply's blocks, so it waits until a hold looks long.
const SHORT_HOLD: Duration = Duration::from_secs(10);
/// Gemini CLI waits a minute for a response's head.
const HEAD_PATIENCE: Duration = Duration::from_secs(30);
/// A side request can get an HTTP error only while its head is unsent.
const SIDE_REQUEST_DELAY: Duration = Duration::from_secs(1);

pub(in crate::gate) struct ReplyWriter {
    slot: ResponseSlot,
    offload: Offload,
    has_large_request: bool,
    has_large_response: bool,
    seed: Seed,
    pub(super) span: Span,
    api: Api,
    framing: Framing,
    /// What a streamed response in `application/json` is.
    json_framing: Framing,
    pub(super) reply: Reply,
    /// Written, and not sent yet.
    pub(super) out: Vec<u8>,
    /// `None` once it is sent.
    head: Option<Response<()>>,
    opens_at: Instant,
    open_delay: Duration,
    has_read: bool,
    style: KeepAlive,
    tick: Interval,
    tick_filter: WakeFilter,
    last_sent: Instant,
    last_content: Instant,
}

/// Whose silence the agent is sitting through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    /// The agent would wait just as long without the gateway.
    Provider,
    Gateway,
    Person,
}

impl ReplyWriter {
    pub fn new(
        slot: ResponseSlot,
        offload: Offload,
        inbound: &Inbound,
        caller: &Caller,
        outline: &Outline<'_>,
    ) -> Self {
        let (in_url, in_body) = match &inbound.purpose {
            Purpose::Generate { stream, .. } => (*stream, outline.streamed.then_some(Framing::Events)),
            _ => (None, None),
        };
        let framing = in_url.or(in_body).unwrap_or(Framing::Whole);
        let is_side = caller.is_side_request();
        let seed = Seed {
            id: Id::random().to_string(),
            model: inbound.purpose.model(&outline.model).to_owned(),
            unix_time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as usize),
            structured: outline.structured || is_side,
            wants_reviews: outline.wants_reviews,
            held: None,
            text_syntax: caller.text_syntax.clone(),
        };
        let mut head = Response::new(());
        head.headers_mut().insert(CONTENT_TYPE, content_type_of(framing));
        let now = Instant::now();
        let mut tick = interval_at(now + TICK, TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            reply: Reply::new(inbound.api, framing, seed.clone()),
            span: inbound.span.clone(),
            api: inbound.api,
            json_framing: if matches!(in_url, Some(Framing::Events | Framing::Array)) {
                Framing::Array
            } else {
                Framing::Whole
            },
            out: Vec::new(),
            head: Some(head),
            opens_at: now + HEAD_PATIENCE,
            open_delay: if is_side { SIDE_REQUEST_DELAY } else { Duration::ZERO },
            has_read: false,
            style: caller.profile.keep_alive,
            last_sent: now,
            last_content: now,
            has_large_request: inbound.body.len() > LARGE_REQUEST_BYTES,
            has_large_response: false,
            slot,
            offload,
            seed,
            framing,
            tick,
            tick_filter: WakeFilter::default(),
        }
    }

    pub fn seed(&self) -> &Seed {
        &self.seed
    }

    pub fn is_streamed(&self) -> bool {
        self.framing != Framing::Whole
    }

    /// Whether the agent has had the reply's head.
    pub fn is_open(&self) -> bool {
        self.head.is_none()
    }

    /// Whether the agent has had, or will have, any of this round's content.
    pub fn shows_content(&self) -> bool {
        self.reply.shows_content()
    }

    /// Before a wait that is known to be long, so that it has keep-alives from the start.
    pub fn open_soon(&mut self) {
        self.opens_at = self.opens_at.min(Instant::now() + TICK);
    }

    /// How a response with these headers is framed. Some servers ignore `stream`.
    pub fn framing_of(&self, headers: &HeaderMap) -> Framing {
        let content_type = headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_lowercase();
        match content_type.split(';').next().unwrap_or_default().trim() {
            "text/event-stream" => Framing::Events,
            "application/json" => self.json_framing,
            _ => self.framing,
        }
    }

    /// For the next part of a response, of which `kept_bytes` are in memory. It takes no work on the request.
    pub async fn offload_response(&mut self, kept_bytes: usize) {
        self.has_large_response |= kept_bytes > LARGE_RESPONSE_BYTES;
        self.offload.set(self.has_large_response).await;
    }

    /// For the phases between responses, which may go over the request and all the responses so far.
    pub async fn offload_phases(&mut self) {
        self.offload.set(self.has_large_request || self.has_large_response).await;
    }

    /// Awaits the gateway's own `work`, and keeps the agent from taking the wait for a hang. The work is boxed, since
    /// an open stream would otherwise keep room for the state of its largest phase.
    pub fn keep_alive<T>(&mut self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        self.wait(Box::pin(work), Wait::Gateway)
    }

    pub fn wait_for_person<T>(&mut self, answer: impl Future<Output = T>) -> impl Future<Output = T> {
        self.wait(Box::pin(answer), Wait::Person)
    }

    /// Awaits a response's head. Until one has come, its status can still reach the agent.
    pub fn wait_for_head<T>(&mut self, response: impl Future<Output = T>) -> impl Future<Output = T> {
        let response = Box::pin(response);
        async move {
            if self.head.is_some() && !self.has_read {
                response.await
            } else {
                self.wait(response, Wait::Gateway).await
            }
        }
    }

    /// Writes a round's notices, and leaves the round open.
    pub async fn announce(&mut self, notices: Stored<Vec<Notice>>) {
        self.write_notices(notices);
        self.send_content().await;
    }

    /// Ends a round without any of its calls. The next response goes on in the same reply.
    pub async fn splice(&mut self, notices: Stored<Vec<Notice>>) {
        let _span = self.span.child("release");
        self.write_notices(notices);
        self.reply.next_round(&mut self.out);
        self.send_content().await;
    }

    /// The release phase: writes the calls that have a permit, and ends the reply.
    pub async fn release(&mut self, Recorded { notices, permits, own_calls }: Recorded) {
        let _span = self.span.child("release");
        self.write_notices(notices);
        self.reply.add_slots(own_calls.len());
        let permits = permits.into_iter().chain(own_calls.into_iter().map(Some));
        self.reply.finish(permits.map(|permit| permit.map(Permit::into_call)).collect(), &mut self.out);
        self.send_rest().await;
    }

    /// Says that the reply may end with the calls of an earlier request's response.
    pub fn resume(&mut self, held: HeldCalls) {
        self.reply.resume(held.into());
    }

    /// As [`Self::release`], for those calls.
    pub async fn release_held(&mut self, recorded: Recorded) {
        self.reply.add_slots(recorded.permits.len());
        self.release(recorded).await;
    }

    pub async fn pass(&mut self, response: Unjudged<Response<Body>>) {
        self.slot.send_whole(response.into_inner()).await;
    }

    pub async fn pass_head(&mut self, head: Unjudged<Response<()>>) {
        self.head = None;
        self.slot.open(head.into_inner()).await;
    }

    pub async fn pass_chunk(&mut self, chunk: Unjudged<Bytes>) {
        self.slot.send(chunk.into_inner()).await;
    }

    /// Goes on with a reply that has passed unjudged so far, and that `begun` has read.
    pub fn take_over(&mut self, begun: Reply) {
        self.reply = begun;
    }

    pub async fn break_off(&mut self, error: io::Error) {
        self.slot.break_off(error).await;
    }

    pub async fn fail(&mut self, failure: Failure) {
        if !matches!(failure, Failure::Provider(_) | Failure::Unreadable(Unreadable::Reported(_))) {
            tracing::warn!("a request failed: {failure}");
        }
        self.send_content().await;
        match failure {
            Failure::Unreadable(Unreadable::Reported(frames)) => self.out.extend(frames),
            failure if self.head.is_some() => return self.slot.answer(self.api, Err(failure)).await,
            // Agents recover from a broken connection in their own way, which an error would change.
            Failure::Broken(error) => return self.slot.break_off(error).await,
            failure => self.reply.fail(&format!("toolgate: {failure}"), &mut self.out),
        }
        self.send_rest().await;
    }

    pub(super) async fn wait<T>(&mut self, work: impl Future<Output = T>, wait: Wait) -> T {
        let mut work = pin!(work);
        loop {
            let done_or_tick = poll_fn(|context| {
                match self.tick_filter.poll(context, |context| self.tick.poll_tick(context)) {
                    Poll::Ready(_) => Poll::Ready(None),
                    Poll::Pending => work.as_mut().poll(context).map(Some),
                }
            });
            match done_or_tick.await {
                Some(done) => return done,
                None => self.send_keep_alive(wait).await,
            }
        }
    }

    /// Whether a response has been read into it before.
    pub(super) fn has_read(&self) -> bool {
        self.has_read
    }

    /// The first response gives the reply its status, headers and framing.
    pub(super) fn adopt(&mut self, mut head: Response<()>) -> Result<(), Unreadable> {
        let framing = self.framing_of(head.headers());
        // Keep-alives have begun the reply under an id of the gateway's own, which this response has to go on with.
        if !self.has_read && self.head.is_none() {
            self.reply.next_round(&mut self.out);
        }
        if std::mem::replace(&mut self.has_read, true) || self.head.is_none() {
            // The reply reports the last round's usage, which Bedrock also has in headers.
            let counts = head.headers().iter().filter(|(name, _)| name.as_str().ends_with("-token-count"));
            if let Some(own) = &mut self.head {
                own.headers_mut().extend(counts.map(|(name, count)| (Some(name.clone()), count.clone())));
            }
            return if framing == self.framing {
                Ok(())
            } else {
                Err(Unreadable::Malformed("it is not framed as the reply that it continues"))
            };
        }
        if framing != self.framing {
            // A notice that is not sent yet has the old framing.
            self.out.clear();
            (self.framing, self.reply) = (framing, Reply::new(self.api, framing, self.seed.clone()));
        }
        head.headers_mut().remove(ETAG);
        // The body is read as UTF-8. Under another charset, a client would find other text in it.
        let content_type = head.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        if content_type.is_some_and(|kind| has_other_charset(&String::from_utf8_lossy(&kind))) {
            head.headers_mut().insert(CONTENT_TYPE, content_type_of(framing));
        }
        head.extensions_mut().clear();
        (self.head, self.opens_at) = (Some(head), Instant::now() + self.open_delay);
        Ok(())
    }

    fn write_notices(&mut self, notices: Stored<Vec<Notice>>) {
        for Notice { choice, id, text } in notices.into_inner() {
            self.reply.notice(choice, &id, &text, &mut self.out);
        }
    }

    async fn send_keep_alive(&mut self, wait: Wait) {
        if !self.may_send() {
            return;
        }
        if wait != Wait::Provider && self.out.is_empty() && self.last_sent.elapsed() >= SILENCE {
            let is_short = self.style == KeepAlive::EmptyText
                && wait != Wait::Person
                && self.last_content.elapsed() < SHORT_HOLD;
            self.reply.keep_alive(if is_short { KeepAlive::Event } else { self.style }, &mut self.out);
        }
        self.send().await;
    }

    fn may_send(&self) -> bool {
        self.is_streamed()
            && (self.head.is_none() || Instant::now() >= self.opens_at || self.out.len() > MAX_HELD_BYTES)
    }

    pub(super) async fn send_content(&mut self) {
        if !self.out.is_empty() && self.may_send() {
            self.send().await;
            self.last_content = self.last_sent;
        }
    }

    async fn send(&mut self) {
        if let Some(head) = self.head.take() {
            self.slot.open(head).await;
        }
        if !self.out.is_empty() {
            self.slot.send(std::mem::take(&mut self.out)).await;
            self.last_sent = Instant::now();
        }
    }

    async fn send_rest(&mut self) {
        match self.head.take() {
            Some(head) => {
                self.slot.send_whole(head.map(|()| upstream::whole(std::mem::take(&mut self.out)))).await
            }
            None => self.send().await,
        }
    }
}

fn content_type_of(framing: Framing) -> HeaderValue {
    HeaderValue::from_static(framing.content_type())
}

fn has_other_charset(content_type: &str) -> bool {
    let mut charsets = content_type.split("charset").skip(1);
    charsets.any(|rest| !rest.trim_start_matches(['=', '"', ' ']).starts_with("utf-8"))
}
