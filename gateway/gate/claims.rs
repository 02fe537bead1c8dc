//! Taking turns by key, so that a request and its retry do not both run a hook.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::store::Key;

#[derive(Default)]
pub(super) struct Claims(Mutex<HashMap<Key, Weak<Semaphore>>>);

pub(super) type Claim = Option<OwnedSemaphorePermit>;

impl Claims {
    pub async fn take(&self, key: Key) -> Claim {
        self.turn_for(key).acquire_owned().await.ok()
    }

    fn turn_for(&self, key: Key) -> Arc<Semaphore> {
        let mut turns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Semaphore::new(1)));
        turns.insert(key, Arc::downgrade(&turn));
        turn
    }
}
