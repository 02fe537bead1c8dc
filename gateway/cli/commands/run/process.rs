//! Waiting for the agent's process, and passing signals on to it.

use std::fs::File;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, getpgrp, kill_current_process_group, kill_process};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixStream};
use tokio::process::Child;
use tokio::signal::unix::signal;

use crate::event::shown;
use crate::sandbox::ports::reach_host;
use crate::sandbox::relay::Relay;
use crate::sandbox::{Connection, FORWARDED_SIGNALS, HAS_STOPPED, IS_IT_STOPPED, IS_STOPPED, Sandbox};

/// From now on, these signals no longer end this process.
pub fn catch_signals() -> Result<impl stream::Stream<Item = Signal> + Unpin> {
    let signals = FORWARDED_SIGNALS.into_iter().map(|kind| {
        let mut received = signal(kind.as_raw().into())?;
        Ok(stream::poll_fn(move |context| received.poll_recv(context)).map(move |()| kind))
    });
    Ok(stream::select_all(signals.collect::<Result<Vec<_>>>()?))
}

/// Starts the relay and the listed ports once the sandbox is in force. Returns where its signals go.
pub async fn enter(
    sandbox: &mut Sandbox,
    relay: Relay,
    exposed: Vec<TcpListener>,
    bubblewrap: &mut Child,
) -> Result<UnixStream> {
    if let Some(Err(error)) = bubblewrap.id().map(|process| sandbox.tidy_after(process)) {
        eprintln!(
            "toolgate: warning: if this run is killed, its stand-ins for guarded files will stay: {error}"
        );
    }
    let Connection { listener, host_ports, dialer, signals } = tokio::select! {
        biased;
        connection = sandbox.accept() => connection?,
        _ = bubblewrap.wait() => bail!(Sandbox::remedy()),
    };
    let (relay, dialer) = (Arc::new(relay), Arc::new(dialer));
    for listener in host_ports {
        tokio::spawn(reach_host(listener, Arc::clone(&relay)));
    }
    for listener in exposed {
        tokio::spawn(Arc::clone(&dialer).expose(listener));
    }
    tokio::spawn(relay.serve(listener));
    Ok(signals)
}

/// Ends the agent if its sandbox can no longer guard a path.
pub async fn wait(
    mut agent: Child,
    mut sandbox: Option<&mut Sandbox>,
    mut inside: Option<UnixStream>,
    mut signals: impl stream::Stream<Item = Signal> + Unpin,
) -> Result<ExitStatus> {
    let terminal = File::open("/dev/tty").ok().filter(|_| sandbox.is_some());
    let settings = terminal.as_ref().and_then(|terminal| tcgetattr(terminal).ok());
    // An answer may be from before Ctrl-Z stopped this process too. So it takes two, with no `fg` in between.
    let (mut continued, mut is_stopped) = (signal(Signal::CONT.as_raw().into())?, false);
    loop {
        tokio::select! {
            biased;
            _ = continued.recv() => is_stopped = false,
            Some(unguarded) = async { Some(sandbox.as_mut()?.unguarded().await) } => {
                // The sandbox's first process takes that for the end.
                drop(inside);
                agent.wait().await?;
                if let Some((terminal, settings)) = terminal.zip(settings).filter(|_| is_in_foreground()) {
                    tcsetattr(terminal, OptionalActions::Now, &settings).ok();
                }
                bail!(
                    "the run was ended, since the sandbox could no longer guard {}. Start it again, and change guarded \
                     files between runs",
                    shown(&unguarded?.to_string_lossy())
                );
            }
            status = agent.wait() => return Ok(status?),
            Some(report) = async { inside.as_mut()?.read_u8().await.ok() } => match (report, &mut inside) {
                (HAS_STOPPED, Some(inside)) => {
                    is_stopped = false;
                    inside.write_u8(IS_IT_STOPPED).await.ok();
                }
                (IS_STOPPED, Some(inside)) if !is_stopped => {
                    is_stopped = true;
                    inside.write_u8(IS_IT_STOPPED).await.ok();
                }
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
