//! Rule patterns, in Claude Code's syntax: `Tool` or `Tool(specifier)`.

mod aim;
mod command;
mod error;
mod file;
mod filter;
mod index;
mod lint;
mod name;
mod pipeline;
mod powershell;
mod reading;
mod segments;
mod spelling;
mod subject;

use std::sync::Arc;

use serde_json::{Value, json};

use super::action::{Action, Command, Part, Target};
use super::budget::STEP;
use super::path::{Extent, Place};
use super::roots::{Roots, Start};
use super::wildcard::wildcard_matches;
use super::{Effect, word};
use command::CommandPattern;
use error::PatternError;
use file::{FilePattern, Origin};
use name::{host_matches, read_domain, tool_matches};
use pipeline::PipelinePattern;

pub use file::Anchor;
pub use filter::{Filter, Test};
pub(super) use index::Index;
pub use lint::Warning;
pub use pipeline::Chain;
pub use reading::Reading;
pub use subject::Subject;

/// Tools that are no action of their own, and the field that their specifier is held against.
const MAIN_FIELDS: [(&str, &str); 4] =
    [("skill", "skill"), ("slashcommand", "command"), ("powershell", "command"), ("websearch", "query")];

#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    kind: Kind,
    /// What `Tool(field:value)` may mean as well.
    parameter: Option<Parameter>,
    /// What a command with a bar in it may mean as well.
    pipeline: Option<PipelinePattern>,
    /// What has to hold as well, for another agent's rule. `text` then does not parse to this pattern.
    filter: Option<Arc<Filter>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileAccess {
    Read,
    Edit,
}

#[derive(Clone, Debug)]
enum Kind {
    Execute(Option<CommandPattern>),
    Read(Option<FilePattern>),
    Write(Option<FilePattern>),
    Delete(FilePattern),
    Fetch(Option<String>),
    Delegate(Option<String>),
    /// A tool's name in lower case, with wildcards.
    Tool(String),
    Field(Parameter),
}

#[derive(Clone, Debug)]
struct Parameter {
    tool: String,
    field: String,
    value: String,
}

impl Pattern {
    /// `slash` is where a path that starts with one slash starts.
    pub fn parse(text: &str, slash: &Anchor) -> Result<Self, PatternError> {
        let text = text.trim();
        let (tool, specifier) = match text.split_once('(') {
            Some((tool, rest)) => {
                (tool.trim(), Some(rest.strip_suffix(')').ok_or(PatternError::Unclosed)?.trim()))
            }
            None => (text, None),
        };
        if tool.is_empty() || tool.contains([' ', ')']) {
            return Err(PatternError::NotAName(text.to_owned()));
        }
        if specifier == Some("") {
            return Err(PatternError::Empty(tool.to_owned()));
        }
        let (name, specifier) = (tool.to_lowercase(), specifier.filter(|specifier| *specifier != "*"));
        let file = || specifier.map(|path| FilePattern::new(path, slash)).transpose();
        let mut parameter = specifier.and_then(|specifier| Parameter::new(&name, specifier));
        let kind = match (name.as_str(), specifier) {
            ("bash", _) => Kind::Execute(specifier.map(CommandPattern::new)),
            ("read", _) | ("glob" | "grep", Some(_)) => Kind::Read(file()?.map(FilePattern::for_reading)),
            ("edit" | "write" | "multiedit", _) | ("notebookedit", Some(_)) => Kind::Write(file()?),
            ("delete", Some(path)) => Kind::Delete(FilePattern::new(path, slash)?),
            ("webfetch", _) => Kind::Fetch(specifier.map(read_domain).transpose()?),
            ("agent" | "task", _) => Kind::Delegate(specifier.map(str::to_lowercase)),
            (_, Some(value)) => Kind::Field(match MAIN_FIELDS.iter().find(|(own, _)| *own == name) {
                Some((_, field)) => {
                    Parameter { tool: name, field: (*field).to_owned(), value: value.to_owned() }
                }
                None => parameter.take().ok_or_else(|| PatternError::NoSpecifier(tool.to_owned()))?,
            }),
            (_, None)
                if name.starts_with("mcp__") && name.matches("__").count() == 1 && !name.ends_with('*') =>
            {
                Kind::Tool(format!("{name}__*"))
            }
            (_, None) => Kind::Tool(name),
        };
        // In `Bash(timeout:*)` the colon starts a wildcard.
        let parameter =
            parameter.filter(|parameter| !parameter.value.ends_with(":*") && parameter.value != "*");
        Ok(Self {
            text: text.to_owned(),
            parameter: parameter.filter(|_| !matches!(kind, Kind::Fetch(_))),
            pipeline: specifier.filter(|_| matches!(kind, Kind::Execute(_))).and_then(PipelinePattern::new),
            filter: None,
            kind,
        })
    }

    /// `text` is what people are shown for it.
    pub fn narrowed(self, text: String, filter: Filter) -> Self {
        Self { text, filter: Some(Arc::new(filter)), ..self }
    }

    /// The answer means nothing once the subject's budget has run out.
    pub fn matches(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        if !subject.pay_for_pattern() {
            return false;
        }
        let Subject { part, action, .. } = subject;
        let by_kind = match (&self.kind, &action.target) {
            (Kind::Execute(pattern), Target::Execute(_)) => pattern
                .as_ref()
                .is_none_or(|pattern| subject.command().is_some_and(|own| pattern.matches(own, reading))),
            (Kind::Read(_) | Kind::Write(_) | Kind::Delete(_), _) => {
                self.matches_file(Start::Project, subject, reading)
            }
            (Kind::Fetch(pattern), Target::Fetch(host)) => {
                pattern.as_ref().is_none_or(|pattern| host_matches(pattern, host))
            }
            (Kind::Delegate(pattern), Target::Delegate(kind)) => {
                pattern.as_ref().is_none_or(|pattern| wildcard_matches(pattern, &kind.to_lowercase()))
            }
            (Kind::Tool(pattern), _) => part.names().any(|name| tool_matches(pattern, name)),
            (Kind::Field(parameter), _) if parameter.tool == "powershell" => {
                parameter.matches_powershell(subject, reading)
            }
            (Kind::Field(parameter), _) => parameter.matches(subject, reading),
            _ => false,
        };
        let is_match = by_kind
            || self.pipeline.as_ref().is_some_and(|own| own.matches(subject, reading))
            || (reading == Reading::Any
                && self.parameter.as_ref().is_some_and(|own| own.matches(subject, reading)));
        is_match && self.filter.as_ref().is_none_or(|own| own.holds(subject, reading))
    }

    /// The same, with the folders of `start` for the project. Only a path that starts at the project has others.
    pub fn matches_from(&self, start: Start, subject: &Subject<'_>, reading: Reading) -> bool {
        if start == Start::Project {
            return self.matches(subject, reading);
        }
        let roots = subject.roots.at(start, subject.place.root.as_deref());
        self.file().is_some_and(|file| file.anchor.moves_to(start, subject.place))
            && roots.clone().next().is_some()
            && subject.pay_for_roots(roots)
            && self.matches_file(start, subject, reading)
    }

    fn matches_file(&self, start: Start, subject: &Subject<'_>, reading: Reading) -> bool {
        let origin = Origin { place: subject.place, roots: subject.roots, start };
        match (&self.kind, &subject.action.target) {
            (Kind::Read(pattern), Target::Read(path)) | (Kind::Write(pattern), Target::Write(path)) => {
                pattern.as_ref().is_none_or(|pattern| pattern.matches(path, origin, reading))
            }
            (Kind::Delete(pattern), Target::Write(path)) => {
                path.extent == Extent::Deleted && pattern.is_deleted_with(path, origin, reading)
            }
            _ => false,
        }
    }

    /// Whether it is a `Read` of some names in every folder, such as `Read(*.pem)`.
    pub fn is_wide_read(&self) -> bool {
        self.file().is_some_and(FilePattern::is_wide)
    }

    /// Whether a file or a folder of this name is one of those, in any letter case.
    pub fn has_wide_name(&self, name: &str) -> bool {
        self.file().is_some_and(|file| file.has_wide_name(name))
    }

    /// Whether the pattern might match an unreadable action, if that could be read.
    pub fn could_match(&self, target: &Target) -> bool {
        match (&self.kind, target) {
            (Kind::Execute(_) | Kind::Read(_) | Kind::Write(_) | Kind::Delete(_), Target::Execute(_)) => true,
            (Kind::Read(_), Target::Read(_)) | (Kind::Write(_) | Kind::Delete(_), Target::Write(_)) => true,
            (Kind::Fetch(_), Target::Fetch(_) | Target::Execute(_)) => true,
            (Kind::Delegate(_), Target::Delegate(_)) => true,
            // A program that calls tools could call any.
            (_, Target::Call { .. }) => true,
            _ => false,
        }
    }

    /// The program, if the pattern tells its subcommands apart.
    pub fn program_with_subcommand(&self) -> Option<&str> {
        if let Kind::Execute(Some(pattern)) = &self.kind { pattern.program_with_subcommand() } else { None }
    }

    /// Where the pattern starts, and the folders or the file that it names literally from there.
    pub fn literal_path(&self) -> Option<(&Anchor, String)> {
        self.file().map(FilePattern::literal_path)
    }

    pub fn file_access(&self) -> Option<FileAccess> {
        match self.kind {
            _ if self.filter.is_some() => None,
            Kind::Read(_) => Some(FileAccess::Read),
            Kind::Write(_) => Some(FileAccess::Edit),
            _ => None,
        }
    }

    /// Whether it goes by the tool that makes a call, whatever the call does.
    pub fn names_tool(&self) -> bool {
        matches!(self.kind, Kind::Tool(_) | Kind::Field(_)) || self.filter.is_some()
    }

    /// Makes a path that starts at the project start at `anchor`.
    pub fn start_at(&mut self, anchor: &Anchor) {
        if let Kind::Read(Some(file)) | Kind::Write(Some(file)) | Kind::Delete(file) = &mut self.kind
            && file.anchor == Anchor::Project
        {
            file.anchor = anchor.clone();
        }
    }

    /// With this, its text parses to the same pattern.
    pub fn slash(&self) -> Anchor {
        self.file().map_or(Anchor::Project, |file| file.anchor.clone())
    }

    /// The folders that its path starts at. A pattern without a path is for every file.
    pub fn start_folders<'a>(&'a self, place: &'a Place, roots: &'a Roots) -> Vec<&'a str> {
        let Some(FilePattern { anchor, .. }) = self.file() else { return vec!["/"] };
        let others = roots.at(Start::Known, None).filter(|_| anchor.moves_to(Start::Known, place));
        anchor.folders(place, Reading::Any).into_iter().flatten().chain(others).collect()
    }

    /// The names before its first wildcard, and how many levels follow those, unless any number may.
    pub fn literal_start(&self) -> (String, Option<usize>) {
        self.file().map_or((String::new(), Some(0)), FilePattern::literal_start)
    }

    pub fn hidden_name(&self) -> Option<&str> {
        self.file()?.hidden_name()
    }

    /// Whether it may match some of what is below `folder`, and not the rest.
    pub fn goes_below(&self, folder: &str, place: &Place, roots: &Roots) -> bool {
        let starts = self.start_folders(place, roots);
        self.file().is_some_and(|file| starts.into_iter().any(|start| file.goes_below(start, folder)))
    }

    pub fn lint(&self, effect: Effect) -> Option<Warning> {
        match (&self.kind, self.literal_path()) {
            (_, Some((anchor, start))) => lint::lint_path(&self.text, anchor, &start),
            _ if let Some(pipeline) = &self.pipeline => {
                pipeline.stages().find_map(|stage| lint::lint_command(stage, effect))
            }
            (Kind::Execute(Some(pattern)), _) => lint::lint_command(pattern, effect),
            (Kind::Tool(name), _) => lint::lint_tool(name),
            _ => None,
        }
    }

    /// A call that stands for all that the pattern matches: what stops it, stops them all.
    pub fn sample(&self, place: &Place) -> Option<Part> {
        let open = |text: &str| text.replace('*', "…");
        let file =
            || place.file(&self.file().map_or_else(|| "/…/…".to_owned(), |pattern| pattern.sample(place)));
        let (tool, target) = match &self.kind {
            _ if self.pipeline.is_some() || self.filter.is_some() => return None,
            Kind::Execute(pattern) => {
                let text =
                    pattern.as_ref().map_or("* *", |pattern| pattern.open.as_ref().unwrap_or(&pattern.text));
                let words = open(text).split_whitespace().map(str::to_owned).collect();
                ("Bash".to_owned(), Target::Execute(Arc::new(Command { words, ..Command::default() })))
            }
            Kind::Read(_) => ("Read".to_owned(), Target::Read(file())),
            Kind::Write(_) => ("Edit".to_owned(), Target::Write(file())),
            Kind::Fetch(host) => ("WebFetch".to_owned(), Target::Fetch(open(host.as_deref().unwrap_or("*")))),
            Kind::Delegate(kind) => {
                ("Agent".to_owned(), Target::Delegate(open(kind.as_deref().unwrap_or("*"))))
            }
            Kind::Tool(name) => (open(name), Target::Call { input_digest: String::new() }),
            Kind::Delete(_) | Kind::Field(_) => return None,
        };
        Some(Part::new(&tool, json!({}), vec![Action::new(target)]))
    }

    fn file(&self) -> Option<&FilePattern> {
        match &self.kind {
            Kind::Read(pattern) | Kind::Write(pattern) => pattern.as_ref(),
            Kind::Delete(pattern) => Some(pattern),
            _ => None,
        }
    }
}

impl Parameter {
    fn new(tool: &str, specifier: &str) -> Option<Self> {
        let (field, value) = specifier.split_once(':')?;
        let is_name =
            !field.is_empty() && field.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        is_name.then(|| Self {
            tool: tool.to_owned(),
            field: field.to_owned(),
            value: value.trim().to_owned(),
        })
    }

    /// In an allow, a wildcard stands for a command's arguments, and not for further commands.
    fn matches_powershell(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        let command_bytes = subject.action.command().map_or(0, |own| own.text_bytes() + own.source.len());
        ((reading == Reading::Any || !self.value.contains('*')) && self.matches(subject, reading))
            || (subject.part.names().any(|name| tool_matches(&self.tool, name))
                && subject.pay(16 * (STEP + self.value.len() + command_bytes))
                && powershell::matches(&self.value, subject.action, reading))
    }

    fn matches(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        let part = subject.part;
        let fits = |text: &str| {
            let prefix = self.value.strip_suffix(":*").or_else(|| self.value.strip_suffix(" *"));
            let is_open = |prefix: &str| {
                wildcard_matches(prefix, text) || wildcard_matches(&format!("{prefix} *"), text)
            };
            wildcard_matches(&self.value, text) || prefix.is_some_and(is_open)
        };
        part.names().any(|name| tool_matches(&self.tool, name))
            && match part.input.get(&self.field) {
                None => part.is_partial && reading == Reading::Any && part.input.get("input").is_some(),
                Some(Value::String(text)) if !subject.pay(4 * text.len()) => false,
                Some(Value::String(text)) if word::is_computed(text) => reading == Reading::Any,
                Some(Value::String(text)) => fits(text),
                Some(value) => (value.is_number() || value.is_boolean()) && fits(&value.to_string()),
            }
    }
}
