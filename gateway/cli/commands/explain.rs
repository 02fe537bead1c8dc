//! `toolgate explain`: what happened to one call, from the log.

use std::io::{self, Write};

use anyhow::Result;

use crate::audit::{Zone, explanation, find_event};
use crate::cli::client::Connector;
use crate::cli::output::Output;
use crate::event::{EmptyId, IdStart, printable_line, shown};

pub async fn run(connector: &Connector, start: &IdStart, output: Output) -> Result<()> {
    let log = connector.log().await?;
    let id = find_event(&*log, start).await?;
    if output.json {
        let events = explanation::events(&*log, id).await?;
        return Ok(events
            .iter()
            .try_for_each(|(_, line)| writeln!(io::stdout(), "{}", printable_line(line)))?);
    }
    let sections = explanation::explain(&*log, id, Zone::local()).await?;
    let mut out = io::stdout().lock();
    for section in sections {
        writeln!(out, "{}", shown(&section.title))?;
        for (label, text) in section.facts {
            let margin = if label == explanation::PASSAGE { "> " } else { "" };
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            labels
                .zip(text.split('\n'))
                .try_for_each(|(label, line)| writeln!(out, "  {label:<12}{margin}{}", shown(line)))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Also takes a notice's start as it was copied, such as `[toolgate 7GK2M9QX4TZB]`.
pub fn parse_reference(text: &str) -> Result<IdStart, EmptyId> {
    let text = text.trim().trim_start_matches('[').trim_start_matches("toolgate ");
    text.split(']').next().unwrap_or_default().parse()
}
