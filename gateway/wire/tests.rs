//! What the tests of every API share: an agent that reads replies, and the promises that hold for any response.

use super::Api;
use super::frames::{Framer, Framing, Output};
use super::reply::{Call, Reply, Round, Seed, Unreadable};
use crate::json::Json;

/// Stands in the name and the input of a fixture's calls, and nowhere else.
pub const SECRET: &str = "SECRET";

/// A reply, and the bytes that the agent has had of it.
pub struct Agent {
    api: Api,
    framing: Framing,
    pub reply: Reply,
    pub out: Vec<u8>,
}

impl Agent {
    pub fn new(api: Api, framing: Framing) -> Self {
        Self { api, framing, reply: Reply::new(api, framing, Seed::default()), out: Vec::new() }
    }

    pub fn round<'b>(&mut self, reads: impl IntoIterator<Item = &'b [u8]>) -> Result<Round, Unreadable> {
        reads.into_iter().try_for_each(|bytes| self.reply.read(bytes, &mut self.out))?;
        self.reply.read_end(&mut self.out)?;
        self.reply.end_round()
    }

    pub fn release(&mut self, round: &Round, is_allowed: impl Fn(&Call) -> bool) {
        let calls: Vec<_> = calls(round).map(|call| is_allowed(call).then(|| call.json.clone())).collect();
        self.reply.finish(calls, &mut self.out);
    }

    /// What it would make of the bytes.
    pub fn received(&self) -> Result<Round, Unreadable> {
        Self::new(self.api, self.framing).round([&*self.out])
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.out).unwrap()
    }

    /// The same, or for a binary stream the names and payloads of its events.
    pub fn shown(&self) -> String {
        if !matches!(self.framing, Framing::Binary | Framing::Chunks) {
            return self.text().to_owned();
        }
        let (mut framer, mut text) = (Framer::new(self.framing), String::new());
        framer.push(&self.out);
        while let Some(frame) = framer.next_frame().unwrap() {
            text.extend([frame.event, " ", &frame.data, "\n"]);
        }
        assert!(!framer.is_mid_frame());
        text
    }
}

pub fn calls(round: &Round) -> impl Iterator<Item = &Call> {
    round.choices.iter().flat_map(|choice| &choice.calls)
}

/// Fixtures have `'` for a quote, and `~` for one inside a string.
pub fn json(text: &str) -> String {
    text.replace('\'', "\"").replace('~', "\\\"")
}

pub fn events(payloads: &[&str]) -> String {
    payloads.iter().map(|payload| format!("data: {}\n\n", json(payload))).collect()
}

/// A binary stream. Each event is a name, a space and a payload.
pub fn binary(framing: Framing, events: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, payload) in events.iter().map(|event| event.split_once(' ').unwrap()) {
        Output::new(framing, &mut false, &mut bytes).event(name, Json::parse(&json(payload)).unwrap());
    }
    bytes
}

/// A binary frame with the right lengths and checksums, whatever it holds.
pub fn frame(headers: &[u8], payload: &[u8]) -> Vec<u8> {
    let checked = |bytes: Vec<u8>| [&*bytes, &crc32fast::hash(&bytes).to_be_bytes()].concat();
    let lengths =
        [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
    checked([&checked(lengths.concat()), headers, payload].concat())
}

/// A word for what becomes of each event.
pub fn fates(api: Api, payloads: &[&str]) -> String {
    let mut reply = Reply::new(api, Framing::Events, Seed::default());
    let fate = |payload: &&str| {
        let (frame, mut out) = (events(&[payload]), Vec::new());
        match reply.read(frame.as_bytes(), &mut out) {
            Err(Unreadable::Reported(_)) => "error",
            Err(_) => "refused",
            Ok(()) if out.is_empty() => "held",
            Ok(()) if out == frame.as_bytes() => "passed",
            Ok(()) => "rewritten",
        }
    };
    payloads.iter().map(fate).collect::<Vec<_>>().join(" ")
}

/// The messages of a response, as a history would have them.
pub fn messages(round: &Round) -> String {
    round.choices.iter().flat_map(|choice| &choice.message).map(|entry| entry.view().raw()).collect()
}

/// Checks a response whose calls have these inputs, wherever it is split.
pub fn check_holding(api: Api, framing: Framing, body: &(impl AsRef<[u8]> + ?Sized), inputs: &[&str]) {
    let (body, inputs) = (body.as_ref(), inputs.iter().copied().map(json).collect::<Vec<_>>());
    let inputs_of =
        |round: &Round| calls(round).map(|call| call.input.as_str().to_owned()).collect::<Vec<_>>();
    let allowing = |reads: &[&[u8]]| {
        let mut agent = Agent::new(api, framing);
        let round = agent.round(reads.iter().copied()).unwrap();
        assert!(!agent.shown().contains(SECRET), "before the release: {}", agent.shown());
        assert!(agent.received().is_err(), "the end was not held: {}", agent.shown());
        agent.release(&round, |_| true);
        (agent, round)
    };
    let (agent, round) = allowing(&[body]);
    assert_eq!(inputs_of(&round), inputs);
    assert_eq!(inputs_of(&agent.received().unwrap()), inputs);
    assert!(!inputs.is_empty() || agent.out == body, "it has lost its bytes: {}", agent.shown());
    let halves = (1..body.len()).map(|at| vec![&body[..at], &body[at..]]);
    for reads in halves.chain([body.chunks(1).collect()]) {
        let (split, read) = allowing(&reads);
        assert_eq!((split.shown(), messages(&read)), (agent.shown(), messages(&round)));
    }

    let mut denying = Agent::new(api, framing);
    denying.round([body]).unwrap();
    denying.reply.notice(0, "id", "Denied.", &mut denying.out);
    denying.reply.next_round(&mut denying.out);
    let round = denying.round([body]).unwrap();
    denying.release(&round, |_| false);
    assert!(!denying.shown().contains(SECRET), "after a deny: {}", denying.shown());
    assert!(messages(&denying.received().unwrap()).contains("Denied."));
}
