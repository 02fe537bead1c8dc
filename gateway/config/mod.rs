//! The configuration and the policies that it lists, as one immutable snapshot.

mod callers;
mod live;
mod policy_file;
mod source;
mod upstreams;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::agents::Profiles;
use crate::hooks::Hooks;
use crate::policy::Policy;
use crate::policy::loops::LoopLimits;
use policy_file::{Override, PACKS, Policies};
use source::{Source, Time, suggest};

pub use callers::Callers;
pub use live::{Live, Reload};
pub use source::Invalid;
pub use upstreams::Upstream;

#[derive(Debug)]
pub struct Config {
    pub location: Location,
    pub fixed: Fixed,
    pub mode: Mode,
    pub policy: Policy,
    pub hooks: Hooks,
    pub profiles: Profiles,
    pub upstreams: BTreeMap<String, Upstream>,
    pub approval_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub loops: LoopLimits,
    pub max_request_bytes: usize,
    pub callers: Callers,
}

/// The settings that hold from a gateway's start to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub data_dir: PathBuf,
    pub extra_roots: Vec<CertificateDer<'static>>,
    pub max_running_hooks: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Yolo,
    Observe,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// Where `toolgate.toml` is.
#[derive(Clone, Debug)]
pub struct Location {
    pub path: PathBuf,
    /// The user named the file, so it has to exist.
    pub is_named: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    listen: Option<Address>,
    admin_listen: Option<Address>,
    data_dir: Option<String>,
    mode: Mode,
    policies: Option<Vec<Spanned<String>>>,
    profiles: Vec<Spanned<String>>,
    extra_ca: Option<Spanned<String>>,
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<String>,
    shutdown_timeout: Option<Time>,
    upstreams: BTreeMap<Spanned<String>, upstreams::Entry>,
    overrides: BTreeMap<Spanned<String>, Override>,
    approvals: Approvals,
    loops: Option<Spanned<Loops>>,
    limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Approvals {
    timeout: Option<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Loops {
    window: Option<NonZeroUsize>,
    threshold: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Limits {
    request_mib: Option<NonZeroU16>,
    running_hooks: Option<NonZeroU16>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Address(SocketAddr);

impl Location {
    /// Never the current folder, where a cloned repository could supply a file.
    pub fn find(named: Option<PathBuf>) -> Result<Self, Invalid> {
        let is_named = named.is_some();
        let path = named.or_else(|| Some(dirs::config_dir()?.join("toolgate/toolgate.toml")));
        let path = path.ok_or_else(|| {
            Invalid("there is no home folder to find the configuration in; name it with --config".to_owned())
        })?;
        let path = std::path::absolute(&path)
            .map_err(|error| Invalid(format!("cannot find {}: {error}", path.display())))?;
        Ok(Self { path, is_named })
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn resolve(&self, path: &str) -> PathBuf {
        let in_home = path.strip_prefix("~/").zip(dirs::home_dir()).map(|(rest, home)| home.join(rest));
        in_home.unwrap_or_else(|| self.folder().join(path))
    }

    fn read(&self) -> Result<(File, Source), Invalid> {
        let is_absent = !self.is_named
            && self.path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        let source =
            if is_absent { Source::new("", "") } else { Source::read(&self.path).map_err(Invalid)? };
        Ok((source.parse()?, source))
    }

    /// Needs no valid policy, so that questions can be answered while one is being mended.
    pub fn data_dir(&self) -> Result<PathBuf, Invalid> {
        self.data_dir_of(&self.read()?.0)
    }

    fn data_dir_of(&self, file: &File) -> Result<PathBuf, Invalid> {
        let folder = file
            .data_dir
            .as_ref()
            .map(|folder| self.resolve(folder))
            .or_else(|| Some(dirs::data_dir()?.join("toolgate")));
        folder.ok_or_else(|| Invalid("there is no home folder to keep data in; set `data_dir`".to_owned()))
    }
}

impl Config {
    pub fn load(location: &Location) -> Result<Self, Invalid> {
        Self::load_noting(location, &mut |_| {})
    }

    /// For a person who wants to know what is in force.
    pub fn summary(&self) -> String {
        let path = self.location.path.display();
        let source = if self.location.path.exists() {
            format!("{path} is valid")
        } else {
            format!("There is no {path}, so the defaults hold")
        };
        format!(
            "{source}. Rules: {}. Hooks: {}. Mode: {}.",
            self.policy.rules.len(),
            self.hooks.0.len(),
            self.mode
        )
    }

    /// `note` is told of each file just before it is read.
    fn load_noting(location: &Location, note: &mut dyn FnMut(&Path)) -> Result<Self, Invalid> {
        note(&location.path);
        let (file, source) = location.read()?;
        let mut read_listed = |name: &Spanned<String>| {
            let path = location.resolve(name.get_ref());
            note(&path);
            Ok((Source::read(&path).map_err(|error| source.error(name.span(), &error))?, path))
        };
        let mut policies = Policies::default();
        for name in file.policies.as_deref().unwrap_or(&[Spanned::new(0..0, PACKS[0].0.to_owned())]) {
            let (policy, path) =
                match PACKS.iter().find(|(pack, _)| pack.eq_ignore_ascii_case(name.get_ref())) {
                    Some((pack, text)) => (Source::new(pack, text), location.path.clone()),
                    None if name.get_ref().starts_with("builtin:") => {
                        let remedy = suggest(name.get_ref(), PACKS.map(|(pack, _)| pack)).unwrap_or_default();
                        return Err(source.error_with(
                            name.span(),
                            &format!("there is no pack `{name}`"),
                            &remedy,
                        ));
                    }
                    None => read_listed(name)?,
                };
            policies.add(&policy, path.parent().unwrap_or(&path))?;
        }
        let (policy, hooks) = policies.finish(&file.overrides, &source)?;
        let profiles =
            file.profiles.iter().map(|name| read_listed(name)?.0.parse()).collect::<Result<_, Invalid>>()?;
        let local = |address: &Option<Address>, port: u16| {
            address.as_ref().map_or((Ipv4Addr::LOCALHOST, port).into(), |address| address.0)
        };
        let fixed = Fixed {
            listen: local(&file.listen, 8787),
            admin_listen: local(&file.admin_listen, 8788),
            data_dir: location.data_dir_of(&file)?,
            extra_roots: file
                .extra_ca
                .as_ref()
                .map(|name| {
                    read_roots(&location.resolve(name.get_ref()))
                        .map_err(|error| source.error(name.span(), &error))
                })
                .transpose()?
                .unwrap_or_default(),
            max_running_hooks: file.limits.running_hooks.map_or(64, NonZeroU16::get).into(),
        };
        Ok(Self {
            location: location.clone(),
            fixed,
            mode: file.mode,
            policy,
            hooks,
            profiles: Profiles::new(profiles),
            upstreams: upstreams::resolve(file.upstreams, &source)?,
            approval_timeout: file.approvals.timeout.map_or(Duration::from_mins(10), |time| time.0),
            shutdown_timeout: file.shutdown_timeout.map_or(Duration::from_secs(25), |time| time.0),
            loops: file.loops.map_or(Ok(LoopLimits::default()), |loops| loop_limits(&loops, &source))?,
            max_request_bytes: usize::from(file.limits.request_mib.map_or(64, NonZeroU16::get)) << 20,
            callers: Callers { hosts: file.allowed_hosts, origins: file.allowed_origins },
        })
    }
}

fn loop_limits(loops: &Spanned<Loops>, source: &Source) -> Result<LoopLimits, Invalid> {
    const MAX_WINDOW: usize = 1000;
    let (given, usual) = (loops.get_ref(), LoopLimits::default());
    let (window, threshold) = (
        given.window.map_or(usual.window, NonZeroUsize::get),
        given.threshold.map_or(usual.threshold, NonZeroUsize::get),
    );
    if threshold >= window || window > MAX_WINDOW {
        let remedy = format!("make `window` larger than `threshold`, and at most {MAX_WINDOW}");
        return Err(source.error_with(
            loops.span(),
            &format!("cannot look for more than {threshold} repeats in {window} steps"),
            &remedy,
        ));
    }
    Ok(LoopLimits { window, threshold })
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(roots) if roots.is_empty() => {
            Err(format!("{} holds no certificate in PEM format", path.display()))
        }
        roots => roots.map_err(|error| format!("cannot read {}: {error}", path.display())),
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = text.trim().to_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse();
        address.map(Self).map_err(|_| r#"an address is an IP address and a port, such as "127.0.0.1:8787""#)
    }
}
