//! The files that a command runs, and those that it copies or unpacks. A download stays one under its new name.

use super::flow::{self, Filled};
use super::reader::{Reader, joined};
use crate::policy::path::below;
use crate::policy::programs::{self, List, Meaning, Role, Runs};
use crate::policy::shell::command::{CodeSource, is_stream};
use crate::policy::shell::files::last_name;
use crate::policy::shell::{Interpreter, Limited, Stream, size_of_words};
use crate::policy::word;

impl Reader<'_, '_> {
    pub(super) fn read_code(&mut self, code: Option<CodeSource<'_>>) -> Limited {
        let (arguments, first) = (self.command.arguments, &self.command.invocation.words[0]);
        let file = if let Some(CodeSource::File(file)) = code { Some(file) } else { None };
        file.into_iter().try_for_each(|file| self.runs(file))?;
        // A runner such as `uv run` takes a script by its bare name.
        let is_wrapped = self.shell.wrapper.as_ref().is_some_and(|own| own.wrapper.is_some());
        if file != Some(first)
            && (first.contains('/') || (is_wrapped && first.len() > 1 && first.contains('.')))
        {
            self.runs(first)?;
        }
        if arguments.program.runs == Some(Runs::Code) && self.command.name.starts_with("py") {
            for module in arguments.values_of("-m").into_iter().map(|own| own.replace('.', "/")) {
                // A module that is installed would else seem to be the code of the folder.
                if programs::uses(&module).len() == 0
                    && !["json/tool", "http/server", "venv"].contains(&&*module)
                {
                    self.runs(&format!("{module}.py"))?;
                    self.runs(&module)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn read_copies(&mut self) -> Limited {
        let mut sources: Vec<_> = self.texts().collect();
        let folder = self.arguments.values(Role::Write).pop();
        let Some(target) = folder.or_else(|| sources.pop()) else { return Ok(()) };
        sources
            .iter()
            .try_for_each(|source| self.copies_into(source, target, folder.is_some() || sources.len() > 1))
    }

    /// Unless `is_folder` says so, the target may be the copy itself.
    pub(super) fn copies_into(&mut self, source: &str, target: &str, is_folder: bool) -> Limited {
        let name = last_name(source.trim_end_matches('/'));
        let is_contents = matches!(name, "" | "." | "..") || word::is_glob(name);
        if !is_contents {
            self.copies(source, &joined(target, name))?;
        }
        // Copying one file into a folder of the project does not make all of that folder a download.
        let is_named_as_file = last_name(target).contains('.') || !name.contains('.');
        let may_be_copy =
            !is_folder && !target.ends_with('/') && (is_named_as_file || !self.is_in_project(target)?);
        if is_contents || may_be_copy { self.copies(source, target) } else { Ok(()) }
    }

    pub(super) fn copies(&mut self, source: &str, target: &str) -> Limited {
        for (source, target) in self.paths(source)?.into_iter().zip(self.paths(target)?) {
            self.add_copy(source, target)?;
        }
        Ok(())
    }

    pub(super) fn read_archive(&mut self) -> Limited {
        let folder = self.values(Meaning::Folder).last();
        self.texts().take(1).try_for_each(|archive| self.unpacks(archive, folder, self.texts().skip(1)))
    }

    pub(super) fn read_tar(&mut self) -> Limited {
        let words = self.shell.tar_words(self.command)?;
        let arguments = self.shell.arguments(self.command.name, &words)?;
        if !arguments.has("-x") || arguments.has("-O") {
            return Ok(());
        }
        let archive = arguments.values_of("-f").pop().unwrap_or("-");
        self.unpacks(archive, arguments.values_of("-C").pop(), arguments.texts().into_iter())
    }

    pub(super) fn read_compressed(&mut self) -> Limited {
        for file in self.texts() {
            let plain = self.values(Meaning::Output).last().or(file.rsplit_once('.').map(|(start, _)| start));
            plain.into_iter().filter(|own| !own.is_empty()).try_for_each(|plain| self.copies(file, plain))?;
        }
        Ok(())
    }

    pub(super) fn read_patches(&mut self) -> Limited {
        self.takes_code_as_input |= self.command.invocation.input != Stream::Nothing;
        self.texts().try_for_each(|file| self.add_code(file))
    }

    pub(super) fn read_sources(&mut self) -> Limited {
        let program = self.values(Meaning::Output).last().unwrap_or("a.out");
        self.texts().try_for_each(|source| self.copies(source, program))
    }

    pub(super) fn read_outputs(&mut self) -> Limited {
        let is_dd = self.command.name == "dd";
        for file in self.texts().filter_map(|own| if is_dd { own.strip_prefix("of=") } else { Some(own) }) {
            self.filled.extend(self.paths(file)?.into_iter().map(Filled::File));
        }
        Ok(())
    }

    fn unpacks<'t>(
        &mut self,
        archive: &str,
        folder: Option<&str>,
        members: impl Iterator<Item = &'t str>,
    ) -> Limited {
        let is_named = folder.is_some();
        let folder = folder.unwrap_or(".");
        for path in self.paths(folder)? {
            // A mark at the end says that only a guess at the archive's own folder is meant.
            let is_own = !self.shell.is_shared_folder(&path) && (is_named || !self.is_in_project(&path)?);
            let path = if is_own { path } else { path + "/" };
            if is_stream(archive) {
                self.filled.push(Filled::Folder(path));
                continue;
            }
            for source in self.paths(archive)? {
                for target in self.shell.unpacked_into(&path, &source)? {
                    self.add_copy(source.clone(), target)?;
                }
            }
        }
        for member in members.map(|member| joined(folder, member)) {
            if is_stream(archive) {
                self.filled.extend(self.paths(&member)?.into_iter().map(Filled::File));
            } else {
                self.copies(archive, &member)?;
            }
        }
        Ok(())
    }

    fn add_copy(&mut self, source: String, target: String) -> Limited {
        self.shell.keep(2 * size_of_words(&[&source, &target]))?;
        if flow::is_on_path(&target) {
            self.traffic.runs.push(source.clone());
        }
        if !self.shell.is_shared_folder(&target) {
            self.traffic.copies.push((source, target));
        }
        Ok(())
    }

    fn is_in_project(&self, name: &str) -> Limited<bool> {
        let root = self.shell.place.root.as_deref();
        Ok(self.paths(name)?.iter().any(|path| root.is_none_or(|root| below(path, root).is_some())))
    }
}

impl Interpreter<'_> {
    /// What an archive fills. If `folder` ends in a slash it holds other things too, and the archive's name has to tell.
    pub(super) fn unpacked_into(&self, folder: &str, archive: &str) -> Limited<Vec<String>> {
        self.keep(12 * size_of_words(&[folder, archive]))?;
        if !folder.ends_with('/') {
            return Ok(vec![folder.to_owned()]);
        }
        let endings = programs::list(List::ArchiveEndings);
        let mut stem = last_name(archive);
        while let Some((start, _)) = stem.rsplit_once('.').filter(|(_, ending)| endings.has(ending)) {
            stem = start;
        }
        // `tool-1.2-linux.tgz` may hold `tool`, and npm's archives hold `package`.
        let mut names =
            vec![stem.to_owned(), stem.split(['-', '_', '.']).next().unwrap_or_default().to_owned()];
        names.extend(archive.ends_with(".tgz").then(|| "package".to_owned()));
        // A forge names the folder after the repository and the branch or version.
        let repository = archive.split_once("/archive/").map(|(start, _)| last_name(start));
        names.extend(repository.map(|own| format!("{own}-{}", stem.strip_prefix('v').unwrap_or(stem))));
        names.extend(programs::list(List::Installers).iter().map(str::to_owned));
        names.dedup();
        let paths = names.into_iter().filter(|name| !matches!(name.as_str(), "" | "." | ".."));
        let paths = paths.map(|name| format!("{}/{name}", folder.trim_end_matches('/')));
        Ok(paths.filter(|path| !self.is_shared_folder(path)).collect())
    }

    /// It holds much that no one download has put there, as the project's root and `/tmp` do.
    pub(super) fn is_shared_folder(&self, path: &str) -> bool {
        let holds = |inner: &str| below(inner, path).is_some();
        let in_home =
            below(path, self.place.home()).map(|rest| format!("~/{}", rest.trim_start_matches('/')));
        matches!(path, "" | "." | "/")
            || holds(self.place.home())
            || self.place.root.iter().chain(&self.place.cwd).any(|own| holds(own))
            || programs::list(List::SharedFolders).has(in_home.as_deref().unwrap_or(path))
    }
}
