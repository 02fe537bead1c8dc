//! `toolgate run`: an agent behind the gateway, which is started if none is running.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, getpgrp, kill_current_process_group, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::signal::unix::signal;

use super::confine;
use super::data_dir::DataDir;
use super::join::join_gateway;
use super::launch::Plan;
use super::reach::{Destination, KEY_VARIABLE, Reach};
use crate::admin::Status;
use crate::config::Config;
use crate::sandbox::relay::{Note, Relay};
use crate::sandbox::{HAS_STOPPED, IS_IT_STOPPED, IS_STOPPED, Link, Mode, Sandbox, exit_code};

const PASSED_ON: [Signal; 6] =
    [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP, Signal::USR1, Signal::USR2];

#[derive(clap::Args)]
pub struct Arguments {
    /// Deny a call that needs approval at once, for runs that nobody watches
    #[arg(long)]
    no_ask: bool,
    /// Confine the agent, and all that it starts, with the kernel
    #[arg(long, value_enum, value_name = "MODE", ignore_case = true)]
    sandbox: Option<Mode>,
    /// The agent, or any other program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "AGENT")]
    command: Vec<OsString>,
}

pub async fn run(
    reach: &Reach,
    Arguments { no_ask, sandbox: mode, mut command }: Arguments,
) -> Result<ExitCode> {
    let config = Config::load(&reach.location)?;
    let program = command.remove(0);
    let profile =
        config.profiles.for_program(&Path::new(&program).file_stem().unwrap_or_default().to_string_lossy());
    let (mut destination, local) = match reach.destination().await? {
        Some(destination) => (destination, None),
        None => {
            let joined = join_gateway(
                &reach.location,
                &DataDir::create(config.fixed.data_dir.clone())?,
                Command::new(std::env::current_exe()?),
            )
            .await?;
            (Destination::local(&config, joined.2.listen), Some(joined))
        }
    };
    ensure!(
        destination.about.principal.is_some(),
        "the gateway at {} has to know who you are; set {KEY_VARIABLE} to your key",
        destination.url
    );
    let mut relay = mode.map(|mode| confine::relay(&config, &destination, mode));
    let port = mode.filter(|mode| *mode != Mode::FullAccess).map(|_| confine::move_inside(&mut destination));
    let mut plan = Plan::new(&profile.launch, command, &destination, !no_ask)?;
    let confine = |(port, relay)| confine::sandbox(&config, profile, &program, port, &mut plan, relay);
    let mut sandbox = port.zip(relay.as_mut()).map(confine).transpose()?;
    if let Some(relay) = &relay {
        let (program, cwd) = (
            Some(program.to_string_lossy().into_owned()),
            Some(std::env::current_dir()?.display().to_string()),
        );
        relay
            .note(&Note { sandbox: relay.mode, program, cwd, host: None, allowed: None })
            .await
            .context("the sandbox is not started")?;
    }
    let mut agent =
        sandbox.as_ref().map_or_else(|| Command::new(&program), |sandbox| sandbox.command([&program]));
    plan.unset.iter().fold(&mut agent, Command::env_remove).args(&plan.arguments).envs(&plan.env);
    let signals = PASSED_ON.into_iter().map(|kind| {
        let mut received = signal(kind.as_raw().into())?;
        Ok(stream::poll_fn(move |context| received.poll_recv(context)).map(move |()| kind))
    });
    let signals = stream::select_all(signals.collect::<Result<Vec<_>>>()?);
    let status = match agent.spawn() {
        Ok(mut agent) => {
            let inside = match sandbox.as_mut().zip(relay) {
                Some((sandbox, relay)) => Some(enter(sandbox, relay, &mut agent).await?),
                None => None,
            };
            wait(agent, inside, signals).await?
        }
        Err(error) => {
            eprintln!("toolgate: cannot run {}: {error}", program.display());
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    // A program without a profile may start any agent.
    let requests = |status: &Status| {
        status
            .counts
            .requests
            .iter()
            .filter(|(agent, _)| **agent == profile.name || profile.launch.programs.is_empty())
            .map(|(_, count)| count)
            .sum::<u64>()
    };
    if let Some((_lease, gateway, before)) = local
        && gateway.status().await.is_ok_and(|after| requests(&after) == requests(&before))
    {
        eprintln!(
            "toolgate: warning: {} made no request through the gateway. If it used a model, no rule applied.",
            program.display()
        );
    }
    Ok(exit_code(status.code(), status.signal()))
}

/// Starts the relay once the sandbox is in force. Returns where its signals go.
async fn enter(sandbox: &mut Sandbox, relay: Relay, bubblewrap: &mut Child) -> Result<UnixStream> {
    let Link { listener, signals } = tokio::select! {
        biased;
        link = sandbox.link() => link?,
        _ = bubblewrap.wait() => bail!(Sandbox::REMEDY),
    };
    tokio::spawn(Arc::new(relay).serve(listener));
    Ok(signals)
}

async fn wait(
    mut agent: Child,
    mut inside: Option<UnixStream>,
    mut signals: impl stream::Stream<Item = Signal> + Unpin,
) -> Result<ExitStatus> {
    loop {
        tokio::select! {
            status = agent.wait() => return Ok(status?),
            Some(report) = async { inside.as_mut()?.read_u8().await.ok() } => match (report, &mut inside) {
                (HAS_STOPPED, Some(inside)) => drop(inside.write_u8(IS_IT_STOPPED).await),
                (IS_STOPPED, _) if is_in_foreground() => drop(kill_current_process_group(Signal::TSTP)),
                _ => {}
            },
            Some(signal) = signals.next() => {
                // The terminal sends its own to the agent too, and a second Ctrl-C would mean "quit".
                let is_from_terminal = matches!(signal, Signal::INT | Signal::QUIT) && is_in_foreground();
                // Either can only fail because the agent has ended.
                match (&mut inside, agent.id().and_then(|id| Pid::from_raw(id.cast_signed()))) {
                    _ if is_from_terminal => {}
                    (Some(inside), _) => drop(inside.write_u8(signal.as_raw() as u8).await),
                    (None, agent) => drop(agent.map(|agent| kill_process(agent, signal))),
                }
            }
        }
    }
}

fn is_in_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
