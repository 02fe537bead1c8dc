//! Whose a stored response is. With one key for all, the provider cannot tell.

use super::context::Context;
use super::failure::Failure;
use crate::config::Mode;
use crate::store::{Change, Key};
use crate::wire::history::{Chain, Outline};

impl Context {
    /// Refuses to go on from another principal's response or conversation.
    pub async fn check_owner(&self, chain: Option<&Chain>) -> Result<(), Failure> {
        let Some(Chain::After(id) | Chain::Conversation(id)) = chain.filter(|_| self.config().auth.is_on())
        else {
            return Ok(());
        };
        let (own, key) = (self.memory(key_of(id), &self.who.principal), key_of(id));
        let is_own = match self.store().recall(vec![key]).await?.pop() {
            Some(memory) => memory.value == own.value,
            // It is empty until its first use.
            None if matches!(chain, Some(Chain::Conversation(_))) => {
                let value = own.value.clone();
                self.store()
                    .commit(vec![Change::RememberFirst(own)])
                    .await?
                    .get(&key)
                    .is_none_or(|first| *first == value)
            }
            // In observe mode the next request may come before the record.
            None => self.leg().key.is_none() || self.config().mode == Mode::Observe,
        };
        let unknown = || Failure::NotYours(crate::audit::shortened(id, 100));
        is_own.then_some(()).ok_or_else(unknown)
    }

    /// Whether the provider will keep the responses to this request for a later one to name.
    pub fn needs_owner(&self, outline: &Outline<'_>) -> bool {
        self.config().auth.is_on() && outline.chain.is_some() && !outline.forgets_response
    }

    pub fn own(&self, response: &str) -> Change {
        Change::Remember(self.memory(key_of(response), &self.who.principal))
    }
}

fn key_of(id: &str) -> Key {
    Key::builder("owner", "").with(id).finish()
}
