//! Gemini CLI's names for tools, and what a rule for one matches in every agent.

use std::ops::Range;

use super::precedence::Entry;
use super::tool_names::{LISTING, QUESTION, SKILL, TODOS, WEB_SEARCH};
use crate::config::source::{Invalid, Source};
use crate::policy::Effect;
use crate::policy::pattern::{Chain, Filter, Test};

pub const SHELL: &str = "run_shell_command";

struct Tool {
    /// The present one first.
    names: &'static [&'static str],
    patterns: &'static [&'static str],
    /// Those among the tools that the patterns match, where that is not all.
    only: &'static [&'static str],
}

const TOOLS: [Tool; 14] = [
    Tool { names: &[SHELL, "ShellTool"], patterns: &["Bash"], only: &[] },
    Tool { names: &["read_file", "ReadFileTool"], patterns: &["Read"], only: &["read"] },
    Tool { names: &["read_many_files", "ReadManyFilesTool"], patterns: &["read_many_files"], only: &[] },
    Tool { names: &["write_file", "WriteFileTool"], patterns: &["Edit"], only: &["write"] },
    Tool { names: &["replace", "EditTool"], patterns: &["Edit"], only: &["edit", "notebookedit"] },
    Tool { names: &["grep_search", "search_file_content", "GrepTool"], patterns: &["Grep"], only: &[] },
    Tool { names: &["glob", "GlobTool"], patterns: &["Glob"], only: &["glob"] },
    Tool { names: &["list_directory", "LSTool"], patterns: LISTING, only: &[] },
    Tool { names: &["web_fetch", "WebFetchTool"], patterns: &["WebFetch"], only: &[] },
    Tool { names: &["google_web_search", "WebSearchTool"], patterns: WEB_SEARCH, only: &[] },
    Tool { names: &["invoke_agent", "delegate_to_agent"], patterns: &["Agent"], only: &[] },
    Tool { names: &["activate_skill"], patterns: SKILL, only: &[] },
    Tool { names: &["write_todos", "WriteTodosTool"], patterns: TODOS, only: &[] },
    Tool { names: &["ask_user"], patterns: QUESTION, only: &[] },
];

/// What one rule says about one tool.
pub struct Wanted<'a> {
    pub tool: &'a str,
    pub effect: Effect,
    pub span: Range<usize>,
    /// As the file has it, and as a test.
    pub detail: Option<(&'a str, Test)>,
    pub allows_redirects: bool,
    pub allows_substitutions: bool,
}

impl<'a> Wanted<'a> {
    pub fn whole(tool: &'a str, effect: Effect, span: Range<usize>) -> Self {
        Self { tool, effect, span, detail: None, allows_redirects: false, allows_substitutions: false }
    }

    pub fn entry(self, source: &Source) -> Result<Entry, Invalid> {
        let Self { tool, effect, span, detail, .. } = self;
        let known = known(tool);
        let name = known.map_or(tool, |own| own.names[0]);
        let mut entry = Entry::new(name, detail.as_ref().map(|(text, _)| *text), effect, span);
        let test = detail.map(|(_, test)| test);
        if let Some(Test::Prefix(prefix)) = &test {
            entry.set_program(prefix);
            if !prefix.contains('*') || matches!(Chain::of(prefix), Chain::Pipeline(_)) {
                entry.widen(&format!("Bash({prefix} *)"));
            }
        }
        let filter = Filter {
            is_for_stated: test.is_none() && !(name == "web_fetch" && effect == Effect::Deny),
            tools: known.map_or(&[], |own| own.only),
            test,
            refuses_redirects: !self.allows_redirects,
            refuses_substitutions: !self.allows_substitutions,
        };
        let patterns = match known {
            Some(own) => own.patterns.iter().map(|text| (*text).to_owned()).collect(),
            None if name == "*" || name.starts_with("mcp_") => vec![name.to_owned()],
            // Earlier versions wrote `server__tool`.
            None if name.contains("__") => vec![format!("mcp__{name}")],
            None => {
                if filter.test.is_none() {
                    entry.widen(&format!("mcp_*_{name}"));
                }
                vec![name.to_owned(), format!("Agent({name})")]
            }
        };
        patterns.iter().try_for_each(|base| entry.narrow(base, filter.clone(), source))?;
        Ok(entry)
    }
}

pub fn is_shell(name: &str) -> bool {
    known(name).is_some_and(|own| own.names[0] == SHELL)
}

/// Whether it has a wildcard that Gemini CLI takes for a letter.
pub fn has_false_wildcard(name: &str) -> bool {
    let rest = name.strip_suffix("_*").filter(|_| name.starts_with("mcp_") || name.contains("__"));
    !matches!(name, "*" | "mcp_*" | "mcp__*__*") && rest.unwrap_or(name).contains('*')
}

/// A warning and its remedy, for a name that is a slip.
pub fn lint(name: &str) -> Option<(String, String)> {
    let is_meant = |own: &&Tool| {
        strsim::damerau_levenshtein(own.names[0], &name.to_lowercase()) <= own.names[0].len() / 6
            || own.patterns[0].eq_ignore_ascii_case(name)
    };
    let meant = TOOLS.iter().find(is_meant).filter(|_| known(name).is_none())?;
    Some((format!("Gemini CLI has no tool `{name}`"), format!("did you mean `{}`?", meant.names[0])))
}

fn known(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.names.contains(&name))
}
