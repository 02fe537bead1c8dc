//! `toolgate trust`: showing what a repository's policy would run and allow, and recording a person's yes.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::cli::client::Connector;
use crate::cli::output::{local_time, write_table};
use crate::config::repository::{FILE_NAME, RepositoryFile, Review, Standing, TrustStore};
use crate::config::{Config, Identity};
use crate::engine::{config_in, policy_roots};
use crate::event::shown;
use crate::policy::path::{Place, below};
use crate::sandbox::paths::real;

#[derive(clap::Args)]
pub struct Arguments {
    /// The repository, or a folder in it [default: the current folder]
    folder: Option<PathBuf>,
    /// Trust it without being asked
    #[arg(long, short)]
    yes: bool,
    /// Take the trust back
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
    /// List the folders that have been trusted, and whether that still holds
    #[arg(long, conflicts_with_all = ["folder", "yes", "revoke"])]
    list: bool,
}

pub fn run(connector: &Connector, Arguments { folder, yes, revoke, list }: Arguments) -> Result<()> {
    let location = &connector.location;
    if list {
        return print_list(&Config::load(location)?);
    }
    let given =
        std::path::absolute(folder.unwrap_or_else(|| ".".into())).context("cannot tell the folder")?;
    let path = real(&given);
    let path = if given.ends_with(FILE_NAME) { real(given.parent().unwrap_or(&given)) } else { path };
    let folder = path.to_str().context("the folder's name is not UTF-8")?;
    if revoke {
        return take_back(&location.data_dir()?, folder);
    }
    ensure!(path.is_dir(), "there is no folder {}", shown(folder));
    let config = Config::load(location)?;
    let file = own_file(folder, &config.fixed.data_dir)?;
    let review = Review::of(&file, &config.scoping).map_err(|message| anyhow!(message))?;
    let mut out = io::stdout().lock();
    describe(&review).iter().try_for_each(|line| writeln!(out, "{}", shown(line)))?;
    if config.auth.is_on() || connector.url.is_some() {
        eprintln!(
            "toolgate: warning: with [auth] or a gateway elsewhere, only a repository's denies and asks count"
        );
    }
    if !yes {
        confirm(&mut out, &review)?;
    }
    TrustStore::in_data_dir(&config.fixed.data_dir).put(&review.trust).context("cannot record the trust")?;
    let folder = shown(&review.trust.folder);
    Ok(writeln!(out, "Trusted {folder}, until the file or one of those scripts changes.")?)
}

/// The nearest. A worktree is trusted by itself, so its main one's file does not count.
fn own_file(folder: &str, data_dir: &Path) -> Result<RepositoryFile> {
    let mut roots = policy_roots(folder);
    roots.iter_mut().for_each(|root| root.main = None);
    let nearest = roots.first().map_or(folder, |root| &root.folder);
    let found = roots.iter().find_map(|root| RepositoryFile::read(root, data_dir));
    found.with_context(|| format!("there is no {FILE_NAME} at the repository's root, {}", shown(nearest)))
}

/// Each value is whole and on one line, so that none can hide behind another.
fn describe(review: &Review) -> Vec<String> {
    let folder = &review.trust.folder;
    let mut lines = vec![format!("{folder}/{FILE_NAME}"), String::new()];
    let sections = [
        ("Hooks, which run on this machine with your rights:", &review.hooks),
        ("Allows, which let calls inside the repository go without a question:", &review.allows),
        ("Exceptions, which lift asks inside the repository:", &review.exceptions),
    ];
    for (title, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
        lines.extend([title.to_owned(), String::new()]);
        for entry in entries {
            let fields = entry.iter().filter(|(key, _)| *key != "examples");
            lines.extend(fields.map(|(key, value)| match value.as_str() {
                Some(text) => format!("  {key:<9} {text}"),
                None => format!("  {key:<9} {value}"),
            }));
            lines.push(String::new());
        }
    }
    if !review.hooks.is_empty() {
        let present = review.trust.scripts.present();
        let names: Vec<_> =
            present.map(|path| format!("  {}", below(path, folder).unwrap_or(path))).collect();
        if !names.is_empty() {
            lines.extend([
                "Read the hooks' scripts first. Trust covers these as they are now:".to_owned(),
                String::new(),
            ]);
            lines.extend(names.into_iter().chain([String::new()]));
        }
        lines.push(
            "A hook may run other code too, such as the project's tests, which can change unnoticed."
                .to_owned(),
        );
    }
    lines.push(format!("Denies and asks, which hold without trust: {}.", review.stopping_rules));
    lines
}

fn confirm(out: &mut impl Write, review: &Review) -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "there is no terminal to ask on, so nothing is trusted; add --yes if you have read it"
    );
    let Review { hooks, allows, exceptions, .. } = review;
    // The counts show it if a long entry has pushed others off the screen.
    let counts =
        format!("Hooks: {}. Allows: {}. Exceptions: {}.", hooks.len(), allows.len(), exceptions.len());
    // What was typed before the question is no answer to it.
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
    write!(out, "{counts} Trust them? [y/N] ")?;
    out.flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing is trusted");
    Ok(())
}

/// The folder may be gone by now.
fn take_back(data_dir: &Path, folder: &str) -> Result<()> {
    let store = TrustStore::in_data_dir(data_dir);
    for own in [folder.to_owned()].into_iter().chain(policy_roots(folder).into_iter().map(|root| root.folder))
    {
        if store.remove(&own).context("cannot remove the record of the trust")? {
            return Ok(writeln!(
                io::stdout(),
                "{} is no longer trusted. Its denies and asks still hold.",
                shown(&own)
            )?);
        }
    }
    bail!("{} is not trusted; `toolgate trust --list` shows what is", shown(folder))
}

fn print_list(config: &Config) -> Result<()> {
    let all = TrustStore::in_data_dir(&config.fixed.data_dir).all();
    if all.is_empty() {
        return Ok(writeln!(io::stdout(), "No repository is trusted.")?);
    }
    let rows = all.into_iter().map(|trust| {
        let view = config_in(config, &Identity::local(), &Place::new(None, Some(&trust.folder), None));
        let own = view.repositories().iter().find(|own| own.root.folder == trust.folder);
        let state = match own.map(|own| &own.standing) {
            Some(Standing::Trusted) => "trusted".to_owned(),
            Some(Standing::Lapsed(path)) => {
                format!("lapsed: {} has changed", below(path, &trust.folder).unwrap_or(path))
            }
            Some(Standing::Broken(_)) => "lapsed: the file is broken".to_owned(),
            _ => "lapsed: the file is gone".to_owned(),
        };
        [trust.folder, local_time(&trust.time), state]
    });
    Ok(write_table(&mut io::stdout(), ["FOLDER", "SINCE", "STATE"], rows)?)
}
