//! Input that an agent takes for more than it seems to say.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::reader::{Read, Reader};
use crate::agents::tools::{Tool, ToolKind};
use crate::policy::budget::json_bytes;

static HEREDOC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:\A|[^<])<<-?[\s\x{feff}--\x{85}]*(?:"([^"]+)"|'([^']+)'|([A-Za-z0-9_./-]+))"#)
        .expect("the expression is valid")
});

/// Why the call cannot be read as it is written, if so.
pub(super) fn hidden_meaning(reader: &Reader<'_>, tool: &Tool) -> Read<Option<&'static str>> {
    if tool.loose_lists.is_empty() && !tool.writes_prompt {
        return Ok(None);
    }
    let Reader { profile, input, budget, .. } = *reader;
    budget.spend(64 * json_bytes(input))?;
    for list in tool.loose_lists.iter().map(|field| &input[field]) {
        let items: Vec<_> = list.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let is_shell = tool.kind == ToolKind::Shell;
        if list.as_str().is_some_and(|text| trimmed(text).starts_with(['[', '{']))
            || (!is_shell && items.iter().any(|item| trimmed(item).starts_with('{')))
        {
            return Ok(Some("it has JSON inside a string, where a list belongs"));
        }
        if is_shell && has_split_heredoc(&items) {
            return Ok(Some("it spreads a heredoc over several commands"));
        }
    }
    let mut texts = input.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
    // It would be taken for the agent's own word, and move the project's root.
    let states_directory =
        tool.writes_prompt && texts.any(|text| profile.directory.iter().any(|own| own.is_match(text)));
    Ok(states_directory.then_some("it states a working directory in the form that the agent itself does"))
}

/// Whether one command opens a heredoc and a later one is its end, so that the agent joins them.
fn has_split_heredoc(commands: &[&str]) -> bool {
    let last_places: HashMap<_, _> =
        commands.iter().enumerate().map(|(at, own)| (trimmed(own), at)).collect();
    commands.iter().enumerate().filter(|(_, command)| command.contains("<<")).any(|(at, command)| {
        let end = HEREDOC.captures(command).and_then(|found| found.iter().flatten().last());
        end.and_then(|end| last_places.get(trimmed(end.as_str()))).is_some_and(|place| *place > at)
    })
}

fn trimmed(text: &str) -> &str {
    text.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}')
}
