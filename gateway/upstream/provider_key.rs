//! What the gateway holds for an upstream, in the place of its clients' credentials.

use std::fmt;

use super::cloud::{Cloud, CloudKey};
use super::key::HeldKey;

pub enum ProviderKey {
    Plain(HeldKey),
    Cloud(CloudKey),
}

impl ProviderKey {
    pub fn cloud(&self) -> Option<Cloud> {
        match self {
            Self::Plain(_) => None,
            Self::Cloud(key) => Some(key.cloud()),
        }
    }

    /// What is known of it without fetching, to keep that from hooks and logs.
    pub fn known(&self) -> Vec<String> {
        match self {
            Self::Plain(key) => key.known().into_iter().collect(),
            Self::Cloud(key) => key.known(),
        }
    }

    /// Fetches it, unless it is at hand.
    pub async fn check(&self) -> Result<(), String> {
        match self {
            Self::Plain(key) => key.get(None).await.map(drop),
            Self::Cloud(key) => key.check().await,
        }
    }
}

impl fmt::Debug for ProviderKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ProviderKey")
    }
}
