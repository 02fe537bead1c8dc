//! Starting a gateway, serving, and stopping it.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::data_dir::{DataDir, Lock};
use super::ports::{Port, local_url, raise_open_file_limit};
use super::runtime::STACK_BYTES;
use super::{jobs, logging};
use crate::admin::{self, Admin};
use crate::approvals;
use crate::config::{Config, Live, Location};
use crate::event::{Kind, Start};
use crate::gate::Gate;
use crate::proxy::{Proxy, Workers, listen, listen_on, tls};
use crate::slack::Slack;
use crate::store::{Change, Checkpoint, Heartbeats, Store};
use crate::telemetry::Telemetry;

/// A gateway that was told to stop a moment ago may still be ending.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
const SHUTDOWN_STEP_TIMEOUT: Duration = Duration::from_secs(3);

/// How long a gateway runs.
#[derive(Clone, Copy)]
pub enum Lifetime {
    UntilSignal,
    /// It leaves the terminal, and also stops once no `toolgate run` is left.
    WhileLeased {
        /// The agents' port of the gateway that this one replaces.
        port: Option<u16>,
    },
}

pub async fn serve(location: &Location, lifetime: Lifetime) -> Result<()> {
    let (is_leased, port) = match lifetime {
        Lifetime::UntilSignal => (false, None),
        Lifetime::WhileLeased { port } => (true, port),
    };
    if is_leased {
        rustix::process::setsid()?;
    }
    logging::start();
    let live = Arc::new(Live::load(location)?);
    let settings = live.last().fixed.clone();
    live.last().check_exposure(settings.listen)?;
    let agents_tls = settings.tls.as_ref().map(tls::acceptor).transpose()?;
    let admin_tls = settings.admin_tls.as_ref().map(tls::acceptor).transpose()?;
    live.last().log_warnings();
    raise_open_file_limit();

    let data_dir = DataDir::create(settings.data_dir.clone())?;
    let _only_gateway = lock_data_dir(&data_dir).await?;
    let token = data_dir.token_or_new()?;
    let telemetry = Telemetry::new(Arc::clone(&live))?;
    let store = Arc::new(Store::open(
        data_dir.path(),
        settings.store.clone(),
        Some(telemetry.clone()),
        settings.signing_key.clone(),
    )?);
    record_start(&store, &live).await?;
    let workers = Workers::start(STACK_BYTES)?;
    let stop_signal = stop_signal()?;

    let address = SocketAddr::new(settings.listen.ip(), port.unwrap_or(settings.listen.port()));
    let agents = Port::bind(address, agents_tls, "listen").await?;
    let admins = Port::bind(settings.admin_listen, admin_tls, "admin_listen").await?;
    let ready = format!("toolgate is listening on {agents} (admin: {admins})");

    let admin_url = local_url(admins.address, admins.tls.is_some());
    let gate = Arc::new(Gate::new(Arc::clone(&store), telemetry, &settings, admin_url, token.clone()));
    gate.read_stops().await?;
    let ports = [agents.address.port(), admins.address.port()];
    let proxy = Arc::new(Proxy::new(Arc::clone(&live), Arc::clone(&gate), ports));
    let admin = Arc::new(Admin {
        live: Arc::clone(&live),
        gate: Arc::clone(&gate),
        store,
        token,
        tokens: Default::default(),
        listen: agents.address,
        admin_port: admins.address.port(),
    });
    let slack = Slack::start(&admin);
    let for_commands = serve_admin(admin, admins).await?;
    let ports = [&ports[..], &[for_commands.port()]].concat();
    live.set_ports(&ports).await;
    data_dir.publish_ports(&ports)?;
    data_dir.publish(Some(for_commands))?;
    let jobs = tokio::spawn(jobs::run(Arc::clone(&proxy)));
    logging::announce(&ready);

    let lease = is_leased.then(|| data_dir.lock_file(Lock::Lease)).transpose()?;
    let lease_to_take = lease.as_ref().map(File::try_clone).transpose()?;
    let stopping = gate.stopping().clone();
    let stop = async {
        tokio::select! {
            () = stop_signal => {}
            Ok(Some(_)) = tokio::task::spawn_blocking(|| lease_to_take.map(|lease| lease.lock())) => {}
        }
        tracing::info!("stopping");
        stopping.cancel();
        live.last().shutdown_timeout
    };
    let handle = move |request| Arc::clone(&proxy).handle(request);
    listen_on(&workers, agents.listener, agents.tls, handle, stop).await?;

    shut_down(&gate, jobs, slack, &live.last()).await;
    // The next `toolgate run` waits for the lease, and must then find the ports free.
    std::mem::forget(lease);
    data_dir.publish(None)
}

async fn lock_data_dir(data_dir: &DataDir) -> Result<File> {
    let lock = data_dir.lock(Lock::Gateway, LOCK_TIMEOUT).await?.with_context(|| {
        format!("a gateway is running on {data_dir} already; stop it, or set another `data_dir`")
    })?;
    data_dir.publish(None)?;
    Ok(lock)
}

async fn record_start(store: &Store, live: &Live) -> Result<()> {
    let config = live.last();
    let path = config.location.path.to_string_lossy().into();
    let mut start = config.stamp.event(Start { version: env!("CARGO_PKG_VERSION"), config: path });
    start.header.mode = Some(config.mode.to_string());
    store
        .commit(vec![start.into(), Change::Checkpoint(Checkpoint::default())])
        .await
        .with_context(|| format!("cannot write to {store}"))?;
    store.replicas().beat(&mut Heartbeats::default(), &admin::own_report(live)).await?;
    Ok(approvals::cancel_orphans(store, &config.stamp).await?)
}

/// Catches the signals from now on, and not only once the future is polled.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Returns the address for the commands on this machine.
async fn serve_admin(admin: Arc<Admin>, port: Port) -> Result<SocketAddr> {
    let router = admin::router(admin);
    // It stays up while replies finish, so that their questions can still be answered.
    let spawn = |Port { listener, tls, address }| {
        let router = router.clone();
        let handle = move |request| admin::handle(router.clone(), request);
        tokio::spawn(listen(listener, tls, handle, std::future::pending()));
        address
    };
    if port.tls.is_none() {
        return Ok(spawn(port));
    }
    // A certificate is seldom good for a loopback address, so the commands get a port of their own.
    let plain = Port::bind((Ipv4Addr::LOCALHOST, 0).into(), None, "admin_listen").await?;
    spawn(port);
    Ok(spawn(plain))
}

/// Writes the last records. A store that does not answer delays each step by a bounded time.
async fn shut_down(gate: &Gate, jobs: JoinHandle<()>, slack: Option<Slack>, config: &Config) {
    if timeout(SHUTDOWN_STEP_TIMEOUT, gate.drain()).await.is_err() {
        tracing::warn!("stopping before every record is written");
    }
    jobs.abort();
    if let Some(slack) = slack {
        drop(timeout(SHUTDOWN_STEP_TIMEOUT, slack.stop()).await);
    }
    drop(timeout(SHUTDOWN_STEP_TIMEOUT, gate.telemetry.catch_up(&gate.store)).await);
    let leaving = async {
        gate.store.replicas().leave().await.and(approvals::cancel_orphans(&gate.store, &config.stamp).await)
    };
    drop(timeout(SHUTDOWN_STEP_TIMEOUT, leaving).await);
    let last = vec![
        config.stamp.event(Kind::Stop).into(),
        Change::Checkpoint(Checkpoint { is_final: true, pruned: None }),
    ];
    if timeout(SHUTDOWN_STEP_TIMEOUT, gate.note(last)).await.is_err() {
        tracing::warn!("stopping without a final checkpoint");
    }
    gate.telemetry.flush().await;
}
