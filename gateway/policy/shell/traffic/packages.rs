//! Where packages and images come from, if that is not the usual registry.

use super::reader::Reader;
use crate::policy::budget::STEP;
use crate::policy::programs::{self, List, Use};
use crate::policy::shell::Limited;
use crate::policy::shell::command::{is_all_computed, is_stream};
use crate::policy::traffic::{Destination, Kind, Purpose};
use crate::policy::word::{self, COMPUTED, SPLITS};

/// The starts of names such as `github:user/name`, each with the address that it stands for.
const SHORT_FORMS: [(&str, &str); 6] = [
    ("github:", "https://github.com/"),
    ("gh:", "https://github.com/"),
    ("gitlab:", "https://gitlab.com/"),
    ("bitbucket:", "https://bitbucket.org/"),
    ("gist:", "https://gist.github.com/"),
    ("ppa:", "ppa://launchpad.net/"),
];

impl Reader<'_, '_> {
    /// For a name, a path, a URL or a repository.
    pub(super) fn add_package(&mut self, package: &str, entry: &Use) -> Limited {
        self.shell.spend(32 * package.len())?;
        // As in `name@file:../copy` and `./copy[extra]`.
        let source =
            package.split_once('@').filter(|(name, _)| !name.is_empty()).map_or(package, |(_, own)| own);
        let local = source.trim().strip_prefix("file:").map(|own| own.strip_prefix("//").unwrap_or(own));
        let path = local.unwrap_or(package).split(['[', word::ANY_CHAR]).next().unwrap_or_default();
        let is_archive =
            path.rsplit_once('.').is_some_and(|(_, own)| programs::list(List::ArchiveEndings).has(own));
        // Homebrew's has a formula after it.
        let is_short =
            |own: &&str| entry.shorthand && (own.matches('/').count() == 1 || self.command.name == "brew");
        let short = [package, source].into_iter().find_map(short_repository).filter(is_short);
        if local.is_none() && (links_in(package).next().is_some() || is_all_computed(package)) {
            self.add_links(package, Purpose::Install)
        } else if local.is_some() || is_archive || path.starts_with(['.', '/', '~', COMPUTED, SPLITS]) {
            self.runs(path)
        } else if let Some(name) = short {
            self.add_shorthand(name)
        } else if path.contains('/') && !path.starts_with('@') {
            self.runs(path)
        } else {
            Ok(())
        }
    }

    /// For `user/name` on GitHub. Homebrew's own repositories are its registry.
    pub(super) fn add_shorthand(&mut self, name: &str) -> Limited {
        let mut parts = name.split('/');
        let (user, name) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        match self.command.name {
            "brew" if user.eq_ignore_ascii_case("homebrew") => Ok(()),
            "brew" => {
                // People name a tap without its host and its prefix.
                let own = Destination::new(
                    Kind::Repository,
                    format!("{user}/{name}").to_lowercase(),
                    Purpose::Install,
                );
                self.add(own)
            }
            _ => self.add_repository(&format!("https://github.com/{user}/{name}"), Purpose::Install),
        }
    }

    /// For each URL and repository in a text. One that is all computed may be any, unless it is only read.
    pub(super) fn add_links(&mut self, text: &str, purpose: Purpose) -> Limited {
        self.shell.spend(32 * text.len())?;
        if is_all_computed(text) && purpose > Purpose::Read {
            return self.add(Destination::unknown(purpose));
        }
        for link in links_in(text) {
            let is_git = link.starts_with("git") || link.split(['@', '#']).any(|own| own.ends_with(".git"));
            let found = match is_git {
                true => Destination::of_repository(&link, purpose, self.shell.budget)?,
                false => Destination::at(&link, purpose, self.shell.budget)?,
            };
            for own in found {
                match own.purpose {
                    Purpose::Install if is_registry(&own) => {}
                    Purpose::Publish if !is_registry(&own) && !own.host().ends_with("pypi.org") => {
                        self.add(Destination { purpose: Purpose::Send, ..own })?;
                        self.purpose = Purpose::Send;
                    }
                    _ => self.add(own)?,
                }
            }
        }
        Ok(())
    }

    /// For a file, a folder or a URL whose code is run.
    pub(super) fn add_code(&mut self, source: &str) -> Limited {
        if links_in(source).next().is_some() {
            self.add_links(source, Purpose::Install)
        } else if self.command.name == "go" && source.contains('@') {
            self.add_module(source)
        } else if source.starts_with("github.com/") {
            // To Go it is a package's name, and to Docker and kubectl a repository.
            if self.command.name == "go" {
                self.add_service()
            } else {
                self.add_host(source, Purpose::Install)
            }
        } else if is_stream(source) {
            self.takes_code_as_input = true;
            Ok(())
        } else {
            self.runs(source)
        }
    }

    /// On a well-known host, a module of Go is installed by name.
    pub(super) fn add_module(&mut self, module: &str) -> Limited {
        self.shell.spend(32 * (STEP + module.len()))?;
        let path = module.split('@').next().unwrap_or_default();
        let host = path.split('/').next().unwrap_or_default();
        // Without a version, only `go get` takes one that `go.mod` does not have.
        let is_new =
            module.contains('@') || self.arguments.operands.first().is_some_and(|own| own.text == "get");
        if !is_new || host.starts_with('.') || !(host.contains('.') || word::is_computed(host)) {
            Ok(())
        } else if programs::list(List::GoHosts).has(host) {
            self.add_service()
        } else {
            self.add_host(path, Purpose::Install)
        }
    }

    pub(super) fn read_image(&mut self) -> Limited {
        // The value of an unknown option, such as `type=bind,src=/a`, is no image.
        let mut images =
            self.leading().filter(|own| !own.contains(['=', ' ']) && !own.starts_with(['/', '.']));
        images.try_for_each(|image| self.add_image(image, self.purpose))
    }

    pub(super) fn add_image(&mut self, image: &str, purpose: Purpose) -> Limited {
        if is_all_computed(image) && !self.is_from_environment(image)? {
            return self.add(Destination::unknown(purpose));
        }
        let image = image.trim_start_matches("docker://");
        let registry = image.split_once('/').map(|(own, _)| own);
        let has_registry =
            registry.is_some_and(|own| own.contains(['.', ':', COMPUTED, SPLITS]) || own == "localhost");
        let address = if has_registry { image.to_owned() } else { format!("docker.io/{image}") };
        for own in Destination::at(&address, purpose, self.shell.budget)? {
            match purpose {
                Purpose::Read | Purpose::Install if is_registry(&own) => {}
                // Only its operator sees what is pulled.
                Purpose::Read if programs::list(List::PublicImageRegistries).has(own.host()) => {
                    self.add_service()?
                }
                Purpose::Send if programs::list(List::PublicImageRegistries).has(own.host()) => {
                    self.purpose = Purpose::Publish;
                    self.add(Destination { purpose: Purpose::Publish, ..own })?
                }
                _ => self.add(own)?,
            }
        }
        Ok(())
    }
}

/// The URLs in a text, with short forms and `git@host:path` among them.
pub(super) fn links_in(text: &str) -> impl Iterator<Item = String> {
    text.split([' ', '\t', '\n', ',', '|', ';', '"', '\'']).filter_map(|word| {
        let Some(end) = word.find("://") else {
            if let Some(start) = word.find("git@").filter(|start| word[*start..].contains(':')) {
                return Some(word[start..].to_owned());
            }
            let source = word.rsplit_once(['@', '=']).map_or(word, |(_, own)| own);
            return [word, source].into_iter().find_map(|own| {
                SHORT_FORMS
                    .iter()
                    .find_map(|(start, address)| Some(format!("{address}{}", own.strip_prefix(start)?)))
            });
        };
        let start = word[..end].rfind(['@', '=', ':', '(', '[']).map_or(0, |at| at + 1);
        (!word[start..end].ends_with("file")).then(|| word[start..].to_owned())
    })
}

/// `user/name`, which may be followed by a branch or, for Homebrew, a formula.
pub(super) fn short_repository(text: &str) -> Option<&str> {
    let name = text.split('#').next().unwrap_or_default();
    let (user, rest) = name.split_once('/')?;
    let is_plain = |own: char| own.is_ascii_alphanumeric() || matches!(own, '-' | '_' | COMPUTED | SPLITS);
    let is_name = !rest.is_empty() && rest.chars().all(|own| is_plain(own) || matches!(own, '.' | '/'));
    (!user.is_empty() && user.chars().all(is_plain) && is_name && !rest.ends_with('/')).then_some(name)
}

/// Naming it is the same as installing by name.
fn is_registry(destination: &Destination) -> bool {
    let registries = programs::list(List::Registries);
    registries.has(destination.host()) || registries.has(&destination.name)
}
