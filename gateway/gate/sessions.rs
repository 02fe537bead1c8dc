//! The sessions that have a request open, and those that a person has stopped or whose principal is disabled.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use super::outcome::{Halt, HaltCause};
use super::plan::Plan;
use crate::event::Id;
use crate::policy::shell::join_quoted;
use crate::store::{Names, Stop, Store, StoreError};
use crate::templates::template;

#[derive(Default)]
pub(super) struct Sessions {
    /// By the reference of each open request.
    open: Mutex<HashMap<Id, SessionName>>,
    stops: watch::Sender<Stops>,
    reading_stops: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Stops {
    sessions: Vec<Stop>,
    names: Arc<Names>,
}

/// One request's session, which counts as open while this lives.
pub(super) struct OpenSession<'a> {
    sessions: &'a Sessions,
    request: Id,
    name: SessionName,
}

#[derive(Clone)]
struct SessionName {
    principal: String,
    id: String,
}

impl Sessions {
    /// Lets a person find the session before the log has it.
    pub fn open(&self, plan: &Plan) -> OpenSession<'_> {
        let name = SessionName { principal: plan.who.principal.clone(), id: plan.who.session.clone() };
        self.requests().insert(plan.reference, name.clone());
        OpenSession { sessions: self, request: plan.reference, name }
    }

    /// The principal and the session of each open request.
    pub fn all_open(&self) -> Vec<(String, String)> {
        self.requests().values().map(|name| (name.principal.clone(), name.id.clone())).collect()
    }

    pub async fn read_stops(&self, store: &Store) -> Result<(), StoreError> {
        let _in_order = self.reading_stops.lock().await;
        let stops =
            Stops { names: store.people().read_names().await?, sessions: store.decisions().stops().await? };
        self.stops.send_if_modified(|known| {
            let earlier = std::mem::replace(known, stops);
            earlier.sessions != known.sessions || !Arc::ptr_eq(&earlier.names, &known.names)
        });
        Ok(())
    }

    fn requests(&self) -> MutexGuard<'_, HashMap<Id, SessionName>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl OpenSession<'_> {
    /// The halt that a stop of this session calls for.
    pub fn stop(&self) -> Option<Halt> {
        let reason = self.sessions.stops.borrow().reason_for(&self.name)?;
        Some(Halt { cause: HaltCause::Stop, reason })
    }

    /// Ends once this session is stopped.
    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let (mut stops, name) = (self.sessions.stops.subscribe(), self.name.clone());
        async move { drop(stops.wait_for(|stops| stops.reason_for(&name).is_some()).await) }
    }
}

impl Drop for OpenSession<'_> {
    fn drop(&mut self) {
        self.sessions.requests().remove(&self.request);
    }
}

impl Stops {
    fn reason_for(&self, SessionName { principal, id }: &SessionName) -> Option<String> {
        if self.names.state_of(principal).is_refused() {
            return Some(template!("disabled"));
        }
        let stop = self.sessions.iter().find(|stop| stop.session == *id && stop.principal == *principal)?;
        Some(template!("stopped", by = stop.by, session = join_quoted(&[&stop.session])))
    }
}
