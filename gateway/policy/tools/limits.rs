//! The servers that a policy allows, and the definitions that it pins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::names::{has_mcp_prefix, is_of_server, tool_key};
use crate::cache::Serial;
use crate::policy::action::{Part, ToolOwner};
use crate::policy::budget::{Budget, OverBudget, STEP};

/// Of a definition's digest, in hexadecimal digits.
pub const DIGEST_LENGTH: usize = 32;

/// Its methods take a server's tool by a name that starts with `mcp_`.
#[derive(Clone, Debug, Default)]
pub struct ToolLimits {
    /// `None` allows every server.
    pub allowed_servers: Option<Vec<String>>,
    /// Each of their tools needs a pin.
    pub pinned_servers: Vec<String>,
    /// The accepted digests, by [`tool_key`].
    pub pins: BTreeMap<String, BTreeSet<String>>,
    pub serial: Serial,
}

/// Each has a rule, so that it is logged, counted and overridden like any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    Unlisted,
    Unpinned,
    Changed,
    /// A pinned tool is called, and the request does not show its definition.
    Undeclared,
}

/// The pinned tools that one request declares.
#[derive(Clone, Debug, Default)]
pub struct Declared(pub Vec<Arc<[DeclaredTool]>>);

#[derive(Debug)]
pub struct DeclaredTool {
    pub key: String,
    pub digest: String,
}

impl Breach {
    pub fn rule_id(self) -> &'static str {
        match self {
            Self::Unlisted => "unlisted-server",
            Self::Unpinned => "unpinned-tool",
            Self::Changed => "changed-tool",
            Self::Undeclared => "undeclared-tool",
        }
    }
}

impl ToolLimits {
    pub fn is_set(&self) -> bool {
        self.allowed_servers.is_some() || !self.pinned_servers.is_empty() || !self.pins.is_empty()
    }

    pub fn is_pinned(&self, tool: &str) -> bool {
        self.digests_for(tool).next().is_some()
    }

    pub fn of_definition(&self, tool: &str, digest: &str) -> Vec<Breach> {
        let mut breaches = self.of_name(tool);
        breaches.extend(self.is_changed(tool, digest).then_some(Breach::Changed));
        breaches
    }

    /// `declared` is `None` for a call that comes without its request. Then no pin can be checked.
    pub fn of_call(
        &self,
        part: &Part,
        declared: Option<&Declared>,
        budget: &Budget,
    ) -> Result<Vec<Breach>, OverBudget> {
        let servers = self.allowed_servers.as_ref().map_or(0, Vec::len) + self.pinned_servers.len();
        budget.spend(part.names().map(|name| (STEP + 8 * name.len()) * (8 + 2 * servers)).sum())?;
        let native = part.aliases.first().unwrap_or(&part.tool);
        let prefixed =
            part.aliases.iter().find(|name| part.owner == ToolOwner::Server && has_mcp_prefix(name));
        let tool = prefixed.unwrap_or(native);
        let mut breaches = self.of_name(tool);
        // An agent's own tools for a server's resources take its name as a field.
        if let Some(server) = part.input["server"].as_str()
            && !has_mcp_prefix(tool)
            && tool_key(tool).replace('_', "").contains("mcpresource")
        {
            budget.spend(8 * server.len() * (1 + servers))?;
            breaches.extend(self.is_unlisted(&format!("mcp__{server}")).then_some(Breach::Unlisted));
        }
        let Some(Declared(lists)) = declared.filter(|_| !self.pins.is_empty()) else { return Ok(breaches) };
        budget.spend(lists.iter().map(|list| STEP * list.len()).sum())?;
        let of = |name: &str| {
            let key = tool_key(name);
            lists.iter().flat_map(|list| list.iter()).filter(move |own| own.key == key)
        };
        // An inner call of a program also has the name of the program's tool.
        let outer = part.aliases.last().filter(|name| *name != tool);
        if [tool].into_iter().chain(outer).any(|name| of(name).any(|own| self.is_changed(name, &own.digest)))
        {
            breaches.push(Breach::Changed);
        } else if self.is_pinned(tool) && of(tool).next().is_none() {
            breaches.push(Breach::Undeclared);
        }
        Ok(breaches)
    }

    fn of_name(&self, tool: &str) -> Vec<Breach> {
        if !has_mcp_prefix(tool) {
            return Vec::new();
        }
        let needs_pin = self.pinned_servers.iter().any(|server| is_of_server(tool, server));
        let unpinned = (needs_pin && !self.is_pinned(tool)).then_some(Breach::Unpinned);
        self.is_unlisted(tool).then_some(Breach::Unlisted).into_iter().chain(unpinned).collect()
    }

    fn is_unlisted(&self, tool: &str) -> bool {
        self.allowed_servers.as_ref().is_some_and(|all| !all.iter().any(|server| is_of_server(tool, server)))
    }

    fn is_changed(&self, tool: &str, digest: &str) -> bool {
        self.is_pinned(tool) && self.digests_for(tool).all(|pinned| pinned != digest)
    }

    /// A pin may spell the name as an agent does that has no prefix.
    fn digests_for(&self, tool: &str) -> impl Iterator<Item = &String> + use<'_> {
        let key = tool_key(tool);
        let bare = key.strip_prefix("mcp_").and_then(|bare| self.pins.get(bare));
        self.pins.get(&key).into_iter().chain(bare).flatten()
    }
}
