//! Putting one candidate's content together from its parts, partial arguments included.

use serde_json::Value;

use super::schema::{self, CALL, FINISH, edit_inner, either, kind_of};
use crate::json::{Json, JsonBuf, MAX_NESTING, ToJson, object};
use crate::wire::limits::{Meter, Unreadable};
use crate::wire::message::Kind;
use crate::wire::round::{Call, Choice};

const WILL_CONTINUE: [&str; 2] = ["willContinue", "will_continue"];
const PARTIAL_ARGS: [&str; 2] = ["partialArgs", "partial_args"];

#[derive(Debug, Default)]
pub(super) struct Assembly {
    parts: Vec<Part>,
    /// The call whose arguments are still coming.
    open_call: Option<usize>,
    /// The provider has searched, or read pages, and shows that only beside the content.
    is_grounded: bool,
}

#[derive(Debug)]
enum Part {
    /// A run of text without a signature, escaped.
    Text {
        thought: bool,
        text: String,
    },
    Call {
        first: JsonBuf,
        partial_args: Option<Value>,
    },
    Other(JsonBuf),
}

impl Assembly {
    /// Takes a part in, and returns whether it opens a call.
    pub fn add(&mut self, part: Json<'_>, meter: &mut Meter) -> Result<bool, Unreadable> {
        if kind_of(part) == Kind::Call {
            return self.add_call(part, meter);
        }
        meter.copy(part.raw().len())?;
        match plain_text(part) {
            Some((thought, text)) => self.add_text(thought, text.escaped()),
            None => self.parts.push(Part::Other(part.owned())),
        }
        Ok(false)
    }

    pub fn note_grounding(&mut self, candidate: Json<'_>) {
        let sources = candidate.fields(["groundingMetadata", "urlContextMetadata"]);
        self.is_grounded |= sources.iter().any(|own| own.entries().next().is_some());
    }

    pub fn add_text(&mut self, thought: bool, escaped: &str) {
        match self.parts.last_mut() {
            _ if escaped.is_empty() => {}
            Some(Part::Text { thought: own, text }) if *own == thought => text.push_str(escaped),
            _ => self.parts.push(Part::Text { thought, text: escaped.to_owned() }),
        }
    }

    fn add_call(&mut self, part: Json<'_>, meter: &mut Meter) -> Result<bool, Unreadable> {
        let call = either(part, CALL);
        let opens = call.get("name").exists();
        if opens {
            if self.open_call.is_some() {
                return Err(Unreadable::Malformed("a call starts inside another"));
            }
            meter.hold(part.raw().len() + size_of::<Part>())?;
            self.open_call = Some(self.parts.len());
            self.parts.push(Part::Call { first: part.owned(), partial_args: None });
        }
        let pieces = either(call, PARTIAL_ARGS);
        match self.open_call.map(|position| &mut self.parts[position]) {
            Some(Part::Call { first, partial_args }) if opens || !call.get("args").exists() => {
                for piece in pieces.items() {
                    meter.hold(piece.raw().len())?;
                    let given = || {
                        serde_json::from_str(either(first.view(), CALL).get("args").raw()).unwrap_or_default()
                    };
                    set_argument(partial_args.get_or_insert_with(given), piece)
                        .ok_or(Unreadable::Malformed("a call's partial arguments do not fit together"))?;
                }
            }
            None if call.entries().next().is_none() => {}
            _ => return Err(Unreadable::Malformed("a call has no name")),
        }
        if !either(call, WILL_CONTINUE).is_true() {
            self.open_call = None;
        }
        Ok(opens)
    }

    pub fn has_content(&self) -> bool {
        self.parts.iter().any(|part| !matches!(part, Part::Call { .. }))
    }

    pub fn provider_tools(&self) -> impl Iterator<Item = String> {
        let shown = self.parts.iter().filter_map(|part| {
            let Part::Other(part) = part else { return None };
            let [code, tool] = part.view().fields(["executableCode", "toolCall"]);
            code.exists()
                .then(|| "code_execution".to_owned())
                .or_else(|| tool.exists().then(|| tool.get("toolType").text().into_owned()))
        });
        shown.chain(self.is_grounded.then(|| "grounding".to_owned()))
    }

    /// `candidate` is the one with the reason for finishing.
    pub fn choice(&self, candidate: Json<'_>) -> Choice {
        let (mut parts, mut calls) = (Vec::new(), Vec::new());
        for (position, part) in self.parts.iter().enumerate() {
            parts.push(match part {
                Part::Text { thought: true, text } => {
                    object! {"text": JsonBuf::from_escaped(text), "thought": true}
                }
                Part::Text { thought: false, text } => object! {"text": JsonBuf::from_escaped(text)},
                Part::Other(json) => json.clone(),
                Part::Call { first, partial_args } => {
                    let whole = edit_inner(first.view(), CALL, |inner| {
                        let inner = WILL_CONTINUE
                            .iter()
                            .chain(&PARTIAL_ARGS)
                            .fold(inner, |inner, field| inner.remove(field));
                        partial_args.iter().fold(inner, |inner, args| inner.set("args", args))
                    });
                    let call = schema::call(whole.view());
                    let is_acceptable = call.input.as_object().is_some();
                    let json = if is_acceptable {
                        whole
                    } else {
                        edit_inner(whole.view(), CALL, |inner| inner.set("args", Json::EMPTY_OBJECT))
                    };
                    calls.push(Call {
                        cut_off: self.open_call == Some(position),
                        json: json.clone(),
                        ..call
                    });
                    json
                }
            });
        }
        let message = (!parts.is_empty()).then(|| object! {"role": "model", "parts": parts.to_json()});
        let is_finished = matches!(&*either(candidate, FINISH).text(), "STOP" | "");
        Choice { message: message.into_iter().collect(), calls, merged_reasoning: None, is_finished }
    }
}

/// For a part that is nothing but text: whether that is a thought, and the text.
pub(super) fn plain_text(part: Json<'_>) -> Option<(bool, Json<'_>)> {
    let [thought, text] = part.fields(["thought", "text"]);
    let thought = thought.is_true();
    (text.is_string() && part.entries().count() == 1 + usize::from(thought)).then_some((thought, text))
}

/// Applies one `{jsonPath, …Value}`. Strings for one path add up.
fn set_argument(root: &mut Value, piece: Json<'_>) -> Option<()> {
    let path = either(piece, ["jsonPath", "json_path"]).text();
    let mut rest = path.strip_prefix('$')?;
    let (mut place, mut depth) = (root, 0);
    while !rest.is_empty() {
        depth += 1;
        if depth > 2 * MAX_NESTING {
            return None;
        }
        (place, rest) = descend(place, rest)?;
    }
    let text = either(piece, ["stringValue", "string_value"]);
    let scalar =
        either(piece, ["numberValue", "number_value"]).or(either(piece, ["boolValue", "bool_value"]));
    match place {
        Value::String(own) if text.exists() => own.push_str(&text.text()),
        _ if text.exists() => *place = text.text().into(),
        _ if scalar.exists() => *place = serde_json::from_str(scalar.raw()).ok()?,
        _ => {}
    }
    Some(())
}

/// Follows the first step of `path`, making the place if it is new.
fn descend<'v, 'p>(value: &'v mut Value, path: &'p str) -> Option<(&'v mut Value, &'p str)> {
    let (key, rest) = if let Some(name) = path.strip_prefix('.') {
        name.split_at(name.find(['.', '[']).unwrap_or(name.len()))
    } else if let Some(quoted) = path.strip_prefix("['") {
        quoted.split_once("']")?
    } else if let Some(quoted) = path.strip_prefix("[\"") {
        quoted.split_once("\"]")?
    } else {
        let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
        let index: usize = index.parse().ok()?;
        if value.is_null() {
            *value = Value::Array(Vec::new());
        }
        let list = value.as_array_mut()?;
        if index == list.len() {
            list.push(Value::Null);
        }
        return Some((list.get_mut(index)?, rest));
    };
    if value.is_null() {
        *value = Value::Object(serde_json::Map::new());
    }
    Some((value.as_object_mut()?.entry(key).or_insert(Value::Null), rest))
}
