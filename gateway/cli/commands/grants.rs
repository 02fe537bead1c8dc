//! `toolgate grants`: the answers that are remembered.

use std::io::{self, Write};

use anyhow::{Result, ensure};

use crate::approvals;
use crate::audit::find_session;
use crate::cli::client::{AuditWriter, Connector};
use crate::cli::output::json_line;
use crate::config::LOCAL_PRINCIPAL;
use crate::event::{IdStart, shown};
use crate::store::Grant;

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
        /// Its id, or a unique start of that
        id: Option<IdStart>,
        /// All of this session's
        #[arg(long)]
        session: Option<String>,
        /// Every grant
        #[arg(long)]
        all: bool,
    },
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    let remote = connector.remote().await?;
    let mut grants: Vec<Grant> = match &remote {
        Some(remote) => remote.get("grants").await?,
        None => connector.store()?.decisions().grants(None, None).await?,
    };
    let (Command::List { session, .. } | Command::Revoke { session, .. }) = &command;
    if let Some(typed) = session {
        let session = find_session(&*connector.log().await?, typed, None).await?;
        grants.retain(|grant| grant.session == session);
    }
    let text = match command {
        Command::List { json: true, .. } => json_line(&grants)?,
        Command::List { .. } if grants.is_empty() => "Nothing is remembered.".to_owned(),
        Command::List { .. } => grants.iter().map(describe).collect::<Vec<_>>().join("\n"),
        Command::Revoke { id, all, .. } => {
            if let Some(start) = id {
                let id = start.pick(grants.iter().map(|grant| grant.id))?;
                grants.retain(|grant| Some(grant.id) == id);
            }
            ensure!(
                all || !grants.is_empty(),
                "there is no such grant; `toolgate grants list` shows those that there are"
            );
            if let Some(remote) = remote {
                for grant in &grants {
                    remote.post::<Grant>(&format!("grants/{}/revoke", grant.id), &()).await?;
                }
            } else {
                let writer = AuditWriter::new(&connector.location);
                writer
                    .commit(
                        &connector.store()?,
                        approvals::revocations(&writer.stamp, &grants, LOCAL_PRINCIPAL),
                    )
                    .await?;
            }
            format!("Revoked {}.", grants.len())
        }
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn describe(grant: &Grant) -> String {
    let covers =
        approvals::destination_coverage(grant).unwrap_or_else(|| format!("{} {}", grant.tool, grant.action));
    shown(&format!("{}  session {}  {covers} {}", grant.id, grant.session, grant.path))
}
