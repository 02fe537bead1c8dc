//! Starting and stopping the tasks that talk to Slack.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::api::Api;
use super::poster::Poster;
use super::{clicks, socket};
use crate::admin::Admin;
use crate::upstream::Connector;

const MAX_WAITING_CLICKS: usize = 256;

pub struct Slack {
    listener: JoinHandle<()>,
    poster: JoinHandle<()>,
    stopping: CancellationToken,
}

impl Slack {
    /// `None` without `[slack]`.
    pub fn start(admin: &Arc<Admin>) -> Option<Self> {
        let fixed = Arc::clone(&admin.live.last().fixed);
        let api = Arc::new(Api::new(fixed.slack.clone()?, fixed.extra_roots.clone()));
        let (sender, receiver) = mpsc::channel(MAX_WAITING_CLICKS);
        let (connector, stopping) =
            (Connector::http1_only(fixed.extra_roots.clone()), CancellationToken::new());
        tokio::spawn(clicks::answer_all(Arc::clone(admin), Arc::clone(&api), receiver));
        Some(Self {
            listener: tokio::spawn(socket::listen(Arc::clone(&api), connector, sender)),
            poster: tokio::spawn(Poster { admin: Arc::clone(admin), api }.run(stopping.clone())),
            stopping,
        })
    }

    /// Leaves clicks to the other replicas, and updates the messages of the questions that have ended.
    pub async fn stop(self) {
        self.listener.abort();
        self.stopping.cancel();
        drop(self.poster.await);
    }
}
