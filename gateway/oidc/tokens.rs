//! Checking an identity provider's tokens, with keys that follow its rotations.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde_json::Value;
use tokio::sync::Mutex;

use super::http::{discovery_document, get};
use super::issued::unverified_claims;
use crate::config::{Identity, Oidc};
use crate::upstream::Client;

/// So that a key that the provider has withdrawn stops working.
const FRESH_FOR: Duration = Duration::from_mins(5);
/// While the provider is away.
const USABLE_FOR: Duration = Duration::from_hours(1);
/// Anybody can send a token with an unknown key.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const LEEWAY_SECONDS: u64 = 30;

pub enum TokenRefusal {
    /// It completes the words "the token".
    Invalid(String),
    /// The issuer's keys cannot be fetched.
    NoKeys,
}

#[derive(Default)]
pub struct Tokens {
    keys: ArcSwapOption<KeySet>,
    last_attempt: Mutex<Option<Instant>>,
}

struct KeySet {
    /// The issuer, and the address if one is configured.
    of: (String, Option<String>),
    fetched: Instant,
    keys: Vec<(Option<String>, DecodingKey)>,
}

/// Whether a secret says that it is this issuer's. A provider's own login may be a token too.
pub fn is_from(oidc: &Oidc, secret: &str) -> bool {
    unverified_claims(secret)["iss"].as_str().is_some_and(|issuer| oidc.issuers().contains(&issuer))
}

impl Tokens {
    pub async fn check(
        &self,
        oidc: &Oidc,
        token: &str,
        needs_groups: bool,
        client: &Client,
    ) -> Result<Identity, TokenRefusal> {
        self.check_for(&oidc.audience, oidc, token, needs_groups, client).await
    }

    /// The console's client may be an audience of its own.
    pub async fn check_for(
        &self,
        audience: &str,
        oidc: &Oidc,
        token: &str,
        needs_groups: bool,
        client: &Client,
    ) -> Result<Identity, TokenRefusal> {
        let refused = |why: &str| TokenRefusal::Invalid(why.to_owned());
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| refused("is not signed in a known way"))?;
        let keys = self.keys_for(oidc, header.kid.as_ref(), client).await.ok_or(TokenRefusal::NoKeys)?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&oidc.issuers());
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
        let outcomes = keys
            .matching(header.kid.as_ref())
            .map(|key| jsonwebtoken::decode::<Value>(token, key, &validation));
        let claims = match outcomes.min_by_key(Result::is_err) {
            Some(Ok(token)) => token.claims,
            failure => {
                return Err(refused(match failure.and_then(Result::err).map(|error| error.into_kind()) {
                    Some(ErrorKind::ExpiredSignature) => "has expired",
                    Some(ErrorKind::ImmatureSignature) => "is not valid yet",
                    Some(ErrorKind::InvalidAudience) => "is for another audience",
                    Some(ErrorKind::MissingRequiredClaim(_)) => "lacks its expiry or its audience",
                    _ => "is not signed by a key of its issuer",
                }));
            }
        };
        oidc.identity(&claims, needs_groups).map_err(TokenRefusal::Invalid)
    }

    async fn keys_for(&self, oidc: &Oidc, id: Option<&String>, client: &Client) -> Option<Arc<KeySet>> {
        let of = (oidc.issuer.clone(), oidc.jwks_url.clone());
        let known = |age| self.keys.load_full().filter(|set| set.of == of && set.fetched.elapsed() < age);
        let having = |age| known(age).filter(|set| set.matching(id).next().is_some());
        if let Some(keys) = having(FRESH_FOR) {
            return Some(keys);
        }
        let asked = Instant::now();
        let mut last_attempt = match (self.last_attempt.try_lock(), having(USABLE_FOR)) {
            (Ok(turn), _) => turn,
            (Err(_), Some(keys)) => return Some(keys),
            (Err(_), None) => self.last_attempt.lock().await,
        };
        // One fetch serves all who were waiting when it began.
        if last_attempt.is_none_or(|time| time < asked) {
            tokio::time::sleep(
                last_attempt.map_or(Duration::ZERO, |time| MIN_FETCH_INTERVAL.saturating_sub(time.elapsed())),
            )
            .await;
            *last_attempt = Some(Instant::now());
            match tokio::time::timeout(FETCH_TIMEOUT, fetch(oidc, client))
                .await
                .context("it is silent")
                .flatten()
            {
                Ok(keys) => {
                    self.keys.store(Some(Arc::new(KeySet { of: of.clone(), fetched: Instant::now(), keys })))
                }
                Err(error) => tracing::error!("cannot get the keys of the issuer {}: {error:#}", oidc.issuer),
            }
        }
        known(USABLE_FOR)
    }
}

impl KeySet {
    fn matching(&self, id: Option<&String>) -> impl Iterator<Item = &DecodingKey> {
        self.keys.iter().filter(move |(own, _)| id.is_none() || own.as_ref() == id).map(|(_, key)| key)
    }
}

async fn fetch(oidc: &Oidc, client: &Client) -> Result<Vec<(Option<String>, DecodingKey)>> {
    let address = match &oidc.jwks_url {
        Some(address) => address.clone(),
        None => {
            let about = discovery_document(&oidc.issuer, client).await?;
            about["jwks_uri"].as_str().context("its configuration has no `jwks_uri`")?.to_owned()
        }
    };
    let read = |key: &Value| {
        let key: Jwk = serde_json::from_value(key.clone()).ok()?;
        // A shared secret that is published proves nothing.
        let decoding =
            DecodingKey::from_jwk(&key).ok().filter(|own| own.family() != AlgorithmFamily::Hmac)?;
        (key.common.public_key_use != Some(PublicKeyUse::Encryption)).then_some((key.common.key_id, decoding))
    };
    Ok(get(&address, client).await?["keys"]
        .as_array()
        .context("it lists no keys")?
        .iter()
        .filter_map(read)
        .collect())
}
