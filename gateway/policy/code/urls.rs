//! A URL is followed as its text, also where the program has an object for it.

use super::arguments::Arguments;
use super::tree::{Binding, Node};
use super::value::Value;
use super::{Read, Reader};

impl Reader<'_> {
    pub(super) fn join_url(&mut self, base: &Value, reference: &Value) -> Read<Value> {
        let (base, text) = (base.to_text(), reference.to_text());
        if text.contains("://") {
            return Ok(reference.clone());
        }
        if let Some(rest) = text.strip_prefix("//") {
            return self.joined(&["https://", rest]);
        }
        let host_end = base.find("://").and_then(|at| Some(at + 3 + base[at + 3..].find('/')?));
        let end = if text.starts_with('/') { host_end } else { host_end.and(base.rfind('/')) };
        self.joined(&[&base[..end.unwrap_or(base.len())], "/", text.trim_start_matches('/')])
    }

    pub(super) fn url_member(&mut self, url: &str, name: &str) -> Read<Value> {
        let Some((scheme, rest)) = url.split_once("://") else { return Ok(Value::Unknown) };
        let (host, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        match name {
            "href" => self.joined(&[url]),
            "origin" => self.joined(&[scheme, "://", host]),
            "host" | "hostname" | "netloc" => self.joined(&[host]),
            "pathname" => self.joined(&[path]),
            "search" => self.joined(&[query]),
            "request_uri" | "path" => self.joined(&[rest]),
            _ => Ok(Value::Unknown),
        }
    }

    /// As in `url.search = …`. `holder` is where the program keeps the URL.
    pub(super) fn set_url_member(&mut self, holder: &Node, url: &Value, name: &str, value: &Value) -> Read {
        if !url.alternatives().iter().any(|own| own.as_text().is_some_and(|text| text.contains("://"))) {
            return Ok(());
        }
        let changed = self.for_each_combination(&[url.clone(), value.clone()], |reader, both| {
            let (url, text) = (both[0].to_text(), both[1].to_text());
            match name {
                "href" => Ok(both[1].clone()),
                "host" | "hostname" => {
                    let rest = reader.url_member(&url, "path")?;
                    reader.joined(&["https://", &text, &rest.to_text()])
                }
                "path" | "pathname" => reader.join_url(&both[0], &both[1]),
                "search" | "query" | "username" | "password" | "user" | "userinfo" => reader.joined(&[
                    &*url,
                    if url.contains('?') { "&" } else { "?" },
                    text.trim_start_matches('?'),
                ]),
                _ => Ok(both[0].clone()),
            }
        })?;
        self.assign(holder, changed, Binding::Existing)
    }

    /// For a call such as `url.searchParams.set(…)` or `$url->query_form(…)`.
    pub(super) fn note_query_change(&mut self, callee: &Node, arguments: &Arguments) -> Read {
        let holder = match member_of(callee) {
            Some((holder, "query_form" | "query_param")) => holder,
            Some((inner, "set" | "append")) if let Some((holder, "searchParams")) = member_of(inner) => {
                holder
            }
            _ => return Ok(()),
        };
        // Reading anything but a variable or its field again could repeat calls.
        if !matches!(member_of(holder).map_or(holder, |(owner, _)| owner), Node::Name(_)) {
            return Ok(());
        }
        let list = self.new_list(arguments.positional.clone(), true)?;
        let (url, pair) = (self.evaluate(holder)?, self.join_items(&list, &"=".into())?);
        self.set_url_member(holder, &url, "query", &pair)
    }
}

fn member_of(node: &Node) -> Option<(&Node, &str)> {
    let Node::Member(parts) = node else { return None };
    if let Node::Text(name) = &parts[1] { Some((&parts[0], name)) } else { None }
}
