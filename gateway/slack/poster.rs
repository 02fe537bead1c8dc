//! Keeping the channel in step with the store: a message for each question that waits, and an update when it ends.
//!
//! Each task follows from what the store holds now. So nothing queues up while Slack is away, and a question that has
//! ended meanwhile is never posted.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::api::{Api, Content, Failure};
use super::backoff::Backoff;
use super::message;
use super::posts::{Post, Posts, shown_block};
use super::shown_question::{ShownQuestion, is_posted};
use crate::admin::Admin;
use crate::approvals::{self, Question};
use crate::audit::explanation::{self, QuestionOutcome};
use crate::event::timestamp;
use crate::store::{Change, StoreError};

/// Further questions are posted as these end.
const MAX_POSTS: usize = 500;
/// A verdict and a reload wake nobody, so they are looked for this often while they could matter.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A verdict usually follows a yes within this time, which saves one of two updates.
const VERDICT_DELAY: Duration = Duration::from_millis(100);
/// So long after a question has expired, its gateway is gone and no verdict will come.
const VERDICT_PATIENCE: Duration = Duration::from_mins(1);
/// So long after that, an update that fails is given up.
const UPDATE_PATIENCE: Duration = Duration::from_hours(24);
/// These are about one message, and no other would meet them.
const CONTENT_ERRORS: [&str; 4] =
    ["invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"];

pub(super) struct Poster {
    pub admin: Arc<Admin>,
    pub api: Arc<Api>,
}

enum Task {
    Post { question: Box<Question>, channel: String },
    Update(Post),
}

enum Progress {
    Worked,
    /// Nothing is to be done here now, but soon there may be.
    Waiting,
    Idle,
}

impl Poster {
    /// Once `stopping` is cancelled, it does what is left and ends.
    pub async fn run(self, stopping: CancellationToken) {
        let mut backoff = Backoff::default();
        loop {
            let (is_last, news) = (stopping.is_cancelled(), self.admin.store.changed());
            match self.step(backoff.tries()).await {
                Ok(Progress::Worked) => backoff = Backoff::default(),
                _ if is_last => return,
                Ok(progress) => {
                    backoff = Backoff::default();
                    tokio::select! {
                        () = news => {}
                        () = sleep(POLL_INTERVAL), if matches!(progress, Progress::Waiting) => {}
                        () = stopping.cancelled() => {}
                    }
                }
                Err(failure) => {
                    let pause = backoff.pause_after("Slack's messages are not up to date", &failure);
                    if stopping.run_until_cancelled(sleep(pause)).await.is_none() {
                        return;
                    }
                    // The turn was kept during a pause that Slack has asked for, since that holds for all replicas.
                    self.end_turn().await;
                }
            }
        }
    }

    /// Does one task. After each failure it is another, so that none holds up the rest.
    async fn step(&self, failures: usize) -> Result<Progress, Failure> {
        let (mut tasks, mut posts, otherwise) = self.tasks().await?;
        let store = &self.admin.store;
        if tasks.is_empty() {
            return Ok(otherwise);
        }
        if store.is_shared() {
            if !store.replicas().take_turn(Posts::key()).await? {
                return Ok(Progress::Waiting);
            }
            // Another replica may have done them since.
            (tasks, posts, _) = self.tasks().await?;
        }
        let outcome = match failures.checked_rem(tasks.len()).map(|at| tasks.swap_remove(at)) {
            Some(Task::Post { question, channel }) => self.post(&question, channel, posts).await,
            Some(Task::Update(post)) => self.update(&post, posts).await,
            None => Ok(()),
        };
        if !matches!(outcome, Err(Failure::RateLimited(_))) {
            self.end_turn().await;
        }
        outcome.map(|()| Progress::Worked)
    }

    /// Also returns how things stand if there are none.
    async fn tasks(&self) -> Result<(Vec<Task>, Posts, Progress), StoreError> {
        // In this order, a question that was posted in between does not seem to have ended.
        let posts = Posts::read(&self.admin.store).await?;
        let waiting = approvals::waiting(&self.admin.store).await?;
        let otherwise =
            if waiting.is_empty() && posts.0.is_empty() { Progress::Idle } else { Progress::Waiting };
        let mut updates = Vec::new();
        for post in posts.0.iter().filter(|post| waiting.iter().all(|own| own.id != post.question)) {
            if !post.shows_yes || !awaits_verdict(post, self.ending(post).await?.as_ref()) {
                updates.push(Task::Update(post.clone()));
            }
        }
        let mut tasks = Vec::new();
        if let Some(settings) = self.admin.live.last().slack.as_ref().filter(|_| posts.0.len() < MAX_POSTS) {
            let new = waiting.into_iter().filter(|own| is_posted(own, settings) && !posts.has(own.id));
            tasks.extend(
                new.map(|own| Task::Post { question: own.into(), channel: settings.channel.clone() }),
            );
        }
        tasks.append(&mut updates);
        Ok((tasks, posts, otherwise))
    }

    async fn post(&self, question: &Question, channel: String, posts: Posts) -> Result<(), Failure> {
        let (shown, console) = (ShownQuestion::of(question, &self.admin).await?, self.console());
        let summary = &format!("A call waits for approval ({})", question.id);
        let blocks = &message::waiting(question, &shown, &console);
        let ts = match self.api.post(&channel, Content { summary, blocks }).await {
            Err(Failure::Refused { code, .. }) if CONTENT_ERRORS.contains(&code.as_str()) => {
                tracing::warn!("question {} is posted as a link, since Slack says `{code}`", question.id);
                let blocks = &message::link_only(question.id, &console);
                self.api.post(&channel, Content { summary, blocks }).await?
            }
            posted => posted?,
        };
        let post =
            Post { question: question.id, expires: question.expires.clone(), channel, ts, shows_yes: false };
        self.save(posts.adding(post, question, &shown.block)).await;
        tracing::info!("question {} is posted to Slack", question.id);
        Ok(())
    }

    async fn update(&self, post: &Post, posts: Posts) -> Result<(), Failure> {
        let (id, mut ending) = (post.question, self.ending(post).await?);
        if awaits_verdict(post, ending.as_ref()) {
            sleep(VERDICT_DELAY).await;
            ending = self.ending(post).await?;
        }
        let text = ending.as_ref().map_or("This question has ended.", |ending| &ending.text);
        let send = async |shown| {
            let blocks = &message::ended(id, shown, text, &self.console());
            let summary = &format!("A question has ended ({id})");
            self.api.update(&post.channel, &post.ts, Content { summary, blocks }).await
        };
        let outcome = match send(shown_block(&self.admin.store, id).await?).await {
            Err(Failure::Refused { code, .. }) if CONTENT_ERRORS.contains(&code.as_str()) => send(None).await,
            outcome => outcome,
        };
        let changes = match outcome {
            Ok(()) if awaits_verdict(post, ending.as_ref()) => posts.marking_yes(id),
            Ok(()) => posts.removing(id),
            Err(failure)
                if matches!(failure, Failure::Refused { .. }) || is_overdue(post, UPDATE_PATIENCE) =>
            {
                tracing::warn!("the message of question {id} stays as it is: {failure}");
                posts.removing(id)
            }
            Err(failure) => return Err(failure),
        };
        self.save(changes).await;
        Ok(())
    }

    /// It waits for a store that is away, or else the message would be posted again at each try.
    async fn save(&self, changes: Vec<Change>) {
        let mut backoff = Backoff::default();
        while let Err(error) = self.admin.store.commit(changes.clone()).await {
            sleep(backoff.pause_after("a message in Slack is not recorded yet", &error.into())).await;
        }
    }

    /// It waits for a store that is away too, since no other replica could post until then.
    async fn end_turn(&self) {
        let (store, mut backoff) = (&self.admin.store, Backoff::default());
        while store.is_shared() && store.replicas().end_turn(Posts::key()).await.is_err() {
            sleep(backoff.next_pause()).await;
        }
    }

    async fn ending(&self, post: &Post) -> Result<Option<QuestionOutcome>, StoreError> {
        explanation::ending(&*self.admin.store, post.question).await
    }

    fn console(&self) -> String {
        self.admin.gate.console(&self.admin.live.last()).to_owned()
    }
}

fn awaits_verdict(post: &Post, ending: Option<&QuestionOutcome>) -> bool {
    ending.is_some_and(|ending| ending.is_pending) && !is_overdue(post, VERDICT_PATIENCE)
}

fn is_overdue(post: &Post, by: Duration) -> bool {
    post.expires < timestamp(SystemTime::now() - by)
}
