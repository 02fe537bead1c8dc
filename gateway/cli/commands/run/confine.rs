//! What `toolgate run --sandbox` makes of the configuration and the agent's profile.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use http::{HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use url::Url;

use crate::agents::Profile;
use crate::cli::client::{Connector, Destination};
use crate::cli::launch::{PLACEHOLDER_KEY, Plan};
use crate::config::Config;
use crate::event::shown;
use crate::gate::{Refusal, RunWatch};
use crate::hooks::{Dialect, Handler, Hook};
use crate::policy::file_denies::FileDeny;
use crate::policy::path::Place;
use crate::policy::roots::Roots;
use crate::sandbox::paths::{expand_all, real};
use crate::sandbox::relay::{HIDDEN_HEADER, RELAY_HEADER, RefusedHosts, Relay};
use crate::sandbox::{self, Denies, Mode, Sandbox, SandboxSpec};
use crate::server::DataDir;
use crate::upstream::Client;

/// For a gateway elsewhere. Nothing else is on the sandbox's own loopback.
const USUAL_PORT: u16 = 8787;
/// They lead to what the sandbox cannot reach, where programs would fail slowly or obscurely.
const UNSET: [&str; 11] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "SSH_AUTH_SOCK",
    "GPG_AGENT_INFO",
    "DBUS_SESSION_BUS_ADDRESS",
    "DOCKER_HOST",
    "XDG_RUNTIME_DIR",
];
/// A header has only so much room. Past it the kernel still says no.
const MAX_STATED_BYTES: usize = 6000;

pub fn relay(config: &Config, gateway: &Destination, mode: Mode, run: RunWatch) -> Relay {
    let about = &gateway.about;
    let place = |url: &String| host_and_port(url);
    let urls = about.upstreams.values().map(|upstream| &upstream.url).chain([&gateway.url]);
    let own_ports = place(&gateway.url)
        .into_iter()
        .flat_map(|(host, _)| about.ports.map(|(port, _)| (host.clone(), port)));
    // With `--gateway`, this configuration's own gateway may run too.
    let (admin_port, data_dir) =
        (config.fixed.admin_listen.port(), DataDir::at(config.fixed.data_dir.clone()));
    Relay {
        client: Client::new(config.fixed.extra_roots.clone()),
        gateway: gateway.url.clone(),
        headers: run
            .0
            .as_str()
            .parse()
            .map(|id| (HeaderName::from_static(RunWatch::HEADER), id))
            .into_iter()
            .collect(),
        key: None,
        mode,
        hosts: config.sandbox.hosts.clone(),
        closed: urls.chain(&about.public_url).chain(&about.admin_url).filter_map(place).collect(),
        gateway_ports: own_ports.collect(),
        local_ports: Box::new(move || [data_dir.ports(), vec![admin_port]].concat()),
        refused: Arc::default(),
    }
}

fn host_and_port(url: &str) -> Option<(String, u16)> {
    Url::parse(url).ok().and_then(|url| Some((url.host_str()?.to_owned(), url.port_or_known_default()?)))
}

/// Points `gateway` at the relay, and returns its port.
pub fn move_inside(gateway: &mut Destination) -> u16 {
    let own = gateway.url.strip_prefix("http://127.0.0.1:").and_then(|port| port.parse().ok());
    let port = own.filter(|port| *port >= 1024).unwrap_or(USUAL_PORT);
    gateway.move_to(format!("http://127.0.0.1:{port}"));
    port
}

/// Only the gateway knows which rules hold for the principal of a key.
pub async fn denies_of(connector: &Connector, gateway: &Destination) -> Result<Vec<FileDeny>> {
    let told = match &gateway.about.file_denies {
        Some(denies) => Some(denies.clone()),
        None => connector.about(gateway).await?.file_denies,
    };
    told.with_context(|| {
        format!(
            "the gateway at {} does not tell which files its rules deny, so the sandbox cannot enforce them; check \
             your key, or upgrade the gateway",
            gateway.url
        )
    })
}

/// With the current folder as the project.
pub fn placed(rules: Vec<FileDeny>, known: &[String], profile: &Profile) -> Result<Denies> {
    let folder = std::env::current_dir().context("cannot tell the current folder")?;
    let home = dirs::home_dir().map(|home| home.to_string_lossy().into_owned());
    let mut place = Place::new(None, Some(&folder.to_string_lossy()), home.as_deref());
    // It is known here, wherever the project lies.
    place.home.clone_from(&place.local_home);
    let mut roots = Roots::default();
    known.iter().for_each(|root| roots.add_known(root, &place));
    let own = &profile.sandbox;
    let spared = expand_all(own.state.iter().chain(&own.login).chain(&own.copied), &folder);
    Ok(Denies { rules, place, roots, spared: spared.iter().map(|path| real(path)).collect() })
}

/// Also gives the plan its variables, and the relay its headers.
pub fn sandbox(
    config: &Config,
    profile: &Profile,
    program: &OsString,
    (port, host_ports): (u16, Vec<u16>),
    denies: Denies,
    plan: &mut Plan,
    relay: &mut Relay,
) -> Result<Sandbox> {
    let (folder, own) =
        (std::env::current_dir().context("cannot tell the current folder")?, &profile.sandbox);
    // The agent may know its folder by a link.
    let alias = std::env::var_os("PWD").filter(|alias| {
        Path::new(alias).is_absolute() && *alias != folder && real(Path::new(alias)) == folder
    });
    let words = [program].into_iter().chain(&plan.arguments).chain(plan.env.values()).chain(&alias);
    let mut sandbox = Sandbox::new(SandboxSpec {
        writes_folder: relay.mode == Mode::WorkspaceWrite,
        writable: [
            expand_all(&own.state, &folder),
            config.sandbox.writable.clone(),
            Vec::from_iter(plan.writable.clone()),
        ]
        .concat(),
        needed: words.map(PathBuf::from).filter(|path| path.is_absolute()).collect(),
        copied: expand_all(&own.copied, &folder),
        may_mount: own.mounts,
        port: Some(port),
        host_ports,
        denies,
        ..config.project_sandbox(&folder, Some(&profile.name))
    })?;
    sandbox.watch()?;
    sandbox.warnings().iter().for_each(|warning| eprintln!("toolgate: warning: {}", shown(warning)));
    if let Some(limitation) = sandbox::limitation().filter(|_| !own.mounts) {
        eprintln!("toolgate: warning: {limitation}");
    }
    warn_of_hooks_outside(config);
    let stated = sandbox
        .writable()
        .chain(
            alias.iter().filter(|_| relay.mode == Mode::WorkspaceWrite).map(|alias| (Path::new(alias), true)),
        )
        .map(|(path, is_writable)| (!is_writable, path))
        .collect::<BTreeSet<_>>();
    let paths = header_of(
        stated
            .into_iter()
            .map(|(is_exception, path)| format!("{}{}", if is_exception { "!" } else { "" }, encoded(path))),
    );
    // No setting shows toolgate's own files.
    let own_files = config.own_files(&folder);
    let is_own =
        |path: &PathBuf| own_files.hidden.iter().chain([&own_files.data_dir]).any(|own| real(own) == *path);
    let hidden = header_of(sandbox.hidden().filter(|path| !is_own(path)).map(|path| encoded(&path)));
    let mode = relay.mode.to_string();
    // Without its folder, no relative path of a program that names none could be told from one outside.
    let cwd = (profile.launch.programs.is_empty() || profile.launch.gives_directory.is_some())
        .then(|| ("x-toolgate-cwd", folder.to_string_lossy().into_owned()));
    let headers = [
        ("x-toolgate-sandbox", mode),
        ("x-toolgate-writable", paths),
        (HIDDEN_HEADER, hidden),
        (RELAY_HEADER, format!("127.0.0.1:{port}")),
    ];
    for (name, value) in headers.into_iter().chain(cwd) {
        relay.headers.extend(
            HeaderValue::from_bytes(value.as_bytes())
                .ok()
                .map(|value| (HeaderName::from_static(name), value)),
        );
    }
    plan.env.extend(own.env.iter().map(|(name, value)| (name.clone(), value.into())));
    plan.unset.extend(UNSET.map(str::to_owned));
    // Also without any listed host, since only so is it known which one a program has wanted.
    let proxy = [
        ("HTTPS_PROXY", format!("http://127.0.0.1:{port}")),
        ("NO_PROXY", "localhost,127.0.0.1,::1".to_owned()),
    ];
    plan.env.extend(
        proxy.iter().flat_map(|(name, value)| {
            [name.to_string(), name.to_lowercase()].map(|name| (name, value.into()))
        }),
    );
    relay.closed.extend(plan.upstreams.iter().filter_map(|own| host_and_port(&own.url)));
    // An agent may refuse to start without a key, and needs no real one.
    let of_run = plan.upstreams.iter().flat_map(|own| &own.login).flat_map(|login| login.secrets());
    let held: Vec<_> = config.held_secrets().chain(of_run).filter(|secret| secret.len() >= 8).collect();
    for (name, value) in std::env::vars_os() {
        if held.iter().any(|secret| value.to_string_lossy().contains(secret)) {
            plan.env.entry(name.to_string_lossy().into_owned()).or_insert_with(|| PLACEHOLDER_KEY.into());
        }
    }
    Ok(sandbox)
}

/// An agent would run them inside its sandbox, so their owner may not expect this.
fn warn_of_hooks_outside(config: &Config) {
    let is_outside =
        |hook: &&Arc<Hook>| hook.dialect != Dialect::Toolgate && !matches!(hook.handler, Handler::Http(_));
    let files: BTreeSet<_> = config.hooks.iter().filter(is_outside).map(|hook| &hook.origin.file).collect();
    for file in files {
        eprintln!(
            "toolgate: warning: the gateway runs the hooks of {} outside the sandbox. If one runs the project's tests or \
            tools, move it to a policy file, with sandbox = \"workspace-write\" and workspace = \"agent\".",
            file.display()
        );
    }
}

/// With as many of the items as it has room for.
fn header_of(items: impl Iterator<Item = String>) -> String {
    items.fold(String::new(), |list, item| {
        if list.len() + item.len() < MAX_STATED_BYTES { list + &item + "," } else { list }
    })
}

/// Once the agent has left the screen. `refusals` are those that its calls have met.
pub fn report_refusals(config: &Config, profile: &Profile, mut refusals: Vec<Refusal>, hosts: &RefusedHosts) {
    // An agent also tries hosts of its own, as for updates. Any other program may make no calls at all.
    if profile.is_unknown() {
        refusals.retain(|own| !matches!(own, Refusal::Host(_)));
        refusals.extend(hosts.all().into_iter().map(Refusal::Host));
    }
    for refusal in refusals {
        let ((what, subject, remedy), file) = (refusal.wording(), config.location.path.display());
        eprintln!(
            "toolgate: note: {}",
            shown(&format!("{what} {subject}. To allow that, add {remedy} under [sandbox] in {file}"))
        );
    }
}

fn encoded(path: &Path) -> String {
    const KEPT: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    percent_encode(path.as_os_str().as_encoded_bytes(), KEPT).to_string()
}
