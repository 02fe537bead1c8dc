//! Finding the actions that reach the gateway itself. A program that does could pose as the agent, or as its user.

use url::Url;

use super::action::{Action, Part};
use super::budget::{Budget, OverBudget, STEP, json_bytes};
use super::traffic::{Destination, Kind, Purpose, path_of};
use super::word::{self, COMPUTED, SPLITS};
use super::written::{Change, Operation};

/// Public names that lead to the machine that looks them up.
const LOOPBACK_DOMAINS: [&str; 5] =
    ["localtest.me", "lvh.me", "localdomain", "ip6-localhost", "ip6-loopback"];

/// Where an agent's machine finds the gateway.
#[derive(Clone, Debug, Default)]
pub struct GatewayAddresses {
    /// Those that it listens on.
    pub ports: Vec<u16>,
    /// The names of its machine, on which it has those ports.
    pub hosts: Vec<String>,
    /// The ports that lead to it on the agent's own machine.
    pub loopback_ports: Vec<u16>,
    /// Where it is served, perhaps by a proxy and below a path.
    pub urls: Vec<Url>,
}

/// What tells whether an address that is computed is the gateway's.
pub struct BaseUrlVariables<'a, Names> {
    /// Those that hold the agent's base URLs.
    pub names: Names,
    /// A file that the call runs may read them too.
    pub written: &'a [Change],
}

impl GatewayAddresses {
    /// Sets [`Action::reaches_gateway`].
    pub fn mark<'n>(
        &self,
        parts: &mut [Part],
        variables: &BaseUrlVariables<'_, impl Iterator<Item = &'n str> + Clone>,
        budget: &Budget,
    ) -> Result<(), OverBudget> {
        for Part { input, actions, .. } in parts {
            let (mut is_in_input, mut naming_files) = (None, None);
            for action in actions.iter_mut().filter(|action| !action.destinations().is_empty()) {
                let addresses = action.destinations().iter().map(|own| own.address.len());
                budget.spend(addresses.map(|length| 2 * STEP + 2 * length).sum())?;
                let mut is_reached = action.destinations().iter().any(|own| self.has(own))
                    || variables.has_default_in(action, budget)?;
                if !is_reached && action.destinations().iter().any(has_computed_host) {
                    if is_in_input.is_none() {
                        budget.spend(4 * json_bytes(input))?;
                        is_in_input = Some(variables.is_named_in(&input.to_string()));
                    }
                    if naming_files.is_none() {
                        naming_files = Some(variables.files_that_name_one(budget)?);
                    }
                    let files = naming_files.as_deref().unwrap_or_default();
                    let run = action.traffic.iter().flat_map(|own| &own.runs).map(String::as_str);
                    let mut run = run.chain(action.found_in.iter().map(|location| &*location.file));
                    budget.spend(STEP * files.len() * run.clone().count())?;
                    is_reached = is_in_input == Some(true) || run.any(|file| files.contains(&file));
                }
                action.reaches_gateway = is_reached;
            }
        }
        Ok(())
    }

    /// Whether the gateway is known to be at this host and port.
    pub fn knows(&self, host: &str, port: u16) -> bool {
        self.is_port_of(host, port) || self.urls_at(host, port).next().is_some()
    }

    fn has(&self, destination: &Destination) -> bool {
        let (host, Some(port)) = (destination.host(), port_of(destination)) else { return false };
        let is_below = |url: &Url| {
            let rest = path_of(&destination.address).strip_prefix(url.path().trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', COMPUTED, SPLITS]))
        };
        !host.is_empty() && (self.is_port_of(host, port) || self.urls_at(host, port).any(is_below))
    }

    fn is_port_of(&self, host: &str, port: u16) -> bool {
        let is_computed = host.chars().all(|letter| letter == COMPUTED);
        (self.loopback_ports.contains(&port) && (is_computed || is_loopback(host)))
            || (self.ports.contains(&port) && self.hosts.iter().any(|own| is_same_host(own, host)))
    }

    fn urls_at(&self, host: &str, port: u16) -> impl Iterator<Item = &Url> {
        self.urls.iter().filter(move |url| {
            url.port_or_known_default() == Some(port)
                && url.host_str().is_some_and(|own| is_same_host(own, host))
        })
    }
}

impl<'a, 'n, Names: Iterator<Item = &'n str> + Clone> BaseUrlVariables<'a, Names> {
    fn is_named_in(&self, text: &str) -> bool {
        let is_in_name = |letter: char| letter.is_ascii_uppercase() || letter == '_';
        self.names.clone().any(|name| {
            text.match_indices(name).any(|(at, _)| {
                !text[..at].ends_with(is_in_name) && !text[at + name.len()..].starts_with(is_in_name)
            })
        })
    }

    /// The shell's reader takes `${NAME:-default}` for its default, which does not hold for these.
    fn has_default_in(&self, action: &Action, budget: &Budget) -> Result<bool, OverBudget> {
        let source = action.command().map_or("", |command| &command.source);
        budget.spend(source.len())?;
        let is_expanded = |rest: &str| {
            let mut after = self.names.clone().filter_map(|name| rest.strip_prefix(name));
            after.any(|after| after.trim_start_matches(':').starts_with(['-', '=']))
        };
        Ok(source.split("${").skip(1).any(is_expanded))
    }

    fn files_that_name_one(&self, budget: &Budget) -> Result<Vec<&'a str>, OverBudget> {
        let mut files = Vec::new();
        for change in self.written {
            let text: &str = match &change.operation {
                Operation::Put(version) => &version.text,
                Operation::Append(text) => text,
                Operation::Replace { new, .. } => new,
                _ => continue,
            };
            budget.spend(STEP + text.len())?;
            files.extend(self.is_named_in(text).then_some(change.path.as_str()));
        }
        Ok(files)
    }
}

/// As in `$URL/v1/messages`.
fn has_computed_host(destination: &Destination) -> bool {
    destination.kind == Kind::Host && destination.host().starts_with(COMPUTED)
}

pub fn is_loopback(host: &str) -> bool {
    let is_in =
        |domain: &&str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    Destination::new(Kind::Host, host, Purpose::Read).is_local()
        || LOOPBACK_DOMAINS.iter().any(is_in)
        // Some public domains answer with the address that a name holds.
        || ["127.0.0.1.", "127-0-0-1."].iter().any(|address| host.contains(address))
}

/// A destination's name has no `www.`.
fn is_same_host(own: &str, host: &str) -> bool {
    own.trim_start_matches("www.") == host.trim_start_matches("www.")
        || (is_loopback(own) && is_loopback(host))
}

/// `None` if it is computed.
fn port_of(Destination { address, port, .. }: &Destination) -> Option<u16> {
    let (scheme, rest) =
        address.split_once("://").filter(|(scheme, _)| !scheme.contains('/')).unwrap_or(("http", address));
    let authority = rest.split(['/', '\\', '?', '#', word::ANY_CHAR]).next().unwrap_or_default();
    let server = authority.rsplit(['@', ']']).next().unwrap_or_default();
    match server.rsplit_once(':') {
        _ if port.is_some() => *port,
        // An unknown value after the digits is most likely the path.
        Some((_, digits)) => digits.trim_end_matches([COMPUTED, SPLITS]).parse().ok(),
        None if address.is_empty() || server.starts_with([COMPUTED, SPLITS]) => None,
        None if ["https", "wss"].iter().any(|own| own.eq_ignore_ascii_case(scheme)) => Some(443),
        None => Some(80),
    }
}
