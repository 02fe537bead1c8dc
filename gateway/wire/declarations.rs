//! The tools that a request declares, and taking a declaration's text away.
//!
//! The APIs nest a declaration differently and spell it alike, so one walk serves them all. It both reads and edits, so
//! that no declaration is seen by the one and missed by the other.

use std::borrow::Cow;

use super::history::{InvalidRequest, Kind, Request};
use super::message::Role;
use super::named::folded;
use crate::cache::{Digest, Fact};
use crate::json::{Json, JsonBuf, JsonText, ToJson, object};

/// For one request. Providers take some hundreds, or some thousands that are deferred.
pub const MAX_DECLARATIONS: usize = 20_000;
const MAX_DEPTH: usize = 12;
/// The keys under which a wrapper has declarations. A configuration update has `add` and `replace`.
const WRAPPED: [&str; 10] = [
    "function",
    "custom",
    "functiondeclarations",
    "mcpservers",
    "tools",
    "add",
    "replace",
    "tool",
    "toolspec",
    "definition",
];
/// They say how the agent offers a tool, and nothing of the tool itself.
pub const SETTINGS: [&str; 4] =
    ["cache_control", "defer_loading", "allowed_callers", "eager_input_streaming"];

/// A part of a request that has declarations.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub json: Json<'a>,
    pub place: Place,
    pub digest: Digest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Tools,
    Servers,
    /// An entry of the history, such as the result of a tool search.
    Entry,
}

pub struct Declaration<'a> {
    pub form: Form,
    pub namespace: &'a str,
    /// For a hosted server it is `mcp__` and the server's label.
    pub name: Cow<'a, str>,
    pub json: Json<'a>,
    /// The provider has copied it from the declarations that it was sent.
    pub is_copy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Tool,
    /// It has a description of its own, beside its tools.
    Namespace,
    /// An MCP server that the provider calls itself.
    HostedServer,
}

/// Gets each declaration. It returns the text that the model is to read in its place, if any.
pub type Visitor<'v> = &'v mut dyn FnMut(&Declaration<'_>) -> Option<String>;

/// Whether an entry of a history has declarations.
struct Declares(bool);

struct Walk<'v> {
    visit: Visitor<'v>,
    count: usize,
}

#[derive(Clone, Copy, Default)]
struct Context<'a> {
    namespace: &'a str,
    depth: usize,
    has_servers: bool,
    is_copy: bool,
    /// Gemini refuses a schema without properties.
    omits_empty_schema: bool,
}

enum Edit {
    Keep,
    Replace(JsonBuf),
    Remove,
}

type Walked = Result<Edit, InvalidRequest>;

/// In the order of the request's text.
pub fn holders<'a>(request: &Request<'a>) -> Vec<Holder<'a>> {
    let (cache, outlined) = (&request.cache, request.outline.tools);
    let of_field = |json: Json<'a>, place| Holder { json, place, digest: cache.digest(json.raw()) };
    let mut holders = Vec::new();
    for (key, value) in request.entries().filter(|(_, value)| value.is_array() || value.is_object()) {
        match &*key.text() {
            "tools" | "functions" => holders.push(of_field(value, Place::Tools)),
            "mcp_servers" => holders.push(of_field(value, Place::Servers)),
            "additionalModelRequestFields" => holders.extend(
                [("tools", Place::Tools), ("mcp_servers", Place::Servers)]
                    .into_iter()
                    .filter(|(key, _)| value.get(key).exists())
                    .map(|(key, place)| of_field(value.get(key), place)),
            ),
            _ => {}
        }
    }
    // Converse has them further down, and so may a token count.
    if outlined.exists() && !holders.iter().any(|own| own.json.holds(outlined)) {
        holders.push(of_field(outlined, Place::Tools));
    }
    for message in &request.messages {
        if message.has(Kind::Result) || message.has(Kind::Other) || message.role == Role::System {
            let (json, digest) = (message.source, message.source_digest(cache));
            let declares = || Declares(json.get("tools").exists() || additions(json).next().is_some());
            if cache.get_or_insert_with(digest, declares).0 {
                holders.push(Holder { json, place: Place::Entry, digest });
            }
        }
    }
    holders.sort_by_key(|holder| holder.json.raw().as_ptr());
    holders
}

/// Returns the holder without what `visit` has withheld, if it has withheld anything.
pub fn walk(json: Json<'_>, place: Place, visit: Visitor<'_>) -> Result<Option<JsonBuf>, InvalidRequest> {
    let mut walk = Walk { visit, count: 0 };
    let edit = match place {
        Place::Entry => walk.history_entry(json)?,
        _ => walk.value(json, Context { has_servers: place == Place::Servers, ..Context::default() })?,
    };
    Ok(edit.apply())
}

/// Messages refuses a toolset whose server the request no longer has. `None` if there is no such toolset.
pub fn without_lone_toolsets(body: Json<'_>) -> Option<JsonBuf> {
    let [tools, servers] = body.fields(["tools", "mcp_servers"]);
    let names: std::collections::HashSet<_> =
        servers.items().map(|server| server.get("name").text()).collect();
    let is_lone = |tool: &Json<'_>| {
        let server = tool.get("mcp_server_name");
        server.is_string() && !names.contains(&server.text())
    };
    tools.items().find(|tool| servers.exists() && is_lone(tool))?;
    let kept: Vec<_> = tools.items().filter(|tool| !is_lone(tool)).map(JsonText::from).collect();
    Some(body.splice([(tools, tools.with_items(&kept))]))
}

pub fn too_many() -> InvalidRequest {
    InvalidRequest(format!("it is past the limit of {MAX_DECLARATIONS} tools"))
}

fn additions(entry: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    entry.get("content").items().filter(|block| is_addition(*block))
}

fn is_addition(block: Json<'_>) -> bool {
    block.get("type").text() == "tool_addition"
}

impl Walk<'_> {
    fn history_entry(&mut self, entry: Json<'_>) -> Walked {
        let [tools, content, server, execution] =
            entry.fields(["tools", "content", "server_label", "execution"]);
        let namespace = if server.is_string() { format!("mcp__{}", server.text()) } else { String::new() };
        let context =
            Context { namespace: &namespace, is_copy: execution.text() == "server", ..Context::default() };
        let of_tools = self.value(tools, context)?;
        let of_content = self.list(content, |walk, block| match is_addition(block) {
            true => walk.value(block, context),
            false => Ok(Edit::Keep),
        })?;
        let edits = [(tools, of_tools), (content, of_content)];
        Ok(spliced(entry, edits.into_iter().filter_map(|(old, edit)| Some((old, edit.apply()?))).collect()))
    }

    fn list(&mut self, list: Json<'_>, of_item: impl Fn(&mut Self, Json<'_>) -> Walked) -> Walked {
        let (mut kept, mut is_changed) = (Vec::<JsonText<'_>>::new(), false);
        for (position, item) in list.items().enumerate() {
            if position == MAX_DECLARATIONS {
                return Err(too_many());
            }
            let edit = of_item(self, item)?;
            is_changed |= !matches!(edit, Edit::Keep);
            match edit {
                Edit::Keep => kept.push(item.into()),
                Edit::Replace(new) => kept.push(new),
                Edit::Remove => {}
            }
        }
        Ok(if is_changed { Edit::Replace(list.with_items(&kept)) } else { Edit::Keep })
    }

    fn value(&mut self, json: Json<'_>, context: Context<'_>) -> Walked {
        let context = Context { depth: context.depth + 1, ..context };
        if context.depth > MAX_DEPTH {
            return Err(InvalidRequest(format!(
                "its tools are past the limit of {MAX_DEPTH} levels of nesting"
            )));
        }
        if !json.is_object() {
            return self.list(json, |walk, item| walk.value(item, context));
        }
        let [kind, name, label, description, function] =
            json.fields(["type", "name", "server_label", "description", "function"]);
        match &*kind.text() {
            "tool_reference" | "mcp_toolset" => Ok(Edit::Keep),
            kind if kind == "mcp" || context.has_servers => {
                let name = format!("mcp__{}", label.or(name).text());
                let note = self.visit(Form::HostedServer, name.into(), json, Context::default())?;
                Ok(note.map_or(Edit::Keep, |_| Edit::Remove))
            }
            "namespace" => self.namespace(json, context),
            _ if function.is_object() || !(name.is_string() || description.is_string()) => {
                self.wrapper(json, context)
            }
            own => Ok(match self.visit(Form::Tool, name.or(kind).text(), json, context)? {
                None => Edit::Keep,
                Some(note) if matches!(own, "" | "function" | "custom" | "tool_search") => {
                    Edit::Replace(without_text(json, &note, context))
                }
                // The provider defines this kind, so it takes no description.
                Some(_) => Edit::Remove,
            }),
        }
    }

    fn namespace(&mut self, json: Json<'_>, context: Context<'_>) -> Walked {
        let [name, description, tools] = json.fields(["name", "description", "tools"]);
        let (name, mut edits) = (name.text(), Vec::new());
        if !description.escaped().is_empty()
            && let Some(note) =
                self.visit(Form::Namespace, name.trim_end_matches('_').into(), json, context)?
        {
            edits.push((description, note.to_json()));
        }
        // What is nested in a server's namespace is still that server's.
        let namespace = if context.namespace.starts_with("mcp__") { context.namespace } else { &name };
        edits.extend(self.value(tools, Context { namespace, ..context })?.apply().map(|new| (tools, new)));
        Ok(spliced(json, edits))
    }

    fn wrapper(&mut self, json: Json<'_>, context: Context<'_>) -> Walked {
        let mut edits = Vec::new();
        for (key, value) in json.entries() {
            let key = folded(key);
            if !WRAPPED.contains(&key.as_str()) {
                continue;
            }
            let has_servers = key == "mcpservers";
            let context =
                Context { has_servers, omits_empty_schema: key == "functiondeclarations", ..context };
            match self.value(value, context)? {
                Edit::Keep => {}
                Edit::Replace(new)
                    if has_servers && !new.view().has_items() && json.entries().count() == 1 =>
                {
                    return Ok(Edit::Remove);
                }
                Edit::Replace(new) => edits.push((value, new)),
                Edit::Remove if has_servers || context.omits_empty_schema => {
                    edits.push((value, Json::EMPTY_ARRAY.owned()))
                }
                Edit::Remove => return Ok(Edit::Remove),
            }
        }
        Ok(spliced(json, edits))
    }

    fn visit(
        &mut self,
        form: Form,
        name: Cow<'_, str>,
        json: Json<'_>,
        Context { namespace, is_copy, .. }: Context<'_>,
    ) -> Result<Option<String>, InvalidRequest> {
        self.count += 1;
        if self.count > MAX_DECLARATIONS {
            return Err(too_many());
        }
        Ok((self.visit)(&Declaration { form, namespace, name, json, is_copy }))
    }
}

impl Edit {
    /// For a value that stands where a list may.
    fn apply(self) -> Option<JsonBuf> {
        match self {
            Self::Keep => None,
            Self::Replace(new) => Some(new),
            Self::Remove => Some(Json::EMPTY_ARRAY.owned()),
        }
    }
}

fn spliced(json: Json<'_>, mut edits: Vec<(Json<'_>, JsonBuf)>) -> Edit {
    edits.sort_by_key(|(old, _)| json.offset_of(*old));
    if edits.is_empty() { Edit::Keep } else { Edit::Replace(json.splice(edits)) }
}

/// The name stays, since the history, a `tool_choice` or a tool search may refer to it.
fn without_text(tool: Json<'_>, note: &str, context: Context<'_>) -> JsonBuf {
    let kept = ["type", "name", "execution"].into_iter().chain(SETTINGS);
    let stub = kept.fold(Json::EMPTY_OBJECT.edit(), |stub, key| stub.set_existing(key, tool.get(key)));
    let schemas = ["input_schema", "parameters"].into_iter();
    let schemas = schemas.filter(|key| tool.get(key).exists() && !context.omits_empty_schema);
    let empty = object! {"type": "object", "properties": Json::EMPTY_OBJECT};
    let stub = schemas.fold(stub.set("description", note), |stub, key| stub.set(key, &empty));
    if tool.get("inputSchema").exists() { stub.set("inputSchema", object! {"json": empty}) } else { stub }
        .to_json()
}

impl Fact for Declares {
    fn heap_bytes(&self) -> usize {
        0
    }
}
