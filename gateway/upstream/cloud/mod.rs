//! The credentials of AWS, Google Cloud and Azure on a request. Where they come from is in `chain`.

mod credentials;
mod crypto;
pub mod hosts;
mod key;
pub mod paths;
mod refusal;
pub mod sigv4;

pub use credentials::{AwsKeys, Cloud, CredentialSource, Credentials, Proof};
pub(super) use crypto::signing_context;
pub(super) use key::CloudCredential;
pub use key::CloudKey;
pub(super) use refusal::{screen, without_session_token};
