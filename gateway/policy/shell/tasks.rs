//! Reading the task that a runner such as `make` starts, if the model has written it.

use super::code::INLINE;
use super::command::{RecordedCommand, is_stream};
use super::run_files::FileRun;
use super::syntax::is_name;
use super::writes::alias_path;
use super::{Interpreter, Limited, size_of_words};
use crate::policy::path::below;
use crate::policy::runners::just::Justfile;
use crate::policy::runners::make::Makefile;
use crate::policy::runners::package::PackageRun;
use crate::policy::runners::{Recipe, git_alias};
use crate::policy::word::ANY_TEXT;
use crate::policy::written::Version;

/// Tasks that start tasks.
const MAX_DEPTH: usize = 6;
/// How far up from the working directory a runner's file is looked for.
const MAX_FOLDERS: usize = 8;

/// A runner's command line.
#[derive(Default)]
struct TaskLine<'a> {
    files: Vec<&'a str>,
    /// Rules that it gives itself.
    evaluated: Vec<&'a str>,
    folder: Option<&'a str>,
    settings: Vec<(&'a str, &'a str)>,
    targets: Vec<&'a str>,
    runs_nothing: bool,
}

/// The options of a runner that matter here.
struct Options {
    file: &'static [&'static str],
    folder: &'static [&'static str],
    with_values: &'static [&'static str],
    inert: &'static [&'static str],
}

const MAKE: Options = Options {
    file: &["-f", "--file", "--makefile"],
    folder: &[],
    with_values: &["-C", "--directory", "-I", "-o", "-W"],
    inert: &[
        "-n",
        "--dry-run",
        "--just-print",
        "--recon",
        "-q",
        "--question",
        "-t",
        "--touch",
        "-v",
        "--version",
        "-h",
        "--help",
    ],
};
const JUST: Options = Options {
    file: &["-f", "--justfile"],
    folder: &["-d", "--working-directory"],
    with_values: &["--shell", "--color", "--dotenv-path", "-E"],
    inert: &[
        "-n",
        "--dry-run",
        "-l",
        "--list",
        "-s",
        "--show",
        "--summary",
        "--dump",
        "--evaluate",
        "--fmt",
        "--variables",
        "-h",
        "--help",
        "--version",
    ],
};

impl<'a> TaskLine<'a> {
    fn read(words: &'a [String], options: &Options, targets_take_arguments: bool) -> Self {
        let (mut line, mut words) = (Self::default(), words.iter().map(String::as_str));
        while let Some(word) = words.next() {
            let glued = word.strip_prefix("-f").filter(|rest| !rest.is_empty()).map(|rest| ("-f", rest));
            let (name, value) =
                glued.or(word.split_once('=')).map_or((word, None), |(name, value)| (name, Some(value)));
            match value {
                _ if targets_take_arguments && !line.targets.is_empty() => line.targets.push(word),
                _ if options.file.contains(&name) => line.files.extend(value.or_else(|| words.next())),
                _ if options.folder.contains(&name) => line.folder = value.or_else(|| words.next()),
                _ if name == "--eval" => line.evaluated.extend(value.or_else(|| words.next())),
                None if options.with_values.contains(&name) => drop(words.next()),
                None if name == "--set" => line.settings.extend(words.next().zip(words.next())),
                _ if word.starts_with('-') => line.runs_nothing |= options.inert.contains(&name),
                Some(value) if is_name(name) => line.settings.push((name, value)),
                // As in `-j 4`.
                _ if word.parse::<u32>().is_ok() => {}
                _ => line.targets.push(word),
            }
        }
        line
    }
}

impl Interpreter<'_> {
    pub(super) fn follow_task(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let words = command.words();
        match command.name {
            "make" | "gmake" => {
                self.once(command, |shell| shell.follow_make(&TaskLine::read(words, &MAKE, false)))
            }
            "just" => self.once(command, |shell| shell.follow_just(&TaskLine::read(words, &JUST, true))),
            "git" => {
                self.follow_git_hooks(command)?;
                match command.rest(0).split_first().filter(|_| command.arguments.has_subcommands()) {
                    Some((alias, rest)) if git_alias::may_be_alias(alias) => {
                        self.once(command, |shell| shell.follow_stored_alias(&alias.to_lowercase(), rest))
                    }
                    _ => Ok(()),
                }
            }
            name => PackageRun::of(name, words)
                .map_or(Ok(()), |run| self.once(command, |shell| shell.follow_package(&run))),
        }
    }

    /// A task that starts itself has been read.
    fn once(&mut self, command: &RecordedCommand<'_>, read: impl FnOnce(&mut Self) -> Limited) -> Limited {
        self.keep(size_of_words(&command.invocation.words))?;
        let mut key = command.invocation.words.clone();
        key.extend(self.state.directory.as_deref().map(str::to_owned));
        if self.running.contains(&key)
            || self.running.iter().filter(|own| own[0] == key[0]).count() == MAX_DEPTH
        {
            return Ok(());
        }
        self.running.push(key);
        self.in_subshell(read)?;
        self.running.pop();
        Ok(())
    }

    fn follow_make(&mut self, line: &TaskLine<'_>) -> Limited {
        let usual = ["GNUmakefile", "makefile", "Makefile"];
        let names = if line.files.is_empty() { &usual[..] } else { &line.files };
        let mut open: Vec<_> =
            names.iter().filter(|_| !line.runs_nothing).map(|name| (*name).to_owned()).collect();
        let mut seen = Vec::new();
        let has_input = open.iter().any(|name| is_stream(name));
        let mut given = if has_input { self.texts_of(&self.input_content())? } else { Vec::new() };
        given.extend(line.evaluated.iter().filter(|_| !line.runs_nothing).map(|text| (*text).to_owned()));
        for text in given {
            let recipes = Makefile::read(&text, &line.settings, self.budget)?.recipes(&line.targets)?;
            self.run_recipes(INLINE, &Version::whole(text), recipes)?;
        }
        while let Some(name) = open.pop() {
            self.spend(size_of_words(&seen))?;
            if seen.contains(&name) {
                continue;
            }
            for (path, version) in self.written_as(&name)? {
                let mut file = Makefile::read(&version.text, &line.settings, self.budget)?;
                open.append(&mut file.included);
                // The first target of a part, or of an included file, is not the default one.
                let has_default = !version.is_partial && names.contains(&name.as_str());
                let goals =
                    if line.targets.is_empty() && !has_default { &["all"] } else { &line.targets[..] };
                self.run_recipes(&path, &version, file.recipes(goals)?)?;
            }
            seen.push(name);
        }
        Ok(())
    }

    fn follow_just(&mut self, line: &TaskLine<'_>) -> Limited {
        let files = match line.files.last() {
            _ if line.runs_nothing => Vec::new(),
            Some(name) => self.written_as(name)?,
            None => self.nearest_written(&["justfile", "Justfile", ".justfile", "JUSTFILE"])?,
        };
        for (path, version) in files {
            let goals =
                if line.targets.is_empty() && version.is_partial { &["default"] } else { &line.targets[..] };
            let recipes = Justfile::read(&version.text, &line.settings, self.budget)?.recipes(goals)?;
            self.in_subshell(|shell| {
                shell.change_directory(line.folder.unwrap_or(folder_of(&path)))?;
                shell.run_recipes(&path, &version, recipes)
            })?;
        }
        Ok(())
    }

    fn follow_package(&mut self, run: &PackageRun<'_>) -> Limited {
        run.folder.into_iter().try_for_each(|folder| self.change_directory(folder))?;
        let arguments = self.quoted(run.arguments)?;
        let mut files = match run.package {
            Some(_) => self.written_as("\0/package.json")?,
            None => self.nearest_written(&["package.json"])?,
        };
        // By its folder or its name, either of which may have wildcards around it.
        let name = run.package.unwrap_or_default().trim_matches(['.', '/', '*', '^', '{', '}', ANY_TEXT]);
        self.spend(files.iter().map(|(path, version)| path.len() + version.text.len()).sum())?;
        files.retain(|(path, version)| path.contains(name) || version.text.contains(&format!("\"{name}")));
        for (path, version) in files {
            let recipes = run.recipes(&version.text, &arguments, self.budget)?;
            self.in_subshell(|shell| {
                shell.change_directory(folder_of(&path))?;
                shell.run_recipes(&path, &version, recipes)
            })?;
        }
        Ok(())
    }

    fn follow_git_hooks(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let hooks: &[&str] = match command.arguments.operands.first().map(|operand| operand.text) {
            Some("commit") if command.arguments.has("--no-verify") => &["post-commit"],
            Some("commit") => &["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"],
            Some("push") if !command.arguments.has("--no-verify") => &["pre-push"],
            Some("checkout" | "switch") => &["post-checkout"],
            Some("merge" | "pull") => &["pre-merge-commit", "post-merge"],
            _ => return Ok(()),
        };
        for name in hooks.iter().flat_map(|hook| [format!(".git/hooks/{hook}"), format!(".husky/{hook}")]) {
            for (path, version) in self.nearest_written(&[&name])? {
                self.run_version(
                    FileRun { program: None, path: &path, arguments: &[], is_sourced: false },
                    &version,
                )?;
            }
        }
        Ok(())
    }

    fn follow_stored_alias(&mut self, alias: &str, words: &[String]) -> Limited {
        let (arguments, home) = (self.quoted(words)?, self.place.home());
        let mut found = Vec::new();
        for path in [false, true]
            .map(|is_global| alias_path(alias, is_global))
            .into_iter()
            .filter(|_| !self.is_elsewhere)
        {
            for version in self.written.versions(&path, self.budget)? {
                let recipe = Recipe { script: git_alias::script_of(&version.text), line: 1 };
                found.push((path.clone(), Version::partial(""), vec![recipe]));
            }
        }
        let mut files = self.nearest_written(&[".git/config"])?;
        for name in [".gitconfig", ".config/git/config"] {
            files.extend(self.written_as(&format!("{home}/{name}"))?);
        }
        for (path, version) in files {
            self.keep(4 * version.text.len())?;
            let recipes = git_alias::recipes(&version.text, version.is_partial, alias);
            found.push((path, version, recipes));
        }
        for (path, version, mut recipes) in found {
            self.keep(recipes.len() * arguments.len())?;
            recipes.iter_mut().for_each(|recipe| recipe.script.extend([" ", &arguments]));
            self.run_recipes(&path, &version, recipes)?;
        }
        Ok(())
    }

    /// In the working directory, or else in the nearest folder above it that is still in the project.
    fn nearest_written(&self, names: &[&str]) -> Limited<Vec<(String, Version)>> {
        let inside = self
            .state
            .directory
            .as_deref()
            .zip(self.place.root.as_deref())
            .and_then(|(own, root)| below(own, root));
        let depth = inside.map_or(0, |inside| inside.split('/').filter(|name| !name.is_empty()).count());
        for up in 0..=depth.min(MAX_FOLDERS) {
            let mut found = Vec::new();
            for name in names {
                found.extend(self.written_as(&format!("{}{name}", "../".repeat(up)))?);
            }
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    fn run_recipes(&mut self, path: &str, version: &Version, recipes: Vec<Recipe>) -> Limited {
        for Recipe { script, line } in recipes {
            let program = (!script.starts_with("#!")).then_some("sh");
            let run = FileRun { program, path, arguments: &[], is_sourced: false };
            self.run_text(run, &script, (!version.is_partial).then_some(line))?;
        }
        Ok(())
    }
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}
