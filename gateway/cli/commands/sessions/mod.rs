//! `toolgate sessions`: what each session did, and what its model saw.

mod timeline;

use std::io::{self, BufWriter, Write};
use std::num::NonZeroU64;

use anyhow::{Result, bail};

use crate::admin::{SessionKey, StopResponse};
use crate::audit::{Origin, find_session};
use crate::cli::client::{AuditWriter, Connector, query};
use crate::cli::output::{Output, json_line, local_time, trail_facts, write_table};
use crate::config::{Config, home};
use crate::event;
use crate::event::{IdStart, printable_line, shown};
use crate::replay::{Fork, fork};
use crate::store::{Captured, Events, IdKind, IdQuery, Session, SessionQuery, Store, Uncaptured};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the sessions, latest first
    List {
        #[arg(long, value_name = "NAME")]
        principal: Option<String>,
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        #[arg(long, default_value_t = 50)]
        limit: u32,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a session's timeline, with each sub-agent under its parent
    Show {
        /// Its id, as `toolgate sessions list` shows it, or a unique start of that
        session: String,
        #[command(flatten)]
        output: Output,
    },
    /// Cancel a session's requests, and halt it until it is resumed
    Stop(SessionKey),
    /// Let a stopped session go on
    Resume(SessionKey),
    /// Print the body of the Nth request that was sent upstream, byte for byte. It needs `capture` under [audit]
    Request {
        #[command(flatten)]
        which: CapturedRequest,
        /// Print the model's reply instead, as a JSON list of messages
        #[arg(long)]
        reply: bool,
    },
    /// Send that request again, and show the reply with the rules' verdicts. Nothing is run
    Fork {
        #[command(flatten)]
        which: CapturedRequest,
        /// Another model of the same upstream
        #[arg(long)]
        model: Option<String>,
        /// A new last prompt. The steps that followed the old one are left out
        #[arg(long, value_name = "TEXT")]
        prompt: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct CapturedRequest {
    /// The id that the agent sent, or a unique start of that
    session: IdStart,
    /// From 1, hidden rounds included
    #[arg(value_name = "N")]
    number: NonZeroU64,
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    match command {
        Command::List { principal, agent, limit, json } => {
            list(find(connector, principal, agent, limit).await?, json, &mut out)?
        }
        Command::Stop(target) => {
            let named = stop_or_resume(connector, "sessions/stop", target).await?;
            writeln!(out, "Stopped{named}, until `toolgate sessions resume`.")?
        }
        Command::Resume(target) => {
            let named = stop_or_resume(connector, "sessions/resume", target).await?;
            writeln!(out, "Resumed{named}.")?
        }
        Command::Show { session, output } => {
            timeline::show(&*connector.log().await?, &session, output, &mut out).await?
        }
        Command::Request { which, reply: false } => {
            out.write_all(&captured(&connector.store()?, &which).await?.1.body)?
        }
        Command::Request { which, reply: true } => match captured(&connector.store()?, &which).await?.1.reply
        {
            Some(reply) => writeln!(out, "{}", printable_line(&String::from_utf8_lossy(&reply)))?,
            None => bail!("that request got no whole reply from a model"),
        },
        Command::Fork { which, model, prompt } => {
            send_again(connector, &which, model, prompt, &mut out).await?
        }
    }
    Ok(out.flush()?)
}

/// Returns a space and the session's id, if only its start was typed.
async fn stop_or_resume(connector: &Connector, route: &str, typed: SessionKey) -> Result<String> {
    let gateway = connector.admin().await?;
    let session = find_session(&gateway, &typed.session, typed.principal.clone()).await?;
    let named = if session == typed.session { String::new() } else { format!(" {}", shown(&session)) };
    gateway.post::<StopResponse>(route, &SessionKey { session, ..typed }).await?;
    Ok(named)
}

async fn find(
    connector: &Connector,
    principal: Option<String>,
    agent: Option<String>,
    limit: u32,
) -> Result<Vec<Session>> {
    if let Some(remote) = connector.remote().await? {
        let filter = query([("principal", principal), ("agent", agent)]);
        return remote.get(&format!("sessions?limit={limit}&{filter}")).await;
    }
    let query = SessionQuery { principal, agent, limit: Some(limit), ..SessionQuery::default() };
    Ok(connector.store()?.totals().sessions(query).await?)
}

async fn send_again(
    connector: &Connector,
    which: &CapturedRequest,
    model: Option<String>,
    prompt: Option<String>,
    out: &mut impl Write,
) -> Result<()> {
    let location = &connector.location;
    let (config, (session, request)) = (Config::load(location)?, captured(&connector.store()?, which).await?);
    let Fork { text, calls } =
        fork(&config, request, model.as_deref(), prompt.as_deref(), home().as_deref()).await?;
    let writer = AuditWriter::new(location);
    let event = writer.event(event::Fork { request: which.number.get(), model }).in_session(&session);
    writer.commit(&connector.store()?, vec![event.into()]).await?;
    text.lines().try_for_each(|line| writeln!(out, "{}", shown(line)))?;
    for (call, verdict) in calls {
        let trail: Vec<_> = verdict.found_trail().iter().cloned().map(Origin::from).collect();
        let why = [verdict.reason, verdict.rule.map(|rule| format!("(rule {rule})"))]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>();
        writeln!(out, "\n{}", shown(&format!("{} {}", call.name, call.input.as_str())))?;
        writeln!(out, "  {}", shown(format!("{} {}", verdict.effect, why.join(" ")).trim_end()))?;
        trail_facts(&trail).try_for_each(|(label, text)| writeln!(out, "  {label:<9}{}", shown(&text)))?;
    }
    Ok(())
}

/// With the whole id of its session, or of its sub-agent.
async fn captured(store: &Store, which: &CapturedRequest) -> Result<(String, Captured)> {
    let (start, mut ids) = (&which.session, Vec::new());
    for of in [IdKind::Session, IdKind::SubAgent] {
        ids.extend(store.ids(IdQuery { of, start: start.clone(), principal: None }).await?);
    }
    let session = start.pick_text(ids)?.unwrap_or_else(|| start.as_str().to_owned());
    match store.captures().get(session.clone(), which.number.get()).await? {
        Ok(captured) => Ok((session, captured)),
        Err(Uncaptured(0)) => bail!(
            "nothing is captured of that session; check its id with `toolgate sessions list`, and set `capture = true` under [audit]"
        ),
        Err(Uncaptured(count)) => bail!("that session has only {count} captured requests"),
    }
}

fn list(sessions: Vec<Session>, as_json: bool, out: &mut impl Write) -> Result<()> {
    if as_json {
        return Ok(writeln!(out, "{}", json_line(&sessions)?)?);
    }
    if sessions.is_empty() {
        return Ok(writeln!(out, "No session is logged. Start one with `toolgate run -- AGENT`.")?);
    }
    let header =
        ["LAST SEEN", "SESSION", "PRINCIPAL", "AGENT", "REQUESTS", "CALLS", "REFUSED", "TOKENS", "FOLDER"];
    let rows = sessions.into_iter().map(|own| {
        let [requests, calls, stopped, tokens] =
            [own.requests, own.calls, own.stopped, own.input_tokens + own.output_tokens]
                .map(|count| count.to_string());
        [
            local_time(&own.last),
            own.session,
            own.principal,
            own.agent,
            requests,
            calls,
            stopped,
            tokens,
            own.cwd.unwrap_or_default() + if own.stopped_by.is_some() { "  (stopped)" } else { "" },
        ]
    });
    Ok(write_table(out, header, rows)?)
}
