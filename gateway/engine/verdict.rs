//! The decision on one call, and how the model and the log are told of it.

use std::collections::HashSet;
use std::sync::Arc;

use crate::approvals::Question;
pub use crate::event::Decider;
use crate::event::{self, Event, Id, shortened};
use crate::json::{Json, JsonBuf, MAX_NESTING, ToJson};
use crate::policy::action::{Location, Part, Scope};
use crate::policy::exception::{AskedAction, ExceptionUse};
use crate::policy::pattern::Pattern;
use crate::policy::provenance::{Assessed, TrailEntry};
use crate::policy::roots::Roots;
use crate::policy::secret_use::SecretUse;
use crate::policy::written::FollowedFile;
use crate::policy::{AskOrigin, Cause, Effect, Match, Ruling};
use crate::telemetry::Span;
use crate::templates::template;
use crate::wire::reply::{Call, Input};

const MAX_REASON_CHARS: usize = 8000;
const MAX_ASK_REASONS: usize = 50;
const MAX_NAME_CHARS: usize = 64;
const MAX_PLACE_NAMES: usize = 8;

/// It has no `Default`, since a forgotten decision must not be an allow.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub effect: Effect,
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub by: Decider,
    /// What the rules alone said to the call as the model wrote it, and by which rule.
    pub ruling: Option<(Effect, Option<Match>)>,
    /// The rule that stopped a hook's rewrite.
    pub later_rule: Option<Match>,
    /// The tool's name for a notice.
    pub tool: String,
    pub actions: Vec<Scope>,
    /// What grants would have to cover to answer an ask. No grant covers a `None`.
    pub asked: Vec<Option<Scope>>,
    /// The same for stored exceptions.
    pub asked_by_rule: Vec<Option<AskedAction>>,
    /// Those that have lifted a rule.
    pub exceptions: Vec<ExceptionUse>,
    pub raised: AskOrigin,
    /// Every reason for an ask, each with its rule. They may repeat.
    pub ask_reasons: Vec<String>,
    /// The positions of the parts that raised it.
    pub asking_parts: Vec<usize>,
    pub is_unreadable: bool,
    /// The files of earlier calls that it depends on. `None` if no such file could matter.
    pub followed: Option<Vec<FollowedFile>>,
    /// Where else its path rules held from. `None` if it names no file.
    pub roots: Option<Arc<Roots>>,
    /// Where its names came from. `None` for a call that no rule got to see.
    pub assessed: Option<Arc<Assessed>>,
    /// What people are shown of that, with every passage. The gate fills it in.
    pub trail: Vec<TrailEntry>,
    pub secrets: Vec<SecretUse>,
    /// The tools in it that no profile explains.
    pub unexplained: Vec<String>,
    pub observed: Vec<String>,
    pub rewrite: Option<Rewrite>,
    /// What hooks want the model to read with the result.
    pub context: Vec<String>,
    pub question: Option<Id>,
    pub hook_events: Vec<Event>,
}

#[derive(Clone, Debug)]
pub struct Rewrite {
    pub input: Input,
    pub call: JsonBuf,
    /// If secrets have been put back into it.
    pub concealed: Option<Box<Concealed>>,
}

/// A rewrite with placeholders again, as it may be stored and shown.
#[derive(Clone, Debug)]
pub struct Concealed {
    pub input: Input,
    pub call: JsonBuf,
    /// A hook has changed more than the placeholders.
    pub is_by_hook: bool,
}

impl Rewrite {
    pub fn shown_input(&self) -> &Input {
        self.concealed.as_ref().map_or(&self.input, |own| &own.input)
    }

    pub fn shown_call(&self) -> &JsonBuf {
        self.concealed.as_ref().map_or(&self.call, |own| &own.call)
    }

    pub fn is_by_hook(&self) -> bool {
        self.concealed.as_ref().is_none_or(|own| own.is_by_hook)
    }
}

impl Verdict {
    /// For a call that no rule gets to see.
    pub fn refused(tool: &str, why: String) -> Self {
        Self { reason: Some(why), ..Self::new(Effect::Deny, Decider::Input, tool) }
    }

    fn new(effect: Effect, by: Decider, tool: &str) -> Self {
        Self {
            effect,
            by,
            tool: plain_name(tool),
            rule: None,
            reason: None,
            ruling: None,
            later_rule: None,
            actions: Vec::new(),
            asked: Vec::new(),
            asked_by_rule: Vec::new(),
            exceptions: Vec::new(),
            raised: AskOrigin::default(),
            ask_reasons: Vec::new(),
            asking_parts: Vec::new(),
            is_unreadable: false,
            followed: None,
            roots: None,
            assessed: None,
            trail: Vec::new(),
            secrets: Vec::new(),
            unexplained: Vec::new(),
            observed: Vec::new(),
            rewrite: None,
            context: Vec::new(),
            question: None,
            hook_events: Vec::new(),
        }
    }

    pub(super) fn of_part(part: &Part, ruling: Ruling) -> Self {
        let Ruling { effect, cause, asked, asked_by_rule, exceptions, raised, asking, observed } = ruling;
        let ruling = Some((effect, if let Cause::Rule(found) = &cause { Some(found.clone()) } else { None }));
        let (by, rule, reason) = grounds(cause, effect);
        let ask_reasons = asking
            .into_iter()
            .map(|cause| grounds(cause, Effect::Ask))
            .map(|(_, rule, reason)| with_rule(reason, rule.as_deref()))
            .collect();
        Self {
            ruling,
            rule,
            reason,
            asked,
            asked_by_rule,
            exceptions,
            raised,
            ask_reasons,
            observed,
            ..Self::new(effect, by, &part.tool)
        }
    }

    /// Among equal effects a rule is named first, and the default, which a hook can lift, last.
    pub fn rank(&self) -> (Effect, bool, bool) {
        (self.effect, self.by == Decider::Rule, self.by != Decider::Default)
    }

    pub fn decide(&mut self, effect: Effect, by: Decider, reason: Option<String>) {
        (self.effect, self.by, self.reason) =
            (effect, by, reason.map(|reason| shortened(&reason, MAX_REASON_CHARS)));
    }

    pub fn add_ask_reason(&mut self, reason: &str) {
        self.ask_reasons.push(shortened(reason, MAX_REASON_CHARS));
    }

    /// The reason, for the model and for a notice. An ask gives all its reasons, since a yes overrules them all.
    pub fn explanation(&self) -> String {
        let first = with_rule(self.reason.clone(), self.rule.as_deref());
        if self.effect != Effect::Ask {
            return first;
        }
        let mut seen = HashSet::new();
        let mut reasons: Vec<_> = std::iter::once(&first)
            .chain(&self.ask_reasons)
            .filter(|reason| seen.insert(*reason))
            .cloned()
            .collect();
        if reasons.len() > MAX_ASK_REASONS {
            let left_out = reasons.drain(MAX_ASK_REASONS - 1..).count();
            reasons.push(format!("and {left_out} more"));
        }
        reasons.join(Question::BETWEEN_REASONS)
    }

    /// The trail as the rules have found it, if they stop the call or would.
    pub fn found_trail(&self) -> &[TrailEntry] {
        let is_stopped = self.effect > Effect::Allow || !self.observed.is_empty();
        self.assessed.as_ref().filter(|_| is_stopped).map_or(&[], |own| &own.trail)
    }

    pub fn add_to(&self, span: &Span, call: &Call) {
        let (effect, rule) = (self.effect.to_string(), self.rule.as_deref().unwrap_or_default());
        span.add_event(
            "verdict",
            &[
                ("gen_ai.tool.name", &self.tool),
                ("gen_ai.tool.call.id", &call.id),
                ("toolgate.effect", &effect),
                ("toolgate.rule", rule),
            ],
        );
    }

    /// The fields of its event that the call and the policy alone decide.
    pub fn logged(&self, call: &Call) -> event::Verdict {
        let found =
            self.ruling.iter().filter_map(|(_, found)| found.as_ref()).chain(&self.later_rule).next_back();
        event::Verdict {
            rule: self.rule.clone(),
            reason: self.reason.clone(),
            tool: call.name.clone(),
            namespace: Some(call.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            call_id: call.id.clone(),
            rewritten_input: self.rewrite.as_ref().map(|rewrite| logged(rewrite.shown_input())),
            actions: self.actions.clone(),
            rule_effect: self.ruling.as_ref().map(|(effect, _)| *effect),
            unreadable: self.is_unreadable || self.by == Decider::Unreadable,
            rule_copy: found.map(copy_of),
            observed: self.observed.clone(),
            exceptions: self.exceptions.clone(),
            secrets: self.secrets.clone(),
            unexplained: self.unexplained.clone(),
            files: self.followed.clone().unwrap_or_default(),
            roots: self.roots.clone(),
            outside: self.assessed.as_ref().is_some_and(|own| own.is_outside),
            assessments: self.assessed.as_ref().map(|own| own.actions.clone()).unwrap_or_default(),
            trail: self.trail.iter().map(TrailEntry::without_passage).collect(),
            ..event::Verdict::new(self.effect, self.by, logged(&call.input))
        }
    }
}

/// Who decides, by which rule, and why.
fn grounds(cause: Cause, effect: Effect) -> (Decider, Option<String>, Option<String>) {
    match cause {
        Cause::Rule(found) => {
            let (id, reason) = (found.rule.id.clone(), found.rule.reason.clone());
            let fault = found.fault.map(|why| template!("bad-condition", why = why));
            let reason = reason.into_iter().chain(fault).reduce(|reason, fault| format!("{reason}; {fault}"));
            let reason = match &found.found_in {
                Some(location) => {
                    Some(template!("found-in", reason = with_rule(reason, None), place = place_of(location)))
                }
                None => reason,
            };
            (Decider::Rule, Some(id), reason)
        }
        Cause::Unreadable(why) => (Decider::Unreadable, None, Some(template!("unreadable", why = why))),
        Cause::Default => {
            (Decider::Default, None, (effect > Effect::Allow).then(|| template!("no-allow-rule")))
        }
    }
}

/// The model has chosen the file's name, so a notice shows only its end, and no character that could start a command.
fn place_of(Location { file, line }: &Location) -> String {
    let names: Vec<_> = file.rsplit('/').take(MAX_PLACE_NAMES).map(plain_name).collect();
    let start = if file.matches('/').count() > MAX_PLACE_NAMES { "…/" } else { "" };
    let is_rooted = file.starts_with('/') && file.matches('/').count() == MAX_PLACE_NAMES;
    let path = names.into_iter().rev().collect::<Vec<_>>().join("/");
    let path = format!("{}{path}", if is_rooted { "/" } else { start });
    line.map_or_else(|| path.clone(), |line| format!("{path}, line {line}"))
}

fn with_rule(reason: Option<String>, rule: Option<&str>) -> String {
    let reason = reason.unwrap_or_else(|| template!("policy"));
    match rule {
        Some(rule) => format!("{reason} (rule {rule})"),
        None => reason,
    }
}

/// Files change, so the log has the rule as it was.
fn copy_of(found: &Match) -> event::RuleCopy {
    let texts =
        |patterns: &[Pattern]| patterns.iter().map(|pattern| pattern.text.clone()).collect::<Vec<_>>();
    let rule = &found.rule;
    event::RuleCopy {
        id: rule.id.clone(),
        source: rule.source.to_string(),
        effect: rule.effect,
        patterns: texts(&rule.patterns),
        except: texts(&rule.exceptions),
        when: rule.when(),
        reason: rule.reason.clone(),
        matched: found.pattern().to_owned(),
    }
}

/// An input as the model wrote it: JSON if it is that, else a string.
pub fn logged(input: &Input) -> JsonBuf {
    let parsed = if let Input::Json(text) = input {
        Json::parse(text).ok().filter(|json| json.depth() <= MAX_NESTING)
    } else {
        None
    };
    parsed.map_or_else(|| input.as_str().to_json(), Json::owned)
}

/// The model chooses a tool's name, and a notice must not become its mouthpiece.
pub fn plain_name(name: &str) -> String {
    shortened(name, MAX_NAME_CHARS)
        .replace(|letter: char| !letter.is_ascii_alphanumeric() && !"_-.…".contains(letter), "_")
}
