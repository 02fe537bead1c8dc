//! OpenID Connect: checking an identity provider's tokens, and getting them for a person.

mod authorization;
mod http;
mod issued;
mod provider;
mod tokens;

pub use authorization::{Authorization, Callback};
pub use http::{Endpoint, ProviderError};
pub use issued::{IssuedTokens, unverified_claims};
pub use provider::{Grant, Provider};
pub use tokens::{TokenRefusal, Tokens, is_from};
