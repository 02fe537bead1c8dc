//! `toolgate keys`: the keys by which agents and people prove who they are.

use std::io::{self, Write};

use anyhow::{Error, Result, bail};

use crate::admin::{IssuedKey, NewKey, Revocation};
use crate::cli::client::{AuditWriter, Connector};
use crate::cli::output::{Output, json_line, local_time, write_table};
use crate::event::IdStart;
use crate::store::{Credential, CredentialKind, Cursor, Events, Lookup};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key, and print it. It cannot be shown again
    Create {
        #[command(flatten)]
        key: NewKey,
        #[command(flatten)]
        output: Output,
    },
    /// Show the keys, without their secrets
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Make a key useless at once, with the browsers that it has signed in
    Revoke(Revocation),
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    let (remote, mut out) = (connector.remote().await?, io::stdout());
    match (command, remote) {
        (Command::Create { key, output }, remote) => {
            let issued: IssuedKey = match remote {
                Some(remote) => remote.post("keys", &key).await?,
                None => {
                    let (store, writer) = (connector.new_store()?, AuditWriter::new(&connector.location));
                    if let Some(objection) = key.objection(&store).await? {
                        bail!(objection);
                    }
                    let (issued, changes) = key.issue(|kind| writer.event(kind)).map_err(Error::msg)?;
                    writer.commit(&store, changes).await?;
                    issued
                }
            };
            writeln!(out, "{}", if output.json { json_line(&issued)? } else { issued.key })?
        }
        (Command::List { json }, Some(remote)) => list(&remote.get::<Vec<_>>("keys").await?, json)?,
        (Command::List { json }, None) => list(&connector.new_store()?.credentials().keys().await?, json)?,
        (Command::Revoke(which), Some(remote)) => {
            // Whoever may not list the keys is refused by the next request.
            let which =
                with_whole_id(which, &remote.get::<Vec<_>>("keys").await.unwrap_or_default(), &remote)
                    .await?;
            writeln!(out, "Revoked {}.", remote.post::<Vec<Credential>>("keys/revoke", &which).await?.len())?
        }
        (Command::Revoke(which), None) => {
            let (store, writer) = (connector.store()?, AuditWriter::new(&connector.location));
            let all = store.credentials().keys().await?;
            let which = with_whole_id(which, &all, &store).await?;
            let (keys, changes) = which.apply(all, |kind| writer.event(kind)).map_err(Error::msg)?;
            writer.commit(&store, changes).await?;
            writeln!(out, "Revoked {}.", keys.len())?
        }
    }
    Ok(())
}

/// A principal's name is never taken for the start of an id, or revoking it twice could hit somebody else's key.
async fn with_whole_id(which: Revocation, keys: &[Credential], log: &dyn Events) -> Result<Revocation> {
    let start: IdStart = which.key.parse()?;
    let by_name = Lookup { principal: Some(which.key.clone()), ..Lookup::default() };
    if keys.iter().any(|key| key.principal == which.key)
        || !log.events(Cursor::END, by_name).await?.is_empty()
    {
        return Ok(which);
    }
    Ok(start.pick(keys.iter().map(|key| key.id))?.map_or(which, |id| Revocation { key: id.into() }))
}

fn list(keys: &[Credential], as_json: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return Ok(writeln!(out, "{}", json_line(&keys)?)?);
    }
    if keys.is_empty() {
        return Ok(writeln!(out, "There is no key. Make one with `toolgate keys create NAME`.")?);
    }
    let row = |key: &Credential| {
        let expires = key.expires.as_deref().map_or_else(|| "never".to_owned(), local_time);
        [
            key.id.to_string(),
            key.principal.clone(),
            if key.kind == CredentialKind::Console { "console" } else { "agent" }.to_owned(),
            key.groups.join(","),
            local_time(&key.created),
            key.last_used.as_deref().map_or_else(|| "never".to_owned(), local_time),
            expires + if key.has_expired() { " (expired)" } else { "" },
        ]
    };
    let header = ["ID", "NAME", "FOR", "GROUPS", "CREATED", "LAST USED", "EXPIRES"];
    Ok(write_table(&mut out, header, keys.iter().map(row))?)
}
