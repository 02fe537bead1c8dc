//! The `[slack]` table. The comments on its keys go into the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::values::Url;

/// Questions are posted to a Slack channel, and answered there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Slack")]
pub struct SlackTable {
    /// The channel's id, such as "C0123ABCDEF".
    #[schemars(with = "String")]
    pub channel: Spanned<String>,
    /// The bot token (xoxb-…) comes from this variable, file or command.
    pub bot_token_env: Option<String>,
    pub bot_token_file: Option<String>,
    pub bot_token_command: Option<String>,
    /// The app-level token (xapp-…) comes from this variable, file or command.
    pub app_token_env: Option<String>,
    pub app_token_file: Option<String>,
    pub app_token_command: Option<String>,
    #[serde(default)]
    pub questions: PostedQuestions,
    /// A Slack member id, and who that is to the gateway. Nobody else can answer.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, SlackUser>")]
    pub users: BTreeMap<Spanned<String>, SlackUser>,
    /// The default is "https://slack.com/api".
    #[schemars(with = "Option<String>")]
    pub api_url: Option<Spanned<Url>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PostedQuestions {
    /// Every question that waits for an answer from outside the agent.
    #[default]
    All,
    /// Only those of rules with `approvers`.
    Approvers,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { principal = "NAME", groups = ["GROUP"] }"#)]
pub struct SlackUser {
    pub principal: String,
    /// The groups that they are in when they answer in Slack.
    #[serde(default)]
    pub groups: Vec<String>,
}
