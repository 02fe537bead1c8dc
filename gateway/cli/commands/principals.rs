//! `toolgate principals`: who uses the gateway, and switching off or erasing one of them.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};

use crate::admin::{Erased, Person, Principal, Principals, Switched};
use crate::cli::client::{AuditWriter, Connector};
use crate::cli::output::{Output, json_line, local_time, write_table};
use crate::event::{LOCAL_PRINCIPAL, shown};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show everybody with their last use, groups, agents and versions
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Refuse all keys, tokens and sign-ins of a name at once, on every replica
    Disable(Person),
    /// Undo `disable`
    Enable(Person),
    /// Remove all that is about a person, the name included. It cannot be undone
    Erase {
        #[command(flatten)]
        person: Person,
        /// Confirm it
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        output: Output,
    },
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    match command {
        Command::List { json } => match connector.remote().await? {
            Some(remote) => list(&remote.get::<Vec<_>>("principals").await?, json),
            None => list(&Principal::list(&connector.new_store()?).await?, json),
        },
        Command::Disable(person) => set_disabled(connector, &person, true).await,
        Command::Enable(person) => set_disabled(connector, &person, false).await,
        Command::Erase { person, yes, output } => {
            let name = person.erasable()?;
            ensure!(
                yes,
                "this removes all that is about {}, and cannot be undone; add --yes to do it",
                shown(&name)
            );
            report_erasure(&erase(connector, &person, &name).await?, &name, output)
        }
    }
}

fn list(principals: &[Principal], as_json: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return Ok(writeln!(out, "{}", json_line(&principals)?)?);
    }
    if principals.is_empty() {
        return Ok(writeln!(out, "Nobody has used the gateway, and there is no key.")?);
    }
    let row = |own: &Principal| {
        let agents = own.agents.iter().map(|used| match &used.version {
            Some(version) => format!("{} {version}", used.agent),
            None => used.agent.clone(),
        });
        [
            own.principal.clone(),
            if own.disabled { "disabled" } else { "enabled" }.to_owned(),
            own.last_used.as_deref().map_or_else(|| "never".to_owned(), local_time),
            own.keys.to_string(),
            Vec::from_iter(own.groups.iter().cloned()).join(","),
            Vec::from_iter(agents).join(", "),
        ]
    };
    let header = ["NAME", "STATE", "LAST USED", "KEYS", "GROUPS", "AGENTS"];
    Ok(write_table(&mut out, header, principals.iter().map(row))?)
}

async fn set_disabled(connector: &Connector, person: &Person, disables: bool) -> Result<()> {
    let (name, verb) = (person.checked()?, if disables { "disable" } else { "enable" });
    let Switched { changed, known } = match connector.remote().await? {
        Some(remote) => remote.post(&format!("principals/{verb}"), person).await?,
        None => {
            let (store, writer) = (connector.new_store()?, AuditWriter::new(&connector.location));
            let principals =
                Principals { store: &store, stamp: &writer.stamp, new_event: &|kind| writer.event(kind) };
            let switched = principals.set_disabled(&name, disables).await?;
            if switched.changed {
                writer.commit(&store, Vec::new()).await?;
            }
            switched
        }
    };
    if disables && !known {
        warn_of_unknown(&name);
    }
    let name = shown(&name);
    Ok(match (disables, changed) {
        (true, true) => writeln!(io::stdout(), "Disabled {name}, until `toolgate principals enable`."),
        (true, false) => writeln!(io::stdout(), "{name} is disabled already."),
        (false, true) => writeln!(io::stdout(), "Enabled {name}."),
        (false, false) => writeln!(io::stdout(), "{name} is not disabled."),
    }?)
}

fn warn_of_unknown(name: &str) {
    eprintln!("toolgate: warning: nobody has used the name {} here; names are compared exactly", shown(name));
}

async fn erase(connector: &Connector, person: &Person, name: &str) -> Result<Erased> {
    if let Some(remote) = connector.remote().await? {
        return remote.post("principals/erase", person).await;
    }
    let (store, writer) = (connector.store()?, AuditWriter::new(&connector.location));
    let principals =
        Principals { store: &store, stamp: &writer.stamp, new_event: &|kind| writer.event(kind) };
    let erased = principals.erase(name).await?;
    writer.commit(&store, Vec::new()).await?;
    Ok(erased)
}

fn report_erasure(erased: &Erased, name: &str, output: Output) -> Result<()> {
    if !erased.known {
        warn_of_unknown(name);
    }
    let text = if output.json { json_line(erased)? } else { sentences(erased, name).join("\n") };
    writeln!(io::stdout(), "{text}")?;
    match &erased.free_space_error {
        Some(error) => {
            bail!("the database's files may still hold what was removed: {error}; run the command again")
        }
        None => Ok(()),
    }
}

fn sentences(
    Erased { events, redacted, mentions, damaged, disabled, in_postgres, .. }: &Erased,
    name: &str,
) -> Vec<String> {
    let standing = match disabled {
        true => "The name stays disabled.",
        false => {
            "The name is not disabled, so a new key or token can use it. `toolgate principals disable` prevents that."
        }
    };
    let elsewhere = match in_postgres {
        true => {
            "Backups, exports and PostgreSQL's write-ahead log keep their copies. So may its free space, until you run VACUUM FULL."
        }
        false => "Backups and exports keep their copies.",
    };
    let lines = [
        Some(format!("Erased. Events: {events}. Events of others that have lost the name: {redacted}.")),
        (*mentions > 0).then(|| format!("Events of others that keep it, in their own calls: {mentions}.")),
        (*damaged > 0)
            .then(|| format!("Lines that were damaged before, and still fail verification: {damaged}.")),
        (name != LOCAL_PRINCIPAL).then(|| standing.to_owned()),
        Some(elsewhere.to_owned()),
    ];
    lines.into_iter().flatten().collect()
}
