//! `<invoke name="tool">` with a `<parameter name="field">` for each field, outside Markdown's fences.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::wire::reply::MAX_CALLS;

pub(super) const MARK: &str = "<invoke";
/// Whatever follows so much of a line is not taken to be in a fence.
const MAX_LINE_BYTES: usize = 4096;
/// In the order in which they are decoded.
const ENTITIES: [(&str, &str); 5] =
    [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];

static INVOKE: LazyLock<Regex> = LazyLock::new(|| element("invoke"));
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| element("parameter"));

/// Its letter and its length.
type OpenFence = Option<(char, usize)>;

fn element(tag: &str) -> Regex {
    let expression = format!(r#"(?s)<{tag}[\s\u{{feff}}--\u{{85}}]+name=["']([^"']+)["']>(.*?)</{tag}>"#);
    Regex::new(&expression).expect("the expression is valid")
}

/// As JavaScript has them.
fn is_space(letter: char) -> bool {
    (letter.is_whitespace() && letter != '\u{85}') || letter == '\u{feff}'
}

/// Each tool's name, and its input.
pub(super) fn read(text: &str) -> Vec<(String, Value)> {
    if !text.contains(MARK) {
        return Vec::new();
    }
    let (text, mut found) = (text.trim_matches(is_space), Vec::new());
    let (mut fence, mut line_start, mut searched, mut previous) =
        (None, 0, 0, Vec::<std::ops::Range<usize>>::new());
    for invoke in INVOKE.captures_iter(text) {
        let range = invoke.get_match().range();
        for (end, _) in text[searched..range.start].match_indices('\n') {
            let end = searched + end;
            let is_inside = previous.last().is_some_and(|own| own.start <= line_start && end <= own.end);
            fence = if is_inside { fence } else { after_line(fence, &text[line_start..end]) };
            line_start = end + 1;
        }
        let before = &text[line_start..range.start];
        let is_fenced = before.len() <= MAX_LINE_BYTES && after_line(fence, before).is_some();
        let fields: Map<_, _> =
            PARAMETER.captures_iter(&invoke[2]).map(|own| (own[1].to_owned(), value(&own[2]))).collect();
        if !is_fenced && !fields.is_empty() && found.len() <= MAX_CALLS {
            found.push((invoke[1].to_owned(), fields.into()));
        }
        (searched, previous) = (range.start, vec![range]);
    }
    found
}

pub(super) fn write(name: &str, input: &Value) -> Option<String> {
    let parameter = |(field, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        format!(
            "<parameter name=\"{field}\">\n{}\n</parameter>\n",
            text.replace('&', "&amp;").replace('<', "&lt;")
        )
    };
    Some(format!(
        "{MARK} name=\"{name}\">\n{}</invoke>",
        input.as_object()?.iter().map(parameter).collect::<String>()
    ))
}

fn after_line(open: OpenFence, line: &str) -> OpenFence {
    let indented = line.trim_start_matches(' ');
    let Some(letter) = indented.chars().next().filter(|letter| matches!(letter, '`' | '~')) else {
        return open;
    };
    let rest = indented.trim_start_matches(letter);
    let length = indented.len() - rest.len();
    match open {
        _ if length < 3 || line.len() - indented.len() > 3 => open,
        None => Some((letter, length)),
        Some(own) => open.filter(|_| own.0 != letter || length < own.1 || !rest.chars().all(is_space)),
    }
}

fn value(text: &str) -> Value {
    let text = text.strip_prefix('\n').unwrap_or(text);
    let text = text.strip_suffix('\n').unwrap_or(text).to_owned();
    let text = ENTITIES.iter().fold(text, |text, (entity, letter)| text.replace(entity, letter));
    let trimmed = Some(text.trim_matches(is_space)).filter(|own| own.starts_with(['{', '[']));
    trimmed.and_then(|own| serde_json::from_str(own).ok()).unwrap_or(Value::String(text))
}
