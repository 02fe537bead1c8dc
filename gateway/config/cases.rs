//! A file of cases for `toolgate policy test`: calls, each with the verdict that the whole configuration has to give.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::source::{Invalid, Source};
use crate::policy::Effect;

pub struct Cases {
    pub all: Vec<Case>,
    source: Source,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// In the forms of a rule's example.
    pub call: Spanned<Value>,
    pub effect: Effect,
    pub rule: Option<String>,
    pub principal: Option<String>,
    pub groups: Option<Vec<String>>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub cwd: Option<String>,
    pub prompt: Option<String>,
    pub outside: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    #[serde(default)]
    cases: Vec<Case>,
}

impl Cases {
    pub fn read(path: &Path) -> Result<Self, Invalid> {
        let source = Source::read(path).map_err(Invalid)?;
        let all = source.parse::<CaseFile>()?.cases;
        if all.is_empty() {
            return Err(Invalid(format!("{} has no case; start each with [[cases]]", source.name())));
        }
        Ok(Self { all, source })
    }

    /// A message that points at one of them.
    pub fn complain(&self, case: &Case, message: &str, label: &str) -> Invalid {
        self.source.error_with(case.call.span(), message, label)
    }
}
