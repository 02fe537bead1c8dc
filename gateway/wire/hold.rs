//! The hold buffer, which serves every API, streamed or not.
//!
//! It has an empty slot for each call, and never a call's bytes: a slot is filled only by [`Hold::release`].

use std::collections::HashSet;

use super::limits::{Meter, Unreadable, choice_at};
use super::reader::{Form, Part, Place, Status};
use super::round::{Progress, Round};
use super::writer::{Entry, Release};
use crate::json::JsonBuf;

/// Stands for the bookkeeping of anything that is held, however short.
const MIN_HELD_BYTES: usize = 48;

/// What one response has brought that the agent cannot have yet.
pub struct Hold<L> {
    status: Status,
    choices: Vec<HeldChoice<L>>,
    withdrawn: HashSet<Place>,
    /// The closing frames as they came, as long as the reply keeps its bytes.
    closing: Vec<u8>,
    /// The provider's error frames.
    errors: Vec<u8>,
    pub meter: Meter,
}

struct HeldChoice<L> {
    /// `None` is the slot of a call.
    queue: Vec<(Place, Option<(L, JsonBuf)>)>,
    taken_over: bool,
}

impl<L> Hold<L> {
    pub fn new() -> Self {
        Self {
            status: Status::default(),
            choices: Vec::new(),
            withdrawn: HashSet::new(),
            closing: Vec::new(),
            errors: Vec::new(),
            meter: Meter::default(),
        }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// From here on the reply differs from the response, and its ending is written afresh.
    pub fn rewrite(&mut self) {
        self.status.form = Form::Rewritten;
        self.closing = Vec::new();
    }

    /// Takes what a frame with part of a call has brought. Returns the content that can go on at once.
    pub fn add_call(&mut self, parts: Vec<Part<L>>) -> Result<Vec<(L, JsonBuf)>, Unreadable> {
        self.rewrite();
        self.count(&parts)?;
        self.add(parts)
    }

    /// The same for a closing frame, of which the first need not be counted.
    pub fn add_closing(
        &mut self,
        frame: &[u8],
        parts: Vec<Part<L>>,
        counts_first: bool,
    ) -> Result<Vec<(L, JsonBuf)>, Unreadable> {
        if std::mem::replace(&mut self.status.is_closing, true) || counts_first {
            self.meter.hold(frame.len().max(MIN_HELD_BYTES))?;
            self.count(&parts)?;
        }
        self.advance(Progress::Holding);
        let ready = self.add(parts)?;
        if self.status.form == Form::Original {
            self.closing.extend_from_slice(frame);
        }
        Ok(ready)
    }

    /// Keeps an error after which the response goes on.
    pub fn add_error(&mut self, frames: &[u8]) -> Result<(), Unreadable> {
        self.meter.hold(frames.len())?;
        self.errors.extend_from_slice(frames);
        Ok(())
    }

    pub fn take_errors(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.errors)).filter(|errors| !errors.is_empty())
    }

    pub fn advance(&mut self, progress: Progress) {
        self.status.progress = self.status.progress.max(progress);
    }

    /// Whether each choice has one slot for each of the calls that will be judged.
    pub fn has_slots_for(&self, round: &Round) -> bool {
        (0..self.choices.len().max(round.choices.len())).all(|choice| {
            let queue = self.choices.get(choice).into_iter().flat_map(|held| &held.queue);
            let slots = queue.filter(|(place, content)| content.is_none() && !self.withdrawn.contains(place));
            slots.count() == round.choices.get(choice).map_or(0, |choice| choice.calls.len())
        })
    }

    /// The gateway ends this choice itself.
    pub fn take_over(&mut self, choice: usize) {
        self.rewrite();
        if let Ok(held) = choice_at(&mut self.choices, choice) {
            held.taken_over = true;
        }
    }

    /// For calls that no frame has brought.
    pub fn add_slots(&mut self, count: usize) {
        for _ in 0..count {
            self.rewrite();
            // Every response has room for its first choice.
            _ = self.enqueue(Place::at(usize::MAX), None);
        }
    }

    /// Takes out all but the calls' slots.
    pub fn take_content(&mut self) -> Vec<Release<L>> {
        self.rewrite();
        let take = |held: &mut HeldChoice<L>| {
            let content = held.queue.extract_if(.., |(_, content)| content.is_some());
            let content = content.filter(|(place, _)| !self.withdrawn.contains(place));
            let entries =
                content.filter_map(|(_, content)| content).map(|(label, json)| Entry::Content(label, json));
            Release { entries: entries.collect(), taken_over: held.taken_over }
        };
        self.choices.iter_mut().map(take).collect()
    }

    /// The closing frames, if the reply can end with them.
    pub fn original_ending(&self) -> Option<&[u8]> {
        Some(self.closing.as_slice()).filter(|closing| !closing.is_empty())
    }

    /// Takes out everything, with one of `calls` in each slot. A slot for which there is none is left out.
    pub fn release(&mut self, calls: Vec<Option<JsonBuf>>) -> Vec<Release<L>> {
        let mut calls = calls.into_iter();
        let release = |HeldChoice { queue, mut taken_over }| {
            let mut entries = Vec::new();
            for (place, content) in queue {
                match content {
                    _ if self.withdrawn.contains(&place) => {}
                    Some((label, json)) => entries.push(Entry::Content(label, json)),
                    None => match calls.next() {
                        Some(Some(call)) => entries.push(Entry::Call(call)),
                        _ => taken_over = true,
                    },
                }
            }
            Release { entries, taken_over }
        };
        self.choices.drain(..).map(release).collect()
    }

    /// Drops what is held.
    pub fn next_round(&mut self) {
        let status = Status { form: Form::Rewritten, is_spliced: true, ..Status::default() };
        *self = Self { status, ..Self::new() };
    }

    /// A call is counted by the reader, which keeps it.
    fn count(&mut self, parts: &[Part<L>]) -> Result<(), Unreadable> {
        parts.iter().try_for_each(|part| match part {
            Part::Waiting(_, _, json) => self.meter.hold(json.view().raw().len() + MIN_HELD_BYTES),
            _ => Ok(()),
        })
    }

    fn add(&mut self, parts: Vec<Part<L>>) -> Result<Vec<(L, JsonBuf)>, Unreadable> {
        let mut ready = Vec::new();
        for part in parts {
            if !matches!(part, Part::Ready(..) | Part::Waiting(..)) {
                self.rewrite();
            }
            match part {
                Part::Ready(label, json) => ready.push((label, json)),
                Part::Waiting(place, label, json) => self.enqueue(place, Some((label, json)))?,
                Part::Call(place) => self.enqueue(place, None)?,
                Part::Withdrawn(place) => _ = self.withdrawn.insert(place),
                Part::Omitted => {}
            }
        }
        Ok(ready)
    }

    fn enqueue(&mut self, place: Place, content: Option<(L, JsonBuf)>) -> Result<(), Unreadable> {
        self.advance(Progress::Holding);
        choice_at(&mut self.choices, place.choice)?.queue.push((place, content));
        Ok(())
    }
}

impl<L> Default for HeldChoice<L> {
    fn default() -> Self {
        Self { queue: Vec::new(), taken_over: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::ToJson;
    use crate::wire::limits::MAX_HELD_BYTES;

    fn text(place: Place, text: &str) -> Part<()> {
        Part::Waiting(place, (), text.to_json())
    }

    /// Each choice's entries, and a `!` if it is taken over.
    fn shown(released: Vec<Release<()>>) -> Vec<String> {
        let show = |release: Release<()>| {
            let texts = release.entries.into_iter().map(|entry| entry.into_json().view().text().into_owned());
            texts.chain(release.taken_over.then(|| "!".to_owned())).collect::<Vec<_>>().join(" ")
        };
        released.into_iter().map(show).collect()
    }

    #[test]
    fn calls_fill_their_slots_by_choice_and_not_by_arrival() {
        let (mut hold, [first, second]) = (Hold::new(), [0, 1].map(Place::in_choice));
        hold.add_call(vec![Part::Call(second), Part::Call(first), text(first, "text"), Part::Call(first)])
            .unwrap();
        let calls = vec![Some("a".to_json()), None, Some("c".to_json())];
        assert_eq!(shown(hold.release(calls)), ["a text !", "c"]);
    }

    #[test]
    fn a_missing_entry_releases_nothing_and_a_surplus_one_has_no_slot() {
        for (calls, expected) in [(vec![], "!"), (vec![Some("a".to_json()), Some("b".to_json())], "a")] {
            let mut hold = Hold::<()>::new();
            hold.add_call(vec![Part::Call(Place::at(0))]).unwrap();
            assert_eq!(shown(hold.release(calls)), [expected]);
        }
    }

    #[test]
    fn content_leaves_before_a_notice_and_the_slots_stay() {
        let mut hold = Hold::new();
        hold.add_call(vec![Part::Call(Place::at(0)), text(Place::at(1), "text")]).unwrap();
        assert_eq!(shown(hold.take_content()), ["text"]);
        assert_eq!(shown(hold.release(vec![Some("a".to_json())])), ["a"]);
    }

    #[test]
    fn what_is_withdrawn_takes_no_verdict() {
        let (mut hold, [a, b, c]) = (Hold::new(), [0, 1, 2].map(Place::at));
        hold.add_call(vec![Part::Call(a), text(b, "text"), Part::Call(c)]).unwrap();
        hold.add_call(vec![Part::Withdrawn(a), Part::Withdrawn(b)]).unwrap();
        assert_eq!(shown(hold.release(vec![Some("c".to_json())])), ["c"]);
    }

    #[test]
    fn closing_frames_keep_their_bytes_only_without_any_part_of_a_call() {
        for part in [Part::Call(Place::at(0)), Part::Omitted, Part::Withdrawn(Place::at(0))] {
            let mut hold = Hold::new();
            hold.add_closing(b"first", vec![text(Place::at(0), "text")], true).unwrap();
            assert_eq!(hold.original_ending(), Some(&b"first"[..]));
            hold.add_closing(b"second", vec![part], true).unwrap();
            hold.add_closing(b"third", Vec::new(), true).unwrap();
            assert_eq!(hold.original_ending(), None);
        }
    }

    #[test]
    fn a_slot_without_a_call_to_judge_is_noticed() {
        let mut hold = Hold::<()>::new();
        assert!(hold.has_slots_for(&Round::default()));
        hold.add_call(vec![Part::Call(Place::in_choice(1))]).unwrap();
        assert!(!hold.has_slots_for(&Round::default()));
    }

    #[test]
    fn all_that_is_held_counts_against_one_limit() {
        let (mut hold, third) = (Hold::new(), "a".repeat(MAX_HELD_BYTES / 3 + 1));
        hold.add_call(vec![text(Place::at(0), &third)]).unwrap();
        hold.add_error(third.as_bytes()).unwrap();
        assert!(matches!(hold.add_closing(third.as_bytes(), Vec::new(), true), Err(Unreadable::TooLarge)));
    }
}
