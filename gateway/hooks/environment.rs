//! The variables that a hook gets, and those that it does not inherit from the gateway.

use std::ffi::OsString;

use serde_json::Value;

use super::{Dialect, Hook};

const KEY_ENDINGS: [&str; 6] = ["API_KEY", "APIKEY", "API_TOKEN", "AUTH_TOKEN", "_HEADERS", "CONFIG_CONTENT"];
const OWNERS: [&str; 13] = [
    "TOOLGATE",
    "ANTHROPIC",
    "CLAUDE",
    "OPENAI",
    "CHATGPT",
    "CODEX",
    "AZURE",
    "GEMINI",
    "GOOGLE",
    "DEEPSEEK",
    "OPENROUTER",
    "BEDROCK",
    "MISTRAL",
];
const SECRET_WORDS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
/// A shorter credential is a placeholder, which might be part of any value.
const SHORTEST_CREDENTIAL: usize = 8;

/// The variables named like a provider's key, or that hold one of the request's `credentials`.
pub(super) fn withheld(credentials: &[String]) -> impl Iterator<Item = OsString> {
    let holds_credential = |value: &str| {
        credentials
            .iter()
            .any(|credential| credential.len() >= SHORTEST_CREDENTIAL && value.contains(credential))
    };
    let is_withheld = move |(name, value): &(OsString, OsString)| {
        is_named_like_a_key(&name.to_string_lossy()) || holds_credential(&value.to_string_lossy())
    };
    std::env::vars_os().filter(is_withheld).map(|(name, _)| name)
}

pub fn is_named_like_a_key(name: &str) -> bool {
    let name = name.to_uppercase();
    let has_any = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    KEY_ENDINGS.iter().any(|ending| name.ends_with(ending)) || (has_any(&OWNERS) && has_any(&SECRET_WORDS))
}

/// `input` is the hook's JSON.
pub(super) fn of_dialect(hook: &Hook, project: &str, input: &Value) -> Vec<(String, String)> {
    let field = |pointer: &str| input.pointer(pointer).and_then(Value::as_str);
    let (cwd, session, project) = (field("/cwd"), field("/session_id"), Some(project));
    let own = match hook.dialect {
        Dialect::Toolgate => Vec::new(),
        Dialect::ClaudeCode | Dialect::Codex => vec![("CLAUDE_PROJECT_DIR", project)],
        Dialect::GeminiCli => vec![
            ("GEMINI_PROJECT_DIR", project),
            ("CLAUDE_PROJECT_DIR", project),
            ("GEMINI_CWD", cwd),
            ("GEMINI_SESSION_ID", session),
        ],
        Dialect::Crush => vec![
            ("CRUSH", Some("1")),
            ("AGENT", Some("crush")),
            ("AI_AGENT", Some("crush")),
            ("CRUSH_PROJECT_DIR", project),
            ("CRUSH_CWD", cwd),
            ("CRUSH_SESSION_ID", session),
            ("CRUSH_EVENT", field("/event")),
            ("CRUSH_TOOL_NAME", field("/tool_name")),
            ("CRUSH_TOOL_INPUT_COMMAND", field("/tool_input/command")),
            ("CRUSH_TOOL_INPUT_FILE_PATH", field("/tool_input/file_path")),
        ],
    };
    let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
    hook.env.iter().cloned().chain(own).collect()
}

/// Puts in the values of `${NAME}`, as Claude Code does where no shell would.
pub(super) fn fill_in(word: &str, variables: &[(String, String)]) -> String {
    variables.iter().fold(word.to_owned(), |word, (name, value)| word.replace(&format!("${{{name}}}"), value))
}
