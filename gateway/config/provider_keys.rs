//! The settings of an upstream that say which key, or which cloud's credentials, the gateway holds for it.

use std::sync::Arc;

use http::{HeaderMap, Uri};
use rustls::pki_types::CertificateDer;

use super::location::Location;
use super::schema::UpstreamEntry;
use crate::upstream::cloud::hosts::{AwsHost, default_url, is_region};
use crate::upstream::cloud::{Cloud, CloudKey};
use crate::upstream::key::{HeldKey, KeySource};
use crate::upstream::{Chain, ProviderKey};

/// The address that follows from `credentials` and `region`.
pub(super) fn cloud_url(entry: &UpstreamEntry, cloud: Cloud) -> Result<Option<String>, String> {
    Ok(region(entry, None)?.and_then(|region| default_url(cloud, &region)))
}

/// The error says what is wrong with the entry.
pub(super) fn provider_key(
    entry: &UpstreamEntry,
    url: &str,
    location: &Location,
    extra_roots: &[CertificateDer<'static>],
) -> Result<Option<ProviderKey>, String> {
    let host = url.parse::<Uri>().ok().and_then(|uri| AwsHost::of(&uri));
    let (region, account) = (region(entry, host.as_ref())?, account_headers(entry)?);
    match (key_source(entry, location)?, entry.credentials) {
        (None, None) if account.is_empty() => Ok(None),
        (None, None) => {
            Err("`account_headers` needs `key_env`, `key_file`, `key_command` or `credentials`".into())
        }
        (Some((setting, _)), Some(_)) => Err(format!(
            "`credentials` and `{setting}` both say what to send the provider; give only one of them"
        )),
        (Some((_, source)), None) => {
            let header = entry.key_header.as_ref().map(|name| name.trim().parse()).transpose();
            let header = header.map_err(|_| "its `key_header` is no header's name")?;
            Ok(Some(ProviderKey::Plain(HeldKey::new(source, header, account))))
        }
        (None, Some(_)) if entry.key_header.is_some() => {
            Err("`key_header` is for a key, and `credentials` chooses its own headers; remove one of them"
                .into())
        }
        (None, Some(cloud)) if cloud != Cloud::Aws && host.is_some() => Err(format!(
            r#"its `url` is on AWS, which takes no credentials of {cloud}; write credentials = "aws""#
        )),
        (None, Some(cloud)) => {
            let chain = Arc::new(Chain::new(cloud, url, extra_roots.to_vec()));
            Ok(Some(ProviderKey::Cloud(CloudKey::new(cloud, region, chain).with_account_headers(account))))
        }
    }
}

/// With the name of its setting.
fn key_source(
    entry: &UpstreamEntry,
    location: &Location,
) -> Result<Option<(&'static str, KeySource)>, &'static str> {
    Ok(Some(match (&entry.key_env, &entry.key_file, &entry.key_command) {
        (None, None, None) => return Ok(None),
        (Some(name), None, None) => ("key_env", KeySource::Variable(name.trim().to_owned())),
        (None, Some(path), None) => ("key_file", KeySource::File(location.resolve(path))),
        (None, None, Some(script)) => {
            ("key_command", KeySource::Command(script.clone(), location.folder().to_owned()))
        }
        _ => return Err("give only one of `key_env`, `key_file` and `key_command`"),
    }))
}

fn region(entry: &UpstreamEntry, host: Option<&AwsHost>) -> Result<Option<String>, String> {
    match (entry.region.as_ref().map(|region| region.trim().to_lowercase()), host) {
        (Some(region), _) if !is_region(&region) => {
            Err(r#"its `region` is no region's name, such as "us-east-1""#.into())
        }
        (Some(region), _) if entry.credentials == Some(Cloud::Aws) && !ends_in_number(&region) => {
            Err(r#"its `region` is no region's name on AWS, such as "us-east-1""#.into())
        }
        (Some(region), Some(AwsHost { region: in_url, .. })) if region != *in_url => Err(format!(
            "its `region` is {region}, but its `url` is in {in_url}; change one, or leave `region` out"
        )),
        (region, _) => Ok(region),
    }
}

/// Google writes `us-east1`.
fn ends_in_number(region: &str) -> bool {
    region.rsplit_once('-').is_some_and(|(_, last)| last.parse::<u8>().is_ok())
}

fn account_headers(entry: &UpstreamEntry) -> Result<HeaderMap, &'static str> {
    let parse =
        |(name, value): (&String, &String)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?));
    let headers: Option<HeaderMap> = entry.account_headers.iter().map(parse).collect();
    headers.ok_or("its `account_headers` has a name or a value that no header can have")
}
