//! A cloud's credentials that the gateway holds: keeping them fresh, and putting them on a request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arc_swap::ArcSwapOption;
use http::{HeaderMap, Request, Uri};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::credentials::{Cloud, CredentialSource, Credentials, Proof};
use super::hosts::{AwsHost, AwsService, is_region};
use super::sigv4;
use crate::upstream::body::Payload;
use crate::upstream::headers::clean_request_headers;
use crate::upstream::key::{drop_login_beta, key_value, remove_accounts, remove_keys};

/// They are renewed this many seconds before they expire, or halfway through a shorter life.
const RENEWAL_SECONDS: i64 = 5 * 60;
/// After a renewal that did not help, while the old ones still hold.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);
/// After a fetch that did not help, when there is nothing to use instead.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const FETCH_TIME: Duration = Duration::from_mins(1);

/// The credentials, or why there are none.
type Fetched = Result<Arc<Kept>, String>;

pub struct CloudKey {
    cloud: Cloud,
    region: Option<String>,
    source: Arc<dyn CredentialSource>,
    /// The holder's own choice of account. `None` if the client is the holder.
    account_headers: Option<HeaderMap>,
    current: ArcSwapOption<Kept>,
    /// Held during a fetch. It has the time and the outcome of the last one that did not help.
    last_failure: Mutex<Option<(Instant, Fetched)>>,
}

struct Kept {
    credentials: Credentials,
    /// In seconds since 1970, as the other clock stands still while a laptop sleeps.
    renew_at: Option<i64>,
}

/// What one request is sent with.
pub(in crate::upstream) struct CloudCredential<'k> {
    key: &'k CloudKey,
    kept: Arc<Kept>,
    /// Only for AWS's keys.
    scope: Option<(AwsService, String)>,
    /// Where a token goes.
    header: &'static str,
}

impl CloudKey {
    /// Without a `region`, AWS's is the one in the address, or else the source's.
    pub fn new(cloud: Cloud, region: Option<String>, source: Arc<dyn CredentialSource>) -> Self {
        let (account_headers, current) = (Some(HeaderMap::new()), ArcSwapOption::empty());
        Self { cloud, region, source, account_headers, current, last_failure: Mutex::default() }
    }

    pub fn with_account_headers(self, mut headers: HeaderMap) -> Self {
        clean_request_headers(&mut headers);
        Self { account_headers: Some(headers), ..self }
    }

    /// For credentials that are the client's own, so that its choice of an account stands.
    pub fn of_the_client(self) -> Self {
        Self { account_headers: None, ..self }
    }

    pub fn cloud(&self) -> Cloud {
        self.cloud
    }

    /// What is known without fetching, to keep that from hooks and logs.
    pub fn known(&self) -> Vec<String> {
        let mut secrets = self.source.secrets();
        secrets.extend(self.current.load().iter().flat_map(|kept| kept.credentials.proof.secrets().cloned()));
        secrets
    }

    /// Fetches them, unless they are at hand.
    pub async fn check(&self) -> Result<(), String> {
        self.get(None).await.map(drop)
    }

    /// For a request to `upstream` with the client's `headers`. They are other than `refused`, if others can be had.
    pub(in crate::upstream) async fn credential(
        &self,
        upstream: &str,
        (uri, headers): (&Uri, &HeaderMap),
        refused: Option<&CloudCredential<'_>>,
    ) -> Result<CloudCredential<'_>, String> {
        // A client that has given its own credentials has no API key, so its token is for somebody else.
        let takes_api_key = self.cloud == Cloud::Aws && self.account_headers.is_some();
        if let Some((header, key)) = sigv4::api_key(headers, uri).filter(|_| takes_api_key) {
            let kept = Arc::new(Kept::new(Credentials::token(key.to_owned(), None)));
            return Ok(CloudCredential { key: self, kept, scope: None, header });
        }
        let kept = self.get(refused.map(CloudCredential::proof)).await?;
        let scope = match kept.credentials.proof {
            Proof::AwsKeys(_) => {
                let region = AwsHost::of(uri).map(|host| host.region).or_else(|| self.region.clone());
                let region = region.or_else(|| kept.credentials.region.clone()).ok_or_else(|| {
                    format!("no region is known; set `region` under [upstreams.{upstream}], or AWS_REGION")
                })?;
                Some((sigv4::service_for(upstream, uri, headers), region))
            }
            Proof::Token { .. } => None,
        };
        Ok(CloudCredential { key: self, kept, scope, header: "authorization" })
    }

    /// One request fetches for all. The others wait for it only if they have nothing to use meanwhile.
    async fn get(&self, refused: Option<&Proof>) -> Fetched {
        let usable = || {
            let current = self.current.load_full();
            current.filter(|kept| {
                Some(&kept.credentials.proof) != refused && !has_come(kept.credentials.expires)
            })
        };
        let fresh = || usable().filter(|kept| !has_come(kept.renew_at));
        if let Some(kept) = fresh() {
            return Ok(kept);
        }
        let mut last_failure = match (self.last_failure.try_lock(), usable()) {
            (Ok(turn), _) => turn,
            (Err(_), Some(kept)) => return Ok(kept),
            (Err(_), None) => self.last_failure.lock().await,
        };
        let pause = if usable().is_some() { RENEWAL_PAUSE } else { RETRY_PAUSE };
        let recent = last_failure.clone().filter(|(time, _)| time.elapsed() < pause);
        let outcome = match fresh().map(Ok).or(recent.map(|(_, outcome)| outcome)) {
            Some(outcome) => outcome,
            None => {
                let outcome = Box::pin(self.fetch()).await.map_err(|error| format!("{error:#}"));
                match &outcome {
                    Ok(kept) => self.current.store(Some(Arc::clone(kept))),
                    Err(why) => tracing::warn!("cannot get {} credentials: {why}", self.cloud),
                }
                *last_failure = fresh().is_none().then(|| (Instant::now(), outcome.clone()));
                outcome
            }
        };
        outcome.or_else(|why| usable().ok_or(why))
    }

    async fn fetch(&self) -> Result<Arc<Kept>> {
        let credentials =
            timeout(FETCH_TIME, self.source.fetch()).await.ok().context("fetching them took too long")??;
        ensure!(credentials.proof.is_well_formed(), "a part of them is empty, or more than one word");
        ensure!(credentials.region.as_deref().is_none_or(is_region), "their region is no region's name");
        ensure!(
            !has_come(credentials.expires),
            "they have expired; sign in again, or check this machine's clock"
        );
        Ok(Arc::new(Kept::new(credentials)))
    }
}

impl Kept {
    fn new(credentials: Credentials) -> Self {
        let now = Timestamp::now().as_second();
        let renew_at = credentials.expires.map(|end| end - RENEWAL_SECONDS.min(end.saturating_sub(now) / 2));
        Self { credentials, renew_at }
    }
}

impl CloudCredential<'_> {
    pub fn proof(&self) -> &Proof {
        &self.kept.credentials.proof
    }

    /// Puts it in the place of whatever the client sent. Nothing may change the request after this.
    pub fn apply(&self, request: &mut Request<Payload>) -> Result<()> {
        match &self.key.account_headers {
            Some(own) => remove_accounts(request, own),
            None => remove_keys(request),
        }
        drop_login_beta(request.headers_mut());
        match self.proof() {
            Proof::AwsKeys(keys) => {
                let (service, region) = self.scope.as_ref().context("no region is known")?;
                sigv4::sign(request, keys, *service, region)
            }
            Proof::Token { token, quota_project } => {
                request.headers_mut().insert(self.header, key_value(self.header, token)?);
                if let Some(project) = quota_project {
                    request.headers_mut().entry("x-goog-user-project").or_insert(project.parse()?);
                }
                Ok(())
            }
        }
    }
}

fn has_come(time: Option<i64>) -> bool {
    time.is_some_and(|time| time <= Timestamp::now().as_second())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::FutureExt;
    use futures_util::future::{BoxFuture, join_all};

    use super::*;

    /// Its tokens are `0`, `1` and so on, until it has given `limit`.
    struct Counter {
        fetches: AtomicUsize,
        limit: usize,
    }

    impl CredentialSource for Counter {
        fn fetch(&self) -> BoxFuture<'_, Result<Credentials>> {
            let fetching = async {
                tokio::task::yield_now().await;
                let number = self.fetches.fetch_add(1, Ordering::Relaxed);
                ensure!(number < self.limit, "down");
                Ok(Credentials::token(number.to_string(), Some(Timestamp::now().as_second() + 3600)))
            };
            fetching.boxed()
        }
    }

    /// What three requests at once get when the key holds `old`, and the number of fetches.
    async fn three_requests(seconds_left: i64, limit: usize) -> (String, usize) {
        let source = Arc::new(Counter { fetches: 0.into(), limit });
        let key = CloudKey::new(Cloud::Google, None, source.clone());
        let credentials = Credentials::token("old".into(), Some(Timestamp::now().as_second() + seconds_left));
        key.current.store(Some(Arc::new(Kept { credentials, renew_at: Some(0) })));
        let mut outcomes = join_all([key.get(None), key.get(None)]).await;
        outcomes.push(key.get(None).await);
        let shown = |outcome: Fetched| {
            outcome.map_or_else(|why| why, |kept| kept.credentials.proof.secrets().cloned().collect())
        };
        (
            outcomes.into_iter().map(shown).collect::<Vec<_>>().join(" "),
            source.fetches.load(Ordering::Relaxed),
        )
    }

    #[tokio::test]
    async fn one_request_renews_and_the_others_wait_only_after_the_end() {
        assert_eq!(three_requests(200, 9).await, ("0 old 0".into(), 1));
        assert_eq!(three_requests(-1, 9).await, ("0 0 0".into(), 1));
    }

    #[tokio::test]
    async fn a_failed_renewal_matters_only_after_the_end() {
        assert_eq!(three_requests(200, 0).await, ("old old old".into(), 1));
        assert_eq!(three_requests(-1, 0).await, ("down down down".into(), 1));
    }
}
