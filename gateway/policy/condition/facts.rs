//! The values that a condition sees.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use cel::common::types::CelBool;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, ExecutionError, Value};

use super::compile::{ACTION_FIELD, Lifetime, SUBEXPRESSION, lifetime_of_field};
use super::functions::{FUNCTIONS, NODE_WORK, VALUE_BYTES, allocate, metered, spend, with_budget};
use super::provenance;
use super::types::{ACTION, VARIABLES};
use super::{Compiled, Condition};
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, OverBudget, json_bytes};
use crate::policy::path::Place;
use crate::policy::programs::Flag;
use crate::policy::provenance::Provenance;
use crate::policy::roots::Roots;
use crate::policy::secret_use::{SecretUse, State, Usage};
use crate::policy::secrets::placeholder;
use crate::policy::{statements, word};

/// Each action of a pipeline sees all the others, which has to stay cheap.
const MAX_NEIGHBOURS: usize = 256;

/// Who makes a call.
#[derive(Clone, Copy, Debug)]
pub struct Requester<'a> {
    pub agent: &'a str,
    pub principal: &'a str,
    pub model: &'a str,
}

/// What conditions know of one part. A value is worked out when it is first read, and kept for as long as it holds.
pub struct Facts<'a> {
    requester: Requester<'a>,
    part: &'a Part,
    place: &'a Place,
    roots: &'a Roots,
    provenance: Provenance<'a>,
    variables: [Slot; VARIABLES.len()],
    fields: [Slot; ACTION.len()],
    conditions: Vec<KeptValues>,
    /// The one that the kept values are about.
    action: Option<&'a Action>,
    /// How often the command has changed.
    commands: usize,
    paid_expressions: HashSet<String>,
}

/// Why a condition cannot be worked out. The library's own messages quote values, which a reason must not.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Fault {
    #[error("the input is computed")]
    ComputedInput,
    #[error("it is not valid, as `toolgate policy test` shows")]
    Invalid,
    #[error("it gives neither true nor false")]
    NoTruth,
    #[error("it reads a field that is not there")]
    NoField,
    #[error("a value does not suit what is done with it")]
    WrongType,
    #[error("the pipeline is past the limit of {MAX_NEIGHBOURS} commands")]
    LongPipeline,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}

type Slot = OnceLock<Result<Box<dyn Val>, Fault>>;

/// The subexpressions of one condition.
struct KeptValues {
    /// Its address.
    condition: usize,
    /// `Facts::commands` at its last test.
    commands: usize,
    slots: Vec<Slot>,
}

/// One condition, for one action.
struct Evaluation<'e> {
    facts: &'e Facts<'e>,
    action: &'e Action,
    condition: &'e Compiled,
    subexpressions: &'e [Slot],
}

impl<'a> Facts<'a> {
    pub fn new(
        requester: Requester<'a>,
        part: &'a Part,
        place: &'a Place,
        roots: &'a Roots,
        provenance: Provenance<'a>,
    ) -> Self {
        Self {
            requester,
            part,
            place,
            roots,
            provenance,
            variables: Default::default(),
            fields: Default::default(),
            conditions: Vec::new(),
            action: None,
            commands: 0,
            paid_expressions: HashSet::new(),
        }
    }

    pub fn is_outside(&self) -> bool {
        self.provenance.is_outside
    }

    /// Check the budget afterwards: CEL lets `true || …` hide an error.
    pub fn test(
        &mut self,
        condition: &Condition,
        action: &'a Action,
        budget: &Budget,
    ) -> Result<bool, Fault> {
        let condition = condition.compiled().ok_or(Fault::Invalid)?;
        if condition.reads_input && self.part.is_partial {
            return Err(Fault::ComputedInput);
        }
        budget.spend(NODE_WORK + self.conditions.len())?;
        self.turn_to(action);
        let own = self.refresh(condition);
        let mut paid = std::mem::take(&mut self.paid_expressions);
        let evaluation =
            Evaluation { facts: self, action, condition, subexpressions: &self.conditions[own].slots };
        let holds = metered(budget, &mut paid, || {
            let whole = evaluation.subexpression(condition.subexpressions.len() - 1)?;
            whole.downcast_ref::<CelBool>().map(|holds| *holds.inner()).ok_or(Fault::NoTruth)
        });
        self.paid_expressions = paid;
        holds
    }

    /// Forgets the variables that are not the same for `action`.
    fn turn_to(&mut self, action: &'a Action) {
        let command_of = |action: &Action| {
            let stage = action.stage.as_ref().map(|(stages, own)| (Arc::as_ptr(stages).addr(), *own));
            (action.command().map(Arc::as_ptr), stage)
        };
        let ended = match self.action.replace(action) {
            Some(last) if command_of(last) != command_of(action) => Lifetime::Command,
            Some(last) if !std::ptr::eq(last, action) => Lifetime::Action,
            _ => return,
        };
        self.commands += usize::from(ended == Lifetime::Command);
        let fields =
            ACTION.iter().zip(&mut self.fields).filter(|((name, _), _)| lifetime_of_field(name) >= ended);
        let whole = VARIABLES.iter().zip(&mut self.variables).filter(|((name, _), _)| *name == "action");
        fields.chain(whole).for_each(|(_, slot)| drop(slot.take()));
    }

    /// Forgets the condition's values that no longer hold, and returns its position.
    fn refresh(&mut self, condition: &Compiled) -> usize {
        let address = std::ptr::from_ref(condition).addr();
        let Some(own) = self.conditions.iter().position(|known| known.condition == address) else {
            let slots = condition.subexpressions.iter().map(|_| Slot::new()).collect();
            self.conditions.push(KeptValues { condition: address, commands: self.commands, slots });
            return self.conditions.len() - 1;
        };
        let kept = &mut self.conditions[own];
        let is_same_command = std::mem::replace(&mut kept.commands, self.commands) == self.commands;
        let ended = if is_same_command { Lifetime::Action } else { Lifetime::Command };
        let slots = condition.subexpressions.iter().zip(&mut kept.slots);
        slots.filter(|(each, _)| each.lifetime >= ended).for_each(|(_, slot)| drop(slot.take()));
        own
    }
}

impl Evaluation<'_> {
    fn look_up(&self, name: &str) -> Option<Result<&dyn Val, Fault>> {
        if let Some(position) = name.strip_prefix(SUBEXPRESSION) {
            return Some(self.subexpression(position.parse().ok()?));
        }
        Some(match name.strip_prefix(ACTION_FIELD) {
            Some(field) => {
                let position = ACTION.iter().position(|(own, _)| *own == field)?;
                kept(&self.facts.fields[position], || self.field(field))
            }
            None => {
                let position = VARIABLES.iter().position(|(own, _)| *own == name)?;
                kept(&self.facts.variables[position], || self.variable(name))
            }
        })
    }

    fn subexpression(&self, position: usize) -> Result<&dyn Val, Fault> {
        kept(&self.subexpressions[position], || {
            let own = &self.condition.subexpressions[position];
            spend(own.nodes * NODE_WORK)?;
            let context =
                Context::Child { parent: &FUNCTIONS, variables: BTreeMap::new(), resolver: Some(self) };
            context.resolve(&own.expression).map_err(|error| match error {
                ExecutionError::NoSuchKey(_) => Fault::NoField,
                // A resolver can only say that it has no value.
                ExecutionError::UndeclaredReference(name) => {
                    self.look_up(&name).and_then(Result::err).unwrap_or(Fault::WrongType)
                }
                _ => Fault::WrongType,
            })
        })
    }

    fn variable(&self, name: &str) -> Result<Value, Fault> {
        let Facts { requester, part, place, roots, provenance, .. } = self.facts;
        Ok(match name {
            "agent" => requester.agent.into(),
            "principal" => requester.principal.into(),
            "model" => requester.model.into(),
            "tool" => allocate(part.tool.len()).map(|()| part.tool.as_str().into())?,
            "project" => place.root.as_deref().unwrap_or_default().into(),
            "roots" => {
                let all = || place.root.iter().chain(&roots.known);
                allocate(all().map(|root| VALUE_BYTES + root.len()).sum())?;
                all().cloned().collect::<Vec<_>>().into()
            }
            "home" => place.home.as_deref().unwrap_or("~").into(),
            "has_placeholder" => {
                spend(json_bytes(&part.input))?;
                let is_put_back = |own: &SecretUse| own.state == State::Known && own.usage > Usage::OldText;
                (placeholder::is_in(&part.input) || part.secrets.iter().any(is_put_back)).into()
            }
            "secrets" => {
                allocate(part.secrets.iter().map(|own| 8 * VALUE_BYTES + own.placeholder.len()).sum())?;
                let fields = |own: &SecretUse| {
                    let id = placeholder::id_in(&own.placeholder);
                    HashMap::from(
                        [("id", id), ("state", own.state.name()), ("use", own.usage.name())]
                            .map(|(key, text)| (key, Value::from(text))),
                    )
                };
                part.secrets.iter().map(fields).collect::<Vec<_>>().into()
            }
            "outside" => provenance.is_outside.into(),
            "outside_sources" => provenance::sources(*provenance)?,
            "files_read" => provenance::files_read(*provenance, part)?,
            "input" => allocate(json_bytes(&part.input)).map(|()| from_json(&part.input))?,
            _ => {
                let fields = ACTION.iter().map(|(name, _)| Ok((*name, self.field(name)?)));
                fields.collect::<Result<HashMap<_, _>, Fault>>()?.into()
            }
        })
    }

    fn field(&self, name: &str) -> Result<Value, Fault> {
        let (action, blank) = (self.action, Command::default());
        let command = action.command().map_or(&blank, Arc::as_ref);
        let shown = |text: &str| allocate(text.len()).map(|()| Value::from(word::shown(text)));
        Ok(match name {
            "kind" => action.kind().into(),
            "path" => allocate(action.text_bytes()).map(|()| action.describe(self.facts.part).path.into())?,
            "stdin" => shown(command.input.as_deref().unwrap_or_default())?,
            "statements" => statements_of(command)?,
            "directory" => {
                shown(command.directory.as_deref().or(self.facts.place.cwd.as_deref()).unwrap_or_default())?
            }
            "code_from" => {
                allocate(command.code_from.iter().map(|program| VALUE_BYTES + program.len()).sum())?;
                command.code_from.clone().into()
            }
            "wrappers" => command
                .wrappers()
                .map(|own| of_command(own, "program"))
                .collect::<Result<Vec<_>, _>>()?
                .into(),
            "computed" => {
                spend(2 * action.text_bytes())?;
                match &action.target {
                    Target::Read(path) | Target::Write(path) => is_vague(path.text()).into(),
                    _ => command.words.iter().any(|word| is_vague(word)).into(),
                }
            }
            "dry_run" => spend(3 * command.arguments_work()).map(|()| command.is_dry_run().into())?,
            "hides_options" => {
                spend(2 * command.text_bytes())?;
                command.words.iter().any(|text| word::may_hide_option(text)).into()
            }
            "unchecked" => action.is_unchecked.into(),
            "output" => shown(action.output.as_deref().unwrap_or_default())?,
            "change" => action.change(self.facts.part).into(),
            "on_disk" => match action.file().and_then(|file| file.exists) {
                Some(exists) => if exists { "present" } else { "absent" }.into(),
                None => "unknown".into(),
            },
            "before" | "after" => neighbours(action, name)?,
            "destinations" | "sends" | "tool_effect" | "requested" | "outside_names" | "dictated" => {
                provenance::of_action(action, name)?
            }
            _ => of_command(command, name)?,
        })
    }
}

impl VariableResolver for Evaluation<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        self.look_up(variable)?.ok().map(CowVal::Borrowed)
    }
}

fn kept(slot: &Slot, work_out: impl FnOnce() -> Result<Value, Fault>) -> Result<&dyn Val, Fault> {
    match slot.get_or_init(|| work_out()?.try_into().map_err(|_| Fault::WrongType)) {
        Ok(value) => Ok(value.as_ref()),
        Err(fault) => Err(*fault),
    }
}

/// The commands `before` or `after` the action's own in its pipeline.
fn neighbours(action: &Action, side: &str) -> Result<Value, Fault> {
    let stages = action.stage.as_ref().map_or(&[][..], |(stages, own)| match side {
        "before" => &stages[..*own],
        _ => &stages[own + 1..],
    });
    spend(stages.len())?;
    let commands: Vec<_> = stages.iter().flatten().take(MAX_NEIGHBOURS + 1).collect();
    if commands.len() > MAX_NEIGHBOURS {
        return Err(Fault::LongPipeline);
    }
    let fields = |command: &Arc<Command>| {
        let fields = ["program", "args", "options", "operands", "values"]
            .map(|name| Ok((name, of_command(command, name)?)));
        fields.into_iter().collect::<Result<HashMap<_, _>, OverBudget>>()
    };
    Ok(commands.into_iter().map(fields).collect::<Result<Vec<_>, _>>()?.into())
}

fn statements_of(command: &Command) -> Result<Value, OverBudget> {
    let all = with_budget(|budget| statements::of_command(command, budget))?;
    allocate(
        all.iter().map(|own| 8 * VALUE_BYTES + own.verb.len() + own.object.len() + own.name.len()).sum(),
    )?;
    let fields = |own: statements::Statement| {
        let texts = [("verb", own.verb), ("object", own.object), ("name", own.name)];
        let texts = texts.map(|(field, text)| (field, Value::from(word::shown(&text))));
        let truths = [("every_row", own.every_row.into()), ("temporary", own.is_temporary.into())];
        texts.into_iter().chain(truths).collect::<HashMap<_, _>>()
    };
    Ok(all.into_iter().map(fields).collect::<Vec<_>>().into())
}

fn is_vague(text: &str) -> bool {
    word::is_computed(text) || word::is_glob(text)
}

fn of_command(command: &Command, field: &str) -> Result<Value, OverBudget> {
    if field == "program" {
        allocate(command.words.first().map_or(0, String::len))?;
        return Ok(word::shown(&command.program()).into());
    }
    spend(command.arguments_work())?;
    allocate(command.text_bytes() + command.words.len() * VALUE_BYTES / 2)?;
    let texts: Vec<String> = match field {
        "args" => command.words.iter().skip(1).map(|text| word::shown(text)).collect(),
        "operands" => command.arguments().operands.iter().map(|operand| word::shown(operand.text)).collect(),
        "assignments" => command.assignments.iter().map(|text| word::shown(text)).collect(),
        "values" => {
            let valued = |flag: &Flag<'_>| Some(word::shown(&format!("{}={}", flag.name, flag.value?)));
            command.arguments().options.iter().filter_map(valued).collect()
        }
        _ => command.arguments().options.iter().flat_map(|flag| flag.spellings()).map(word::shown).collect(),
    };
    Ok(texts.into())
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
