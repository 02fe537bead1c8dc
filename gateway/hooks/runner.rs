//! Running hooks as processes, within limits of number, time and output.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::reply::{Failure, Output, Run};
use super::{Hook, Occasion, environment};
use crate::policy::action::Part;

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// One request takes at most this share of the places, so that its slow hooks delay no other.
const SHARE_OF_ONE_REQUEST: usize = 8;
/// How long output is read after a hook's exit, as a child that it left may keep the pipes open.
const DRAIN_TIME: Duration = Duration::from_millis(200);

pub struct Runner {
    places: Arc<Semaphore>,
    per_request: usize,
}

/// One request's way to the runner.
pub struct Turnstile {
    places: Arc<Semaphore>,
    own_places: Semaphore,
    credentials: Vec<String>,
}

impl Runner {
    pub fn new(max_running: usize) -> Self {
        Self {
            places: Arc::new(Semaphore::new(max_running)),
            per_request: max_running.div_ceil(SHARE_OF_ONE_REQUEST),
        }
    }

    /// `credentials` are the request's, which its hooks must not see.
    pub fn turnstile(&self, credentials: Vec<String>) -> Turnstile {
        Turnstile {
            places: Arc::clone(&self.places),
            own_places: Semaphore::new(self.per_request),
            credentials,
        }
    }
}

impl Turnstile {
    pub async fn run(&self, hook: &Arc<Hook>, occasion: &Occasion<'_>, part: &Part) -> Run {
        let _own_place = self.own_places.acquire().await;
        let started = Instant::now();
        let output = match timeout(hook.timeout, self.places.acquire()).await {
            Ok(_place) => {
                let stdin = occasion.stdin(hook.event, part);
                timeout(hook.timeout, self.execute(hook, &stdin))
                    .await
                    .unwrap_or(Err(Failure::TimedOut(hook.timeout.into())))
            }
            Err(_) => Err(Failure::NoPlace),
        };
        Run::new(Arc::clone(hook), output, started.elapsed())
    }

    async fn execute(&self, hook: &Hook, input: &str) -> Result<Output, Failure> {
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(&hook.command).current_dir(&hook.folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for name in environment::withheld(&self.credentials) {
            command.env_remove(name);
        }
        let mut group = Group(command.spawn()?);
        let (Some(mut stdin), Some(out), Some(err)) =
            (group.0.stdin.take(), group.0.stdout.take(), group.0.stderr.take())
        else {
            return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
        };
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = {
            // A hook need not read its input.
            let feed = async move { Ok(stdin.write_all(input.as_bytes()).await.is_ok()) };
            let mut pipes = pin!(async {
                tokio::try_join!(feed, read_bounded(out, &mut stdout), read_bounded(err, &mut stderr))
            });
            tokio::select! {
                done = &mut pipes => {
                    done?;
                    group.0.wait().await?
                }
                status = group.0.wait() => {
                    timeout(DRAIN_TIME, pipes).await.ok().transpose()?;
                    status?
                }
            }
        };
        let code = status.code().ok_or_else(|| Failure::Signal(status.signal().unwrap_or_default()))?;
        Ok(Output {
            code,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }
}

async fn read_bounded(pipe: impl AsyncRead + Unpin, buffer: &mut Vec<u8>) -> Result<(), Failure> {
    pipe.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(buffer).await?;
    if buffer.len() > MAX_OUTPUT_BYTES { Err(Failure::TooMuchOutput) } else { Ok(()) }
}

/// A hook's process group, which ends with it unless the hook has exited by itself.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            // It can only fail because the group is gone.
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}
