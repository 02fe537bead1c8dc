//! git: the remotes that a command uses, and the ways in which a remote comes to lead elsewhere.

use super::reader::{Reader, joined};
use crate::policy::programs::{Meaning, Operands};
use crate::policy::shell::Limited;
use crate::policy::shell::files::last_name;
use crate::policy::traffic::{Destination, Kind, Purpose, RemoteChange, repository_url};
use crate::policy::word::{self, COMPUTED};

/// Of those that `GIT_CONFIG_KEY_n` gives.
const MAX_NUMBERED_SETTINGS: usize = 32;
const ANY_CHANGE: RemoteChange = RemoteChange { name: None, to: None };

impl Reader<'_, '_> {
    /// Up to `count` of the operands are remotes.
    pub(super) fn read_remotes(&mut self, count: usize) -> Limited {
        let mut remotes: Vec<_> = self.texts().take(count).chain(self.values(Meaning::Repository)).collect();
        // What seemed to be the first may have been an unknown option's value.
        let later = self.leading().skip(1).filter(|own| own.contains("://") || own.starts_with("git@"));
        remotes.extend(later);
        if remotes.is_empty() {
            // The branch that it follows is the one that it has code from already.
            let purpose = if self.purpose == Purpose::Install { Purpose::Read } else { self.purpose };
            self.add_remote("", purpose)?;
        }
        for remote in remotes {
            if repository_url(remote).is_some() {
                self.add_repository(remote, self.purpose)?;
                self.traffic.returns_content |= self.purpose < Purpose::Send;
            } else if !remote.starts_with(['.', '/', '~']) {
                self.add_remote(remote, self.purpose)?;
            }
        }
        // Anybody can open a pull request.
        let is_request = |own: &str| own.contains("pull/") || own.contains("-requests/");
        self.traffic.returns_content |= self.purpose < Purpose::Send && self.texts().skip(1).any(is_request);
        self.read_own_settings()
    }

    /// What it gets counts as a download under the names that a later command would check out.
    pub(super) fn read_fetch(&mut self) -> Limited {
        self.read_remotes(if self.arguments.has("--multiple") { usize::MAX } else { 1 })?;
        let Some(remote) = self.texts().next().filter(|own| *own != "origin") else { return Ok(()) };
        let branches = self.texts().skip(1).filter_map(|own| Some(own.split_once(':')?.1));
        let names = branches.chain(["FETCH_HEAD"]).chain(repository_url(remote).is_none().then_some(remote));
        names.filter_map(revision_path).try_for_each(|path| self.saves(&path))
    }

    pub(super) fn read_revisions(&mut self) -> Limited {
        self.texts().filter_map(revision_path).try_for_each(|path| self.runs(&path))
    }

    pub(super) fn read_clone(&mut self) -> Limited {
        let at = self
            .texts()
            .position(|own| repository_url(own).is_some())
            .filter(|at| *at < self.leading().count());
        let mut operands = self.texts().skip(at.unwrap_or(0));
        let Some(source) = operands.next() else { return Ok(()) };
        let folder = operands.next().unwrap_or_else(|| clone_name(source));
        if at.is_none() {
            return self.copies(source, folder);
        }
        self.add_repository(source, self.purpose)?;
        self.traffic.returns_content = true;
        self.saves(folder)?;
        self.read_own_settings()
    }

    pub(super) fn read_remote_change(&mut self, operands: Operands) -> Limited {
        let texts: Vec<_> = self.texts().collect();
        self.traffic.remote_change = match (operands, texts.as_slice()) {
            (Operands::RemoteNames, [_, new, ..]) => Some(RemoteChange { name: known(new), to: None }),
            (Operands::RemoteUrl, [name, url, ..]) => Some(self.change_to(known(name), url)?),
            _ => texts.iter().any(|own| word::is_computed(own)).then_some(ANY_CHANGE),
        };
        // `git remote add -f` fetches at once.
        let to = self.traffic.remote_change.as_ref().and_then(|change| change.to.clone());
        let fetched =
            to.filter(|_| self.arguments.options.iter().any(|flag| matches!(&*flag.spelt, "-f" | "--fetch")));
        self.traffic.returns_content |= fetched.is_some();
        fetched.into_iter().try_for_each(|to| self.add(Destination { purpose: Purpose::Read, ..to }))
    }

    pub(super) fn read_git_setting(&mut self) -> Limited {
        let texts: Vec<_> = self.texts().collect();
        let renames = self.arguments.has("--rename-section") || texts.first() == Some(&"rename-section");
        self.traffic.remote_change = match texts.as_slice() {
            _ if renames || self.arguments.has("--edit") || self.arguments.has("-e") => Some(ANY_CHANGE),
            ["edit"] => Some(ANY_CHANGE),
            ["get" | "unset" | "list", ..] => None,
            ["set", key, value, ..] | [key, value, ..] => self.change_by(key, value)?,
            _ => None,
        };
        Ok(())
    }

    /// For a variable that later commands get.
    pub(super) fn change_git_by_variable(&mut self, name: &str, value: &str) -> Limited {
        let settings = self.settings_in(name, value)?;
        for (key, value) in settings {
            let Some(change) = self.change_by(&key, &value)? else { continue };
            let is_first = self.traffic.remote_change.is_none();
            self.traffic.remote_change = Some(if is_first { change } else { ANY_CHANGE });
        }
        Ok(())
    }

    /// An empty name stands for the one that git or a forge's CLI would choose.
    pub(super) fn add_remote(&mut self, name: &str, purpose: Purpose) -> Limited {
        let given = self.shell.values_for(self.command, "GIT_DIR")?;
        let folder = self.arguments.values_of("--git-dir").pop().or(given.first().map(String::as_str));
        for address in self.paths_from_last_folder(folder.unwrap_or("."))? {
            self.add(Destination { address, ..Destination::new(Kind::Remote, name, purpose) })?;
        }
        Ok(())
    }

    pub(super) fn add_repository(&mut self, address: &str, purpose: Purpose) -> Limited {
        Destination::of_repository(address, purpose, self.shell.budget)?
            .into_iter()
            .try_for_each(|own| self.add(own))
    }

    /// Those that hold for this one command. Where they lead a remote is a further destination.
    fn read_own_settings(&mut self) -> Limited {
        let mut settings = Vec::new();
        for setting in self.arguments.values_of("-c").into_iter().chain(self.values(Meaning::Setting)) {
            let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
            settings.push((key.to_owned(), value.to_owned()));
        }
        for (key, _) in
            self.arguments.values_of("--config-env").into_iter().filter_map(|own| own.split_once('='))
        {
            settings.push((key.to_owned(), COMPUTED.to_string()));
        }
        let numbered = (0..MAX_NUMBERED_SETTINGS).map(|number| format!("GIT_CONFIG_KEY_{number}"));
        let has_numbered = !self.shell.values_for(self.command, "GIT_CONFIG_COUNT")?.is_empty();
        let others = ["GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"];
        for name in others.map(str::to_owned).into_iter().chain(numbered.take_while(|_| has_numbered)) {
            for value in self.shell.values_for(self.command, &name)? {
                settings.extend(self.settings_in(&name, &value)?);
            }
        }
        for (key, value) in settings {
            let Some(change) = self.change_by(&key, &value)? else { continue };
            let purpose = if key.to_lowercase().ends_with("proxy") { Purpose::Send } else { self.purpose };
            self.add(Destination { purpose, ..change.to.unwrap_or_else(|| Destination::unknown(purpose)) })?;
        }
        Ok(())
    }

    /// The keys and values that one of git's variables sets.
    fn settings_in(&self, variable: &str, value: &str) -> Limited<Vec<(String, String)>> {
        let unknown = || vec![(COMPUTED.to_string(), COMPUTED.to_string())];
        Ok(match variable.strip_prefix("GIT_CONFIG_KEY_") {
            Some(number) => {
                let mut values =
                    self.shell.values_for(self.command, &format!("GIT_CONFIG_VALUE_{number}"))?;
                values.extend(values.is_empty().then(|| COMPUTED.to_string()));
                self.shell.keep(values.len() * value.len())?;
                values.into_iter().map(|own| (value.to_owned(), own)).collect()
            }
            None if variable == "GIT_CONFIG_COUNT" => {
                if value.parse().is_ok_and(|count: usize| count <= MAX_NUMBERED_SETTINGS) {
                    Vec::new()
                } else {
                    unknown()
                }
            }
            None if value == "/dev/null" => Vec::new(),
            None if variable != "GIT_CONFIG_PARAMETERS" && self.leaves_remotes_alone(value)? => Vec::new(),
            None => unknown(),
        })
    }

    /// The model has written that file of settings, and it has no key that could lead a remote elsewhere.
    fn leaves_remotes_alone(&self, file: &str) -> Limited<bool> {
        let text = self.text_of(file)?.map(|text| text.to_lowercase());
        let keys = ["url", "remote", "proxy", "include", "resolve", "sshcommand", "\0"];
        Ok(text.is_some_and(|text| !keys.iter().any(|key| text.contains(key))))
    }

    /// What a setting does to where remotes lead.
    fn change_by(&self, key: &str, value: &str) -> Limited<Option<RemoteChange>> {
        let (section, rest) = key.split_once('.').unwrap_or((key, ""));
        let (middle, last) = rest.rsplit_once('.').unwrap_or(("", rest));
        let (section, last) = (section.to_lowercase(), last.to_lowercase());
        Ok(match (section.as_str(), last.as_str()) {
            _ if word::is_computed(&section) => Some(ANY_CHANGE),
            ("remote" | "url" | "branch", _) if word::is_computed(&last) => Some(ANY_CHANGE),
            ("remote", "url" | "pushurl") => Some(self.change_to(known(middle), value)?),
            // A group of remotes, or a name for the default one, leads where those do.
            ("remote", "pushdefault") | ("branch", "remote" | "pushremote")
                if repository_url(value).is_some() =>
            {
                Some(self.change_to(Some(String::new()), value)?)
            }
            ("remote", "gh-resolved") if value != "base" => Some(RemoteChange {
                name: Some(String::new()),
                to: self.on_forge(value, Purpose::Send)?.pop(),
            }),
            ("url", "insteadof" | "pushinsteadof") => {
                let (new, old) = (self.change_to(None, middle)?, self.change_to(None, value)?);
                // As from `git@github.com:` to `https://github.com/`.
                let is_same = new.to.as_ref().zip(old.to).is_some_and(|(new, old)| new.name == old.name);
                (!is_same).then_some(new)
            }
            ("http" | "https" | "remote", "proxy") if !value.is_empty() => Some(RemoteChange {
                name: None,
                to: Destination::at(value, Purpose::Send, self.shell.budget)?.pop(),
            }),
            ("include" | "includeif", "path") | ("core", "gitproxy") | ("http", "curloptresolve") => {
                Some(ANY_CHANGE)
            }
            ("lfs", "url" | "pushurl") | ("remote", "lfsurl" | "lfspushurl") => {
                Some(self.change_to(None, value)?)
            }
            _ => None,
        })
    }

    fn change_to(&self, name: Option<String>, address: &str) -> Limited<RemoteChange> {
        let mut all = Destination::of_repository(address, Purpose::Send, self.shell.budget)?;
        if repository_url(address).is_none() || address.starts_with("file:") {
            all.push(Destination::new(Kind::Host, "localhost", Purpose::Send));
        }
        Ok(RemoteChange { name, to: all.pop().filter(|own| all.is_empty() && !word::is_computed(&own.name)) })
    }

    /// Where a forge's CLI or git puts its copy of a repository.
    pub(super) fn save_clone(&mut self, source: &str, folder: Option<&str>) -> Limited {
        self.saves(&joined(self.folder(), folder.unwrap_or_else(|| clone_name(source))))
    }
}

/// It stands for a revision among the paths of downloads. No such file need exist.
fn revision_path(revision: &str) -> Option<String> {
    let name = revision.rsplit("..").next()?.split(['~', '^']).next()?;
    let name =
        ["refs/", "remotes/", "heads/"].iter().fold(name, |name, start| name.trim_start_matches(start));
    (!name.is_empty() && !name.starts_with(['.', '/'])).then(|| format!(".git/refs/{name}"))
}

fn known(name: &str) -> Option<String> {
    (!word::is_computed(name)).then(|| name.to_owned())
}

fn clone_name(source: &str) -> &str {
    let path = source.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    Some(last_name(path).rsplit(':').next().unwrap_or_default())
        .filter(|own| !matches!(*own, "" | "." | ".."))
        .unwrap_or("\0")
}
