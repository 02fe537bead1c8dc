//! The format of a policy file. The comments on its keys go into the JSON Schema.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::file::Listing;
use super::hook_entry::HookEntry;
use super::policies::{Example, Policies, Writing};
use super::source::{Invalid, Source, suggest_or_list};
use crate::policy::condition::{Condition, InvalidCondition, Remedy};
use crate::policy::pattern::{Anchor, Pattern};
use crate::policy::secrets::Shape;
use crate::policy::{Effect, Rule};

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
    #[schemars(with = "Vec<HookEntry>")]
    hooks: Vec<Spanned<HookEntry>>,
    loops: Loops,
    /// Shapes of secret to replace before a request leaves, beside those of "builtin:secrets".
    secrets: Vec<SecretEntry>,
    /// Regular expressions. A secret that one of them matches stays as it is.
    #[schemars(with = "Vec<String>")]
    secret_exceptions: Vec<Spanned<String>>,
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
    /// The groups that answer its questions, in place of the person whose call it is.
    #[serde(default)]
    approvers: Vec<String>,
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

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "PolicyLoops")]
struct Loops {
    /// Patterns for the calls that never count towards a loop, such as "mcp__ci__status".
    #[schemars(with = "Vec<String>")]
    exempt: Vec<Spanned<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SecretEntry {
    /// Its name in the placeholder.
    #[schemars(with = "String")]
    id: Spanned<String>,
    /// A regular expression. If it has a group, only that is the secret.
    #[serde(rename = "match")]
    #[schemars(with = "String")]
    expression: Spanned<String>,
}

/// The hooks of the file at `path` run beside it.
pub(super) fn add(
    policies: &mut Policies,
    source: &Arc<Source>,
    path: &Path,
    listing: &Listing,
) -> Result<(), Invalid> {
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
    for entry in file.hooks {
        let place = entry.get_ref().matcher.as_ref().map(Spanned::span);
        let hook = HookEntry::into_hook(entry, source, path, listing)?;
        if let Some((span, (message, remedy))) = place.zip(hook.matcher.lint(hook.dialect)) {
            policies.warn(source, span, &message, &remedy);
        }
        policies.hooks.0.push(Arc::new(hook));
    }
    policies.loop_exemptions.extend(patterns(&file.loops.exempt, source)?);
    for SecretEntry { id, expression } in file.secrets {
        if id.get_ref().is_empty()
            || !id.get_ref().chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        {
            return Err(source.error_with(
                id.span(),
                "a secret's id is part of its placeholder",
                "use letters, digits, `-` and `_`",
            ));
        }
        policies.secret_shapes.push(Shape { id: id.into_inner(), expression: regex(&expression, source)? });
    }
    for exception in file.secret_exceptions {
        policies.secret_exceptions.push(regex(&exception, source)?);
    }
    Ok(())
}

pub(super) fn patterns(texts: &[Spanned<String>], source: &Source) -> Result<Vec<Pattern>, Invalid> {
    texts.iter().map(|text| pattern(text.get_ref(), text.span(), source)).collect()
}

fn pattern(text: &str, span: Range<usize>, source: &Source) -> Result<Pattern, Invalid> {
    Pattern::parse(text, &Anchor::Project)
        .map_err(|error| source.error_with(span, &error.to_string(), &error.remedy()))
}

fn regex(text: &Spanned<String>, source: &Source) -> Result<Regex, Invalid> {
    match Regex::new(text.get_ref()) {
        Ok(expression) if expression.is_match("") => {
            Err(source.error(text.span(), "the expression matches every text"))
        }
        Ok(expression) => Ok(expression),
        Err(error) => Err(source.error_with(
            text.span(),
            "this is not a valid regular expression",
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "),
        )),
    }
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
            each.map(|(text, span)| Ok((pattern(&text, span.clone(), source)?, span))).collect()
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
            approvers: self.approvers,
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
