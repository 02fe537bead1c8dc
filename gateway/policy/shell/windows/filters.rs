//! Which files and processes a listing gives, and which of them `Where-Object` and `Select-Object` leave.

use super::binding::{Bound, Given};
use super::environment::{some_of, split_name, with_wildcards};
use super::equivalents::filters;
use super::members::property;
use super::session::PowerShell;
use super::value::{Datum, Value};
use crate::policy::path::below;
use crate::policy::shell::{Limited, STRING_BYTES};
use crate::policy::windows::powershell::{Element, Expression, Kind, Statement, Step};
use crate::policy::word::{ANY_TEXT, is_glob};

/// What a test says of the names that pass it.
enum Passing {
    /// Wildcards, and whether nothing else is asked of them.
    Named(Vec<String>, bool),
    /// It only leaves some names out.
    Most,
    Some,
}

impl PowerShell<'_, '_> {
    pub fn listed(&self, bound: &Bound) -> Limited<Vec<String>> {
        let (mut files, place) = (self.shell.selected_files(bound)?, self.shell.place);
        for file in files.iter_mut().filter(|_| filters(bound).is_empty()) {
            let (name, path) =
                (split_name(file).1, self.shell.resolve(file, self.shell.state.directory.as_deref())?);
            let starts = [place.root.as_deref(), self.shell.state.directory.as_deref(), Some(place.home())];
            // A listing of a file is that file, and only its name tells it from a folder.
            let is_folder = !name.trim_end_matches('.').contains('.')
                || starts.into_iter().flatten().any(|start| below(start, path.text()).is_some());
            if is_folder && !is_glob(name) {
                *file = format!("{}/{ANY_TEXT}", file.trim_end_matches('/'));
            }
        }
        Ok(files)
    }

    pub fn filter(&mut self, input: &Datum, given: &[Given]) -> Limited<Value> {
        self.read_blocks(given, &[], Some(input))?;
        let passing = match given {
            [.., last] if let Some(Datum::Block(block)) = last.datum() => {
                passing_condition(&block.statements)
            }
            [.., Given::Value(name, _), Given::Name(operator), Given::Value(value, _)]
                if is_name(&name.text()) =>
            {
                passing_test(&operator.to_lowercase(), value.texts())
            }
            _ => Passing::Some,
        };
        self.passed(input.items(), &passing).map(|kept| Datum::of_items(kept).into())
    }

    /// Reads a branch. After `if ($file.Length -eq 0)`, `$file` is only some of the files that it stood for.
    pub fn if_passed(
        &mut self,
        condition: Option<&Statement>,
        read: impl FnOnce(&mut Self) -> Limited<Value>,
    ) -> Limited<Value> {
        let condition = condition.map_or(&[][..], std::slice::from_ref);
        let Some((Expression::Access(owner, _), _)) = comparison(condition) else { return read(self) };
        let Expression::Variable(name) = &**owner else { return read(self) };
        let Some(all) = self.scope.variables.get(name).cloned() else { return read(self) };
        let some = self.shell.one_of(&self.passed(all.alternatives(), &passing_condition(condition))?)?;
        self.scope.variables.insert(name.clone(), some.clone());
        let output = read(self)?;
        let assigned = self.scope.variables.remove(name).filter(|own| *own != some);
        let after = self.shell.one_of(assigned.iter().chain([&all]).flat_map(Value::alternatives))?;
        self.scope.variables.insert(name.clone(), after);
        Ok(output)
    }

    fn passed(&self, items: &[Datum], passing: &Passing) -> Limited<Vec<Datum>> {
        let mut kept = Vec::new();
        for item in items {
            match (passing, item) {
                (Passing::Most, _) => kept.push(item.clone()),
                (Passing::Named(names, is_all), Datum::File(path) | Datum::Process(path))
                    if is_glob(path) || &**path == "*" =>
                {
                    for name in names {
                        self.shell.keep(4 * (STRING_BYTES + path.len() + name.len()))?;
                        let named = match item {
                            Datum::File(_) => Datum::File(
                                format!("{}/{}", split_name(path).0, with_wildcards(name, true)).into(),
                            ),
                            _ => Datum::Process(name.as_str().into()),
                        };
                        kept.push(if *is_all { named } else { narrowed(&named) });
                    }
                }
                (Passing::Named(_, true), _) => kept.push(item.clone()),
                _ => kept.push(narrowed(item)),
            }
        }
        Ok(kept)
    }
}

pub fn selected(bound: &Bound, input: &Datum) -> Datum {
    let is_partial = ["First", "Last", "Skip", "SkipLast", "Index"].iter().any(|name| bound.is_given(name));
    let kept = if is_partial {
        Datum::of_items(input.items().iter().map(narrowed).collect())
    } else {
        input.clone()
    };
    bound.text("ExpandProperty").map_or_else(|| kept.clone(), |name| property(&kept, &name))
}

fn narrowed(item: &Datum) -> Datum {
    match item {
        Datum::File(path) => Datum::File(some_of(path).into()),
        Datum::Process(_) => Datum::unknown(),
        _ => item.clone(),
    }
}

fn is_name(property: &str) -> bool {
    ["name", "processname"].iter().any(|own| own.eq_ignore_ascii_case(property))
}

fn passing_test(operator: &str, values: Vec<String>) -> Passing {
    let is_plain = |value: &String| value.chars().all(|letter| letter.is_alphanumeric() || letter == '|');
    match operator {
        "eq" | "like" | "in" => Passing::Named(values, true),
        "match" if values.iter().all(is_plain) => Passing::Named(
            values.iter().flat_map(|value| value.split('|')).map(str::to_owned).collect(),
            true,
        ),
        "ne" | "notlike" | "notin" | "notmatch" => Passing::Most,
        _ => Passing::Some,
    }
}

/// The operands and operators of a condition that compares something.
fn comparison(statements: &[Statement]) -> Option<(&Expression, &[(String, Expression)])> {
    let [Statement { kind: Kind::Pipelines(pipelines), .. }] = statements else { return None };
    let Element::Expression(expression) = &pipelines.first()?.first()?.element else { return None };
    match if let Expression::Cast(_, inner) = expression { &**inner } else { expression } {
        Expression::Chain(first, rest) => Some((first, rest)),
        Expression::Statements { statements, .. } => comparison(statements),
        _ => None,
    }
}

/// Only tests such as `$_.Name -eq 'a'` are understood, joined by `-or` or `-and`.
fn passing_condition(statements: &[Statement]) -> Passing {
    let Some((first, rest)) = comparison(statements) else { return Passing::Some };
    let operands: Vec<_> =
        [("", first)].into_iter().chain(rest.iter().map(|(operator, own)| (&**operator, own))).collect();
    let (mut names, mut is_all, mut is_most) = (Vec::new(), true, true);
    for test in operands.chunk_by(|_, (operator, _)| !matches!(*operator, "and" | "or")) {
        let passing = match test {
            [(_, Expression::Access(_, steps)), (operator, value)] if matches!(steps.as_slice(), [Step::Property(Expression::Text(name))] if is_name(name)) => {
                passing_test(operator, literals(value))
            }
            _ => Passing::Some,
        };
        is_most &= matches!(passing, Passing::Most);
        if let Passing::Named(own, _) = passing { names.extend(own) } else { is_all = false }
    }
    if is_most {
        Passing::Most
    } else if names.is_empty() {
        Passing::Some
    } else {
        Passing::Named(names, is_all)
    }
}

fn literals(expression: &Expression) -> Vec<String> {
    let text =
        |own: &Expression| if let Expression::Text(text) = own { text.clone() } else { "\0".to_owned() };
    if let Expression::List(items) = expression {
        items.iter().map(text).collect()
    } else {
        vec![text(expression)]
    }
}
