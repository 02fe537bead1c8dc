//! Whose a stored response is. With one key for all, the provider cannot tell.

use http::Response;
use http_body_util::{BodyExt, Limited};

use super::Gate;
use super::context::Context;
use super::failure::Failure;
use crate::config::Mode;
use crate::store::{Change, Key, Memory};
use crate::upstream::{self, Body};
use crate::wire::history::{Chain, Outline};
use crate::wire::json::Json;

const MAX_CONVERSATION_BYTES: usize = 1 << 20;

impl Gate {
    /// Notes whose the conversation is that this response announces.
    pub async fn own_conversation(
        &self,
        principal: &str,
        response: Response<Body>,
    ) -> Result<Response<Body>, Failure> {
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_CONVERSATION_BYTES)
            .collect()
            .await
            .map_err(std::io::Error::other)?
            .to_bytes();
        let id =
            Json::parse(&String::from_utf8_lossy(&body)).unwrap_or_default().get("id").text().into_owned();
        if head.status.is_success() {
            let (principal, session, value) = (principal.to_owned(), String::new(), true.to_string());
            self.store
                .commit(vec![Change::RememberFirst(Memory { key: key_of(&id), principal, session, value })])
                .await?;
        }
        Ok(Response::from_parts(head, upstream::whole(body)))
    }
}

impl Context {
    /// Refuses to go on from another principal's response or conversation.
    pub async fn check_owner(&self, chain: Option<&Chain>) -> Result<(), Failure> {
        let Some(Chain::After(id) | Chain::Conversation(id)) = chain.filter(|_| self.config().auth.is_on())
        else {
            return Ok(());
        };
        let is_own = match self.store().recall(vec![key_of(id)]).await?.pop() {
            Some(memory) => memory.principal == self.who.principal,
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
        Change::Remember(self.memory(key_of(response), &true))
    }
}

fn key_of(id: &str) -> Key {
    Key::builder(Key::OWNER, "").with(id).finish()
}
