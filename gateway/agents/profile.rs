//! The profile format, and the built-in profiles.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use http::HeaderMap;
use serde::Deserialize;

use super::extends::{InvalidProfile, flattened};
use super::guards::Baseline;
use super::launch::Launch;
use super::question_tool::QuestionTool;
use super::text_calls::TextCalls;
use super::tools::{PathRewrite, Tool, ToolKind};
use crate::cache::Serial;
use crate::json::Json;
use crate::policy::action::{Action, Part, ToolOwner};
use crate::policy::compaction::CompactionTable;
use crate::policy::lazy_regex::LazyRegex;
use crate::policy::sites::TABLE;
use crate::policy::tools::has_mcp_prefix;
use crate::wire::history::{Request, ToolResult};
use crate::wire::reply::KeepAlive;

pub(super) const BUILT_IN: &[&str] = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));
pub const BUILT_IN_NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/agent-names.txt"));

pub(super) const UNKNOWN: &str = include_str!("../../policies/agents/unknown.toml");

pub(super) static KNOWN: LazyLock<Vec<Arc<Profile>>> =
    LazyLock::new(|| BUILT_IN.iter().map(|text| built_in(text).into()).collect());
/// For a caller that no profile recognises. Its tools hold for every agent.
pub(super) static ANY_AGENT: LazyLock<Arc<Profile>> = LazyLock::new(|| built_in(UNKNOWN).into());

pub(super) fn built_in(text: &str) -> Profile {
    LazyRegex::unchecked(|| toml::from_str::<Profile>(text)?.with_base(text))
        .expect("the built-in profiles are valid")
}

fn text_of_built_in(name: &str) -> Option<&'static str> {
    BUILT_IN_NAMES.split(", ").zip(BUILT_IN).find(|(own, _)| *own == name).map(|(_, text)| *text)
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// Other spellings that commands take for the name.
    #[serde(default)]
    pub(super) aliases: Vec<String>,
    /// The built-in profile that has all which this one leaves out.
    extends: Option<serde::de::IgnoredAny>,
    #[serde(skip)]
    pub serial: Serial,
    /// Any one of these headers, matching its expression, tells the agent.
    #[serde(default)]
    pub(super) recognise: HeaderTests,
    /// Any one of these marks another agent that gives this one's name.
    #[serde(default)]
    pub(super) recognise_unless: HeaderTests,
    /// A request that declares all of these is the agent's, if no header tells.
    #[serde(default)]
    pub(super) recognise_tools: Vec<String>,
    /// Expressions for the system prompt, for when no header tells.
    #[serde(default)]
    pub(super) recognise_prompt: Vec<LazyRegex>,
    #[serde(default)]
    pub(super) session: Session,
    /// Expressions whose first group is the working directory, in the agent's own prompt text.
    #[serde(default)]
    pub(super) directory: Vec<LazyRegex>,
    #[serde(default)]
    pub(super) side_requests: SideRequests,
    /// Expressions for the text that the agent itself puts in the user's role.
    #[serde(default)]
    injected: Vec<LazyRegex>,
    /// Expressions for such text that spells a command out, and so goes with its prompt.
    #[serde(default)]
    expansions: Vec<LazyRegex>,
    /// Expressions for the text that takes the place of a compacted history.
    #[serde(default)]
    summary: Vec<LazyRegex>,
    /// Expressions for the start of what a command or another agent has said, in the user's role. From there on, nothing vouches.
    #[serde(default)]
    relayed: Vec<LazyRegex>,
    /// Expressions for text that vouches for nothing, as it may be such a summary. Hooks still take it for a prompt.
    #[serde(default)]
    likely_summary: Vec<LazyRegex>,
    /// Expressions for the project's instructions, such as `AGENTS.md`, where the agent puts those in the user's role.
    /// Of one that has a group, only that counts.
    #[serde(default)]
    instructions: Vec<LazyRegex>,
    /// Expressions for what others have written in the agent's prompt, such as MCP servers. It vouches for nothing.
    #[serde(default)]
    quoted: Vec<LazyRegex>,
    /// Expressions for results that tell of a failure, where the API has no mark for that.
    #[serde(default)]
    failed: Vec<LazyRegex>,
    /// The tools that only wait for something.
    #[serde(default)]
    waits: Vec<String>,
    /// The parts of results that differ between equal runs.
    #[serde(default)]
    pub(super) varying: Vec<LazyRegex>,
    #[serde(default)]
    pub keep_alive: KeepAlive,
    /// The agent only shows the model's text, and runs nothing that it finds there. So a notice may quote a call.
    #[serde(default)]
    pub never_runs_text: bool,
    /// The forms in which the agent finds calls in the model's text.
    #[serde(default)]
    pub(super) text_calls: Arc<TextCalls>,
    /// Any one of these headers marks a run that prints a reply's last text, and no other, as its answer.
    #[serde(default)]
    prints_last_text: HeaderTests,
    /// How many seconds the agent waits for an unstreamed reply, unless its request says.
    pub(super) patience: Option<u64>,
    /// The agent names MCP tools `server_tool`, with no prefix.
    #[serde(default)]
    pub(super) bare_mcp_names: bool,
    /// The fields from which its shell takes a folder, as they are spelt. `None` if that is not known.
    pub(super) folder_fields: Option<Vec<String>>,
    /// It is a framework whose users write tools of their own, so those are read as an unknown agent's are.
    #[serde(default)]
    open_tools: bool,
    /// What the agent does to a path before it uses it, in order.
    #[serde(default)]
    pub(super) path_rewrites: Vec<PathRewrite>,
    #[serde(default)]
    tools: Vec<Arc<Tool>>,
    /// A server is the same for every agent, so each profile gets those of all the user's.
    #[serde(default)]
    pub(super) mcp_tools: Vec<Arc<Tool>>,
    /// For each tool, the fields that rules have no need to read. A test holds them against the real agent.
    #[serde(default)]
    ignored: BTreeMap<String, Vec<String>>,
    /// The tools by which the gateway can put a question in the agent's screen. It takes the first that a request allows.
    #[serde(default)]
    pub questions: Vec<QuestionTool>,
    /// A field of a command, with the value by which it asks to run outside the agent's own sandbox.
    #[serde(default)]
    leaves_sandbox: BTreeMap<String, serde_json::Value>,
    /// For an agent that cannot shorten its own history.
    pub compaction: Option<CompactionTable>,
    #[serde(default)]
    pub launch: Launch,
    #[serde(default)]
    pub sandbox: super::launch::Needs,
    #[serde(default)]
    pub(super) baseline: Baseline,
}

/// Header names, or paths into the body such as `/a/b`. Of each list, the first that a request has counts.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Session {
    pub id: Vec<String>,
    /// Expressions whose first group is the id, in the system prompt.
    pub in_prompt: Vec<LazyRegex>,
    /// What the agent puts before the id in a side request.
    pub drops_prefix: String,
    /// Tells the agents of one session apart.
    pub agent: Vec<String>,
    pub parent: Vec<String>,
    /// Marks a sub-agent that names no parent. Its parent is the session's main agent.
    pub sub_agent: Vec<String>,
    pub agent_type: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SideRequests {
    pub headers: HeaderTests,
    /// Expressions for the last text of a request for a summary.
    pub last_text: Vec<LazyRegex>,
    /// Expressions for the start of the system prompt, or else of the first message.
    pub prompt: Vec<LazyRegex>,
    /// The agent declares tools in every request of a turn.
    pub without_tools: bool,
    /// These mark a step of a turn, whatever it looks like.
    pub unless: HeaderTests,
    pub compaction: Signs,
    pub title: Signs,
    /// A request that has the user's prompt before the turn's own does, and that the turn waits for.
    pub preview: Signs,
}

/// What tells one kind of side request from the others.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Signs {
    pub headers: HeaderTests,
    /// Expressions for the start of its system prompt, and of its first and last texts.
    pub text: Vec<LazyRegex>,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct HeaderTests(BTreeMap<String, LazyRegex>);

impl HeaderTests {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn any_match(&self, headers: &HeaderMap) -> bool {
        self.matching(headers).next().is_some()
    }

    pub fn matching<'h>(&self, headers: &'h HeaderMap) -> impl Iterator<Item = &'h str> {
        self.0.iter().filter_map(|(name, expression)| {
            headers.get(name)?.to_str().ok().filter(|value| expression.is_match(value))
        })
    }
}

/// The system prompt, or else the start of the first message.
pub(super) fn opening_prompt<'r>(request: &'r Request<'_>) -> Json<'r> {
    let first = request.messages.first().and_then(|message| message.pieces().first());
    request.outline.system.or(first.map(|piece| piece.json.view()).unwrap_or_default())
}

impl Profile {
    /// With what it takes from the profile that it extends. `text` is what it was parsed from.
    pub fn with_base(self, text: &str) -> Result<Self, InvalidProfile> {
        if self.extends.is_none() { Ok(self) } else { Ok(flattened(text, text_of_built_in)?.try_into()?) }
    }

    /// A result without the parts that differ between equal runs.
    pub fn steady(&self, result: String) -> String {
        self.varying.iter().fold(result, |text, part| part.replace_all(&text, "").into_owned())
    }

    /// What is left of a text in the user's role without the agent's own additions.
    pub fn typed(&self, text: &str) -> String {
        let additions = self.injected.iter().chain(&ANY_AGENT.injected);
        let rest = additions.fold(text.to_owned(), |text, own| {
            if own.is_match(&text) { own.replace_all(&text, "").into_owned() } else { text }
        });
        if self.is_expansion(&rest) { String::new() } else { rest.trim().to_owned() }
    }

    /// What is left of such a text that vouches. After outside content, an addition may hold what looks like its own end.
    pub fn typed_for_certain(&self, text: &str, is_after_outside: bool) -> String {
        let relayed = self.relayed.iter().chain(&ANY_AGENT.relayed).filter_map(|own| own.find(text));
        let text = &text[..relayed.map(|own| own.start()).min().unwrap_or(text.len())];
        let additions = self.injected.iter().chain(&ANY_AGENT.injected);
        let first = additions
            .filter(|_| is_after_outside)
            .filter_map(|own| own.find(text))
            .min_by_key(|own| own.start());
        let typed =
            match first.zip(first.and_then(|own| own.as_str().rfind("</").map(|at| &own.as_str()[at..]))) {
                Some((first, end_tag)) => {
                    let end = text.rfind(end_tag).map_or(text.len(), |at| at + end_tag.len());
                    self.typed(&[&text[..first.start()], &text[end..]].join("\n"))
                }
                None => self.typed(text),
            };
        if self.may_be_summary(&typed) { String::new() } else { typed }
    }

    /// An agent without a profile may be built on any other.
    pub fn may_be_summary(&self, text: &str) -> bool {
        self.is_summary(text)
            || self.likely_summary.iter().any(|own| own.is_match(text))
            || (self.is_unknown() && KNOWN.iter().any(|own| own.is_summary(text)))
    }

    pub fn unquoted(&self, text: String) -> String {
        let parts = self.quoted.iter().chain(&ANY_AGENT.quoted);
        parts.fold(text, |text, part| part.replace_all(&text, "").into_owned())
    }

    pub fn project_instructions<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        self.instructions
            .iter()
            .chain(&ANY_AGENT.instructions)
            .filter_map(move |own| own.captures(text)?.iter().flatten().last().map(|found| found.as_str()))
    }

    /// For a tool that no profile describes, and that may be a server's.
    pub(super) fn owner_of(&self, name: &str) -> ToolOwner {
        match name {
            _ if name.starts_with("mcp_") => ToolOwner::Server,
            _ if self.ignores(name) => ToolOwner::Agent,
            _ if self.has_open_tools() => ToolOwner::Unknown,
            _ if name.contains(['_', '.', '-']) => ToolOwner::Server,
            _ => ToolOwner::Agent,
        }
    }

    /// Whether the tool is known to name no command, file or host.
    pub(super) fn ignores(&self, name: &str) -> bool {
        let bare = name.rsplit('.').next().unwrap_or(name);
        self.ignored.contains_key(bare)
            || [&TABLE.bookkeeping, &TABLE.searches].iter().any(|own| own.has(bare))
    }

    /// Whether the profile itself names the tool.
    pub(super) fn names_tool(&self, name: &str) -> bool {
        self.ignored.contains_key(name)
            || self.tools.iter().chain(&self.mcp_tools).any(|tool| tool.is_named(name))
    }

    /// For a name in a request's list of tools. A namespace without the prefix is the agent's own.
    pub fn owner_of_declared(&self, name: &str) -> ToolOwner {
        match name {
            _ if has_mcp_prefix(name) => ToolOwner::Server,
            _ if self.tool(name).is_some() => ToolOwner::Agent,
            _ if self.has_open_tools() || (self.bare_mcp_names && name.contains(['_', '-'])) => {
                self.owner_of(name)
            }
            _ => ToolOwner::Agent,
        }
    }

    pub fn leaves_sandbox(&self, input: &serde_json::Value) -> bool {
        self.leaves_sandbox.iter().any(|(field, value)| input[field] == *value)
    }

    pub fn is_expansion(&self, text: &str) -> bool {
        self.expansions.iter().any(|expression| expression.is_match(text))
    }

    pub fn is_summary(&self, text: &str) -> bool {
        self.summary.iter().any(|expression| expression.is_match(text))
    }

    pub fn has_failed(&self, result: &ToolResult<'_>) -> bool {
        result.is_error || (!self.failed.is_empty() && self.tells_of_failure(&result.text()))
    }

    pub(super) fn tells_of_failure(&self, result: &str) -> bool {
        self.failed.iter().any(|expression| expression.is_match(result))
    }

    /// Whether the part sleeps, or looks at a process that is still running.
    pub fn is_wait(&self, part: &Part) -> bool {
        let is_listed =
            |name: &str| self.waits.iter().chain(&ANY_AGENT.waits).any(|own| own.eq_ignore_ascii_case(name));
        let mut commands = part.believed_actions().iter().filter_map(Action::command);
        part.names().any(is_listed)
            || (part.tool == "Bash" && part.input["command"] == "")
            || commands.any(|command| matches!(command.program().as_str(), "sleep" | "wait"))
    }

    pub fn prints_only_last_text(&self, headers: &HeaderMap) -> bool {
        self.prints_last_text.any_match(headers)
    }

    /// The command, file or address of a call, as it is written. `None` if the tool has no one such field.
    pub fn subject_of(&self, name: &str, input: &serde_json::Value) -> Option<String> {
        let tool =
            self.tool(name).filter(|tool| !matches!(tool.kind, ToolKind::Patch | ToolKind::Program))?;
        Some(tool.strings(tool.main_field(), input).join(" ")).filter(|subject| !subject.is_empty())
    }

    /// Agents run aliases that they never declared, so every agent has the common tools too.
    pub(super) fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        let name = name.trim();
        self.tools.iter().chain(&ANY_AGENT.tools).find(|tool| tool.is_named(name))
    }

    /// Whether a tool may be anything, whatever its name.
    pub(super) fn has_open_tools(&self) -> bool {
        self.open_tools || self.is_unknown()
    }

    pub fn is_unknown(&self) -> bool {
        self.name == ANY_AGENT.name
    }
}
