//! The `hooks` of an agent's own JSON file.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::agent_file::AgentFile;
use crate::config::declarations::Declarations;
use crate::config::source::{Invalid, suggest};
use crate::hooks::{
    Endpoint, EventKind, Handler, Hook, Matcher, OnError, Schedule, ToolEvent, is_named_like_a_key,
};
use crate::json::Json;
use crate::policy::pattern::Pattern;

const MAX_TIMEOUT: Duration = Duration::from_hours(24 * 366);
const SHORTEST_USEFUL_TIMEOUT: Duration = Duration::from_millis(100);
/// Keys that change nothing but what the agent shows, or does on another system.
const HARMLESS_KEYS: [&str; 6] =
    ["matcher", "name", "description", "statusMessage", "commandWindows", "once"];
const LOOP_LIMIT: &str = "loop_limit";
const ON_FAILURE: &str = "onFailure";
/// Events that agents have and a gateway cannot see. Some are spelt much like one that it can.
const UNSUPPORTED_EVENTS: [&str; 31] = [
    "Setup",
    "SessionEnd",
    "StopFailure",
    "PostToolBatch",
    "PostCompact",
    "PermissionDenied",
    "UserPromptExpansion",
    "MessageDisplay",
    "TaskCreated",
    "TaskCompleted",
    "TeammateIdle",
    "InstructionsLoaded",
    "ConfigChange",
    "CwdChanged",
    "DirectoryAdded",
    "FileChanged",
    "WorktreeCreate",
    "WorktreeRemove",
    "PreModelSwitch",
    "PostModelSwitch",
    "Elicitation",
    "ElicitationResult",
    "Interrupt",
    "BeforeModel",
    "AfterModel",
    "BeforeToolSelection",
    "afterAgentResponse",
    "afterAgentThought",
    "beforeTabFileRead",
    "afterTabFileEdit",
    "workspaceOpen",
];
/// Beside its events, Gemini CLI has switches among its hooks.
const SWITCHES: [&str; 3] = ["enabled", "disabled", "notifications"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object with a command")]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: String,
    args: Option<Vec<String>>,
    shell: Option<String>,
    url: String,
    headers: BTreeMap<String, String>,
    allowed_env_vars: Vec<String>,
    env: BTreeMap<String, String>,
    timeout: Option<f64>,
    #[serde(rename = "if")]
    only_if: Option<String>,
    #[serde(rename = "async")]
    is_async: bool,
    async_rewake: bool,
    fail_closed: bool,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

struct Loader<'a> {
    file: &'a AgentFile<'a>,
    declared: &'a mut Declarations,
    strict_hooks: bool,
}

pub fn add(declared: &mut Declarations, file: &AgentFile<'_>, strict_hooks: bool) -> Result<(), Invalid> {
    let hooks = file.section("hooks");
    let mut loader = Loader { file, declared, strict_hooks };
    let switches = [hooks, file.json.get("hooksConfig")].map(|holder| holder.get("enabled"));
    let disables_all = Some(file.json.get("disableAllHooks")).filter(|switch| switch.is_true());
    if let Some(switch) = disables_all.or(switches.into_iter().find(|switch| switch.is_false())) {
        loader.warn(switch, "the hooks of this file are not run, since it switches them off", "");
        return Ok(());
    }
    if hooks.exists() && !hooks.is_object() {
        return Err(file.error(hooks, "`hooks` is an object with a list for each event", ""));
    }
    let mut events = hooks.entries().filter(|(name, _)| !SWITCHES.contains(&&*name.text()));
    events.try_for_each(|(name, groups)| loader.add_event(name, groups))
}

impl Loader<'_> {
    fn add_event(&mut self, name: Json<'_>, groups: Json<'_>) -> Result<(), Invalid> {
        let dialect = self.file.dialect;
        let tool_event =
            dialect.protocol().tool_events.iter().find(|own| is_spelling_of(own.name, &name.text()));
        let Some(events) = tool_event
            .map(|own| own.kinds.to_vec())
            .or_else(|| Some(vec![dialect.event_named(&name.text())?]))
        else {
            let known = || dialect.event_names();
            let is_real = UNSUPPORTED_EVENTS.iter().any(|own| is_spelling_of(own, &name.text()));
            let is_typo = |own: &&str| !is_real && strsim::damerau_levenshtein(own, &name.text()) <= 2;
            let remedy = suggest(&name.text(), known().filter(is_typo)).unwrap_or_else(|| {
                format!("for {dialect} it runs {}", known().collect::<Vec<_>>().join(", "))
            });
            self.warn(
                name,
                &format!("the hooks for {} are not run, since a gateway sees no such event", name.text()),
                &remedy,
            );
            return Ok(());
        };
        for group in self.file.list(groups)? {
            // Crush and Cursor have no groups.
            let entries =
                if group.get("hooks").exists() { self.file.list(group.get("hooks"))? } else { vec![group] };
            for entry in entries {
                let mut said = None;
                for event in &events {
                    self.add_entry((*event, tool_event), group, entry)?;
                    // What there is to say of an entry is said once.
                    let count = *said.get_or_insert(self.declared.warnings.len());
                    self.declared.warnings.truncate(count);
                }
            }
        }
        Ok(())
    }

    fn add_entry(
        &mut self,
        (event, tool_event): (EventKind, Option<&'static ToolEvent>),
        group: Json<'_>,
        json: Json<'_>,
    ) -> Result<(), Invalid> {
        let file = self.file;
        let entry: Entry = serde_json::from_str(json.raw()).map_err(|error| file.invalid(json, &error))?;
        if let Some(why) = self.why_left_out(event, &entry) {
            self.warn(json, &format!("the hook is not run, since {why}"), "");
            return Ok(());
        }
        let on_error = if entry.fail_closed { OnError::Block } else { self.on_error(group, json)? };
        let loop_limit = self.loop_limit(json.get(LOOP_LIMIT))?;
        let ignored = entry.others.keys().map(String::as_str);
        let ignored = ignored.filter(|key| {
            *key != LOOP_LIMIT && !HARMLESS_KEYS.contains(key) && !is_spelling_of(ON_FAILURE, key)
        });
        for key in ignored.chain(entry.async_rewake.then_some("asyncRewake")) {
            self.warn(json.get(key), &format!("the hook runs, but `{key}` has no effect at a gateway"), "");
        }
        if entry.command.contains("CLAUDE_ENV_FILE") {
            self.warn(
                json.get("command"),
                "CLAUDE_ENV_FILE is not set, since a gateway cannot reach the agent's shell",
                "",
            );
        }
        let parse_if = |text: &String| {
            Pattern::parse(text, &file.anchor())
                .map_err(|error| file.error(json.get("if"), &error.to_string(), &error.remedy()))
        };
        let inherited = file.env.iter().filter(|(name, _)| !is_named_like_a_key(name)).cloned();
        let hook = Hook {
            layer: 0,
            confinement: None,
            pins: None,
            event,
            tool_event,
            loop_limit,
            dialect: file.dialect,
            matcher: self.matcher(group.get("matcher"))?,
            only_if: entry.only_if.as_ref().map(parse_if).transpose()?,
            handler: self.handler(&entry).map_err(|message| file.error(json, &message, ""))?,
            origin: file.origin.clone(),
            env: inherited.chain(entry.env).collect(),
            timeout: self.timeout(event, entry.timeout, json.get("timeout"))?,
            on_error,
            schedule: match group.get("sequential").is_true() {
                _ if entry.is_async || entry.async_rewake || event.only_observes() => Schedule::Background,
                true => Schedule::Sequential,
                false => Schedule::Parallel,
            },
            may_warn: !self.strict_hooks && on_error != OnError::Block,
            sees_sub_agents: file.listing.sub_agents.unwrap_or(true),
            source: file.source.place(file.span(json).start),
        };
        self.declared.hooks.push(hook);
        Ok(())
    }

    /// A hook that asks to block does so, whatever the configuration says of its file.
    fn on_error(&mut self, group: Json<'_>, entry: Json<'_>) -> Result<OnError, Invalid> {
        let mut on_error = self.file.listing.on_error.unwrap_or_default();
        let stated = group.entries().filter(|_| group.get("hooks").exists()).chain(entry.entries());
        for (_, value) in
            stated.filter(|(key, value)| is_spelling_of(ON_FAILURE, &key.text()) && value.exists())
        {
            match value.text().trim().to_lowercase().as_str() {
                "block" => on_error = OnError::Block,
                "continue" if on_error == OnError::Deny => self.warn(
                    value,
                    "at a gateway the call is still denied if the hook times out or cannot run",
                    r#"to go on, list this file with on_error = "ignore""#,
                ),
                "continue" => {}
                _ => return Err(self.file.error(value, r#"`onFailure` is "block" or "continue""#, "")),
            }
        }
        Ok(on_error)
    }

    fn why_left_out(&self, event: EventKind, entry: &Entry) -> Option<String> {
        let disabled = ["hooks", "hooksConfig"]
            .into_iter()
            .flat_map(|holder| self.file.section(holder).get("disabled").items());
        let name = entry.others.get("name").and_then(Value::as_str).unwrap_or(&entry.command);
        match entry.kind.as_deref().map(str::to_lowercase).as_deref() {
            None | Some("command" | "http") => {}
            Some(kind) => {
                return Some(format!(
                    "a gateway has no hooks of the type `{kind}`, only `command` and `http`"
                ));
            }
        }
        let reasons = [
            (entry.shell.as_deref().is_some_and(|shell| shell != "bash"), "its shell is not sh or bash"),
            (
                entry.only_if.is_some() && !event.is_about_a_call(),
                "`if` holds only for an event about a tool",
            ),
            (disabled.map(Json::text).any(|own| own == name), "the file lists it as disabled"),
        ];
        reasons.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why.to_owned())
    }

    fn handler(&self, entry: &Entry) -> Result<Handler, String> {
        let variable = |name: &str| {
            let in_file = self.file.env.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
            in_file
                .or_else(|| std::env::var(name).ok())
                .filter(|_| entry.allowed_env_vars.iter().any(|own| own == name))
        };
        match &entry.args {
            _ if !entry.url.is_empty() => {
                Endpoint::new(&entry.url, &entry.headers, variable).map(Handler::Http)
            }
            _ if entry.command.trim().is_empty() => Err("the hook needs a `command`, or a `url`".to_owned()),
            Some(args) => Ok(Handler::Program([&entry.command].into_iter().chain(args).cloned().collect())),
            None => Ok(Handler::Script {
                shell: if entry.shell.is_some() { "bash" } else { self.file.dialect.shell() },
                text: self.with_variables(&entry.command),
            }),
        }
    }

    /// Agents put their variables in before the shell reads the command. Here no value becomes code.
    fn with_variables(&self, command: &str) -> String {
        let is_plain =
            |value: &str| value.chars().all(|letter| letter.is_alphanumeric() || "/_.-+@".contains(letter));
        let roots =
            self.file.env.iter().filter(|(name, value)| name.ends_with("PLUGIN_ROOT") && is_plain(value));
        let command = roots.fold(command.to_owned(), |command, (name, value)| {
            command.replace(&format!("${{{name}}}"), value)
        });
        // This is one word, inside quotes or out.
        self.file.dialect.protocol().file.quoted_variables.iter().fold(command, |command, name| {
            command.replace(&format!("${name}/"), &format!("${{{name}:+\"${name}\"}}/"))
        })
    }

    fn matcher(&mut self, json: Json<'_>) -> Result<Matcher, Invalid> {
        if json.exists() && !json.is_string() {
            return Err(self.file.error(json, "a matcher is a string", r#"such as "Edit|Write""#));
        }
        if let Some(remedy) = Matcher::mistaken_for_a_rule(&json.text()) {
            self.warn(json, "the matcher never matches", remedy);
            return Matcher::new(&regex::escape(&json.text()), self.file.dialect)
                .map_err(|message| self.file.error(json, &message, ""));
        }
        let matcher = Matcher::new(&json.text(), self.file.dialect);
        let matcher = matcher.map_err(|message| self.file.error(json, &message, ""))?;
        if let Some((message, remedy)) = matcher.lint(self.file.dialect) {
            self.warn(json, &message, &remedy);
        }
        Ok(matcher)
    }

    fn timeout(&mut self, event: EventKind, given: Option<f64>, json: Json<'_>) -> Result<Duration, Invalid> {
        let dialect = self.file.dialect;
        let Some(count) = given.filter(|count| *count != 0.0) else {
            return Ok(dialect.default_timeout(event));
        };
        let format = &dialect.protocol().file;
        let time = Duration::try_from_secs_f64(count * format.timeout_unit.as_secs_f64());
        let time = time.map_err(|_| self.file.error(json, "the timeout must be more than zero", ""))?;
        if let Some(remedy) = format.short_timeout_hint.filter(|_| time < SHORTEST_USEFUL_TIMEOUT) {
            self.warn(json, "the timeout is too short for most programs to start", remedy);
        }
        Ok(time.min(MAX_TIMEOUT))
    }

    fn loop_limit(&self, json: Json<'_>) -> Result<Option<usize>, Invalid> {
        match json.number() {
            None if json.raw() == "null" => Ok(None),
            None if json.exists() => {
                Err(self.file.error(json, "`loop_limit` is a whole number, or null", ""))
            }
            given => Ok(given.or(self.file.dialect.protocol().file.loop_limit)),
        }
    }

    fn warn(&mut self, json: Json<'_>, message: &str, remedy: &str) {
        self.declared.warn(self.file.source, self.file.span(json), message, remedy);
    }
}

fn is_spelling_of(name: &str, given: &str) -> bool {
    name.eq_ignore_ascii_case(&given.trim().replace(['_', '-'], ""))
}
