//! What a declaration tells the model, the same for every API.

use serde_json::{Map, Value, json};

use super::invisible::{Invisible, escaped};
use crate::event::{Stamp, shortened};
use crate::json::{Json, JsonBuf, ToJson, parse_to_compare};
use crate::policy::hashing::digest;
use crate::policy::tools::{DIGEST_LENGTH, qualified};
use crate::store::ToolText;
use crate::wire::declarations::{Declaration, Form, SETTINGS};

/// Of a description, and again of the rest. The digest covers all of both.
const MAX_TEXT_BYTES: usize = 64 << 10;
const SCHEMA_KEYS: [&str; 5] =
    ["input_schema", "inputSchema", "parameters", "parametersJsonSchema", "parameters_json_schema"];

/// It has no name, so that the agents' spellings of one tool can share a digest.
pub struct Definition {
    description: String,
    /// The schema and all else, with sorted keys.
    fields: Value,
}

/// As calls and rules have it.
pub fn name_of(declaration: &Declaration<'_>) -> String {
    qualified(declaration.namespace, declaration.name.trim())
}

impl Definition {
    pub fn of(Declaration { form, json, .. }: &Declaration<'_>) -> Self {
        let [description, of_server] = json.fields(["description", "server_description"]);
        let description = description.or(of_server);
        let mut fields = match form {
            Form::Tool => fields_of(*json),
            Form::Namespace => json!({}),
            Form::HostedServer => address_of(*json),
        };
        fields.sort_all_objects();
        let is_text = description.is_string() || !description.exists();
        Self {
            description: if is_text { description.text().into() } else { description.raw().into() },
            fields,
        }
    }

    pub fn digest(&self) -> String {
        digest(json!([self.description, self.fields]).to_string())[..DIGEST_LENGTH].to_owned()
    }

    /// The code points of the invisible characters in it, or in its `name`.
    pub(super) fn invisible(&self, name: &str) -> Vec<String> {
        let mut found = Invisible::default();
        [name, &self.description].into_iter().for_each(|text| found.add(text));
        self.fields.to_json().view().with_strings(|text| {
            found.add(text);
            None
        });
        found.code_points()
    }

    /// Masked, escaped and cut to size.
    pub(super) fn text(&self, stamp: &Stamp) -> ToolText {
        let fields = if self.fields == json!({}) { String::new() } else { format!("{:#}", self.fields) };
        let masked = Json::parse(&fields).ok().and_then(|json| json.with_strings(|text| stamp.mask(text)));
        ToolText {
            description: kept(stamp.mask(&self.description).as_ref().unwrap_or(&self.description)),
            schema: kept(&masked.map(JsonBuf::into_string).unwrap_or(fields)),
        }
    }
}

fn kept(text: &str) -> String {
    let text = escaped(&shortened(text, MAX_TEXT_BYTES));
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    format!("{}\n… (the rest is not kept)", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
}

fn fields_of(tool: Json<'_>) -> Value {
    // One that is too large or too deep for a tree counts byte by byte. Its strings are still searched and masked.
    let Some(Value::Object(all)) = parse_to_compare(tool.raw()) else {
        let plain = tool.with_strings(|text| Some(text.to_owned()));
        return json!({"unparsed": plain.map(JsonBuf::into_string)});
    };
    let mut fields = Map::new();
    for (key, value) in all {
        match key.as_str() {
            "name" | "description" | "strict" => {}
            "type" if value == "function" || value == "custom" => {}
            key if value.is_null() || SETTINGS.contains(&key) => {}
            key if SCHEMA_KEYS.contains(&key) && !fields.contains_key(SCHEMA_KEYS[0]) => {
                // Converse wraps it.
                let inner = value.as_object().filter(|own| own.len() == 1).and_then(|own| own.get("json"));
                fields.insert(SCHEMA_KEYS[0].to_owned(), inner.cloned().unwrap_or(value));
            }
            _ => drop(fields.insert(key, value)),
        }
    }
    fields.into()
}

/// Its other fields hold credentials, which rotate. So may an address's path, which is therefore kept only as a digest.
fn address_of(server: Json<'_>) -> Value {
    let [address, url, connector, transport, other_spelling] = server.fields([
        "server_url",
        "url",
        "connector_id",
        "streamableHttpTransport",
        "streamable_http_transport",
    ]);
    let address = address.or(url).or(transport.or(other_spelling).get("url")).text();
    match url::Url::parse(&address) {
        Ok(url) => json!({
            "origin": url.origin().ascii_serialization(),
            "path_digest": digest(url.path())[..DIGEST_LENGTH],
        }),
        Err(_) if connector.exists() => json!({"connector": connector.text()}),
        Err(_) => json!({"address_digest": digest(address.as_bytes())[..DIGEST_LENGTH]}),
    }
}
