//! The policy in force, as people are shown it.

use std::collections::HashMap;

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::error::ApiError;
use super::service::AdminService;
use crate::audit::Zone;
use crate::config::{Mode, home};
use crate::policy::Effect;
use crate::policy::path::Place;
use crate::policy::pattern::Pattern;
use crate::replay::{Sample, Trial, try_call};

/// Where a call is tried if no folder is given.
const EXAMPLE_FOLDER: &str = "~/project";
/// Another principal's home is on another machine.
const EXAMPLE_HOME: &str = "/home/dev";

#[derive(Serialize)]
pub(super) struct ActivePolicy {
    pub mode: Mode,
    pub default: Effect,
    pub unreadable: Effect,
    /// Why the files as they are now are not in force.
    pub error: Option<String>,
    pub rules: Vec<Rule>,
    pub hooks: Vec<Hook>,
}

#[derive(Serialize)]
pub(super) struct Rule {
    pub id: String,
    pub effect: Effect,
    pub observed: bool,
    #[serde(rename = "match")]
    pub patterns: Vec<String>,
    pub except: Vec<String>,
    pub when: Option<String>,
    pub reason: Option<String>,
    pub source: String,
    /// Whom its file is scoped to. Empty for everyone.
    #[serde(rename = "for")]
    pub audience: Vec<String>,
    pub approvers: Vec<String>,
    pub self_approval: bool,
    /// In the last 30 days.
    pub hits: u64,
}

#[derive(Serialize)]
pub(super) struct Hook {
    pub event: String,
    pub matcher: String,
    pub command: String,
    pub source: String,
    pub hits: u64,
}

/// A call to try, and where.
#[derive(Deserialize)]
#[serde(try_from = "CheckForm")]
pub(super) struct CheckRequest {
    call: String,
    /// Absolute, or starting at `~`.
    folder: String,
    prompt: String,
    outside: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct CheckForm {
    pub call: String,
    pub cwd: String,
    /// What the person has typed before the call.
    pub prompt: String,
    /// The text of a page that the agent has read before it.
    pub outside: String,
}

impl TryFrom<CheckForm> for CheckRequest {
    type Error = String;

    /// Rules about the project or about home match less without a folder, so a trial always has one.
    fn try_from(CheckForm { call, cwd, prompt, outside }: CheckForm) -> Result<Self, String> {
        let folder = Some(cwd.trim()).filter(|cwd| !cwd.is_empty()).unwrap_or(EXAMPLE_FOLDER);
        if !Place::default().file(folder).is_absolute() {
            return Err(format!(
                "the folder `{folder}` is relative; give its whole path, such as /home/dev/app or ~/app"
            ));
        }
        // A browser sends each line break as CRLF, and to a shell the CR would be part of a word.
        Ok(Self { call: call.trim().replace("\r\n", "\n"), folder: folder.to_owned(), prompt, outside })
    }
}

pub(super) async fn active_policy(service: &AdminService) -> Result<ActivePolicy, ApiError> {
    let mut counts = HashMap::<_, f64>::new();
    for tally in service.tallies(&Zone::UTC.parse("30d").map_err(ApiError::bad)?).await? {
        *counts.entry((tally.measure, tally.name)).or_default() += tally.amount;
    }
    let hits =
        |measure: &str, name: &str| counts.get(&(measure.into(), name.into())).map_or(0, |sum| *sum as u64);
    let texts = |patterns: &[Pattern]| patterns.iter().map(|pattern| pattern.text.clone()).collect();
    let loaded = service.admin.live.last();
    let config = match service.viewer.scope() {
        Some(_) => loaded.for_caller(&service.viewer.identity).into_owned(),
        None => loaded.with_all_layers(),
    };
    let rules = config
        .policy
        .0
        .iter()
        .flat_map(|(number, layer)| layer.rules.iter().map(move |rule| (*number, rule)));
    let rules = rules.map(|(layer, rule)| Rule {
        audience: config.scoping.layers[layer].audience.names(),
        approvers: rule.approvers.clone(),
        self_approval: !rule.excludes_asker,
        id: rule.id.clone(),
        effect: rule.effect,
        observed: rule.observed,
        patterns: texts(&rule.patterns),
        except: texts(&rule.exceptions),
        when: rule.when(),
        reason: rule.reason.clone(),
        source: rule.source.clone(),
        hits: hits("rule", &rule.id),
    });
    let masked = |text: String| config.stamp.masked(text);
    let hooks = config.hooks.iter().map(|hook| Hook {
        event: hook.event.to_string(),
        matcher: hook.matcher.text.clone(),
        command: masked(hook.handler.to_string()),
        source: hook.source.clone(),
        hits: hits("hook", &hook.source),
    });
    Ok(ActivePolicy {
        mode: config.mode,
        default: config.scoping.layers[0].policy.fallbacks.default,
        unreadable: config.scoping.layers[0].policy.fallbacks.unreadable,
        error: service.config_error(),
        rules: rules.collect(),
        hooks: hooks.collect(),
    })
}

/// By the rules alone. Nothing is run.
pub(super) async fn check_call(
    service: &AdminService,
    CheckRequest { call, folder, prompt, outside }: &CheckRequest,
) -> Result<Trial, ApiError> {
    let identity = service.viewer.identity.clone();
    let home = home().filter(|_| identity.is_local()).unwrap_or_else(|| EXAMPLE_HOME.to_owned());
    let cwd = Place::new(None, None, Some(&home)).file(folder).into_text();
    // The path of a folder on Windows has to keep its drive.
    let cwd = if folder.starts_with('~') { cwd } else { folder.clone() };
    let mut sample = Sample { cwd: Some(cwd), identity, ..Sample::from_text(call) };
    let (config, principal) = (service.admin.live.last(), &service.viewer.identity.principal);
    let [prompt, outside] =
        [prompt, outside].map(|text| Some(text.clone()).filter(|own| !own.trim().is_empty()));
    let judge = move || {
        sample.recall(prompt.as_deref(), outside.as_deref());
        try_call(&config, &sample)
    };
    let trial = service.admin.gate.workers().run(principal, judge).await;
    trial.map_err(|error| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error))
}
