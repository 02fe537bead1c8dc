//! The values that a condition sees.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use cel::{Context, ExecutionError, Value};

use super::types::ACTION;
use super::{Condition, new_context};
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::path::Place;
use crate::policy::secrets::has_placeholder;
use crate::policy::word;

/// Each action of a pipeline sees all the others, which has to stay cheap.
const MAX_NEIGHBOURS: usize = 256;

/// Who makes a call.
#[derive(Clone, Copy, Debug)]
pub struct Speaker<'a> {
    pub agent: &'a str,
    pub principal: &'a str,
    pub model: &'a str,
}

/// What conditions know of one part.
pub struct Facts<'a> {
    speaker: Speaker<'a>,
    part: &'a Part,
    place: &'a Place,
    /// Without the input and with it, which may be large.
    contexts: [OnceCell<Context<'static, 'static>>; 2],
    /// The results that are the same for every action, by the condition's address.
    settled: RefCell<HashMap<*const Condition, Result<bool, String>>>,
}

impl<'a> Facts<'a> {
    pub fn new(speaker: Speaker<'a>, part: &'a Part, place: &'a Place) -> Self {
        Self { speaker, part, place, contexts: Default::default(), settled: RefCell::default() }
    }

    /// The error says why the condition cannot be worked out.
    pub fn test(&self, condition: &Condition, action: &Action) -> Result<bool, String> {
        let reads_input = condition.reads.contains("input");
        if reads_input && self.part.is_partial {
            return Err("the input is computed".to_owned());
        }
        let outer = self.contexts[usize::from(reads_input)].get_or_init(|| self.context(reads_input));
        if !condition.reads.contains("action") {
            return self
                .settled
                .borrow_mut()
                .entry(condition)
                .or_insert_with(|| run(condition, outer))
                .clone();
        }
        let wanted = ACTION.iter().map(|(name, _)| *name).filter(|name| condition.reads.contains(name));
        let fields = wanted
            .map(|name| Ok((name, self.field(action, name)?)))
            .collect::<Result<HashMap<_, _>, String>>()?;
        let mut context = outer.new_inner_scope();
        context.add_variable_from_value("action", fields);
        run(condition, &context)
    }

    fn context(&self, with_input: bool) -> Context<'static, 'static> {
        let mut context = new_context();
        let Speaker { agent, principal, model } = self.speaker;
        let texts = [
            ("agent", agent),
            ("principal", principal),
            ("model", model),
            ("tool", &self.part.tool),
            ("project", self.place.root.as_deref().unwrap_or_default()),
            ("home", self.place.home.as_deref().unwrap_or("~")),
        ];
        texts.into_iter().for_each(|(name, text)| context.add_variable_from_value(name, text));
        context.add_variable_from_value("has_placeholder", has_placeholder(&self.part.input));
        if with_input {
            context.add_variable_from_value("input", from_json(&self.part.input));
        }
        context
    }

    fn field(&self, action: &Action, name: &str) -> Result<Value, String> {
        let blank = Command::default();
        let command = action.command().map_or(&blank, Arc::as_ref);
        Ok(match name {
            "kind" => action.describe(self.part).action.into(),
            "path" => action.describe(self.part).path.into(),
            "stdin" => word::shown(command.input.as_deref().unwrap_or_default()).into(),
            "directory" => {
                word::shown(command.directory.as_deref().or(self.place.cwd.as_deref()).unwrap_or_default())
                    .into()
            }
            "code_from" => command.code_from.clone().into(),
            "wrappers" => command.wrappers().map(Command::program).collect::<Vec<_>>().into(),
            "computed" => match &action.target {
                Target::Read(path) | Target::Write(path) => is_vague(path.text()),
                _ => command.words.iter().any(|word| is_vague(word)),
            }
            .into(),
            "before" | "after" => {
                let stages = action.stage.as_ref().map_or(&[][..], |(stages, own)| match name {
                    "before" => &stages[..*own],
                    _ => &stages[own + 1..],
                });
                let commands: Vec<_> = stages.iter().flatten().take(MAX_NEIGHBOURS + 1).collect();
                if commands.len() > MAX_NEIGHBOURS {
                    return Err(format!("the pipeline is past the limit of {MAX_NEIGHBOURS} commands"));
                }
                let fields = |command| {
                    HashMap::from(
                        ["program", "args", "options", "operands"]
                            .map(|name| (name, of_command(command, name))),
                    )
                };
                commands.into_iter().map(|command| fields(command)).collect::<Vec<_>>().into()
            }
            _ => of_command(command, name),
        })
    }
}

fn is_vague(text: &str) -> bool {
    word::is_computed(text) || word::is_glob(text)
}

fn of_command(command: &Command, field: &str) -> Value {
    let texts: Vec<String> = match field {
        "program" => return word::shown(&command.program()).into(),
        "args" => command.words.iter().skip(1).map(|text| word::shown(text)).collect(),
        "operands" => command.arguments().operands.iter().map(|operand| word::shown(operand.text)).collect(),
        _ => command.arguments().options.iter().flat_map(|flag| flag.spellings()).map(word::shown).collect(),
    };
    texts.into()
}

fn run(condition: &Condition, context: &Context<'_, '_>) -> Result<bool, String> {
    match condition.program.execute(context) {
        Ok(Value::Bool(holds)) => Ok(holds),
        Ok(_) => Err("it gives neither true nor false".to_owned()),
        Err(ExecutionError::NoSuchKey(_)) => Err("it reads a field that is not there".to_owned()),
        // The library's messages quote values, which a reason must not.
        Err(_) => Err("a value does not suit what is done with it".to_owned()),
    }
}

fn from_json(value: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Null,
        Json::Bool(holds) => Value::Bool(*holds),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or_default()), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(from_json).collect::<Vec<_>>().into(),
        Json::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.as_str(), from_json(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
