//! An entry of `[upstreams]`. The comments on its keys go into the JSON Schema.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Time, Url};
use crate::policy::compaction::CompactionTable;
use crate::upstream::cloud::Cloud;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Upstream")]
pub struct UpstreamEntry {
    /// The provider's address. anthropic, openai, chatgpt, gemini and deepseek have one already.
    #[schemars(with = "Option<String>")]
    pub url: Option<Url>,
    /// How long the provider may be silent. The default is "1h".
    pub timeout: Option<Time>,
    /// Globs of refused routes to forward unjudged.
    #[schemars(with = "Vec<String>")]
    pub pass: Vec<Route>,
    /// The variable that holds the key for `toolgate sessions fork`. The default is NAME_API_KEY.
    pub fork_key_env: Option<String>,
    /// The gateway holds the provider's key, from this variable, file or command.
    pub key_env: Option<String>,
    pub key_file: Option<String>,
    pub key_command: Option<String>,
    /// The gateway holds a cloud's credentials, which it finds where that cloud's own tools do.
    pub credentials: Option<Cloud>,
    /// The cloud's region, such as "us-east-1". The default is the one in `url`, or else that of AWS's profile.
    pub region: Option<String>,
    /// The header for a held key, such as "api-key". The default is the API's own.
    pub key_header: Option<String>,
    /// Headers that go with that key and choose its account, such as "anthropic-workspace-id".
    pub account_headers: BTreeMap<String, String>,
    /// Files, vector stores and other objects of that key's account that every principal may name, with wildcards.
    pub shared_ids: Vec<String>,
    /// Upstreams of the same API, to try when this one fails.
    pub fallbacks: Vec<String>,
    /// For a model, others to try when it fails.
    pub stand_ins: BTreeMap<String, Vec<String>>,
    /// The model behind each name that does not say, such as an Azure deployment or a Bedrock application profile.
    pub model_names: BTreeMap<String, String>,
    pub compaction: Option<CompactionTable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Route(pub GlobMatcher);

impl TryFrom<String> for Route {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, globset::Error> {
        let glob =
            GlobBuilder::new(&format!("/{}", text.trim_matches('/'))).case_insensitive(true).build()?;
        Ok(Self(glob.compile_matcher()))
    }
}
