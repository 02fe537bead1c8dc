//! One run of a hook, with all that it is given.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::event::{HookEvent, RequestInfo, ToolUse};
use super::hook::{Hook, Workspace};
use super::input;
use super::tool_event::derive;
use super::view::{self, ReverseMapping};
use crate::audit;
use crate::policy::action::Part;
use crate::sandbox::SandboxSpec;
use crate::sandbox::paths::real;

/// One run of a hook, ready to start.
#[derive(Debug)]
pub struct Job {
    pub hook: Arc<Hook>,
    pub input: Value,
    pub folder: PathBuf,
    /// For a hook that is confined.
    pub(super) sandbox: Option<SandboxSpec>,
    pub(super) reverse_mapping: ReverseMapping,
    /// What the file at `transcript_path` has to hold.
    pub(super) transcript: Option<String>,
}

impl Job {
    /// `None` if the hook's matcher does not take the event.
    pub(super) fn new(hook: &Arc<Hook>, request: RequestInfo<'_>, event: HookEvent<'_>) -> Option<Self> {
        let matched = match event.call() {
            Some(call) => Some((call, matching_part(hook, call, request)?)),
            None => None,
        };
        let (fields, subject) = input::event_fields(hook, request, event);
        let is_past_limit = matches!((event, hook.loop_limit), (HookEvent::Stop { sent_back, .. }, Some(limit)) if sent_back >= limit);
        if is_past_limit || subject.is_some_and(|subject| !hook.matcher.matches(subject)) {
            return None;
        }
        let project = request.place.root.as_deref().map(Path::new);
        let project = project.filter(|root| hook.origin.follows_agent && request.is_local && root.is_dir());
        let folder = project.unwrap_or(&hook.origin.folder).to_owned();
        let mut job = Self {
            input: input::common_fields(hook, request, &folder),
            hook: Arc::clone(hook),
            reverse_mapping: ReverseMapping::default(),
            transcript: None,
            sandbox: sandbox_for(hook, request, &folder),
            folder,
        };
        job.add(fields);
        match (event, matched) {
            (_, Some((call, (part, name)))) => {
                job.add_call(call, part, &name);
                if let HookEvent::Result { text, has_failed, .. } = event {
                    job.input["tool_response"] =
                        view::response(hook.dialect.protocol(), part, text, has_failed);
                }
            }
            (HookEvent::Stop { prompt, last_message, .. }, _) => {
                job.transcript = Some(input::transcript(prompt, last_message));
            }
            (HookEvent::Question { id, .. }, _) => job.input["toolgate"]["question"] = id.into(),
            _ => {}
        }
        derive(&mut job.input, hook.dialect.protocol().input.derived_fields);
        derive(&mut job.input, hook.tool_event.map_or(&[], |event| event.fields));
        Some(job)
    }

    fn add(&mut self, fields: Value) {
        if let (Value::Object(own), Value::Object(fields)) = (&mut self.input, fields) {
            own.extend(fields);
        }
    }

    fn add_call(&mut self, call: &ToolUse<'_>, part: &Part, name: &str) {
        let (input, reverse_mapping) = view::input(self.hook.dialect.protocol(), part);
        self.add(json!({"tool_name": name, "tool_input": input, "tool_use_id": call.id}));
        let own = &mut self.input["toolgate"];
        own["native_name"] = call.native_name.into();
        own["native_input"] = call.native_input.clone();
        own["actions"] = part.actions.iter().map(|action| audit::to_value(&action.describe(part))).collect();
        self.reverse_mapping = reverse_mapping;
    }

    /// Agents run a hook once, however many of their files list it.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let (own, others) = (&self.hook, &other.hook);
        own.tool_event.map(|event| event.name) == others.tool_event.map(|event| event.name)
            && (own.dialect, &own.handler, &own.env, own.schedule, own.on_error, &self.folder)
                == (
                    others.dialect,
                    &others.handler,
                    &others.env,
                    others.schedule,
                    others.on_error,
                    &other.folder,
                )
    }

    /// What it gets beside the gateway's own variables.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.hook.variables(&self.folder, &self.input)
    }
}

/// The first of the call's parts that the hook is for, and the name by which the hook knows its tool.
fn matching_part<'c>(
    hook: &Hook,
    call: &ToolUse<'c>,
    request: RequestInfo<'_>,
) -> Option<(&'c Part, String)> {
    let is_own_agent =
        hook.dialect.protocol().tools.keeps_own_names && hook.dialect.to_string() == request.who.agent;
    call.parts.iter().find_map(|part| {
        let keeps_name = is_own_agent && part.tool != "Bash" && part.patch.is_none();
        Some((part, hook.name_for(part, keeps_name.then_some(call.native_name.trim()), request.place)?))
    })
}

fn sandbox_for(hook: &Hook, request: RequestInfo<'_>, folder: &Path) -> Option<SandboxSpec> {
    let confinement = hook.confinement.as_ref()?;
    let local = |path: &Option<String>| path.as_ref().filter(|_| request.is_local).map(PathBuf::from);
    let project = local(&request.place.root)
        .filter(|root| confinement.workspace == Workspace::Agent && root.is_dir())
        .map(|root| real(&root));
    let mut spec = match project {
        // A confined program can name any folder as its project, and must gain nothing by that.
        Some(project) => SandboxSpec {
            writes_folder: request.sandbox.is_none_or(|sandbox| sandbox.lets_write(&project)),
            start: Some(folder.to_owned()),
            ..(request.project_sandbox)(&project)
        },
        None => SandboxSpec {
            folder: folder.to_owned(),
            writes_folder: confinement.workspace == Workspace::Policy,
            own: confinement.own.clone(),
            ..SandboxSpec::default()
        },
    };
    spec.writes_folder &= confinement.writes_folder;
    spec.has_network = confinement.has_network;
    spec.needed.extend(local(&request.place.cwd));
    Some(spec)
}
