//! The first process of a sandbox. It restricts the program, starts it, and passes signals on to it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{
    DumpableBehavior, Pid, Signal, WaitOptions, getpid, kill_process, set_dumpable_behavior, wait,
};

use super::ports::LOOPBACK;
use super::process::{FORWARDED_SIGNALS, exit_code, report_spawn_error};
use super::protocol::{HAS_STOPPED, IS_IT_STOPPED, IS_STOPPED, InitArguments};
use super::{descriptors, restrictions};

/// It blocks its thread, since restrictions hold for one thread and what that starts.
pub async fn start(
    InitArguments { writable, may_mount, link, port, host_port, command }: InitArguments,
) -> Result<ExitCode> {
    ensure!(getpid().is_init(), "this is the inside of `toolgate run --sandbox`; use that");
    // Its other threads are not restricted, so the program must not get at its memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // They come in ignored. A signal that is caught is back at its default in the program.
    let _caught = FORWARDED_SIGNALS.map(|signal| tokio::signal::unix::signal(signal.as_raw().into()));
    let connect = || link.as_ref().map(UnixStream::connect).transpose();
    let (control, dialer) = (connect()?, connect()?);
    let listener = port.map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port))).transpose()?;
    restrictions::apply(&writable, may_mount)?;
    if let Some((control, listener)) = control.as_ref().zip(listener) {
        descriptors::send(control, Some(listener.into()))?;
        for (port, address) in host_port.iter().flat_map(|port| LOOPBACK.map(|address| (*port, address))) {
            let listener = match TcpListener::bind((address, port)) {
                Err(_) if address.is_ipv6() => None,
                bound => Some(bound.with_context(|| format!("cannot listen on port {port} in the sandbox"))?),
            };
            descriptors::send(control, listener.map(Into::into))?;
        }
        // The outside answers once it is ready to put things right after the program.
        (&*control).read_exact(&mut [0]).context("`toolgate run` has ended")?;
    }
    let (program, arguments) = command.split_first().context("there is no program to run")?;
    let child = match Command::new(program).args(arguments).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => return Ok(report_spawn_error(program, &error)),
    };
    let stop_reports = control.as_ref().map(UnixStream::try_clone).transpose()?;
    control.map(|control| std::thread::spawn(move || forward_signals(control, child)));
    dialer.map(|dialer| std::thread::spawn(move || make_sockets(&dialer)));
    // Orphans become its children. When it ends, the kernel ends all that is left.
    loop {
        match wait(WaitOptions::UNTRACED) {
            Ok(Some((stopped, status))) if stopped == child && status.stopped() => {
                stop_reports.as_ref().map(|mut control| control.write_all(&[HAS_STOPPED]));
            }
            Ok(Some((ended, status))) if ended == child => {
                return Ok(exit_code(status.exit_status(), status.terminating_signal()));
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn forward_signals(mut control: UnixStream, child: Pid) {
    let mut number = [0];
    while control.read_exact(&mut number).is_ok() {
        if number[0] == IS_IT_STOPPED && is_stopped(child) {
            control.write_all(&[IS_STOPPED]).ok();
        }
        Signal::from_named_raw(number[0].into()).map(|signal| kill_process(child, signal));
    }
    kill_process(child, Signal::KILL).ok();
}

/// For the outside to reach a server inside. Each byte asks for one, and is 1 for IPv6.
fn make_sockets(mut dialer: &UnixStream) -> std::io::Result<()> {
    let mut is_ipv6 = [0];
    loop {
        dialer.read_exact(&mut is_ipv6)?;
        let family = if is_ipv6 == [1] { AddressFamily::INET6 } else { AddressFamily::INET };
        descriptors::send(dialer, socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None).ok())?;
    }
}

fn is_stopped(child: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{child}/status"))
        .is_ok_and(|status| status.contains("\nState:\tT"))
}
