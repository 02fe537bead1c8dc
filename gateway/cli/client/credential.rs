//! What proves to a gateway whom an agent works for.

use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::handover::key_of_variable;
use super::login::{Logins, SignIn, TokenError};

pub const KEY_HEADER: &str = "x-toolgate-key";

#[derive(Clone)]
pub enum AgentCredential {
    Key(String),
    SignIn(SignIn),
}

impl AgentCredential {
    /// That of `TOOLGATE_KEY`, or else of `toolgate login`, or else of `toolgate token --save`.
    pub fn find(gateway: &str, sign_in: impl FnOnce() -> Option<SignIn>) -> Option<Self> {
        let saved = || Logins::of_user().ok()?.saved_key(gateway).map(Self::Key);
        key_of_variable().map(Self::Key).or_else(|| sign_in().map(Self::SignIn)).or_else(saved)
    }

    pub async fn current(&self) -> Result<String, TokenError> {
        match self {
            Self::Key(key) => Ok(key.clone()),
            Self::SignIn(sign_in) => Ok(sign_in.token().await?.secret),
        }
    }

    /// What to try in the place of `refused`, if there is anything. The refusal may have been the provider's.
    pub async fn after_refusal(&self, refused: &str) -> Result<Option<String>, TokenError> {
        let Self::SignIn(sign_in) = self else { return Ok(None) };
        match sign_in.renew(refused).await {
            Ok(token) => Ok(Some(token.secret).filter(|secret| secret != refused)),
            Err(TokenError::Unavailable(_)) => Ok(None),
            Err(ended) => Err(ended),
        }
    }
}

/// Empty without a credential.
pub(super) async fn as_bearer(credential: Option<&AgentCredential>) -> Result<HeaderMap, TokenError> {
    let Some(credential) = credential else { return Ok(HeaderMap::new()) };
    let value = format!("Bearer {}", credential.current().await?).parse().ok();
    Ok(value.map(|value| (AUTHORIZATION, value)).into_iter().collect())
}
