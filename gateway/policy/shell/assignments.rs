//! Assignments, and the builtins that declare variables.

use super::state::{ELEMENT, UNSET};
use super::syntax::{Assignment, Operand, Value, Word, is_name};
use super::{Interpreter, Limited, MAX_READINGS, STRING_BYTES, size_of_words};
use crate::policy::word::SPLITS;

impl Interpreter<'_> {
    /// A variable's name, and the values that an assignment may give it.
    pub(super) fn assignment(&mut self, assignment: &Assignment) -> Limited<(String, Vec<String>)> {
        let Assignment { name, subscript, appends, value } = assignment;
        self.keep(STRING_BYTES + name.len())?;
        subscript.iter().try_for_each(|subscript| self.effects(subscript))?;
        let values = match value {
            Value::Scalar(word) if subscript.is_none() => {
                let mut template = self.template(word)?;
                if *appends {
                    template.prepend_variable(name);
                }
                self.note_filled(name, !self.starts_unchecked(&template))?;
                self.values(&template)?
            }
            Value::Scalar(word) => self.effects(word).map(|()| vec![SPLITS.to_string()])?,
            Value::Array { elements, has_keys } => {
                let earlier = self.state.variables.get(name.as_str()).filter(|_| *appends).cloned();
                let added = self.array(elements, *has_keys)?;
                match earlier {
                    Some(earlier) => self.appended(&earlier, &added)?,
                    None => added,
                }
            }
        };
        Ok((name.clone(), values))
    }

    fn array(&mut self, elements: &[Word], has_keys: bool) -> Limited<Vec<String>> {
        let templates = self.templates(elements)?;
        if has_keys {
            return Ok(vec![SPLITS.to_string()]);
        }
        let joined = |words: Vec<String>| words.iter().map(|word| format!("{ELEMENT}{word}")).collect();
        Ok(self.expand_words(&templates)?.into_iter().map(joined).collect())
    }

    fn appended(&self, earlier: &[String], added: &[String]) -> Limited<Vec<String>> {
        if earlier.len() * added.len() > MAX_READINGS {
            return Ok(vec![SPLITS.to_string()]);
        }
        self.keep(size_of_words(earlier) * added.len() + size_of_words(added) * earlier.len())?;
        let pairs = earlier.iter().flat_map(|earlier| added.iter().map(move |added| (earlier, added)));
        Ok(pairs.map(|(earlier, added)| earlier.replace(UNSET, "") + added).collect())
    }

    /// Sets the variables of `export`, `local` and their like, and returns the command's words.
    pub(super) fn declare(&mut self, builtin: &str, operands: &[Operand]) -> Limited<Vec<String>> {
        let mut words = vec![builtin.to_owned()];
        // Some flags make a variable a reference, a number, or a value in another letter case.
        let mut is_converted = false;
        // `local -g` and the like are not followed.
        let mut is_local = builtin == "local";
        for operand in operands {
            match operand {
                Operand::Word(word) => {
                    let template = self.template(word)?;
                    for value in self.values(&template)? {
                        is_converted |= value.starts_with('-') && value.contains(['n', 'i', 'l', 'u']);
                        is_local &= is_name(&value);
                        if is_local {
                            self.make_local(&value)?;
                        }
                        // As in `export "a=b"` and `declare a[0]=b`.
                        if let Some((name, _)) = value.split_once(['=', '+', '[']) {
                            self.forget(name)?;
                        }
                        words.push(value);
                    }
                }
                Operand::Assignment(assignment) => {
                    let (name, mut values) = self.assignment(assignment)?;
                    self.keep(name.len() + size_of_words(&values))?;
                    words.push(format!("{name}={}", values.join(" ")));
                    if is_local {
                        self.make_local(&name)?;
                    }
                    if is_converted {
                        values.iter().try_for_each(|referent| self.forget(referent))?;
                        values = vec![SPLITS.to_string()];
                    }
                    self.set_variable(&name, values)?;
                }
            }
        }
        Ok(words)
    }
}
