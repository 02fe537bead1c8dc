//! `toolgate store save-access` and `restore-access`: keeping a backup from undoing what was withdrawn after it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::admin::{Principals, revocation_event};
use crate::cli::client::{AuditWriter, Connector};
use crate::cli::output::local_time;
use crate::event::{Kind, Restore};
use crate::store::{AccessList, Change, Store, Withdrawn};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Source {
    /// The latest file from `toolgate store save-access`
    file: Option<PathBuf>,
    /// There is no such file: withdraw every key, sign-in, grant and stored exception
    #[arg(long)]
    revoke_all: bool,
}

pub async fn save(connector: &Connector, path: &Path) -> Result<()> {
    let list = connector.store()?.access_lists().current().await?;
    let write = || {
        let path = std::path::absolute(path)?;
        // The earlier list stays until this one is whole.
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        writeln!(file, "{}", serde_json::to_string_pretty(&list)?)?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    let (keys, names) = (list.keys.len(), list.names.len());
    Ok(writeln!(io::stdout(), "Wrote {}. Keys: {keys}. Disabled or erased names: {names}.", path.display())?)
}

pub async fn restore(connector: &Connector, Source { file, .. }: Source) -> Result<()> {
    let list = file.as_deref().map(read_list).transpose()?;
    let saved = list.as_ref().map(|list| list.time.clone());
    let (list, store, writer) =
        (list.unwrap_or_default(), connector.store()?, AuditWriter::new(&connector.location));
    let mut known = store.access_lists().known_names().await?;
    let erased = erase_again(&store, &writer, &list, known.iter()).await?;
    known.retain(|name| !erased.contains(name));
    let Withdrawn { keys, sign_ins, grants, exceptions, names } =
        store.access_lists().apply(list, known).await?;
    let (revoked, erased) = (keys.len(), erased.len());
    let restore = Restore {
        saved: saved.clone(),
        keys: revoked,
        sign_ins,
        grants,
        exceptions,
        disabled: names,
        erased,
    };
    let mut changes: Vec<Change> =
        keys.iter().map(|key| revocation_event(key, |kind| writer.event(kind)).into()).collect();
    changes.push(writer.event(Kind::Restore(restore)).into());
    writer.commit(&store, changes).await?;
    let rest = match saved {
        Some(time) => format!(
            "The list is from {}. Repeat what was revoked, disabled or erased after that.",
            local_time(&time)
        ),
        None => "Disable and erase again whoever was disabled or erased after the backup.".to_owned(),
    };
    Ok(writeln!(
        io::stdout(),
        "Withdrawn. Keys: {revoked}. Sign-ins: {sign_ins}. Grants: {grants}. Exceptions: {exceptions}.\n\
         Names disabled again: {names}. Erased again: {erased}.\n{rest}"
    )?)
}

/// Returns the names whose erasure the store did not have yet.
async fn erase_again(
    store: &Store,
    writer: &AuditWriter,
    list: &AccessList,
    known: impl Iterator<Item = &String>,
) -> Result<Vec<String>> {
    let (names, mut erased) = (store.people().read_names().await?, Vec::new());
    let principals = Principals { store, stamp: &writer.stamp, new_event: &|kind| writer.event(kind) };
    for name in known {
        let done = names.last_erasure_of(name);
        if list.names.iter().any(|record| record.erased > done && record.is_of(name)) {
            if let Some(error) = principals.erase(name).await?.free_space_error {
                eprintln!("toolgate: warning: the database's files may still hold what was removed: {error}");
            }
            erased.push(name.clone());
        }
    }
    Ok(erased)
}

fn read_list(path: &Path) -> Result<AccessList> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(list) => Ok(list),
        Err(error) => bail!("{} is no file from `toolgate store save-access`: {error}", path.display()),
    }
}
