//! The hooks that hold for a caller, and which of them an event calls for.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::event::{EventKind, HookEvent, RequestInfo};
use super::hook::{Hook, Schedule};
use super::job::Job;
use crate::policy::hashing::digest;

/// In configured order. Every request asks it the same things, so it keeps the answers, and its clones share them.
#[derive(Clone, Debug, Default)]
pub struct Hooks(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    hooks: Vec<Arc<Hook>>,
    /// A bit for each kind of event that has a hook.
    kinds: u16,
    results_digest: OnceLock<String>,
    prompts_digest: OnceLock<String>,
}

impl Hooks {
    pub fn iter(&self) -> std::slice::Iter<'_, Arc<Hook>> {
        self.0.hooks.iter()
    }

    pub fn append(&mut self, more: &Self) {
        match (self.0.hooks.is_empty(), more.0.hooks.is_empty()) {
            (_, true) => {}
            (true, false) => *self = more.clone(),
            (false, false) => *self = self.iter().chain(more.iter()).cloned().collect(),
        }
    }

    pub fn has(&self, kind: EventKind) -> bool {
        self.0.kinds & bit(kind) != 0
    }

    pub fn has_any(&self, kinds: &[EventKind]) -> bool {
        kinds.iter().any(|kind| self.has(*kind))
    }

    /// The hooks whose replies count.
    pub fn deciding(&self, kind: EventKind) -> impl Iterator<Item = &Arc<Hook>> {
        self.iter().filter(move |hook| hook.event == kind && hook.schedule != Schedule::Background)
    }

    /// Tells one set of hooks for these events from another. Reviews are stored with it.
    pub fn digest(&self, kinds: &[EventKind]) -> String {
        let compute = || {
            let own = self.iter().filter(|hook| kinds.contains(&hook.event));
            let texts: Vec<_> =
                own.flat_map(|hook| [hook.handler.to_string(), hook.matcher.text.clone()]).collect();
            digest(texts.join("\0"))[..16].to_owned()
        };
        match kinds {
            _ if kinds == EventKind::ON_RESULTS => self.0.results_digest.get_or_init(compute).clone(),
            _ if kinds == EventKind::ON_PROMPTS => self.0.prompts_digest.get_or_init(compute).clone(),
            _ => compute(),
        }
    }

    pub fn jobs(&self, request: RequestInfo<'_>, event: HookEvent<'_>) -> Vec<Job> {
        let is_sub_agent = request.sub_agent_type.is_some();
        let kind = event.kind(is_sub_agent);
        let listens = |hook: &&Arc<Hook>| {
            let takes_failures = hook.event == EventKind::PostToolUse
                && (hook.dialect.protocol().input.failures_are_results || hook.tool_event.is_some());
            (hook.sees_sub_agents || !is_sub_agent)
                && (hook.event == kind || (kind == EventKind::PostToolUseFailure && takes_failures))
        };
        let mut jobs: Vec<Job> = Vec::new();
        for job in self.iter().filter(listens).filter_map(|hook| Job::new(hook, request, event)) {
            if job.hook.dialect.protocol().runs_duplicates || !jobs.iter().any(|other| other.is_same_as(&job))
            {
                jobs.push(job);
            }
        }
        // A file that has a hook for this failure tells the two kinds of result apart.
        let exact = jobs.iter().filter(|job| job.hook.event == kind);
        let files: Vec<_> = exact.map(|job| job.hook.origin.file.clone()).collect();
        jobs.retain(|job| {
            job.hook.event == kind || job.hook.tool_event.is_some() || !files.contains(&job.hook.origin.file)
        });
        jobs
    }

    /// A message for each hook whose script is missing. One in the agent's project cannot be looked for yet.
    pub fn missing_scripts(&self) -> Vec<String> {
        let describe = |hook: &Arc<Hook>| {
            let script = hook.missing_script(&hook.origin.folder)?;
            (!hook.origin.follows_agent || hook.scripts(Path::new("/")).contains(&script)).then(|| {
                format!("the hook at {} cannot run, since its script {script} is missing", hook.source)
            })
        };
        self.iter().filter_map(describe).collect()
    }
}

impl FromIterator<Arc<Hook>> for Hooks {
    fn from_iter<I: IntoIterator<Item = Arc<Hook>>>(hooks: I) -> Self {
        let hooks: Vec<_> = hooks.into_iter().collect();
        let kinds = hooks.iter().fold(0, |kinds, hook| kinds | bit(hook.event));
        Self(Arc::new(Shared { hooks, kinds, ..Shared::default() }))
    }
}

fn bit(kind: EventKind) -> u16 {
    1 << kind as u16
}
