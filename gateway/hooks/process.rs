//! Running a hook as a process, within limits of output.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::environment;
use super::job::Job;
use super::output::{Failure, MAX_OUTPUT_BYTES, Output};
use crate::sandbox::{Sandbox, SandboxSpec};

/// How long output is read after a hook's exit, as a child that it left may keep the pipes open.
const DRAIN_TIME: Duration = Duration::from_millis(200);

/// `words` are the program and its arguments. `credentials` are the request's, which it must not see.
pub(super) async fn execute(
    words: &[String],
    job: &mut Job,
    credentials: &[String],
) -> Result<Output, Failure> {
    let transcript = job.transcript.take().map(|text| write_transcript(&text, job)).transpose()?;
    let confine = |mut spec: SandboxSpec| {
        spec.needed.extend(transcript.iter().map(|file| file.path().to_owned()));
        Sandbox::new(spec).map_err(|error| io::Error::other(format!("{error:#}")))
    };
    let sandbox = job.sandbox.take().map(confine).transpose()?;
    let mut command = match &sandbox {
        Some(sandbox) => sandbox.command(words),
        None => {
            let mut command = Command::new(words.first().map_or("", String::as_str));
            command.args(words.iter().skip(1));
            command
        }
    };
    command.current_dir(job.hook.working_folder(&job.folder)).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    for name in environment::withheld(credentials) {
        command.env_remove(name);
    }
    command.envs(job.variables());
    job.hook
        .env
        .iter()
        .filter(|(name, _)| name == "PLUGIN_DATA")
        .try_for_each(|(_, folder)| std::fs::create_dir_all(folder))?;
    let input = format!("{}\n", job.input);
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
    if sandbox.is_some() && code == 1 && stderr.starts_with(b"bwrap: ") {
        let cause = String::from_utf8_lossy(&stderr);
        return Err(io::Error::other(format!(
            "{}; {}",
            cause.lines().next().unwrap_or_default(),
            Sandbox::remedy()
        ))
        .into());
    }
    Ok(Output {
        code,
        stdout: String::from_utf8_lossy(&stdout).into_owned(),
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    })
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

fn write_transcript(text: &str, job: &mut Job) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().suffix(".jsonl").tempfile()?;
    file.write_all(text.as_bytes())?;
    job.input["transcript_path"] = file.path().to_string_lossy().into();
    if job.input.get("agent_id").is_some() {
        job.input["agent_transcript_path"] = job.input["transcript_path"].clone();
    }
    Ok(file)
}
