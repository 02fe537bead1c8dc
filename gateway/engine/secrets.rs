//! What a call does with secrets, and the call with the real values in place of its placeholders.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use crate::agents::{CallReading, NativeCall, Refused};
use crate::json::Json;
use crate::policy::action::{Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::Place;
use crate::policy::secret_use::{SecretUse, State, Usage};
use crate::policy::secrets::quoting::{Surroundings, in_code, in_json, spellings, without_margins};
use crate::policy::secrets::{KnownValues, Mentions, Origin, Scanner, placeholder, placements, sent_files};
use crate::wire::reply::Input;

/// Of looking for secrets in one byte.
const SCAN_WORK: usize = 8;

/// What is known of a call's secrets beforehand.
#[derive(Clone, Copy, Default)]
pub struct SecretFacts<'a> {
    /// From its survey, or from the log. With `None` they are worked out from the call alone.
    pub uses: Option<&'a [SecretUse]>,
    pub known: Option<&'a KnownValues>,
    /// For a call that is tried: each placeholder counts as read from this file.
    pub read_from: Option<&'a str>,
}

#[derive(Clone, Default)]
pub struct Survey {
    pub uses: Vec<SecretUse>,
    /// With the values. `None` if none has been put back.
    pub input: Option<Input>,
    /// Each spelling of those values, with its placeholder.
    pub spellings: Vec<(String, String)>,
    /// A value would change which commands run, so the call must not be released.
    pub breaks_out: bool,
}

pub type ReadCall<'a> = &'a dyn Fn(NativeCall<'_>) -> Result<CallReading, Refused>;
pub type FindOrigins<'a> = &'a dyn Fn(&HashSet<&str>) -> HashMap<String, Origin>;

impl SecretFacts<'_> {
    /// For a call whose placeholders cannot be traced, and are not to count against it.
    pub const NONE: Self = Self { uses: Some(&[]), known: None, read_from: None };
}

/// Whether an input has a secret or a placeholder.
pub fn mentions_secret(input: &Input, scanner: Scanner<'_>) -> bool {
    let mut has_one = false;
    with_texts(input, |text| {
        has_one = has_one || placeholder::all_in(text).next().is_some() || !scanner.find(text).is_empty();
        None
    });
    has_one
}

pub(super) fn survey(
    call: NativeCall<'_>,
    scanner: Scanner<'_>,
    read: ReadCall<'_>,
    find_origins: FindOrigins<'_>,
    budget: &Budget,
) -> Result<Survey, Refused> {
    budget.spend(SCAN_WORK * call.input.as_str().len())?;
    if !mentions_secret(call.input, scanner) {
        return Ok(Survey::default());
    }
    let mut mentions = Mentions::of_input(call.input.as_str());
    let Some(marked) = with_texts(call.input, |text| mentions.add(text, scanner)) else {
        return Ok(Survey::default());
    };
    let origins = find_origins(&mentions.list.iter().map(|own| own.placeholder.as_str()).collect());
    for mention in &mut mentions.list {
        budget.keep(16 * STEP + mention.text.len())?;
        if let Some(origin) = origins.get(&mention.placeholder) {
            budget.keep(
                32 * origin.value.len()
                    + origin.files.iter().chain(&origin.hosts).map(String::len).sum::<usize>(),
            )?;
            mention.trace_to(origin, scanner);
        }
    }
    let reading = read(NativeCall { input: &marked, ..call })?;
    let code =
        format!("{} {}", marked.as_str(), serde_json::to_string(&reading.followed).unwrap_or_default());
    let placements = placements(&reading.parts, &mentions, &code, budget)?;
    let (mut uses, mut texts, mut shown) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
    let is_escaped = reading.is_program() && !marked.as_str().contains("String.raw`");
    for (mention, placement) in mentions.list.iter().zip(&placements) {
        let (placeholder, usage) = (&mention.placeholder, placement.usage());
        uses.insert(SecretUse {
            part: placement.part,
            placeholder: placeholder.clone(),
            state: mention.state,
            usage,
        });
        if mention.state != State::Known || usage == Usage::Look || mention.origin.value.is_empty() {
            texts.push(None);
            continue;
        }
        budget.spend(32 * placement.surroundings.bytes())?;
        let value = without_margins(&mention.origin.value);
        let mut layers = vec![value.clone()];
        let inner = placement.surroundings.spell(&value, &mut layers);
        let text = if is_escaped { in_code(&inner, true) } else { inner.clone() };
        layers.dedup();
        budget.keep(16 * layers.len() * text.len())?;
        let all = layers.iter().flat_map(|own| spellings(own));
        let all = all.chain([value.to_lowercase(), in_json(&text), text.clone(), inner]);
        shown.extend(all.filter(|own| !own.is_empty()).map(|own| (own, placeholder.clone())));
        texts.push(Some((text, value, placement.surroundings)));
    }
    let mut survey = Survey {
        uses: uses.into_iter().collect(),
        spellings: shown.into_iter().collect(),
        ..Survey::default()
    };
    if texts.iter().all(Option::is_none) {
        return Ok(survey);
    }
    let is_list = !reading.is_program() && has_word_list(&reading);
    survey.input = with_texts(&marked, |own| {
        let spelt = |number: usize| match &texts[number] {
            // A word of a list is no script, unless a shell gets it as one.
            Some((_, value, Surroundings::Shell(_))) if is_list && !own.contains(char::is_whitespace) => {
                value
            }
            Some((text, ..)) => text,
            None => &mentions.list[number].text,
        };
        placeholder::replace(own, mentions.in_text(own).map(|(range, number)| (range, spelt(number))))
    });
    if let Some(input) = &survey.input {
        let with_values = read(NativeCall { input, ..call })?;
        survey.breaks_out = !with_values.parts.iter().map(outline).eq(reading.parts.iter().map(outline));
    }
    Ok(survey)
}

/// For the files that the parts send or commit, and that the history has read a secret from.
pub(super) fn in_sent_files(
    parts: &[Part],
    place: &Place,
    find_origins: FindOrigins<'_>,
    budget: &Budget,
) -> Result<Vec<SecretUse>, OverBudget> {
    let (origins, mut uses) = (LazyCell::new(|| find_origins(&HashSet::new())), BTreeSet::new());
    for (number, part) in parts.iter().enumerate() {
        for file in sent_files(part, place, budget)? {
            let files = origins.values().flat_map(|own| &own.files);
            budget.spend(
                STEP * origins.len() + files.map(|own| STEP + own.len() + file.path.len()).sum::<usize>(),
            )?;
            let held = origins.iter().filter(|(_, origin)| origin.files.iter().any(|own| file.covers(own)));
            uses.extend(held.map(|(own, _)| SecretUse {
                part: number,
                placeholder: own.clone(),
                state: State::Literal,
                usage: Usage::Sent,
            }));
        }
    }
    Ok(uses.into_iter().collect())
}

/// Gives each part its uses. Those of a part that a hook has taken away go to the last.
pub(super) fn add_uses(parts: &mut [Part], uses: &[SecretUse], budget: &Budget) -> Result<(), OverBudget> {
    budget.keep(2 * STEP * uses.len())?;
    let last = parts.len().saturating_sub(1);
    for own in uses {
        parts.get_mut(own.part.min(last)).into_iter().for_each(|part| part.secrets.push(own.clone()));
    }
    Ok(())
}

/// The input with those of its texts changed that `change` gives a new one for. `None` if it gives none.
pub fn with_texts(input: &Input, mut change: impl FnMut(&str) -> Option<String>) -> Option<Input> {
    match input {
        Input::Text(text) => change(text).map(Input::Text),
        Input::Json(text) => Some(Input::Json(Json::parse(text).ok()?.with_strings(change)?.into_string())),
    }
}

/// How many words each of a part's commands has.
fn outline(part: &Part) -> Vec<usize> {
    let commands = part
        .actions
        .iter()
        .filter_map(|own| if let Target::Execute(own) = &own.target { Some(own) } else { None });
    commands.map(|command| command.words.len()).collect()
}

/// Whether the command is given as a list of words.
fn has_word_list(reading: &CallReading) -> bool {
    [&reading.input["command"], &reading.input["cmd"], &reading.input["action"]["command"]]
        .iter()
        .any(|own| own.is_array())
}
