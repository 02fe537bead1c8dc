//! The demo's agent. It sends a prompt, and runs whatever commands come back.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::Notify;

use super::transcript::say;
use crate::upstream::{self, Client, Target};
use crate::wire::frames::{Framer, Framing};

const MAX_STEPS: usize = 20;
const TIMEOUT: Duration = Duration::from_mins(1);

pub struct Agent {
    /// Of Chat Completions on the gateway.
    pub url: Uri,
    pub folder: PathBuf,
    /// Shell code that goes before each command.
    pub prelude: String,
    pub client: Client,
    /// A question is stored before its notice is sent.
    pub has_shown_notice: Notify,
}

impl Agent {
    pub async fn turn(&self, session: &str, prompt: &str) -> Result<()> {
        say("user", prompt)?;
        let mut messages = vec![json!({"role": "user", "content": prompt})];
        for _ in 0..MAX_STEPS {
            let (text, calls) = self.ask(session, &messages).await?;
            if calls.is_empty() {
                return Ok(());
            }
            messages.push(json!({"role": "assistant", "content": text, "tool_calls": calls}));
            for call in calls {
                messages.push(
                    json!({"role": "tool", "tool_call_id": call["id"], "content": self.run(&call).await?}),
                );
            }
        }
        bail!("the turn did not end within {MAX_STEPS} steps")
    }

    /// Returns the reply's text and calls. The gateway sends each call in one piece.
    async fn ask(&self, session: &str, messages: &[Value]) -> Result<(String, Vec<Value>)> {
        let schema = json!({"type": "object", "properties": {"command": {"type": "string"}}});
        let tool = json!({"type": "function", "function": {"name": "Bash", "parameters": schema}});
        let body = json!({"model": "scripted", "stream": true, "tools": [tool], "messages": messages});
        let mut headers = HeaderMap::new();
        headers.insert("x-toolgate-session", session.parse()?);
        headers.insert("x-toolgate-cwd", self.folder.to_string_lossy().parse()?);
        let target = Target { name: "gateway".to_owned(), uri: self.url.clone(), timeout: TIMEOUT };
        let mut response =
            self.client.send(&target, Method::POST, headers, upstream::whole(body.to_string())).await?;
        ensure!(response.status().is_success(), "the gateway answered {}", response.status());
        let (mut framer, mut text, mut calls) = (Framer::new(Framing::Events), String::new(), Vec::new());
        while let Some(chunk) = response.body_mut().try_next().await? {
            framer.push(&chunk);
            while let Some(frame) = framer.next_frame()? {
                let event: Value =
                    frame.json()?.map_or(Ok(Value::Null), |json| serde_json::from_str(json.raw()))?;
                ensure!(event["error"].is_null(), "the reply failed: {}", event["error"]["message"]);
                let delta = &event["choices"][0]["delta"];
                let said = delta["content"].as_str().unwrap_or_default();
                for line in said.lines().filter(|line| !line.is_empty()) {
                    let is_notice = line.starts_with("[toolgate ");
                    say(if is_notice { "notice" } else { "model" }, line)?;
                    is_notice.then(|| self.has_shown_notice.notify_one());
                }
                text += said;
                calls.extend(delta["tool_calls"].as_array().into_iter().flatten().cloned());
            }
        }
        Ok((text, calls))
    }

    async fn run(&self, call: &Value) -> Result<String> {
        let input: Value = serde_json::from_str(call["function"]["arguments"].as_str().unwrap_or_default())?;
        let command = input["command"].as_str().context("the call has no command")?;
        say("agent", &format!("$ {command}"))?;
        let mut shell = Command::new("sh");
        // Git must not find a repository above the scratch folder.
        shell.env_clear().env("PATH", search_path()).env("GIT_DIR", &self.folder);
        let script = [&self.prelude, command].concat();
        let ended = shell.args(["-c", &script]).current_dir(&self.folder).stdin(Stdio::null()).output().await;
        let ended = ended.context("cannot run sh")?;
        let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
        if !output.is_empty() {
            say("", &output.trim_end().replace('\n', "  "))?;
        }
        Ok(output)
    }
}

pub fn search_path() -> OsString {
    std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into())
}
