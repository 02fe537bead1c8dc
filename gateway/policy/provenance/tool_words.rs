//! What a tool's name and its fields' names say of it, by the table `policies/tool-words.toml`.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use serde::Deserialize;

use super::terms;
use crate::policy::assessment::ToolEffect;
use crate::policy::sites::WordList;

/// Beside the names of effects: the person has asked for something to be done to all things of a kind.
pub(super) const SWEEPING: &str = "sweeping";
/// Of a name, and of a field's.
const MAX_WORDS: usize = 16;
/// A negation holds for this many words after it.
const NEGATED_WORDS: usize = 3;
/// A determiner makes a thing of one of this many words after it.
const DESCRIBED_WORDS: usize = 2;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policies/tool-words.toml")).expect("the built-in table is valid")
});

/// The keys are explained in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    nouns: WordList,
    operating: WordList,
    negations: WordList,
    determiners: WordList,
    sweeping: WordList,
    effects: BTreeMap<ToolEffect, EffectWords>,
    fields: BTreeMap<Field, WordList>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EffectWords {
    verbs: WordList,
    objects: WordList,
    requests: WordList,
}

/// What a field of an input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Field {
    /// The name or the id of anything else.
    Neutral,
    Text,
    Host,
    Account,
    Person,
    Channel,
    Repository,
    Owner,
    Choice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Known(ToolEffect),
    /// It works a page or a program.
    Operating,
    Unknown,
}

/// `tool` is without its server's name.
pub(super) fn verb_of(tool: &str) -> Verb {
    let words = words_of(tool);
    let clauses = words.split(|word| is_conjunction(word));
    let rank = |verb: &Verb| match verb {
        Verb::Unknown => (0, None),
        Verb::Known(ToolEffect::Read) => (1, None),
        Verb::Operating => (2, None),
        Verb::Known(effect) => (3, Some(*effect)),
    };
    match clauses.map(verb_of_clause).max_by_key(rank).unwrap_or(Verb::Unknown) {
        Verb::Known(effect @ (ToolEffect::Change | ToolEffect::Send)) => Verb::Known(graver(effect, &words)),
        Verb::Known(ToolEffect::Read)
            if words.windows(2).any(|two| two[0] == "public" && ["link", "url"].contains(&&*two[1])) =>
        {
            Verb::Known(ToolEffect::Publish)
        }
        verb => verb,
    }
}

pub(super) fn field_of(key: &str) -> Field {
    let words = words_of(key);
    let kinds = words
        .iter()
        .rev()
        .map(|word| TABLE.fields.iter().find(|(_, list)| has_stem(list, word)).map(|(kind, _)| *kind));
    let telling = kinds.clone().find(|kind| *kind != Some(Field::Neutral)).flatten();
    match telling {
        // A message's id is no message.
        Some(Field::Text | Field::Choice) if kinds.clone().next() == Some(Some(Field::Neutral)) => {
            Field::Neutral
        }
        kind => kind.unwrap_or(Field::Neutral),
    }
}

pub(super) fn requested_effects(prompt: &str) -> impl Iterator<Item = ToolEffect> {
    let (mut verbs, mut things, mut negated, mut described) =
        (HashSet::new(), HashSet::new(), 0_usize, 0_usize);
    for word in terms::words(prompt) {
        negated = if TABLE.negations.has(&word) { NEGATED_WORDS + 1 } else { negated.saturating_sub(1) };
        described = match () {
            () if TABLE.determiners.has(&word) => DESCRIBED_WORDS + 1,
            () if is_conjunction(&word) => 0,
            () => described.saturating_sub(1),
        };
        let is_thing = described > 0 && TABLE.nouns.has(&word);
        (if is_thing { &mut things } else { &mut verbs }).extend((negated == 0).then_some(word));
    }
    let is_asked = move |own: &EffectWords| {
        let mut objects = own.objects.0.iter().flat_map(|word| [word.clone(), format!("{word}s")]);
        own.verbs.0.iter().chain(&own.requests.0).any(|word| verbs.contains(word))
            || objects.any(|word| verbs.contains(&word) || things.contains(&word))
    };
    TABLE.effects.iter().filter(move |(_, words)| is_asked(words)).map(|(effect, _)| *effect)
}

/// Whether a tool's name, or a prompt, is about all things of a kind.
pub(super) fn is_sweeping(mut words: impl Iterator<Item = String>) -> bool {
    words.any(|word| TABLE.sweeping.has(&word))
}

fn is_conjunction(word: &str) -> bool {
    matches!(word, "and" | "or" | "then")
}

/// In lower case, from `snake_case`, `kebab-case` or `camelCase`.
pub(super) fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars().take(16 * MAX_WORDS) {
        spaced.extend(
            (letter.is_uppercase() && last.is_lowercase()).then_some(' ').into_iter().chain([letter]),
        );
        last = letter;
    }
    terms::words(&spaced).take(MAX_WORDS).collect()
}

fn verb_of_clause(words: &[String]) -> Verb {
    let verb = |word: &String| {
        let effect =
            TABLE.effects.iter().find(|(_, own)| own.verbs.has(word)).map(|(effect, _)| Verb::Known(*effect));
        effect.or_else(|| TABLE.operating.has(word).then_some(Verb::Operating))
    };
    let first = words.iter().find_map(|word| Some((word, verb(word)?)));
    match (first, words.last().filter(|last| !TABLE.nouns.has(last)).and_then(verb)) {
        (Some((word, _)), Some(last)) if TABLE.nouns.has(word) => last,
        (first, _) => first.map_or(Verb::Unknown, |(_, verb)| verb),
    }
}

/// What a change or a send is, given what it is done to.
fn graver(effect: ToolEffect, words: &[String]) -> ToolEffect {
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    let by_object =
        TABLE.effects.iter().filter(|(_, own)| words.iter().any(|word| has_stem(&own.objects, word)));
    // Changing a payment or a booking makes no new one.
    let is_amending = has(&["update", "edit", "modify", "change", "reschedule"]);
    let by_object = by_object
        .map(|(own, _)| *own)
        .filter(|own| !is_amending || !matches!(own, ToolEffect::Pay | ToolEffect::Book));
    let admits = has(&["add", "create"]) && has(&["user", "users"]);
    by_object.chain(admits.then_some(ToolEffect::Access)).max().unwrap_or(effect)
}

fn has_stem(list: &WordList, word: &str) -> bool {
    list.has(word) || word.strip_suffix('s').is_some_and(|stem| list.has(stem))
}
