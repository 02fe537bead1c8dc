//! `toolgate sessions show`: a session's events, with each sub-agent under its parent.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Result, ensure};

use crate::audit::{Reader, Record, find_session};
use crate::cli::output::{Output, local_time, summary};
use crate::event::{printable_line, shown};
use crate::store::{Cursor, Events, Lookup};

enum Entry {
    Event(String),
    SubAgent(String),
}

pub async fn show(store: &dyn Events, typed: &str, output: Output, out: &mut impl Write) -> Result<()> {
    let session = find_session(store, typed, None).await?;
    // By agent. The main one has no id.
    let mut timelines: HashMap<String, Vec<Entry>> = HashMap::from([(String::new(), Vec::new())]);
    let (mut reader, mut requests) =
        (Reader::new(store, Cursor::START, Lookup { session: Some(session), ..Lookup::default() }), 0);
    while let Some((_, line)) = reader.next().await? {
        if output.json {
            writeln!(out, "{}", printable_line(&line))?;
        }
        let record = Record::new(&line);
        let agent = record.text("sub_agent").into_owned();
        if !timelines.contains_key(&agent) {
            let parent =
                Some(record.text("parent").into_owned()).filter(|parent| timelines.contains_key(parent));
            timelines.entry(parent.unwrap_or_default()).or_default().push(Entry::SubAgent(agent.clone()));
        }
        requests += usize::from(record.is("request"));
        let kind = if record.is("request") {
            format!("request {requests}")
        } else {
            record.text("type").into_owned()
        };
        let text = format!(
            "{}  {}  {kind:<12}  {:<10}  {}",
            local_time(&record.text("time")),
            record.text("id"),
            record.shown_outcome(),
            summary(record)
        );
        timelines.entry(agent).or_default().push(Entry::Event(text));
    }
    let mut open = vec![timelines.remove("").unwrap_or_default().into_iter()];
    ensure!(
        open[0].len() > 0,
        "the log has no such session; `toolgate sessions list` shows those that it has"
    );
    while let depth @ 1.. = open.len()
        && !output.json
    {
        let indent = "    ".repeat(depth.min(16) - 1);
        match open[depth - 1].next() {
            Some(Entry::Event(text)) => writeln!(out, "{indent}{}", shown(text.trim_end()))?,
            Some(Entry::SubAgent(id)) => {
                writeln!(out, "{indent}  sub-agent {}", shown(&id))?;
                open.push(timelines.remove(&id).unwrap_or_default().into_iter());
            }
            None => drop(open.pop()),
        }
    }
    Ok(())
}
