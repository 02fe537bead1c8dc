//! Finding the configuration, and what it says of where the data is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::schema::Auth;
use super::schema::config_file::{DataSettings, Store};
use super::source::{Invalid, Source};
use crate::audit::spending::ReportSettings;
use crate::store::Address;
use crate::upstream::key::{KeySource, read_variable};

/// Where `toolgate.toml` is.
#[derive(Clone, Debug)]
pub struct Location {
    pub path: PathBuf,
    /// The user named the file, so it has to exist.
    pub is_named: bool,
}

/// Reads the files that the configuration names.
pub(super) struct FileReader<'a> {
    pub location: &'a Location,
    pub config: &'a Source,
    /// It is told of each file just before that is read.
    pub before_read: &'a mut dyn FnMut(&Path),
    /// The rules' examples are to be run.
    pub is_tested: bool,
    /// Other files stand in for the listed ones, so a rule that is named may be missing.
    pub is_partial: bool,
}

impl FileReader<'_> {
    /// `span` is where the configuration has the name.
    pub fn read(&mut self, name: &str, span: Range<usize>) -> Result<Source, Invalid> {
        let path = self.location.resolve(name);
        (self.before_read)(&path);
        Source::read(&path).map_err(|error| self.config.error(span, &error))
    }
}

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

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(super) fn resolve(&self, path: &str) -> PathBuf {
        let in_home = path.strip_prefix("~/").zip(dirs::home_dir()).map(|(rest, home)| home.join(rest));
        in_home.unwrap_or_else(|| self.folder().join(path))
    }

    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<(T, Source), Invalid> {
        let is_absent = !self.is_named
            && self.path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        let source =
            if is_absent { Source::new("", "") } else { Source::read(&self.path).map_err(Invalid)? };
        Ok((source.parse()?, source))
    }

    /// Needs nothing else to be valid, so that questions can be answered while a file is being mended.
    pub fn data_dir(&self) -> Result<PathBuf, Invalid> {
        self.data_dir_of(self.read::<DataSettings>()?.0.data_dir.as_deref())
    }

    /// It too needs nothing else to be valid. A table that cannot be read counts as one that turns it on.
    pub fn has_auth(&self) -> bool {
        #[derive(serde::Deserialize)]
        struct Settings {
            #[serde(default)]
            auth: Auth,
        }
        self.read::<Settings>().map_or(true, |(settings, _)| settings.auth.is_on())
    }

    /// `None` for SQLite. It too needs nothing else to be valid.
    pub fn store(&self) -> Result<Option<Address>, Invalid> {
        self.store_of(&self.read::<DataSettings>()?.0.store)
    }

    /// It too needs nothing else to be valid.
    pub fn report(&self) -> Result<ReportSettings, Invalid> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct File {
            report: ReportSettings,
        }
        Ok(self.read::<File>()?.0.report)
    }

    /// The line is not quoted, since it may hold a password.
    pub(super) fn store_of(&self, Store { url, url_env }: &Store) -> Result<Option<Address>, Invalid> {
        let fault = |what: String| Invalid(format!("{}, under [store]: {what}", self.path.display()));
        let url = match (url, url_env) {
            (Some(_), Some(_)) => return Err(fault("give only one of `url` and `url_env`".to_owned())),
            (_, Some(name)) => {
                Some(read_variable(name).map_err(|error| fault(format!("`url_env`: {error}")))?)
            }
            (url, None) => url.clone(),
        };
        url.map(|url| Address::parse(&url).map_err(|error| fault(format!("{error:#}")))).transpose()
    }

    /// `None` for the key in `data_dir`. It too needs nothing else to be valid.
    pub fn signing_key(&self) -> Result<Option<KeySource>, Invalid> {
        let own = self.read::<DataSettings>()?.0.audit;
        self.signing_key_of([&own.signing_key_env, &own.signing_key_file, &own.signing_key_command])
    }

    pub(super) fn signing_key_of(&self, given: [&Option<String>; 3]) -> Result<Option<KeySource>, Invalid> {
        if given.iter().all(|own| own.is_none()) {
            return Ok(None);
        }
        self.key_source(given).map(Some).ok_or_else(|| {
            Invalid(format!(
                "{}, under [audit]: give only one of `signing_key_env`, `signing_key_file` and `signing_key_command`",
                self.path.display()
            ))
        })
    }

    /// From the settings for a variable, a file and a command. `None` unless exactly one is given.
    pub(super) fn key_source(&self, given: [&Option<String>; 3]) -> Option<KeySource> {
        match given {
            [Some(variable), None, None] => Some(KeySource::Variable(variable.trim().to_owned())),
            [None, Some(path), None] => Some(KeySource::File(self.resolve(path))),
            [None, None, Some(script)] => Some(KeySource::Command(script.clone(), self.folder().to_owned())),
            _ => None,
        }
    }

    pub(super) fn data_dir_of(&self, given: Option<&str>) -> Result<PathBuf, Invalid> {
        let folder =
            given.map(|folder| self.resolve(folder)).or_else(|| Some(dirs::data_dir()?.join("toolgate")));
        folder.ok_or_else(|| Invalid("there is no home folder to keep data in; set `data_dir`".to_owned()))
    }
}

/// Of the user that toolgate runs as.
pub fn home() -> Option<String> {
    Some(dirs::home_dir()?.to_string_lossy().into_owned())
}
