//! The checks of what a gateway on this machine needs.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, Method};
use tokio::process::Command;

use super::report::Finding;
use crate::cli::client::{AdminClient, ensure_same_configuration};
use crate::config::{Config, Upstream};
use crate::hooks::{Handler, Hook};
use crate::policy::action::Target;
use crate::sandbox::{self, Sandbox, SandboxSpec};
use crate::server::{DataDir, bind};
use crate::store::Store;
use crate::upstream::{self, Client};

const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn check_store(config: &Config) -> Result<Finding> {
    let data_dir = DataDir::create(config.fixed.data_dir.clone())?;
    let store =
        Store::open(data_dir.path(), config.fixed.store.clone(), None, config.fixed.signing_key.clone())?;
    store.commit(Vec::new()).await?;
    store.questions().open().await?;
    if let Some(address) = &config.fixed.store {
        return Ok(Finding::Fine(format!("{address:?} can be read and written")));
    }
    let path = data_dir.path().join(Store::FILE);
    ensure!(
        path.metadata()?.permissions().mode() & 0o077 == 0,
        "other users can read {}; run `chmod 600` on it",
        path.display()
    );
    Ok(Finding::Fine(format!("{} can be read and written", path.display())))
}

/// Sets `gateway` to the address of a gateway that is running.
pub async fn check_ports(config: &Config, gateway: &mut SocketAddr) -> Result<Finding> {
    let Some(remote) = AdminClient::find(&DataDir::at(config.fixed.data_dir.clone())) else {
        config.check_exposure(config.fixed.listen)?;
        drop((
            bind(config.fixed.listen, "listen").await?,
            bind(config.fixed.admin_listen, "admin_listen").await?,
        ));
        return Ok(Finding::Fine(format!(
            "{gateway} and {} are free; no gateway is running",
            config.fixed.admin_listen
        )));
    };
    let status = remote.status().await?;
    *gateway = status.listen;
    ensure_same_configuration(&status, &config.location)?;
    ensure!(
        status.counts.failed_audit_writes == 0,
        "the gateway on {gateway} has failed to write {} audit records; see its log",
        status.counts.failed_audit_writes
    );
    Ok(Finding::Fine(format!("toolgate {} is running on {gateway}", status.version)))
}

/// The hook is not run, since it may do anything.
pub async fn check_hook(hook: &Hook) -> Result<Finding> {
    let folder = &hook.origin.folder;
    let run = async |shell: &str, arguments: &[&str]| {
        Command::new(shell)
            .args(arguments)
            .current_dir(folder)
            .output()
            .await
            .with_context(|| format!("cannot run {shell}"))
    };
    match &hook.handler {
        Handler::Http(_) => return Ok(Finding::Fine("its address is valid".to_owned())),
        Handler::Script { shell, text } => {
            let parsed = run(shell, &["-n", "-c", text]).await?;
            ensure!(
                parsed.status.success(),
                "{shell} cannot read it: {}",
                String::from_utf8_lossy(&parsed.stderr).trim()
            );
        }
        Handler::Program(_) => {}
    }
    if hook.origin.follows_agent && hook.scripts(folder) != hook.scripts("/".as_ref()) {
        return Ok(Finding::Fine("its script is looked for in the agent's project".to_owned()));
    }
    if let Some(script) = hook.missing_script(folder) {
        bail!("{script} is missing");
    }
    let actions = hook.actions(folder);
    let mut commands = actions.iter().filter(|action| matches!(action.target, Target::Execute(_)));
    let program = commands.find_map(|action| action.command()?.words.first());
    // A control character marks a part that is known only when the hook runs.
    let Some(program) = program.filter(|program| !program.contains(char::is_control)) else {
        return Ok(Finding::Fine("the shell can read it".to_owned()));
    };
    let found = run(
        hook.dialect.shell(),
        &[
            "-c",
            r#"case $1 in */*) test -f "$1" && test -x "$1" ;; *) command -v "$1" ;; esac"#,
            "sh",
            program,
        ],
    )
    .await?;
    ensure!(found.status.success(), "{program} is missing or not executable, seen from {}", folder.display());
    Ok(Finding::Fine(format!("{program} is there")))
}

/// Any answer will do. No key is sent.
pub async fn check_upstream(client: &Client, name: &str, upstream: &Upstream) -> Result<Finding> {
    let target = upstream::Target {
        name: name.to_owned(),
        uri: format!("{}/", upstream.url).parse()?,
        timeout: upstream.timeout,
    };
    match tokio::time::timeout(
        UPSTREAM_TIMEOUT,
        client.send(&target, Method::HEAD, HeaderMap::new(), upstream::whole("")),
    )
    .await
    {
        Ok(Ok(_)) => Ok(Finding::Fine(format!("{} answers", upstream.url))),
        Ok(Err(error)) if upstream.is_configured => {
            bail!("{error}; check its `url`, HTTPS_PROXY and `extra_ca`")
        }
        Err(_) if upstream.is_configured => {
            bail!("{} is silent; check the address and HTTPS_PROXY", upstream.url)
        }
        _ => Ok(Finding::Warning(format!(
            "{} cannot be reached, which matters if an agent uses it",
            upstream.url
        ))),
    }
}

pub async fn check_sandbox(config: &Config) -> Finding {
    let lacking = |error| Finding::Warning(format!("`run --sandbox` would refuse: {error:#}"));
    let working = |text| {
        sandbox::limitation()
            .map_or(Finding::Fine(text), |limitation| Finding::Warning(limitation.to_owned()))
    };
    try_sandbox(config).await.map_or_else(lacking, working)
}

/// Runs a program that does nothing in a sandbox, and says what that has.
async fn try_sandbox(config: &Config) -> Result<String> {
    let sandbox = Sandbox::new(SandboxSpec {
        folder: "/".into(),
        own: config.own_files(Path::new("/")),
        ..SandboxSpec::default()
    })?;
    let done = sandbox.command(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output().await?;
    ensure!(done.status.success(), "{}\n{}", String::from_utf8_lossy(&done.stderr).trim(), Sandbox::remedy());
    Ok(sandbox::describe())
}
