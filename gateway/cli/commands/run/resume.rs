//! The command that goes on with a run's session. The one that an agent prints would go round the gateway.

use std::ffi::{OsStr, OsString};

use crate::agents::launch::Launch;
use crate::cli::client::Connector;
use crate::event::is_hidden;
use crate::policy::shell::join_quoted;
use crate::sandbox::paths::variable;

/// `options` are those of `run`. `None` if the command cannot be shown as it is.
pub fn advice(
    connector: &Connector,
    options: Vec<String>,
    (program, launch): (&OsStr, &Launch),
    session: &str,
) -> Option<String> {
    // It must not pass for an option.
    let session = Some(session).filter(|id| id.starts_with(char::is_alphanumeric))?;
    let mut words = vec![own_name()?];
    if connector.location.is_named {
        words.extend(["--config".to_owned(), connector.location.path.to_str()?.to_owned()]);
    }
    words.extend(
        connector
            .url
            .iter()
            .flat_map(|url| ["--gateway", url.as_str().trim_end_matches('/')].map(str::to_owned)),
    );
    words.extend(
        ["run".to_owned()].into_iter().chain(options).chain(["--".to_owned(), program.to_str()?.to_owned()]),
    );
    words.extend(launch.resume.iter().map(|word| word.replace("{session}", session)));
    let (assignment, condition) = packs(launch);
    let command = assignment + &join_quoted(&words);
    (!command.contains(is_hidden))
        .then(|| format!("to resume this session through toolgate{condition}, run:\n  {command}"))
}

fn own_name() -> Option<String> {
    std::env::args_os().next().map(OsString::into_string)?.ok()
}

/// Packs are named in the agent's variable for headers, which may have been set for this one command. Returns its
/// assignment, or else a clause that names it, since other headers may be secret.
fn packs(launch: &Launch) -> (String, String) {
    let Some(holder) = &launch.header_variable else { return Default::default() };
    let value = variable(&holder.name).unwrap_or_default();
    let is_pack = |header: &str| header.trim_start().to_lowercase().starts_with("x-toolgate-pack");
    match value.split(&holder.separator).collect::<Vec<_>>()[..] {
        [only] if is_pack(only) => (format!("{}={} ", holder.name, join_quoted(&[only])), String::new()),
        ref all if all.iter().any(|own| is_pack(own)) => {
            (String::new(), format!(", with the same {}", holder.name))
        }
        _ => Default::default(),
    }
}
