//! What a request names beside its own content: further models, and objects that the provider holds.
//!
//! The APIs, and the servers that imitate them, share most field names and keep adding places for them. So this
//! looks for the names at any depth and in any spelling, except inside values whose shape is the client's own.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

use super::RESPONSES;
use super::history::{InvalidRequest, Request};
use crate::cache::Fact;
use crate::json::{Json, JsonBuf, ToJson};

/// Deeper than any API reads.
const MAX_DEPTH: usize = 16;
const MAX_NAMES: usize = 100_000;
/// An address that is longer holds the data itself.
const MAX_URL_BYTES: usize = 8 << 10;
/// Schemas, a call's input and the like, which the provider does not interpret.
const FREE_FORM: [&str; 24] = [
    "action",
    "actions",
    "args",
    "arguments",
    "clientmetadata",
    "format",
    "headers",
    "input",
    "inputexamples",
    "inputschema",
    "json",
    "labels",
    "metadata",
    "operation",
    "outputschema",
    "parameters",
    "parametersjsonschema",
    "promptvariables",
    "requestmetadata",
    "response",
    "responseformat",
    "responsejsonschema",
    "responseschema",
    "schema",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Named {
    /// Every value of the top-level `model`, since servers differ on which of two counts.
    pub main_models: BTreeSet<String>,
    /// Those of fallbacks and of tools.
    pub other_models: BTreeSet<String>,
    /// The provider may choose a model that the request does not name.
    pub has_open_model: bool,
    /// Files, containers, caches and stored items that the provider has to look up.
    pub objects: BTreeSet<String>,
    /// Items that come with content of their own, and that the provider completes if it holds them.
    pub items: BTreeSet<String>,
}

/// Where a value stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Request,
    /// In the settings of a tool or a router, where `model` chooses one.
    Settings,
    Reply,
}

impl Named {
    pub fn in_request(body: Json<'_>) -> Result<Self, InvalidRequest> {
        let mut named = Self::default();
        body.entries().for_each(|(key, value)| named.read_top_field(&folded(key), value));
        named.within_limit()
    }

    /// As [`Self::in_request`], but only the fields and messages that are new are read.
    pub fn in_history(request: &Request<'_>) -> Result<Self, InvalidRequest> {
        let (mut named, history) = (Self::default(), request.outline.history);
        for (key, value) in request.entries() {
            let (key, is_history) =
                (folded(key), std::ptr::eq(value.raw(), history.raw()) && value.is_array());
            let cache = request.cache.within([key.as_bytes(), &[is_history.into()]]);
            let mut add_part = |digest, read: &dyn Fn(&mut Self)| {
                named.add_all(&cache.get_or_insert_with(digest, || {
                    let mut part = Self::default();
                    read(&mut part);
                    part
                }));
            };
            if !is_history {
                add_part(cache.digest(value.raw()), &|part| part.read_top_field(&key, value));
                continue;
            }
            for message in &request.messages {
                add_part(message.source_digest(&cache), &|part| {
                    part.read_top_field(&key, [message.source].to_json().view())
                });
            }
        }
        named.within_limit()
    }

    /// What a later request may name because a response has shown it. `carried` is as in a round.
    pub fn in_reply(message: &[JsonBuf], carried: &[(&str, JsonBuf)], is_stored: bool) -> Self {
        let mut named = Self::default();
        for item in message.iter().map(JsonBuf::view) {
            named.read_item(item, Place::Reply);
            let [kind, id] = item.fields(["type", "id"]);
            if is_stored {
                add(
                    if kind.text() == "reasoning" { &mut named.items } else { &mut named.objects },
                    &id.text(),
                );
            }
        }
        carried.iter().for_each(|(key, value)| named.read_field(key, value.view(), Place::Reply, 0));
        named
    }

    fn within_limit(self) -> Result<Self, InvalidRequest> {
        if self.lists().iter().any(|names| names.len() > MAX_NAMES) {
            return Err(InvalidRequest(format!("it is past the limit of {MAX_NAMES} models or ids")));
        }
        Ok(self)
    }

    fn lists(&self) -> [&BTreeSet<String>; 4] {
        [&self.main_models, &self.other_models, &self.objects, &self.items]
    }

    fn add_all(&mut self, other: &Self) {
        self.has_open_model |= other.has_open_model;
        let lists = [&mut self.main_models, &mut self.other_models, &mut self.objects, &mut self.items];
        for (own, names) in lists.into_iter().zip(other.lists()) {
            names.iter().for_each(|name| add(own, name));
        }
    }

    fn read_top_field(&mut self, key: &str, value: Json<'_>) {
        match key {
            "model" => add(&mut self.main_models, &value.text()),
            "previousresponseid" | "conversation" => self.add_objects(value.get("id").or(value)),
            "input" | "items" => value.items().for_each(|item| self.read_item(item, Place::Request)),
            // Converse hands these to the model's own API.
            "additionalmodelrequestfields" => {
                self.add_model(value.get("model"));
                value.entries().for_each(|(key, value)| self.read_setting(&folded(key), value));
            }
            key => self.read_setting(key, value),
        }
    }

    fn read_setting(&mut self, key: &str, value: Json<'_>) {
        if key == "models" || key.ends_with("fallbacks") {
            self.read_fallbacks(value);
        } else {
            self.read_field(key, value, Place::Request, 0);
        }
    }

    fn read_fallbacks(&mut self, list: Json<'_>) {
        self.has_open_model |= list.exists() && !list.is_array();
        for entry in list.items() {
            let fields = entry.entries().filter(|(key, _)| folded(*key) == "model").map(|(_, model)| model);
            let mut models = fields.chain(entry.is_string().then_some(entry)).peekable();
            self.has_open_model |= models.peek().is_none();
            models.for_each(|model| self.add_model(model));
        }
    }

    /// An entry of a flat history, which may stand for one that the provider has stored.
    fn read_item(&mut self, item: Json<'_>, place: Place) {
        let [kind, id, role, call_id, encrypted, result] =
            item.fields(["type", "id", "role", "call_id", "encrypted_content", "result"]);
        match &*kind.text() {
            _ if RESPONSES.notice_id(item).is_some() => {}
            "item_reference" => self.add_objects(id),
            "" if !role.exists() => self.add_objects(id),
            "image_generation_call" if !result.exists() => self.add_objects(id),
            "reasoning" if !encrypted.exists() => add(&mut self.items, &id.text()),
            kind if kind.ends_with("_call") && !call_id.exists() => add(&mut self.items, &id.text()),
            _ => {}
        }
        self.read(item, place, 1);
    }

    fn read(&mut self, value: Json<'_>, place: Place, depth: usize) {
        // The model or a third party chooses what these hold, so they prove nothing.
        let is_hearsay = || ["mcp_", "video_"].iter().any(|kind| value.get("type").text().starts_with(kind));
        if depth > MAX_DEPTH || (place == Place::Reply && is_hearsay()) {
            return;
        }
        value.items().for_each(|item| self.read(item, place, depth + 1));
        value.entries().for_each(|(key, value)| self.read_field(&folded(key), value, place, depth));
    }

    fn read_field(&mut self, key: &str, value: Json<'_>, place: Place, depth: usize) {
        match (key, place) {
            ("fileid" | "fileids" | "fileuri" | "containerid" | "vectorstoreids", _) => {
                self.add_objects(value)
            }
            ("cachedcontent" | "filesearchstorenames", _) => self.add_objects(value),
            ("s3location", _) => self.add_objects(value.get("uri")),
            ("container", _) => {
                self.add_objects(value.get("id").or(value));
                self.read(value, place, depth + 1);
            }
            ("skills", _) => {
                let is_custom = |skill: &Json<'_>| {
                    skill.get("type").text() != "anthropic"
                        && !skill.get("skill_id").text().starts_with("openai-")
                };
                value.items().filter(is_custom).for_each(|skill| self.add_objects(skill.get("skill_id")));
            }
            ("audio", _) => add(&mut self.items, &value.get("id").text()),
            ("url" | "fileurl" | "imageurl", Place::Request) if value.is_string() => {
                if value.raw().len() <= MAX_URL_BYTES && is_file_address(&value.text()) {
                    self.add_objects(value);
                }
            }
            ("model" | "modelname", Place::Settings) => self.add_model(value),
            ("automode", Place::Settings) => self.has_open_model |= value.exists(),
            // In a schema this is never a string. Some routers keep a tool's settings here.
            ("parameters", Place::Settings) => add(&mut self.other_models, &value.get("model").text()),
            ("tools", Place::Reply) => {}
            ("tools" | "tool" | "plugins" | "routingconfig", _) => {
                self.read(value, Place::Settings, depth + 1)
            }
            // A citation gives no access to its source.
            ("annotations" | "citations" | "results", Place::Request | Place::Settings) => {}
            ("variables", _) => value.entries().for_each(|(_, value)| self.read(value, place, depth + 2)),
            _ if FREE_FORM.contains(&key) => {}
            _ => self.read(value, place, depth + 1),
        }
    }

    fn add_model(&mut self, model: Json<'_>) {
        self.has_open_model |= model.exists() && !model.is_string();
        add(&mut self.other_models, &model.text());
    }

    /// One id, or a list of them.
    fn add_objects(&mut self, ids: Json<'_>) {
        for id in ids.items().chain([ids]).map(Json::text).filter(|id| id != "auto" && !is_public(id)) {
            add(&mut self.objects, object_id(&id));
        }
    }
}

impl Fact for Named {
    fn heap_bytes(&self) -> usize {
        // A tree's smallest node has room for eleven names.
        let of_list = |names: &BTreeSet<String>| {
            names.len().next_multiple_of(11) * size_of::<String>()
                + names.iter().map(String::len).sum::<usize>()
        };
        self.lists().into_iter().map(of_list).sum()
    }
}

/// An object's id, from any of the longer forms in which Gemini names it.
pub fn object_id(name: &str) -> &str {
    let starts = ["files/", "cachedContents/"].into_iter().filter_map(|collection| name.find(collection));
    &name[starts.min().filter(|_| !name.starts_with("gs:")).unwrap_or(0)..]
}

/// The id of what a response says that it has made.
pub fn created(response: Json<'_>) -> Option<String> {
    let [id, name, file] = response.fields(["id", "name", "file"]);
    Some(object_id(&id.or(name).or(file.get("name")).text()).to_owned()).filter(|id| !id.is_empty())
}

/// It is data, or an address that the provider fetches without its caller's rights.
fn is_public(name: &str) -> bool {
    ["https://", "http://", "data:"].iter().any(|scheme| name.starts_with(scheme)) && !is_file_address(name)
}

fn is_file_address(name: &str) -> bool {
    url::Url::parse(name).is_ok_and(|url| {
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        url.scheme() == "gs"
            || url.host_str().is_some_and(|host| host.starts_with("generativelanguage."))
            || path.contains("/v1beta/files/")
    })
}

/// Gemini takes two spellings of each key, and servers written in Go take any letter case.
pub(super) fn folded(key: Json<'_>) -> String {
    key.text().to_uppercase().to_lowercase().replace('_', "")
}

fn add(names: &mut BTreeSet<String>, name: &str) {
    if !name.is_empty() && names.len() <= MAX_NAMES {
        names.insert(name.to_owned());
    }
}
