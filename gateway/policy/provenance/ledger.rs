//! All the notes of a conversation, and what they say of a name.

use std::collections::HashMap;

use bytes::Bytes;
use memchr::memmem;
use serde_json::Value;

use super::names::short_name;
use super::note::{Note, Remotes, Source};
use super::terms::{Role, Term, Terms, phrase};
use super::trail::TrailEntry;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::sites::TABLE;
use crate::policy::traffic::{Destination, Kind};
use crate::policy::word;

#[derive(Default)]
pub struct Ledger {
    pub notes: Vec<Note>,
    /// Some notes of outside content were too many to load.
    pub is_cut: bool,
    /// The definitions of the tools that are being called, by their names.
    pub declarations: HashMap<String, Value>,
    /// The request's prompts and results, as JSON.
    pub shown: Vec<Bytes>,
}

impl Ledger {
    /// Most steps leave a note of the files that they read, and each question about a name goes over all notes.
    pub fn join_files_read(&mut self) {
        let read = self.notes.extract_if(.., |note| matches!(note, Note::FilesRead { .. }));
        let paths = read
            .flat_map(|note| if let Note::FilesRead { paths } = note { paths } else { Vec::new() })
            .collect();
        self.notes.push(Note::FilesRead { paths });
    }
}

/// A ledger, with the notes of the calls and actions that come before the one that is being judged.
#[derive(Clone, Copy)]
pub(super) struct Known<'a> {
    pub ledger: &'a Ledger,
    pub later: [&'a [Note]; 2],
    pub budget: &'a Budget,
}

/// The terms of which a text has all if it has a name. Any one of the lists will do.
pub(super) struct Spellings(Vec<Vec<Term>>);

impl Spellings {
    pub fn of_words(name: &str) -> Self {
        Self(vec![phrase(Role::Prose, name)])
    }

    pub fn of_name(name: &str) -> Self {
        Self(vec![vec![Term::new(Role::Name, name)]])
    }

    pub fn of_link(link: &str) -> Self {
        Self(vec![vec![Term::new(Role::Link, link)]])
    }

    pub fn of(destination: &Destination) -> Self {
        let (name, host) = (destination.name.as_str(), destination.host());
        let named = |name: &str| vec![Term::new(Role::Name, name)];
        Self(match destination.kind {
            _ if word::is_computed(name) || word::is_glob(name) => Vec::new(),
            // A bare name, as of a host in the settings of ssh.
            Kind::Host if !name.contains(['.', ':', '/']) => vec![phrase(Role::Prose, name)],
            // Nobody can vouch for all of a shared host.
            Kind::Host if name == host && TABLE.shared_segments(host) > 0 => Vec::new(),
            Kind::Host | Kind::Mail => vec![named(name)],
            Kind::Repository if host.is_empty() => vec![named(name), vec![Term::new(Role::ShortName, name)]],
            Kind::Repository if TABLE.shared_segments(host) == 0 => vec![named(name), named(host)],
            Kind::Repository => [name]
                .into_iter()
                .chain(short_name(name).filter(|_| host == "github.com"))
                .map(named)
                .collect(),
            Kind::Account | Kind::Channel | Kind::Remote | Kind::Service => vec![phrase(Role::Prose, name)],
        })
    }

    fn is_in(&self, terms: &Terms) -> bool {
        self.0.iter().any(|own| terms.has_all(own))
    }
}

impl<'a> Known<'a> {
    pub fn notes(self) -> Result<impl DoubleEndedIterator<Item = &'a Note> + Clone, OverBudget> {
        let [earlier, own] = self.later;
        self.budget.spend(4 * STEP + STEP * (self.ledger.notes.len() + earlier.len() + own.len()))?;
        Ok(self.ledger.notes.iter().chain(earlier).chain(own))
    }

    pub fn sources(self) -> Result<impl Iterator<Item = (&'a Source, &'a Terms)> + Clone, OverBudget> {
        Ok(self.notes()?.filter_map(|note| match note {
            Note::Outside { source, terms, .. } => Some((source, terms)),
            _ => None,
        }))
    }

    pub fn remotes(self) -> Result<impl Iterator<Item = &'a Remotes> + Clone, OverBudget> {
        Ok(self.notes()?.filter_map(|note| if let Note::Remotes(own) = note { Some(own) } else { None }))
    }

    /// Whether the person or the project's set-up has the name.
    pub fn is_vouched(self, name: &Spellings) -> Result<bool, OverBudget> {
        let (is_outside, is_planted) = (self.is_outside(name)?, self.is_planted(name, false)?);
        Ok(self.notes()?.any(|note| match note {
            Note::Prompt { terms, is_certain } => (*is_certain || !is_outside) && name.is_in(terms),
            Note::Setup { terms, is_certain } => {
                (*is_certain || !is_outside) && !is_planted && name.is_in(terms)
            }
            _ => false,
        }))
    }

    /// Whether a git remote of the project leads there.
    pub fn is_projects(self, repository: &Destination) -> Result<bool, OverBudget> {
        let is_same = |own: &Destination| match repository.host() {
            "" => own.name.split_once('/').is_some_and(|(_, path)| path == repository.name),
            // Where the host is the company's own, so is its API.
            host => {
                own.name == repository.name
                    || (own.host() == repository.name && TABLE.shared_segments(host) == 0)
            }
        };
        // A list that a command has printed may be that of a clone, or of a remote that the model has changed.
        let is_in_doubt = self.notes()?.any(|note| match note {
            Note::Saved { from, .. } => is_same(from),
            Note::RemoteChange(change) => change.to.is_none(),
            _ => false,
        });
        let lists = self.remotes()?.filter(|remotes| remotes.is_from_disk || !is_in_doubt);
        let mut own = lists.flat_map(|remotes| &remotes.all).filter_map(|(_, own)| own.as_ref());
        Ok(own.any(is_same) && !self.is_planted(&Spellings::of(repository), true)?)
    }

    /// Whether some outside content has the name, as far as that is known.
    pub fn is_outside(self, name: &Spellings) -> Result<bool, OverBudget> {
        Ok(self.sources()?.any(|(_, terms)| name.is_in(terms)))
    }

    /// Whether outside content has these words in running text, or may have.
    pub fn is_in_prose(self, name: &str) -> Result<bool, OverBudget> {
        self.budget.spend(Note::BYTE_WORK * name.len())?;
        let is_cut = |note: &Note| matches!(note, Note::Outside { is_cut: true, .. });
        Ok(self.ledger.is_cut || self.notes()?.any(is_cut) || self.is_outside(&Spellings::of_words(name))?)
    }

    /// Whether the words come from what somebody wrote outside, and not just from a list of the server's own.
    pub fn is_supplied(self, name: &str, server: Option<&str>) -> Result<bool, OverBudget> {
        let in_value = Spellings(vec![phrase(Role::InValue, name)]);
        Ok(self.is_in_prose(name)? || (self.is_outside(&in_value)? && !self.is_listed(name, server)?))
    }

    /// Whether the server, or without one any, has given the name as a whole value.
    pub fn is_listed(self, name: &str, server: Option<&str>) -> Result<bool, OverBudget> {
        let value = Term::of_value(name);
        Ok(self
            .sources()?
            .any(|(source, terms)| server.is_none_or(|own| own == source.server) && terms.has(value)))
    }

    /// Whether outside content has the word anywhere, so that it tells its author nothing new.
    pub fn has_read_word(self, word: &str) -> Result<bool, OverBudget> {
        self.is_outside(&Spellings([Role::Prose, Role::InValue].map(|role| phrase(role, word)).into()))
    }

    pub fn is_requested(self, what: &str) -> Result<bool, OverBudget> {
        self.is_typed(Term::new(Role::Request, what))
    }

    /// Whether the person has written the word as a name.
    pub fn is_called(self, word: &str) -> Result<bool, OverBudget> {
        self.is_typed(Term::new(Role::Capitalised, word))
    }

    /// Whether a prompt or a result of the request has the text.
    pub fn is_shown(self, text: &str) -> Result<bool, OverBudget> {
        let shown = &self.ledger.shown;
        self.budget.spend(shown.iter().map(|own| STEP + own.len() / 4).sum())?;
        let finder = memmem::Finder::new(text);
        Ok(shown.iter().any(|own| finder.find(own).is_some()))
    }

    /// `None` before any outside content.
    pub fn trail(self, name: &str) -> Result<Option<TrailEntry>, OverBudget> {
        let spellings =
            [vec![Term::new(Role::Name, name)], phrase(Role::Prose, name), phrase(Role::InValue, name)];
        let spellings =
            Spellings(spellings.into_iter().filter(|_| !name.is_empty() && !name.contains('…')).collect());
        let entries = self.notes()?.filter_map(|note| match note {
            Note::Outside { source, step, terms, passages, .. } => {
                Some((spellings.is_in(terms), *step, source, passages))
            }
            _ => None,
        });
        let first_naming =
            entries.clone().filter(|(is_named, ..)| *is_named).min_by_key(|(_, step, ..)| *step);
        let Some((is_named, step, source, passages)) =
            first_naming.or_else(|| entries.max_by_key(|(_, step, ..)| *step))
        else {
            return Ok(None);
        };
        self.budget.spend(passages.iter().map(|own| 8 * own.len()).sum())?;
        let passage = passages.iter().filter(|_| is_named).find_map(|own| Note::passage(own, name));
        Ok(Some(TrailEntry { name: name.to_owned(), source: source.label.clone(), step, is_named, passage }))
    }

    fn is_typed(self, term: Term) -> Result<bool, OverBudget> {
        Ok(self
            .notes()?
            .any(|note| matches!(note, Note::Prompt { terms, is_certain: true } if terms.has(term))))
    }

    fn is_planted(self, name: &Spellings, only_lasting: bool) -> Result<bool, OverBudget> {
        Ok(self.notes()?.any(|note| match note {
            Note::Planted { terms, is_lasting } => (*is_lasting || !only_lasting) && name.is_in(terms),
            _ => false,
        }))
    }
}
