//! The secrets that tie a provider's answer to the sign-in that asked for it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::http::ProviderError;
use super::issued::{IssuedTokens, unverified_claims};
use crate::policy::hashing::{digest, sha256};

/// The state, the nonce and PKCE's verifier all follow from one random secret, so only that has to be kept.
pub struct Authorization(pub String);

/// The query with which a provider sends the browser back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
    pub state: String,
    code: Option<String>,
    error: Option<String>,
    error_description: String,
}

impl Authorization {
    pub fn state(&self) -> String {
        self.derived("state")
    }

    pub fn nonce(&self) -> String {
        self.derived("nonce")
    }

    pub fn verifier(&self) -> String {
        self.derived("verifier")
    }

    pub(super) fn challenge(&self) -> String {
        URL_SAFE_NO_PAD.encode(sha256(self.verifier()))
    }

    pub fn is_answered_by(&self, callback: &Callback) -> bool {
        self.state().as_bytes().ct_eq(callback.state.as_bytes()).into()
    }

    /// Whether the id token was issued for this sign-in. It says nothing of the signature.
    pub fn has_led_to(&self, tokens: &IssuedTokens) -> bool {
        tokens.id_token.as_ref().is_some_and(|token| unverified_claims(token)["nonce"] == self.nonce())
    }

    fn derived(&self, purpose: &str) -> String {
        digest(format!("{purpose} {}", self.0))
    }
}

impl Callback {
    pub fn code(self) -> Result<String, ProviderError> {
        match (self.code, self.error) {
            (Some(code), None) => Ok(code),
            (_, error) => {
                Err(ProviderError::refused(error.as_deref().unwrap_or("no code"), &self.error_description))
            }
        }
    }
}
