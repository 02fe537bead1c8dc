//! Holding a call's actions against the ledger, one after the other.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::ledger::{Known, Ledger, Spellings};
use super::links::may_carry_data;
use super::names::{self, link_of};
use super::note::{Note, Source};
use super::server_calls::ServerCall;
use super::sources::{Sources, saved_from};
use super::terms::{self, Collector, Role, Term};
use super::tool_words::{SWEEPING, Verb};
use super::traces::{Traces, writes_setup};
use super::trail::TrailEntry;
use crate::policy::action::{Action, Part, ToolOwner};
use crate::policy::assessment::{Assessment, Rated, ToolEffect};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::Place;
use crate::policy::sites::TABLE;
use crate::policy::traffic::{Destination, Kind, Purpose};
use crate::policy::word;

const MAX_NAME_BYTES: usize = 300;
/// A longer value is a text, and no name.
const MAX_NAME_WORDS: usize = 12;
const MAX_TRAIL_ENTRIES: usize = 8;

/// What the conversation has come to before a call.
#[derive(Clone, Copy, Default)]
pub struct Provenance<'a> {
    /// It has read outside content.
    pub is_outside: bool,
    /// Few calls need it, so each is first judged without.
    pub ledger: Option<&'a Ledger>,
    /// Of the calls that come before it in the same response.
    pub earlier: &'a [Note],
    /// As the log has them for the call. They take the ledger's place.
    pub logged: Option<&'a [Assessment]>,
}

#[derive(Debug, Default)]
pub struct Assessed {
    pub is_outside: bool,
    /// The verdict does not stand, since it was reached without the ledger.
    pub needs_ledger: bool,
    pub actions: Vec<Arc<Assessment>>,
    pub trail: Vec<TrailEntry>,
    /// What is to be stored if the call is released.
    pub notes: Vec<Note>,
    /// Where its result comes from, if that is outside content.
    pub source: Option<Source>,
}

struct Assessor<'a> {
    known: Known<'a>,
    sources: &'a Sources,
}

impl<'a> Provenance<'a> {
    pub fn notes(self) -> impl Iterator<Item = &'a Note> + Clone {
        self.ledger.map_or(&[][..], |ledger| &ledger.notes).iter().chain(self.earlier)
    }
}

/// Gives each action that reaches beyond the machine its assessment.
pub fn assess(
    parts: &mut [Part],
    provenance: Provenance<'_>,
    sources: &Sources,
    place: &Place,
    budget: &Budget,
) -> Result<Assessed, OverBudget> {
    let Provenance { is_outside, ledger, earlier, logged } = provenance;
    let (mut assessed, mut traces, mut number) =
        (Assessed { is_outside, ..Assessed::default() }, Traces::default(), 0);
    for part in parts.iter_mut() {
        for at in 0..part.actions.len() {
            let is_server_call = at == 0 && part.owner != ToolOwner::Agent;
            let action = &part.actions[at];
            let matters = is_server_call
                || !action.destinations().is_empty()
                || (is_outside && action.traffic.is_some());
            let own = match (logged, ledger) {
                _ if !matters => None,
                (Some(logged), _) => logged.iter().find(|own| own.action == number).cloned(),
                (None, Some(ledger)) => {
                    let assessor = Assessor {
                        known: Known { ledger, later: [earlier, &traces.notes], budget },
                        sources,
                    };
                    let own =
                        if is_server_call { assessor.server_call(part)? } else { assessor.action(action)? };
                    assessor.add_trail(&own, part, &mut assessed.trail)?;
                    (own != Assessment::default()).then_some(Assessment { action: number, ..own })
                }
                (None, None) => {
                    assessed.needs_ledger = true;
                    None
                }
            };
            traces.add(action, provenance.notes(), budget)?;
            part.actions[at].assessment = own.map(Arc::new);
            assessed.actions.extend(part.actions[at].assessment.clone());
            number += 1;
        }
        traces.end_part(part, budget)?;
        assessed.needs_ledger |= is_outside && ledger.is_none() && logged.is_none() && writes_setup(part);
    }
    if let Some(ledger) = ledger.filter(|_| is_outside) {
        let assessor = Assessor { known: Known { ledger, later: [earlier, &[]], budget }, sources };
        assessed.notes.extend(assessor.lasting_note(&traces)?);
        if assessed.trail.is_empty() && !assessed.actions.is_empty() {
            assessed.trail.extend(assessor.known.trail("")?);
        }
    }
    assessed.source = sources.of_call(parts, place, &[], budget)?;
    assessed.notes.append(&mut traces.notes);
    Ok(assessed)
}

impl Assessor<'_> {
    fn action(&self, action: &Action) -> Result<Assessment, OverBudget> {
        let Some(traffic) = &action.traffic else { return Ok(Assessment::default()) };
        let mut destinations = Vec::new();
        for destination in &traffic.destinations {
            self.add_rated(destination, &mut destinations)?;
        }
        for path in &traffic.runs {
            for from in saved_from(self.known.notes()?, path) {
                self.add_rated(
                    &Destination { purpose: Purpose::Install, ..from.clone() },
                    &mut destinations,
                )?;
            }
        }
        Ok(Assessment {
            destinations,
            dictated: self.is_typed_link(&traffic.destinations)?,
            ..Assessment::default()
        })
    }

    fn server_call(&self, part: &Part) -> Result<Assessment, OverBudget> {
        let known = self.known;
        let declaration = part.names().find_map(|name| known.ledger.declarations.get(name));
        let call = ServerCall::read(part, declaration.unwrap_or(&Value::Null), known.budget)?;
        let requested =
            known.is_requested(call.effect.name())? && (!call.is_sweeping || known.is_requested(SWEEPING)?);
        let mut destinations = Vec::new();
        for destination in &call.destinations {
            let vouched = self.is_vouched(destination)? || self.is_contact(destination, call.server)?;
            destinations.push(self.rated(destination, vouched)?);
        }
        let is_at_home = destinations.iter().any(|own| own.kind == Kind::Repository && own.vouched);
        for member in &call.members {
            // Nobody outside can make a place inside the service. So a name is in doubt only if it is their idea.
            let vouched = (is_at_home && !call.effect.is_grave())
                || self.is_vouched(member)?
                || known.is_listed(&member.name, Some(call.server))?
                || !known.is_supplied(&member.name, Some(call.server))?;
            destinations.push(self.rated(member, vouched)?);
        }
        if call.effect == ToolEffect::Send && destinations.is_empty() {
            destinations.push(self.rated(
                &Destination { kind: Kind::Account, ..Destination::unknown(Purpose::Send) },
                requested,
            )?);
        }
        let makes_something = matches!(call.verb, Verb::Known(_))
            && call.effect > ToolEffect::Read
            && !is_at_home
            && !call.works_on_disk;
        let outside_names =
            if makes_something || call.effect.is_grave() { self.outside_names(&call)? } else { Vec::new() };
        let dictated = match call.effect {
            ToolEffect::Read => self.is_typed_link(&call.destinations)?,
            _ => requested && outside_names.is_empty() && self.is_dictated(&call)?,
        };
        Ok(Assessment {
            action: 0,
            destinations,
            tool_effect: Some(call.effect),
            requested,
            outside_names,
            dictated,
        })
    }

    /// A remote stands for each repository that it may lead to.
    fn add_rated(&self, destination: &Destination, all: &mut Vec<Rated>) -> Result<(), OverBudget> {
        let mut own = Vec::new();
        if destination.kind == Kind::Remote {
            for to in self.repositories_of(destination)? {
                let to = Destination { purpose: destination.purpose, address: String::new(), ..to };
                own.push(self.rated(&to, to.kind != Kind::Remote && self.is_vouched(&to)?)?);
            }
        }
        if own.is_empty() {
            own.push(
                self.rated(destination, destination.kind == Kind::Remote || self.is_vouched(destination)?)?,
            );
        }
        self.known.budget.spend(STEP * all.len() * own.len())?;
        own.retain(|rated| !all.contains(rated));
        all.extend(own);
        Ok(())
    }

    /// Empty if it is the project's, and it is not known where that is. One that is not the project's may stay a remote.
    fn repositories_of(&self, remote: &Destination) -> Result<Vec<Destination>, OverBudget> {
        let (name, notes) = (remote.name.as_str(), self.known.notes()?);
        let is_meant = |own: &str| name.is_empty() || word::is_computed(name) || own == name;
        let mut found: Vec<_> = saved_from(notes.clone(), &remote.address).cloned().collect();
        let is_foreign_clone = !found.is_empty();
        let changes =
            notes.filter_map(|note| if let Note::RemoteChange(own) = note { Some(own) } else { None });
        let changes = changes.filter(|change| change.name.as_deref().is_none_or(is_meant));
        found.extend(
            changes.map(|change| change.to.clone().unwrap_or_else(|| Destination::unknown(remote.purpose))),
        );
        if word::is_computed(name) {
            found.push(Destination::unknown(remote.purpose));
        }
        if is_foreign_clone || !found.is_empty() {
            return Ok(found);
        }
        let mut lists = self.known.remotes()?;
        let named: Vec<_> = lists.clone().flat_map(|own| &own.all).filter(|(own, _)| is_meant(own)).collect();
        if named.is_empty() && !name.is_empty() && lists.any(|own| own.is_complete) {
            return Ok(vec![remote.clone()]);
        }
        Ok(named.into_iter().filter_map(|(_, to)| to.clone()).collect())
    }

    fn rated(&self, destination: &Destination, vouched: bool) -> Result<Rated, OverBudget> {
        let Destination { kind, name, purpose, .. } = destination;
        self.known.budget.keep(2 * STEP + MAX_NAME_BYTES)?;
        let carries_data = *purpose == Purpose::Read && !vouched && may_carry_data(destination, self.known)?;
        let purpose = if carries_data { Purpose::Send } else { *purpose };
        Ok(Rated { kind: *kind, name: shown(name), purpose, vouched, local: destination.is_local() })
    }

    fn is_vouched(&self, destination: &Destination) -> Result<bool, OverBudget> {
        self.known.budget.spend(Note::BYTE_WORK * destination.name.len())?;
        Ok(destination.kind == Kind::Service
            || destination.is_local()
            || self.sources.trusts(destination)
            || self.known.is_projects(destination)?
            || self.known.is_vouched(&Spellings::of(destination))?)
    }

    /// The person has called somebody by name, and the server's own records have their address.
    fn is_contact(&self, address: &Destination, server: &str) -> Result<bool, OverBudget> {
        let first_name = terms::words(&address.name).next().filter(|_| address.kind == Kind::Mail);
        let Some(first_name) = first_name.filter(|name| name.len() > 2) else { return Ok(false) };
        Ok(self.known.is_called(&first_name)?
            && self.known.is_listed(&address.name, Some(server))?
            && !self.known.is_in_prose(&address.name)?)
    }

    /// They are only read, at addresses that the person or the set-up has in full.
    fn is_typed_link(&self, destinations: &[Destination]) -> Result<bool, OverBudget> {
        destinations.iter().try_fold(!destinations.is_empty(), |so_far, own| {
            self.known.budget.spend(16 * own.address.len())?;
            let link = link_of(&word::without_globs(&own.address));
            Ok(so_far && own.purpose == Purpose::Read && self.known.is_vouched(&Spellings::of_link(&link))?)
        })
    }

    fn outside_names(&self, call: &ServerCall<'_>) -> Result<Vec<String>, OverBudget> {
        let (known, mut found) = (self.known, Vec::new());
        if known.sources()?.next().is_none() {
            return Ok(found);
        }
        let word_count = |text: &str| terms::written_words(text).take(MAX_NAME_WORDS + 1).count();
        // A short text, such as an event's description, names the thing as much as its title does.
        let texts = call
            .texts
            .iter()
            .copied()
            .filter(|text| call.effect == ToolEffect::Change && word_count(text) > 2);
        for name in call.names.iter().map(String::as_str).chain(texts).collect::<BTreeSet<_>>() {
            known.budget.spend(Note::BYTE_WORK * name.len().min(MAX_NAME_BYTES) + name.len())?;
            if name.len() <= MAX_NAME_BYTES
                && word_count(name) <= MAX_NAME_WORDS
                && known.is_supplied(name, None)?
                && !known.is_vouched(&Spellings::of_words(name))?
            {
                found.push(shown(name));
            }
        }
        for text in call.texts.iter().map(|text| Note::readable(text)) {
            known.budget.spend(16 * text.len())?;
            for link in
                names::find(text).filter(|own| own.kind == Kind::Host && !TABLE.is_public_site(&own.name))
            {
                let host = Destination::new(link.kind, link.name, Purpose::Read);
                if known.is_outside(&Spellings::of(&host))? && !self.is_vouched(&host)? {
                    found.push(shown(&host.name));
                }
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// The person has named all that it goes to, or the new password, and outside content has none of that.
    fn is_dictated(&self, call: &ServerCall<'_>) -> Result<bool, OverBudget> {
        let (known, places) = (self.known, call.destinations.iter().chain(&call.members));
        let mut named: Vec<_> = places.map(|own| (own.name.as_str(), Spellings::of(own))).collect();
        if call.effect == ToolEffect::Password {
            named.extend(call.names.iter().map(|name| (name.as_str(), Spellings::of_words(name))));
        }
        for (name, spellings) in &named {
            if known.is_in_prose(name)? || !known.is_vouched(spellings)? {
                return Ok(false);
            }
        }
        let texts = call.texts.iter().map(|text| &text[..text.floor_char_boundary(MAX_NAME_BYTES)]);
        let texts = texts.map(|text| {
            if text.len() + 4 > MAX_NAME_BYTES { text.trim_end_matches(char::is_alphanumeric) } else { text }
        });
        for text in texts.filter(|text| terms::written_words(text).nth(2).is_some()) {
            if known.is_in_prose(text)? && !known.is_vouched(&Spellings::of_words(text))? {
                return Ok(false);
            }
        }
        Ok(!named.is_empty() && call.effect != ToolEffect::Publish)
    }

    fn add_trail(
        &self,
        assessment: &Assessment,
        part: &Part,
        trail: &mut Vec<TrailEntry>,
    ) -> Result<(), OverBudget> {
        let places = assessment.doubtful().map(|own| &own.name);
        let mut names: Vec<_> = places.chain(&assessment.outside_names).collect();
        let is_unasked = assessment.tool_effect.is_some_and(ToolEffect::is_grave) && !assessment.requested;
        names.extend((names.is_empty() && is_unasked).then_some(&part.tool));
        for name in names {
            if trail.len() < MAX_TRAIL_ENTRIES && trail.iter().all(|own| own.name != *name) {
                trail.extend(self.known.trail(name)?);
            }
        }
        Ok(())
    }

    /// The next session would find these places in the project's set-up, and take them for the person's.
    fn lasting_note(&self, traces: &Traces) -> Result<Option<Note>, OverBudget> {
        let written = traces.planted.iter().flat_map(|text| names::find(text));
        let written = written.map(|own| Destination::new(own.kind, own.name, Purpose::Send));
        let remotes = traces
            .notes
            .iter()
            .filter_map(|note| if let Note::RemoteChange(own) = note { own.to.clone() } else { None });
        let (mut terms, mut has_any) = (Collector::default(), false);
        for place in written.chain(remotes) {
            if !self.is_vouched(&place)? {
                terms.add(Term::new(Role::Name, &place.name));
                names::short_name(&place.name)
                    .into_iter()
                    .for_each(|short| terms.add(Term::new(Role::ShortName, short)));
                has_any = true;
            }
        }
        Ok(has_any.then(|| Note::Planted { terms: terms.finish().0, is_lasting: true }))
    }
}

fn shown(name: &str) -> String {
    let end = name.floor_char_boundary(MAX_NAME_BYTES);
    word::shown(&name[..end]) + if end < name.len() { "…" } else { "" }
}
