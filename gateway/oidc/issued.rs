//! What a provider's token endpoint gives out.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub struct IssuedTokens {
    pub access_token: Option<String>,
    pub id_token: Option<String>,
    pub refresh_token: Option<String>,
    /// The gateway adds this where it has redeemed the code itself. The admin commands need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolgate_login: Option<String>,
}

impl IssuedTokens {
    /// The one that a gateway takes. Many providers' access tokens are opaque, or for an API of their own.
    pub fn for_audience(&self, audience: &str) -> Option<&str> {
        let is_for_audience = |token: &&String| match &unverified_claims(token)["aud"] {
            Value::Array(several) => several.iter().any(|own| own == audience),
            one => one == audience,
        };
        self.access_token.iter().chain(&self.id_token).find(is_for_audience).map(String::as_str)
    }
}

/// Null for a token that is opaque.
pub fn unverified_claims(token: &str) -> Value {
    jsonwebtoken::dangerous::insecure_decode_claims(token).unwrap_or_default()
}
