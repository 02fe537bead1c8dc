//! Which calls give outside content.

use super::names::link_of;
use super::note::{Note, Source};
use super::tool_words::{Verb, verb_of};
use crate::cache::Serial;
use crate::policy::action::{Action, Part, Target, ToolOwner};
use crate::policy::assessment::ToolEffect;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::{Place, below};
use crate::policy::pattern::{Pattern, Reading, Subject};
use crate::policy::sites::TABLE;
use crate::policy::tools::{is_of_server, split_name};
use crate::policy::traffic::{Destination, Kind};
use crate::policy::wildcard::wildcard_matches;
use crate::policy::word;

const MAX_LABEL_BYTES: usize = 200;

/// What policies add to the usual sources, and take from them.
#[derive(Debug, Default)]
pub struct Sources {
    pub outside: Vec<Pattern>,
    /// Names of destinations in lower case, with wildcards.
    pub trusted_hosts: Vec<String>,
    pub trusted_servers: Vec<String>,
    pub serial: Serial,
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.outside.is_empty() && self.trusted_hosts.is_empty() && self.trusted_servers.is_empty()
    }

    /// The first source of the call's result. `known` has the files that came from outside.
    pub fn of_call(
        &self,
        parts: &[Part],
        place: &Place,
        known: &[Note],
        budget: &Budget,
    ) -> Result<Option<Source>, OverBudget> {
        for part in parts {
            let mut found = None;
            for action in &part.actions {
                budget.spend(STEP * (1 + known.len() + self.trusted_hosts.len()))?;
                found = found.or_else(|| self.of_action(part, action, place, known, budget));
            }
            if let Some(source) = self.of_tool(part, found) {
                return Ok(Some(source));
            }
        }
        Ok(None)
    }

    pub fn trusts(&self, destination: &Destination) -> bool {
        let (name, host) = (destination.name.as_str(), destination.host());
        let is_listed = |pattern: &String| {
            wildcard_matches(pattern, host) || (pattern.contains('/') && wildcard_matches(pattern, name))
        };
        !host.is_empty() && !word::is_computed(name) && self.trusted_hosts.iter().any(is_listed)
    }

    /// `found` is what its actions read.
    fn of_tool(&self, part: &Part, found: Option<Source>) -> Option<Source> {
        let (server, tool) = split_name(&part.tool);
        let mut destinations = part.believed_actions().iter().flat_map(Action::destinations).peekable();
        let stays_home =
            destinations.peek().is_some() && destinations.all(|own| own.is_local() || self.trusts(own));
        let is_outside = match part.owner {
            _ if stays_home => false,
            _ if part.names().any(|name| TABLE.searches.has(name)) => {
                return found.or_else(|| Some(Source::labelled(labelled("the results of", &part.tool))));
            }
            ToolOwner::Agent => false,
            _ if self.trusted_servers.iter().any(|own| is_of_server(&part.tool, own)) => false,
            ToolOwner::Server => true,
            ToolOwner::Unknown => verb_of(tool) == Verb::Known(ToolEffect::Read),
        };
        let of_server =
            || Source { server: server.to_owned(), ..Source::labelled(labelled("the tool", &part.tool)) };
        found.or_else(|| is_outside.then(of_server))
    }

    fn of_action(
        &self,
        part: &Part,
        action: &Action,
        place: &Place,
        known: &[Note],
        budget: &Budget,
    ) -> Option<Source> {
        let answers = action.traffic.as_ref().is_some_and(|traffic| traffic.returns_content);
        if let Some(own) =
            action.destinations().iter().find(|own| answers && !own.is_local() && !self.trusts(own))
        {
            let label = match (own.kind, action.command()) {
                (Kind::Host | Kind::Repository, _) if !own.address.is_empty() => {
                    let link = link_of(&word::shown(&own.address));
                    labelled(
                        "the page",
                        link.split('?').next().unwrap_or_default().rsplit('@').next().unwrap_or_default(),
                    )
                }
                (_, Some(command)) => {
                    labelled("the output of", &command.words[..command.words.len().min(3)].join(" "))
                }
                (_, None) => labelled("the answer of", &own.name),
            };
            return Some(Source { host: own.host().to_owned(), ..Source::labelled(label) });
        }
        if let Target::Read(file) = &action.target
            && let Some(from) = saved_from(known.iter(), file.text()).find(|from| !self.trusts(from))
        {
            return Some(Source {
                host: from.host().to_owned(),
                ..Source::labelled(labelled("the file", file.text()))
            });
        }
        let subject = (!self.outside.is_empty()).then(|| Subject::within(part, action, place, budget))?;
        self.outside.iter().any(|pattern| pattern.matches(&subject, Reading::Any)).then(|| {
            match &action.target {
                Target::Read(file) => Source::labelled(labelled("the file", file.text())),
                _ => {
                    let scope = action.describe(part);
                    Source::labelled(labelled("the output of", scope.subject()))
                }
            }
        })
    }
}

/// Whether a tool that the provider has run may have read outside content.
pub fn is_open_provider_tool(name: &str) -> bool {
    let name = name.to_lowercase();
    !TABLE.closed_provider_tools.0.iter().any(|own| name.contains(own.as_str()))
}

/// A manifest of the project, or its instructions for agents.
pub fn is_setup_file(path: &str) -> bool {
    let mut names = path.rsplit('/');
    names.next().is_some_and(|name| TABLE.setup_files.has(name))
        && !names.any(|name| TABLE.vendor_folders.has(name))
}

/// Where a file came from, if it or a folder above it came from outside.
pub(super) fn saved_from<'n>(
    notes: impl Iterator<Item = &'n Note>,
    file: &str,
) -> impl Iterator<Item = &'n Destination> {
    notes.filter_map(move |note| match note {
        Note::Saved { path, from } if below(file, path).is_some() => Some(from),
        _ => None,
    })
}

fn labelled(what: &str, name: &str) -> String {
    format!("{what} `{}`", word::shown(&name[..name.floor_char_boundary(MAX_LABEL_BYTES)]))
}
