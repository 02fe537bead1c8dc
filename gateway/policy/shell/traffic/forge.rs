//! `gh` and `glab`: which repository a command is about, and whether a call of the API changes anything.

use super::reader::{Reader, joined};
use crate::policy::programs::{self, List, Meaning, Operands};
use crate::policy::shell::Limited;
use crate::policy::shell::command::is_all_computed;
use crate::policy::traffic::{Destination, Kind, Purpose, RemoteChange, repository_url, segments};
use crate::policy::word::{self, COMPUTED, SPLITS};

const GITHUB: &str = "github.com";

impl Reader<'_, '_> {
    pub(super) fn read_forge(&mut self, operands: Operands) -> Limited {
        let takes_names = operands != Operands::ForgeItems;
        // A number or a branch may be computed. So may a repository, where the command takes one.
        let names_one = |own: &&str| {
            (own.contains("://") && !own.contains(' '))
                || (takes_names
                    && (own.contains('/') || is_all_computed(own))
                    && !own.starts_with(['.', '/']))
        };
        let count =
            if matches!(operands, Operands::ForgeClone | Operands::ForgeFork) { 1 } else { usize::MAX };
        // Further on, a URL after an unknown option is a text such as a comment.
        let own = self.operands.iter().enumerate().filter(|(at, operand)| *at < 3 || !operand.may_be_value);
        let named: Vec<_> = own.map(|(_, operand)| operand.text).filter(names_one).take(count).collect();
        if operands == Operands::ForgeDefault {
            return named.iter().try_for_each(|name| self.change_forge("", name));
        }
        for name in &named {
            self.on_forge(name, self.purpose)?.into_iter().try_for_each(|own| self.add(own))?;
        }
        if named.is_empty() || self.has(Meaning::Repository) {
            self.add_chosen_repository()?;
        }
        let mut texts = self.texts();
        match (operands, texts.next()) {
            (Operands::ForgeClone, Some(source)) => {
                self.save_clone(source, texts.next().filter(|own| !own.starts_with('-')))?
            }
            (Operands::ForgeFork, Some(source)) if self.has(Meaning::Saves) => {
                self.save_clone(source, None)?
            }
            (Operands::ForgeFork, _) if self.arguments.has("--remote") || self.has(Meaning::Account) => {
                self.traffic.remote_change = Some(RemoteChange { name: None, to: None });
            }
            _ => {}
        }
        self.add_downloads()
    }

    /// Without an owner it is in the user's own account.
    pub(super) fn read_new_repository(&mut self) -> Limited {
        match self.texts().next() {
            Some(name) if name.contains('/') || word::is_computed(name) => self.add_on_forge(name),
            Some(name) if self.purpose == Purpose::Send => {
                self.add(Destination::new(Kind::Account, name, self.purpose))
            }
            _ => self.add_service(),
        }
    }

    pub(super) fn read_forge_api(&mut self) -> Limited {
        let is_get = self.values(Meaning::Method).last().is_some_and(|own| own.eq_ignore_ascii_case("get"));
        for path in self.leading().collect::<Vec<_>>() {
            if is_get && path != "graphql" {
                self.purpose = Purpose::Read;
            }
            let plain = path.split(['?', word::ANY_CHAR]).next().unwrap_or_default();
            self.shell.spend(32 * plain.len() + 8 * self.arguments.options.len())?;
            let segments = segments(plain);
            // Whoever is let in gets all that the repository holds.
            let lets_in = segments.get(3).is_some_and(|own| programs::list(List::AccessPaths).has(own));
            if lets_in && self.purpose == Purpose::Send {
                self.add(Destination::unknown(Purpose::Send))?;
            }
            match segments.as_slice() {
                _ if path.contains("://") => self.add_request(path)?,
                ["graphql"] => self.read_graphql()?,
                ["repos", "{owner}" | ":owner", "{repo}" | ":repo", ..]
                | ["projects", ":id" | ":fullpath", ..] => self.add_chosen_repository()?,
                ["repos", owner, name, ..] => self.add_on_forge(&format!("{owner}/{name}"))?,
                ["projects", name, ..] if name.contains('%') => {
                    self.add_on_forge(&name.replace("%2F", "/").replace("%2f", "/"))?
                }
                _ => self.add_api_path(plain)?,
            }
        }
        let is_public = |field: &str| matches!(field, "private=false" | "visibility=public" | "public=true");
        if self.purpose == Purpose::Send && self.values(Meaning::Body).any(is_public) {
            self.traffic.destinations.iter_mut().for_each(|own| own.purpose = Purpose::Publish);
        }
        self.traffic.returns_content |= self.purpose == Purpose::Read;
        Ok(())
    }

    /// Later commands use that repository, or that host if `variable` names one.
    pub(super) fn change_forge(&mut self, variable: &str, value: &str) -> Limited {
        let to = match variable.ends_with("HOST") {
            true if value == GITHUB => return Ok(()),
            true => Destination::at(value, Purpose::Send, self.shell.budget)?.pop(),
            false => self.on_forge(value, Purpose::Send)?.pop(),
        };
        let is_first = self.traffic.remote_change.is_none();
        self.traffic.remote_change =
            Some(RemoteChange { name: Some(String::new()), to: to.filter(|_| is_first) });
        Ok(())
    }

    /// For `owner/name`, `host/owner/name` or a URL.
    pub(super) fn on_forge(&self, name: &str, purpose: Purpose) -> Limited<Vec<Destination>> {
        let has_host =
            name.matches('/').count() > 1 && name.split('/').next().is_some_and(|own| own.contains('.'));
        let url = match name {
            _ if repository_url(name).is_some() && !name.starts_with([COMPUTED, SPLITS]) => name.to_owned(),
            _ if has_host => format!("https://{name}"),
            _ => format!("https://{}/{name}", self.forge_host()?.as_deref().unwrap_or(self.usual_host())),
        };
        // The address of an issue goes on after its repository's.
        let end = ["/-/", "/issues/", "/pull/"].iter().filter_map(|mark| url.rfind(mark)).min();
        let end = end.filter(|end| url[..*end].matches('/').count() > 3 && !url.contains(".."));
        Ok(Destination::of_repository(&url[..end.unwrap_or(url.len())], purpose, self.shell.budget)?)
    }

    fn add_on_forge(&mut self, name: &str) -> Limited {
        self.on_forge(name, self.purpose)?.into_iter().try_for_each(|own| self.add(own))
    }

    /// That of an option or a variable, or else the one that the folder's remotes give.
    fn add_chosen_repository(&mut self) -> Limited {
        let mut names: Vec<_> = self.values(Meaning::Repository).map(str::to_owned).collect();
        if names.is_empty() {
            names = self
                .shell
                .values_for(self.command, if self.is_gitlab() { "GITLAB_REPO" } else { "GH_REPO" })?;
        }
        if names.is_empty() {
            self.add_remote("", self.purpose)?;
            self.forge_host()?.into_iter().try_for_each(|host| self.add_host(&host, self.purpose))?;
        }
        names.iter().try_for_each(|name| self.add_on_forge(name))
    }

    /// A path that is in no one repository.
    fn add_api_path(&mut self, path: &str) -> Limited {
        let path = path.trim_start_matches('/');
        match self.forge_host()? {
            Some(host) => self.add_request(&format!("https://{host}/{path}")),
            None if self.is_gitlab() => self.add_request(&format!("https://gitlab.com/api/{path}")),
            None => self.add_request(&format!("https://api.github.com/{path}")),
        }
    }

    /// A mutation names its repository by an id, if at all.
    fn read_graphql(&mut self) -> Limited {
        let mut queries = Vec::new();
        for flag in self.arguments.options.iter().filter(|flag| flag.meaning == Some(Meaning::Body)) {
            let value = flag.value.unwrap_or_default();
            match value.split_once('=') {
                Some(("query", text)) => queries.push(match text.strip_prefix('@') {
                    Some(file) => self.text_of(file)?,
                    None => Some(text.to_owned()),
                }),
                Some((name, _)) if !word::is_computed(name) && name != "operationName" => {}
                _ => queries.push(None),
            }
        }
        self.shell.spend(32 * queries.iter().flatten().map(String::len).sum::<usize>())?;
        let are_all = |holds: fn(&str) -> bool| queries.iter().all(|own| own.as_deref().is_some_and(holds));
        if are_all(is_query) {
            self.purpose = Purpose::Read;
        } else if are_all(is_about_reviews) {
            return self.add_chosen_repository();
        }
        self.add_api_path("graphql")
    }

    /// As of a release's files.
    fn add_downloads(&mut self) -> Limited {
        let folder = self.folder();
        let files: Vec<_> =
            self.values(Meaning::Output).filter(|own| *own != "-" && !own.contains('*')).collect();
        files.iter().try_for_each(|file| self.saves(&joined(folder, file)))?;
        if self.has(Meaning::Folder) {
            let shell = self.shell;
            self.traffic
                .saves
                .extend(self.paths(folder)?.into_iter().filter(|path| !shell.is_shared_folder(path)));
        }
        Ok(())
    }

    /// If the command names one that is not the usual one.
    fn forge_host(&self) -> Limited<Option<String>> {
        self.shell.spend(
            4 * self.arguments.options.len() + self.values(Meaning::Server).map(str::len).sum::<usize>(),
        )?;
        let variable =
            self.shell.values_for(self.command, if self.is_gitlab() { "GITLAB_HOST" } else { "GH_HOST" })?;
        let host = self.values(Meaning::Server).last().map(str::to_owned).or(variable.into_iter().next());
        Ok(host
            .map(|own| own.trim_start_matches("https://").to_owned())
            .filter(|own| own != self.usual_host()))
    }

    fn usual_host(&self) -> &'static str {
        if self.is_gitlab() { "gitlab.com" } else { GITHUB }
    }

    fn is_gitlab(&self) -> bool {
        self.command.name == "glab"
    }
}

fn is_query(text: &str) -> bool {
    let text = text.trim_start();
    (text.starts_with('{') || text.starts_with("query")) && !text.contains("mutation")
}

/// All its fields with arguments only resolve review threads, or reply to them.
fn is_about_reviews(text: &str) -> bool {
    if text.contains("\"\"\"") {
        return false;
    }
    let text = text.replace("\\\\", "").replace("\\\"", "");
    let code: String = text.split('"').step_by(2).collect();
    let is_allowed = |before: &str| {
        let mut names =
            before.rsplit(|own: char| !own.is_alphanumeric() && own != '_').filter(|own| !own.is_empty());
        let name = names.next().unwrap_or_default();
        let names_operation =
            !before.contains(['{', '}', ')']) && (name == "mutation" || names.next() == Some("mutation"));
        names_operation || programs::list(List::ReviewMutations).has(name)
    };
    !code.contains(['#', COMPUTED, SPLITS]) && code.contains('(') && code.rsplit('(').skip(1).all(is_allowed)
}
