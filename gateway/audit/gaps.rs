//! Where an agent may act without the rules seeing it: clients whose calls are never judged, and tools that no profile explains.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::zone::Zone;
use crate::agents::Profiles;
use crate::event::{now, shown};
use crate::store::{GapSign, Store, StoreError};

/// How far back `doctor` and the console look.
const PERIOD: &str = "7d";
const MAX_CLIENTS: usize = 5;
const MAX_AGENTS: usize = 5;
const MAX_TOOLS: usize = 8;
const GUIDE: &str = "docs/unknown-tools.md";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gaps {
    /// The time on the gateway's clock.
    pub now: String,
    /// Those that no profile recognises.
    pub clients: Vec<Client>,
    pub tools: Vec<UnexplainedTool>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Client {
    pub user_agent: String,
    pub requests: u64,
    /// Those that have a verdict.
    pub calls: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnexplainedTool {
    pub agent: String,
    pub name: String,
    pub calls: u64,
}

impl Gaps {
    /// On the agents' port, for the caller's own.
    pub const PATH: &str = "/~toolgate/gaps";

    /// From the hour of `since` on, or else for the usual period. What a profile has come to explain is left out.
    pub async fn read(
        store: &Store,
        profiles: &Profiles,
        principal: Option<String>,
        since: Option<&str>,
    ) -> Result<Self, StoreError> {
        let (now, usual) = (now(), Zone::UTC.parse(PERIOD).unwrap_or_default());
        let since = since.map_or(usual.as_str(), |since| if since == "now" { &now } else { since });
        let (mut clients, mut tools) = (BTreeMap::<_, Client>::new(), BTreeMap::<_, u64>::new());
        for tally in store.totals().gaps(principal, since).await? {
            match tally.sign {
                GapSign::Request(client) => clients.entry(client).or_default().requests += tally.amount,
                GapSign::Call(client) => clients.entry(client).or_default().calls += tally.amount,
                GapSign::Tool { agent, name } => *tools.entry((agent, name)).or_default() += tally.amount,
            }
        }
        let clients = clients.into_iter().filter(|(user_agent, _)| !profiles.knows_user_agent(user_agent));
        let tools = tools.into_iter().filter(|((agent, name), _)| !profiles.explains(agent, name));
        Ok(Self {
            clients: clients.map(|(user_agent, counts)| Client { user_agent, ..counts }).collect(),
            tools: tools.map(|((agent, name), calls)| UnexplainedTool { agent, name, calls }).collect(),
            now,
        })
    }

    /// What has been added to `earlier`, which was read from the same hour on.
    pub fn after(mut self, earlier: &Self) -> Self {
        for client in &mut self.clients {
            if let Some(old) = earlier.clients.iter().find(|old| old.user_agent == client.user_agent) {
                client.requests = client.requests.saturating_sub(old.requests);
                client.calls = client.calls.saturating_sub(old.calls);
            }
        }
        for tool in &mut self.tools {
            let old = earlier.tools.iter().find(|old| old.agent == tool.agent && old.name == tool.name);
            tool.calls = tool.calls.saturating_sub(old.map_or(0, |old| old.calls));
        }
        self.tools.retain(|tool| tool.calls > 0);
        self
    }

    /// What to tell a person, with the remedy. Each is one line that a terminal only shows.
    pub fn warnings(&self) -> Vec<String> {
        let mut silent: Vec<_> =
            self.clients.iter().filter(|own| own.requests > 0 && own.calls == 0).collect();
        silent.sort_by_key(|client| std::cmp::Reverse(client.requests));
        let mut by_agent = BTreeMap::<_, Vec<_>>::new();
        self.tools.iter().for_each(|tool| by_agent.entry(&*tool.agent).or_default().push(tool));
        let more = (silent.len().saturating_sub(MAX_CLIENTS), by_agent.len().saturating_sub(MAX_AGENTS));
        let mut lines: Vec<_> = silent.into_iter().take(MAX_CLIENTS).map(Client::warning).collect();
        lines.extend(
            (more.0 > 0).then(|| format!("no call of {} more unrecognised clients was judged", more.0)),
        );
        lines.extend(by_agent.into_iter().take(MAX_AGENTS).map(|(agent, tools)| warning_of(agent, tools)));
        lines.extend(
            (more.1 > 0).then(|| format!("{} more agents used tools that no profile explains", more.1)),
        );
        lines
    }
}

impl Client {
    fn warning(&self) -> String {
        let name = match self.user_agent.as_str() {
            "" => "no user agent".to_owned(),
            name => format!("user agent \"{}\"", shown(name)),
        };
        format!(
            "an unrecognised client ({name}) made {} request{}, and no call was judged. If it runs commands or edits \
             that the model writes as text, no rule applied to them. Give it a profile that declares those forms, or \
             that only recognises it if it runs nothing; see {GUIDE}",
            self.requests,
            if self.requests == 1 { "" } else { "s" },
        )
    }
}

fn warning_of(agent: &str, mut tools: Vec<&UnexplainedTool>) -> String {
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.calls));
    let mut names: Vec<_> = tools.iter().take(MAX_TOOLS).map(|tool| shown(&tool.name)).collect();
    names.extend((tools.len() > MAX_TOOLS).then(|| format!("and {} more", tools.len() - MAX_TOOLS)));
    let who = if agent == "unknown" { "an unrecognised client".to_owned() } else { shown(agent) };
    let (what, them) = if tools.len() == 1 { ("a tool", "it") } else { ("tools", "them") };
    format!(
        "{who} used {what} that no profile explains: {}. Rules for commands and files held only where the fields \
         looked like those. Describe {them} in a profile, under `tools`, or under `ignored` if harmless; see {GUIDE}",
        names.join(", "),
    )
}
