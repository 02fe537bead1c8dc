//! The messages that are still to be updated. They are state records, so any replica can do that, also after a restart.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::approvals::Question;
use crate::conversation::Key;
use crate::event::Id;
use crate::store::{Change, StateRecord, Store, StoreError};

/// It has no text of a call, so retention and a purge leave it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Post {
    pub question: Id,
    pub expires: String,
    pub channel: String,
    pub ts: String,
    /// It says that somebody has said yes, and does not yet say whether the call was released.
    pub shows_yes: bool,
}

/// They are one record, which is changed only by the replica that has the turn for its key.
pub(super) struct Posts(pub Vec<Post>);

impl Posts {
    pub fn key() -> Key {
        Key::builder(Key::SLACK_POSTS, "").finish()
    }

    pub async fn read(store: &Store) -> Result<Self, StoreError> {
        Ok(Self(recall(store, Self::key()).await?.unwrap_or_default()))
    }

    pub fn has(&self, question: Id) -> bool {
        self.0.iter().any(|post| post.question == question)
    }

    /// An answered question loses its call, so the block that shows it is kept for the update.
    pub fn adding(mut self, post: Post, question: &Question, shown: &Value) -> Vec<Change> {
        let shown = StateRecord {
            key: block_key(question.id),
            principal: question.principal.clone(),
            session: question.session.clone(),
            value: shown.to_string(),
        };
        self.0.push(post);
        vec![self.saving(), Change::Remember(shown)]
    }

    pub fn marking_yes(mut self, question: Id) -> Vec<Change> {
        self.0.iter_mut().for_each(|post| post.shows_yes |= post.question == question);
        vec![self.saving()]
    }

    pub fn removing(mut self, question: Id) -> Vec<Change> {
        self.0.retain(|post| post.question != question);
        vec![self.saving(), Change::Forget(block_key(question))]
    }

    fn saving(&self) -> Change {
        if self.0.is_empty() {
            return Change::Forget(Self::key());
        }
        let value = crate::audit::to_value(&self.0).to_string();
        Change::Remember(StateRecord {
            key: Self::key(),
            principal: String::new(),
            session: String::new(),
            value,
        })
    }
}

/// `None` once retention or a purge has removed it.
pub(super) async fn shown_block(store: &Store, question: Id) -> Result<Option<Value>, StoreError> {
    recall(store, block_key(question)).await
}

fn block_key(question: Id) -> Key {
    Key::builder("slack-block", "").with(question.as_str()).finish()
}

async fn recall<T: serde::de::DeserializeOwned>(store: &Store, key: Key) -> Result<Option<T>, StoreError> {
    Ok(store.recall(vec![key]).await?.pop().and_then(|record| serde_json::from_str(&record.value).ok()))
}
