//! What Python's `argparse` makes of the program's arguments.

use super::arguments::Arguments;
use super::heap::Kind;
use super::meaning::Meaning;
use super::tree::Name;
use super::value::Value;
use super::{Read, Reader, STEP};
use crate::policy::word;

/// One call of `add_argument`.
#[derive(Clone)]
pub struct Declared {
    /// None for an operand.
    flags: Vec<Name>,
    field: Name,
    default: Value,
    /// What a flag without a value stands for.
    constant: Option<Value>,
    /// The function that `type` names.
    conversion: Option<Value>,
    is_list: bool,
    /// It belongs to a subcommand, which may not be the one that runs.
    is_nested: bool,
}

impl Reader<'_> {
    pub(super) fn declare_argument(&mut self, meaning: Meaning, arguments: &Arguments) -> Read<Value> {
        self.hold(4 * STEP + STEP * arguments.positional.len())?;
        let names: Vec<_> = arguments.positional.iter().map(Value::to_text).collect();
        let usual = names.iter().find(|name| name.starts_with("--")).or(names.first());
        let usual = usual.map_or(String::new(), |name| name.trim_start_matches('-').replace('-', "_"));
        let (constant, default) = match arguments.named(&["action"]).map(Value::to_text).as_deref() {
            Some("store_true") => (Some(Value::Truth(true)), Value::Truth(false)),
            Some("store_false") => (Some(Value::Truth(false)), Value::Truth(true)),
            None | Some("store" | "append") => (None, Value::Nothing),
            Some(_) => (Some(Value::Unknown), Value::Unknown),
        };
        self.declared.push(Declared {
            flags: names.into_iter().filter(|name| name.starts_with('-')).collect(),
            field: arguments.named(&["dest"]).map_or(usual.into(), Value::to_text),
            default: arguments.named(&["default"]).cloned().unwrap_or(default),
            constant,
            conversion: arguments.named(&["type"]).cloned(),
            is_list: arguments.named(&["nargs"]).is_some_and(|count| *count != Value::text("?"))
                || arguments.named(&["action"]) == Some(&Value::text("append")),
            is_nested: meaning == Meaning::DeclareArgument { is_nested: true },
        });
        Ok(Value::Unknown)
    }

    pub(super) fn parse_arguments(&mut self, arguments: &Arguments) -> Read<Value> {
        let words: Vec<Name> = match arguments.positional.first() {
            None | Some(Value::Nothing) => self.words.iter().map(|word| word.as_str().into()).collect(),
            Some(list) => self.items(list)?.0.iter().map(Value::to_text).collect(),
        };
        let declared = self.declared.clone();
        let size: usize = declared.iter().map(|own| STEP * (1 + own.flags.len())).sum();
        self.spend(size.saturating_mul(1 + words.len()))?;
        self.hold(words.iter().map(|word| (STEP + word.len()) * (1 + declared.len())).sum())?;
        let (mut given, mut operands) = (vec![Vec::new(); declared.len()], Vec::new());
        let (mut is_exact, mut words) = (!words.iter().any(|word| word::is_computed(word)), words.iter());
        while let Some(word) = words.next() {
            let (flag, value) =
                word.split_once('=').map_or((&**word, None), |(flag, value)| (flag, Some(value)));
            let is_named = |at: &usize| declared[*at].flags.iter().any(|own| &**own == flag);
            let named: Vec<_> = (0..declared.len()).filter(is_named).collect();
            match named.first().map(|at| declared[*at].constant.clone()) {
                Some(constant) => {
                    let value = constant
                        .or_else(|| value.or_else(|| words.next().map(|next| &**next)).map(Value::text));
                    named.iter().for_each(|at| given[*at].extend(value.clone()));
                }
                None if word.starts_with('-') => is_exact = false,
                None => operands.push(Value::Text(word.clone())),
            }
        }
        let (fields, mut operands) = (self.new_table(Kind::Object, None)?, operands.as_slice());
        for (own, mut values) in declared.iter().zip(given) {
            if own.flags.is_empty() {
                let count = if own.is_list || own.is_nested { operands.len() } else { operands.len().min(1) };
                values = operands[..count].to_vec();
                operands = &operands[if own.is_nested { 0 } else { count }..];
            }
            let is_list = own.is_list && !values.is_empty();
            values.extend(values.is_empty().then(|| own.default.clone()));
            for value in values.iter_mut().filter(|value| matches!(value, Value::Text(_))) {
                if let Some(conversion) = &own.conversion {
                    *value = self.apply(conversion, &Arguments::of(vec![value.clone()]))?;
                }
            }
            if is_list {
                values = vec![self.new_list(values, false)?];
            }
            values.extend(
                self.field(fields, &own.field)?.into_iter().chain((!is_exact).then_some(Value::Unknown)),
            );
            let value = self.either(&values)?;
            self.set_field(fields, &own.field, value)?;
        }
        Ok(Value::Table(fields))
    }
}
