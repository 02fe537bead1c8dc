//! Running the hooks for what happens in a request, and the events that record them.

use std::sync::Arc;

use super::outcome::Outcome;
use super::plan::Plan;
use super::record::AuditLog;
use super::record::events::millis;
use crate::config::LOCAL_PRINCIPAL;
use crate::conversation::Key;
use crate::event::{self, Event, shortened};
use crate::hooks::{AgentSandbox, HookEvent, HookLimiter, Job, OnError, RequestInfo, Run, Runner, Schedule};
use crate::store::Change;
use crate::telemetry::Span;
use crate::wire::history::Request;

const MAX_LOGGED_CHARS: usize = 2000;

pub(super) struct RequestHooks {
    plan: Arc<Plan>,
    limiter: HookLimiter,
    log: Arc<AuditLog>,
}

impl RequestHooks {
    pub fn new(plan: &Arc<Plan>, runner: &Arc<Runner>, log: &Arc<AuditLog>) -> Self {
        Self {
            plan: Arc::clone(plan),
            limiter: runner.limiter(plan.credentials.clone()),
            log: Arc::clone(log),
        }
    }

    /// Returns the runs whose replies count. The others go on in the background, and are logged there.
    pub async fn run(&self, event: HookEvent<'_>) -> Vec<Run> {
        let jobs = jobs(&self.plan, event);
        if self.plan.is_observing() {
            jobs.into_iter().for_each(|job| self.detach(job));
            return Vec::new();
        }
        self.run_jobs(jobs).await
    }

    /// For the hooks on calls and results, whose jobs may be too costly to make on an I/O thread. In observe mode, their
    /// callers are in the background already.
    pub async fn run_jobs(&self, jobs: Vec<Job>) -> Vec<Run> {
        let (detached, awaited): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| job.hook.schedule == Schedule::Background);
        detached.into_iter().for_each(|job| self.detach(job));
        let runs = self.limiter.run_all(awaited).await;
        runs.iter().for_each(|run| trace(&self.plan.span, run));
        runs
    }

    /// Runs the hooks in the background.
    pub fn notify(&self, event: HookEvent<'_>) {
        jobs(&self.plan, event).into_iter().for_each(|job| self.detach(job));
    }

    /// Of a halt, and of a question that goes to the agent's screen.
    pub fn notify_of(&self, outcomes: &[Outcome]) {
        for (posed, id) in outcomes.iter().flat_map(|own| &own.posed).filter_map(|own| Some((own, own.new?)))
        {
            self.notify(HookEvent::Question { message: &posed.line, id: &id.to_string() });
        }
        if let Some(halt) = outcomes.iter().find_map(|outcome| outcome.halt.as_ref()) {
            self.notify(HookEvent::Halt { message: &halt.reason });
        }
    }

    /// For what follows from the request alone, and so would happen again when that is resent.
    pub async fn notify_once(&self, event: HookEvent<'_>, request: &Request<'_>) {
        let (plan, jobs) = (&self.plan, jobs(&self.plan, event));
        let Some(first) = jobs.first() else { return };
        let key = Key::builder("notified", &plan.who.principal).with(&plan.who.session);
        let key = key.with(first.hook.event.to_string()).with(request.text).finish();
        let earlier = self.log.store().commit(vec![Change::RememberFirst(plan.state(key, &true))]).await;
        if !earlier.is_ok_and(|earlier| earlier.contains_key(&key)) {
            jobs.into_iter().for_each(|job| self.detach(job));
        }
    }

    pub fn audit_events<'a>(&'a self, runs: &'a [Run]) -> impl Iterator<Item = Event> {
        runs.iter().map(|run| self.plan.event(logged(run)).in_round(self.plan.reference))
    }

    fn detach(&self, job: Job) {
        // The run may outlast the request, whose plan is not kept for it.
        let (log, mut event) = (Arc::clone(&self.log), self.plan.event(event::Hook::default()));
        let (running, span) = (self.limiter.run_detached(job), self.plan.span.detached());
        self.log.spawn(async move {
            let run = running.await;
            trace(&span, &run);
            event.kind = event::Hook { is_async: true, ..logged(&run) }.into();
            event.header.time = event::now();
            log.note(vec![event.into()]).await;
        });
    }
}

pub(super) fn jobs(plan: &Plan, event: HookEvent<'_>) -> Vec<Job> {
    let writable = plan.header("x-toolgate-writable").unwrap_or_default();
    let request = RequestInfo {
        who: &plan.who,
        sub_agent_type: plan.caller.parent.as_ref().map(|_| plan.caller.agent_type.as_str()),
        place: &plan.caller.place,
        is_local: plan.who.principal == LOCAL_PRINCIPAL,
        model: &plan.model,
        sandbox: plan.header("x-toolgate-sandbox").map(|mode| AgentSandbox { mode, writable }),
        project_sandbox: &|project| plan.config.project_sandbox(project, None),
    };
    plan.config.hooks.jobs(request, event)
}

fn trace(request: &Span, run: &Run) {
    let hook = &run.job.hook;
    let span = request.since(format_args!("hook {}", hook.event), run.ended - run.time);
    span.set_text("toolgate.hook.source", &hook.source);
    match &run.reply {
        Ok(reply) => _ = reply.effect.map(|effect| span.set("toolgate.hook.decision", effect.to_string())),
        Err(_) => span.fail("hook_failed"),
    }
    span.end_at(run.ended);
}

fn logged(run: &Run) -> event::Hook {
    let (hook, input) = (&run.job.hook, &run.job.input);
    let common = event::Hook {
        event: hook.event.to_string(),
        command: hook.handler.to_string(),
        source: hook.source.to_string(),
        tool: input["toolgate"]["native_name"].as_str().map(str::to_owned),
        call_id: input["tool_use_id"].as_str().map(str::to_owned),
        duration_ms: millis(run.time),
        ..event::Hook::default()
    };
    let stderr = run.output.as_ref().map(|output| shortened(output.stderr.trim(), MAX_LOGGED_CHARS));
    match &run.reply {
        Ok(reply) => {
            if reply.is_warning {
                tracing::warn!("the hook at {} warns, with exit code 1", hook.source);
            }
            event::Hook {
                decision: reply.effect,
                reason: reply.reason.as_ref().map(|reason| shortened(reason, MAX_LOGGED_CHARS)),
                context: Some(shortened(&reply.context.join("\n"), MAX_LOGGED_CHARS))
                    .filter(|text| !text.is_empty()),
                rewrites: reply.rewrites(),
                warning: stderr.filter(|_| reply.is_warning),
                ..common
            }
        }
        Err(failure) => {
            tracing::warn!("the hook at {} failed: {failure}", hook.source);
            let ignored = Some(hook.on_error == OnError::Ignore);
            event::Hook { error: Some(failure.to_string()), ignored, stderr, ..common }
        }
    }
}
