//! Finding what earlier calls have written, for a call that runs or copies a file. Other calls never get here.

use std::sync::{Arc, Mutex, PoisonError};

use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use crate::config::Config;
use crate::conversation::LoggedWrites;
use crate::engine::{WorkQueue, WorkerError};
use crate::event::Who;
use crate::store::{Cursor, Events, Lookup, Store, StoreError};

/// For all sessions. One that has been dropped is read from the log again.
const CACHE_BYTES: u64 = 32 << 20;
const ENTRY_BYTES: usize = 512;

/// The policy's digest, the principal and the session.
type SessionKey = [String; 3];

/// How far each session's log has been read, and what that came to.
pub(super) struct SessionWrites(Mutex<Cache<SessionKey, Arc<LoggedWrites>, ByBytes>>);

#[derive(Debug, thiserror::Error)]
pub(super) enum Unavailable {
    #[error("the files that earlier calls wrote cannot be looked up: {0}")]
    Store(#[from] StoreError),
    #[error(transparent)]
    Worker(#[from] WorkerError),
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<SessionKey, Arc<LoggedWrites>> for ByBytes {
    fn weight(&self, key: &SessionKey, writes: &Arc<LoggedWrites>) -> u64 {
        (ENTRY_BYTES + key.iter().map(String::len).sum::<usize>() + writes.bytes()) as u64
    }
}

impl Default for SessionWrites {
    fn default() -> Self {
        Self(Mutex::new(Cache::with_weighter(CACHE_BYTES, ByBytes)))
    }
}

impl SessionWrites {
    /// Reads the events that have come since the last time, from any gateway. `home` is that of a local agent.
    pub async fn of(
        &self,
        who: &Who,
        config: &Arc<Config>,
        home: Option<&str>,
        store: &Store,
        queue: &WorkQueue<'_>,
    ) -> Result<Arc<LoggedWrites>, Unavailable> {
        let (principal, session) = (&who.principal, &who.session);
        let key = [config.stamp.policy.to_string(), principal.clone(), session.clone()];
        let cache = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut writes = cache().get(&key).cloned().unwrap_or_default();
        let lookup =
            Lookup { principal: Some(principal.clone()), session: Some(session.clone()), is_notable: false };
        loop {
            let lines = store.events(Cursor::After(writes.position), lookup.clone()).await?;
            if lines.is_empty() {
                cache().insert(key, Arc::clone(&writes));
                return Ok(writes);
            }
            let (config, home) = (Arc::clone(config), home.map(str::to_owned));
            let add = move || {
                let own = Arc::make_mut(&mut writes);
                lines
                    .iter()
                    .for_each(|(position, line)| own.add(*position, line, &config.profiles, home.as_deref()));
                writes
            };
            writes = queue.costing(usize::MAX, add).await?;
        }
    }
}
