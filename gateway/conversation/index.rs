//! The index of a history: its steps, and the facts about each.
//!
//! A step's facts are cached under a digest of the history up to its end. So a request finds those of its unchanged
//! start, whichever conversation, fork or sub-agent had that start before, and reads only the steps that follow.
//! To keep another kind of fact, implement [`StepReader`].

use std::sync::Arc;

use super::steps::{StepRange, step_ranges};
use crate::cache::{Cache, Digest, Fact};
use crate::wire::history::Request;

const LATEST_STEPS: usize = 4;

pub struct Index<'r> {
    request: &'r Request<'r>,
    /// Each with the digest of the history up to its end.
    steps: Vec<(StepRange, Digest)>,
}

/// Works out one kind of facts, step by step.
pub trait StepReader {
    type Facts: Fact;

    /// Narrows the cache by all that the facts depend on, beside the principal, the API and the messages.
    fn scope(&self, cache: &Cache) -> Cache;

    /// It may look at the messages up to the step's end, and at no later one.
    fn read(&self, request: &Request<'_>, step: &StepRange) -> Self::Facts;

    /// Takes note of a step. Before one is read, this has been called for each earlier one, in order.
    fn advance(&mut self, facts: &Self::Facts);
}

impl<'r> Index<'r> {
    pub fn of(request: &'r Request<'r>) -> Self {
        let (cache, mut so_far) = (&request.cache, Digest::default());
        let with_digest = |step: StepRange| {
            let messages = request.messages[step.all()].iter();
            so_far = messages.fold(so_far, |so_far, message| cache.join(so_far, message.digest(cache)));
            (step, so_far)
        };
        Self { request, steps: step_ranges(&request.messages).into_iter().map(with_digest).collect() }
    }

    pub fn ranges(&self) -> impl Iterator<Item = &StepRange> {
        self.steps.iter().map(|(step, _)| step)
    }

    /// The steps from `start` on under which to keep a fact that sums them up, each with its digest. The last alone would not
    /// do, since it comes back changed after a retry, or when the agent moves its cache marks.
    pub fn latest_steps(&self, start: usize) -> impl DoubleEndedIterator<Item = (&StepRange, Digest)> {
        let first = start.max(self.steps.len().saturating_sub(LATEST_STEPS));
        self.steps.iter().skip(first).map(|(step, digest)| (step, *digest))
    }

    /// For a fact that sums up all the steps so far: the last step that has one, and that.
    pub fn latest<T: Fact>(&self, cache: &Cache) -> Option<(usize, Arc<T>)> {
        self.steps.iter().enumerate().rev().find_map(|(at, (_, digest))| Some((at, cache.get(*digest)?)))
    }

    /// One for each step.
    pub fn facts<R: StepReader>(&self, mut reader: R) -> Vec<Arc<R::Facts>> {
        let cache = reader.scope(&self.request.cache);
        let (mut all, mut noted) = (Vec::<Arc<R::Facts>>::with_capacity(self.steps.len()), 0);
        for (step, digest) in &self.steps {
            let facts = cache.get_or_insert_with(*digest, || {
                all[noted..].iter().for_each(|earlier| reader.advance(earlier));
                noted = all.len();
                reader.read(self.request, step)
            });
            all.push(facts);
        }
        all
    }
}
