//! Who is calling the agents' port. What proves that is taken out of the request.

use http::request::Parts;

use super::run_upstreams::SESSION_TOKEN_HEADER;
use crate::config::{Config, Identity, Mode};
use crate::gate::{Failure, Gate};
use crate::oidc::{Tokens, is_from};
use crate::policy::hashing::digest;
use crate::store::{Credential, CredentialKind};
use crate::telemetry::Attempt;
use crate::templates::template;
use crate::upstream::key::{KEY_HEADERS, key_in, without_keys};

const KEY_DIGITS: usize = 64;
const OWN_HEADER: &str = "x-toolgate-key";

/// Enough to tell tokens apart.
const TOKEN_ID_DIGITS: usize = 16;

pub(super) struct Identified {
    pub identity: Identity,
    /// What proved it, to be kept from hooks and logs.
    pub secret: Option<String>,
    /// What the log calls that.
    pub credential: Option<String>,
}

pub(super) async fn identify(
    gate: &Gate,
    tokens: &Tokens,
    config: &Config,
    head: &mut Parts,
) -> Result<Identified, Failure> {
    let auth = &config.auth;
    let vouched = head
        .extensions
        .get::<std::net::SocketAddr>()
        .and_then(|peer| auth.vouched_for(peer.ip(), &head.headers));
    for name in auth.proxy.iter().flat_map(|proxy| proxy.groups_header.iter().chain([&proxy.header])) {
        head.headers.remove(name.trim());
    }
    let is_token = |secret: &str| auth.oidc.as_ref().is_some_and(|oidc| is_from(oidc, secret));
    let secret = take_secret(head, |secret| CredentialKind::of_key(secret).is_some() || is_token(secret));
    // Whatever proves nothing is the client's to choose, and must not be able to hide text.
    if !auth.is_on() {
        let secret = secret.filter(|secret| is_key(secret));
        return Ok(Identified { identity: Identity::local(), secret, credential: None });
    }
    let (identity, credential) = match (secret.as_deref(), &auth.oidc, vouched) {
        (Some(token), Some(oidc), _) if is_token(token) => {
            let identity = tokens.check(oidc, token, config.depends_on_groups(), &gate.client).await?;
            (identity, format!("token:{}", &digest(token)[..TOKEN_ID_DIGITS]))
        }
        (Some(key), ..) if auth.takes_agent_keys() => holder_of_key(gate, key).await?,
        (.., Some(identity)) => {
            return Ok(Identified { identity, secret: None, credential: Some("proxy".to_owned()) });
        }
        _ => return Err(refused(what_is_needed(config))),
    };
    Ok(Identified { identity, secret, credential: Some(credential) })
}

/// Refuses a name that is disabled. `attempt` gets the name, unless that has been erased.
pub(super) async fn admit_name(
    gate: &Gate,
    config: &Config,
    identity: &Identity,
    attempt: &mut Attempt,
) -> Result<(), Failure> {
    if identity.is_local() {
        attempt.principal = Some(identity.principal.clone());
        return Ok(());
    }
    let names = match gate.store.people().names().await {
        // That mode serves without its store.
        Err(_) if config.for_caller(identity).mode == Mode::Observe => gate.store.people().last_names(),
        names => names?,
    };
    let state = names.state_of(&identity.principal);
    match state.is_erased() {
        true => attempt.access = None,
        false => attempt.principal = Some(identity.principal.clone()),
    }
    if state.is_refused() { Err(refused(&template!("disabled"))) } else { Ok(()) }
}

/// With the key's id.
async fn holder_of_key(gate: &Gate, key: &str) -> Result<(Identity, String), Failure> {
    match gate.store.credentials().find(key).await? {
        Some(Credential { kind: CredentialKind::Agent, principal, groups, id, .. }) => {
            Ok((Identity { principal, groups }, id.to_string()))
        }
        Some(_) => Err(refused("that key is for the console, and an agent needs one of its own")),
        None => Err(refused("the key is wrong, or it has expired or been revoked")),
    }
}

fn what_is_needed(config: &Config) -> &'static str {
    match (config.auth.takes_agent_keys(), &config.auth.oidc) {
        (true, _) => "a toolgate key is needed, in x-toolgate-key or in the place of the provider's key",
        (_, Some(_)) => {
            "a token of the team's identity provider is needed, in x-toolgate-key or as a bearer token"
        }
        _ => {
            "the request has to come through the team's proxy, which has to set the headers of [auth.proxy] itself"
        }
    }
}

fn refused(why: &str) -> Failure {
    Failure::Unauthenticated(why.to_owned())
}

/// Whether it has the whole form of a toolgate key.
fn is_key(secret: &str) -> bool {
    let digits = CredentialKind::of_key(secret).and(secret.split_once('_')).unwrap_or_default().1;
    digits.len() == KEY_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Removes every secret that is for the gateway, and returns the first.
fn take_secret(head: &mut Parts, is_ours: impl Fn(&str) -> bool) -> Option<String> {
    let mut found = Vec::new();
    for name in [OWN_HEADER].into_iter().chain(KEY_HEADERS).chain([SESSION_TOKEN_HEADER]) {
        let values = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let words = values.flat_map(|value| value.split([' ', ',']).map(str::to_owned).collect::<Vec<_>>());
        let is_secret = |word: &String| !word.is_empty() && !word.eq_ignore_ascii_case("bearer");
        let own: Vec<_> =
            words.filter(|word| is_secret(word) && (name == OWN_HEADER || is_ours(word))).collect();
        if !own.is_empty() {
            head.headers.remove(name);
        }
        found.extend(own);
    }
    let in_query = head
        .uri
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter_map(key_in)
        .find(|key| is_ours(key));
    if in_query.is_some() {
        head.uri = without_keys(&head.uri, is_ours);
    }
    found.into_iter().chain(in_query).next()
}
