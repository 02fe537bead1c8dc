//! Giving a request the upstream and the credentials of the `toolgate run` that it belongs to.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Uri;
use http::request::Parts;
use tokio::net::UnixStream;

use super::locate::split_upstream;
use super::run_protocol::{
    RunAnswer, RunQuery, RunTicket, Signer, SocketPath, Wanted, read_message, send_message,
};
use crate::config::Config;
use crate::event::Id;
use crate::gate::Failure;
use crate::upstream::ProviderKey;
use crate::upstream::cloud::{CloudKey, CredentialSource, Credentials};

const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(15);
/// A person may have to touch a security key.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_KEYS: usize = 256;
/// An agent that takes its base URL only as an argument gets the run's key as an AWS session token.
pub(super) const SESSION_TOKEN_HEADER: &str = "x-amz-security-token";

/// The credentials that runs have handed over, by run and upstream. They are used only while the run answers.
#[derive(Default)]
pub(super) struct RunUpstreams(Mutex<HashMap<(Id, String), Arc<ProviderKey>>>);

/// One upstream of one run.
struct Run {
    data_dir: PathBuf,
    ticket: RunTicket,
    upstream: String,
}

/// Removes it from the path, so that no log shows its key.
pub(super) fn take_ticket(head: &mut Parts) -> Option<RunTicket> {
    let (mut ticket, rest) = RunTicket::split_path(head.uri.path_and_query()?.as_str())?;
    let mut parts = head.uri.clone().into_parts();
    parts.path_and_query = rest.parse().ok();
    head.uri = Uri::from_parts(parts).unwrap_or_default();
    let in_header = || RunTicket::as_key(head.headers.get(SESSION_TOKEN_HEADER)?.to_str().ok()?);
    ticket.key = ticket.key.or_else(in_header);
    Some(ticket)
}

impl RunUpstreams {
    /// The configuration with the run's upstream in it.
    pub async fn add_to(
        &self,
        mut config: Arc<Config>,
        ticket: RunTicket,
        head: &Parts,
    ) -> Result<Arc<Config>, Failure> {
        if config.auth.is_on() {
            return Err(Failure::Forbidden("a team's gateway uses only its own upstreams".to_owned()));
        }
        let (upstream, path) = split_upstream(head.uri.path());
        let run = Run { data_dir: config.fixed.data_dir.clone(), ticket, upstream };
        let (url, signer) = match run.ask(Wanted::Upstream(path.to_owned()), UPSTREAM_TIMEOUT).await {
            Ok(RunAnswer::Upstream { url, signer }) => (url, signer),
            Ok(RunAnswer::Refused(why)) => return Err(Failure::Forbidden(why)),
            _ => {
                let why = "the `toolgate run` that this base URL belongs to has ended; start the agent again";
                return Err(Failure::Forbidden(why.to_owned()));
            }
        };
        let name = run.upstream.clone();
        Arc::make_mut(&mut config).set_upstream(&name, &url, signer.map(|signer| self.key_of(run, signer)));
        Ok(config)
    }

    fn key_of(&self, run: Run, Signer { cloud, region }: Signer) -> Arc<ProviderKey> {
        let mut keys = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let name = (run.ticket.run, run.upstream.clone());
        if let Some(key) = keys.get(&name) {
            return Arc::clone(key);
        }
        // One that is forgotten too early is only fetched again.
        let (folder, has_room) = (SocketPath::folder(&run.data_dir), keys.len() < MAX_KEYS);
        keys.retain(|(other, _), _| has_room && folder.join(other.as_str()).exists());
        let key = Arc::new(ProviderKey::Cloud(CloudKey::new(cloud, region, Arc::new(run)).of_the_client()));
        keys.insert(name, Arc::clone(&key));
        key
    }
}

impl Run {
    async fn ask(&self, wants: Wanted, timeout: Duration) -> Result<RunAnswer> {
        let query = RunQuery { ticket: self.ticket.clone(), upstream: self.upstream.clone(), wants };
        let asking = async {
            let socket = SocketPath::new(&self.data_dir, self.ticket.run)?;
            let mut stream = UnixStream::connect(&socket.path).await?;
            send_message(&mut stream, &query).await?;
            read_message(&mut stream).await
        };
        let answer = tokio::time::timeout(timeout, asking).await.context("it is silent").flatten();
        answer.context("cannot ask the `toolgate run` that holds them")
    }
}

impl CredentialSource for Run {
    fn fetch(&self) -> BoxFuture<'_, Result<Credentials>> {
        async {
            match self.ask(Wanted::Credentials, CREDENTIALS_TIMEOUT).await? {
                RunAnswer::Credentials(credentials) => Ok(credentials),
                RunAnswer::Refused(why) => bail!(why),
                RunAnswer::Upstream { .. } => bail!("the run has answered another question"),
            }
        }
        .boxed()
    }
}
