//! Gemini CLI's policy files, in which the rule with the highest priority wins.

use std::ops::Range;
use std::sync::Arc;

use regex::RegexBuilder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::gemini_tools::{self, SHELL, Wanted};
use super::precedence::{self, Allows, Entry, leave_out};
use crate::config::declarations::Declarations;
use crate::config::source::{Invalid, Source};
use crate::policy::Effect;
use crate::policy::pattern::Test;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyFile {
    #[serde(default)]
    rule: Vec<Spanned<RuleEntry>>,
    #[serde(default)]
    safety_checker: Vec<Spanned<toml::Table>>,
}

/// Gemini CLI skips a key that it does not know. A misspelt condition would then widen an allow.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RuleEntry {
    tool_name: Option<Spanned<Texts>>,
    mcp_name: Option<String>,
    command_prefix: Option<Spanned<Texts>>,
    command_regex: Option<Spanned<String>>,
    args_pattern: Option<Spanned<String>>,
    decision: Decision,
    #[serde(default)]
    priority: f64,
    #[serde(alias = "deny_message")]
    deny_message: Option<String>,
    #[serde(default)]
    modes: Vec<Mode>,
    interactive: Option<bool>,
    subagent: Option<String>,
    tool_annotations: Option<IgnoredAny>,
    #[serde(default, alias = "allow_redirection")]
    allow_redirection: bool,
    #[serde(default, alias = "allow_command_substitution")]
    allow_command_substitution: bool,
    #[serde(rename = "name")]
    _name: Option<IgnoredAny>,
    #[serde(rename = "description", alias = "comment", alias = "reason")]
    _description: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a text or a list of texts has to stand here")]
enum Texts {
    One(String),
    Several(Vec<String>),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Allow,
    AskUser,
    Deny,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Mode {
    Default,
    #[serde(alias = "auto_edit")]
    AutoEdit,
    Yolo,
    Plan,
}

type Detail<'r> = Option<(&'r str, Test)>;

struct Loader<'a> {
    declared: &'a mut Declarations,
    source: &'a Arc<Source>,
}

pub fn add(declared: &mut Declarations, source: &Arc<Source>) -> Result<(), Invalid> {
    let file: PolicyFile = source.parse()?;
    let mut loader = Loader { declared, source };
    for checker in &file.safety_checker {
        loader.warn(checker.span(), "the safety checker is not run, since it is a part of Gemini CLI", "");
    }
    let mut entries = Vec::new();
    for rule in &file.rule {
        let own = loader.entries(rule.get_ref(), rule.span())?;
        entries.extend(own.into_iter().map(|entry| (rule.get_ref().priority, entry)));
    }
    // Between equals the stricter one wins.
    entries.sort_by(|one, other| one.0.total_cmp(&other.0).then(one.1.effect.cmp(&other.1.effect)));
    precedence::add(declared, source, entries.into_iter().map(|(_, entry)| entry).collect(), Allows::Approve)
}

impl Texts {
    fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Several(texts) => texts,
        }
    }
}

impl RuleEntry {
    fn effect(&self) -> Effect {
        match self.decision {
            Decision::Allow => Effect::Allow,
            Decision::AskUser => Effect::Ask,
            Decision::Deny => Effect::Deny,
        }
    }

    /// A gateway counts as Gemini CLI's default mode.
    fn unseen_condition(&self) -> Option<&'static str> {
        let conditions = [
            ("modes", !self.modes.is_empty() && !self.modes.contains(&Mode::Default)),
            ("interactive", self.interactive.is_some()),
            ("subagent", self.subagent.is_some()),
            ("toolAnnotations", self.tool_annotations.is_some()),
        ];
        conditions.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    fn tools(&self) -> Vec<String> {
        let has_command = self.command_prefix.is_some() || self.command_regex.is_some();
        let implied = [if has_command { SHELL } else { "*" }.to_owned()];
        let names = self.tool_name.as_ref().map_or(&implied[..], |own| own.get_ref().all());
        let in_full = |name: &String| match &self.mcp_name {
            Some(server) if !name.starts_with("mcp_") => format!("mcp__{}__{name}", server.replace(' ', "_")),
            // Only a server's tools have annotations.
            None if name == "*" && self.tool_annotations.is_some() => "mcp_*".to_owned(),
            _ => name.clone(),
        };
        names.iter().map(in_full).collect()
    }
}

impl Loader<'_> {
    fn entries(&mut self, rule: &RuleEntry, span: Range<usize>) -> Result<Vec<Entry>, Invalid> {
        let (effect, mut entries) = (rule.effect(), Vec::new());
        let is_for_planning = !rule.modes.is_empty() && rule.modes.iter().all(|mode| *mode == Mode::Plan);
        let unseen = rule.unseen_condition();
        if let Some(key) = unseen {
            let is_left_out = effect == Effect::Allow || is_for_planning;
            let fate = if is_left_out { "is left out" } else { "always holds" };
            self.warn(span.clone(), &format!("the rule {fate}, since a gateway cannot tell its `{key}`"), "");
            if is_left_out {
                return Ok(entries);
            }
        }
        let (tools, details) = (rule.tools(), self.details(rule)?);
        if tools.is_empty() || (rule.tool_name.is_none() && effect == Effect::Allow && tools == ["*"]) {
            let remedy = r#"add a `toolName`, which is "*" for all"#;
            leave_out(self.declared, self.source, (effect, span), "it names no tool", remedy)?;
            return Ok(entries);
        }
        for tool in &tools {
            let place = rule.tool_name.as_ref().map_or(span.clone(), Spanned::span);
            if let Some((message, remedy)) = gemini_tools::lint(tool) {
                self.warn(place.clone(), &message, &remedy);
            }
            if effect == Effect::Allow && gemini_tools::has_false_wildcard(tool) {
                self.warn(place, "the rule is left out: Gemini CLI has no such wildcard", "list the tools");
                continue;
            }
            for detail in &details {
                let wanted = Wanted {
                    detail: detail.clone(),
                    allows_redirects: rule.allow_redirection,
                    allows_substitutions: rule.allow_command_substitution,
                    ..Wanted::whole(tool, effect, span.clone())
                };
                let reason = rule.deny_message.clone().filter(|text| !text.trim().is_empty());
                entries.push(Entry { reason, is_widened: unseen.is_some(), ..wanted.entry(self.source)? });
            }
        }
        Ok(entries)
    }

    /// The first of the three keys counts, as in Gemini CLI.
    fn details<'r>(&mut self, rule: &'r RuleEntry) -> Result<Vec<Detail<'r>>, Invalid> {
        let effect = rule.effect();
        let spans = [&rule.command_regex, &rule.args_pattern].map(|own| own.as_ref().map(Spanned::span));
        for span in
            [rule.command_prefix.as_ref().map(Spanned::span)].into_iter().chain(spans).flatten().skip(1)
        {
            let remedy = "a rule has one of `commandPrefix`, `commandRegex` and `argsPattern`";
            self.warn(span, "this has no effect, in Gemini CLI or here", remedy);
        }
        if let Some(prefixes) = &rule.command_prefix {
            return Ok(self.prefixes(prefixes, effect));
        }
        let (given, expression) = match (&rule.command_regex, &rule.args_pattern) {
            (Some(given), _) => {
                let text = given.get_ref().as_str();
                let open = text.strip_suffix('$').filter(|rest| !rest.ends_with('\\'));
                if effect == Effect::Allow && (text.starts_with('^') || open.is_some()) {
                    let remedy = r#"it starts at the command anyway, and `"` marks the command's end"#;
                    self.warn(given.span(), "`^` and `$` never match here, as in Gemini CLI", remedy);
                }
                // A deny or ask gets what its writer meant by them.
                let meant = open.map_or_else(|| text.to_owned(), |rest| format!("{rest}\"\\x00"));
                let text = if effect == Effect::Allow { text } else { meant.trim_start_matches('^') };
                (given, format!(r#"\x00"command":"(?:{text})"#))
            }
            (None, Some(given)) => (given, given.get_ref().clone()),
            (None, None) => return Ok(vec![None]),
        };
        match RegexBuilder::new(&expression).octal(true).build() {
            Ok(expression) => Ok(vec![Some((given.get_ref(), Test::Arguments(expression)))]),
            Err(error) => {
                let error = error.to_string();
                let remedy = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let why = "this is not a valid regular expression";
                leave_out(self.declared, self.source, (effect, given.span()), why, remedy)
                    .map(|()| Vec::new())
            }
        }
    }

    fn prefixes<'r>(&mut self, given: &'r Spanned<Texts>, effect: Effect) -> Vec<Detail<'r>> {
        if given.get_ref().all().is_empty() {
            self.warn(given.span(), "the rule matches nothing, since the list is empty", "");
        }
        let mut details = Vec::new();
        for prefix in given.get_ref().all() {
            match prefix.trim() {
                text if effect == Effect::Allow && (text != prefix || text.is_empty()) => self.warn(
                    given.span(),
                    &format!("`{prefix}` is left out, since it does not match in Gemini CLI"),
                    "write a command, with no space around it",
                ),
                "" => details.push(None),
                text => details.push(Some((text, Test::Prefix(text.to_owned())))),
            }
        }
        details
    }

    fn warn(&mut self, span: Range<usize>, message: &str, remedy: &str) {
        self.declared.warn(self.source, span, message, remedy);
    }
}
