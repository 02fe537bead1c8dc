//! Telling the short values of a tool's answer, such as the names that it lists, from the text that people wrote into it.

const MAX_VALUE_BYTES: usize = 100;

#[derive(Default)]
pub(super) struct Split<'t> {
    pub values: Vec<&'t str>,
    pub prose: String,
}

/// An answer that is not JSON, YAML or the like is all prose.
pub(super) fn split(answer: &str) -> Split<'_> {
    let answer = answer.trim();
    if answer.starts_with(['[', '{']) {
        quoted(answer)
    } else if value_of(answer.lines().next().unwrap_or_default()).is_some() {
        lines(answer)
    } else {
        Split { values: Vec::new(), prose: answer.to_owned() }
    }
}

impl<'t> Split<'t> {
    fn add(&mut self, text: &'t str, may_be_value: bool) {
        if may_be_value && text.len() <= MAX_VALUE_BYTES {
            self.values.push(text);
        } else {
            self.prose.extend([text, "\n"]);
        }
    }
}

fn quoted(answer: &str) -> Split<'_> {
    let (mut split, mut rest) = (Split::default(), answer);
    while let Some(start) = rest.find(['"', '\'']) {
        let (quote, mut is_escaped) = (rest.as_bytes()[start], false);
        split.add(&rest[..start], true);
        rest = &rest[start + 1..];
        let end = rest.bytes().position(|byte| {
            let is_end = byte == quote && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        });
        let text = &rest[..end.unwrap_or(rest.len())];
        split.add(text, end.is_some() && !text.contains("\\n") && !text.contains('\n'));
        rest = rest.get(text.len() + 1..).unwrap_or_default();
    }
    split.add(rest, false);
    split
}

fn lines(answer: &str) -> Split<'_> {
    let (mut split, mut lines) = (Split::default(), answer.lines().peekable());
    while let Some(line) = lines.next() {
        let goes_on = lines.peek().is_some_and(|next| value_of(next).is_none());
        match value_of(line).filter(|_| !goes_on) {
            Some(value) => split.add(value, true),
            None => split.add(line, false),
        }
    }
    split
}

/// What follows the dash of an item, or the name of a field.
fn value_of(line: &str) -> Option<&str> {
    let item = line.trim_start().strip_prefix("- ");
    let (key, value) = item.unwrap_or(line.trim_start()).split_once(':').unwrap_or_default();
    let is_key = !key.is_empty()
        && key.chars().all(|letter| letter.is_alphanumeric() || "_-@.'".contains(letter))
        && (value.is_empty() || value.starts_with(' '));
    if is_key { Some(value.trim()) } else { item }
}
