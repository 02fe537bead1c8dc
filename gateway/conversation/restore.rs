//! The restore phase: from the history that the agent holds to the one that the provider saw.

use std::collections::{HashMap, HashSet, VecDeque};

use super::exchange::Exchange;
use super::expand::{AgentCopy, expand};
use super::notice;
use super::questions::Questions;
use crate::event::Id;
use crate::json::{Json, JsonBuf, ToJson};
use crate::wire::Api;
use crate::wire::history::{Kind, Message, Piece, Side, joined_text, texts, write_messages};

/// The stored exchanges that a request points to.
#[derive(Debug, Default)]
pub struct StoredExchanges {
    pub by_reference: HashMap<Id, Exchange>,
    /// The rounds of replies that have no notice, by the position of their first message.
    pub by_position: HashMap<usize, Vec<Exchange>>,
    /// The rounds whose calls came in a later reply than their notice, after a question in the agent's screen.
    pub resumed: HashSet<Id>,
}

impl StoredExchanges {
    /// A stored release holds only for the history that has it. One that repeats a used answer has not had the calls.
    pub fn note_questions(&mut self, api: Api, questions: &Questions) {
        for (reference, is_resumed) in &questions.is_resumed {
            // Left as text, the notice could be the history's last message.
            let exchange = self.by_reference.entry(*reference).or_insert_with(|| Exchange::empty(api));
            if *is_resumed {
                self.resumed.insert(*reference);
            } else {
                exchange.cancel(api);
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Restored<'a> {
    pub messages: Vec<Message<'a>>,
    /// The model's entries that the history ends with, if no exchange holds them.
    pub lead: Vec<JsonBuf>,
    /// Where the last exchange with an unanswered question is.
    pub last_unanswered: Option<usize>,
    /// For each time that the model was sent back to work, how many of the agent's messages follow.
    pub sent_back: Vec<usize>,
}

struct Restorer<'a> {
    api: Api,
    known: &'a StoredExchanges,
    honoured: HashSet<Id>,
    rest: VecDeque<Message<'a>>,
    restored: Restored<'a>,
}

pub fn restore<'a>(api: Api, mut messages: Vec<Message<'a>>, known: &'a StoredExchanges) -> Restored<'a> {
    find_models_entries(api, &mut messages, known);
    let total = messages.len();
    let mut restorer = Restorer {
        api,
        known,
        honoured: HashSet::new(),
        rest: messages.into(),
        restored: Restored::default(),
    };
    loop {
        let agent_side = restorer.take(Side::Agent);
        restorer.restored.messages.extend(agent_side);
        let position = total - restorer.rest.len();
        let reply = restorer.take(Side::Model);
        match known.by_position.get(&position) {
            _ if reply.is_empty() => return restorer.restored,
            Some(rounds) => restorer.replace_whole(reply, rounds),
            None => restorer.replace_noticed(reply),
        }
    }
}

/// A response may hold entries of a kind that agents write too, such as a compaction. They are part of the
/// agent's copy of a stored message, and would otherwise go out twice.
fn find_models_entries(api: Api, messages: &mut [Message<'_>], known: &StoredExchanges) {
    let exchanges = known.by_reference.values().chain(known.by_position.values().flatten());
    let marks: HashSet<_> = exchanges
        .flat_map(|exchange| &exchange.message)
        .filter(|entry| api.read_message(entry.view()).side == Side::Agent)
        .flat_map(|entry| api.entry_marks(entry.view()))
        .map(Json::raw)
        .collect();
    for message in messages.iter_mut().filter(|message| !marks.is_empty() && message.side == Side::Agent) {
        if api.entry_marks(message.source).into_iter().any(|mark| marks.contains(mark.raw())) {
            message.give_to_model();
        }
    }
}

impl<'a> Restorer<'a> {
    fn take(&mut self, side: Side) -> VecDeque<Message<'a>> {
        let count = self.rest.iter().take_while(|message| message.side == side).count();
        self.rest.drain(..count).collect()
    }

    fn put(&mut self, exchange: &'a Exchange, kept: AgentCopy) {
        let messages = expand(self.api, exchange, kept, &mut self.rest);
        self.restored.sent_back.extend(exchange.follow_up.as_ref().map(|_| self.rest.len()));
        if exchange.unanswered {
            self.restored.last_unanswered = Some(self.restored.messages.len());
        }
        self.restored.messages.extend(messages);
    }

    /// For what the agent has added between a question and the calls, as nothing may part those from their results.
    fn put_after_results(&mut self, messages: VecDeque<Message<'a>>) {
        let has_results =
            |own: &&Message<'_>| !messages.is_empty() && (own.has(Kind::Result) || own.pieces().is_empty());
        let count = self.rest.iter().take_while(has_results).count();
        let first: Vec<_> = self.rest.drain(..count).chain(messages).collect();
        first.into_iter().rev().for_each(|message| self.rest.push_front(message));
    }

    fn replace_whole(&mut self, reply: VecDeque<Message<'a>>, rounds: &'a [Exchange]) {
        let Some((last, earlier)) = rounds.split_last() else { return self.restored.messages.extend(reply) };
        let kept = AgentCopy::of(self.api, &all_pieces(reply), last);
        for exchange in earlier {
            self.put(exchange, AgentCopy { strips_reasoning: kept.strips_reasoning, ..AgentCopy::default() });
        }
        self.put(last, kept);
    }

    fn replace_noticed(&mut self, mut reply: VecDeque<Message<'a>>) {
        while let Some((at, within, reference, exchange)) = self.first_notice(&reply) {
            self.honoured.insert(reference);
            let mut copy = all_pieces(reply.drain(..at));
            copy.extend(reply[0].pieces_mut().drain(..within));
            cut_notices(self.api, &mut reply, (reference, exchange), &mut copy);
            let mut between = VecDeque::new();
            if exchange.releases() {
                copy.extend(all_pieces(reply.drain(..)));
                if self.known.resumed.contains(&reference)
                    && copy.iter().all(|piece| piece.kind != Kind::Call)
                {
                    between = self.take(Side::Agent);
                    copy.extend(all_pieces(self.take(Side::Model)));
                }
            } else {
                // No call of this round reached the agent, so it has moved a later round's here.
                let moved: Vec<_> = copy.extract_if(.., |piece| piece.kind == Kind::Call).collect();
                reply.extend((!moved.is_empty()).then(|| Message::new(Side::Model, moved)));
            }
            self.put(exchange, AgentCopy::of(self.api, &copy, exchange));
            self.put_after_results(between);
            if let Some((reasoning, next)) = exchange.next_reasoning.as_ref().zip(reply.front_mut()) {
                next.pieces_mut().retain(|piece| piece.kind != Kind::Reasoning);
                next.pieces_mut().insert(0, Piece::new(Kind::Reasoning, reasoning.view()));
            }
        }
        if self.rest.is_empty() {
            self.restored.lead = without_cache_marks(self.api, reply.make_contiguous());
        }
        self.restored.messages.extend(reply);
    }

    fn first_notice(&self, reply: &VecDeque<Message<'a>>) -> Option<(usize, usize, Id, &'a Exchange)> {
        let known = &self.known.by_reference;
        super::steps::pieces_of(Kind::Text, reply).take_while(|_| self.honoured.len() < known.len()).find_map(
            |((at, within), piece)| {
                let mut fresh = notice::references(self.api, piece)
                    .into_iter()
                    .filter(|reference| !self.honoured.contains(reference));
                fresh.find_map(|reference| Some((at, within, reference, known.get(&reference)?)))
            },
        )
    }
}

/// `reply` starts with the piece that holds the first notice. Moves that piece, and the round's
/// other notices, to `copy`. Text of the next round that shares a piece with them stays.
fn cut_notices<'a>(
    api: Api,
    reply: &mut VecDeque<Message<'a>>,
    (reference, exchange): (Id, &Exchange),
    copy: &mut Vec<Piece<'a>>,
) {
    let mut is_first = true;
    while let Some(message) = reply.front_mut() {
        let Some(piece) = message.pieces().first() else {
            reply.pop_front();
            continue;
        };
        let text = joined_text([piece]);
        let is_filler =
            piece.kind == Kind::Text && text.trim().is_empty() && !texts(piece.json.view()).is_empty();
        let is_notice = notice::starts_with(&text, reference)
            || (text.is_empty() && notice::references(api, piece) == [reference]);
        if !std::mem::take(&mut is_first) && !is_filler && !is_notice {
            return;
        }
        let after = notice::text_after(&text, reference);
        // No round follows a halt, so such text is the agent's own, as a closing tag is.
        if after.trim().is_empty() || exchange.closing.is_some() {
            copy.push(message.pieces_mut().remove(0));
            continue;
        }
        message.pieces_mut()[0].json = notice::with_text(api, piece.json.view(), after);
        return;
    }
}

fn all_pieces<'a>(messages: impl IntoIterator<Item = Message<'a>>) -> Vec<Piece<'a>> {
    messages.into_iter().flat_map(|mut message| std::mem::take(message.pieces_mut())).collect()
}

fn without_cache_marks(api: Api, messages: &[Message<'_>]) -> Vec<JsonBuf> {
    let mut messages = messages.to_vec();
    if let Some(field) = api.cache_mark() {
        let is_marked = |piece: &Piece<'_>| piece.json.view().get(field).exists();
        for message in messages.iter_mut().filter(|message| message.pieces().iter().any(is_marked)) {
            for piece in message.pieces_mut().iter_mut().filter(|piece| is_marked(piece)) {
                piece.json = piece.json.view().edit().remove(field).to_json();
            }
        }
    }
    write_messages(api, &messages).iter().map(|entry| entry.view().owned()).collect()
}
