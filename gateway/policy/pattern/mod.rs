//! Rule patterns, in Claude Code's syntax: `Tool` or `Tool(specifier)`.

mod command;
mod file;
mod wildcard;

use super::action::{Action, Part, Target};
use super::path::Place;
use command::CommandPattern;
use file::FilePattern;
pub(super) use wildcard::wildcard_matches;

/// A deny or ask fires on any reading of an action. An allow has to hold for it as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Any,
    AsWritten,
}

#[derive(Debug)]
pub struct Pattern(Kind);

#[derive(Debug)]
enum Kind {
    Execute(Option<CommandPattern>),
    Read(Option<FilePattern>),
    Write(Option<FilePattern>),
    Fetch(Option<String>),
    Delegate(Option<String>),
    /// A tool's name in lower case, with wildcards.
    Tool(String),
}

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("the pattern lacks its closing parenthesis")]
    Unclosed,
    #[error("the parentheses are empty; write `{0}` alone to match every use of the tool")]
    Empty(String),
    #[error("`{0}` is not a tool's name; to match a command, write `Bash({0})`")]
    NotAName(String),
    #[error("`{0}` takes nothing in parentheses; only Bash, Read, Edit, WebFetch and Agent do")]
    NoSpecifier(String),
    #[error("a host is written as `WebFetch(domain:example.com)`")]
    NotADomain,
    #[error("the path is not a valid glob: {0}")]
    Glob(#[from] globset::Error),
}

impl std::str::FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let (tool, specifier) = match text.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool.trim(), Some(rest.strip_suffix(')').ok_or(PatternError::Unclosed)?.trim()))
            }
            None => (text.trim(), None),
        };
        if tool.is_empty() || tool.contains([' ', ')']) {
            return Err(PatternError::NotAName(text.trim().to_owned()));
        }
        if specifier == Some("") {
            return Err(PatternError::Empty(tool.to_owned()));
        }
        let specifier = specifier.filter(|specifier| *specifier != "*");
        Ok(Self(match tool.to_lowercase().as_str() {
            "bash" => Kind::Execute(specifier.map(CommandPattern::new)),
            "read" => Kind::Read(specifier.map(FilePattern::new).transpose()?),
            "edit" | "write" | "multiedit" => Kind::Write(specifier.map(FilePattern::new).transpose()?),
            "webfetch" => Kind::Fetch(specifier.map(read_domain).transpose()?),
            "agent" | "task" => Kind::Delegate(specifier.map(str::to_lowercase)),
            _ if specifier.is_some() => return Err(PatternError::NoSpecifier(tool.to_owned())),
            name if name.starts_with("mcp__") && name.matches("__").count() == 1 && !name.ends_with('*') => {
                Kind::Tool(format!("{name}__*"))
            }
            name => Kind::Tool(name.to_owned()),
        }))
    }
}

impl Pattern {
    pub fn matches(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        let Subject { part, action, place, .. } = subject;
        match (&self.0, &action.target) {
            (Kind::Execute(pattern), Target::Execute(_)) => pattern
                .as_ref()
                .zip(subject.command.as_ref())
                .is_none_or(|(pattern, command)| pattern.matches(command, reading)),
            (Kind::Read(pattern), Target::Read(path)) | (Kind::Write(pattern), Target::Write(path)) => {
                pattern.as_ref().is_none_or(|pattern| pattern.matches(path, place, reading))
            }
            (Kind::Fetch(pattern), Target::Fetch(host)) => {
                pattern.as_ref().is_none_or(|pattern| host_matches(pattern, host))
            }
            (Kind::Delegate(pattern), Target::Delegate(kind)) => {
                pattern.as_ref().is_none_or(|pattern| wildcard_matches(pattern, &kind.to_lowercase()))
            }
            (Kind::Tool(pattern), _) => std::iter::once(&part.tool)
                .chain(&part.aliases)
                .any(|name| name_matches(pattern, &name.to_lowercase())),
            _ => false,
        }
    }

    /// Whether the pattern might match an unreadable action, if that could be read.
    pub fn could_match(&self, subject: &Subject<'_>) -> bool {
        match (&self.0, &subject.action.target) {
            (Kind::Execute(_) | Kind::Read(_) | Kind::Write(_), Target::Execute(_)) => true,
            (Kind::Read(_), Target::Read(_)) | (Kind::Write(_), Target::Write(_)) => true,
            (Kind::Fetch(_), Target::Fetch(_)) | (Kind::Delegate(_), Target::Delegate(_)) => true,
            // A program that calls tools could call any.
            (_, Target::Call { .. }) => true,
            _ => false,
        }
    }
}

/// An action, prepared once for all the patterns that it is held against.
pub struct Subject<'a> {
    pub part: &'a Part,
    pub action: &'a Action,
    pub place: &'a Place,
    command: Option<command::Prepared<'a>>,
}

impl<'a> Subject<'a> {
    pub fn new(part: &'a Part, action: &'a Action, place: &'a Place) -> Self {
        let command = if let Target::Execute(command) = &action.target {
            Some(command::Prepared::new(command, place))
        } else {
            None
        };
        Self { part, action, place, command }
    }
}

fn read_domain(specifier: &str) -> Result<String, PatternError> {
    let domain = specifier
        .strip_prefix("domain:")
        .map(str::trim)
        .filter(|domain| !domain.is_empty() && !domain.contains('/'));
    Ok(domain.ok_or(PatternError::NotADomain)?.trim_end_matches('.').to_lowercase())
}

/// A leading `*.` is any depth of subdomain. Any other `*` stays within one label.
fn host_matches(pattern: &str, host: &str) -> bool {
    let (suffix, has_subdomain) =
        pattern.strip_prefix("*.").map_or((pattern, false), |suffix| (suffix, true));
    let (wanted, labels): (Vec<_>, Vec<_>) = (suffix.rsplit('.').collect(), host.rsplit('.').collect());
    let is_deep_enough =
        if has_subdomain { labels.len() > wanted.len() } else { labels.len() == wanted.len() };
    pattern == "*"
        || (is_deep_enough
            && wanted.iter().zip(labels).all(|(wanted, label)| wildcard_matches(wanted, label)))
}

/// Agents spell an MCP tool with one underscore or two, and some turn `-` into `_`.
fn name_matches(pattern: &str, name: &str) -> bool {
    if !pattern.starts_with("mcp__") || !name.starts_with("mcp_") {
        return wildcard_matches(pattern, name);
    }
    let pattern = if name.starts_with("mcp__") { pattern.to_owned() } else { pattern.replace("__", "_") };
    wildcard_matches(&pattern.replace('-', "_"), &name.replace('-', "_"))
}
