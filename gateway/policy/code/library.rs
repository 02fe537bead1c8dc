//! Calls of the libraries' functions, by their `Meaning`.

use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::arguments::Arguments;
use super::heap::{self, DIRECTORY};
use super::meaning::{Language, Meaning};
use super::network::ANSWER;
use super::texts::{quoted, split_words};
use super::tree::{Jump, dedent};
use super::value::{Partial, Value};
use super::{Read, Reader, STEP, javascript, perl_ruby, python};
use crate::policy::budget::JSON_NODE_BYTES;

/// No name that means something is longer.
const MAX_NAME_BYTES: usize = 128;

impl Reader<'_> {
    pub(super) fn meaning(&mut self, name: &str) -> Read<Option<Meaning>> {
        self.spend(2 * STEP + 4 * name.len())?;
        Ok(match self.language {
            _ if name.starts_with(ANSWER) => None,
            Language::Python => python::meaning(name),
            Language::JavaScript => javascript::meaning(name),
            Language::Perl => perl_ruby::perl_meaning(name),
            Language::Ruby => perl_ruby::ruby_meaning(name),
        })
    }

    pub(super) fn external(&mut self, name: &str) -> Read<Value> {
        if name.len() > MAX_NAME_BYTES {
            return Ok(Value::Unknown);
        }
        if let Some(module) = self.modules.get(name) {
            return Ok(module.clone());
        }
        self.hold(STEP / 2 + name.len())?;
        Ok(match self.meaning(name)? {
            Some(Meaning::Constant(text)) => Value::text(text),
            Some(Meaning::CommandLine) => self.command_line.clone(),
            Some(Meaning::CommandLineArguments) => self.slice(&self.command_line.clone(), 2, None)?,
            Some(Meaning::Environment) => Value::Table(heap::ENVIRONMENT),
            Some(Meaning::HomeField) => self.environment_variable("HOME")?,
            Some(Meaning::MainModule) => Value::Table(heap::MAIN),
            _ => Value::External(name.into()),
        })
    }

    /// A result that is not known is named after the call, since its methods may mean something.
    pub(super) fn call_external(&mut self, name: &str, arguments: &Arguments) -> Read<Value> {
        let result = match self.meaning(name)? {
            Some(meaning) => self.call_builtin(meaning, arguments)?,
            None => self.guess_request(name, arguments).and_then(|()| self.call_unknown(arguments))?,
        };
        if result == Value::Unknown { self.external(&format!("{name}()")) } else { Ok(result) }
    }

    pub(super) fn call_builtin(&mut self, meaning: Meaning, arguments: &Arguments) -> Read<Value> {
        self.nested(|reader| {
            if let Some(result) = reader.call_with_functions(meaning, arguments)? {
                return Ok(result);
            }
            let directory = reader.slots[DIRECTORY].clone();
            let result = reader.for_each_call(arguments, |reader, arguments| {
                match reader.call_effect(meaning, arguments)? {
                    Some(result) => Ok(result),
                    None => match reader.call_path_function(meaning, arguments)? {
                        Some(result) => Ok(result),
                        None => reader.call_plain(meaning, arguments),
                    },
                }
            })?;
            let Some(callback) = arguments.positional.last().filter(|last| last.is_callable()) else {
                return Ok(result);
            };
            match (reader.language, &result) {
                (Language::Ruby, Value::List(_)) => reader.map_items(&result, callback),
                (Language::Ruby, _) => {
                    let value = reader.apply(callback, &Arguments::open(vec![result]))?;
                    if meaning == Meaning::ChangeDirectory {
                        reader.set_slot(DIRECTORY, directory)?;
                    }
                    Ok(value)
                }
                _ => reader.call_back(callback, vec![Value::Unknown, result.clone()]).map(|_| result),
            }
        })
    }

    /// For those that take their arguments whole, and call the functions among them or not.
    fn call_with_functions(&mut self, meaning: Meaning, arguments: &Arguments) -> Read<Option<Value>> {
        let (first, others) =
            (arguments.at(0), Arguments { positional: arguments.from(1).to_vec(), ..arguments.clone() });
        Ok(Some(match meaning {
            Meaning::Inert => Value::Unknown,
            Meaning::Print => {
                if let Some(Value::Output(output)) = arguments.named(&["file"]) {
                    self.output_method(*output, "puts", arguments)?;
                }
                Value::Unknown
            }
            Meaning::CallByName => {
                self.look_up(&first.to_text()).and_then(|own| self.apply(&own, &others))?
            }
            Meaning::Inherited => self.call_inherited(&first.to_text(), &others)?,
            Meaning::Protocol(name) => self.for_each(first, |reader, first| match first {
                Value::Table(table) if reader.field(*table, name)?.is_some() => {
                    reader.call_method(first, &name.into(), &Arguments::open(Vec::new()))
                }
                _ => Ok(first.clone()),
            })?,
            Meaning::Globals => Value::Table(heap::MAIN),
            Meaning::Same => first.clone(),
            Meaning::Method(name) => self.for_each(first, |reader, first| match first {
                Value::External(_) => reader.call_unknown(&others),
                _ => reader.call_method(first, &name.into(), &others),
            })?,
            Meaning::Map => self.map_items(arguments.at(1), first)?,
            Meaning::Partial => {
                self.hold(STEP * (2 + arguments.positional.len() + arguments.named.len()))?;
                // A function within functions without end would be as deep to compare and to drop.
                let is_plain =
                    |value: &Value| !value.alternatives().iter().any(|own| matches!(own, Value::Partial(_)));
                if arguments.positional.is_empty() || !arguments.values().iter().all(is_plain) {
                    return self.call_unknown(arguments).map(Some);
                }
                let Arguments { positional, named, .. } = others;
                Value::Partial(Rc::new(Partial { function: first.clone(), positional, named }))
            }
            Meaning::Call => {
                let is_function = |value: &Value| value.is_callable() || matches!(value, Value::External(_));
                let at = arguments.positional.iter().position(is_function).unwrap_or(0);
                let given = match arguments.named(&["args"]) {
                    Some(list) => self.items(list)?.0,
                    None => arguments.from(at + 1).to_vec(),
                };
                let function = arguments.get(at, &["target", "function"]).unwrap_or(&Value::Unknown);
                let given = Arguments { named: arguments.named.clone(), ..Arguments::of(given) };
                self.perhaps(|reader| reader.apply(function, &given))?;
                Value::Unknown
            }
            _ => return Ok(None),
        }))
    }

    fn call_plain(&mut self, meaning: Meaning, arguments: &Arguments) -> Read<Value> {
        let first = arguments.at(0);
        let text = first.to_text();
        self.spend(8 * text.len())?;
        match meaning {
            Meaning::Exit => {
                self.jump = Some(Jump::Exit);
                Ok(Value::Unknown)
            }
            Meaning::RunTests if !std::mem::replace(&mut self.is_test, true) => {
                self.run_tests().map(|()| Value::Unknown)
            }
            Meaning::FileTest => Ok(Value::FileTest),

            Meaning::Variable => self
                .environment_variable(&text)
                .and_then(|value| self.or_else(value, arguments.get(1, &["default"]))),
            Meaning::ChangeDirectory => {
                let folder = if first.is_callable() || arguments.values().is_empty() {
                    self.environment_variable("HOME")
                } else {
                    self.located(first)
                }?;
                self.set_slot(DIRECTORY, folder).map(|()| Value::FileTest)
            }
            Meaning::SplitWords => self.list_of_texts(split_words(&text).iter()),
            Meaning::Quote => self.joined(&[quoted(&text)]),
            Meaning::JoinQuoted => {
                let words = self.concatenated(std::slice::from_ref(first))?;
                let words = self.each_item(&words, |reader, word| {
                    reader.call_builtin(Meaning::Quote, &Arguments::of(vec![word]))
                })?;
                self.join_items(&words, &" ".into())
            }
            Meaning::Format => self.percent_format(&text, arguments.from(1)),
            Meaning::Dedent => self.joined(&[dedent(&text)]),
            Meaning::Characters => {
                let letter = |value: &Value| match value {
                    Value::Number(code) => char::from_u32(u32::try_from(*code).ok()?),
                    _ => None,
                };
                let letters: Option<String> = arguments.positional.iter().map(letter).collect();
                letters.map_or(Ok(Value::Unknown), |letters| self.joined(&[letters]))
            }
            Meaning::Base64 | Meaning::Hex | Meaning::Decode => {
                let encoding = arguments.at(1).to_text();
                let bytes = match meaning {
                    _ if meaning == Meaning::Hex || &*encoding == "hex" => hex::decode(&*text).ok(),
                    Meaning::Decode if !encoding.starts_with("base64") => return Ok(first.clone()),
                    _ => {
                        let digits = text.replace(['=', '\n', ' '], "").replace('-', "+").replace('_', "/");
                        BASE64_STANDARD_NO_PAD.decode(digits).ok()
                    }
                };
                bytes.map_or(Ok(Value::Unknown), |bytes| self.joined(&[String::from_utf8_lossy(&bytes)]))
            }
            Meaning::ParseJson if text.len() < 1 << 14 => {
                self.hold(JSON_NODE_BYTES / 2 * text.len())?;
                serde_json::from_str(&text).map_or(Ok(Value::Unknown), |json| self.json_value(&json))
            }
            Meaning::Stringify => match first.as_literal() {
                Some(text) => self.joined(&[serde_json::Value::from(&**text).to_string()]),
                None => Ok(Value::Unknown),
            },
            Meaning::Dictionary => {
                let object = self.new_object([])?;
                let (Value::Table(table), Value::List(_)) = (&object, first) else {
                    return self.call_method(&object, &"update".into(), arguments);
                };
                for pair in self.items(first)?.0 {
                    let (key, value) =
                        (self.member(&pair, &Value::Number(0))?, self.member(&pair, &Value::Number(1))?);
                    self.set_field(*table, &key.to_text(), value)?;
                }
                Ok(object)
            }
            Meaning::Zip => {
                let mut rows = Vec::new();
                for position in (0..).take(self.items(first)?.0.len()) {
                    let row =
                        arguments.positional.iter().map(|list| self.member(list, &Value::Number(position)));
                    rows.push(row.collect::<Read<_>>().and_then(|row| self.new_list(row, true))?);
                }
                self.new_list(rows, false)
            }
            Meaning::Attribute => self.member(first, arguments.at(1)),
            Meaning::DeclareArgument { .. } | Meaning::DeclareSubcommand => {
                self.declare_argument(meaning, arguments)
            }
            Meaning::ParseArguments => self.parse_arguments(arguments),
            _ => self.call_loader(meaning, arguments),
        }
    }

    /// The parser of JSON bounds the depth.
    fn json_value(&mut self, json: &serde_json::Value) -> Read<Value> {
        match json {
            serde_json::Value::String(text) => Ok(Value::text(text)),
            serde_json::Value::Array(items) => {
                let items = items.iter().map(|item| self.json_value(item)).collect::<Read<_>>()?;
                self.new_list(items, true)
            }
            serde_json::Value::Object(fields) => {
                let fields =
                    fields.iter().map(|(key, value)| Ok((key.as_str().into(), self.json_value(value)?)));
                fields.collect::<Read<Vec<_>>>().and_then(|fields| self.new_object(fields))
            }
            _ => Ok(Value::Unknown),
        }
    }
}
