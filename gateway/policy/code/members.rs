//! Names, fields and methods.

use std::rc::Rc;

use super::arguments::Arguments;
use super::heap::{self, Kind};
use super::meaning::{Language, Meaning};
use super::tree::{Name, Node};
use super::value::{Content, Value};
use super::{Read, Reader, STEP};
use crate::policy::word::COMPUTED;

/// How many replacements in a file's text are followed.
const MAX_REPLACED: usize = 64;

impl Reader<'_> {
    /// A name that the program does not define is a library's, since its import may not be known.
    pub(super) fn look_up(&mut self, name: &Name) -> Read<Value> {
        if let Some(value) = self.variable(name)? {
            return Ok(value);
        }
        self.spend(STEP * self.wildcards.len())?;
        for module in self.wildcards.clone() {
            let found = match module {
                Value::Table(table) => self.field(table, name)?,
                Value::External(module) => {
                    let whole = format!("{module}.{name}");
                    self.meaning(&whole)?.map(|_| self.external(&whole)).transpose()?
                }
                _ => None,
            };
            if let Some(found) = found {
                return Ok(found);
            }
        }
        self.external(name)
    }

    pub(super) fn map_literal(&mut self, fields: &[(Node, Node)]) -> Read<Value> {
        let table = self.new_table(Kind::Object, None)?;
        for (key, node) in fields {
            match (node, self.evaluate(key)?, self.evaluate(node)?) {
                (Node::Spread(_), _, other) => self.update_fields(table, &other)?,
                (_, key, value) => self.set_field(table, &key.to_text(), value)?,
            }
        }
        Ok(Value::Table(table))
    }

    pub(super) fn member_node(&mut self, [object, key]: &[Node; 2]) -> Read<Value> {
        let (object, key) = (self.evaluate(object)?, self.evaluate(key)?);
        self.member(&object, &key).and_then(|value| self.through_getter(value))
    }

    pub(super) fn member(&mut self, object: &Value, key: &Value) -> Read<Value> {
        self.for_each_combination(&[object.clone(), key.clone()], |reader, parts| {
            let name = parts[1].to_text();
            match &parts[0] {
                Value::Table(table) => Ok(reader.table_member(*table, &name)?.unwrap_or(Value::Unknown)),
                Value::List(list) => reader.list_member(*list, &parts[1]),
                Value::Peer(own) => reader.peer_member(own, &name),
                Value::Path(path) => reader.path_member(path, &name),
                // The entries of a folder are followed as their names.
                text @ Value::Text(_) if matches!(&*name, "name" | "path") => Ok(text.clone()),
                Value::Text(text) => reader.url_member(text, &name),
                Value::External(holder) if &**holder == "sys.modules" => reader.external(&name),
                Value::External(holder) if !name.contains(COMPUTED) => {
                    reader.external(&format!("{holder}.{name}"))
                }
                _ => Ok(Value::Unknown),
            }
        })
    }

    fn table_member(&mut self, table: usize, name: &Name) -> Read<Option<Value>> {
        let is_module = matches!(self.tables[table].kind, Kind::Module(_));
        Ok(match (self.field(table, name)?, self.tables[table].kind.clone()) {
            (_, Kind::Object) if name.contains(COMPUTED) => {
                let values = self.fields(table)?.into_iter().map(|(_, value)| value);
                Some(self.either(&values.chain([Value::Unknown]).collect::<Vec<_>>())?)
            }
            (Some(Value::Function(closure, None)), _) if !is_module => {
                Some(Value::Function(closure, Some(table)))
            }
            (None, Kind::Environment) => Some(self.environment_variable(name)?),
            (None, Kind::Module(module)) => Some(match self.language {
                Language::JavaScript if &**name == "require" => Value::Builtin(Meaning::Import),
                _ => self.external(&format!("{module}.{name}"))?,
            }),
            // A CommonJS module is its own default export.
            (None, _) if &**name == "default" && self.language == Language::JavaScript => {
                Some(Value::Table(table))
            }
            (found, _) => found,
        })
    }

    pub(super) fn environment_variable(&mut self, name: &str) -> Read<Value> {
        if let Some(value) = self.field(heap::ENVIRONMENT, name)? {
            return Ok(value);
        }
        let values = self.host.variable(name)?;
        self.hold(values.iter().flatten().map(|value| STEP + value.len()).sum())?;
        let known = |text: &Option<String>| match text {
            None => Value::Setting,
            Some(text) if text.chars().eq([COMPUTED]) => Value::Unknown,
            Some(text) => Value::text(text),
        };
        self.either(&values.iter().map(known).collect::<Vec<_>>())
    }

    /// The value, or else the default.
    pub(super) fn or_else(&mut self, value: Value, default: Option<&Value>) -> Read<Value> {
        match default {
            Some(default) if value.alternatives().iter().any(Value::is_unknown) => {
                self.either(&[default.clone(), value])
            }
            _ => Ok(value),
        }
    }

    pub(super) fn call_method(&mut self, object: &Value, name: &Name, arguments: &Arguments) -> Read<Value> {
        self.spend(STEP * (1 + arguments.positional.len() + arguments.named.len()))?;
        let result = match object {
            Value::Text(text) => self.text_method(text, name, arguments)?,
            Value::Path(path) => self.path_method(path, name, arguments)?,
            Value::List(list) => self.list_method(*list, name, arguments)?,
            Value::Table(table) => self.table_method(*table, name, arguments)?,
            Value::Output(output) => self.output_method(*output, name, arguments)?,
            Value::Content(content) => self.content_method(content, name, arguments)?,
            _ => None,
        };
        if let Some(result) = result {
            return Ok(result);
        }
        let is_function = match object {
            Value::External(own) => self.meaning(own)?.is_some(),
            other => other.is_callable(),
        };
        let is_ruby = self.language == Language::Ruby;
        match &**name {
            "then" | "tap" if arguments.at(0).is_callable() => {
                self.hand_over(arguments.from(1))?;
                self.call_back(arguments.at(0), vec![object.clone()])
            }
            "call" if is_function => {
                self.apply(object, &Arguments::of(arguments.from(usize::from(!is_ruby)).to_vec()))
            }
            "apply" if is_function => {
                let (items, _) = self.items(arguments.at(1))?;
                self.apply(object, &Arguments::open(items))
            }
            "bind" if is_function => {
                self.call_builtin(Meaning::Partial, &Arguments::of(arguments.from(1).to_vec()).after(object))
            }
            "send" | "public_send" | "__send__" if is_ruby && !matches!(object, Value::Peer(_)) => self
                .nested(|reader| {
                    reader.call_method(
                        object,
                        &arguments.at(0).to_text(),
                        &Arguments::of(arguments.from(1).to_vec()),
                    )
                }),
            "isDirectory" | "isFile" | "isSymbolicLink" | "is_dir" | "is_file" | "is_symlink" => {
                Ok(Value::FileTest)
            }
            // Only a path has these.
            "joinpath" if object.is_unknown() => {
                self.call_builtin(Meaning::MakePath, &arguments.after(object))
            }
            _ if matches!(object, Value::External(_) | Value::Peer(_)) => self
                .member(object, &Value::Text(Rc::clone(name)))
                .and_then(|own| self.call_member(own, arguments)),
            _ => self.guess_request(name, arguments).and_then(|()| self.call_unknown(arguments)),
        }
    }

    /// Ruby has no way to name a field but to call it.
    fn call_member(&mut self, member: Value, arguments: &Arguments) -> Read<Value> {
        let is_data = !member.is_callable() && !matches!(member, Value::External(_) | Value::Peer(_));
        if self.language == Language::Ruby && is_data && arguments.positional.is_empty() {
            return Ok(member);
        }
        self.apply(&member, arguments)
    }

    fn table_method(&mut self, table: usize, name: &Name, arguments: &Arguments) -> Read<Option<Value>> {
        let (object, kind) = (Value::Table(table), self.tables[table].kind.clone());
        if kind != Kind::Environment
            && let Some(member) = self.table_member(table, name)?
        {
            return self.call_member(member, arguments).map(Some);
        }
        Ok(Some(match &**name {
            // A thread or a process of Python.
            "start" if self.field(table, "run")?.is_some() => {
                self.call_method(&object, &"run".into(), &Arguments::default())?
            }
            "new" if kind == Kind::Class => self.construct(table, arguments)?,
            "get" | "fetch" | "pop" | "dig" => self
                .member(&object, arguments.at(0))
                .and_then(|own| self.or_else(own, arguments.positional.get(1)))?,
            "set" | "store" | "setdefault" | "append" => {
                self.set_field(table, &arguments.at(0).to_text(), arguments.at(1).clone())?;
                arguments.at(1).clone()
            }
            "update" | "merge" | "merge!" | "assign" => {
                arguments.positional.iter().try_for_each(|other| self.update_fields(table, other))?;
                arguments
                    .named
                    .iter()
                    .try_for_each(|(name, value)| self.set_field(table, name, value.clone()))?;
                object
            }
            "copy" | "dup" | "freeze" | "to_h" | "slice" => object,
            "keys" | "values" | "items" | "entries" | "each" | "each_pair" | "map" => {
                let mut items = Vec::new();
                for (key, value) in self.fields(table)? {
                    items.push(match &**name {
                        "keys" => Value::Text(key),
                        "values" => value,
                        _ => self.new_list(vec![Value::Text(key), value], true)?,
                    });
                }
                let list = self.new_list(items, false)?;
                if arguments.at(0).is_callable() { self.map_items(&list, arguments.at(0))? } else { list }
            }
            _ => return Ok(None),
        }))
    }

    fn content_method(
        &mut self,
        content: &Rc<Content>,
        name: &str,
        arguments: &Arguments,
    ) -> Read<Option<Value>> {
        if matches!(name, "extractall" | "extract") {
            let folder = arguments.get(usize::from(name == "extract"), &["path"]).cloned();
            self.unpack(&Value::text(&content.path), folder.as_slice())?;
        }
        Ok(match (name, arguments.at(0).as_text(), arguments.at(1).as_text()) {
            ("read" | "decode" | "encode" | "toString" | "to_s" | "strip" | "trim", ..) => {
                Some(Value::Content(Rc::clone(content)))
            }
            ("replace" | "replaceAll" | "sub" | "gsub", Some(old), Some(new))
                if content.replaced.len() < MAX_REPLACED =>
            {
                self.hold(STEP * (2 + content.replaced.len()) + content.path.len())?;
                let mut changed = Content::clone(content);
                changed.replaced.push((Rc::clone(old), Rc::clone(new)));
                Some(Value::Content(changed.into()))
            }
            _ => None,
        })
    }
}
