//! The variables that a hook does not inherit from the gateway.

use std::ffi::OsString;

const KEY_ENDINGS: [&str; 6] =
    ["API_KEY", "APIKEY", "API_TOKEN", "AUTH_TOKEN", "CUSTOM_HEADERS", "CONFIG_CONTENT"];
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
        is_named_like_a_key(&name.to_string_lossy().to_uppercase())
            || holds_credential(&value.to_string_lossy())
    };
    std::env::vars_os().filter(is_withheld).map(|(name, _)| name)
}

fn is_named_like_a_key(name: &str) -> bool {
    let has_any = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    KEY_ENDINGS.iter().any(|ending| name.ends_with(ending)) || (has_any(&OWNERS) && has_any(&SECRET_WORDS))
}
