//! `toolgate grants`: the answers that are remembered.

use std::io::{self, Write};

use anyhow::{Result, ensure};

use super::data_dir::DataDir;
use super::upkeep::Act;
use super::{json_line, shown};
use crate::approvals;
use crate::config::{LOCAL_PRINCIPAL, Location};
use crate::store::{Grant, Id};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what is allowed for the rest of a session
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        /// Only this session's
        #[arg(long)]
        session: Option<String>,
    },
    /// Take grants back, so that their calls are asked about again
    #[group(required = true, multiple = false)]
    Revoke {
        id: Option<Id>,
        /// All of this session's
        #[arg(long)]
        session: Option<String>,
        /// Every grant
        #[arg(long)]
        all: bool,
    },
}

pub async fn run(location: &Location, command: Command) -> Result<()> {
    let store = DataDir::of(location)?.existing_store()?;
    let mut grants = store.grants(None, None).await?;
    let (Command::List { session, .. } | Command::Revoke { session, .. }) = &command;
    grants.retain(|grant| session.as_ref().is_none_or(|session| *session == grant.session));
    let text = match command {
        Command::List { json: true, .. } => json_line(&grants)?,
        Command::List { .. } if grants.is_empty() => "Nothing is remembered.".to_owned(),
        Command::List { .. } => grants.iter().map(describe).collect::<Vec<_>>().join("\n"),
        Command::Revoke { id, all, .. } => {
            grants.retain(|grant| id.is_none_or(|id| id == grant.id));
            ensure!(
                all || !grants.is_empty(),
                "there is no such grant; `toolgate grants list` shows those that there are"
            );
            let act = Act::new(location);
            act.commit(&store, approvals::revocations(&act.stamp, &grants, LOCAL_PRINCIPAL)).await?;
            format!("Revoked {}.", grants.len())
        }
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn describe(grant: &Grant) -> String {
    shown(&format!("{}  session {}  {} {} {}", grant.id, grant.session, grant.tool, grant.action, grant.path))
}
