//! The providers that requests go to: the predefined ones, and those of the `[upstreams]` table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use toml::Spanned;

use super::fallbacks::Platform;
use super::location::Location;
use super::model_names::ModelNames;
use super::provider_keys::{cloud_url, provider_key};
use super::schema::{Route, UpstreamEntry};
use super::source::{Invalid, Source, suggest_or_list};
use crate::policy::compaction::CompactionTable;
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
    pub model_names: ModelNames,
    pub region: Option<String>,
    pub compaction: Option<CompactionTable>,
    pass: Vec<Route>,
    shared_ids: Vec<String>,
}

impl Upstream {
    pub fn at(url: &str) -> Self {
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
    let places: Vec<_> = entries.keys().cloned().collect();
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
        let url = match (&entry.url, entry.credentials) {
            (Some(url), _) => Some(url.0.clone()),
            // A cloud's credentials are not for a predefined provider.
            (None, Some(cloud)) => {
                cloud_url(&entry, cloud).map_err(|mistake| source.error(name.span(), &mistake))?
            }
            (None, None) => upstreams.remove(&key).map(|own| own.url),
        };
        let url = url.ok_or_else(|| {
            source.error_with(
                name.span(),
                &format!("the upstream `{name}` has no `url`"),
                r#"add url = "https://…""#,
            )
        })?;
        let held = provider_key(&entry, &url, location, extra_roots);
        let held = held.map_err(|mistake| source.error(name.span(), &mistake))?.map(Arc::new);
        let UpstreamEntry { timeout, pass, fork_key_env, stand_ins, model_names, region, shared_ids, .. } =
            entry;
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
                model_names: ModelNames::new(model_names),
                region: region.map(|region| region.trim().to_lowercase()),
                compaction: entry.compaction,
                pass,
                shared_ids,
            },
        );
    }
    for name in places {
        if let Some((mistake, remedy)) = unfit_fallback(&upstreams, &name.get_ref().to_lowercase()) {
            return Err(source.error_with(name.span(), &mistake, remedy));
        }
    }
    Ok(upstreams)
}

/// What is wrong with the first fallback of `name` that could not answer its requests, and the remedy.
fn unfit_fallback(upstreams: &BTreeMap<String, Upstream>, name: &str) -> Option<(String, &'static str)> {
    let platform = |name: &str| {
        let Upstream { url, key, .. } = upstreams.get(name)?;
        let is_makers = PREDEFINED.iter().any(|(own, address)| *own == name || url.starts_with(address));
        Platform::of(name, url, key.as_ref().and_then(|key| key.cloud()), is_makers)
    };
    let own = upstreams.get(name)?;
    own.fallbacks.iter().find_map(|fallback| {
        let has_names = !own.model_names.is_empty() || !upstreams.get(fallback)?.model_names.is_empty();
        let (why, remedy) =
            platform(name)?.mismatch(platform(fallback)?, has_names || !own.stand_ins.is_empty())?;
        Some((format!("its fallback `{fallback}` {why}"), remedy))
    })
}
