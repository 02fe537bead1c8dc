//! An event as it is read back, and one line about it for a person.

use std::borrow::Cow;

use crate::wire::json::Json;

#[derive(Clone, Copy)]
pub struct Record<'a>(pub Json<'a>);

impl<'a> Record<'a> {
    /// A damaged line has no fields.
    pub fn new(line: &'a str) -> Self {
        Self(Json::parse(line).unwrap_or_default())
    }

    /// A string's text, or any other value as JSON. Empty if there is none.
    pub fn text(self, field: &str) -> Cow<'a, str> {
        match self.0.get(field) {
            value if value.is_string() || !value.exists() => value.text(),
            value => value.raw().into(),
        }
    }

    pub fn is(self, kind: &str) -> bool {
        self.text("type") == kind
    }

    /// A verdict's effect, or what else came of the event.
    pub fn outcome(self) -> Cow<'a, str> {
        let has_failed =
            self.0.get("error").or(self.0.get("error_type")).exists() || self.0.get("failed").is_true();
        let stated = self.0.fields(["effect", "answer", "decision"]).into_iter().find(|value| value.exists());
        stated.map_or(if has_failed { "failed" } else { "" }.into(), Json::text)
    }

    /// The call as a person would say it: its command, else its files or hosts, else its input.
    pub fn call(self) -> String {
        let [input, actions] = self.0.fields(["input", "actions"]);
        let command = input.fields(["command", "cmd"]).into_iter().find(|command| command.is_string());
        let paths: Vec<_> =
            actions.items().map(|action| action.get("path").text()).filter(|path| !path.is_empty()).collect();
        match command {
            Some(command) => command.text().into_owned(),
            None if paths.is_empty() => self.text("input").into_owned(),
            None => paths.join("; "),
        }
    }

    pub fn summary(self) -> String {
        let of = |fields: &[&str]| {
            fields
                .iter()
                .map(|field| self.text(field))
                .filter(|text| !text.is_empty())
                .collect::<Vec<_>>()
                .join(" ")
        };
        match &*self.text("type") {
            "verdict" | "question" => format!("{} {}", self.text("tool"), self.call()),
            "request" => {
                let usage = self.0.get("usage").fields(["input_tokens", "output_tokens"]);
                let tokens = usage[0]
                    .exists()
                    .then(|| format!(", {} tokens in, {} out", usage[0].raw(), usage[1].raw()));
                let hidden = self.0.get("hidden").is_true().then_some(" (hidden round)");
                of(&[
                    "upstream",
                    "model",
                    if self.0.get("error_type").exists() { "error_type" } else { "status" },
                    "error",
                ]) + &tokens.unwrap_or_default()
                    + hidden.unwrap_or_default()
            }
            "result" => format!("{}, {} bytes", self.text("tool"), self.text("bytes")),
            "hook" => of(&["event", "source", "reason", "error", "warning"]),
            "answer" => of(&["answered_by", "reason"]),
            "sandbox" => of(&["sandbox", "program", "cwd"]),
            "connect" => of(&["host"]) + if self.0.get("allowed").is_true() { "" } else { ", refused" },
            "fallback" => {
                format!("{}, then {}", of(&["upstream", "model"]), of(&["to_upstream", "to_model"]))
            }
            "checkpoint" => of(&["writer", "seq", "key"]),
            _ => of(&[
                "edit",
                "tool",
                "action",
                "path",
                "reason",
                "error",
                "placeholders",
                "version",
                "config",
                "actor",
            ]),
        }
    }
}
