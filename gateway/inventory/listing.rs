//! The inventory as the commands, the admin API and the console show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::diff::diff;
use crate::config::{Config, Identity};
use crate::policy::tools::{is_of_server, tool_key, with_mcp_prefix};
use crate::store::{Store, StoreError, ToolVersion};

/// Each comes with its text and its difference.
const MAX_VERSIONS: usize = 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub name: Option<String>,
    pub server: Option<String>,
    pub principal: Option<String>,
    pub agent: Option<String>,
    /// Only those that have changed, that have invisible characters, or that the policy stops.
    pub flagged: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub server: Option<String>,
    /// Of the definition that was seen last.
    pub digest: String,
    pub first: String,
    pub last: String,
    /// How many definitions are kept.
    pub versions: usize,
    /// When a definition last followed another, for the same principal and agent.
    pub changed: Option<String>,
    /// In the definitions that are in use.
    pub invisible: Vec<String>,
    /// `pinned`, or the id of the rule that one of those breaks.
    pub policy: Option<String>,
    pub used_by: Vec<User>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    pub principal: String,
    pub agent: String,
    pub digest: String,
    pub first: String,
    pub last: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Version {
    pub name: String,
    pub server: Option<String>,
    pub digest: String,
    pub first: String,
    pub last: String,
    pub invisible: Vec<String>,
    pub policy: Option<String>,
    pub used_by: Vec<User>,
    pub description: String,
    pub schema: String,
    /// The digest of the definition that `diff` starts from.
    pub earlier_digest: Option<String>,
    pub diff: Option<String>,
}

impl Tool {
    pub const PINNED: &str = "pinned";

    pub fn is_stopped(&self) -> bool {
        self.policy.as_ref().is_some_and(|policy| policy != Self::PINNED)
    }

    /// Without repeats.
    pub fn users(&self, field: fn(&User) -> &String) -> Vec<&str> {
        let mut names: Vec<_> = self.used_by.iter().map(|user| field(user).as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// For a table's cell.
    pub fn principals(&self) -> String {
        match self.users(|user| &user.principal).as_slice() {
            [first, second, rest @ ..] if rest.len() > 1 => {
                format!("{first}, {second} and {} more", rest.len())
            }
            all => all.join(", "),
        }
    }

    pub fn agents(&self) -> String {
        self.users(|user| &user.agent).join(", ")
    }

    /// `rows` are those of one name, with the one that was seen last first.
    fn of(rows: &[ToolVersion], config: Option<&Config>) -> Self {
        let mut by_user: BTreeMap<_, Vec<_>> = BTreeMap::new();
        rows.iter().for_each(|row| by_user.entry((&row.principal, &row.agent)).or_default().push(row));
        let in_use: Vec<_> = by_user.values().map(|own| own[0]).collect();
        let changes = by_user.values().filter(|own| own.len() > 1).flatten();
        let user =
            |own: &Vec<&ToolVersion>| User { first: earliest(own.iter().copied()), ..User::of(own[0]) };
        Self {
            name: rows[0].name.clone(),
            server: server_of(&rows[0]),
            digest: rows[0].digest.clone(),
            first: earliest(rows),
            last: rows[0].last.clone(),
            versions: distinct(rows.iter().map(|row| &row.digest)).len(),
            changed: changes.map(|row| &row.first).max().cloned(),
            invisible: distinct(in_use.iter().flat_map(|row| &row.invisible)),
            policy: standing(&in_use, config),
            used_by: by_user.values().map(user).collect(),
        }
    }
}

impl User {
    fn of(row: &ToolVersion) -> Self {
        let ToolVersion { principal, agent, digest, first, last, .. } = row.clone();
        Self { principal, agent, digest, first, last }
    }
}

/// Servers' tools come first, by server and name. Without `config`, nothing is said of the policy.
pub async fn tools(store: &Store, config: Option<&Config>, filter: &Filter) -> Result<Vec<Tool>, StoreError> {
    let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for row in find(store, filter).await? {
        by_name.entry((row.server.is_empty(), row.server.clone(), row.name.clone())).or_default().push(row);
    }
    let is_flagged = |tool: &Tool| tool.changed.is_some() || !tool.invisible.is_empty() || tool.is_stopped();
    let tools = by_name.values().map(|rows| Tool::of(rows, config));
    Ok(tools.filter(|tool| !filter.flagged || is_flagged(tool)).collect())
}

/// The newest definitions first, each with its difference from the one before.
pub async fn versions(
    store: &Store,
    config: Option<&Config>,
    filter: &Filter,
) -> Result<Vec<Version>, StoreError> {
    let mut rows = find(store, filter).await?;
    rows.sort_by(|one, other| one.first.cmp(&other.first));
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    rows.iter().for_each(|row| groups.entry((&row.name, &row.digest)).or_default().push(row));
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by(|one, other| other[0].first.cmp(&one[0].first));
    let mut versions = Vec::new();
    for group in groups.iter().take(MAX_VERSIONS) {
        let own = group[0];
        let before = rows
            .iter()
            .filter(|row| row.name == own.name && row.digest != own.digest && row.first <= own.first);
        // What the same person had says more than what a colleague has.
        let earlier =
            before.max_by_key(|row| (row.agent == own.agent, row.principal == own.principal, &row.first));
        let mut texts = store.tools().texts(earlier.into_iter().chain([own]).cloned().collect()).await?;
        let text = texts.pop().unwrap_or_default();
        versions.push(Version {
            name: own.name.clone(),
            server: server_of(own),
            digest: own.digest.clone(),
            first: own.first.clone(),
            last: group.iter().map(|row| &row.last).max().cloned().unwrap_or_default(),
            invisible: own.invisible.clone(),
            policy: standing(group, config),
            used_by: group.iter().map(|row| User::of(row)).collect(),
            earlier_digest: earlier.map(|row| row.digest.clone()),
            diff: texts.first().map(|old| diff(old, &text)),
            description: text.description,
            schema: text.schema,
        });
    }
    Ok(versions)
}

/// A name that no tool has finds the other spellings of it.
async fn find(store: &Store, filter: &Filter) -> Result<Vec<ToolVersion>, StoreError> {
    let mut rows = store.tools().versions(filter.principal.clone(), filter.agent.clone()).await?;
    if let Some(server) = &filter.server {
        let server = server.trim().trim_start_matches("mcp__");
        rows.retain(|row| !row.server.is_empty() && is_of_server(&row.name, server));
    }
    match filter.name.as_deref().map(str::trim) {
        Some(name) if rows.iter().any(|row| row.name == name) => rows.retain(|row| row.name == name),
        Some(name) => {
            let keys = [tool_key(name), tool_key(&with_mcp_prefix(name))];
            rows.retain(|row| keys.contains(&tool_key(&name_for_limits(row))));
        }
        None => {}
    }
    Ok(rows)
}

/// The store does not know a principal's groups, so the files that are for groups are left out.
fn standing(rows: &[&ToolVersion], config: Option<&Config>) -> Option<String> {
    let mut is_pinned = false;
    for row in rows {
        let identity = Identity { principal: row.principal.clone(), groups: Vec::new() };
        let (layers, name) = (config?.scoping.layers.iter().enumerate(), name_for_limits(row));
        for (_, layer) in layers.filter(|(number, layer)| *number == 0 || layer.audience.has(&identity)) {
            if let Some(rule) = layer.policy.rules_against(&name, &row.digest).next() {
                return Some(rule.id.clone());
            }
            is_pinned |= layer.policy.tools.is_pinned(&name);
        }
    }
    is_pinned.then(|| Tool::PINNED.to_owned())
}

fn name_for_limits(row: &ToolVersion) -> String {
    if row.server.is_empty() { row.name.clone() } else { with_mcp_prefix(&row.name) }
}

fn server_of(row: &ToolVersion) -> Option<String> {
    Some(row.server.clone()).filter(|server| !server.is_empty())
}

fn earliest<'r>(rows: impl IntoIterator<Item = &'r ToolVersion>) -> String {
    rows.into_iter().map(|row| &row.first).min().cloned().unwrap_or_default()
}

fn distinct<'t>(texts: impl Iterator<Item = &'t String>) -> Vec<String> {
    texts.collect::<std::collections::BTreeSet<_>>().into_iter().cloned().collect()
}
