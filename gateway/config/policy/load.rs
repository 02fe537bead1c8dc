//! From the configuration's `policies`, `modes` and `[loops]` to all that calls are judged by.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;

use super::client_packs::ClientPacks;
use super::digest::digest;
use super::exceptions::{AlwaysAllow, RuleIds};
use super::files;
use super::layers::{self, Layer};
use super::packs::{self, BASELINE, is_pack};
use super::toml_exception;
use super::toml_file;
use super::variables::ANY_PROJECT;
use crate::agents::Guards;
use crate::config::declarations::{ListedFile, ReadOptions};
use crate::config::identity::Audience;
use crate::config::location::FileReader;
use crate::config::schema::config_file::{self, ScopedMode};
use crate::config::schema::{ConfigFile, Listed, Mode};
use crate::config::source::{Invalid, Source};
use crate::event::Stamp;
use crate::policy::exception::{Exception, Lifts};
use crate::policy::loops::Loops;
use crate::policy::provenance::Sources;
use crate::policy::secrets::Secrets;
use crate::sandbox::OwnFiles;

const MAX_LOOP_WINDOW: usize = 1000;

pub struct Policies {
    pub scoping: Scoping,
    pub loops: Loops,
    pub sources: Sources,
    pub secrets: Arc<Secrets>,
    pub stamp: Stamp,
}

/// All that depends on who calls.
#[derive(Debug)]
pub struct Scoping {
    pub layers: Vec<Layer>,
    /// Whoever they are for.
    pub exceptions: Vec<Arc<Exception>>,
    pub always_allow: AlwaysAllow,
    pub(in crate::config) modes: Vec<(Audience, Mode)>,
    pub(in crate::config) own: OwnFiles,
    pub(in crate::config) client_packs: ClientPacks,
    /// For a caller who has the baseline, where not everyone does.
    pub(in crate::config) secrets_with_pack: Arc<Secrets>,
}

impl Scoping {
    /// The gateway's own files, for an agent in `project`, where some hooks have their scripts.
    pub(in crate::config) fn guarded_in(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        self.own.guarded.iter().map(|path| match path.strip_prefix(ANY_PROJECT) {
            Ok(rest) => project.join(rest),
            Err(_) => path.clone(),
        })
    }
}

/// `others` are the further files that the configuration names, which count for its digest.
pub fn load(
    file: &ConfigFile,
    agents: Guards,
    others: &[Source],
    reader: &mut FileReader<'_>,
) -> Result<Policies, Invalid> {
    let config = reader.config;
    let data_dir = reader.location.data_dir_of(file.data_dir.as_deref())?;
    let listed = read_listed(file, reader)?;
    let mut options = ReadOptions {
        strict_hooks: file.strict_hooks,
        own: own_files(file, &listed, data_dir, reader),
        agents,
    };
    let scripts = files::hook_scripts(&listed, &options)?;
    options.own.guarded.extend(scripts);
    options.own.guarded.sort();
    options.own.guarded.dedup();

    let mut shared = files::read(listed.iter().filter(|own| !own.listing.is_scoped()), &options)?;
    let mut loops = file.loops.as_ref().map_or(Ok(Loops::default()), |loops| read_loops(loops, config))?;
    loops.exempt.append(&mut shared.loop_exemptions);
    let sources = std::mem::take(&mut shared.sources);
    let secrets = Arc::new(shared.take_secrets(layers::handling_of_secrets(&file.overrides, config)?));
    let all_files = listed.iter().flat_map(ListedFile::sources).map(|own| &**own).chain(others);
    let stamp = Stamp::new(&digest(config, all_files), Arc::clone(&secrets));

    let mut declared = std::mem::take(&mut shared.exceptions);
    if !file.exceptions.is_empty() {
        let (source, folder) = (Arc::new(Source::new(config.name(), &config.text)), reader.location.folder());
        for entry in &file.exceptions {
            declared.push(toml_exception::read(entry, &source, folder, &mut shared.warnings)?);
        }
    }

    let scoped = listed.iter().filter(|own| own.listing.is_scoped());
    let layers = layers::build(shared, scoped, &options, &file.overrides, config)?;
    let ids = RuleIds::of(&layers, reader.is_partial);
    let scoping = Scoping {
        exceptions: ids.accept(declared, Lifts::AnyEffect { layers: layers.len() })?,
        always_allow: ids.always_allow(&file.always_allow, config)?,
        modes: file.modes.iter().map(|entry| read_mode(entry, config)).collect::<Result<_, _>>()?,
        own: options.own,
        secrets_with_pack: if secrets.has_pack { Arc::clone(&secrets) } else { secrets.with_pack().into() },
        client_packs: ClientPacks::new(layers[0].policy.fallbacks.unreadable),
        layers,
    };
    Ok(Policies { scoping, loops, sources, secrets, stamp })
}

fn read_listed(file: &ConfigFile, reader: &mut FileReader<'_>) -> Result<Vec<ListedFile>, Invalid> {
    let baseline = [Spanned::new(0..0, Listed::named(BASELINE))];
    let mut files = Vec::new();
    for entry in file.policies.as_deref().unwrap_or(&baseline) {
        let (span, listing) = (entry.span(), entry.get_ref().0.clone());
        let own = if is_pack(&listing.file) {
            packs::listed(listing, span, reader.config, reader.is_tested)?
        } else {
            let source = reader.read(&listing.file, span.clone())?.into();
            ListedFile {
                source,
                parts: Vec::new(),
                is_deferred: false,
                path: reader.location.resolve(&listing.file),
                listing,
                span,
            }
        };
        if own.listing.is_scoped() && own.listing.audience().is_empty() {
            return Err(reader.config.error_with(
                own.span,
                "the file is for nobody",
                "name a group or a principal",
            ));
        }
        files.push(own);
    }
    Ok(files)
}

fn own_files(
    file: &ConfigFile,
    listed: &[ListedFile],
    data_dir: PathBuf,
    reader: &FileReader<'_>,
) -> OwnFiles {
    let location = reader.location;
    let policies = listed.iter().filter(|own| !is_pack(&own.listing.file)).map(|own| own.path.clone());
    let others = file.profiles.iter().chain(&file.telemetry.prices).chain(&file.extra_ca);
    let others = others.map(|name| location.resolve(name.get_ref()));
    let provider_keys = file.upstreams.values().filter_map(|entry| entry.key_file.as_ref());
    let slack = file.slack.iter().map(Spanned::get_ref);
    let slack_tokens = slack.flat_map(|table| table.bot_token_file.iter().chain(&table.app_token_file));
    let tls_keys = file.tls.iter().chain(&file.admin_tls).map(|tls| &tls.key);
    OwnFiles {
        data_dir,
        guarded: policies.chain(others).chain([location.path.clone()]).collect(),
        hidden: provider_keys
            .chain(slack_tokens)
            .chain(tls_keys)
            .chain(&file.audit.signing_key_file)
            .map(|path| location.resolve(path))
            .collect(),
    }
}

fn read_mode(entry: &Spanned<ScopedMode>, config: &Source) -> Result<(Audience, Mode), Invalid> {
    let ScopedMode { mode, groups, principals } = entry.get_ref();
    let audience = Audience { groups: groups.clone(), principals: principals.clone() };
    if audience.is_empty() {
        return Err(config.error_with(
            entry.span(),
            "the mode is for nobody",
            "add `groups` or `principals`",
        ));
    }
    Ok((audience, *mode))
}

fn read_loops(loops: &Spanned<config_file::Loops>, source: &Source) -> Result<Loops, Invalid> {
    let (given, usual) = (loops.get_ref(), Loops::default());
    let (window, threshold) = (
        given.window.map_or(usual.window, NonZeroUsize::get),
        given.threshold.map_or(usual.threshold, NonZeroUsize::get),
    );
    if threshold >= window || window > MAX_LOOP_WINDOW {
        let remedy = format!("make `window` larger than `threshold`, and at most {MAX_LOOP_WINDOW}");
        return Err(source.error_with(
            loops.span(),
            &format!("cannot look for more than {threshold} repeats in {window} steps"),
            &remedy,
        ));
    }
    Ok(Loops {
        window,
        threshold,
        nudges: given.nudges.unwrap_or(usual.nudges),
        exempt: toml_file::patterns(&given.exempt, source)?,
    })
}
