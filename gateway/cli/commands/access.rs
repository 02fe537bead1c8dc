//! `toolgate store save-access` and `restore-access`: keeping a backup from undoing what was withdrawn after it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::admin::{Principals, revocation_event};
use crate::audit::{FeedCursor, FeedError, Reader, Record};
use crate::cli::client::{AuditWriter, Connector};
use crate::cli::output::local_time;
use crate::event::{Kind, Restore};
use crate::store::{AccessList, Change, Cursor, Events, Lookup, Store, Withdrawn};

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
    let store = connector.store()?;
    if let Ok(earlier) = read_list(path) {
        ensure!(
            goes_on_from(&store, &earlier).await?,
            "{} knows of events that this store does not have, so it stays as it is. If the store is a restored backup, run \
             `toolgate store restore-access` with that file first. Otherwise choose another file",
            path.display()
        );
    }
    let last = store.events(Cursor::END, Lookup::default()).await?;
    let list = store
        .access_lists()
        .current(last.first().map(FeedCursor::at).unwrap_or_default().to_string())
        .await?;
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

/// False for a backup that is older than the list, until it has been cut down to one.
async fn goes_on_from(store: &Store, list: &AccessList) -> Result<bool> {
    let end: FeedCursor = list.log_end.parse().map_err(anyhow::Error::msg)?;
    match end.next_page(store).await {
        Ok(_) | Err(FeedError::Pruned(_)) => return Ok(true),
        Err(FeedError::Diverged(_)) => {}
        Err(FeedError::Store(error)) => return Err(error.into()),
    }
    let mut latest = Reader::new(store, Cursor::END, Lookup::default());
    while let Some((_, line)) = latest.next().await?
        && let event = Record::new(&line)
        && *event.text("time") >= *list.time
    {
        if event.is("restore") {
            return Ok(true);
        }
    }
    Ok(false)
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
