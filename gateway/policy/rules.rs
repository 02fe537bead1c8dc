//! Holding a call's actions against the rules. The strictest result stands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Effect;
use super::action::{Part, Scope, Target};
use super::budget::{Budget, OverBudget, STEP};
use super::condition::{Condition, Facts, Requester};
use super::exception::{AskedActions, Exceptions, Search};
use super::path::Place;
use super::pattern::{Anchor, Index, Pattern, Reading, Subject};
use super::provenance::Provenance;
use super::roots::{Roots, Start};
use super::rule::Rule;
use super::ruling::{AskOrigin, Cause, Match, Ruling};
use super::tools::{Breach, Declared, ToolLimits};
use super::wildcard::wildcard_matches;

/// One part of a call, as it is put to the rules.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub part: &'a Part,
    pub requester: Requester<'a>,
    pub place: &'a Place,
    pub roots: &'a Roots,
    pub provenance: Provenance<'a>,
    /// `None` for a call that comes without its request.
    pub declared: Option<&'a Declared>,
    /// A PreToolUse hook would look at the part.
    pub is_hooked: bool,
    pub exceptions: Exceptions<'a>,
}

impl Query<'_> {
    pub(super) fn in_layer(self, layer: usize) -> Self {
        Self { exceptions: Exceptions { layer, ..self.exceptions }, ..self }
    }
}

/// What holds where no rule does.
#[derive(Clone, Debug)]
pub struct Fallbacks {
    pub default: Effect,
    pub unreadable: Effect,
}

#[derive(Debug)]
pub struct Policy {
    pub rules: Vec<Arc<Rule>>,
    pub fallbacks: Fallbacks,
    /// Kinds of tool that the provider would run itself, in lower case and with wildcards.
    pub refused_provider_tools: Vec<String>,
    pub tools: ToolLimits,
    /// A pattern goes by its rule's position and its own.
    index: Index<(usize, usize)>,
    /// The programs whose subcommands a deny or ask tells apart.
    watched_programs: BTreeSet<String>,
    /// The paths that a deny or ask names literally, by where they start.
    pub named_paths: BTreeMap<Anchor, BTreeSet<String>>,
    wide_reads: Vec<(usize, usize)>,
    /// A condition looks at the files or the sources that the conversation has read.
    pub needs_ledger: bool,
}

impl Policy {
    pub fn new(rules: Vec<Arc<Rule>>, fallbacks: Fallbacks, refused_provider_tools: Vec<String>) -> Self {
        let numbered = rules.iter().enumerate().flat_map(|(at, rule)| {
            rule.patterns.iter().enumerate().map(move |(within, pattern)| ((at, within), pattern))
        });
        let stopping = || rules.iter().filter(|rule| rule.stops()).flat_map(|rule| &rule.patterns);
        let mut named_paths: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (anchor, path) in stopping().filter_map(Pattern::literal_path) {
            named_paths.entry(anchor.clone()).or_default().insert(path);
        }
        let is_wide = |((at, _), pattern): &((usize, usize), &Pattern)| {
            rules[*at].effect > Effect::Allow && pattern.is_wide_read()
        };
        Self {
            needs_ledger: rules
                .iter()
                .filter_map(|rule| rule.condition.as_ref())
                .any(Condition::needs_ledger),
            wide_reads: numbered.clone().filter(is_wide).map(|(id, _)| id).collect(),
            index: Index::new(numbered),
            watched_programs: stopping()
                .filter_map(Pattern::program_with_subcommand)
                .map(str::to_owned)
                .collect(),
            named_paths,
            rules,
            fallbacks,
            refused_provider_tools,
            tools: ToolLimits::default(),
        }
    }

    pub fn with_tools(self, tools: ToolLimits) -> Self {
        Self { tools, ..self }
    }

    pub fn with_more(&self, rules: Vec<Arc<Rule>>) -> Self {
        let all = [self.rules.clone(), rules].concat();
        Self::new(all, self.fallbacks.clone(), self.refused_provider_tools.clone())
            .with_tools(self.tools.clone())
    }

    /// The rules that a tool's definition breaks.
    pub fn rules_against(&self, tool: &str, digest: &str) -> impl Iterator<Item = &Arc<Rule>> + use<'_> {
        self.rules_for(if self.tools.is_set() { self.tools.of_definition(tool, digest) } else { Vec::new() })
    }

    fn rules_for(&self, breaches: Vec<Breach>) -> impl Iterator<Item = &Arc<Rule>> {
        breaches.into_iter().filter_map(|breach| self.rules.iter().find(|rule| rule.is_for(breach)))
    }

    pub fn judge(&self, query: Query<'_>, budget: &Budget) -> Result<Ruling, OverBudget> {
        let mut facts = Facts::new(query.requester, query.part, query.place, query.roots, query.provenance);
        let mut strictest: Option<Ruling> = None;
        let (mut asked, mut observed, mut raised) = (Vec::new(), BTreeSet::new(), AskOrigin::default());
        let (mut asking, mut asked_destinations) = (Vec::<Cause>::new(), Vec::new());
        let mut exceptions = Search::new(query.exceptions, query.part, query.place, budget);
        let mut asked_by_rule = AskedActions::default();
        let mut add_cause = |cause: Cause| {
            budget.spend(4 * asking.len())?;
            if !asking.iter().any(|known| known.is_same(&cause)) {
                budget.keep(16 * STEP)?;
                asking.push(cause);
            }
            Ok(())
        };
        for action in &query.part.actions {
            let subject = Subject::within(query.part, action, query.place, budget).with_roots(query.roots);
            let matches = self.matches(&subject, &mut facts, &mut exceptions, query, budget)?;
            for found in &matches {
                if found.rule.observed {
                    observed.insert(found.rule.id.clone());
                } else if found.rule.effect == Effect::Ask {
                    let approvers = Some(found.rule.approvers.clone()).filter(|groups| !groups.is_empty());
                    raised.approvers.extend(approvers);
                    raised.excludes_asker |= found.rule.excludes_asker;
                    raised.needs_outside_answer |= found.rule.needs_outside_answer;
                    asked_by_rule.add(Some(&found.rule), action);
                    add_cause(Cause::Rule(found.clone()))?;
                }
            }
            let mut rules = matches.iter().map(|found| &found.rule).filter(|rule| rule.stops());
            let by_destination =
                action.assessment.as_ref().filter(|_| rules.clone().any(|rule| rule.remembers_destination));
            let destinations: Vec<_> =
                by_destination.iter().flat_map(|own| own.doubtful()).map(Scope::of_destination).collect();
            let is_by_destination = !destinations.is_empty() && rules.all(|rule| rule.remembers_destination);
            let is_about_call = !is_by_destination
                || action.unreadable.is_some()
                || (self.fallbacks.default == Effect::Ask
                    && matches.iter().all(|found| found.rule.effect > Effect::Allow));
            let Some(ruling) = self.ruling(&subject, &matches, &mut exceptions, query)? else { continue };
            if ruling.effect == Effect::Ask {
                match &ruling.cause {
                    Cause::Default => asked_by_rule.add(None, action),
                    Cause::Unreadable(_) => asked_by_rule.bar(),
                    // A yes to a destination is no yes to whichever command goes there.
                    Cause::Rule(_) if is_about_call && is_by_destination => asked_by_rule.add(None, action),
                    Cause::Rule(_) => {}
                }
                asked.extend(is_about_call.then_some(action));
                asked_destinations.extend(destinations);
                add_cause(ruling.cause.clone())?;
            }
            if strictest.as_ref().is_none_or(|so_far| ruling.rank() > so_far.rank()) {
                strictest = Some(ruling);
            }
        }
        budget.keep(observed.len() * STEP)?;
        Ok(Ruling {
            asked: [query.part.scopes(asked, budget)?, asked_destinations].concat(),
            asked_by_rule: asked_by_rule.finish(query.part, budget)?,
            exceptions: exceptions.used,
            raised,
            asking,
            observed: observed.into_iter().collect(),
            // No rule stops any action, and none of them needs an allow.
            ..strictest.unwrap_or_else(|| Ruling::new(Effect::Allow, Cause::Default))
        })
    }

    /// The ruling on each of the part's actions. An action that needs no allow may have none.
    pub fn explain(&self, query: Query<'_>, budget: &Budget) -> Result<Vec<Option<Ruling>>, OverBudget> {
        budget.keep(query.part.actions.len() * size_of::<Ruling>())?;
        let mut facts = Facts::new(query.requester, query.part, query.place, query.roots, query.provenance);
        let decide = |action| {
            let mut exceptions = Search::new(query.exceptions, query.part, query.place, budget);
            let subject = Subject::within(query.part, action, query.place, budget).with_roots(query.roots);
            let matches = self.matches(&subject, &mut facts, &mut exceptions, query, budget)?;
            let mut ruling = self.ruling(&subject, &matches, &mut exceptions, query)?;
            if !exceptions.used.is_empty() {
                ruling.get_or_insert_with(|| Ruling::new(Effect::Allow, Cause::Default)).exceptions =
                    exceptions.used;
            }
            Ok(ruling)
        };
        query.part.actions.iter().map(decide).collect()
    }

    /// The patterns of denies and asks that are for reading some names in every folder.
    pub fn wide_reads(&self) -> impl Iterator<Item = &Pattern> {
        self.wide_reads.iter().map(|(at, within)| &self.rules[*at].patterns[*within])
    }

    pub fn refuses_provider_tool(&self, kind: &str) -> bool {
        self.refused_provider_tools.iter().any(|pattern| wildcard_matches(pattern, &kind.to_lowercase()))
    }

    /// A stricter rule that stops everything that one of `rule`'s patterns matches.
    pub fn shadow_of(&self, rule: &Rule, pattern: &Pattern) -> Option<&Rule> {
        let place = Place::new(None, Some("/home/user/project"), None);
        let part = pattern.sample(&place)?;
        let subject = Subject::new(&part, part.actions.first()?, &place);
        self.index.candidates(&subject).into_iter().find_map(|(at, within)| {
            let other = &*self.rules[at];
            let is_plain = !other.observed && !other.is_conditional() && other.exceptions.is_empty();
            let is_stricter = other.effect > rule.effect;
            (is_plain && is_stricter && other.patterns[within].matches(&subject, Reading::Any))
                .then_some(other)
        })
    }

    /// In the order of the rules, without those that an exception lifts.
    fn matches<'a>(
        &self,
        subject: &Subject<'a>,
        facts: &mut Facts<'a>,
        exceptions: &mut Search<'_>,
        query: Query<'_>,
        budget: &Budget,
    ) -> Result<Vec<Match>, OverBudget> {
        let candidates = self.index.candidates(subject);
        let of_rule = |group: &[(usize, usize)]| {
            let rule =
                Some(&self.rules[group[0].0]).filter(|rule| facts.is_outside() || !rule.after_outside)?;
            if (rule.with_secret && subject.part.secrets.is_empty())
                || (rule.to_gateway && !subject.action.reaches_gateway)
            {
                return None;
            }
            let pattern = matching_pattern(rule, group.iter().map(|(_, within)| *within), subject)?;
            let fault = match rule
                .condition
                .as_ref()
                .map_or(Ok(true), |condition| facts.test(condition, subject.action, budget))
            {
                Ok(true) => None,
                Err(fault) if rule.effect > Effect::Allow => Some(fault.to_string()),
                Ok(false) | Err(_) => return None,
            };
            Some(Match { rule: Arc::clone(rule), pattern, fault, found_in: subject.action.found_in.clone() })
        };
        let mut matches: Vec<_> =
            candidates.chunk_by(|one, other| one.0 == other.0).filter_map(of_rule).collect();
        // The limits are about the tool, for which its first action stands.
        if self.tools.is_set() && std::ptr::eq(subject.action, &query.part.actions[0]) {
            let rules = self.rules_for(self.tools.of_call(query.part, query.declared, budget)?);
            matches.extend(rules.map(|rule| Match {
                rule: Arc::clone(rule),
                pattern: 0,
                fault: None,
                found_in: None,
            }));
        }
        // An unreadable action is held against every rule's kind.
        budget.spend(if subject.action.unreadable.is_some() { 8 * self.rules.len() } else { 0 })?;
        for at in (0..matches.len()).rev() {
            let rule = &matches[at].rule;
            if exceptions.is_beyond(rule, subject)? || exceptions.lifts(Some(rule), rule.effect, subject)? {
                matches.remove(at);
            }
        }
        Ok(matches)
    }

    fn ruling(
        &self,
        subject: &Subject<'_>,
        matches: &[Match],
        exceptions: &mut Search<'_>,
        query: Query<'_>,
    ) -> Result<Option<Ruling>, OverBudget> {
        let ruling = self.decide(subject, matches, self.fallbacks.default, query);
        Ok(match &ruling {
            Some(Ruling { effect, cause: Cause::Default, .. })
                if exceptions.lifts(None, *effect, subject)? =>
            {
                self.decide(subject, matches, Effect::Allow, query)
            }
            _ => ruling,
        })
    }

    fn decide(
        &self,
        subject: &Subject<'_>,
        matches: &[Match],
        default: Effect,
        query: Query<'_>,
    ) -> Option<Ruling> {
        let (Subject { part, action, .. }, is_hooked) = (subject, query.is_hooked);
        let ruling = |effect, cause| Some(Ruling::new(effect, cause));
        // Reversed, so that the first of equally strict rules is the one named.
        let strictest = matches
            .iter()
            .rev()
            .filter(|found| !found.rule.observed)
            .max_by_key(|found| found.rule.effect)
            .cloned();
        if let Some(found) = strictest.clone().filter(|found| found.rule.effect > Effect::Allow) {
            return ruling(found.rule.effect, Cause::Rule(found));
        }
        if let Some(why) = &action.unreadable {
            // A page whose address only the provider knows is a link as it was read.
            let is_outside = query.provenance.is_outside && !matches!(action.target, Target::Fetch(_));
            let in_force =
                self.rules.iter().filter(|rule| rule.stops() && (is_outside || !rule.after_outside));
            let in_force =
                in_force.filter(|rule| !rule.to_gateway && (!rule.with_secret || !part.secrets.is_empty()));
            let mut stopping = in_force.flat_map(|rule| &rule.patterns);
            // An unreadable program could call any server.
            let is_limited = self.tools.is_set() && matches!(action.target, Target::Call { .. });
            return match is_hooked
                || is_limited
                || stopping.any(|pattern| pattern.could_match(&action.target))
            {
                true => ruling(self.fallbacks.unreadable, Cause::Unreadable(why.clone())),
                false => ruling(default, Cause::Default),
            };
        }
        let hides = if action.found_in.is_some() || (part.is_guessed && action.inferred) {
            None
        } else if part.is_partial && is_hooked {
            Some("a hook has to see its input, which is computed")
        } else {
            self.hides_subcommand(subject).then_some("a subcommand is computed")
        };
        let usual = match strictest {
            _ if action.inferred => None,
            Some(found) => ruling(Effect::Allow, Cause::Rule(found)),
            None => ruling(default, Cause::Default),
        };
        let hidden =
            hides.and_then(|why| ruling(self.fallbacks.unreadable, Cause::Unreadable(why.to_owned())));
        [usual, hidden].into_iter().flatten().max_by_key(Ruling::rank)
    }

    fn hides_subcommand(&self, subject: &Subject<'_>) -> bool {
        let Target::Execute(command) = &subject.action.target else { return false };
        command.words.iter().any(|word| super::word::is_computed(word))
            && subject
                .program_with_computed_subcommand()
                .is_some_and(|name| self.watched_programs.contains(name))
    }
}

/// The first of the rule's patterns among `candidates` that matches, unless an exception holds.
pub(super) fn matching_pattern(
    rule: &Rule,
    candidates: impl Iterator<Item = usize> + Clone,
    subject: &Subject<'_>,
) -> Option<usize> {
    let find = |start, reading| {
        candidates.clone().find(|at| rule.patterns[*at].matches_from(start, subject, reading))
    };
    let is_excepted =
        |start, reading| rule.exceptions.iter().any(|own| own.matches_from(start, subject, reading));
    // An exception loosens a deny and tightens an allow, so it is read the other way.
    if rule.effect == Effect::Allow {
        return find(Start::Project, Reading::AsWritten)
            .filter(|_| !is_excepted(Start::Project, Reading::Any));
    }
    let (start, found) =
        Start::FOR_MATCH.into_iter().find_map(|start| Some((start, find(start, Reading::Any)?)))?;
    (!start.for_exceptions().iter().any(|start| is_excepted(*start, Reading::Excepted))).then_some(found)
}
