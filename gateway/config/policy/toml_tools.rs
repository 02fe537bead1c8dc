//! Reading a policy file's `[tools]`.

use std::ops::Range;
use std::sync::Arc;

use toml::{Spanned, Value};

use crate::config::declarations::{Declarations, RuleSource};
use crate::config::schema::policy_file::Tools;
use crate::config::source::{Invalid, Source};
use crate::policy::tools::{Breach, DIGEST_LENGTH, tool_key};
use crate::policy::{Effect, Rule};
use crate::templates::template;

pub fn add(declared: &mut Declarations, given: &Tools, source: &Arc<Source>) -> Result<(), Invalid> {
    let names = |servers: &[Spanned<String>]| -> Result<Vec<_>, Invalid> {
        servers.iter().map(|server| server_name(server, source)).collect()
    };
    if let Some(servers) = &given.allowed_servers {
        declared.tools.allowed_servers.get_or_insert_default().extend(names(servers.get_ref())?);
        add_rule(declared, Breach::Unlisted, source, servers.span());
    }
    if let Some(first) = given.pinned_servers.first() {
        declared.tools.pinned_servers.extend(names(&given.pinned_servers)?);
        add_rule(declared, Breach::Unpinned, source, first.span());
    }
    for (name, value) in &given.pins {
        if name.get_ref().trim().is_empty() || name.get_ref().contains(['*', '(']) {
            let remedy =
                "give one tool's whole name; `pinned_servers` under [tools] is for all of a server's";
            return Err(source.error_with(name.span(), "this is not the name of a tool", remedy));
        }
        let digests = digests(name, value, source)?;
        declared.tools.pins.entry(tool_key(name.get_ref())).or_default().extend(digests);
        add_rule(declared, Breach::Changed, source, name.span());
        add_rule(declared, Breach::Undeclared, source, name.span());
    }
    Ok(())
}

/// In lower case. It may be written as in a pattern, with `mcp__` before it.
pub fn server_name(server: &Spanned<String>, source: &Source) -> Result<String, Invalid> {
    let name = server.get_ref().trim().to_lowercase();
    let name = name.strip_prefix("mcp__").unwrap_or(&name);
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.:".contains(letter);
    if name.is_empty() || name.contains("__") || !name.chars().all(is_plain) {
        let remedy = r#"give one name as `toolgate tools list` shows it under SERVER, such as "wiki""#;
        return Err(source.error_with(server.span(), "this is not the name of a server", remedy));
    }
    Ok(name.to_owned())
}

fn digests(name: &Spanned<String>, value: &Value, source: &Source) -> Result<Vec<String>, Invalid> {
    let error = |message: &str, remedy: &str| source.error_with(name.span(), message, remedy);
    let values = match value {
        Value::Table(_) => {
            return Err(error("a pin is a name and a digest", "put a name with a dot in quotes, as one key"));
        }
        Value::Array(values) if values.is_empty() => {
            return Err(error("the pin has no digest", "add one, or deny the tool with a rule"));
        }
        Value::Array(values) => values.as_slice(),
        value => std::slice::from_ref(value),
    };
    let read = |value: &Value| {
        let digest = value.as_str().unwrap_or_default().trim().to_lowercase();
        if digest.len() == DIGEST_LENGTH && digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(digest);
        }
        let remedy = match name.get_ref().as_str() {
            "allowed_servers" | "pinned_servers" => "move this line up, to just below [tools]".to_owned(),
            _ => format!(
                "it has {DIGEST_LENGTH} hexadecimal digits, in quotes; `toolgate tools pin` prints the line"
            ),
        };
        Err(error(&format!("{value} is not the digest of a definition"), &remedy))
    };
    values.iter().map(read).collect()
}

/// It has no pattern, since the limits say which calls it is for.
fn add_rule(declared: &mut Declarations, breach: Breach, source: &Arc<Source>, span: Range<usize>) {
    if declared.rules.iter().any(|(rule, _)| rule.is_for(breach)) {
        return;
    }
    let reason = match breach {
        Breach::Unlisted => template!("unlisted-server"),
        Breach::Unpinned => template!("unpinned-tool"),
        Breach::Changed => template!("changed-tool"),
        Breach::Undeclared => template!("undeclared-tool"),
    };
    let rule = Rule::plain(breach.rule_id().to_owned(), Effect::Deny, Vec::new(), source.place(span.start));
    let written = RuleSource { source: Arc::clone(source), spans: Vec::new(), examples: Vec::new() };
    declared.rules.push((Rule { reason: Some(reason), ..rule }, written));
}
