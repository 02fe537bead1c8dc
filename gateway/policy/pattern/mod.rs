//! Rule patterns, in Claude Code's syntax: `Tool` or `Tool(specifier)`.

mod command;
mod file;
mod index;
mod lint;
mod name;
mod wildcard;

use std::cell::OnceCell;

use serde_json::Value;

use super::action::{Action, Part, Target};
use super::path::{Extent, Place};
use super::word;
use command::{CommandPattern, Prepared};
pub use file::Anchor;
use file::FilePattern;
pub(super) use index::Index;
pub use lint::Warning;
use name::{host_matches, read_domain, tool_matches};
pub use wildcard::wildcard_matches;

/// Tools that are no action of their own, and the field that their specifier is held against.
const MAIN_FIELDS: [(&str, &str); 4] =
    [("skill", "skill"), ("slashcommand", "command"), ("powershell", "command"), ("websearch", "query")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// A deny or ask fires on any reading of an action.
    Any,
    /// An allow has to hold for it as written.
    AsWritten,
    /// So has an exception to a deny, but only for the literal parts of a path.
    Excepted,
}

#[derive(Debug)]
pub struct Pattern {
    pub text: String,
    kind: Kind,
    /// What `Tool(field:value)` may mean as well.
    parameter: Option<Parameter>,
}

#[derive(Debug)]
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

#[derive(Debug)]
struct Parameter {
    tool: String,
    field: String,
    value: String,
}

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("the pattern lacks its closing parenthesis")]
    Unclosed,
    #[error("the parentheses are empty")]
    Empty(String),
    #[error("`{0}` is not a tool's name")]
    NotAName(String),
    #[error("`{0}` takes no command or path in parentheses")]
    NoSpecifier(String),
    #[error("`{0}` is not a host")]
    NotADomain(String),
    #[error("the path is not a valid glob: {0}")]
    Glob(#[from] globset::Error),
    #[error("the path has too many parts")]
    TooDeep,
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
            ("read", _) | ("glob" | "grep", Some(_)) => Kind::Read(file()?),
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
            kind,
        })
    }

    pub fn matches(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        let Subject { part, action, place, .. } = subject;
        let by_kind = match (&self.kind, &action.target) {
            (Kind::Execute(pattern), Target::Execute(_)) => pattern
                .as_ref()
                .is_none_or(|pattern| subject.command().is_some_and(|own| pattern.matches(own, reading))),
            (Kind::Read(pattern), Target::Read(path)) | (Kind::Write(pattern), Target::Write(path)) => {
                pattern.as_ref().is_none_or(|pattern| pattern.matches(path, place, reading))
            }
            (Kind::Delete(pattern), Target::Write(path)) => {
                path.extent == Extent::Deleted && pattern.is_deleted_with(path, place, reading)
            }
            (Kind::Fetch(pattern), Target::Fetch(host)) => {
                pattern.as_ref().is_none_or(|pattern| host_matches(pattern, host))
            }
            (Kind::Delegate(pattern), Target::Delegate(kind)) => {
                pattern.as_ref().is_none_or(|pattern| wildcard_matches(pattern, &kind.to_lowercase()))
            }
            (Kind::Tool(pattern), _) => part.names().any(|name| tool_matches(pattern, name)),
            (Kind::Field(parameter), _) => parameter.matches(part, reading),
            _ => false,
        };
        by_kind
            || (reading == Reading::Any
                && self.parameter.as_ref().is_some_and(|own| own.matches(part, reading)))
    }

    /// Whether the pattern might match an unreadable action, if that could be read.
    pub fn could_match(&self, target: &Target) -> bool {
        match (&self.kind, target) {
            (Kind::Execute(_) | Kind::Read(_) | Kind::Write(_) | Kind::Delete(_), Target::Execute(_)) => true,
            (Kind::Read(_), Target::Read(_)) | (Kind::Write(_) | Kind::Delete(_), Target::Write(_)) => true,
            (Kind::Fetch(_), Target::Fetch(_)) | (Kind::Delegate(_), Target::Delegate(_)) => true,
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

    fn matches(&self, part: &Part, reading: Reading) -> bool {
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
                Some(Value::String(text)) if word::is_computed(text) => reading == Reading::Any,
                Some(Value::String(text)) => fits(text),
                Some(value) => (value.is_number() || value.is_boolean()) && fits(&value.to_string()),
            }
    }
}

impl PatternError {
    pub fn remedy(&self) -> String {
        match self {
            Self::Unclosed => "end it with `)`".to_owned(),
            Self::Empty(tool) => format!("write `{tool}` alone to match every use of the tool"),
            Self::NotAName(text) => format!("to match a command, write `Bash({text})`"),
            Self::NoSpecifier(tool) => lint::likely_tool(tool).map_or_else(
                || format!("write `{tool}` alone, or `{tool}(field:value)`"),
                |known| format!("did you mean `{known}`?"),
            ),
            Self::NotADomain(_) => "write it as `WebFetch(domain:example.com)`".to_owned(),
            Self::Glob(_) => "put a backslash before a bracket that stands for itself".to_owned(),
            Self::TooDeep => "use `**` for some of them".to_owned(),
        }
    }
}

/// An action, prepared once for all the patterns that it is held against.
pub struct Subject<'a> {
    pub part: &'a Part,
    pub action: &'a Action,
    pub place: &'a Place,
    command: OnceCell<Option<Prepared<'a>>>,
}

impl<'a> Subject<'a> {
    pub fn new(part: &'a Part, action: &'a Action, place: &'a Place) -> Self {
        Self { part, action, place, command: OnceCell::new() }
    }

    /// The program, if the action is a command whose subcommand is not known.
    pub fn program_with_computed_subcommand(&self) -> Option<&str> {
        self.command()?.program_with_computed_subcommand()
    }

    fn command(&self) -> Option<&Prepared<'a>> {
        let prepare = || match &self.action.target {
            Target::Execute(command) => Some(Prepared::new(command, self.place)),
            _ => None,
        };
        self.command.get_or_init(prepare).as_ref()
    }
}
