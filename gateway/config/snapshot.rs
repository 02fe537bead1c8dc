//! The configuration and its policies as one immutable value, which a request keeps to its end.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;

use super::addresses;
use super::callers::Callers;
use super::compaction;
use super::identity::Identity;
use super::location::{FileReader, Location};
use super::policy::{self, Policies, Scoping};
use super::prices::Prices;
use super::repository::{FILE_NAME, Repositories, RepositoryCache, RepositoryPolicy};
use super::schema::policy_file::AnswerPlace;
use super::schema::{Auth, ConfigFile, Mode, Quota};
use super::settings::{Audit, Fixed, SandboxAccess, mebibytes};
use super::slack::{SlackAccess, SlackSettings};
use super::source::{Invalid, Source};
use super::upstreams::{self, Upstream};
use crate::agents::{Profile, Profiles};
use crate::audit::spending::ReportSettings;
use crate::event::Stamp;
use crate::hooks::Hooks;
use crate::policy::Layers;
use crate::policy::compaction::{CompactionSettings, CompactionTable};
use crate::policy::exception::Exception;
use crate::policy::file_denies::FileDeny;
use crate::policy::gateway_addresses::GatewayAddresses;
use crate::policy::loops::Loops;
use crate::policy::provenance::Sources;
use crate::policy::secrets::Secrets;
use crate::sandbox::paths::expand_all;
use crate::sandbox::{OwnFiles, SandboxSpec};
use crate::upstream::ProviderKey;

/// As it is loaded, it is that of a caller to whom nothing is scoped.
#[derive(Clone, Debug)]
pub struct Config {
    pub location: Location,
    pub fixed: Arc<Fixed>,
    pub public_url: Option<String>,
    pub admin_url: Option<String>,
    pub addresses: Arc<GatewayAddresses>,
    pub auth: Arc<Auth>,
    pub mode: Mode,
    pub policy: Layers,
    pub exceptions: Vec<Arc<Exception>>,
    pub hooks: Hooks,
    pub scoping: Arc<Scoping>,
    /// The policies of the repositories that the agent works in, once they have been added.
    pub repositories: Option<Arc<Repositories>>,
    pub repository_cache: Arc<RepositoryCache>,
    pub quotas: Arc<[Quota]>,
    pub queues_sessions: bool,
    pub sandbox: Arc<SandboxAccess>,
    pub profiles: Arc<Profiles>,
    pub upstreams: Arc<BTreeMap<String, Upstream>>,
    pub approval_timeout: Duration,
    pub slack: Option<Arc<SlackSettings>>,
    pub answer_place: Option<AnswerPlace>,
    /// `toolgate run` notifies its person of questions.
    pub notifies: bool,
    pub shutdown_timeout: Duration,
    pub loops: Arc<Loops>,
    pub(super) compaction: Option<Arc<CompactionTable>>,
    pub sources: Arc<Sources>,
    pub secrets: Arc<Secrets>,
    pub stamp: Stamp,
    pub audit: Audit,
    pub prices: Arc<Prices>,
    pub report: Arc<ReportSettings>,
    /// Log records carry whole events.
    pub exports_inputs: bool,
    pub max_request_bytes: usize,
    pub callers: Arc<Callers>,
}

impl Config {
    pub fn load(location: &Location) -> Result<Self, Invalid> {
        Self::load_reporting(location, &mut |_| {})
    }

    /// `before_read` is told of each file just before it is read.
    pub(super) fn load_reporting(
        location: &Location,
        before_read: &mut dyn FnMut(&Path),
    ) -> Result<Self, Invalid> {
        before_read(&location.path);
        let (file, source) = location.read()?;
        Self::build(
            file,
            FileReader { location, config: &source, before_read, is_tested: false, is_partial: false },
        )
    }

    pub(super) fn build(file: ConfigFile, mut reader: FileReader<'_>) -> Result<Self, Invalid> {
        let (location, source) = (reader.location, reader.config);
        let mut read = |name: &Spanned<String>| reader.read(name.get_ref(), name.span());
        let mut others: Vec<_> = file.profiles.iter().map(&mut read).collect::<Result<_, _>>()?;
        let profiles = Profiles::new(others.iter().map(read_profile).collect::<Result<_, _>>()?);
        let price_file = file.telemetry.prices.as_ref().map(read).transpose()?;
        let prices = price_file.as_ref().map(Source::parse).transpose()?;
        others.extend(price_file);
        let Policies { scoping, loops, sources, secrets, stamp } =
            policy::load(&file, profiles.guards(), &others, &mut reader)?;
        let slack = file.slack.as_ref().map(|table| SlackSettings::new(table.get_ref(), &file.auth, source));
        let fixed = Fixed::new(&file, location, source)?;
        let config = Self {
            location: location.clone(),
            addresses: addresses::configured(&file, &fixed).into(),
            callers: Callers::new(&file).into(),
            public_url: file.public_url.map(|url| url.0),
            admin_url: file.admin_url.map(|url| url.0),
            auth: file.auth.into(),
            mode: file.mode,
            policy: Layers(vec![(0, Arc::clone(&scoping.layers[0].policy))]),
            exceptions: scoping
                .exceptions
                .iter()
                .filter(|own| own.terms.is_for_everyone())
                .cloned()
                .collect(),
            hooks: scoping.layers[0].hooks.clone(),
            scoping: scoping.into(),
            repositories: None,
            repository_cache: Arc::default(),
            quotas: file.quotas.into(),
            queues_sessions: file.limits.queue_sessions,
            sandbox: SandboxAccess::new(file.sandbox, location).into(),
            profiles: profiles.into(),
            upstreams: upstreams::resolve(file.upstreams, location, source, &fixed.extra_roots)?.into(),
            fixed: fixed.into(),
            approval_timeout: file.approvals.timeout.map_or(Duration::from_mins(10), |time| time.0),
            slack: slack.transpose()?.map(Arc::new),
            answer_place: file.approvals.answer,
            notifies: file.approvals.notify.unwrap_or(true),
            shutdown_timeout: file.shutdown_timeout.map_or(Duration::from_secs(25), |time| time.0),
            loops: loops.into(),
            compaction: file.compaction.map(Arc::new),
            sources: sources.into(),
            secrets,
            stamp,
            audit: Audit::new(&file.audit),
            prices: prices.unwrap_or_default(),
            report: Arc::new(file.report.clone()),
            exports_inputs: file.telemetry.inputs,
            max_request_bytes: mebibytes(file.limits.request_mib, 64),
        };
        compaction::check_names(config.compaction.as_deref(), &config.upstreams, &config.profiles, source)?;
        Ok(config)
    }

    /// `None` if compaction is off for this agent's requests to this upstream.
    pub fn compaction_for(&self, upstream: &str, profile: &Profile) -> Option<CompactionSettings> {
        let of_upstream = self.upstreams.get(upstream).and_then(|own| own.compaction.as_ref());
        let tables = [profile.compaction.as_ref(), of_upstream, self.compaction.as_deref()];
        CompactionSettings::of(tables, upstream, &profile.name)
    }

    /// For a command that has to work while a file is being mended. No policy is known then.
    pub fn stamp_of(location: &Location) -> Stamp {
        Self::load(location).map_or_else(|_| Stamp::new("", Arc::default()), |config| config.stamp)
    }

    /// With the ports that its gateway really has.
    pub fn listening_on(self, ports: &[u16]) -> Self {
        Self { addresses: addresses::listening_on(&self.addresses, ports).into(), ..self }
    }

    /// The gateway's addresses for an agent that reaches it by this host and port, if they are not the same for it.
    pub fn addresses_by(&self, host: &str, port: Option<u16>) -> Option<Arc<GatewayAddresses>> {
        addresses::reached_by(&self.addresses, host, port).map(Arc::new)
    }

    /// With the files, the exceptions and the mode that are scoped to the caller.
    pub fn for_caller(&self, identity: &Identity) -> Cow<'_, Self> {
        let mut view = Cow::Borrowed(self);
        for (number, layer) in self.scoping.layers.iter().enumerate() {
            if layer.audience.has(identity) {
                let view = view.to_mut();
                view.policy.0.push((number, Arc::clone(&layer.policy)));
                view.hooks.append(&layer.hooks);
                if layer.has_secrets_pack {
                    view.secrets = Arc::clone(&self.scoping.secrets_with_pack);
                }
            }
        }
        for exception in self.scoping.exceptions.iter().filter(|own| !own.terms.is_for_everyone()) {
            if exception.terms.is_for(&identity.principal, &identity.groups) {
                view.to_mut().exceptions.push(Arc::clone(exception));
            }
        }
        let modes = self.scoping.modes.iter().filter(|(audience, _)| audience.has(identity));
        if let Some(strictest) = modes.map(|(_, mode)| *mode).min().filter(|mode| *mode != self.mode) {
            view.to_mut().mode = strictest;
        }
        view
    }

    /// With every layer, whoever it is for.
    pub fn with_all_layers(&self) -> Self {
        let layers = || self.scoping.layers.iter();
        Self {
            policy: Layers(layers().map(|layer| Arc::clone(&layer.policy)).enumerate().collect()),
            hooks: layers().flat_map(|layer| layer.hooks.iter()).cloned().collect(),
            ..self.clone()
        }
    }

    /// `writable` is what a sandbox lets be written, in place of what the pack would: paths that are
    /// percent-encoded and separated by commas, and after `!` the exceptions within them.
    pub fn add_pack(&mut self, name: &str, writable: &str) -> Result<(), Invalid> {
        let own = || OwnFiles { data_dir: self.fixed.data_dir.clone(), ..self.scoping.own.clone() };
        let (number, pack) = self.scoping.client_packs.get(name, writable, own)?;
        if pack.rules.iter().any(|rule| rule.with_secret) {
            self.secrets = Arc::clone(&self.scoping.secrets_with_pack);
        }
        if !self.policy.0.iter().any(|(_, own)| Arc::ptr_eq(own, &pack)) {
            self.policy.0.push((self.scoping.layers.len() + number, pack));
        }
        Ok(())
    }

    pub fn add_repositories(&mut self, repositories: Arc<Repositories>) {
        repositories.add_to(&mut self.policy);
        for own in &repositories.all {
            self.hooks.append(&own.hooks);
            self.exceptions.extend(own.exceptions.iter().cloned());
        }
        self.repositories = Some(repositories);
    }

    pub fn repositories(&self) -> &[RepositoryPolicy] {
        self.repositories.as_ref().map_or(&[], |own| &own.all)
    }

    /// Whether being in a group can change what holds for a caller's agents.
    pub fn depends_on_groups(&self) -> bool {
        let layers = self.scoping.layers.iter().map(|layer| &layer.audience.groups);
        let modes = self.scoping.modes.iter().map(|(audience, _)| &audience.groups);
        let quotas = self.quotas.iter().map(|quota| &quota.groups);
        let exceptions = self.scoping.exceptions.iter().map(|own| &own.terms.groups);
        layers.chain(modes).chain(quotas).chain(exceptions).any(|groups| !groups.is_empty())
    }

    /// Ready to print.
    pub fn warnings(&self, with_shadows: bool) -> Vec<String> {
        let layers = self.scoping.layers.iter();
        let of_files = layers
            .flat_map(|layer| layer.sources.warnings(&layer.policy, &self.scoping.exceptions, with_shadows));
        of_files
            .chain(self.missing_scripts().into_iter().map(|message| format!("warning: {message}")))
            .collect()
    }

    /// A message for each hook, of any layer, whose script is missing.
    pub fn missing_scripts(&self) -> Vec<String> {
        self.scoping.layers.iter().flat_map(|layer| layer.hooks.missing_scripts()).collect()
    }

    pub fn log_warnings(&self) {
        self.warnings(true)
            .iter()
            .for_each(|warning| tracing::warn!("{}", warning.trim_start_matches("warning: ")));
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
            self.scoping.layers.iter().map(|layer| layer.policy.rules.len()).sum::<usize>(),
            self.scoping.layers.iter().map(|layer| layer.hooks.iter().len()).sum::<usize>(),
            self.mode
        )
    }

    pub fn check_exposure(&self, listen: SocketAddr) -> Result<(), Invalid> {
        (listen.ip().is_loopback() || self.auth.is_on()).then_some(()).ok_or_else(|| {
            Invalid(format!(
                "`listen` is {listen}, which other machines can reach, and nothing would authenticate them; \
                 add `keys = true` under [auth], or use a loopback address"
            ))
        })
    }

    /// The denies that a sandbox enforces for the caller.
    pub fn file_denies(&self, identity: &Identity) -> Vec<FileDeny> {
        let own = self.for_caller(identity);
        // A stranger's deny could hide the settings that guard an agent.
        let is_untrusted =
            |layer| self.repositories().iter().any(|own| own.layer == layer && !own.is_trusted());
        let layers =
            Layers(own.policy.0.iter().filter(|(layer, _)| !is_untrusted(*layer)).cloned().collect());
        if own.mode == Mode::Observe { Vec::new() } else { FileDeny::all_in(&layers) }
    }

    /// For a sandbox in `project`.
    pub fn own_files(&self, project: &Path) -> OwnFiles {
        // A configuration that appears is in force at once.
        let folder = (!self.location.path.exists()).then(|| self.location.folder().join(""));
        OwnFiles {
            data_dir: self.fixed.data_dir.clone(),
            guarded: folder.into_iter().chain(self.scoping.guarded_in(project)).collect(),
            hidden: self.scoping.own.hidden.clone(),
        }
    }

    /// For whatever runs a project's code, be it a hook or an agent. Only `agent` keeps its login.
    pub fn project_sandbox(&self, project: &Path, agent: Option<&str>) -> SandboxSpec {
        let others = self.profiles.iter().filter(|other| Some(other.name.as_str()) != agent);
        let mut guarded = expand_all(self.profiles.iter().flat_map(|any| &any.sandbox.guarded), project);
        guarded.push(project.join(FILE_NAME));
        guarded.extend(self.repositories.iter().flat_map(|own| own.guarded()));
        SandboxSpec {
            folder: project.to_owned(),
            own: self.own_files(project),
            writable: self.sandbox.writable.clone(),
            readable: self.sandbox.readable.clone(),
            hidden: expand_all(others.flat_map(|other| &other.sandbox.login), project),
            guarded,
            guards_absent: true,
            ..SandboxSpec::default()
        }
    }

    /// For one request's view: adds an upstream, or gives one another address and key.
    pub fn set_upstream(&mut self, name: &str, url: &str, key: Option<Arc<ProviderKey>>) {
        let upstreams = Arc::make_mut(&mut self.upstreams);
        let upstream = upstreams.entry(name.to_owned()).or_insert_with(|| Upstream::at(url));
        (upstream.url, upstream.key) = (url.trim_end_matches('/').to_owned(), key);
    }

    /// The model that `model_names` gives for an upstream's name, or else that name.
    pub fn model_behind<'a>(&'a self, upstream: &str, name: &'a str) -> &'a str {
        self.upstreams.get(upstream).and_then(|own| own.model_names.model_of(name)).unwrap_or(name)
    }

    /// The gateway's own secrets, which no hook or log may get.
    pub fn held_secrets(&self) -> impl Iterator<Item = String> {
        let keys =
            self.upstreams.values().filter_map(|upstream| upstream.key.as_ref()).flat_map(|key| key.known());
        let signing_key = self.fixed.signing_key_variable().and_then(|name| std::env::var(name).ok());
        keys.chain(signing_key.map(|key| key.trim().to_owned()))
            .chain(self.fixed.store.iter().filter_map(|store| store.password()))
            .chain(self.fixed.slack.iter().flat_map(SlackAccess::secrets))
            .chain(self.auth.oidc.iter().filter_map(|oidc| oidc.console_secret()))
    }
}

fn read_profile(source: &Source) -> Result<Profile, Invalid> {
    source.parse::<Profile>()?.with_base(&source.text).map_err(|error| {
        let start = source.text.find("extends").unwrap_or_default();
        source.error(start..start + "extends".len(), &error.to_string())
    })
}
