//! What the commands of a script do with the secrets in their words and their input.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::looks::names_credential;
use super::mentions::{Mention, Mentions};
use super::table::TABLE;
use super::urls::UrlAround;
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::FilePath;
use crate::policy::secret_use::Usage;
use crate::policy::traffic::{Destination, Kind, Purpose};

/// How far before a secret in code the name of its header is looked for.
const HEADER_BYTES: usize = 48;

/// One secret in one command.
pub(super) struct CommandUse {
    pub mention: usize,
    pub usage: Usage,
    /// It is only an argument of a program that stays on the machine.
    pub is_argument: bool,
}

/// A part's commands, by their addresses.
pub(super) struct Script<'p> {
    part: &'p Part,
    reaches: HashMap<*const Command, Reach<'p>>,
    /// By the addresses of their pipelines, and of the commands whose code writes them.
    writes: HashMap<usize, Vec<&'p FilePath>>,
    pub has_commit: bool,
    /// The files that a command reads which reaches another machine.
    uploads: HashSet<&'p str>,
}

/// The other machines that a command talks to.
#[derive(Default)]
struct Reach<'p> {
    /// Empty for a destination without a host.
    hosts: Vec<&'p str>,
    sends: bool,
}

impl<'p> Script<'p> {
    pub fn of(part: &'p Part, budget: &Budget) -> Result<Self, OverBudget> {
        let (mut reaches, mut writes) = (HashMap::<_, Reach<'_>>::new(), HashMap::<_, Vec<_>>::new());
        let mut has_commit = false;
        for action in &part.actions {
            budget.keep(4 * STEP * (1 + action.destinations().len()))?;
            budget.spend(4 * action.text_bytes())?;
            match &action.target {
                Target::Write(file) if !file.text().starts_with("/dev/") => {
                    // What inline code writes has a pipeline of its own.
                    let runner = action.origin.as_ref();
                    for address in
                        runner.map(|own| Arc::as_ptr(own).addr()).into_iter().chain([pipeline_of(action)])
                    {
                        writes.entry(address).or_default().push(file);
                    }
                }
                Target::Execute(command) => has_commit |= commits(command),
                _ => {}
            }
            let Some(command) = action.command().map(Arc::as_ptr) else { continue };
            for destination in action.destinations().iter().filter(|own| !own.is_local()) {
                let reach = reaches.entry(command).or_default();
                reach.hosts.push(destination.host());
                reach.sends |= destination.purpose >= Purpose::Send;
            }
            if let Target::Fetch(host) = &action.target
                && !is_local(host)
            {
                reaches.entry(command).or_default().hosts.push(host);
            }
        }
        let is_upload =
            |action: &&Action| action.command().is_some_and(|own| reaches.contains_key(&Arc::as_ptr(own)));
        let uploads =
            part.actions.iter().filter(is_upload).filter_map(Action::file).map(FilePath::text).collect();
        Ok(Self { part, reaches, writes, has_commit, uploads })
    }

    pub fn uses(&self, mentions: &Mentions, budget: &Budget) -> Result<Vec<CommandUse>, OverBudget> {
        let (mut found, mut passed_on) = (Vec::new(), HashSet::new());
        // A wrapper comes before the commands that it runs.
        for action in self.part.actions.iter().rev() {
            let Target::Execute(command) = &action.target else { continue };
            let input = command.input.as_deref().map(|text| (None, text));
            let words = command.words.iter().enumerate().map(|(at, word)| (Some(at), word.as_str()));
            for (word, text) in words.chain(input) {
                budget.spend(STEP + text.len())?;
                for (range, mention) in mentions.in_text(text) {
                    budget.spend(64 * STEP + 4 * (command.words.len() + self.part.actions.len()) * STEP)?;
                    let address = Arc::as_ptr(command);
                    if passed_on.contains(&(mention, address)) && !self.reaches.contains_key(&address) {
                        continue;
                    }
                    passed_on.extend(command.wrappers().map(|own| (mention, std::ptr::from_ref(own))));
                    let own = &mentions.list[mention];
                    let is_credential = word.is_some_and(|at| self.is_credential(command, at, &range, own))
                        || (word.is_none() && self.logs_in(command, own));
                    let usage = self.usage(action, command, own, is_credential);
                    found.push(CommandUse {
                        mention,
                        usage: usage.unwrap_or(Usage::Other),
                        is_argument: usage.is_none(),
                    });
                }
            }
        }
        Ok(found)
    }

    /// Whether it sends anything to another machine, also to one that only the user's settings name.
    pub fn sends(&self, command: &Arc<Command>) -> bool {
        self.reaches.get(&Arc::as_ptr(command)).is_some_and(|reach| reach.sends)
    }

    pub fn sends_anything(&self) -> bool {
        self.reaches.values().any(|reach| reach.sends)
    }

    pub fn hosts_of(&self, command: &Arc<Command>) -> &[&'p str] {
        self.reaches.get(&Arc::as_ptr(command)).map_or(&[], |reach| &reach.hosts)
    }

    /// Whether some command could take a variable's value to a host that should not have it.
    pub fn could_send(&self, mention: &Mention) -> bool {
        let is_foreign = |reach: &Reach<'_>| {
            reach.hosts.iter().any(|host| !host.is_empty() && (reach.sends || !mention.belongs_to(host)))
        };
        self.reaches.values().any(is_foreign)
    }

    /// Whether it has a command that prints all variables.
    pub fn prints_variables(&self) -> bool {
        let mut commands = self.part.actions.iter().filter_map(Action::command);
        commands.any(|own| {
            matches!(own.program().as_str(), "env" | "printenv" | "set")
                && own.words[1..].iter().all(|word| word.contains('='))
        })
    }

    /// `None` for a mere argument.
    fn usage(
        &self,
        action: &Action,
        command: &Arc<Command>,
        mention: &Mention,
        is_credential: bool,
    ) -> Option<Usage> {
        let leaves = |own: &Arc<Command>| self.reaches.contains_key(&Arc::as_ptr(own)) || commits(own);
        let later = action.stage.iter().flat_map(|(stages, own)| stages[own + 1..].iter().flatten());
        let is_substituted = action.output.as_deref().is_some_and(|output| output.starts_with("$("));
        let is_remote = command.wrappers().any(|own| self.reaches.contains_key(&std::ptr::from_ref(own)));
        let is_search = is_one_of(command, &TABLE.searchers);
        let addresses = [pipeline_of(action), Arc::as_ptr(command).addr()];
        let written: Vec<_> = addresses.iter().filter_map(|own| self.writes.get(own)).flatten().collect();
        let foreign = || written.iter().filter(|file| !is_own_file(file, mention));
        if is_credential && !commits(command) && (leaves(command) || written.is_empty()) {
            return Some(Usage::Credential);
        }
        if leaves(command) || is_remote {
            return Some(Usage::Sent);
        }
        if let Some(next) = later.clone().find(|own| leaves(own)) {
            return Some(if self.logs_in(next, mention) { Usage::Credential } else { Usage::Sent });
        }
        if (is_substituted && !is_search && (self.has_commit || !self.reaches.is_empty()))
            || written.iter().any(|file| self.uploads.contains(file.text()))
            || (self.has_commit && foreign().next().is_some())
        {
            return Some(Usage::Sent);
        }
        match written[..] {
            [] => is_search.then_some(Usage::Look),
            _ if foreign().next().is_none() => Some(Usage::OwnFile),
            _ => Some(Usage::Other),
        }
    }

    /// Whether all the hosts that it talks to may have the secret. `None` if none is known.
    fn is_for_issuer(&self, command: &Arc<Command>, mention: &Mention) -> Option<bool> {
        self.reaches
            .get(&Arc::as_ptr(command))
            .map(|reach| reach.hosts.iter().all(|host| mention.belongs_to(host)))
    }

    fn logs_in(&self, command: &Arc<Command>, mention: &Mention) -> bool {
        command.words.iter().any(|word| TABLE.credential_input_options.has(word))
            && self.is_for_issuer(command, mention) == Some(true)
    }

    /// For a secret at `range` of the word at `at`.
    fn is_credential(
        &self,
        command: &Arc<Command>,
        at: usize,
        range: &Range<usize>,
        mention: &Mention,
    ) -> bool {
        let (word, program, for_issuer) =
            (&command.words[at], command.program(), self.is_for_issuer(command, mention));
        let before = &word[..range.start];
        // As in `--header=…` and `-p…`.
        let (option, before) = match before.split_once('=').filter(|_| before.starts_with("--")) {
            Some(attached) => attached,
            None if before.starts_with('-') && !before.starts_with("--") => {
                before.split_at_checked(2).unwrap_or(("", before))
            }
            None => (command.words[..at].last().map_or("", String::as_str), before),
        };
        // Of `-sH`, only the last letter takes a value.
        let short = option.chars().last().filter(|_| option.starts_with('-') && !option.starts_with("--"));
        let option = &short.map_or_else(|| option.to_owned(), |letter| format!("-{letter}"));
        let is_url =
            before.split_once("://").is_some_and(|(scheme, _)| !scheme.contains([' ', '=', '"', '\'', '(']));
        // For `curl`, these take no value.
        let is_flag = is_url && program == "curl" && matches!(option.as_str(), "-f" | "-m");
        let is_content = TABLE.content_options.has(option) && !is_flag;
        if for_issuer == Some(false) || is_content || matches!(program.as_str(), "echo" | "printf") {
            return false;
        }
        let is_header = before
            .split_once(':')
            .is_some_and(|(name, _)| !name.contains([' ', '=']) && names_credential(name));
        // A forge's own program has its login, and all its other words are content.
        if matches!(program.as_str(), "gh" | "glab") {
            return for_issuer.is_some() && is_header && TABLE.header_options.has(option);
        }
        let only_reads = self.reaches.get(&Arc::as_ptr(command)).is_some_and(|reach| !reach.sends);
        if let Some(url) = UrlAround::of(word, range).filter(|_| is_url || only_reads) {
            return (url.is_credential || (url.is_in_path && mention.is_path()))
                && mention.belongs_to(&url.host);
        }
        let names_host =
            || command.words.iter().any(|own| mention.belongs_to(own.strip_prefix("--host=").unwrap_or(own)));
        let near =
            before[before.floor_char_boundary(before.len().saturating_sub(HEADER_BYTES))..].to_lowercase();
        (for_issuer.is_some() || names_host())
            && (TABLE.credential_options.has(option)
                || (is_header
                    && (TABLE.header_options.has(option)
                        || matches!(program.as_str(), "http" | "https" | "xh")))
                || (only_reads
                    && ["authorization", "api-key", "private-token"].iter().any(|name| near.contains(name))))
    }
}

pub(super) fn is_own_file(file: &FilePath, mention: &Mention) -> bool {
    mention.origin.files.iter().any(|own| own == file.text())
}

pub(super) fn is_local(host: &str) -> bool {
    Destination::new(Kind::Host, host, Purpose::Read).is_local()
}

pub(super) fn commits(command: &Command) -> bool {
    is_one_of(command, &TABLE.committers)
}

pub(super) fn is_one_of(command: &Command, names: &super::table::Names) -> bool {
    let program = command.program();
    let subcommand =
        (program == "git").then(|| command.arguments().operands.first().map(|own| own.text)).flatten();
    names.has_pair(&program, subcommand.unwrap_or_default())
}

fn pipeline_of(action: &Action) -> usize {
    action.pipeline.as_ref().map_or(0, |own| Arc::as_ptr(own).addr())
}
