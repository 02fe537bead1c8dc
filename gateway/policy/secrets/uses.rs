//! What a call does with each secret that it mentions.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::commands::{Script, is_local, is_own_file};
use super::environment::{is_in_foreign_address, reaches_stranger};
use super::looks::names_credential;
use super::mentions::{Mention, Mentions};
use super::quoting::Surroundings;
use super::table::TABLE;
use super::urls::UrlAround;
use crate::policy::action::{Part, Target, ToolOwner};
use crate::policy::budget::{Budget, OverBudget, STEP, json_bytes};
use crate::policy::secret_use::{State, Usage};

/// Looking for an assignment goes over a script again, and a model may write any number of examples.
const MAX_TRACED_LITERALS: usize = 16;
/// A server's tool with one of these fields writes its file elsewhere.
const REMOTE_FIELDS: [&str; 8] =
    ["owner", "repo", "repository", "project_id", "branch", "bucket", "host", "url"];

/// Where one mention ends up.
#[derive(Clone, Copy, Default)]
pub struct Placement<'p> {
    pub part: usize,
    /// `None` if no part has it.
    usage: Option<Usage>,
    pub surroundings: Surroundings<'p>,
}

/// A text of a part's input.
struct Field<'p> {
    /// From the outermost on.
    keys: Vec<&'p str>,
    text: &'p str,
}

/// `parts` are of the call with the mentions' words. `code` is all that it runs: its input, and the written files.
pub fn placements<'p>(
    parts: &'p [Part],
    mentions: &Mentions,
    code: &str,
    budget: &Budget,
) -> Result<Vec<Placement<'p>>, OverBudget> {
    let mut all = vec![Placement::default(); mentions.list.len()];
    for (number, part) in parts.iter().enumerate() {
        budget.keep(2 * json_bytes(&part.input))?;
        let mut fields = Vec::new();
        add_fields(&part.input, &mut Vec::new(), mentions, &mut fields);
        fields.extend(part.patch.as_deref().map(|text| Field { keys: vec!["patch"], text }));
        let runs = part.believed_actions().iter().any(|action| matches!(action.target, Target::Execute(_)));
        let found = match runs || matches!(part.tool.as_str(), "Bash" | "PowerShell") {
            true => in_script(part, &fields, mentions, code, budget)?,
            false => in_fields(part, &fields, mentions, budget)?,
        };
        for (mention, usage, surroundings) in found {
            let own = &mut all[mention];
            if own.usage < Some(usage) {
                (own.part, own.usage) = (number, Some(usage));
            }
            if matches!(own.surroundings, Surroundings::Plain) {
                own.surroundings = surroundings;
            }
        }
    }
    Ok(all)
}

impl Placement<'_> {
    pub fn usage(&self) -> Usage {
        self.usage.unwrap_or(Usage::Other)
    }
}

type Uses<'p> = Vec<(usize, Usage, Surroundings<'p>)>;

fn in_script<'p>(
    part: &Part,
    fields: &[Field<'p>],
    mentions: &Mentions,
    code: &str,
    budget: &Budget,
) -> Result<Uses<'p>, OverBudget> {
    let script = Script::of(part, budget)?;
    let mut in_commands = script.uses(mentions, budget)?;
    in_commands.sort_by_key(|own| own.mention);
    let mut found = Vec::new();
    for Field { keys, text } in fields {
        let key = keys.last().copied().unwrap_or_default();
        for (range, number) in mentions.in_text(text) {
            let (mention, before) = (&mentions.list[number], &text[..range.start]);
            let later = &in_commands[in_commands.partition_point(|own| own.mention < number)..];
            let uses = later.iter().take_while(|own| own.mention == number);
            let is_traced = mention.state != State::Literal || found.len() < MAX_TRACED_LITERALS;
            let surroundings = match key {
                "command" if is_traced && part.tool == "PowerShell" => Surroundings::PowerShell(before),
                "command" | "cmd" | "script" if is_traced => Surroundings::Shell(before),
                _ => Surroundings::Plain,
            };
            budget.spend(STEP + 32 * surroundings.bytes())?;
            let is_in_env = keys.first().is_some_and(|own| matches!(*own, "env" | "environment"));
            let usage = match surroundings.variable().or_else(|| is_in_env.then(|| key.to_owned())) {
                Some(_) if is_in_foreign_address(text, &range, mention) => Usage::Sent,
                Some(name)
                    if TABLE.leaking_variables.has(&name.to_lowercase())
                        && mention.state != State::Literal =>
                {
                    uses.map(|own| own.usage).fold(Usage::Other, Usage::max)
                }
                Some(name) => {
                    budget.spend(2 * code.len() + 4 * STEP * part.actions.len())?;
                    let usage = uses
                        .filter(|own| !own.is_argument)
                        .map(|own| own.usage)
                        .fold(Usage::Environment, Usage::max);
                    // Code can read a variable in more ways than can be followed.
                    let is_read =
                        code.matches(&name).count() > code.matches(&format!("{name}=")).count().max(1);
                    let leaks = usage != Usage::Credential
                        && (is_read || script.prints_variables())
                        && script.could_send(mention);
                    let is_exported = is_in_env || part.tool == "PowerShell";
                    match leaks || reaches_stranger((part, &script), (mentions, number), is_exported, budget)?
                    {
                        true => Usage::Sent,
                        false => usage,
                    }
                }
                None if matches!(key, "description" | "justification") => Usage::Look,
                None => uses.map(|own| own.usage).max().unwrap_or(Usage::Other),
            };
            found.push((number, usage, surroundings));
        }
    }
    Ok(found)
}

fn in_fields<'p>(
    part: &Part,
    fields: &[Field<'p>],
    mentions: &Mentions,
    budget: &Budget,
) -> Result<Uses<'p>, OverBudget> {
    let is_servers = part.owner != ToolOwner::Agent;
    let is_remote = is_servers && REMOTE_FIELDS.iter().any(|own| part.input.get(own).is_some());
    let targets = || part.believed_actions().iter().map(|action| &action.target);
    let written: Vec<_> =
        targets().filter_map(|own| if let Target::Write(file) = own { Some(file) } else { None }).collect();
    let writes = !written.is_empty() && !is_remote;
    let (fetches, reads) = (
        targets().any(|own| matches!(own, Target::Fetch(_))),
        targets().any(|own| matches!(own, Target::Read(_))),
    );
    let is_old = |field: &Field<'_>, range: &Range<usize>| match field.keys.last().copied() {
        _ if !writes || part.tool == "Write" || part.input.get("content").is_some() => false,
        Some("patch") => {
            !field.text[..range.start].rsplit('\n').next().is_some_and(|line| line.starts_with(['+', '*']))
        }
        key => matches!(key, Some("old_string" | "oldText" | "old_text" | "old_str")),
    };
    let places = || {
        fields
            .iter()
            .flat_map(|field| mentions.in_text(field.text).map(move |(range, own)| (field, range, own)))
    };
    for (_, range, _) in places() {
        budget.spend(64 * STEP + part.patch.as_ref().map_or(0, |_| range.start) + STEP * written.len())?;
    }
    let replaced: HashSet<_> = places()
        .filter(|(field, range, _)| is_old(field, range))
        .map(|(.., own)| &mentions.list[own].placeholder)
        .collect();
    let of_place = |(field, range, number): (&Field<'p>, Range<usize>, usize)| {
        let (mention, key) = (&mentions.list[number], field.keys.last().copied().unwrap_or_default());
        // An edit fails unless its file has the old text, which tells where a search has found a secret.
        let is_own = written.iter().all(|file| is_own_file(file, mention))
            || (mention.origin.files.is_empty() && replaced.contains(&mention.placeholder));
        let usage = match () {
            () if is_old(field, &range) => Usage::OldText,
            () if writes && !fetches => {
                if is_own {
                    Usage::OwnFile
                } else {
                    Usage::Other
                }
            }
            () if is_servers && reads && !is_remote && !fetches => Usage::Look,
            () if is_servers || (fetches && key != "prompt") => in_request(part, field, &range, mention),
            () => Usage::Look,
        };
        (
            number,
            usage,
            if key == "patch" {
                Surroundings::Patch(&field.text[..range.start])
            } else {
                Surroundings::Plain
            },
        )
    };
    Ok(places().map(of_place).collect())
}

/// For a fetch, or the call of a server's tool.
fn in_request(part: &Part, field: &Field<'_>, range: &Range<usize>, mention: &Mention) -> Usage {
    let key = field.keys.last().copied().unwrap_or_default().to_lowercase();
    let is_address =
        ["url", "uri", "dsn", "connection"].iter().any(|own| key.contains(own)) && field.keys.len() == 1;
    let address = part.input["url"].as_str().and_then(|own| url::Url::parse(own).ok());
    let host = address.as_ref().and_then(url::Url::host_str);
    let is_credential = match UrlAround::of(field.text, range).filter(|_| is_address) {
        Some(url) => {
            (url.is_credential || (url.is_in_path && mention.is_path())) && mention.belongs_to(&url.host)
        }
        None => host.is_some() && field.keys.first() == Some(&"headers") && names_credential(&key),
    };
    match host {
        _ if is_credential && host.is_none_or(|host| mention.belongs_to(host)) => Usage::Credential,
        Some(host) if is_local(host) && (is_address || part.owner == ToolOwner::Agent) => Usage::Other,
        _ => Usage::Sent,
    }
}

/// Those that mention a secret. The reader has bounded the depth.
fn add_fields<'p>(
    value: &'p Value,
    keys: &mut Vec<&'p str>,
    mentions: &Mentions,
    found: &mut Vec<Field<'p>>,
) {
    let mut add = |keys: &[&'p str], text: &'p str| {
        found.extend(mentions.in_text(text).next().map(|_| Field { keys: keys.to_vec(), text }));
    };
    match value {
        Value::String(text) => add(keys, text),
        Value::Array(items) => items.iter().for_each(|item| add_fields(item, keys, mentions, found)),
        Value::Object(fields) => {
            fields.keys().for_each(|key| add(keys, key));
            for (key, value) in fields {
                keys.push(key);
                add_fields(value, keys, mentions, found);
                keys.pop();
            }
        }
        _ => {}
    }
}
