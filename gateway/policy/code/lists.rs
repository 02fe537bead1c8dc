//! Lists and their methods.

use super::arguments::Arguments;
use super::meaning::Language;
use super::tree::Node;
use super::value::Value;
use super::{Read, Reader, STEP};

/// A list that the program builds is followed up to this length.
const MAX_ITEMS: usize = 4096;

impl Reader<'_> {
    pub(super) fn list_literal(&mut self, nodes: &[Node]) -> Read<Value> {
        let (items, is_exact) = self.spread_out(nodes)?;
        self.new_list(items, is_exact)
    }

    /// The values, and whether they are exactly these.
    pub(super) fn spread_out(&mut self, nodes: &[Node]) -> Read<(Vec<Value>, bool)> {
        let (mut items, mut is_exact) = (Vec::new(), true);
        for node in nodes {
            let value = self.evaluate(node)?;
            if !matches!(node, Node::Spread(_)) {
                items.push(value);
                continue;
            }
            let (more, is_all) = self.items(&value)?;
            is_exact &= is_all && items.len() < MAX_ITEMS;
            items.extend(more.into_iter().take(MAX_ITEMS.saturating_sub(items.len())));
        }
        Ok((items, is_exact))
    }

    /// What going through the value may give, and whether it gives exactly that.
    pub(super) fn items(&mut self, value: &Value) -> Read<(Vec<Value>, bool)> {
        let mut items = Vec::new();
        for each in value.alternatives() {
            match each {
                Value::List(list) => {
                    self.spend(STEP / 2 * self.lists[*list].items.len())?;
                    items.extend_from_slice(&self.lists[*list].items);
                    // Unknown code may have filled it.
                    items.extend((items.is_empty() && !self.lists[*list].is_exact).then_some(Value::Unknown));
                }
                Value::Table(table) => {
                    items.extend(self.fields(*table)?.into_iter().map(|(key, _)| Value::Text(key)));
                    items.extend(items.is_empty().then_some(Value::Unknown));
                }
                Value::Text(_) if matches!(self.language, Language::Perl | Language::Ruby) => {
                    items.push(each.clone())
                }
                _ => items.push(Value::Unknown),
            }
        }
        Ok((items, matches!(value, Value::List(list) if self.lists[*list].is_exact)))
    }

    /// Lists among the values give their items.
    pub(super) fn flattened(&mut self, values: &[Value]) -> Read<(Vec<Value>, bool)> {
        let (mut items, mut is_exact) = (Vec::new(), true);
        for value in values {
            let is_list = value.alternatives().iter().any(|own| matches!(own, Value::List(_)));
            let (more, is_all) = if is_list { self.items(value)? } else { (vec![value.clone()], true) };
            is_exact &= is_all && !value.is_unknown() && items.len() + more.len() <= MAX_ITEMS;
            items.extend(more.into_iter().take(MAX_ITEMS.saturating_sub(items.len())));
        }
        Ok((items, is_exact))
    }

    pub(super) fn concatenated(&mut self, values: &[Value]) -> Read<Value> {
        let (items, is_exact) = self.flattened(values)?;
        self.new_list(items, is_exact)
    }

    /// Whether a change to it is as certain as the list itself.
    pub(super) fn is_own_list(&self, list: usize) -> bool {
        self.first_own_list.is_none_or(|first| list >= first)
    }

    /// At the end, unless a position is given.
    pub(super) fn extend_list(
        &mut self,
        list: usize,
        at: Option<usize>,
        more: Vec<Value>,
        is_exact: bool,
    ) -> Read {
        let length = self.lists[list].items.len();
        let fits = length + more.len() <= MAX_ITEMS;
        self.lists[list].is_exact &= is_exact && fits && self.is_own_list(list);
        if fits {
            let at = at.map_or(length, |at| at.min(length));
            self.hold(2 * size_of_val(&*more) + length - at)?;
            let more = more.iter().map(|item| self.as_picked(item)).collect::<Read<Vec<_>>>()?;
            self.lists[list].items.splice(at..at, more);
        }
        Ok(())
    }

    pub(super) fn list_member(&mut self, list: usize, key: &Value) -> Read<Value> {
        let own = &self.lists[list];
        let length = i64::try_from(own.items.len()).unwrap_or(i64::MAX);
        match key {
            Value::Number(position) => {
                let position = usize::try_from(if *position < 0 { length + position } else { *position });
                match (position.ok().and_then(|at| own.items.get(at)).cloned(), own.is_exact) {
                    (item, true) => Ok(item.unwrap_or(Value::Nothing)),
                    (item, false) => {
                        let item = self.without_globs(&item.unwrap_or(Value::Unknown))?;
                        self.either(&[item, Value::Unknown])
                    }
                }
            }
            Value::Text(name) if &**name == "length" && own.is_exact => Ok(Value::Number(length)),
            Value::Text(_) => Ok(Value::Unknown),
            _ => {
                let (mut items, _) = self.items(&Value::List(list))?;
                items.push(Value::Unknown);
                self.either(&items)
            }
        }
    }

    pub(super) fn slice(&mut self, list: &Value, start: i64, end: Option<i64>) -> Read<Value> {
        let (items, is_exact) = self.items(list)?;
        if !matches!(list, Value::List(_)) {
            return Ok(Value::Unknown);
        }
        let range = bounds(items.len(), start, end);
        let mut items = items[range].to_vec();
        if end.is_some() && !is_exact {
            items = items.iter().map(|item| self.without_globs(item)).collect::<Read<_>>()?;
        }
        self.new_list(items, is_exact)
    }

    pub(super) fn map_items(&mut self, list: &Value, function: &Value) -> Read<Value> {
        // A block of Ruby with several parameters takes each item apart.
        let takes_apart = self.language == Language::Ruby
            && matches!(function, Value::Function(own, _) if self.closures[*own].function.parameters.len() > 1);
        self.each_item(list, |reader, item| {
            let is_pair = takes_apart && matches!(item, Value::List(_));
            let given = if is_pair { reader.items(&item)?.0 } else { vec![item] };
            reader.apply(function, &Arguments::open(given))
        })
    }

    pub(super) fn list_method(
        &mut self,
        list: usize,
        name: &str,
        arguments: &Arguments,
    ) -> Read<Option<Value>> {
        let (own, first) = (Value::List(list), arguments.at(0));
        let number =
            |position| if let Value::Number(number) = arguments.at(position) { Some(*number) } else { None };
        Ok(Some(match name {
            "append" | "push" | "add" | "unshift" | "prepend" => {
                let at = matches!(name, "unshift" | "prepend").then_some(0);
                self.extend_list(list, at, arguments.positional.clone(), !arguments.is_open)?;
                own
            }
            "insert" => {
                let at = number(0).and_then(|at| usize::try_from(at).ok());
                self.extend_list(list, at, arguments.from(1).to_vec(), at.is_some())?;
                own
            }
            "concat" if self.language == Language::JavaScript => {
                self.concatenated(&arguments.after(&own).positional)?
            }
            "extend" | "concat" | "update" => {
                let (more, is_exact) = self.items(first)?;
                self.extend_list(list, None, more, is_exact)?;
                own
            }
            "shift" | "pop" => {
                self.take_item(list, if name == "shift" { 0 } else { number(0).unwrap_or(-1) })?
            }
            "first" | "last" | "at" | "fetch" => {
                let position = number(0).filter(|_| name != "first").unwrap_or(-i64::from(name == "last"));
                self.list_member(list, &Value::Number(position))?
            }
            "length" | "size" => self.list_member(list, &Value::text("length"))?,
            "slice" | "drop" => match slice_bounds(arguments) {
                Some((start, end)) => self.slice(&own, start, end)?,
                None => self.items(&own).and_then(|(items, _)| self.new_list(items, false))?,
            },
            "join" => {
                let usual = if self.language == Language::JavaScript { "," } else { "" };
                self.join_items(&own, &arguments.positional.first().map_or(usual.into(), Value::to_text))?
            }
            "shelljoin" => {
                self.call_builtin(super::meaning::Meaning::JoinQuoted, &Arguments::of(vec![own]))?
            }
            "includes" | "include?" | "has" => {
                self.contains(&own, first)?.map_or(Value::Unknown, Value::Truth)
            }
            "forEach" | "map" | "each" | "collect" | "each_with_index" | "reverse_each" => {
                self.map_items(&own, first)?
            }
            "flatMap" | "flat_map" | "flat" | "flatten" => {
                let mapped = if first.is_callable() { self.map_items(&own, first)? } else { own };
                self.items(&mapped).and_then(|(items, _)| self.concatenated(&items))?
            }
            "filter" | "select" | "reject" | "grep" | "find" | "some" | "every" => {
                let answers = self.map_items(&own, first).and_then(|answers| self.items(&answers))?.0;
                let keeps_all = answers.iter().all(|answer| *answer == Value::FileTest);
                let mut kept = Vec::new();
                for item in self.items(&own)?.0 {
                    kept.push(if keeps_all { item } else { self.without_globs(&item)? });
                }
                let kept = self.new_list(kept, false)?;
                match name {
                    "find" => self.member(&kept, &Value::Unknown)?,
                    "some" | "every" => Value::Unknown,
                    _ => kept,
                }
            }
            "entries" => {
                let (items, is_exact) = self.items(&own)?;
                let pairs = items.into_iter().map(|item| self.new_list(vec![Value::Unknown, item], true));
                pairs.collect::<Read<_>>().and_then(|pairs| self.new_list(pairs, is_exact))?
            }
            "copy" | "dup" | "to_a" | "freeze" | "compact" | "uniq" | "values" => {
                self.slice(&own, 0, None)?
            }
            "reverse" | "reversed" | "toReversed" | "sort" | "sorted" | "toSorted" | "sort_by" => {
                self.call_unknown(arguments)?;
                let (mut items, _) = self.items(&own)?;
                if name.contains("everse") {
                    items.reverse();
                }
                self.lists[list].is_exact &= name.ends_with("ed");
                self.new_list(items, false)?
            }
            _ => {
                self.lists[list].is_exact = false;
                return Ok(None);
            }
        }))
    }

    fn take_item(&mut self, list: usize, position: i64) -> Read<Value> {
        if !self.is_own_list(list) || !self.lists[list].is_exact {
            self.lists[list].is_exact = false;
            return self.list_member(list, &Value::Unknown);
        }
        self.spend(self.lists[list].items.len())?;
        let items = &mut self.lists[list].items;
        let at = bounds(items.len(), position, None).start;
        Ok(if at < items.len() { items.remove(at) } else { Value::Nothing })
    }
}

/// The start and the end that `slice` is given, if they are known.
pub fn slice_bounds(arguments: &Arguments) -> Option<(i64, Option<i64>)> {
    let bound = |position: usize| match arguments.positional.get(position) {
        None | Some(Value::Nothing) => Some(None),
        Some(Value::Number(number)) => Some(Some(*number)),
        Some(_) => None,
    };
    Some((bound(0)?.unwrap_or(0), bound(1)?)).filter(|_| bound(2) == Some(None))
}

/// A negative position counts from the end.
pub fn bounds(length: usize, start: i64, end: Option<i64>) -> std::ops::Range<usize> {
    let place = |position: i64| {
        let distance = usize::try_from(position.unsigned_abs()).unwrap_or(usize::MAX);
        if position < 0 { length.saturating_sub(distance) } else { distance.min(length) }
    };
    place(start)..end.map_or(length, place).max(place(start))
}
