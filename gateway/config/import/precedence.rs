//! Rules of which one overrides another, as rules of which the strictest wins.
//!
//! Each deny or ask gets the milder rules that override it as its exceptions. Those hold only for a call as it is
//! written, so a disguise never gains one.

use std::ops::Range;
use std::sync::Arc;

use crate::config::declarations::{Declarations, Example, RuleSource};
use crate::config::source::{Invalid, Source};
use crate::policy::pattern::{Anchor, Filter, Pattern};
use crate::policy::{Effect, Rule};

/// A rule may have each of the others as an exception.
const MAX_EXCEPTIONS: usize = 200_000;

/// One rule of another agent, for one tool.
pub struct Entry {
    pub id: String,
    pub effect: Effect,
    pub span: Range<usize>,
    pub reason: Option<String>,
    /// They match what it does in its own agent.
    pub exact: Vec<Pattern>,
    /// For a deny or ask, they match the same in other spellings and by other tools.
    pub wider: Vec<Pattern>,
    /// In its agent's name for it, or `*`.
    pub tool: String,
    pub is_for_whole_tool: bool,
    /// The program that its commands start with, if it names one.
    pub program: Option<String>,
    /// It holds in more cases than in its own agent, so it overrides nothing.
    pub is_widened: bool,
    /// It follows from a setting, and is no line of the file.
    pub is_implied: bool,
    pub examples: Vec<Example>,
}

/// What the allows of a list do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allows {
    Approve,
    /// The list is one more check that a call has to pass, and passing it approves nothing.
    OnlyOverride,
}

impl Entry {
    pub fn new(tool: &str, detail: Option<&str>, effect: Effect, span: Range<usize>) -> Self {
        Self {
            id: detail.map_or_else(|| tool.to_owned(), |detail| format!("{tool}({detail})")),
            effect,
            span,
            reason: None,
            exact: Vec::new(),
            wider: Vec::new(),
            tool: tool.to_owned(),
            is_for_whole_tool: detail.is_none(),
            program: None,
            is_widened: false,
            is_implied: false,
            examples: Vec::new(),
        }
    }

    /// Adds what both the pattern `base` and the filter match.
    pub fn narrow(&mut self, base: &str, filter: Filter, source: &Source) -> Result<(), Invalid> {
        let pattern = Pattern::parse(base, &Anchor::Project)
            .map_err(|error| source.error(self.span.clone(), &error.to_string()))?;
        self.exact.push(pattern.narrowed(self.id.clone(), filter));
        Ok(())
    }

    /// A text that is no pattern is left out, since the exact ones hold without it.
    pub fn widen(&mut self, text: &str) {
        // A pattern takes no notice of `--`, so `git checkout -- *` would stop every checkout.
        if self.effect > Effect::Allow && !text.contains(" -- ") {
            self.wider.extend(Pattern::parse(text, &Anchor::Project).ok());
        }
    }

    pub fn set_program(&mut self, command: &str) {
        let first = command.split_whitespace().next();
        self.program = first.filter(|name| !name.contains(['*', '?', '=', '/'])).map(str::to_lowercase);
    }

    fn may_override(&self, other: &Self) -> bool {
        let programs = self.program.as_ref().zip(other.program.as_ref());
        self.effect < other.effect && !self.is_widened && programs.is_none_or(|(own, other)| own == other)
    }
}

/// Of `entries`, a later one overrides an earlier one.
pub fn add(
    declared: &mut Declarations,
    source: &Arc<Source>,
    entries: Vec<Entry>,
    allows: Allows,
) -> Result<(), Invalid> {
    let (mut rest, mut count) = (entries.into_iter(), 0);
    while let Some(entry) = rest.next() {
        if entry.effect == Effect::Allow {
            if allows == Allows::Approve {
                add_alone(declared, source, entry, Vec::new());
            }
            continue;
        }
        let overriding = || rest.as_slice().iter().filter(|later| later.may_override(&entry));
        match overriding().find(|own| own.is_for_whole_tool && (own.tool == "*" || own.tool == entry.tool)) {
            Some(_) if entry.is_implied => {}
            Some(other) => declared.warn(
                source,
                entry.span.clone(),
                "the rule never decides, in its own agent or here",
                &format!("`{}` at {} overrides it", other.id, source.place(other.span.start)),
            ),
            None => {
                let exceptions: Vec<_> = overriding().flat_map(|later| later.exact.clone()).collect();
                count += exceptions.len();
                if count > MAX_EXCEPTIONS {
                    return Err(source.error(entry.span, "too many of the file's rules override each other"));
                }
                add_alone(declared, source, entry, exceptions);
            }
        }
    }
    Ok(())
}

pub fn add_alone(declared: &mut Declarations, source: &Arc<Source>, entry: Entry, exceptions: Vec<Pattern>) {
    let Entry { id, effect, span, reason, mut exact, wider, examples, .. } = entry;
    exact.extend(wider);
    let rule = Rule { reason, exceptions, ..Rule::plain(id, effect, exact, source.place(span.start)) };
    // Its patterns are not what its writer typed, so advice on their spelling would be of no use.
    declared.rules.push((rule, RuleSource { source: Arc::clone(source), spans: Vec::new(), examples }));
}

/// For a rule that cannot be read. To leave out an allow loosens nothing, and any other is an error.
pub fn leave_out(
    declared: &mut Declarations,
    source: &Arc<Source>,
    (effect, span): (Effect, Range<usize>),
    why: &str,
    remedy: &str,
) -> Result<(), Invalid> {
    if effect > Effect::Allow {
        return Err(source.error_with(span, why, remedy));
    }
    declared.warn(source, span, &format!("the rule is left out: {why}"), remedy);
    Ok(())
}
