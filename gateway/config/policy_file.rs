//! The format of a policy file. The comments on its keys go into the JSON Schema.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::policies::{Example, Policies, Writing};
use super::source::{Invalid, Source, Time, suggest_or_list};
use crate::hooks::{Event, Hook, Matcher, OnError};
use crate::policy::condition::{Condition, InvalidCondition, Remedy};
use crate::policy::pattern::{Anchor, Pattern};
use crate::policy::{Effect, Rule};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// Rules and hooks for toolgate. Files add up, and the strictest result wins.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "toolgate policy")]
pub(super) struct File {
    /// The effect when no rule matches. It is "allow" if no file sets it.
    default: Option<Fallback>,
    /// The effect when what a call would do cannot be told. It is "deny" if no file sets it.
    unreadable: Option<Effect>,
    /// Requests are refused if they declare one of these tools for the provider to run, such as "web_search*".
    refuse_provider_tools: Vec<String>,
    rules: Vec<RuleEntry>,
    hooks: Vec<HookEntry>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Fallback {
    Allow,
    Ask,
    Deny,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    /// Its name in notices, the log and [overrides]. The default is its first pattern.
    #[schemars(with = "Option<String>")]
    id: Option<Spanned<String>>,
    /// Patterns such as "Bash(git push *)", "Read(.env)" or "mcp__server". A rule with `when` may leave it out.
    #[serde(rename = "match")]
    #[schemars(with = "Option<Vec<String>>")]
    patterns: Option<Spanned<Vec<Spanned<String>>>>,
    /// Patterns that the rule leaves alone.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    except: Vec<Spanned<String>>,
    /// A condition in CEL, over agent, principal, model, tool, input, action, project and home.
    #[schemars(with = "Option<String>")]
    when: Option<Spanned<String>>,
    #[schemars(with = "Effect")]
    effect: Spanned<Effect>,
    /// What the model is told. Say what to do instead.
    reason: Option<String>,
    #[serde(default)]
    examples: Examples,
}

/// Calls for `toolgate policy test`: a command, "Read(path)" or the like, or a table with `tool` and `input`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Examples {
    #[serde(rename = "match")]
    #[schemars(with = "Vec<Value>")]
    matching: Vec<Spanned<Value>>,
    #[schemars(with = "Vec<Value>")]
    not_match: Vec<Spanned<Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HookEntry {
    event: Event,
    /// Tool names such as "Edit|Write", or a regular expression. The default is every tool.
    #[serde(default)]
    #[schemars(with = "String")]
    matcher: Matcher,
    /// Run by sh in this file's folder.
    #[schemars(with = "String")]
    command: Spanned<String>,
    /// The default is "30s".
    timeout: Option<Time>,
    /// What a timeout, a crash, an unknown exit code or broken JSON leads to.
    #[serde(default)]
    on_error: OnError,
}

/// `folder` is where the file's hooks run.
pub(super) fn add(policies: &mut Policies, source: &Arc<Source>, folder: &Path) -> Result<(), Invalid> {
    let file: File = source.parse()?;
    policies.default = policies.default.max(file.default.map(Effect::from));
    policies.unreadable = policies.unreadable.max(file.unreadable);
    policies
        .refused_provider_tools
        .extend(file.refuse_provider_tools.iter().map(|kind| kind.trim().to_lowercase()));
    let mut ids = HashSet::new();
    for entry in file.rules {
        if let Some(id) = entry.id.as_ref().filter(|id| !ids.insert(id.get_ref().clone())) {
            return Err(source.error_with(
                id.span(),
                &format!("duplicate rule id `{id}`"),
                "give each rule an id of its own",
            ));
        }
        let rule = entry.into_rule(source, policies)?;
        policies.rules.push(rule);
    }
    for HookEntry { event, matcher, command, timeout, on_error } in file.hooks {
        if command.get_ref().trim().is_empty() {
            return Err(source.error(command.span(), "the hook's command is empty"));
        }
        let (command, timeout) = (command.into_inner(), timeout.map_or(HOOK_TIMEOUT, |time| time.0));
        policies.hooks.0.push(Arc::new(Hook {
            event,
            matcher,
            command,
            folder: folder.to_owned(),
            timeout,
            on_error,
        }));
    }
    Ok(())
}

impl RuleEntry {
    fn into_rule(self, source: &Arc<Source>, policies: &Policies) -> Result<(Rule, Writing), Invalid> {
        let every_tool = self.when.as_ref().map(|when| vec![Spanned::new(when.span(), "*".to_owned())]);
        let span = self.patterns.as_ref().map_or(self.effect.span(), Spanned::span);
        let texts = self.patterns.map(Spanned::into_inner).or(every_tool).unwrap_or_default();
        let Some(first) = texts.first() else {
            return Err(source.error_with(
                span,
                "the rule has no pattern",
                r#"add one, as in match = ["Bash(git push *)"]"#,
            ));
        };
        let parse = |texts: &[Spanned<String>]| -> Result<(Vec<Pattern>, Vec<Range<usize>>), Invalid> {
            let each = texts
                .iter()
                .flat_map(|text| policies.fill_in(text.get_ref()).into_iter().map(|own| (own, text.span())));
            each.map(|(text, span)| match Pattern::parse(&text, &Anchor::Project) {
                Ok(pattern) => Ok((pattern, span)),
                Err(error) => Err(source.error_with(span, &error.to_string(), &error.remedy())),
            })
            .collect()
        };
        let ((patterns, spans), name) = (parse(&texts)?, self.id.as_ref().unwrap_or(first));
        let rule = Rule {
            id: name.get_ref().clone(),
            source: source.place(name.span().start),
            effect: self.effect.into_inner(),
            reason: self.reason.filter(|reason| !reason.trim().is_empty()),
            patterns,
            exceptions: parse(&self.except)?.0,
            condition: self.when.map(|when| condition(&when, source)).transpose()?,
            observed: false,
        };
        let Examples { matching, not_match } = self.examples;
        let examples = matching
            .into_iter()
            .map(|call| (call, true))
            .chain(not_match.into_iter().map(|call| (call, false)));
        let examples = examples
            .map(|(call, must_match)| Example { span: call.span(), call: call.into_inner(), must_match })
            .collect();
        Ok((rule, Writing { source: Arc::clone(source), spans, examples }))
    }
}

fn condition(when: &Spanned<String>, source: &Source) -> Result<Condition, Invalid> {
    Condition::new(when.get_ref()).map_err(|InvalidCondition { message, remedy, span }| {
        // With escapes in it, the text has no exact place in the file.
        let start = source
            .text
            .get(when.span())
            .and_then(|quoted| quoted.find(when.get_ref()))
            .map(|at| at + when.span().start);
        let span = span.zip(start).map_or(when.span(), |(span, start)| start + span.start..start + span.end);
        match remedy {
            Remedy::Text(remedy) => source.error_with(span, &message, remedy),
            Remedy::OneOf(given, known) => {
                source.error_with(span, &message, &suggest_or_list(&given, &known))
            }
        }
    })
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
