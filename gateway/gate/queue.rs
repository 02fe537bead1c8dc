//! Running one main request of a session at a time.

use std::sync::Arc;
use std::time::Duration;

use super::Gate;
use super::claims::Claim;
use super::context::Context;
use super::failure::Failure;
use crate::config::Mode;
use crate::store::Key;

/// Beyond the time that a question may take.
const PATIENCE: Duration = Duration::from_mins(10);

pub(super) struct Turn {
    here: Claim,
    /// Where other gateways have to wait too.
    everywhere: Option<(Arc<Gate>, Key)>,
}

pub(super) async fn wait_for_turn(context: &Context) -> Result<Option<Turn>, Failure> {
    let (config, caller, store) = (context.config(), &context.caller, context.store());
    let is_main = caller.has_session
        && !caller.is_side_request()
        && caller.parent.is_none()
        && caller.agent_id.is_empty();
    if !config.queues_sessions || !is_main || config.mode == Mode::Observe {
        return Ok(None);
    }
    let key = Key::builder("turn", &context.who.principal).with(&context.who.session).finish();
    let waiting = async {
        let here = context.gate.claims.take(key).await;
        let turn = Turn { here, everywhere: store.is_shared().then(|| (Arc::clone(&context.gate), key)) };
        while turn.everywhere.is_some() && !store.take_turn(key).await? {
            store.news().await;
        }
        Ok(Some(turn))
    };
    let busy = |_| Failure::Busy("one request of a session at a time".to_owned(), Duration::from_secs(1));
    tokio::time::timeout(config.approval_timeout + PATIENCE, waiting).await.map_err(busy)?
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some((gate, key)) = self.everywhere.take() else { return };
        let here = self.here.take();
        gate.background.clone().spawn(async move {
            // Until the store is back, the turn cannot go to anybody.
            while gate.store.end_turn(key).await.is_err() {
                gate.store.news().await;
            }
            drop(here);
        });
    }
}
