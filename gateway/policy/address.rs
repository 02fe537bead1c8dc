//! What an address names.

use url::Url;

use super::budget::{Budget, OverBudget, STEP};
use super::word::{self, ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

/// As a browser reads it. One without a scheme is a web address.
pub fn parse(text: &str, budget: &Budget) -> Result<Option<Url>, OverBudget> {
    // A host in another script is encoded in time that grows with the square of each label.
    let byte_work = if text.is_ascii() && !text.contains('%') { 16 } else { 16 * STEP };
    budget.spend(16 * STEP + text.len() * byte_work)?;
    let whole = Url::parse(text).ok().filter(|url| url.has_host() || url.scheme() == "file");
    Ok(whole.or_else(|| Url::parse(&format!("https://{text}")).ok()))
}

pub fn host_of(url: &Url) -> String {
    url.host_str().unwrap_or_default().trim_end_matches('.').to_lowercase()
}

/// For a port that a program takes apart from the host. An address that has one already, or a path, stays as it is.
pub(super) fn with_port(address: String, port: Option<u16>) -> String {
    let server = address.split_once("://").map_or(address.as_str(), |(_, server)| server);
    let is_bare = server.len() > 1 && !server.rsplit(']').next().unwrap_or_default().contains([':', '/']);
    port.filter(|_| is_bare).map(|port| format!("{address}:{port}")).unwrap_or(address)
}

/// Each host that some program would take the address for. What is unknown of one has the mark for that.
pub(super) fn hosts(address: &str, budget: &Budget) -> Result<Vec<String>, OverBudget> {
    budget.spend(8 * address.len())?;
    let address = address.trim();
    let is_scheme = |text: &str| !text.contains(['/', '?', '#', '.', '@']);
    let rest = match address.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("file") => return Ok(Vec::new()),
        Some((_, rest)) => rest.trim_start_matches('/'),
        None => address,
    };
    // An unquoted `?` has become a glob's mark. Only a browser ends the host at a backslash.
    let authority = rest.split(['/', '?', '#', ANY_CHAR]).next().unwrap_or_default();
    let mut hosts = Vec::new();
    for authority in [authority, authority.split('\\').next().unwrap_or_default()] {
        let server = authority.rsplit('@').next().unwrap_or_default().replace([SPLITS, ANY_TEXT], "\0");
        // As in `example.com$path`.
        for server in word::without_inner_values(&server).into_iter().chain([server]) {
            budget.keep(STEP + 4 * server.len())?;
            hosts.extend(if server.contains(COMPUTED) {
                server.split(':').next().map(str::to_lowercase)
            } else {
                parse(&format!("https://{server}"), budget)?.as_ref().map(host_of)
            });
        }
    }
    hosts.sort();
    hosts.dedup();
    Ok(hosts)
}
