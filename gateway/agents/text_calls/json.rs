//! A JSON object in a reply, from its first brace to its last.

use serde_json::Value;

pub(super) const MARK: &str = "{";

/// An object that cannot be parsed comes back as its text, since a looser parser may take it.
pub(super) fn object(text: &str) -> Option<Result<Value, &str>> {
    let text = text.get(text.find(MARK)?..=text.rfind('}')?)?;
    text.get(1..)?
        .trim_start()
        .starts_with('"')
        .then(|| serde_json::from_str(&with_escaped_controls(text)).map_err(|_| text))
}

/// Python's parser can be told to take them in strings.
fn with_escaped_controls(text: &str) -> String {
    let (mut escaped, mut is_in_string, mut follows_backslash) = (String::new(), false, false);
    for letter in text.chars() {
        match letter {
            '\0'..'\x20' if is_in_string => escaped.push_str(&format!("\\u{:04x}", u32::from(letter))),
            _ => escaped.push(letter),
        }
        is_in_string ^= letter == '"' && !follows_backslash;
        follows_backslash = letter == '\\' && !follows_backslash;
    }
    escaped
}
