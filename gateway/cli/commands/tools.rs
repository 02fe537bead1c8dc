//! `toolgate tools`: the MCP servers and tools that agents have declared.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};

use crate::audit::Zone;
use crate::cli::client::{Connector, query};
use crate::cli::output::{json_line, local_time, write_table};
use crate::config::Config;
use crate::event::shown;
use crate::inventory::{self, Filter, Tool, Version};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show which tools are in use, by whom and since when
    List {
        #[command(flatten)]
        scope: Scope,
        /// Only those that have changed, that have invisible characters, or that the policy stops
        #[arg(long)]
        flagged: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a tool's definition, and how it has changed
    #[command(alias = "diff")]
    Show {
        /// As `toolgate tools list` shows it
        name: String,
        #[command(flatten)]
        scope: Scope,
        /// Print a JSON array of its definitions, the newest first
        #[arg(long)]
        json: bool,
    },
    /// Print the lines for a policy file that pin the definitions in use
    Pin {
        /// One tool [default: the tools of every MCP server]
        name: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
}

#[derive(clap::Args)]
pub struct Scope {
    /// Only this MCP server's
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only those that this principal has
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only those that this agent declares
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

const NO_SUCH_TOOL: &str = "no such tool is known; `toolgate tools list` shows those that are";

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    match command {
        Command::List { scope, flagged, json } => {
            let tools = tools(connector, &Filter { flagged, ..scope.filter(None) }).await?;
            if json { writeln!(out, "{}", json_line(&tools)?)? } else { list(&tools, &mut out)? }
        }
        Command::Show { name, scope, json } => {
            let versions = versions(connector, &scope.filter(Some(name))).await?;
            ensure!(!versions.is_empty(), NO_SUCH_TOOL);
            if json { writeln!(out, "{}", json_line(&versions)?)? } else { show(&versions, &mut out)? }
        }
        Command::Pin { name, scope } => {
            let filter = scope.filter(name);
            let mut tools = tools(connector, &filter).await?;
            tools.retain(|tool| filter.name.is_some() || tool.server.is_some());
            ensure!(!tools.is_empty(), NO_SUCH_TOOL);
            pins(&tools, &mut out)?
        }
    }
    Ok(out.flush()?)
}

impl Scope {
    fn filter(self, name: Option<String>) -> Filter {
        Filter { name, server: self.server, principal: self.principal, agent: self.agent, flagged: false }
    }
}

async fn tools(connector: &Connector, filter: &Filter) -> Result<Vec<Tool>> {
    match connector.remote().await? {
        Some(remote) => remote.get(&address("tools", filter)).await,
        None => Ok(inventory::tools(&connector.store()?, policy(connector).as_ref(), filter).await?),
    }
}

async fn versions(connector: &Connector, filter: &Filter) -> Result<Vec<Version>> {
    match connector.remote().await? {
        Some(remote) => remote.get(&address("tool-versions", filter)).await,
        None => Ok(inventory::versions(&connector.store()?, policy(connector).as_ref(), filter).await?),
    }
}

/// The digests are needed most while a pin is being mended.
fn policy(connector: &Connector) -> Option<Config> {
    let warn = |_: &_| {
        eprintln!("toolgate: warning: the policy does not load, so it is left out; run `toolgate check`")
    };
    Config::load(&connector.location).inspect_err(warn).ok()
}

fn address(route: &str, filter: &Filter) -> String {
    let Filter { name, server, principal, agent, flagged } = filter.clone();
    let given = query([("name", name), ("server", server), ("principal", principal), ("agent", agent)]);
    format!("{route}?flagged={flagged}&{given}")
}

fn list(tools: &[Tool], out: &mut impl Write) -> io::Result<()> {
    if tools.is_empty() {
        return writeln!(
            out,
            "No such tool is known. Tools appear here once an agent's request has declared them."
        );
    }
    let header = ["SERVER", "TOOL", "DIGEST", "PRINCIPALS", "AGENTS", "SINCE", "LAST SEEN", "NOTES"];
    let rows = tools.iter().map(|tool| {
        let changed = tool.changed.as_ref().map(|time| format!("changed {}", local_time(time)));
        let several =
            (tool.changed.is_none() && tool.versions > 1).then(|| format!("{} versions", tool.versions));
        let notes = changed.into_iter().chain(several).chain(notes(&tool.invisible, tool.policy.as_deref()));
        [
            tool.server.clone().unwrap_or_else(|| "-".to_owned()),
            tool.name.clone(),
            tool.digest.clone(),
            tool.principals(),
            tool.agents(),
            local_time(&tool.first),
            Zone::local().date(&tool.last),
            notes.collect::<Vec<_>>().join("; "),
        ]
    });
    write_table(out, header, rows)
}

fn notes(invisible: &[String], policy: Option<&str>) -> impl Iterator<Item = String> + use<> {
    let invisible = (!invisible.is_empty()).then(|| format!("invisible characters {}", invisible.join(" ")));
    let policy = policy.map(|own| if own == Tool::PINNED { own.to_owned() } else { format!("rule {own}") });
    invisible.into_iter().chain(policy)
}

/// The newest definition in full, and each change as a difference.
fn show(versions: &[Version], out: &mut impl Write) -> io::Result<()> {
    for (position, own) in versions.iter().enumerate() {
        let mut lines = Vec::from_iter((position > 0).then(String::new));
        lines.push(format!("{}  {}", own.name, own.digest));
        lines.extend(own.server.iter().map(|server| format!("  server   {server}")));
        lines.extend(own.used_by.iter().map(|user| {
            let (first, last) = (local_time(&user.first), local_time(&user.last));
            format!("  used by  {} with {}, from {first} to {last}", user.principal, user.agent)
        }));
        lines.extend(notes(&own.invisible, own.policy.as_deref()).map(|note| format!("  note     {note}")));
        let mut add = |title: &str, text: &str| {
            lines.extend([String::new(), format!("  {title}")]);
            lines.extend(text.lines().map(|line| format!("    {}", line.replace('\t', "    "))));
        };
        if let Some((earlier, diff)) = own.earlier_digest.as_ref().zip(own.diff.as_ref()) {
            add(&format!("Difference from {earlier}:"), diff);
        }
        let parts = [("Description:", &own.description), ("Schema:", &own.schema)];
        parts
            .iter()
            .filter(|(_, text)| position == 0 && !text.is_empty())
            .for_each(|(title, text)| add(title, text));
        lines.iter().try_for_each(|line| writeln!(out, "{}", shown(line)))?;
    }
    Ok(())
}

fn pins(tools: &[Tool], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "[tools.pins]")?;
    for tool in tools {
        // The list has such a name escaped, masked or cut short, and no pin would match that.
        if tool.name.is_empty() || tool.name.contains(['\\', '…', '[', '*', '(']) {
            writeln!(out, "# {} cannot be pinned by this name", shown(&tool.name))?;
            continue;
        }
        let digests: BTreeSet<_> = tool.used_by.iter().map(|user| user.digest.as_str()).collect();
        let value = match Vec::from_iter(digests).as_slice() {
            [one] => toml::Value::from(*one),
            several => toml::Value::from(several.to_vec()),
        };
        let warning = match tool {
            _ if !tool.invisible.is_empty() => {
                "  # It has invisible characters: see `toolgate tools show` first."
            }
            _ if tool.versions > 1 => "  # It has had several definitions: see `toolgate tools show` first.",
            _ => "",
        };
        writeln!(
            out,
            "{} = {}{warning}",
            json_line(&tool.name).map_err(io::Error::other)?,
            shown(&value.to_string())
        )?;
    }
    Ok(())
}
