//! `toolgate doctor`: whether everything is in place, and what to do where it is not.

mod agents;
mod checks;
mod clouds;
mod gaps;
mod managed;
mod report;
mod repository;
mod slack;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;

use crate::cli::client::{Connector, Destination};
use crate::cli::output::{Output, not_in_force};
use crate::config::{About, Config, Mode};
use crate::event::{Id, shown};
use crate::gate::RunWatch;
use crate::proxy::tls;
use crate::upstream::Client;
use agents::check_agents;
use checks::{check_hook, check_ports, check_sandbox, check_store, check_upstream};
use gaps::{check_gaps, gaps_in_store};
use managed::check_managed;
use report::{Finding, Report};
use repository::check_repository;
use slack::check_slack;

#[derive(clap::Args)]
pub struct Arguments {
    /// Fail unless managed settings pin each installed agent that can be pinned
    #[arg(long)]
    managed: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connector: &Connector, Arguments { managed, output }: Arguments) -> Result<ExitCode> {
    let mut report = Report::new(output);
    let config = match Config::load(&connector.location) {
        Ok(config) => config,
        Err(invalid) => {
            report.add("configuration", Err(invalid.into()));
            return Ok(ExitCode::FAILURE);
        }
    };
    if connector.url.is_some() {
        check_remote(connector, &config, managed, &mut report).await;
        return Ok(report.exit_code());
    }
    report.add("configuration", Ok(check_mode(config.mode, config.summary())));
    for warning in config.warnings(true) {
        report.add("policy", Ok(Finding::Warning(warning.trim_start_matches("warning: ").to_owned())));
    }
    check_repository(&config, !config.auth.is_on(), &mut report).await;
    report.add("store", check_store(&config).await);
    report.add("sandbox", Ok(check_sandbox(&config).await));
    let mut gateway = config.fixed.listen;
    report.add("ports", check_ports(&config, &mut gateway).await);
    let gateway = Destination::local(&config, gateway);
    for (name, files) in [("tls", &config.fixed.tls), ("admin_tls", &config.fixed.admin_tls)] {
        let check =
            |files| tls::acceptor(files).map(|_| Finding::Fine("the key is the certificate's".to_owned()));
        files.iter().for_each(|files| report.add(name, check(files)));
    }
    for (name, key) in
        config.upstreams.iter().filter_map(|(name, upstream)| Some((name, upstream.key.as_ref()?)))
    {
        let finding = key.check().await.map(|()| Finding::Fine("it can be fetched".to_owned()));
        report.add(&format!("key of {name}"), finding.map_err(anyhow::Error::msg));
    }
    check_slack(&config, &mut report).await;
    for hook in config.with_all_layers().hooks.iter() {
        report.add(&format!("hook `{}`", shown(&hook.handler.to_string())), check_hook(hook).await);
    }
    let native = config.hooks.iter().filter(|hook| hook.origin.is_native);
    for (file, agent) in
        native.map(|hook| (&hook.origin.file, hook.dialect.to_string())).collect::<BTreeSet<_>>()
    {
        let remedy = "that is harmless for a guard; for a hook that adds context or acts, list a copy that it does not load";
        let text =
            format!("{agent} loads this file itself, so for that agent each hook would run twice; {remedy}");
        report.add(&format!("hooks of {}", file.display()), Ok(Finding::Warning(text)));
    }
    let mut in_use = BTreeSet::new();
    let agents = check_agents(&config, &gateway, &mut in_use).await;
    let client = Client::new(config.fixed.extra_roots.clone());
    let upstreams: Vec<_> = config
        .upstreams
        .iter()
        .filter(|(name, upstream)| upstream.is_configured || in_use.contains(*name))
        .collect();
    for ((name, _), finding) in upstreams
        .iter()
        .zip(join_all(upstreams.iter().map(|(name, upstream)| check_upstream(&client, name, upstream))).await)
    {
        report.add(&format!("upstream {name}"), finding);
    }
    agents.into_iter().for_each(|(subject, finding)| report.add(&subject, finding));
    check_managed(&config, &gateway, managed, &mut report);
    check_gaps(gaps_in_store(&config).await, &mut report);
    Ok(report.exit_code())
}

async fn check_remote(connector: &Connector, config: &Config, managed: bool, report: &mut Report) {
    report.add("sandbox", Ok(check_sandbox(config).await));
    let gateway = match connector.destination().await {
        Ok(Some(gateway)) => gateway,
        failure => return report.add("gateway", failure.map(|_| Finding::Fine(String::new()))),
    };
    report.add(
        "gateway",
        Ok(Finding::Fine(shown(&format!("toolgate {} answers at {}", gateway.about.version, gateway.url)))),
    );
    check_managed(config, &gateway, managed, report);
    let Some(principal) = &gateway.about.principal else {
        return report.add(
            "identity",
            Err(anyhow::anyhow!("it has to know who you are; {}", gateway.how_to_be_known())),
        );
    };
    report.add("identity", Ok(Finding::Fine(format!("it knows you as {}", shown(principal)))));
    report.add("policy", check_remote_policy(&gateway.about));
    check_repository(config, false, report).await;
    check_agents(config, &gateway, &mut BTreeSet::new())
        .await
        .into_iter()
        .for_each(|(subject, finding)| report.add(&subject, finding));
    check_gaps(connector.watch(&gateway, RunWatch(Id::random())).gaps(None).await, report);
}

fn check_remote_policy(about: &About) -> Result<Finding> {
    if let Some(problem) = &about.config_error {
        bail!(not_in_force(problem));
    }
    let mode = about.mode.context("the gateway does not tell its state; upgrade it")?;
    Ok(check_mode(mode, format!("the gateway's files are in force. Mode: {mode}.")))
}

fn check_mode(mode: Mode, summary: String) -> Finding {
    match mode {
        Mode::Enforce => Finding::Fine(summary),
        Mode::Yolo => Finding::Warning(format!("{summary} Only approvers are asked.")),
        Mode::Observe => Finding::Warning(format!("{summary} The policy stops nothing.")),
    }
}
