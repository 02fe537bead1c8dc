//! Where an action sends things and gets them from, as far as the call itself tells.

use core::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::address;
use super::budget::{Budget, OverBudget, STEP};
use super::sites::TABLE;
use super::word::{self, COMPUTED};

/// Holding an address against the table of sites.
const NAMING_WORK: usize = 32 * STEP;

/// All paths are as in [`super::path::FilePath::text`].
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub destinations: Vec<Destination>,
    /// What its destinations answer is shown or saved, and others may have written that.
    pub returns_content: bool,
    /// The files and folders that get what its destinations answer.
    pub saves: Vec<String>,
    /// From a file or folder to another, also by moving and unpacking.
    pub copies: Vec<(String, String)>,
    /// The files that it runs as code, and the folders whose code it runs or installs.
    pub runs: Vec<String>,
    pub remote_change: Option<RemoteChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    pub kind: Kind,
    /// What somebody has to vouch for. It may have computed parts.
    pub name: String,
    /// The whole address as it is written. For a [`Kind::Remote`] it is the folder that git runs in.
    #[serde(skip)]
    pub address: String,
    /// If it is given apart from the address, as to `nc`.
    #[serde(skip)]
    pub port: Option<u16>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// On a host that many share, the name goes on with the start of the path.
    Host,
    /// `host/owner/name`, or `owner/name` where only a tool's server knows the host.
    Repository,
    /// A git remote, by its name. An empty name stands for whichever git or the forge's CLI would choose.
    Remote,
    Mail,
    Account,
    Channel,
    /// What the user's own settings choose: a package registry, a cloud account or a cluster. The name is the program's.
    Service,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// Nothing leaves but the address.
    Read,
    /// Code from there is installed or run.
    Install,
    Send,
    /// Anybody could read it afterwards.
    Publish,
}

/// A git remote is added, or comes to lead elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteChange {
    /// `None` if it may be any.
    pub name: Option<String>,
    /// `None` if that cannot be told.
    pub to: Option<Destination>,
}

impl Destination {
    pub fn new(kind: Kind, name: impl Into<String>, purpose: Purpose) -> Self {
        Self { kind, name: name.into(), address: String::new(), port: None, purpose }
    }

    /// For data that leaves to a place which only running the call would tell.
    pub fn unknown(purpose: Purpose) -> Self {
        Self::new(Kind::Host, COMPUTED, purpose)
    }

    /// One for each host that some program would take a URL or a bare host for.
    pub fn at(address: &str, purpose: Purpose, budget: &Budget) -> Result<Vec<Self>, OverBudget> {
        let hosts = address::hosts(address, budget)?;
        let on_host = |host: &String| {
            budget.spend(NAMING_WORK + 16 * address.len())?;
            budget.keep(2 * (STEP + address.len()))?;
            let (kind, name) = place_on(host, path_of(address));
            Ok(Self { kind, name, address: address.to_owned(), port: None, purpose })
        };
        hosts.iter().filter(|host| !host.is_empty()).map(on_host).collect()
    }

    /// The same for an address of git, which may be `user@host:path`. A path on this machine has none.
    pub fn of_repository(address: &str, purpose: Purpose, budget: &Budget) -> Result<Vec<Self>, OverBudget> {
        let Some(url) = repository_url(address) else { return Ok(Vec::new()) };
        let mut all = Self::at(&url, purpose, budget)?;
        for own in all.iter_mut().filter(|own| own.kind == Kind::Host && !own.name.contains('/')) {
            (own.kind, own.name) = (Kind::Repository, repository_on(&own.name, &segments(path_of(&url))));
        }
        Ok(all)
    }

    /// Empty where it has none.
    pub fn host(&self) -> &str {
        match self.kind {
            Kind::Repository if self.name.matches('/').count() == 1 && !self.name.contains('.') => "",
            Kind::Host | Kind::Repository => self.name.split('/').next().unwrap_or_default(),
            _ => "",
        }
    }

    /// It is on the agent's own machine.
    pub fn is_local(&self) -> bool {
        let host = self.host();
        let is_own = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
        matches!(host, "localhost" | "host.docker.internal" | "host.containers.internal")
            || (host.ends_with(".localhost") && !word::is_computed(host))
            || host.trim_matches(['[', ']']).parse().is_ok_and(is_own)
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Repository => "repository",
            Self::Remote => "remote",
            Self::Mail => "mail",
            Self::Account => "account",
            Self::Channel => "channel",
            Self::Service => "service",
        }
    }
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Install => "install",
            Self::Send => "send",
            Self::Publish => "publish",
        }
    }
}

/// The name of the place that a path leads to on a host, which is in lower case.
pub(super) fn place_on(host: &str, path: &str) -> (Kind, String) {
    let (host, segments) = (host.strip_prefix("www.").unwrap_or(host), segments(path));
    match TABLE.forge(host, &segments) {
        Some((forge, skipped)) if segments.len() >= skipped + 2 => {
            (Kind::Repository, repository_on(forge, &segments[skipped..skipped + 2]))
        }
        _ => {
            let shared = segments.iter().copied().take(TABLE.shared_segments(host));
            (Kind::Host, [host].into_iter().chain(shared).collect::<Vec<_>>().join("/").to_lowercase())
        }
    }
}

/// What follows an address's host, without its query.
pub(super) fn path_of(address: &str) -> &str {
    let address = address.split(['?', '#', word::ANY_CHAR]).next().unwrap_or_default();
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    rest.find('/').map_or("", |start| &rest[start..])
}

/// As a URL, unless it is a path on this machine.
pub(super) fn repository_url(address: &str) -> Option<String> {
    match address.split_once(':') {
        _ if address.contains("://") || address.starts_with([COMPUTED, word::SPLITS]) => {
            Some(address.to_owned())
        }
        Some((host, path)) if host.len() > 1 && !host.contains('/') => Some(format!("ssh://{host}/{path}")),
        _ => None,
    }
}

pub(super) fn repository_on(host: &str, segments: &[&str]) -> String {
    // A package's address may end in its version.
    let path = segments.join("/").to_lowercase();
    let path = path.split('@').next().unwrap_or_default();
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path))
}

/// As a server reads them, so that `..` cannot lead out of a place that is vouched for.
pub(super) fn segments(path: &str) -> Vec<&str> {
    let mut kept = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment.to_ascii_lowercase().replace("%2e", ".").as_str() {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(found: Result<Vec<Destination>, OverBudget>) -> String {
        found.unwrap().iter().map(|own| format!("{} {}", own.kind.name(), own.name)).collect()
    }

    #[test]
    fn an_address_names_one_partys_place() {
        for (address, name) in [
            ("https://WWW.Docs.example:8443/a/b?c", "host docs.example"),
            ("https://good.example@evil.example/", "host evil.example"),
            ("https://api.github.com/repos/Acme/App/issues", "repository github.com/acme/app"),
            ("https://api.github.com/repos/acme/app/../%2e%2e/evil/x/issues", "repository github.com/evil/x"),
            ("https://api.github.com/gists", "host api.github.com/gists"),
            ("hooks.slack.com/services/T1/B2/secret", "host hooks.slack.com/services/t1/b2"),
            ("https://s3.eu-west-1.amazonaws.com/bucket/key", "host s3.eu-west-1.amazonaws.com/bucket"),
        ] {
            assert_eq!(names(Destination::at(address, Purpose::Send, &Budget::full())), name);
        }
    }

    #[test]
    fn every_spelling_of_a_repository_has_one_name() {
        for (address, name) in [
            ("git@github.com:acme/app.git", "repository github.com/acme/app"),
            ("git+https://github.com/acme/app.git@v1#egg=app", "repository github.com/acme/app"),
            ("ssh://git@git.corp.example:22/team/sub/app.git/", "repository git.corp.example/team/sub/app"),
            ("../copy.git", ""),
            ("file:///srv/app", ""),
        ] {
            assert_eq!(names(Destination::of_repository(address, Purpose::Send, &Budget::full())), name);
        }
    }
}
