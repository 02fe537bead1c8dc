//! Telling the gateway of this run's own upstreams, and handing it their credentials, for as long as the run lasts.

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use subtle::ConstantTimeEq;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::cli::launch::{Plan, RunUpstream};
use crate::event::shown;
use crate::proxy::run_protocol::{
    RunAnswer, RunQuery, RunTicket, SocketPath, Wanted, read_message, send_message,
};

const MAX_CONNECTIONS: usize = 64;
const QUERY_TIMEOUT: Duration = Duration::from_secs(15);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// A younger socket may be about to listen.
const ABANDONED_AFTER: Duration = Duration::from_mins(1);

/// It stops answering when it is dropped.
pub struct UpstreamServer {
    socket: PathBuf,
    _serving: AbortOnDropHandle<()>,
}

struct Offer {
    ticket: RunTicket,
    upstreams: Vec<RunUpstream>,
}

impl UpstreamServer {
    /// It takes the plan's upstreams, if there are any.
    pub fn start(data_dir: &Path, plan: &mut Plan) -> Result<Option<Self>> {
        let (ticket, upstreams) = (plan.ticket.clone(), std::mem::take(&mut plan.upstreams));
        if upstreams.is_empty() {
            return Ok(None);
        }
        let folder = SocketPath::folder(data_dir);
        let socket = folder.join(ticket.run.as_str());
        let listen = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            remove_abandoned(data_dir);
            UnixListener::bind(&SocketPath::new(data_dir, ticket.run)?.path)
        };
        let listener = listen().with_context(|| {
            format!("cannot make the socket {}; choose a short, local `data_dir`", socket.display())
        })?;
        let serving = tokio::spawn(serve(listener, Arc::new(Offer { ticket, upstreams })));
        Ok(Some(Self { socket, _serving: AbortOnDropHandle::new(serving) }))
    }
}

impl Drop for UpstreamServer {
    fn drop(&mut self) {
        // If it stays, a later run removes it.
        drop(std::fs::remove_file(&self.socket));
    }
}

async fn serve(listener: UnixListener, offer: Arc<Offer>) {
    let limit = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let (permit, offer) = (Arc::clone(&limit).acquire_owned().await, Arc::clone(&offer));
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        tokio::spawn(async move {
            // The gateway reports a failure, since the agent has the screen.
            drop((offer.reply(stream).await, permit));
        });
    }
}

impl Offer {
    async fn reply(&self, mut stream: UnixStream) -> Result<()> {
        let query = tokio::time::timeout(QUERY_TIMEOUT, read_message(&mut stream)).await??;
        send_message(&mut stream, &self.answer(query).await).await
    }

    async fn answer(&self, RunQuery { ticket, upstream, wants }: RunQuery) -> RunAnswer {
        let Some(own) = self.upstreams.iter().find(|own| own.name == upstream) else {
            return RunAnswer::Refused(format!("the run has no upstream `{}`", shown(&upstream)));
        };
        let keys = ticket.key.as_ref().zip(self.ticket.key.as_ref());
        let has_key = keys.is_some_and(|(given, own)| given.as_bytes().ct_eq(own.as_bytes()).into());
        match (&own.login, wants) {
            (Some(_), _) if !has_key => {
                RunAnswer::Refused("only the run's own agent may use its credentials".to_owned())
            }
            (login, Wanted::Upstream(path)) => RunAnswer::Upstream {
                url: own.url_for(&path),
                signer: login.as_ref().map(|login| login.signer.clone()),
            },
            (Some(login), Wanted::Credentials) => match login.fetch().await {
                Ok(credentials) => RunAnswer::Credentials(credentials),
                Err(error) => RunAnswer::Refused(format!("{error:#}")),
            },
            (None, Wanted::Credentials) => RunAnswer::Refused("the run has no credentials".to_owned()),
        }
    }
}

/// Those of runs that were killed.
fn remove_abandoned(data_dir: &Path) {
    for entry in std::fs::read_dir(SocketPath::folder(data_dir)).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|own| own.modified()).ok().and_then(|time| time.elapsed().ok());
        let run = entry.file_name().to_str().and_then(|name| name.parse().ok());
        let is_dead = |run| {
            let connected = SocketPath::new(data_dir, run)
                .and_then(|socket| std::os::unix::net::UnixStream::connect(&socket.path));
            connected.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        };
        if age.is_some_and(|age| age > ABANDONED_AFTER) && run.is_some_and(is_dead) {
            drop(std::fs::remove_file(entry.path()));
        }
    }
}
