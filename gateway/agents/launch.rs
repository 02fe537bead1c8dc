//! The part of a profile that says where an agent keeps its base URLs, and how to change them for
//! one run. A setting is named by its keys, joined with dots; `*` stands for any provider.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::cloud_service::CloudService;
use super::managed::ManagedSettings;
use super::pattern::Pattern;
use crate::policy::lazy_regex::LazyRegex;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    pub programs: Vec<String>,
    /// JSON, TOML or `.env` files; later ones win. A relative one may be in any folder above, too.
    pub settings: Vec<String>,
    /// An argument can name another project folder, whose settings then count too.
    pub takes_folder: bool,
    /// An administrator's files, which win over the overlay too. A folder stands for its JSON files.
    pub managed: Vec<String>,
    pub profile: Option<ChosenSettings>,
    pub overlay: Option<Overlay>,
    pub endpoints: Vec<Endpoint>,
    pub header_variable: Option<HeaderVariable>,
    /// The agent may send no session id of its own.
    pub gives_session: bool,
    /// For an agent whose prompt does not name its working directory.
    pub gives_directory: Option<GivenDirectory>,
    /// Variables that make the agent ignore its base URL. A final `*` stands for any ending.
    /// One that is in an endpoint's `when` is left to that endpoint.
    pub bypasses: Vec<String>,
    /// The variables that such a `*` does not cover.
    pub harmless: Vec<String>,
    pub refusals: Vec<Refusal>,
    /// Base URLs in files that cannot be changed for one run. Each has to be the gateway's already.
    pub fixed_urls: Vec<Indicator>,
    /// A setting that lists the only providers that the agent may use. It gets those of the endpoints.
    pub provider_list: Option<String>,
    /// For an agent without such a list.
    pub built_in_providers: Option<BuiltInProviders>,
    /// Indicators of a login that is paid for by subscription.
    pub subscription: Vec<Indicator>,
    pub env: BTreeMap<String, String>,
    /// They go before the user's own.
    pub arguments: Vec<String>,
    /// Settings that switch on a question tool. The gateway is told of them as the header `x-toolgate-questions`.
    pub question_settings: BTreeMap<String, Value>,
    pub approval_hook: Option<ApprovalHook>,
    /// The lasting settings, for a person. `{gateway}` stands for its address.
    pub instructions: String,
    pub credential_helper: Option<CredentialHelper>,
    pub managed_settings: Option<ManagedSettings>,
    /// The arguments that go on with a session. `{session}` stands for its id.
    pub resume: Vec<String>,
}

impl Launch {
    /// The variables that hold the gateway's address in the agent's environment.
    pub fn url_variables(&self) -> impl Iterator<Item = &str> + Clone {
        let of_endpoints =
            self.endpoints.iter().flat_map(|own| own.variable.iter().chain(&own.reads).chain(&own.hints));
        of_endpoints.map(String::as_str).chain(["TOOLGATE_URL"])
    }
}

/// A command that the agent runs for its key, again and again. What it prints takes the place of the provider's key.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialHelper {
    /// The gateway has to hold the key of this one.
    pub upstream: String,
    /// Indicators that the agent is set to run `toolgate token`.
    pub in_use: Vec<Indicator>,
    /// For a person. `{gateway}` stands for its address. `{command}` stands for the helper as a line for a shell,
    /// and `{program}` and `{arguments}` for its words, each as JSON.
    pub instructions: String,
}

/// The folder from which an agent's relative paths start.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GivenDirectory {
    pub start: Start,
    /// With one of these it works elsewhere, and no folder is given.
    #[serde(default)]
    pub unless: Vec<Indicator>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    Current,
    /// The root of the repository that holds the current folder.
    Repository,
}

/// A hook that spares the user the agent's own prompt for a call that they have just approved.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalHook {
    /// `{command}` stands for the hook's command. A list is added to the user's own.
    pub settings: BTreeMap<String, Pattern>,
    /// What the agent hashes to trust the hook. In the settings, `{digest}` stands for its SHA-256.
    pub digest_of: Option<Pattern>,
    pub recognises: Recognition,
    /// Without a terminal the agent never prompts, so it gets no hook.
    #[serde(default)]
    pub needs_terminal: bool,
    /// What the hook prints for such a call.
    pub output: Value,
}

/// By what a hook's input tells the call.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recognition {
    /// Its id and its input.
    Call,
    /// Its session, and its patch or its command. That has to be one which leaves the agent's own sandbox.
    Command,
}

/// The `[sandbox]` table of a profile. Relative paths start in the project, and a folder ends in a slash.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    /// The folders that the agent writes for itself.
    pub state: Vec<String>,
    /// Files that mix its state with settings. It gets a copy, so its changes do not last.
    pub copied: Vec<String>,
    /// Its settings and hooks, which stay read-only in every agent's sandbox.
    pub guarded: Vec<String>,
    /// They are hidden in every other agent's sandbox.
    pub login: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// It makes a sandbox of its own.
    pub mounts: bool,
}

/// Providers that an agent takes by itself when it finds their key. Those without an endpoint are switched off.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BuiltInProviders {
    pub names: Vec<String>,
    /// The setting that switches one off when it is true.
    pub disabled_by: String,
    /// A text for that setting instead. `{gateway}` stands for its address.
    pub disabled_with: Option<String>,
}

/// One more settings file, which a flag chooses.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChosenSettings {
    pub flags: Vec<String>,
    /// `{name}` stands for the flag's value.
    pub file: String,
}

/// How settings are laid over the agent's files.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overlay {
    /// A flag that takes a JSON object.
    JsonArgument(String),
    /// The spellings of a flag that takes one `key=value` of TOML.
    TomlArguments(Vec<String>),
    /// A variable that holds a JSON object.
    JsonVariable(String),
    /// A variable that names the folder of the first settings file, of which a copy is made.
    FolderVariable(String),
    LinkedCopy(LinkedCopy),
}

/// A copy of the first settings file, for an agent that has more in that folder. The rest is linked.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkedCopy {
    /// It names the copy's folder.
    pub variable: String,
    /// It names the copy itself instead.
    #[serde(default)]
    pub names_file: bool,
    /// What the agent may create there. It is linked even if it is absent, and a folder ends in a slash.
    #[serde(default)]
    pub lasting: Vec<String>,
}

/// One base URL that the agent may use.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    /// With these, it counts only if one is found. Unless it has a `default`, it then needs an address.
    pub when: Vec<Indicator>,
    /// It counts only if no earlier endpoint with its variable does.
    pub otherwise: bool,
    pub variable: Option<String>,
    /// The spellings of a flag that takes it. `run` rewrites it, and adds it if there is no `variable` or `setting`.
    pub flags: Vec<String>,
    /// The variables for the provider's key. The first gets the toolgate key where the gateway holds that.
    pub keys: Vec<String>,
    /// A setting that names such a variable.
    pub key_named_by: Option<String>,
    /// More variables that may hold it. They are never set.
    pub reads: Vec<String>,
    /// Variables that the agent ignores, but that tell `run` which provider its user means.
    pub hints: Vec<String>,
    pub setting: Option<String>,
    /// More settings that may hold it, and that the `variable` wins over. They are never set.
    pub also_in: Vec<String>,
    /// A setting that names the one provider in use.
    pub selected_by: Option<String>,
    /// Indicators whose values are providers in use, beside which there may be others. Each needs an address.
    pub chosen_by: Vec<Indicator>,
    /// A setting that holds extra headers.
    pub headers: Option<String>,
    /// A setting that holds extra headers, each with the variable that has its value.
    pub header_variables: Option<String>,
    /// Its path on the gateway, when nothing sets it.
    pub default: Option<String>,
    /// It counts only if the gateway has the upstream of its `default`, or the one at its address.
    pub optional: bool,
    pub login: Option<Login>,
    pub cloud: Option<CloudEndpoint>,
}

/// What lets `run` lead an endpoint to a cloud without any configuration.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CloudEndpoint {
    pub service: CloudService,
    /// For an endpoint that stands for many providers: an expression for the name or the address of this one.
    pub only_for: Option<LazyRegex>,
    /// What follows the service's address in the base URL.
    #[serde(default)]
    pub path: String,
    /// Where `region`, `resource` and any other `{name}` is found. The first place that has it counts.
    #[serde(default)]
    pub values: BTreeMap<String, Vec<Indicator>>,
    #[serde(default)]
    pub defaults: BTreeMap<String, String>,
    /// It is set if the agent could not work its region out.
    pub region_variable: Option<String>,
    /// Variables that the agent does not accept beside a base URL.
    #[serde(default)]
    pub clears: Vec<String>,
    /// Indicators of a key or a token, which passes through.
    #[serde(default)]
    pub own_key: Vec<Indicator>,
    #[serde(default)]
    pub own_key_unless: Vec<Indicator>,
    /// Where an AWS profile is named that wins over keys in the environment.
    #[serde(default)]
    pub profile: Vec<Indicator>,
    /// Settings with a command that prints AWS credentials, and with one that logs in.
    pub credentials_command: Option<String>,
    pub login_command: Option<String>,
    #[serde(default)]
    pub refusals: Vec<Refusal>,
    #[serde(default)]
    pub stand_in: StandIn,
    /// The lasting settings, for a person, as the rest of a sentence. `{url}` stands for the base URL.
    pub instructions: String,
}

/// How an agent goes without cloud credentials of its own. In `env`, `{key}` stands for what it shows the gateway.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StandIn {
    /// The agent's own variable for that.
    pub switch: Option<String>,
    /// Its key's variable has to hold something.
    pub needs_key: bool,
    /// A toolgate key in that variable does as well.
    pub needless_with_key: bool,
    /// One that has a value which is not known is left out.
    pub env: BTreeMap<String, String>,
    pub settings: BTreeMap<String, String>,
    /// Variables that name a file, each with its text.
    pub files: BTreeMap<String, String>,
}

/// Something to look for in how the agent is set up, such as `{ setting = "auth", matches = "^cloud$" }`.
#[derive(Debug, Deserialize)]
pub struct Indicator {
    #[serde(flatten)]
    pub place: Place,
    /// An expression for the value. Its first group, if it has one, takes the value's place.
    pub matches: Option<LazyRegex>,
    /// An expression for the values that do not count.
    pub except: Option<LazyRegex>,
    /// Flags that take its place when they are given.
    #[serde(default)]
    pub overridden_by: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// In the environment or the settings, and not switched off.
    Variable(String),
    /// The word after it is its value.
    Flag(String),
    Subcommand(String),
    Setting(String),
    File(String),
    /// The file that this flag names.
    FileOfFlag(String),
}

/// A set-up in which the agent cannot be pointed at the gateway.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    /// Without any, it is the agent's usual set-up.
    #[serde(default)]
    pub when: Vec<Indicator>,
    #[serde(default)]
    pub unless: Vec<Indicator>,
    /// A clause about the agent, and a sentence for its user.
    pub reason: String,
    pub remedy: String,
}

/// A variable that holds extra headers, each as `name: value`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeaderVariable {
    pub name: String,
    pub separator: String,
}

/// A login that has another default.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The login is in use if this file matches.
    pub file: String,
    pub matches: LazyRegex,
    /// A variable that takes precedence over it.
    pub unless: String,
    pub default: String,
}
