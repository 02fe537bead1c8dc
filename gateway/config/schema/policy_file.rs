//! The format of a policy file. The comments on its keys go into the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::exception::ExceptionEntry;
use super::values::Time;
use crate::hooks::{EventKind, OnError, Workspace};
use crate::policy::Effect;
use crate::sandbox::Mode;

/// Rules and hooks for toolgate. Files add up, and the strictest result wins.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "toolgate policy")]
pub struct PolicyFile {
    /// The effect when no rule matches. It is "allow" if no file sets it.
    pub default: Option<Fallback>,
    /// The effect when what a call would do cannot be told. It is "deny" if no file sets it.
    pub unreadable: Option<Effect>,
    /// Requests are refused if they declare one of these tools for the provider to run, such as "web_search*".
    pub refuse_provider_tools: Vec<String>,
    pub rules: Vec<RuleEntry>,
    /// Each lifts one rule, as narrowly as it says.
    pub exceptions: Vec<ExceptionEntry>,
    #[schemars(with = "Vec<HookEntry>")]
    pub hooks: Vec<Spanned<HookEntry>>,
    pub loops: Loops,
    pub sources: Sources,
    pub tools: Tools,
    /// Shapes of secret to replace before a request leaves, beside the built-in ones.
    pub secrets: Vec<SecretEntry>,
    /// Regular expressions. A secret that one of them matches stays as it is.
    #[schemars(with = "Vec<String>")]
    pub secret_exceptions: Vec<Spanned<String>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    Allow,
    Ask,
    Deny,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleEntry {
    /// Its name in notices, the log and [overrides]. The default is its first pattern.
    #[schemars(with = "Option<String>")]
    pub id: Option<Spanned<String>>,
    /// Patterns such as "Bash(git push *)", "Read(.env)" or "mcp__server". A rule with `when` may leave it out.
    #[serde(rename = "match")]
    #[schemars(with = "Option<Vec<String>>")]
    pub patterns: Option<Spanned<Vec<Spanned<String>>>>,
    /// Patterns that the rule leaves alone.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub except: Vec<Spanned<String>>,
    /// A condition in CEL, over agent, principal, model, tool, input, action, project, home, outside and files_read.
    #[schemars(with = "Option<String>")]
    pub when: Option<Spanned<String>>,
    /// The rule holds only once the conversation has read outside content.
    #[serde(default)]
    pub after_outside: bool,
    /// The rule holds only for a call that has a secret or a placeholder.
    #[serde(default)]
    pub with_secret: bool,
    /// The rule holds only for an action that reaches one of the gateway's own ports.
    #[serde(default)]
    pub to_gateway: bool,
    /// What a remembered yes covers. The default is "call".
    pub remember: Option<Remember>,
    #[schemars(with = "Effect")]
    pub effect: Spanned<Effect>,
    /// What the model is told. Say what to do instead.
    pub reason: Option<String>,
    /// The groups that answer its questions, in place of the person whose call it is.
    #[serde(default)]
    pub approvers: Vec<String>,
    /// With false, the person whose call it is cannot answer its questions, even as an approver or an admin.
    pub self_approval: Option<bool>,
    /// Where its questions are answered. The default is "agent".
    pub answer: Option<AnswerPlace>,
    #[serde(default)]
    pub examples: Examples,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AnswerPlace {
    /// In the agent's own screen, where it can show a question.
    Agent,
    /// Only in a terminal, the console or Slack.
    Outside,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Remember {
    /// The same command, file, host or input.
    Call,
    /// Anything that goes to the destinations that nobody had vouched for.
    Destination,
}

/// Which results are outside content, beside those of fetches, searches and MCP tools.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sources {
    /// Patterns for further calls whose results are, such as "Read(/inbox/)".
    #[schemars(with = "Vec<String>")]
    pub outside: Vec<Spanned<String>>,
    /// Names such as "wiki.corp.example", "*.corp.example" or "github.com/acme/*". What they answer is not, and data may go there.
    #[schemars(with = "Vec<String>")]
    pub trusted_hosts: Vec<Spanned<String>>,
    /// The MCP servers whose results are not.
    #[schemars(with = "Vec<String>")]
    pub trusted_servers: Vec<Spanned<String>>,
}

/// Which MCP servers and which definitions of tools the model may read and call.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    /// The only MCP servers that may be used, such as "github". An empty list allows none. The default allows all.
    #[schemars(with = "Option<Vec<String>>")]
    pub allowed_servers: Option<Spanned<Vec<Spanned<String>>>>,
    /// Each tool of these servers needs a pin, so that a new one is withheld too.
    #[schemars(with = "Vec<String>")]
    pub pinned_servers: Vec<Spanned<String>>,
    /// For a tool's name, the digest of its definition or a list of several. `toolgate tools pin` prints them.
    #[schemars(with = "BTreeMap<String, Value>")]
    pub pins: BTreeMap<Spanned<String>, toml::Value>,
}

/// Calls for `toolgate policy test`: a command, "Read(path)" or the like, or a table with `tool` and `input`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Examples {
    #[serde(rename = "match")]
    #[schemars(with = "Vec<Value>")]
    pub matching: Vec<Spanned<Value>>,
    #[schemars(with = "Vec<Value>")]
    pub not_match: Vec<Spanned<Value>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "PolicyLoops")]
pub struct Loops {
    /// Patterns for the calls that never count towards a loop, such as "mcp__ci__status".
    #[schemars(with = "Vec<String>")]
    pub exempt: Vec<Spanned<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretEntry {
    /// Its name in the placeholder.
    #[schemars(with = "String")]
    pub id: Spanned<String>,
    /// A regular expression. If it has a group, only that is the secret.
    #[serde(rename = "match")]
    #[schemars(with = "String")]
    pub expression: Spanned<String>,
    /// The hosts that may get it as a credential, such as "api.acme.example" or "*.acme.example".
    #[serde(default)]
    pub issuers: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["command"]}, {"required": ["url"]}]))]
pub struct HookEntry {
    pub event: EventKind,
    /// Tool names such as "Edit|Write", or a regular expression. The default is every tool.
    #[schemars(with = "Option<String>")]
    pub matcher: Option<Spanned<String>>,
    /// Run by sh in this file's folder.
    #[schemars(with = "Option<String>")]
    pub command: Option<Spanned<String>>,
    /// In place of a command: where the same JSON is posted.
    #[schemars(with = "Option<String>")]
    pub url: Option<Spanned<String>>,
    /// For a `url`. In a value, $NAME stands for that variable of the gateway.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The default is "30s".
    pub timeout: Option<Time>,
    /// What a timeout, a crash, an unknown exit code or broken JSON leads to.
    pub on_error: Option<OnError>,
    /// Nothing waits for the hook, so it decides nothing.
    #[serde(default, rename = "async")]
    pub is_async: bool,
    /// Whether it runs for sub-agents. The default is true.
    pub sub_agents: Option<bool>,
    /// Confines a `command`.
    pub sandbox: Option<Mode>,
    /// The workspace of a confined command. The default is "policy", this file's folder.
    pub workspace: Option<Workspace>,
    /// A confined command has the network.
    #[serde(default)]
    pub network: bool,
}

impl From<Fallback> for Effect {
    fn from(fallback: Fallback) -> Self {
        match fallback {
            Fallback::Allow => Self::Allow,
            Fallback::Ask => Self::Ask,
            Fallback::Deny => Self::Deny,
        }
    }
}
