//! Logging the commands that read a team's data straight from its store. A gateway logs those that go through it.

use anyhow::Result;
use clap::ArgMatches;

use super::client::{AuditWriter, Connector};
use crate::audit::log_read_once;
use crate::config::LOCAL_PRINCIPAL;
use crate::event::{Kind, Read};
use crate::policy::hashing::digest;
use crate::store::Store;

/// They show what people have done.
const READING_COMMANDS: [&str; 18] = [
    "audit export",
    "audit search",
    "audit tail",
    "backtest",
    "exceptions list",
    "exceptions suggest",
    "explain",
    "grants list",
    "hooks test",
    "principals list",
    "report",
    "sessions fork",
    "sessions list",
    "sessions request",
    "sessions show",
    "tools list",
    "tools pin",
    "tools show",
];
/// They change from one run of a follower to the next.
const POSITIONS: [&str; 2] = ["after", "cursor"];

pub struct CommandRead {
    read: Read,
    session: Option<String>,
    /// Its arguments.
    selection: String,
}

impl CommandRead {
    pub fn of(mut matches: &ArgMatches) -> Option<Self> {
        let mut words = Vec::new();
        while let Some((word, inner)) = matches.subcommand() {
            words.push(word);
            matches = inner;
        }
        let what = Some(words.join(" ")).filter(|command| READING_COMMANDS.contains(&command.as_str()))?;
        let given = |name: &str| {
            let values = matches.try_get_raw(name).ok().flatten()?;
            Some(values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(" "))
        };
        if what == "hooks test" {
            given("recorded")?;
        }
        let names = matches.ids().map(clap::Id::as_str).filter(|name| !POSITIONS.contains(name));
        let selection = format!("{:?}", Vec::from_iter(names.map(|name| (name, given(name)))));
        Some(Self {
            read: Read { what, of_principal: given("principal") },
            session: given("session"),
            selection,
        })
    }

    /// What a gateway is told, so that it logs this command apart from others.
    pub fn label(&self) -> String {
        format!("{}:{}", self.read.what, digest(&self.selection))
    }

    /// A store that takes no writes can still be read, so a failure is only reported.
    pub async fn log(self, connector: &Connector) {
        let location = &connector.location;
        let has_auth = location.has_auth();
        let may_be_team = has_auth || location.store().is_ok_and(|address| address.is_some());
        if connector.url.is_some() || !may_be_team {
            return;
        }
        // The command says why it has no store.
        let Ok(store) = connector.store() else { return };
        if (has_auth || store.people().is_team().await.unwrap_or(false))
            && let Err(error) = self.write(connector, &store).await
        {
            eprintln!("toolgate: warning: this read is missing from the audit log: {error:#}");
        }
    }

    async fn write(mut self, connector: &Connector, store: &Store) -> Result<()> {
        if let (None, Some(session)) = (&self.read.of_principal, &self.session) {
            let mut owners = store.people().owners_of_session(session).await?;
            self.read.of_principal = owners.pop_first().filter(|_| owners.is_empty());
        }
        if self.read.of_principal.as_deref() == Some(LOCAL_PRINCIPAL) {
            return Ok(());
        }
        let writer = AuditWriter::new(&connector.location);
        match log_read_once(store, writer.event(Kind::Read(self.read)), &self.selection).await? {
            Some(change) if store.integrity().has_signing_key() => writer.commit(store, vec![change]).await,
            // A new key would be a stranger's to whoever verifies the log. A gateway's next checkpoint covers the event.
            Some(change) => Ok(store.commit(vec![change]).await.map(drop)?),
            None => Ok(()),
        }
    }
}
