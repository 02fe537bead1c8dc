//! The many spellings of a model's name, and which models are related.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::model_names::names_no_model;

/// Bedrock's `us.anthropic.`. A prefix other than `global.` keeps the request in one region, which costs more.
static CLOUD_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:global\.|(us|us-gov|eu|apac|au|jp|ca|in)\.)?[a-z]+\.([a-z].*)")
        .expect("the expression is valid")
});
/// A date, Bedrock's and Vertex's versions, OpenRouter's variants, or Claude Code's mark for a long context.
static ENDING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([-@][0-9]{4}-?[0-9]{2}-?[0-9]{2}|-latest|@\w+|-v[0-9](:[0-9])?|-[0-9]:[0-9]|:\w+|\[1m\])$")
        .expect("the expression is valid")
});
/// They say nothing of a model's size.
const STAGES: [&str; 4] = ["preview", "latest", "exp", "beta"];
/// No model has a longer name, and the name comes from the client.
const MAX_BYTES: usize = 512;

/// What is left of a name without its punctuation, so that `claude-4.5-sonnet` is `claude-sonnet-4-5`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    words: Vec<String>,
    numbers: Vec<String>,
}

/// A model as a request or a response names it.
pub(super) struct Spelling {
    /// From the name as it is to the barest.
    pub names: Vec<Name>,
    pub is_regional: bool,
    /// Its letters are an id, which may look like a family's name by chance.
    pub is_opaque: bool,
}

impl Name {
    pub fn new(text: &str) -> Self {
        let text = text.to_lowercase();
        let runs = |is_part: fn(char) -> bool| -> Vec<String> {
            text.split(|letter| !is_part(letter)).filter(|run| !run.is_empty()).map(str::to_owned).collect()
        };
        let (words, mut numbers) = (runs(char::is_alphabetic), runs(|digit| digit.is_ascii_digit()));
        if numbers.len() > 1 {
            numbers.pop_if(|last| last == "0");
        }
        Self { words, numbers }
    }

    /// Those of `known` that share its first known word, such as `claude`, and as many of the next as any does.
    pub fn family<'k>(&self, known: &[&'k Self]) -> Vec<&'k Self> {
        // One letter names a family only at the start, as in `o3`.
        let starts_family = |(at, word): (usize, &String)| {
            (at == 0 || word.len() > 1) && known.iter().any(|own| own.words.first() == Some(word))
        };
        let Some(start) = self.words.iter().enumerate().position(starts_family) else { return Vec::new() };
        let mut family = known.to_vec();
        for word in self.words[start..].iter().filter(|word| !STAGES.contains(&word.as_str())) {
            let is_closer = |own: &&Self| match word.len() {
                1 => own.words.first() == Some(word),
                _ => own.words.contains(word),
            };
            if family.iter().any(is_closer) {
                family.retain(is_closer);
            }
        }
        if family.len() == known.len() { Vec::new() } else { family }
    }

    pub fn has_maker_of(&self, other: &Self) -> bool {
        self.words.first() == other.words.first()
    }
}

impl Spelling {
    pub fn new(model: &str) -> Self {
        let model = model[..model.floor_char_boundary(MAX_BYTES)].trim().to_lowercase();
        let mut bare = model.rsplit('/').next().unwrap_or_default();
        let mut names = vec![Name::new(&model)];
        if bare != model {
            names.push(Name::new(bare));
        }
        let prefix = bare.contains('.').then(|| CLOUD_PREFIX.captures(bare)).flatten();
        if let Some(rest) = prefix.as_ref().and_then(|prefix| prefix.get(2)) {
            bare = rest.as_str();
            names.push(Name::new(bare));
        }
        while let Some(ending) = ENDING.find(bare) {
            bare = &bare[..ending.start()];
            names.push(Name::new(bare));
        }
        Self {
            names,
            is_opaque: names_no_model(&model),
            is_regional: prefix.is_some_and(|prefix| prefix.get(1).is_some()),
        }
    }
}
