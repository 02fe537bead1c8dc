//! Spelling a secret so that it stands for itself where it is put.

use std::ops::Range;

use super::known::stands_alone;
use super::looks::is_distinctive;
use super::placeholder;
use super::shell_spot::{Quote, Spot};

/// Of scripts in scripts.
const MAX_DEPTH: usize = 4;

/// The kind of text that a value goes into, with that text up to its place.
#[derive(Clone, Copy, Debug, Default)]
pub enum Surroundings<'t> {
    #[default]
    Plain,
    Patch(&'t str),
    Shell(&'t str),
    PowerShell(&'t str),
}

impl Surroundings<'_> {
    /// The length of the text that [`Self::spell`] and [`Self::variable`] go over.
    pub fn bytes(self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Patch(before) | Self::Shell(before) | Self::PowerShell(before) => before.len(),
        }
    }

    /// `inner` gets the value as each program inside a shell command is given it.
    pub fn spell(self, value: &str, inner: &mut Vec<String>) -> String {
        match self {
            Self::Plain => value.to_owned(),
            Self::Patch(before) => in_patch(before, value),
            Self::Shell(before) => in_shell(before, value, 0, inner),
            Self::PowerShell(before) => in_powershell(before, value),
        }
    }

    /// The variable that the value is assigned to.
    pub fn variable(self) -> Option<String> {
        match self {
            Self::Shell(before) => {
                let inner = |spot: &Spot| spot.inner_script().map(Spot::after);
                let spot = std::iter::successors(Some(Spot::after(before)), inner).take(MAX_DEPTH).last()?;
                spot.variable().map(str::to_owned)
            }
            Self::PowerShell(before) => {
                let statement = before.rsplit(['\n', ';']).next()?.trim_start();
                let (name, _) = statement
                    .get(5..)
                    .filter(|_| statement[..5].eq_ignore_ascii_case("$env:"))?
                    .split_once('=')?;
                Some(name.trim().to_owned())
            }
            Self::Plain | Self::Patch(_) => None,
        }
    }
}

/// For a string of JavaScript or Python, whichever its quotes are.
pub fn in_code(value: &str, has_templates: bool) -> String {
    on_one_line(&escaped(value, if has_templates { "\\'\"`$" } else { "\\'\"" }))
}

/// The value, and how it is likely to stand in JSON, in a command and in a URL.
pub fn spellings(value: &str) -> Vec<String> {
    let in_url = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    let mut all = vec![value.to_owned(), in_url, value.replace('\'', r"'\''"), escaped(value, "\\\"$`")];
    all.extend([escaped(value, "\\$`"), in_sed("s/", false, value), in_code(value, true)]);
    all.extend(all.clone().iter().map(|own| in_json(own)));
    all.sort();
    all.dedup();
    all
}

pub fn in_json(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// A private key is read with the numbers of its lines, or the marks of a diff, which are no part of it.
pub fn without_margins(value: &str) -> String {
    fn after_number(line: &str) -> Option<&str> {
        let rest = line.trim_start().strip_prefix(|own: char| own.is_ascii_digit())?;
        let rest = rest.trim_start_matches(|own: char| own.is_ascii_digit());
        rest.strip_prefix(['\t', '→'])
            .or_else(|| rest.strip_prefix([':', '|']).map(|own| own.strip_prefix(' ').unwrap_or(own)))
    }
    let Some((first, rest)) = value.split_once('\n') else { return value.to_owned() };
    let mark = ['-', '+'].into_iter().find(|mark| rest.contains(&format!("\n{mark}-----END")));
    let later: Option<Vec<_>> = rest
        .split('\n')
        .map(|line| mark.map_or_else(|| after_number(line), |mark| line.strip_prefix(mark)))
        .collect();
    later.map_or_else(|| value.to_owned(), |later| format!("{first}\n{}", later.join("\n")))
}

/// Where a text shows a value that has been put back, also if a `…` cuts it short. A common one counts only as a word.
pub fn places_of(spelling: &str, text: &str) -> Vec<Range<usize>> {
    let whole = text.match_indices(spelling).map(|(at, _)| at..at + spelling.len());
    let mut places: Vec<_> = whole.collect();
    if !places.is_empty() && !is_distinctive(spelling) {
        let placeholders: Vec<_> = placeholder::all_in(text).map(|(range, _)| range).collect();
        places.retain(|range| stands_alone(text, range) && !placeholder::overlaps(&placeholders, range));
    }
    if let Some(end) = text.rfind('…') {
        let mut starts = (4..spelling.len()).rev().filter_map(|length| spelling.get(..length));
        places.extend(starts.find(|start| text[..end].ends_with(start)).map(|start| end - start.len()..end));
    }
    places
}

fn in_shell(before: &str, value: &str, depth: usize, inner: &mut Vec<String>) -> String {
    let spot = Spot::after(before);
    let value = match spot.inner_script() {
        Some(script) if depth < MAX_DEPTH => in_shell(script, value, depth + 1, inner),
        _ => in_argument(&spot, value),
    };
    inner.push(value.clone());
    let is_plain = value.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./:=@%+".contains(letter));
    match spot.quote {
        Quote::None if is_plain => value,
        Quote::None => format!("'{}'", value.replace('\'', r"'\''")),
        Quote::Single => value.replace('\'', r"'\''"),
        Quote::Double => escaped(&value, "\\\"$`"),
        Quote::Escapes => escaped(&value, "\\'"),
        Quote::Expanded => escaped(&value, "\\$`"),
        Quote::Verbatim => value,
        Quote::Comment => on_one_line(&value),
    }
}

/// For the program that gets the word.
fn in_argument(spot: &Spot, value: &str) -> String {
    let is_extended = |word: &String| {
        word == "--regexp-extended"
            || (word.starts_with('-') && !word.starts_with("--") && word.contains(['E', 'r']))
    };
    match () {
        () if spot.word.contains("*** Begin Patch") || spot.word.contains("\n@@ ") => {
            in_patch(&spot.word, value)
        }
        () if spot.is_code() && spot.runs(&["perl"]) => {
            on_one_line(&escaped(value, r##"!"#$%&'()*+,./:;<=>?@[\]^`{|}~"##))
        }
        () if spot.is_code() && spot.runs(&["python", "ruby"]) => in_code(value, false),
        () if spot.is_code() && spot.runs(&["node", "bun", "deno"]) => in_code(value, true),
        () if spot.is_in_heredoc() => value.to_owned(),
        () if spot.runs(&["sed", "gsed"]) => in_sed(&spot.word, spot.words.iter().any(is_extended), value),
        () if spot.words.last().is_some_and(|word| word == "printf") => {
            escaped(value, "\\").replace('%', "%%")
        }
        () if spot.words.ends_with(&["echo".to_owned(), "-e".to_owned()]) => escaped(value, "\\"),
        () if spot.word.starts_with("{\"") => in_json(value),
        () => value.to_owned(),
    }
}

/// These escapes mean the same in a pattern and in its replacement.
fn in_sed(script: &str, is_extended: bool, value: &str) -> String {
    let mut pairs = script.chars().zip(script.chars().skip(1));
    let delimiter = pairs
        .find(|(command, next)| *command == 's' && "/|#,@:!%~".contains(*next))
        .map_or('/', |(_, own)| own);
    let special = format!(r"\/&.*[]^${delimiter}{}", if is_extended { "+?(){}|" } else { "" });
    on_one_line(&escaped(value, &special))
}

/// Each further line gets the mark of the first.
fn in_patch(before: &str, value: &str) -> String {
    let line = before.rsplit('\n').next().unwrap_or_default();
    let mark = line.chars().next().filter(|mark| "+- ".contains(*mark)).unwrap_or(' ');
    value.replace('\n', &format!("\n{mark}"))
}

fn in_powershell(before: &str, value: &str) -> String {
    let (mut quote, mut letters) = (None, before.chars());
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (None | Some('"'), '`') => drop(letters.next()),
            (None, '\'' | '"') => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            _ => {}
        }
    }
    match quote {
        Some('"') => value.replace('`', "``").replace('"', "`\"").replace('$', "`$"),
        Some(_) => value.replace('\'', "''"),
        None if value.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter)) => {
            value.to_owned()
        }
        None => format!("'{}'", value.replace('\'', "''")),
    }
}

fn escaped(value: &str, special: &str) -> String {
    value
        .chars()
        .flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

fn on_one_line(value: &str) -> String {
    value.replace('\n', r"\n").replace('\r', r"\r")
}
