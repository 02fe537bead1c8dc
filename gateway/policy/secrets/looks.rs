//! Whether a name or a value looks like that of a secret.

use super::placeholder;
use super::table::TABLE;

/// A shorter value could be part of any text.
pub const SHORTEST_VALUE: usize = 6;
const LONGEST_VALUE: usize = 8192;
/// A longer run of letters is random.
const LONGEST_WORD: usize = 14;
const SHORTEST_RANDOM: usize = 16;
const SHORTEST_HEX_KEY: usize = 32;

/// Whether a value is worth looking for in other texts.
pub fn is_distinctive(value: &str) -> bool {
    let lower = value.to_lowercase();
    let mut words = lower.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_example = |word: &str| TABLE.example_words.has(word) || word.bytes().all(|byte| byte == b'x');
    let is_short_number = value.len() < 8 && value.bytes().all(|byte| byte.is_ascii_digit());
    (SHORTEST_VALUE..=LONGEST_VALUE).contains(&value.len())
        && !is_short_number
        && !words.clone().any(|word| word == "your")
        && !words.all(is_example)
        && placeholder::all_in(value).next().is_none()
}

/// It could occur in a text by chance.
pub fn is_plain_word(value: &str) -> bool {
    let mut later = value.bytes().skip(1);
    value.len() <= LONGEST_WORD
        && (value.bytes().all(|byte| byte.is_ascii_digit())
            || (value.starts_with(char::is_alphabetic)
                && later.all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte))))
}

/// Whether it looks like a generated key, and not like a name, a path or a digest.
pub(super) fn is_random(value: &str) -> bool {
    let kind = |own: u8| (own.is_ascii_digit(), own.is_ascii_uppercase());
    let changes = value
        .as_bytes()
        .windows(2)
        .filter(|own| own.iter().all(u8::is_ascii_alphanumeric) && kind(own[0]) != kind(own[1]));
    let in_words = value.split(|own: char| !own.is_ascii_lowercase()).map(str::len).filter(|own| *own > 3);
    value.len() >= SHORTEST_RANDOM
        && value.bytes().all(|own| own.is_ascii_alphanumeric() || b"_-+/=".contains(&own))
        && !value.starts_with('/')
        && [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase]
            .iter()
            .all(|is| value.as_bytes().iter().any(is))
        && value.split(['_', '-', '/']).any(|own| own.len() >= SHORTEST_RANDOM * 3 / 4)
        && changes.count() * 4 >= value.len().min(SHORTEST_HEX_KEY)
        && in_words.sum::<usize>() * 2 <= value.len()
}

/// In capitals, as the variables of an environment are.
pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|own: char| own.is_ascii_uppercase())
        && name.bytes().all(|own| own.is_ascii_uppercase() || own.is_ascii_digit() || own == b'_')
}

/// For a header or a parameter.
pub(super) fn names_credential(name: &str) -> bool {
    name.eq_ignore_ascii_case("authorization") || is_secret_name(name, true)
}

/// Its value gives it away, and its name does not say that it is something else.
pub(super) fn is_unnamed_key(name: &str, value: &str) -> bool {
    let is_hex = value.len() >= SHORTEST_HEX_KEY && value.bytes().all(|own| own.is_ascii_hexdigit());
    let is_other = |word: &str| TABLE.harmless_words.has(word) || TABLE.identifier_words.has(word);
    is_variable_name(name) && (is_hex || is_random(value)) && is_distinctive(value) && {
        let name = name.to_lowercase();
        !name.split('_').any(is_other)
            && !name.rsplit('_').next().is_some_and(|own| TABLE.harmless_endings.has(own))
    }
}

pub(super) fn is_secret_pair(name: &str, value: &str) -> bool {
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && (value.contains('.') || !value.contains(char::is_uppercase)));
    let is_variable = value
        .strip_prefix('$')
        .is_some_and(|rest| rest.bytes().all(|own| own.is_ascii_uppercase() || own == b'_'));
    let is_computed = ["${", "$(", "{{", "<%", "-----BEGIN"].iter().any(|own| value.starts_with(own))
        || value.contains("://")
        || (value.contains("${") && value.ends_with('}'))
        || (value.starts_with(['<', '[', '{']) && value.ends_with(['>', ']', '}']));
    let is_words = value.split(['_', '-', '.', ':', ',', ' ']).all(is_plain_word);
    is_secret_name(name, !is_words) && !is_path && !is_variable && !is_computed && is_distinctive(value)
}

fn is_secret_name(name: &str, takes_weak: bool) -> bool {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    let words: Vec<_> = spaced.split_whitespace().collect();
    let Some(last) = words.last() else { return false };
    // A vault's secret id is its password.
    let is_harmless = TABLE.harmless_endings.has(last) && !words.ends_with(&["secret", "id"]);
    let is_strong = |end: usize| {
        let joined = words[end.saturating_sub(1)..=end].concat();
        TABLE.secret_words.iter().any(|own| joined.ends_with(own))
            || (TABLE.short_secret_words.has(words[end]) && (words.len() > 1 || *last != "pwd"))
    };
    !is_harmless
        && !words.iter().any(|word| TABLE.harmless_words.has(word))
        && ((0..words.len()).any(is_strong) || (takes_weak && TABLE.weak_secret_words.has(last)))
}
