//! An event as it is read back, and one line about it for a person.

use std::borrow::Cow;

use crate::json::Json;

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

    /// Observe mode only noted the event's outcome, and did nothing. A stop and a budget hold in that mode too.
    pub fn is_only_observed(self) -> bool {
        self.text("mode") == "observe"
            && match &*self.text("type") {
                "verdict" | "hook" => matches!(&*self.outcome(), "ask" | "deny" | "halt"),
                "halt" => self.text("cause") == "loop",
                _ => false,
            }
    }

    /// The outcome for a person, who must not take an observed deny for a real one.
    pub fn shown_outcome(self) -> Cow<'a, str> {
        match self.is_only_observed() {
            true if self.is("halt") => "would halt".into(),
            true => format!("would {}", self.outcome()).into(),
            false => self.outcome(),
        }
    }

    /// The call as a person would say it: its command, else all its actions, else its input.
    pub fn call(self) -> String {
        let [input, actions] = self.0.fields(["input", "actions"]);
        let actions: Vec<_> = actions.items().map(Record).collect();
        let command = input.fields(["command", "cmd"]).into_iter().find(|command| command.is_string());
        // Editors and MCP tools have a field of that name too.
        let has = |kind| actions.iter().any(|action| action.text("action") == kind);
        let is_shell = !has("call") && (has("execute") || !input.get("path").exists());
        let is_unreadable =
            self.0.get("unreadable").is_true() || actions.iter().any(|action| self.is_unreadable(*action));
        match command.filter(|_| is_shell) {
            Some(command) => command.text().into_owned(),
            None if is_unreadable => format!("(unreadable) {}", self.text("input")),
            None if actions.len() < 2 && actions.iter().all(|action| action.text("path").is_empty()) => {
                self.text("input").into_owned()
            }
            None => actions.iter().map(|action| action.subject()).collect::<Vec<_>>().join("; "),
        }
    }

    /// Whether one of the call's actions stands for what cannot be read. In a program, that is a call of the
    /// program's own tool beside the inner calls.
    pub(super) fn is_unreadable(self, action: Record<'_>) -> bool {
        match &*action.text("action") {
            "call" => {
                action.text("tool").rsplit('.').next() == self.text("tool").trim().rsplit('.').next()
                    && (self.0.get("unreadable").is_true() || self.0.get("actions").items().nth(1).is_some())
            }
            _ => action.text("path").is_empty(),
        }
    }

    /// What an action is done to.
    pub(super) fn subject(self) -> Cow<'a, str> {
        self.text(if self.text("action") == "call" { "tool" } else { "path" })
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
            "budget_warning" => {
                format!("{} of {}", self.text("used"), of(&["limit", "unit", "budget", "pool"]))
            }
            "answer" => of(&["answered_by", "reason"]),
            "sandbox" => of(&["sandbox", "program", "cwd"]),
            "connect" => of(&["host"]) + if self.0.get("allowed").is_true() { "" } else { ", refused" },
            "fallback" => {
                format!("{}, then {}", of(&["upstream", "model"]), of(&["to_upstream", "to_model"]))
            }
            "compaction" if self.0.get("applied").is_true() => {
                let [summarised, kept, tokens] =
                    ["summarised_steps", "kept_steps", "tokens"].map(|field| self.text(field));
                format!("at about {tokens} tokens; steps summarised: {summarised}, kept: {kept}")
            }
            "tool_change" | "tool_warning" => {
                let points: Vec<_> = self.0.get("invisible").items().map(Json::text).collect();
                let warning =
                    (!points.is_empty()).then(|| format!(", with invisible characters {}", points.join(" ")));
                of(&["tool", "definition"]) + &warning.unwrap_or_default()
            }
            "tools_withheld" => self.0.get("tools").items().map(Json::text).collect::<Vec<_>>().join(", "),
            "erased" => "an event of a person who has been erased".to_owned(),
            "read" => {
                let whose = Some(self.text("of_principal")).filter(|name| !name.is_empty());
                format!(
                    "{} by {}, of {}",
                    self.text("what"),
                    self.text("actor"),
                    whose.as_deref().unwrap_or("everybody")
                )
            }
            "disable" | "enable" => {
                let name = Some(self.text("principal")).filter(|name| !name.is_empty());
                format!("{} by {}", name.as_deref().unwrap_or("an erased name"), self.text("actor"))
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
