//! What is kept of a sign-in.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::config::OidcClient;
use crate::oidc::unverified_claims;

/// A token is renewed with a third of its life left, or this much.
const LONGEST_MARGIN: Duration = Duration::from_mins(10);

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// As it was given to `toolgate login`.
    pub gateway: String,
    /// The addresses of its two ports.
    pub aliases: Vec<String>,
    /// As of signing in, so that a gateway cannot have the refresh token sent elsewhere later.
    pub client: OidcClient,
    pub token: AgentToken,
    /// `None` if they are in the keyring.
    pub secrets: Option<Secrets>,
    /// Why the provider renews it no more.
    pub ended: Option<String>,
    /// When the last renewal failed, and why, unless one has worked since.
    pub failure: Option<(SystemTime, String)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Secrets {
    pub refresh_token: Option<String>,
    /// What the admin port needs beside a token.
    pub login: Option<String>,
}

/// Its times are the wall clock's, since the other clock stops while a laptop sleeps.
#[derive(Clone, Serialize, Deserialize)]
pub struct AgentToken {
    pub secret: String,
    pub expires: SystemTime,
    received: SystemTime,
}

impl Record {
    pub fn failure_since(&self, start: SystemTime) -> Option<&str> {
        let (time, why) = self.failure.as_ref()?;
        (start..=SystemTime::now()).contains(time).then_some(why.as_str())
    }
}

impl AgentToken {
    /// `None` if it has no expiry.
    pub(super) fn new(secret: &str, now: SystemTime) -> Option<Self> {
        let claims = unverified_claims(secret);
        let time = |name: &str| Duration::try_from_secs_f64(claims[name].as_f64()?).ok();
        let stated = SystemTime::UNIX_EPOCH.checked_add(time("exp")?)?;
        let counted = time("iat").and_then(|issued| now.checked_add(time("exp")?.checked_sub(issued)?));
        // This machine's clock may differ from the provider's. It surely does if a new token seems to have expired.
        let expires =
            counted.map_or(stated, |counted| if stated <= now { counted } else { counted.min(stated) });
        Some(Self { secret: secret.to_owned(), expires, received: now })
    }

    /// Also if the clock has been set back, after which its age is unknown.
    pub(super) fn is_due(&self, now: SystemTime) -> bool {
        let life = self.expires.duration_since(self.received).unwrap_or_default();
        now < self.received || now + LONGEST_MARGIN.min(life / 3) >= self.expires
    }
}
