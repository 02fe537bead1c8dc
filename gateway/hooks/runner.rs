//! Running hooks, within limits of number and time.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{join, join_all};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::environment::fill_in;
use super::hook::{Handler, Schedule};
use super::job::Job;
use super::output::{Failure, Output};
use super::process;
use super::reply::Run;
use crate::upstream::Client;

/// One request takes at most this share of the slots, so that its slow hooks delay no other.
const SHARE_OF_ONE_REQUEST: usize = 8;
const MAX_WAITING_IN_BACKGROUND: usize = 1024;

pub struct Runner {
    client: Arc<Client>,
    slots: Semaphore,
    per_request: usize,
    /// Apart from the others, so that no call waits for a background hook.
    background_slots: Semaphore,
    background_queue: Semaphore,
}

/// Runs one request's hooks, within that request's share of the slots.
pub struct HookLimiter {
    runner: Arc<Runner>,
    own_slots: Semaphore,
    credentials: Arc<[String]>,
}

impl Runner {
    pub fn new(max_running: usize, client: Arc<Client>) -> Arc<Self> {
        Arc::new(Self {
            client,
            slots: Semaphore::new(max_running),
            per_request: max_running.div_ceil(SHARE_OF_ONE_REQUEST),
            background_slots: Semaphore::new(max_running),
            background_queue: Semaphore::new(MAX_WAITING_IN_BACKGROUND),
        })
    }

    /// `credentials` are the request's, which its hooks must not see.
    pub fn limiter(self: &Arc<Self>, credentials: Vec<String>) -> HookLimiter {
        HookLimiter {
            runner: Arc::clone(self),
            own_slots: Semaphore::new(self.per_request),
            credentials: credentials.into(),
        }
    }

    async fn run(&self, mut job: Job, slots: &Semaphore, credentials: &[String]) -> Run {
        let (started, limit) = (Instant::now(), job.hook.timeout);
        let output = match timeout(limit, slots.acquire()).await {
            Ok(_slot) => timeout(limit, self.execute(&mut job, credentials))
                .await
                .unwrap_or(Err(Failure::TimedOut(limit.into()))),
            Err(_) => Err(Failure::NoSlot),
        };
        Run::new(job, output, started.elapsed())
    }

    async fn execute(&self, job: &mut Job, credentials: &[String]) -> Result<Output, Failure> {
        let words = match &job.hook.handler {
            Handler::Http(endpoint) => return endpoint.post(&self.client, &job.input).await,
            Handler::Script { shell, text } => [shell, "-c", text.as_str()].map(str::to_owned).into(),
            Handler::Program(words) => {
                words.iter().map(|word| fill_in(word, &job.variables())).collect::<Vec<_>>()
            }
        };
        // A request may be minutes old by now, and the model's earlier calls have run meanwhile.
        if let Some(pins) = job.hook.pins.clone() {
            let is_same = tokio::task::spawn_blocking(move || pins.first_changed().is_none()).await;
            is_same.unwrap_or(false).then_some(()).ok_or(Failure::Changed)?;
        }
        let output = process::execute(&words, job, credentials).await?;
        if job.hook.lacked_its_script(&output, &job.folder) { Err(Failure::NoScript) } else { Ok(output) }
    }
}

impl HookLimiter {
    /// The runs are in the order of the jobs.
    pub async fn run_all(&self, jobs: Vec<Job>) -> Vec<Run> {
        let (serial, parallel): (Vec<_>, Vec<_>) =
            jobs.into_iter().enumerate().partition(|(_, job)| job.hook.schedule == Schedule::Sequential);
        let together = parallel.into_iter().map(|(at, job)| async move { (at, self.run(job).await) });
        let (mut runs, more) = join(self.run_in_turn(serial), join_all(together)).await;
        runs.extend(more);
        runs.sort_by_key(|(at, _)| *at);
        runs.into_iter().map(|(_, run)| run).collect()
    }

    /// For a task of its own, which may outlive the request.
    pub fn run_detached(&self, job: Job) -> impl Future<Output = Run> + use<> {
        let (runner, credentials) = (Arc::clone(&self.runner), Arc::clone(&self.credentials));
        async move {
            match runner.background_queue.try_acquire() {
                Ok(_turn) => runner.run(job, &runner.background_slots, &credentials).await,
                Err(_) => Run::new(job, Err(Failure::NoSlot), std::time::Duration::ZERO),
            }
        }
    }

    async fn run_in_turn(&self, jobs: Vec<(usize, Job)>) -> Vec<(usize, Run)> {
        let (mut runs, mut changed) = (Vec::new(), serde_json::Map::new());
        for (at, mut job) in jobs {
            if let Some(Value::Object(input)) = job.input.get_mut("tool_input") {
                input.extend(changed.clone());
            }
            let run = self.run(job).await;
            changed.extend(run.reply.iter().filter_map(|reply| reply.patch.clone()).flatten());
            runs.push((at, run));
        }
        runs
    }

    async fn run(&self, job: Job) -> Run {
        let _own_slot = self.own_slots.acquire().await;
        self.runner.run(job, &self.runner.slots, &self.credentials).await
    }
}
