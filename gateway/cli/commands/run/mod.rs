//! `toolgate run`: an agent behind the gateway, which is started if none is running.

mod confine;
mod credential;
mod notify;
mod ports;
mod process;
mod questions;
mod repository;
mod requests;
mod resume;
mod upstreams;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::cli::client::{Connector, Destination, LocalGateway, close_memory, restart_without_secrets};
use crate::cli::launch::{Billing, Plan, Situation};
use crate::cli::output::not_in_force;
use crate::config::{Config, Identity};
use crate::engine::{config_here, repository_roots};
use crate::event::{Id, shown};
use crate::gate::{RunSummary, RunWatch};
use crate::policy::budget::Budget;
use crate::sandbox::paths::real;
use crate::sandbox::relay::{Note, Relay};
use crate::sandbox::{Mode, exit_code, report_spawn_error};
use credential::RunRelay;
use notify::Notifier;
use ports::Ports;
use process::{catch_signals, enter, wait};
use questions::notify_of_questions;
use requests::{has_made_request, warn_of_gaps};
use upstreams::UpstreamServer;

/// The code by which a hook halts, too.
const HALTED: u8 = 49;

#[derive(clap::Args)]
pub struct Arguments {
    /// Deny a call that needs approval at once, and exit with 49 after a halt, for runs that nobody watches
    #[arg(long)]
    no_ask: bool,
    /// Confine the agent, and all that it starts, with the kernel
    #[arg(long, value_enum, value_name = "MODE", ignore_case = true)]
    sandbox: Option<Mode>,
    #[command(flatten)]
    ports: ports::Arguments,
    /// The agent, or any other program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "AGENT")]
    command: Vec<OsString>,
}

pub async fn run(
    connector: &Connector,
    Arguments { no_ask, sandbox: mode, ports: port_flags, mut command }: Arguments,
) -> Result<ExitCode> {
    let config = config_here(&Config::load(&connector.location)?).into_owned();
    if connector.url.is_some() || config.auth.is_on() {
        restart_without_secrets()?;
    }
    let program = command.remove(0);
    let profile =
        config.profiles.for_program(&Path::new(&program).file_stem().unwrap_or_default().to_string_lossy());
    if profile.is_unknown() {
        warn_of_wrapped_agent(&config, &command);
    }
    let (mut destination, mut local) = find_gateway(connector, &config).await?;
    let (gateway_url, unattended) = (destination.url.clone(), no_ask.then(Id::random));
    let run = RunWatch(Id::random());
    // An agent that takes no headers gets the mark in its base URL, which stays plain where no person could be told.
    let is_marked = profile.launch.header_variable.is_some() || notify::is_attended();
    destination.watch = (is_marked && !no_ask).then_some(run);
    let watch = connector.watch(&destination, run);
    let situation = Situation::of(&config, &destination);
    let mut relay = mode.map(|mode| confine::relay(&config, &destination, mode, run));
    let is_confined = mode.is_some_and(|mode| mode != Mode::FullAccess);
    // A gateway looks at its disk only for the principal `local`.
    let is_local = local.is_some() && !config.auth.is_on();
    let roots = if is_confined || !is_local { own_roots() } else { Vec::new() };
    let rules = repository::rules_to_send(&config, &destination, is_local)?;
    let stated = repository::with_policy_roots(if is_local { Vec::new() } else { roots.clone() }, &config);
    let denies = match is_confined {
        true if is_local => config.file_denies(&Identity::local()),
        true => confine::denies_of(connector, &destination).await?,
        false => Vec::new(),
    };
    let own_relay = RunRelay::start(connector, &destination).await?;
    if let Some(own) = &own_relay {
        relay.iter_mut().for_each(|sandbox| own.put_behind(sandbox));
        destination.key = own.key_for_agent((profile, &command), &mut destination, is_confined).await?;
        // A sandbox cannot see this process, and is started through its entry in /proc.
        if !is_confined {
            close_memory()?;
        }
    }
    let port = is_confined.then(|| confine::move_inside(&mut destination));
    let mut plan = Plan::new(
        profile,
        command,
        (&destination, Situation { is_confined, may_log_in: !no_ask, ..situation }),
        unattended,
        &stated,
        rules.as_deref(),
    )
    .await?;
    plan.warnings.iter().for_each(|warning| eprintln!("toolgate: warning: {warning}"));
    if matches!(plan.billing, Billing::Gateway { .. }) {
        eprintln!("toolgate: note: {}.", plan.billing);
    }
    let Ports { exposed, of_host } = match port.zip(relay.as_ref()) {
        Some((port, relay)) => Ports::open(&port_flags, &config, relay, port).await?,
        None => Ports::default(),
    };
    let refused = relay.as_ref().map(|relay| Arc::clone(&relay.refused)).unwrap_or_default();
    let confine = |(port, relay)| {
        let denies = confine::placed(denies, &roots, profile)?;
        confine::sandbox(&config, profile, &program, (port, of_host), denies, &mut plan, relay)
    };
    let mut sandbox = port.zip(relay.as_mut()).map(confine).transpose()?;
    let own_upstreams = UpstreamServer::start(&config.fixed.data_dir, &mut plan)?;
    if let Some(relay) = &relay {
        log_sandbox_start(relay, &program).await?;
    }
    plan.unset.extend(config.fixed.signing_key_variable().map(str::to_owned));
    let mut agent =
        sandbox.as_ref().map_or_else(|| Command::new(&program), |sandbox| sandbox.command([&program]));
    plan.unset.iter().fold(&mut agent, Command::env_remove).args(&plan.arguments).envs(&plan.env);
    let notifier = Notifier::find(|path| sandbox.as_ref().is_none_or(|sandbox| !sandbox.may_write(path)));
    let name = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    let earlier_gaps = watch.gaps(Some("now")).await;
    let signals = catch_signals()?;
    let status = match agent.spawn() {
        Ok(mut agent) => {
            let inside = match sandbox.as_mut().zip(relay) {
                Some((sandbox, relay)) => Some(enter(sandbox, relay, exposed, &mut agent).await?),
                None => None,
            };
            let exited = CancellationToken::new();
            let waiting = wait(agent, sandbox.as_mut(), inside, signals).inspect(|_| exited.cancel());
            let restarting = OptionFuture::from(local.as_mut().map(|local| local.keep_running(&exited)));
            let notifying = (config.notifies && !no_ask && notifier.has_outlet())
                .then(|| exited.run_until_cancelled(notify_of_questions(&watch, &notifier, &name)));
            tokio::join!(waiting, restarting, OptionFuture::from(notifying)).0?
        }
        Err(error) => return Ok(report_spawn_error(&program, &error)),
    };
    drop(own_upstreams);
    if let Some(log) = local.as_ref().filter(|local| local.restarts > 0).map(LocalGateway::previous_log) {
        eprintln!("toolgate: warning: the gateway died and was restarted; its log is {}", log.display());
    }
    warn_if_unused(&program, has_made_request(profile, connector, &destination, local.as_ref()).await);
    warn_of_gaps(profile, &watch, earlier_gaps).await;
    let offers_resume = !no_ask && !profile.launch.resume.is_empty() && notify::has_terminal();
    let summary =
        OptionFuture::from((is_confined || offers_resume).then(|| watch.summary(&profile.name))).await;
    // If the gateway is gone, that has been said.
    let RunSummary { session, refusals } = summary.and_then(Result::ok).unwrap_or_default();
    confine::report_refusals(&config, profile, refusals, &refused);
    if let Some(session) = session.filter(|_| offers_resume) {
        let options =
            mode.iter().flat_map(|mode| ["--sandbox".to_owned(), mode.to_string()]).chain(port_flags.words());
        let advice = resume::advice(connector, options.collect(), (&program, &profile.launch), &session);
        advice.inspect(|advice| eprintln!("toolgate: {advice}"));
    }
    if let Some(run) = unattended.filter(|_| status.success())
        && report_halt(connector, &gateway_url, run).await?
    {
        return Ok(ExitCode::from(HALTED));
    }
    Ok(exit_code(status.code(), status.signal()))
}

/// The gateway that `--gateway` names, or else this machine's, which is started if it has to be.
async fn find_gateway(connector: &Connector, config: &Config) -> Result<(Destination, Option<LocalGateway>)> {
    let (destination, local) = match connector.destination().await? {
        Some(destination) => (destination, None),
        None => {
            let local = LocalGateway::new(&connector.location, config.fixed.data_dir.clone()).await?;
            (Destination::local(config, local.status.listen), Some(local))
        }
    };
    ensure!(
        destination.about.principal.is_some(),
        "the gateway at {} has to know who you are; {}",
        destination.url,
        destination.how_to_be_known()
    );
    let problem = local.as_ref().map_or(&destination.about.config_error, |local| &local.status.config_error);
    if let Some(problem) = problem {
        eprintln!("toolgate: warning: {}", not_in_force(problem));
    }
    Ok((destination, local))
}

/// Those of the repository that holds the current folder. If they cannot be told, the gateway guesses.
fn own_roots() -> Vec<String> {
    let text = |folder: Option<PathBuf>| real(&folder.unwrap_or_default()).to_string_lossy().into_owned();
    let (folder, home) = (text(std::env::current_dir().ok()), text(dirs::home_dir()));
    repository_roots(&folder, &home, &Budget::full()).unwrap_or_default()
}

fn warn_of_wrapped_agent(config: &Config, arguments: &[OsString]) {
    let is_agent = |word: &&OsString| !config.profiles.for_program(&word.to_string_lossy()).is_unknown();
    if let Some(agent) = arguments.iter().find(is_agent) {
        eprintln!(
            "toolgate: warning: the settings of {} are neither checked nor changed when another program starts it; put it straight after `--`",
            agent.display()
        );
    }
}

async fn log_sandbox_start(relay: &Relay, program: &OsStr) -> Result<()> {
    let note = Note {
        sandbox: relay.mode,
        program: Some(program.to_string_lossy().into_owned()),
        cwd: Some(std::env::current_dir()?.display().to_string()),
        host: None,
        allowed: None,
    };
    relay.note(&note).await.context("the sandbox is not started")
}

fn warn_if_unused(program: &OsStr, has_made_request: Result<bool>) {
    let program = program.display();
    match has_made_request {
        Ok(true) => {}
        Ok(false) => eprintln!(
            "toolgate: warning: {program} made no request through the gateway. If it used a model, no rule applied."
        ),
        Err(error) => {
            eprintln!("toolgate: warning: cannot tell whether {program} used the gateway: {error:#}")
        }
    }
}

/// Returns whether a turn of the run was halted.
async fn report_halt(connector: &Connector, gateway_url: &str, run: Id) -> Result<bool> {
    let report = connector.run_report(gateway_url, run).await;
    let Some(cause) = report.context("cannot tell whether the run was halted")?.halt else {
        return Ok(false);
    };
    eprintln!(
        "toolgate: a turn was halted (cause: {}), so the job may not be finished; `toolgate audit export` has the reason",
        shown(&cause)
    );
    Ok(true)
}
