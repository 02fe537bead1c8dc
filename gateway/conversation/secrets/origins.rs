//! The values that placeholders stand for, and where a history has read them.

use std::collections::{HashMap, HashSet};

use super::quoted::{Quotes, Section};
use super::texts::{call_of, each_text};
use crate::agents::{Caller, read_call};
use crate::conversation::results::SentResult;
use crate::json::Json;
use crate::policy::action::Target;
use crate::policy::budget::{Budget, MAX_MEMORY, MAX_WORK};
use crate::policy::path::{FilePath, Place};
use crate::policy::secrets::assignments::{is_settings_file, split_file};
use crate::policy::secrets::quoting::in_json;
use crate::policy::secrets::{Origin, Scanner, host_around, placeholder};
use crate::policy::word;
use crate::wire::history::{Kind, Request, Side};
use crate::wire::reply::Call;

/// Of files, and of hosts, for one secret.
const MAX_PLACES: usize = 64;
/// How far before a secret the start of its line is looked for.
const MAX_LINE_BYTES: usize = 4096;

/// One secret in one piece of a history.
#[derive(Default)]
struct Sighting {
    hosts: Vec<String>,
    /// As a search has put them before its lines.
    files: Vec<String>,
    /// The file that the person has attached or printed.
    attached: Option<String>,
}

/// For those of the `wanted` placeholders that the history has a value for. With none, it is for all.
pub fn origins(
    request: &Request<'_>,
    (results, held): (&[SentResult], &[Call]),
    caller: &Caller,
    scanner: Scanner<'_>,
    wanted: &HashSet<&str>,
) -> HashMap<String, Origin> {
    let pieces = request.messages.iter().enumerate().flat_map(|(at, message)| {
        let own = message.pieces().iter().enumerate().filter(|(_, piece)| piece.kind != Kind::Reasoning);
        own.map(move |(within, piece)| (Some((at, within)), piece.json.view()))
    });
    let (mut origins, budget) = (HashMap::<String, Origin>::new(), Budget::new(MAX_WORK, MAX_MEMORY));
    let mut quotes = Quotes::default();
    let is_prompt = |(at, within): (usize, usize)| {
        request.messages[at].side == Side::Agent && request.messages[at].pieces()[within].kind != Kind::Result
    };
    for (position, json) in [(None, request.outline.system)].into_iter().chain(pieces) {
        let sightings =
            sightings(json, scanner, wanted, position.is_some_and(is_prompt).then_some(&mut quotes));
        let call =
            position.filter(|_| !sightings.is_empty()).and_then(|own| call_of(request, results, held, own));
        let read = call
            .as_ref()
            .map(|call| budget.temporarily(|| files_of(call, caller, &budget)))
            .unwrap_or_default();
        for ((placeholder, value), Sighting { hosts, files, attached }) in sightings {
            // A call that has the value can print it beside any file's text.
            let is_echo = call.as_ref().is_none_or(|call| call.input.as_str().contains(&in_json(&value)));
            // Later, the model could have had it printed in a URL of its choice.
            let first = || Origin { value: value.clone(), hosts, ..Origin::default() };
            let origin = origins.entry(placeholder).or_insert_with(first);
            origin.is_ambiguous |= origin.value != value;
            let shown = read_from(&read, &files, &caller.place).into_iter().filter(|_| !is_echo);
            for file in shown.chain(attached.map(|own| caller.place.file(&own).into_text())) {
                if origin.files.len() < MAX_PLACES && !origin.files.contains(&file) {
                    origin.files.push(file);
                }
            }
        }
    }
    origins
}

/// By their placeholders and values.
fn sightings(
    json: Json<'_>,
    scanner: Scanner<'_>,
    wanted: &HashSet<&str>,
    mut quotes: Option<&mut Quotes>,
) -> HashMap<(String, String), Sighting> {
    let mut all = HashMap::<_, Sighting>::new();
    let mut add = |text: &str, attached: Option<String>| {
        for found in scanner
            .find(text)
            .into_iter()
            .filter(|own| wanted.is_empty() || wanted.contains(own.placeholder.as_str()))
        {
            let value = &text[found.range.clone()];
            // Otherwise it is an escaped spelling.
            if placeholder::of(placeholder::id_in(&found.placeholder), value) != found.placeholder {
                continue;
            }
            let before = &text[text.floor_char_boundary(found.range.start.saturating_sub(MAX_LINE_BYTES))
                ..found.range.start];
            let file =
                before.rsplit('\n').next().and_then(split_file).filter(|(_, rest)| !rest.starts_with("//"));
            let own = all.entry((found.placeholder, value.to_owned())).or_default();
            own.hosts.extend(host_around(text, &found.range).filter(|_| own.hosts.len() < MAX_PLACES));
            own.files.extend(file.map(|(file, _)| file.to_owned()).filter(|_| own.files.len() < MAX_PLACES));
            own.attached = own.attached.take().or_else(|| attached.clone());
        }
    };
    each_text(json, &mut |text| {
        add(text, None);
        for Section { input, text } in quotes.as_mut().map(|own| own.sections(text)).unwrap_or_default() {
            input.into_iter().for_each(|input| add(&text, only_file(&input)));
        }
    });
    all
}

/// The file of a read's input, or the one settings file that a command names.
fn only_file(input: &str) -> Option<String> {
    if let Ok(fields) = serde_json::from_str::<serde_json::Value>(input) {
        return fields["file_path"].as_str().map(str::to_owned);
    }
    let mut files = input.split([' ', '"', '\'']).filter(|own| is_settings_file(own));
    files.next().filter(|_| files.next().is_none()).map(str::to_owned)
}

/// The files that a call shows text of. An editor's result quotes the file that it has changed.
fn files_of(call: &Call, caller: &Caller, budget: &Budget) -> Vec<FilePath> {
    let parts = read_call(&caller.profile, call.into(), &caller.place, budget).map(|own| own.parts);
    let actions = parts.into_iter().flatten().flat_map(|part| part.actions);
    let shown = actions.filter_map(|action| match action.target {
        Target::Read(file) => Some(file),
        Target::Write(file) if action.pipeline.is_none() => Some(file),
        _ => None,
    });
    let mut files: Vec<_> = shown.take(MAX_PLACES).collect();
    files.dedup_by(|one, other| one.text() == other.text());
    files
}

/// Which of the files that a call has `read` held a secret. Empty if that cannot be told.
fn read_from(read: &[FilePath], listed: &[String], place: &Place) -> Vec<String> {
    let is_exact = |file: &&str| !word::is_glob(file) && !word::is_computed(file);
    let exact = || read.iter().map(FilePath::text).filter(is_exact);
    let in_full = |name: &String| {
        let ending = format!("/{}", name.trim_start_matches("./"));
        exact().find(|own| own.ends_with(&ending)).map_or_else(|| place.file(name).into_text(), str::to_owned)
    };
    let mut files: Vec<_> = listed.iter().filter(|_| !read.is_empty()).map(in_full).collect();
    files.extend(
        exact()
            .filter(|file| read.len() == 1 || (listed.is_empty() && is_settings_file(file)))
            .map(str::to_owned),
    );
    files
}
