//! The `[upstreams]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use http::Uri;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::source::{Invalid, Source, Time};

const PREDEFINED: [(&str, &str); 5] = [
    ("anthropic", "https://api.anthropic.com"),
    ("openai", "https://api.openai.com"),
    ("chatgpt", "https://chatgpt.com"),
    ("deepseek", "https://api.deepseek.com"),
    ("gemini", "https://generativelanguage.googleapis.com"),
];
/// Providers let one unstreamed response take this long.
const TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub struct Upstream {
    /// Without a final slash.
    pub url: String,
    pub timeout: Duration,
    /// The configuration has an entry for it.
    pub is_configured: bool,
    pub fork_key_env: Option<String>,
    pass: Vec<Route>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Upstream")]
pub(super) struct Entry {
    /// The provider's address. anthropic, openai, chatgpt, gemini and deepseek have one already.
    #[schemars(with = "Option<String>")]
    url: Option<Url>,
    /// How long the provider may be silent. The default is "1h".
    timeout: Option<Time>,
    /// Globs of refused routes to forward unjudged.
    #[schemars(with = "Vec<String>")]
    pass: Vec<Route>,
    /// The variable that holds the key for `toolgate sessions fork`. The default is NAME_API_KEY.
    fork_key_env: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Url(String);

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Route(GlobMatcher);

impl Upstream {
    /// Whether the configuration lets a route pass that would be refused.
    pub fn passes(&self, path: &str) -> bool {
        self.pass.iter().any(|route| route.0.is_match(path))
    }
}

pub(super) fn resolve(
    entries: BTreeMap<Spanned<String>, Entry>,
    source: &Source,
) -> Result<BTreeMap<String, Upstream>, Invalid> {
    let predefined = |(name, url): (&str, &str)| {
        (
            name.to_owned(),
            Upstream {
                url: url.to_owned(),
                timeout: TIMEOUT,
                is_configured: false,
                fork_key_env: None,
                pass: Vec::new(),
            },
        )
    };
    let mut upstreams = BTreeMap::from(PREDEFINED.map(predefined));
    for (name, Entry { url, timeout, pass, fork_key_env }) in entries {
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
        let url = url.map(|url| url.0).or_else(|| Some(upstreams.remove(&key)?.url));
        let url = url.ok_or_else(|| {
            source.error_with(
                name.span(),
                &format!("the upstream `{name}` has no `url`"),
                r#"add url = "https://…""#,
            )
        })?;
        upstreams.insert(
            key,
            Upstream {
                url,
                timeout: timeout.map_or(TIMEOUT, |time| time.0),
                is_configured: true,
                fork_key_env,
                pass,
            },
        );
    }
    Ok(upstreams)
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let uri =
            text.trim().parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or("the url must be a whole address that starts with https:// or http://")?;
        if uri.query().is_some() || uri.authority().is_some_and(|authority| authority.as_str().contains('@'))
        {
            return Err(
                "the url cannot hold a query or a password; the agent's own credentials are passed on",
            );
        }
        Ok(Self(uri.to_string().trim_end_matches('/').to_owned()))
    }
}

impl TryFrom<String> for Route {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, globset::Error> {
        let glob =
            GlobBuilder::new(&format!("/{}", text.trim_matches('/'))).case_insensitive(true).build()?;
        Ok(Self(glob.compile_matcher()))
    }
}
