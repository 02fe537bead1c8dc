//! The providers that requests go to: the predefined ones, and those of the `[upstreams]` table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use toml::Spanned;

use super::location::Location;
use super::provider_keys::{cloud_url, provider_key};
use super::schema::{Route, UpstreamEntry};
use super::source::{Invalid, Source, suggest_or_list};
use crate::policy::wildcard::wildcard_matches;
use crate::upstream::ProviderKey;

const PREDEFINED: [(&str, &str); 5] = [
    ("anthropic", "https://api.anthropic.com"),
    ("openai", "https://api.openai.com"),
    ("chatgpt", "https://chatgpt.com"),
    ("deepseek", "https://api.deepseek.com"),
    ("gemini", "https://generativelanguage.googleapis.com"),
];
/// Providers let one unstreamed response take this long.
const TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub struct Upstream {
    /// Without a final slash.
    pub url: String,
    pub timeout: Duration,
    /// The configuration has an entry for it.
    pub is_configured: bool,
    pub fork_key_env: Option<String>,
    pub key: Option<Arc<ProviderKey>>,
    pub fallbacks: Vec<String>,
    pub stand_ins: BTreeMap<String, Vec<String>>,
    pass: Vec<Route>,
    shared_ids: Vec<String>,
}

impl Upstream {
    pub(super) fn at(url: &str) -> Self {
        Self { url: url.to_owned(), timeout: TIMEOUT, ..Self::default() }
    }

    /// Whether the configuration lets a route pass that would be refused.
    pub fn passes(&self, path: &str) -> bool {
        self.pass.iter().any(|route| route.0.is_match(path))
    }

    /// Whether every principal may name this stored object.
    pub fn shares(&self, id: &str) -> bool {
        self.shared_ids.iter().any(|pattern| wildcard_matches(pattern.trim(), id))
    }
}

pub(super) fn resolve(
    entries: BTreeMap<Spanned<String>, UpstreamEntry>,
    location: &Location,
    source: &Source,
    extra_roots: &[CertificateDer<'static>],
) -> Result<BTreeMap<String, Upstream>, Invalid> {
    let predefined = |(name, url): (&str, &str)| (name.to_owned(), Upstream::at(url));
    let mut upstreams = BTreeMap::from(PREDEFINED.map(predefined));
    let names: Vec<_> =
        upstreams.keys().cloned().chain(entries.keys().map(|name| name.get_ref().to_lowercase())).collect();
    for (name, entry) in entries {
        let fallbacks: Vec<_> = entry.fallbacks.iter().map(|name| name.trim().to_lowercase()).collect();
        if let Some(unknown) = fallbacks.iter().find(|fallback| !names.contains(fallback)) {
            let remedy = suggest_or_list(unknown, &names.iter().map(String::as_str).collect::<Vec<_>>());
            return Err(source.error_with(
                name.span(),
                &format!("its fallback `{unknown}` is no upstream"),
                &remedy,
            ));
        }
        if name.get_ref().is_empty()
            || !name.get_ref().chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        {
            return Err(source.error_with(
                name.span(),
                "an upstream's name is part of a URL",
                "use letters, digits, `-` and `_`",
            ));
        }
        let key = name.get_ref().to_lowercase();
        let url = entry.url.as_ref().map(|url| url.0.clone()).or_else(|| match entry.credentials {
            // A cloud's credentials are not for a predefined provider.
            Some(_) => cloud_url(&entry),
            None => Some(upstreams.remove(&key)?.url),
        });
        let url = url.ok_or_else(|| {
            source.error_with(
                name.span(),
                &format!("the upstream `{name}` has no `url`"),
                r#"add url = "https://…""#,
            )
        })?;
        let held = provider_key(&entry, &url, location, extra_roots);
        let held = held.map_err(|mistake| source.error(name.span(), &mistake))?.map(Arc::new);
        let UpstreamEntry { timeout, pass, fork_key_env, stand_ins, shared_ids, .. } = entry;
        upstreams.insert(
            key,
            Upstream {
                url,
                timeout: timeout.map_or(TIMEOUT, |time| time.0),
                is_configured: true,
                fork_key_env,
                key: held,
                fallbacks,
                stand_ins,
                pass,
                shared_ids,
            },
        );
    }
    Ok(upstreams)
}
