//! The keys with which an audit log is verified.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::connector::Connector;
use crate::store::{PUBLIC_KEYS, PublicKey, SigningKey, parse_keys};

/// With whether they come from the store itself.
pub async fn own_keys(connector: &Connector) -> Result<(Vec<PublicKey>, bool)> {
    if let Some(remote) = connector.remote().await? {
        return Ok((parse_keys(&remote.get::<Vec<String>>("audit-keys").await?.join("\n"))?, true));
    }
    let list = connector.location.data_dir()?.join(PUBLIC_KEYS);
    let (keys, are_from_store) = match connector.location.store()? {
        Some(_) => (Ok(connector.store()?.integrity().signers().await?), true),
        None => (read_keys(&list), false),
    };
    // Nothing has been signed here yet.
    if (keys.as_ref().is_ok_and(Vec::is_empty) || (!are_from_store && !list.exists()))
        && let Some(source) = connector.location.signing_key()?
    {
        return Ok((vec![SigningKey::fetch(&source).await?.public()], false));
    }
    Ok((keys.context("this configuration has no keys; give the gateway's with --key, as `toolgate audit keys` prints them there")?, are_from_store))
}

pub fn read_keys(path: &Path) -> Result<Vec<PublicKey>> {
    let keys = fs::read_to_string(path).map_err(Into::into).and_then(|text| parse_keys(&text));
    keys.with_context(|| format!("cannot read public keys from {}", path.display()))
}
