//! `toolgate exceptions`: those in files, those from "Always allow", and those that the log suggests.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};

use crate::approvals::exceptions::{self, Edit, ListedException, State};
use crate::audit::Zone;
use crate::cli::client::{AdminClient, AuditWriter, Connector};
use crate::cli::output::{json_line, local_time};
use crate::config::Config;
use crate::event::{IdStart, shown};
use crate::replay::{Answers, Suggestion};
use crate::store::Store;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the exceptions in files and those from "Always allow", each with its last use
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove a stored exception, so that its call is asked about again
    Remove {
        /// Its id, or a unique start of that
        id: IdStart,
    },
    /// Let an "Always allow" that was given in an agent hold beyond its session
    Confirm {
        /// Its id, or a unique start of that
        id: IdStart,
    },
    /// Print exceptions for the questions that were allowed again and again, and never denied
    Suggest {
        /// From this time on, such as 2026-12-25, or 7d for that long ago
        #[arg(long, value_name = "TIME", default_value = Answers::USUAL_PERIOD, value_parser = |text: &str| Zone::local().parse(text))]
        since: String,
        /// How often one must have been allowed
        #[arg(long, value_name = "N", default_value_t = Answers::USUAL_TIMES)]
        times: usize,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    let remote = connector.remote().await?;
    let text = match command {
        Command::List { json: true } => json_line(&list(connector, remote.as_ref()).await?)?,
        Command::List { .. } => describe_all(&list(connector, remote.as_ref()).await?),
        Command::Remove { id } => edit(connector, remote.as_ref(), &id, Edit::Remove).await?,
        Command::Confirm { id } => edit(connector, remote.as_ref(), &id, Edit::Confirm).await?,
        Command::Suggest { since, times, json } => {
            let all: Vec<Suggestion> = match remote {
                Some(remote) => {
                    remote.get(&format!("exception-suggestions?since={since}&times={times}")).await?
                }
                None => Answers::read(&connector.store()?, None, &since)
                    .await?
                    .suggestions(&Config::load(&connector.location)?, times),
            };
            if json { json_line(&all)? } else { describe_suggestions(&all, times) }
        }
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

async fn list(connector: &Connector, remote: Option<&AdminClient>) -> Result<Vec<ListedException>> {
    if let Some(remote) = remote {
        return remote.get("exceptions").await;
    }
    // A stored one has to be removable while a file is being mended.
    let config = Config::load(&connector.location).inspect_err(|error| {
        eprintln!(
            "toolgate: warning: the exceptions in files are left out, since a file is not valid:\n{error}"
        )
    });
    let location = &connector.location;
    let has_store = location.store()?.is_some() || location.data_dir()?.join(Store::FILE).exists();
    let store = has_store.then(|| connector.store()).transpose()?;
    Ok(exceptions::list(store.as_ref(), config.as_ref().ok(), None).await?)
}

async fn edit(
    connector: &Connector,
    remote: Option<&AdminClient>,
    start: &IdStart,
    edit: Edit,
) -> Result<String> {
    let all = list(connector, remote).await?;
    let id = start.in_capitals().pick_text(all.iter().map(|own| own.id.to_ascii_uppercase()))?;
    let found = id.and_then(|id| all.iter().find(|own| own.id.eq_ignore_ascii_case(&id)));
    let found =
        found.context("there is no such exception; `toolgate exceptions list` shows those that there are")?;
    if let Some(why) = found.why_not_stored() {
        bail!(why);
    }
    let (route, done) = if edit == Edit::Confirm { ("confirm", "Confirmed") } else { ("remove", "Removed") };
    if let Some(remote) = remote {
        remote.post::<ListedException>(&format!("exceptions/{}/{route}", found.id), &()).await?;
    } else {
        let (store, writer) = (connector.store()?, AuditWriter::new(&connector.location));
        let stored = found.in_store(&store).await?.context("the exception has just been removed")?;
        writer.commit(&store, edit.changes(&stored, |kind| writer.event(kind))).await?;
    }
    Ok(shown(&format!("{done} the exception to {}: {}", found.terms.rule, found.covers)))
}

fn describe_all(all: &[ListedException]) -> String {
    if all.is_empty() {
        return r#"There is no exception. "Always allow" stores one, and `toolgate check COMMAND` prints one for a file."#
            .to_owned();
    }
    all.iter().map(describe).collect::<Vec<_>>().join("\n\n")
}

fn describe(exception: &ListedException) -> String {
    let ListedException { id, state, terms, covers, .. } = exception;
    let stored = exception.created.as_ref().zip(exception.answered_by.as_ref());
    let stored = stored.map(|(time, by)| format!(r#""Always allow" by {by}, {}"#, local_time(time)));
    let unconfirmed = exception.session.as_ref().filter(|_| *state == State::Unconfirmed);
    let facts = [
        ("covers", Some(covers.clone())),
        ("in", Some(terms.projects.join(", "))),
        ("for", Some(terms.callers())),
        ("from", exception.source.clone().or(stored)),
        ("reason", exception.reason.clone()),
        ("until", exception.expires.as_deref().map(local_time)),
        ("last used", Some(exception.last_used.as_deref().map_or_else(|| "never".to_owned(), local_time))),
        (
            "holds",
            unconfirmed.map(|own| format!("only in session {own}, until `toolgate exceptions confirm {id}`")),
        ),
    ];
    let facts =
        facts.into_iter().filter_map(|(label, text)| Some((label, text.filter(|own| !own.is_empty())?)));
    let state = if *state == State::Active { String::new() } else { format!("  ({state})") };
    let title = shown(&format!("{id}  {}{state}", terms.rule));
    facts.fold(title, |text, (label, fact)| format!("{text}\n  {label:<11}{}", shown(&fact)))
}

/// All of it is TOML, so that it can be pasted whole.
fn describe_suggestions(all: &[Suggestion], times: usize) -> String {
    if all.is_empty() {
        return format!(
            "# No question that an exception could answer was allowed {times} times and never denied."
        );
    }
    let describe = |own: &Suggestion| {
        let lines: Vec<_> = own.toml.lines().map(shown).collect();
        format!("\n\n# Last allowed {}.\n{}", shown(&local_time(&own.last_allowed)), lines.join("\n"))
    };
    ["# Add those that you want to the end of toolgate.toml.".to_owned()]
        .into_iter()
        .chain(all.iter().map(describe))
        .collect()
}
