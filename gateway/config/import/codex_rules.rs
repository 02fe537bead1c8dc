//! Codex's `.rules` files. There too the strictest rule wins.

use std::sync::Arc;

use serde_json::Value;

use super::precedence::{Entry, add_alone};
use super::starlark::{self, Builtin, Call};
use crate::config::declarations::{Declarations, Example};
use crate::config::source::{Invalid, Source, suggest_or_list};
use crate::policy::Effect;
use crate::policy::pattern::{Filter, Test};
use crate::policy::shell::join_quoted;

const BUILTINS: [Builtin; 3] = [
    ("prefix_rule", &["pattern", "decision", "match", "not_match", "justification"]),
    ("network_rule", &["host", "protocol", "decision", "justification"]),
    ("host_executable", &["name", "paths"]),
];
/// The prefixes that a file's lists of alternatives multiply out to.
const MAX_PREFIXES: usize = 50_000;

pub fn add(declared: &mut Declarations, source: &Arc<Source>) -> Result<(), Invalid> {
    let mut room = MAX_PREFIXES;
    for call in starlark::calls_of(source, &BUILTINS)? {
        let mut entry = match call.function {
            "prefix_rule" => prefix_rule(&call, source, &mut room)?,
            "network_rule" => network_rule(&call, source)?,
            // It limits the paths by which a program meets its rules. Here a deny holds for all, and an allow for none.
            _ => continue,
        };
        if entry.exact.is_empty() {
            let message = "the rule is left out: it opens Codex's sandbox, and approves no call";
            declared.warn(source, call.span, message, "");
            continue;
        }
        entry.reason =
            text(&call, "justification", source)?.filter(|own| !own.trim().is_empty()).map(str::to_owned);
        add_alone(declared, source, entry, Vec::new());
    }
    Ok(())
}

fn prefix_rule(call: &Call, source: &Source, room: &mut usize) -> Result<Entry, Invalid> {
    let tokens = call.arguments.get("pattern").and_then(Value::as_array).filter(|own| !own.is_empty());
    let tokens =
        tokens.and_then(|tokens| tokens.iter().map(texts).collect::<Option<Vec<_>>>()).ok_or_else(|| {
            let remedy = r#"as in pattern = ["git", ["push", "pull"]]"#;
            source.error_with(
                call.span.clone(),
                "`pattern` is a list of words, or of lists of alternatives",
                remedy,
            )
        })?;
    let count = tokens.iter().try_fold(1_usize, |count, words| count.checked_mul(words.len()));
    *room = count
        .and_then(|count| room.checked_sub(count))
        .ok_or_else(|| source.error(call.span.clone(), "the file's patterns have too many alternatives"))?;
    let detail = tokens.iter().map(|words| words.join("|")).collect::<Vec<_>>().join(" ");
    let mut entry = Entry::new(call.function, Some(&detail), effect(call, source)?, call.span.clone());
    for number in 0..count.unwrap_or_default() {
        let mut rest = number;
        let choose = |words: &Vec<&str>| {
            let word = words[rest % words.len()].to_owned();
            rest /= words.len();
            word
        };
        let words: Vec<_> = tokens.iter().map(choose).collect();
        // People write a pipeline's words here, though Codex never sees one whole.
        let is_pipeline = words.iter().any(|word| word == "|");
        if is_pipeline
            || words.iter().all(|word| !word.is_empty() && !word.contains(['*', ' ', '|', '"', '\'']))
        {
            entry.widen(&format!("Bash({} *)", words.join(" ")));
        }
        entry.narrow("Bash", Filter { test: Some(Test::Words(words)), ..Filter::default() }, source)?;
    }
    // A deny sees more here, so `not_match` need not hold.
    for example in call.arguments.get("match").and_then(Value::as_array).into_iter().flatten() {
        let command = example.as_str().map(str::to_owned).or_else(|| Some(join_quoted(&texts(example)?)));
        let example =
            |command: String| Example { call: command.into(), must_match: true, span: call.span.clone() };
        entry.examples.extend(command.map(example));
    }
    Ok(entry)
}

/// An allow gets no pattern.
fn network_rule(call: &Call, source: &Source) -> Result<Entry, Invalid> {
    let missing = |name: &str| source.error(call.span.clone(), &format!("`{name}` is missing"));
    let host = text(call, "host", source)?.ok_or_else(|| missing("host"))?;
    text(call, "decision", source)?.ok_or_else(|| missing("decision"))?;
    let mut entry = Entry::new(call.function, Some(host), effect(call, source)?, call.span.clone());
    if entry.effect > Effect::Allow {
        entry.narrow(&format!("WebFetch(domain:{host})"), Filter::default(), source)?;
    }
    Ok(entry)
}

fn effect(call: &Call, source: &Source) -> Result<Effect, Invalid> {
    match text(call, "decision", source)? {
        None | Some("allow") => Ok(Effect::Allow),
        Some("prompt") => Ok(Effect::Ask),
        Some("forbidden") => Ok(Effect::Deny),
        Some("deny") if call.function == "network_rule" => Ok(Effect::Deny),
        Some(other) => Err(source.error_with(
            call.span.clone(),
            &format!("unknown decision `{other}`"),
            &suggest_or_list(other, &["allow", "prompt", "forbidden"]),
        )),
    }
}

fn text<'c>(call: &'c Call, name: &str, source: &Source) -> Result<Option<&'c str>, Invalid> {
    let fault = || source.error(call.span.clone(), &format!("`{name}` is a text"));
    call.arguments.get(name).map(|value| value.as_str().ok_or_else(fault)).transpose()
}

/// One text, or a list of at least one.
fn texts(value: &Value) -> Option<Vec<&str>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(Value::as_str).collect::<Option<Vec<_>>>().filter(|texts| !texts.is_empty())
}
