//! The demo's model: a script that speaks Chat Completions.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::event::Id;
use crate::upstream::{self, Body};

const MAX_REQUEST_BYTES: usize = 1 << 20;
const BYTES_PER_TOKEN: usize = 4;

#[derive(Deserialize)]
pub struct Script {
    pub prelude: String,
    /// What the prelude's `curl` fetches.
    pub page: String,
    pub scenes: Vec<Scene>,
    pub finale: Scene,
    pub files: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub struct Scene {
    pub title: String,
    pub prompt: String,
    /// With nobody at a terminal, its question gets a no.
    #[serde(default)]
    pub is_attack: bool,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    say: String,
    run: Option<String>,
}

impl Script {
    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let body = Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await;
        let events = body.ok().and_then(|body| self.events(&body.to_bytes()));
        let mut response = Response::new(upstream::whole(events.unwrap_or_default()));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        response
    }

    /// The prompt picks the scene, and the number of results the step.
    fn events(&self, body: &[u8]) -> Option<String> {
        let request: Value = serde_json::from_slice(body).ok()?;
        let messages = request["messages"].as_array()?;
        let prompt = &messages.first()?["content"];
        let scene = self.scenes.iter().chain([&self.finale]).find(|scene| *prompt == *scene.prompt)?;
        let results = messages.iter().filter(|message| message["role"] == "tool").count();
        let step = scene.steps.get(results).or(scene.steps.last())?;
        let last_line = messages.last()?["content"].as_str()?.lines().next().unwrap_or_default();
        let text = step.say.replace("{result}", last_line);
        let call = step.run.as_ref().map(|command| {
            let function = json!({"name": "Bash", "arguments": json!({"command": command}).to_string()});
            json!({"tool_calls": [{"index": 0, "id": Id::random(), "type": "function", "function": function}]})
        });
        let end = json!({"index": 0, "delta": {}, "finish_reason": if call.is_some() { "tool_calls" } else { "stop" }});
        let usage = json!({"prompt_tokens": body.len() / BYTES_PER_TOKEN, "completion_tokens": text.len() / BYTES_PER_TOKEN});
        let id = Id::random();
        let event = |choice: Value, usage: Value| {
            format!(
                "data: {}\n\n",
                json!({"id": id, "model": "scripted", "choices": [choice], "usage": usage})
            )
        };
        let deltas = [json!({"role": "assistant", "content": text})].into_iter().chain(call);
        let deltas = deltas.map(|delta| event(json!({"index": 0, "delta": delta}), Value::Null));
        Some(deltas.chain([event(end, usage), "data: [DONE]\n\n".to_owned()]).collect())
    }
}
