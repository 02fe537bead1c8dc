//! Properties, indexes, and the methods of .NET.

use super::binding::{Bound, Given};
use super::environment::{some_of, split_name};
use super::expressions::with_added;
use super::session::PowerShell;
use super::value::{Datum, Value};
use crate::policy::shell::Limited;
use crate::policy::windows::powershell::{Expression, Step};
use crate::policy::windows::table::{self, Section, TABLE};
use crate::policy::word::is_computed;

/// The properties of a file's object, or of one that stands for it, that give its path.
const PATH_PROPERTIES: [&str; 10] = [
    "fullname",
    "path",
    "pspath",
    "providerpath",
    "source",
    "definition",
    "mycommand",
    "currentuserallhosts",
    "currentusercurrenthost",
    "filename",
];

const HEADER_PROPERTIES: [&str; 3] = ["Headers", "DefaultRequestHeaders", "QueryString"];

impl PowerShell<'_, '_> {
    pub fn access(&mut self, owner: &Expression, steps: &[Step]) -> Limited<Value> {
        let mut value = self.expression(owner)?;
        for (position, step) in steps.iter().enumerate() {
            let owner = Some(owner).filter(|_| position == 0);
            let (key, arguments) = match step {
                Step::Property(key) | Step::Index(key) => (key, &[][..]),
                Step::Method(key, arguments) => (key, arguments.as_slice()),
            };
            let values = [vec![value, self.expression(key)?], self.expressions(arguments)?].concat();
            self.note_header(&steps[..=position], &values[2..]);
            value = self.for_each_of(&values, |this, data| {
                let (name, arguments) = (data[1].text(), &data[2..]);
                match (step, owner) {
                    (Step::Index(_), _) => this.index(data[0], &name),
                    // The name of a constant, as in `[Environment+SpecialFolder]::Desktop`.
                    (Step::Property(_), Some(Expression::Type(own)))
                        if own.ends_with("folder") || own.ends_with("access") =>
                    {
                        Ok(Datum::of(&name).into())
                    }
                    (Step::Property(_), _) => Ok(property(data[0], &name).into()),
                    (_, Some(Expression::Type(own))) => this.static_method(own, &name, arguments),
                    (_, Some(Expression::Variable(variable))) if is_addition(data[0], &name) => {
                        let (key, last) = (arguments.first().map(|key| key.text()), arguments.last());
                        let added = key.zip(last).map(|(key, value)| with_added(data[0], key, value));
                        this.assign(variable, added.unwrap_or_else(Datum::unknown).into())
                            .map(|()| Value::null())
                    }
                    _ => this.method(data[0], &name, arguments),
                }
            })?;
        }
        Ok(value)
    }

    /// As in `$client.Headers.Add(…)`. Which client gets the value is not followed.
    pub fn note_header(&mut self, steps: &[Step], values: &[Value]) {
        let is_headers = |step: &Step| match step {
            Step::Property(Expression::Text(name)) => {
                HEADER_PROPERTIES.iter().any(|own| own.eq_ignore_ascii_case(name))
            }
            _ => false,
        };
        let mut given = values.iter().flat_map(Value::alternatives);
        self.has_computed_header |=
            steps.iter().rev().take(2).any(is_headers) && given.any(|own| is_computed(&own.text()));
    }

    fn index(&mut self, owner: &Datum, key: &str) -> Limited<Value> {
        match owner {
            Datum::Table(fields) if is_computed(key) => {
                self.shell.one_of(fields.iter().map(|(_, value)| value).chain([&Datum::unknown()]))
            }
            Datum::Table(_) => Ok(property(owner, key).into()),
            Datum::List(items) if !items.is_empty() => {
                // An unknown item may stand for several.
                let is_exact = !items.iter().any(|item| is_computed(&item.text()));
                let from_end = |back: &str| items.len().checked_sub(back.parse().ok()?);
                match key.strip_prefix('-').map_or_else(|| key.parse().ok(), from_end) {
                    Some(at) if is_exact => Ok(items.get(at).cloned().unwrap_or_else(Datum::unknown).into()),
                    _ => self.shell.one_of(&**items),
                }
            }
            Datum::File(path) => Ok(Datum::File(some_of(path).into()).into()),
            _ => Ok(Value::unknown()),
        }
    }

    pub fn static_method(&mut self, owner: &str, name: &str, arguments: &[&Datum]) -> Limited<Value> {
        let is_pure = TABLE.pure_types.iter().any(|own| own == owner);
        match (owner, name.to_lowercase().as_str(), arguments) {
            ("string", "format", [format, rest @ ..]) => {
                let values = Datum::List(rest.iter().flat_map(|datum| datum.items()).cloned().collect());
                self.formatted(format, &values).map(Value::from)
            }
            ("string", "concat", _) => {
                Ok(Datum::of(&arguments.iter().flat_map(|datum| datum.texts()).collect::<String>()).into())
            }
            ("string", "join", [separator, items]) => {
                self.binary((*items).clone().into(), "join", (*separator).clone().into())
            }
            ("collections.arraylist" | "collections.generic.list", "new", []) => Ok(Value::null()),
            _ => self.call_method(&format!("[{owner}]::{name}"), None, arguments, is_pure),
        }
    }

    pub fn method(&mut self, owner: &Datum, name: &str, arguments: &[&Datum]) -> Limited<Value> {
        let lower = name.to_lowercase();
        let letters: String = arguments.iter().flat_map(|datum| datum.texts()).take(16).collect();
        let is_trimmed =
            |letter: char| if letters.is_empty() { letter.is_whitespace() } else { letters.contains(letter) };
        let text = match (owner, lower.as_str(), arguments) {
            (Datum::Block(block), "invoke" | "invokereturnasis", _) => {
                let given: Vec<_> = arguments.iter().map(|datum| Given::plain((*datum).clone())).collect();
                return self.in_own_scope(|this| this.call(block, &given, None));
            }
            (Datum::Block(_), "getnewclosure", _) => return Ok(owner.clone().into()),
            (_, "foreach", [Datum::Block(block)]) => {
                return self.for_each_item(&owner.clone().into(), |this, item| {
                    this.with_item(item, |this| this.call(block, &[], None))
                });
            }
            (_, "where", [block @ Datum::Block(_), ..]) => {
                return self.filter(owner, &[Given::plain((*block).clone())]);
            }
            (Datum::Text(text) | Datum::File(text), "tostring", []) => text.to_string(),
            (Datum::Text(text) | Datum::File(text), "tolower" | "tolowerinvariant", _) => text.to_lowercase(),
            (Datum::Text(text) | Datum::File(text), "toupper" | "toupperinvariant", _) => text.to_uppercase(),
            (Datum::Text(text) | Datum::File(text), "trim" | "trimstart" | "trimend", _)
                if letters.len() <= 16 =>
            {
                self.shell.spend(16 * text.len())?;
                let text = if lower == "trimend" { text } else { text.trim_start_matches(is_trimmed) };
                if lower == "trimstart" { text } else { text.trim_end_matches(is_trimmed) }.to_owned()
            }
            (Datum::Text(text) | Datum::File(text), "replace", [old, new]) => {
                return self.replaced(text, &old.text(), &new.text()).map(Value::from);
            }
            (Datum::Text(text) | Datum::File(text), "split", [separator]) => {
                return self.split(text, &separator.text()).map(Value::from);
            }
            _ => {
                let is_pure = TABLE.pure_methods.contains(&lower) || is_addition(owner, name);
                return self.call_method(&format!(".{name}"), Some(owner), arguments, is_pure);
            }
        };
        Ok(Datum::of(&text).into())
    }

    /// A method that is not known may do anything, so it is a command that needs an allow.
    fn call_method(
        &mut self,
        name: &str,
        owner: Option<&Datum>,
        arguments: &[&Datum],
        is_pure: bool,
    ) -> Limited<Value> {
        let given: Vec<_> = arguments.iter().map(|datum| Given::plain((*datum).clone())).collect();
        if let Some(known) = table::find(Section::Cmdlets, name) {
            return self.cmdlet(&Bound::new(known, &given, owner), &given, None, "");
        }
        let words = [name.to_owned()].into_iter().chain(arguments.iter().flat_map(|datum| datum.texts()));
        if is_computed(name) && !is_pure {
            self.shell.unreadable("a method's name is computed")?;
        } else if !is_pure {
            self.shell.record_builtin((words.collect(), ""), true, |_| Ok(()))?;
        }
        self.read_blocks(&given, &[], None).map(|()| Value::unknown())
    }
}

fn is_addition(owner: &Datum, method: &str) -> bool {
    matches!(owner, Datum::List(_) | Datum::Table(_))
        && ["add", "addrange"].iter().any(|own| own.eq_ignore_ascii_case(method))
}

pub fn property(owner: &Datum, name: &str) -> Datum {
    match (owner, name.get(..name.len().min(32)).unwrap_or_default().to_lowercase().as_str()) {
        (Datum::List(items), lower) if !items.is_empty() && !matches!(lower, "count" | "length") => {
            Datum::of_items(items.iter().flat_map(|item| property(item, name).items().to_vec()).collect())
        }
        (Datum::Table(fields), lower) => match fields.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name))
        {
            Some((_, value)) => value.clone(),
            None if lower == "keys" => Datum::List(fields.iter().map(|(key, _)| Datum::of(key)).collect()),
            None if lower == "values" => {
                Datum::List(fields.iter().flat_map(|(_, value)| value.items()).cloned().collect())
            }
            None => Datum::unknown(),
        },
        (Datum::File(_), lower) if PATH_PROPERTIES.contains(&lower) => owner.clone(),
        (Datum::File(path), "name" | "pschildname") => Datum::of(split_name(path).1),
        (Datum::File(path), "parent" | "directory" | "directoryname" | "psparentpath") => parent(path),
        (Datum::Process(_), "id") => owner.clone(),
        (Datum::Process(name), "name" | "processname") => Datum::of(name),
        _ => Datum::unknown(),
    }
}

/// What a search has found may be at any depth.
pub fn parent(path: &str) -> Datum {
    let (folder, name) = split_name(path);
    if name == "\0" { Datum::unknown() } else { Datum::File(folder.into()) }
}
