//! What the agents' port tells `toolgate run` and `toolgate doctor`.

use std::collections::BTreeMap;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderValue, Response, Uri};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::agents::{stated_roots, stated_run};
use crate::audit::Gaps;
use crate::config::repository::sent;
use crate::config::{About, Config, Identity, Live};
use crate::gate::{Failure, RunReport, RunWatch, take_approval};
use crate::store::{SessionQuery, Store, StoreError};
use crate::upstream::{self, Body};
use crate::wire::history::InvalidRequest;

const LONGEST_POLL: Duration = Duration::from_secs(25);
const STORE_PATIENCE: Duration = Duration::from_secs(5);
pub const MAX_HOOK_EVENT_BYTES: usize = 1 << 20;
/// At the start of a path, it says that `run` has switched on the agent's question tool.
pub const QUESTIONS_PREFIX: &str = "/~questions";

pub(super) async fn about(mut about: About, config: &Config, live: &Live, store: &Store) -> Response<Body> {
    if let Some(principal) = &about.principal {
        // The cause quotes the policy, which not every principal may read.
        about.config_error = live.problem().map(|problem| match config.auth.is_on() {
            true => "an admin can see why on the console's Policy page".to_owned(),
            false => problem.to_string(),
        });
        let reading = tokio::time::timeout(STORE_PATIENCE, last_requests(store, principal));
        about.last_requests = reading.await.ok().and_then(Result::ok);
    }
    json(&about)
}

pub(super) async fn run(store: &Store, run: &str) -> Result<Response<Body>, Failure> {
    let run = run.parse().map_err(|_| InvalidRequest("that is no id of a run".to_owned()))?;
    Ok(json(&RunReport::read(store, run).await?))
}

pub(super) async fn approval(
    store: &Store,
    config: &Config,
    identity: &Identity,
    agent: &str,
    event: &serde_json::Value,
) -> Result<Response<Body>, Failure> {
    let profile =
        config.profiles.named(agent).ok_or_else(|| InvalidRequest("that is no agent's name".to_owned()))?;
    Ok(json(&take_approval(store, &identity.principal, profile, event).await?))
}

pub(super) async fn gaps(
    store: &Store,
    config: &Config,
    principal: &str,
    uri: &Uri,
) -> Result<Response<Body>, Failure> {
    let mut pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let since = pairs.find(|(name, _)| name == "since").map(|(_, value)| value);
    // Writes keep their order, so this waits for the records of requests that have just ended.
    store.commit(Vec::new()).await?;
    Ok(json(&Gaps::read(store, &config.profiles, Some(principal.to_owned()), since.as_deref()).await?))
}

/// What a run follows. `asker` is the principal, and where they find the console.
pub(super) async fn watch(
    store: &Store,
    uri: &Uri,
    asker: (&str, &str),
    stopping: &CancellationToken,
) -> Result<Response<Body>, Failure> {
    let unknown = || InvalidRequest("that names no run, or nothing to know of one".to_owned());
    let (run, what) = uri.path()[RunWatch::PATH.len()..].split_once('/').ok_or_else(unknown)?;
    let run = RunWatch(run.parse().map_err(|_| unknown())?);
    let given = |name: &str| {
        let mut pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        pairs.find(|(own, _)| own == name).map(|(_, value)| value).unwrap_or_default()
    };
    match what {
        "summary" => Ok(json(&run.summary(store, asker.0, &given("agent")).await?)),
        "questions" => {
            let waiting =
                stopping.run_until_cancelled(run.next_questions(store, asker, given("known").parse().ok()));
            let questions = tokio::time::timeout(LONGEST_POLL, waiting).await.ok().flatten();
            Ok(json(&questions.transpose()?.unwrap_or_default()))
        }
        _ => Err(unknown().into()),
    }
}

async fn last_requests(store: &Store, principal: &str) -> Result<BTreeMap<String, String>, StoreError> {
    // Writes keep their order, so this waits for the records of requests that have just ended.
    store.commit(Vec::new()).await?;
    let query = SessionQuery { principal: Some(principal.to_owned()), ..SessionQuery::default() };
    let newest_first = store.totals().sessions(query).await?;
    Ok(newest_first.into_iter().rev().map(|session| (session.agent, session.last)).collect())
}

/// Moves what `run` has put at the start of the path into headers, as not every agent takes headers.
pub(super) fn take_prefixes(head: &mut Parts) {
    take_prefix(head, RunWatch::HEADER, |path| {
        RunWatch::split_path(path).map(|(run, rest)| (run.into(), rest))
    });
    take_prefix(head, stated_roots::HEADER, stated_roots::split_path);
    take_prefix(head, sent::HEADER, sent::split_path);
    take_prefix(head, stated_run::HEADER, stated_run::split_path);
    take_prefix(head, RunReport::HEADER, |path| {
        RunReport::split_path(path).map(|(run, rest)| (run.into(), rest))
    });
    take_prefix(head, "x-toolgate-questions", |path| {
        Some(("on".into(), path.strip_prefix(QUESTIONS_PREFIX).filter(|rest| rest.starts_with('/'))?))
    });
}

fn take_prefix(head: &mut Parts, header: &'static str, split: impl Fn(&str) -> Option<(Vec<u8>, &str)>) {
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let Some((value, rest)) = split(target) else { return };
    let mut parts = head.uri.clone().into_parts();
    parts.path_and_query = rest.parse().ok();
    if let (Ok(value), Ok(uri)) = (HeaderValue::from_bytes(&value), Uri::from_parts(parts)) {
        head.headers.insert(header, value);
        head.uri = uri;
    }
}

fn json(value: &impl Serialize) -> Response<Body> {
    Response::new(upstream::whole(crate::audit::to_value(value).to_string()))
}
