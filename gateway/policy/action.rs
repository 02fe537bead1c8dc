//! The one vocabulary in which rules, hooks and grants see every agent's calls.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::assessment::{Assessment, Rated};
use super::budget::{Budget, OverBudget, STEP};
use super::hashing::digest;
use super::path::{Extent, FilePath};
use super::programs::{self, Arguments};
use super::secret_use::SecretUse;
use super::traffic::{Destination, Traffic};
use super::word;

/// A call, or one of the several things that a call holds, such as one file of a patch.
#[derive(Clone, Debug)]
pub struct Part {
    /// The tool under Claude Code's name for it.
    pub tool: String,
    /// Further names that a rule may know the tool by, the agent's own among them.
    pub aliases: Vec<String>,
    /// The input under Claude Code's field names.
    pub input: Value,
    pub actions: Vec<Action>,
    /// A program works out some of the input as it runs. The actions do not depend on that.
    pub is_partial: bool,
    /// Its first action is the call itself, and the others are what tools of its name do.
    pub is_guessed: bool,
    /// Only the look of its fields suggests those others, so nothing may be more lenient for them.
    pub is_guessed_from_fields: bool,
    /// No profile describes the tool, and it is neither a server's nor known to be harmless.
    pub is_unexplained: bool,
    /// For one file of a patch, its lines there.
    pub patch: Option<String>,
    /// For input to an open process, what its line holds already.
    pub typed_before: String,
    pub owner: ToolOwner,
    /// The engine adds what it does with secrets.
    pub secrets: Vec<SecretUse>,
}

/// Who runs a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolOwner {
    Agent,
    /// An MCP server.
    Server,
    /// The agent has no profile, and the name does not tell.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Action {
    pub target: Target,
    /// Worked out from a command's arguments. It can make a verdict stricter, and needs no allow.
    pub inferred: bool,
    /// Why the action's effect cannot be told.
    pub unreadable: Option<String>,
    /// The shell pipeline that the action is part of.
    pub pipeline: Option<Arc<Pipeline>>,
    /// The command that names a file.
    pub origin: Option<Arc<Command>>,
    /// The commands of each stage, if there are several, and this action's stage.
    pub stage: Option<(Arc<Stages>, usize)>,
    /// The same for the pipelines that hold that one, from the nearest outwards.
    pub outer_stages: Vec<(Arc<Stages>, usize)>,
    /// Where it stands, if it is in a file that the model has written and that the call runs.
    pub found_in: Option<Location>,
    /// Where its command's output ends up, if not with the model: a file, or `$(kill)` for a word of `kill`.
    pub output: Option<Arc<str>>,
    /// A word of its command, or its folder, starts with an unknown value that may be empty.
    pub is_unchecked: bool,
    /// It is in a loop that changes the folder, so a later pass may do it elsewhere.
    pub is_in_moving_loop: bool,
    /// `None` if it reaches no other machine, and neither copies a file nor runs one.
    pub traffic: Option<Box<Traffic>>,
    /// The engine adds it, for an action that has destinations and for the call of a server's tool.
    pub assessment: Option<Arc<Assessment>>,
    /// One of its destinations is the gateway itself. The engine sets it.
    pub reaches_gateway: bool,
}

#[derive(Clone, Debug)]
pub struct Location {
    pub file: Arc<str>,
    /// From 1. `None` if only a part of the file is known.
    pub line: Option<usize>,
}

pub type Stages = [Vec<Arc<Command>>];

#[derive(Clone, Debug)]
pub enum Target {
    Execute(Arc<Command>),
    Read(FilePath),
    Write(FilePath),
    /// A host, in lower case.
    Fetch(String),
    /// A sub-agent's type.
    Delegate(String),
    Call {
        input_digest: String,
    },
}

/// A simple command, with quoting removed and known values filled in.
#[derive(Clone, Debug, Default)]
pub struct Command {
    pub words: Vec<String>,
    /// The words as the script spells them.
    pub source: String,
    /// `NAME=value`, for those that can change what runs.
    pub assignments: Vec<String>,
    pub directory: Option<Arc<str>>,
    /// Where else it may run, after a `cd` that may have been skipped.
    pub other_directories: Vec<Option<Arc<str>>>,
    /// Where it would run if a `cd` before it has failed. Only exceptions go by these.
    pub fallback_directories: Vec<Option<Arc<str>>>,
    /// Its standard input, where the script tells.
    pub input: Option<Arc<str>>,
    /// The programs whose output it runs as code.
    pub code_from: Vec<String>,
    /// The command that runs it, such as `sudo`.
    pub wrapper: Option<Arc<Command>>,
}

#[derive(Debug)]
pub struct Pipeline {
    /// Everything that a grant for it has to repeat: words, assignments, redirects and input.
    pub text: String,
    pub directory: Option<Arc<str>>,
}

/// What a remembered answer covers, within one session.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub tool: String,
    pub action: String,
    pub path: String,
}

/// A longer pipeline is remembered by its start and its digest.
const MAX_SCOPE_CHARS: usize = 400;
/// For all that follows from a scope: looking for its grant, masking it and storing it with a question.
const SCOPE_WORK: usize = 100 * STEP;
/// Looking an option up in its program's table.
const OPTION_WORK: usize = 10 * STEP;

impl Action {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            inferred: false,
            unreadable: None,
            pipeline: None,
            origin: None,
            stage: None,
            outer_stages: Vec::new(),
            found_in: None,
            output: None,
            is_unchecked: false,
            is_in_moving_loop: false,
            traffic: None,
            assessment: None,
            reaches_gateway: false,
        }
    }

    pub fn unreadable(target: Target, why: impl Into<String>) -> Self {
        Self { unreadable: Some(why.into()), ..Self::new(target) }
    }

    /// The command that this is, or that names this file.
    pub fn command(&self) -> Option<&Arc<Command>> {
        if let Target::Execute(command) = &self.target { Some(command) } else { self.origin.as_ref() }
    }

    pub fn destinations(&self) -> &[Destination] {
        self.traffic.as_ref().map_or(&[], |traffic| &traffic.destinations)
    }

    pub fn file(&self) -> Option<&FilePath> {
        if let Target::Read(path) | Target::Write(path) = &self.target { Some(path) } else { None }
    }

    /// What becomes of the contents of the file that it names.
    pub fn change(&self, part: &Part) -> &'static str {
        match &self.target {
            Target::Write(path) if path.extent == Extent::Deleted => "delete",
            Target::Write(path) if path.is_replaced || part.tool == "Write" => "replace",
            Target::Write(_) => "edit",
            _ => "none",
        }
    }

    pub fn file_mut(&mut self) -> Option<&mut FilePath> {
        if let Target::Read(path) | Target::Write(path) = &mut self.target { Some(path) } else { None }
    }

    pub fn kind(&self) -> &'static str {
        match self.target {
            Target::Execute(_) => "execute",
            Target::Read(_) => "read",
            Target::Write(_) => "write",
            Target::Fetch(_) => "fetch",
            Target::Delegate(_) => "delegate",
            Target::Call { .. } => "call",
        }
    }

    /// The length of what it is about: a command's words, a file's names or a host.
    pub fn text_bytes(&self) -> usize {
        match &self.target {
            Target::Execute(command) => command.text_bytes(),
            Target::Read(path) | Target::Write(path) => path.names().map(str::len).sum(),
            Target::Fetch(name) | Target::Delegate(name) => name.len(),
            Target::Call { .. } => 0,
        }
    }

    /// The action for a log, a hook or a person.
    pub fn describe(&self, part: &Part) -> Scope {
        let (tool, path) = match &self.target {
            Target::Execute(command) => ("Bash", word::shown(&command.line())),
            Target::Read(path) => ("Read", path.to_string()),
            Target::Write(path) => ("Edit", path.to_string()),
            Target::Fetch(host) => ("WebFetch", host.clone()),
            Target::Delegate(kind) => ("Agent", kind.clone()),
            Target::Call { .. } => (part.tool.as_str(), String::new()),
        };
        Scope { tool: tool.to_owned(), action: self.kind().to_owned(), path }
    }

    /// What a grant for this action would cover. Nothing unreadable or computed is remembered.
    fn scope(&self, part: &Part) -> Option<Scope> {
        match (&self.pipeline, &self.target) {
            _ if self.unreadable.is_some() => None,
            (Some(pipeline), _) => pipeline.scope(),
            (None, Target::Call { .. }) if part.is_partial => None,
            (None, Target::Call { input_digest }) => {
                Some(Scope { path: input_digest.clone(), ..self.describe(part) })
            }
            (None, _) => Some(self.describe(part)),
        }
    }
}

impl Scope {
    /// For anything that goes there. `None` if the place is computed.
    pub(super) fn of_destination(Rated { name, purpose, .. }: &Rated) -> Option<Self> {
        let (tool, action) = ("Destination".to_owned(), purpose.name().to_owned());
        (!name.contains('…')).then(|| Self { tool, action, path: name.clone() })
    }

    /// What a grant covers, in words that lead up to its subject.
    pub fn coverage(&self) -> &'static str {
        match self.action.as_str() {
            "send" => "Sending anything to",
            "install" => "Installing and running any code from",
            "publish" => "Making anything public with",
            "execute" => "Running exactly",
            "read" => "Reading",
            "write" => "Any change to",
            "fetch" => "Fetching anything from",
            "delegate" => "Starting any sub-agent of the type",
            _ => "This same input to",
        }
    }

    pub fn subject(&self) -> &str {
        if self.action == "call" { &self.tool } else { &self.path }
    }
}

impl Pipeline {
    fn scope(&self) -> Option<Scope> {
        let directory = self.directory.as_deref().unwrap_or("an unknown folder");
        if word::is_computed(&self.text) || word::is_computed(directory) {
            return None;
        }
        let mut text = word::shown(&self.text);
        if let Some((cut, _)) = text.char_indices().nth(MAX_SCOPE_CHARS) {
            text = format!("{}… (sha256 {})", &text[..cut], digest(&text));
        }
        Some(Scope {
            tool: "Bash".to_owned(),
            action: "execute".to_owned(),
            path: format!("{text} (in {directory})"),
        })
    }
}

impl Part {
    pub fn new(tool: &str, input: Value, actions: Vec<Action>) -> Self {
        Self {
            tool: tool.to_owned(),
            aliases: Vec::new(),
            input,
            actions,
            is_partial: false,
            is_guessed: false,
            is_guessed_from_fields: false,
            is_unexplained: false,
            patch: None,
            typed_before: String::new(),
            owner: ToolOwner::Agent,
            secrets: Vec::new(),
        }
    }

    /// Its actions without those that only its fields suggest.
    pub fn believed_actions(&self) -> &[Action] {
        if self.is_guessed_from_fields { &self.actions[..1] } else { &self.actions }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.tool).chain(&self.aliases).map(String::as_str)
    }

    /// What grants would have to cover for these of its actions. No grant covers a `None`.
    pub fn scopes<'a>(
        &self,
        actions: impl IntoIterator<Item = &'a Action>,
        budget: &Budget,
    ) -> Result<Vec<Option<Scope>>, OverBudget> {
        let (mut scopes, mut pipelines) = (Vec::new(), HashSet::new());
        let mut has_call = false;
        for action in actions {
            // The answer is about the call, and so is its grant. But a written file may change between equal calls.
            let is_call = self.is_guessed && action.found_in.is_none();
            if is_call && std::mem::replace(&mut has_call, true) {
                continue;
            }
            let action = if is_call { &self.actions[0] } else { action };
            let bytes = match action.pipeline.as_ref().filter(|_| action.unreadable.is_none()) {
                // All its actions have one scope.
                Some(pipeline) if !pipelines.insert(Arc::as_ptr(pipeline)) => continue,
                Some(pipeline) => pipeline.text.len() + pipeline.directory.as_deref().map_or(0, str::len),
                None => action.text_bytes() + self.tool.len(),
            };
            budget.spend(SCOPE_WORK + 32 * bytes)?;
            budget.keep(8 * STEP + bytes)?;
            scopes.push(action.scope(self));
        }
        Ok(scopes)
    }
}

impl Command {
    /// The program's name without its folder, in lower case.
    pub fn program(&self) -> String {
        programs::name_of(self.words.first().map_or("", String::as_str))
    }

    pub(super) fn arguments(&self) -> Arguments<'_> {
        Arguments::new(&self.program(), self.words.get(1..).unwrap_or_default())
    }

    pub(super) fn is_dry_run(&self) -> bool {
        programs::is_dry_run(&self.program(), self.words.get(1..).unwrap_or_default())
    }

    /// The work of telling its options from its operands. Each of a word's grouped letters is an option.
    pub(super) fn arguments_work(&self) -> usize {
        let options = |word: &str| match word.strip_prefix('-') {
            None => 0,
            Some(long) if long.starts_with('-') => 1,
            Some(letters) if letters.is_ascii() => letters.len().min(128),
            Some(letters) => letters.len() / 2,
        };
        self.words.iter().map(|word| STEP + 4 * word.len() + OPTION_WORK * options(word)).sum()
    }

    /// The length of its words and assignments, with some for each of them.
    pub(super) fn text_bytes(&self) -> usize {
        self.words.iter().chain(&self.assignments).map(|word| word.len() + 8).sum()
    }

    /// The commands that run it, from the nearest outwards.
    pub(super) fn wrappers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.wrapper.as_deref(), |wrapper| wrapper.wrapper.as_deref())
    }

    fn line(&self) -> String {
        if self.words.is_empty() { self.assignments.join(" ") } else { self.words.join(" ") }
    }
}
