//! Telling the short values of a tool's answer, such as the names that it lists, from the text that people wrote into it.

const MAX_VALUE_BYTES: usize = 100;

#[derive(Default)]
pub(super) struct Split<'t> {
    pub values: Vec<&'t str>,
    /// Anybody can get their own address into a mailbox, so these are no values of the server's.
    pub senders: Vec<&'t str>,
    pub prose: String,
}

/// An answer that is not JSON, YAML or the like is prose, but for the ids in its labels.
pub(super) fn split(answer: &str) -> Split<'_> {
    let answer = answer.trim();
    if answer.starts_with(['[', '{']) {
        quoted(answer)
    } else if value_of(answer.lines().next().unwrap_or_default()).is_some() {
        lines(answer)
    } else {
        plain(answer)
    }
}

impl<'t> Split<'t> {
    fn add_field(&mut self, key: &str, text: &'t str, may_be_value: bool) {
        let is_sender = || ["from", "sender", "reply"].iter().any(|own| key.to_lowercase().contains(own));
        if may_be_value && text.len() <= MAX_VALUE_BYTES && text.contains('@') && is_sender() {
            self.senders.push(text);
        } else {
            self.add(text, may_be_value);
        }
    }

    fn add(&mut self, text: &'t str, may_be_value: bool) {
        if may_be_value && text.len() <= MAX_VALUE_BYTES {
            self.values.push(text);
        } else {
            self.add_prose(text);
        }
    }

    fn add_prose(&mut self, text: &str) {
        self.prose.extend([text, "\n"]);
    }
}

fn quoted(answer: &str) -> Split<'_> {
    let (mut split, mut rest, mut key) = (Split::default(), answer, "");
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
        split.add_field(key, text, end.is_some() && !text.contains("\\n") && !text.contains('\n'));
        key = if text.len() <= MAX_VALUE_BYTES { text } else { "" };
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
            Some(value) => split.add_field(&line[..line.len() - value.len()], value, true),
            None => split.add(line, false),
        }
    }
    split
}

/// A short line such as `File f19: Budget` or `Related: f20` lists an id.
fn plain(answer: &str) -> Split<'_> {
    let mut split = Split::default();
    for line in answer.lines() {
        let labelled = line
            .split_once(": ")
            .filter(|(label, _)| line.len() <= MAX_VALUE_BYTES && label.split(' ').count() <= 2);
        let words = labelled
            .into_iter()
            .flat_map(|(label, rest)| label.rsplit(' ').take(1).chain(rest.split(' ').take(1)));
        let is_id = |word: &&str| {
            word.contains(|own: char| own.is_ascii_digit())
                && word.chars().all(|own| own.is_alphanumeric() || "-_".contains(own))
        };
        let id = { words }.find(is_id);
        split.values.extend(id);
        split.add_prose(&id.map_or_else(|| line.to_owned(), |id| line.replacen(id, "", 1)));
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
