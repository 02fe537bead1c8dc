//! What a script's commands and redirects put into files.

use serde_json::Value;

use super::command::{RecordedCommand, is_stream};
use super::content::Content;
use super::{Interpreter, Limited, STRING_BYTES};
use crate::policy::path::Extent;
use crate::policy::programs::{Access, Role};
use crate::policy::word;
use crate::policy::written::{Change, Operation, Version, changes_of_patch, read_diff, read_sed};

/// A file that output goes to.
pub(super) struct Output {
    pub paths: Vec<String>,
    pub appends: bool,
}

impl Interpreter<'_> {
    /// The paths that a name may stand for, in each folder that the script may be in.
    pub(super) fn paths_of(&self, name: &str) -> Limited<Vec<String>> {
        let others = if name.starts_with('/') { &[][..] } else { &self.state.other_directories };
        let directories = std::iter::once(&self.state.directory).chain(others);
        directories.map(|directory| Ok(self.resolve(name, directory.as_deref())?.text)).collect()
    }

    /// Of several paths, only one is really changed.
    pub(super) fn change(&mut self, paths: &[String], operation: &Operation, is_certain: bool) -> Limited {
        let is_certain = is_certain && paths.len() == 1 && !self.may_have_exited;
        let is_file = |path: &&String| !word::is_glob(path) && !path.starts_with("/dev/");
        for path in paths.iter().filter(is_file).filter(|_| !self.is_elsewhere) {
            // Two unknown values need not be the same.
            let is_certain = is_certain && !word::is_computed(path);
            self.written
                .add(Change { path: path.clone(), operation: operation.clone(), is_certain }, self.budget)?;
        }
        self.state.change_count = self.written.count();
        Ok(())
    }

    pub(super) fn write_output(
        &mut self,
        Output { paths, appends }: &Output,
        contents: &[Content],
    ) -> Limited {
        if !contents.is_empty() && contents.iter().all(|content| matches!(content, Content::Unknown)) {
            return Ok(());
        }
        let has_two_forms = contents.iter().any(|content| matches!(content, Content::Either(_)));
        for form in 0..=usize::from(has_two_forms) {
            let mut texts = vec![String::new()];
            for content in contents {
                texts = self.joined(texts, content, form)?;
            }
            let is_whole = texts.len() == 1 && !texts[0].contains(UNKNOWN_LINE);
            for text in texts {
                let operation = if *appends {
                    Operation::Append(text.into())
                } else {
                    Operation::Put(Version::whole(text))
                };
                self.change(paths, &operation, is_whole && form == 0)?;
            }
        }
        Ok(())
    }

    /// Each of `texts` with each form of `content` behind it.
    fn joined(&self, mut texts: Vec<String>, content: &Content, form: usize) -> Limited<Vec<String>> {
        let mut ends = match content {
            Content::Text(text) => vec![text.clone()],
            Content::Either(forms) => vec![forms[form].clone()],
            Content::File(path) => {
                self.written.versions(path, self.budget)?.into_iter().map(|own| own.text).collect()
            }
            Content::Unknown => Vec::new(),
        };
        let last = ends.pop().unwrap_or_else(|| UNKNOWN_LINE.into());
        let mut more = Vec::new();
        for text in &mut texts {
            for end in &ends {
                self.keep(STRING_BYTES + 2 * (text.len() + end.len()))?;
                more.push([text, &**end].concat());
            }
            self.keep(8 + 3 * last.len())?;
            text.push_str(&last);
        }
        texts.extend(more);
        Ok(texts)
    }

    /// For the commands that write files by themselves.
    pub(super) fn note_changes(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let (arguments, program) = (command.arguments, command.arguments.program);
        let operands = arguments.texts();
        let subcommand =
            command.words().iter().find(|word| matches!(word.as_str(), "apply" | "am" | "config" | "mv"));
        let subcommand = subcommand.filter(|_| command.name == "git").map(String::as_str);
        if arguments.is_inert() {
            return Ok(());
        }
        match (command.name, subcommand) {
            ("tee" | "sponge", _) => {
                let appends = arguments.has("-a") || arguments.has("--append");
                let contents = self.input_content();
                operands.iter().try_for_each(|name| {
                    self.write_output(&Output { paths: self.paths_of(name)?, appends }, &contents)
                })
            }
            ("dd", _) => self.note_dd(&operands),
            ("sed" | "gsed" | "perl", _) if arguments.has_any(&program.in_place) => {
                self.note_substitutions(command)
            }
            ("apply_patch" | "applypatch", _) => {
                let given: Vec<_> = operands.iter().map(|patch| Content::text(patch)).collect();
                for patch in self.texts_of(&if given.is_empty() { self.input_content() } else { given })? {
                    self.keep(8 * patch.len())?;
                    self.apply_changes(changes_of_patch(&patch), true)?;
                }
                Ok(())
            }
            ("patch" | "gpatch", _) | (_, Some("apply" | "am")) => {
                self.note_diffs(command, subcommand.is_some())
            }
            (_, Some("config")) => self.note_alias(command),
            ("npm" | "pnpm" | "bun" | "jq", _) => self.note_package_scripts(command.words()),
            ("uniq" | "xxd", _) => Ok(()),
            _ if program.copies => {
                self.note_copies(command, matches!(command.name, "mv" | "gmv") || subcommand.is_some())
            }
            ("rm" | "grm" | "unlink", _) => operands
                .iter()
                .try_for_each(|name| self.change(&self.paths_of(name)?, &Operation::Delete, true)),
            _ => Ok(()),
        }
    }

    /// Every text that the contents may come to.
    pub(super) fn texts_of(&self, contents: &[Content]) -> Limited<Vec<String>> {
        contents.iter().try_fold(vec![String::new()], |texts, content| self.joined(texts, content, 0))
    }

    fn note_dd(&mut self, operands: &[&str]) -> Limited {
        let value = |key: &str| operands.iter().rev().find_map(|operand| operand.strip_prefix(key));
        let Some(target) = value("of=") else { return Ok(()) };
        let contents = match value("if=") {
            Some(source) => vec![self.file_content(source)?],
            None => self.input_content(),
        };
        let start = self.written.count();
        self.write_output(&Output { paths: self.paths_of(target)?, appends: false }, &contents)?;
        Ok(self.written.doubt_from(start, self.budget)?)
    }

    fn note_copies(&mut self, command: &RecordedCommand<'_>, moves: bool) -> Limited {
        let (arguments, mut sources) = (command.arguments, command.arguments.texts());
        let Some(destination) = arguments.values(Role::Write).pop().or_else(|| sources.pop()) else {
            return Ok(());
        };
        if let [source] = sources[..]
            && is_stream(source)
        {
            let output = Output { paths: self.paths_of(destination)?, appends: false };
            return self.write_output(&output, &self.input_content());
        }
        let keeps_files = ["-n", "-i", "-u", "--no-clobber", "--update", "--ignore-existing"];
        let is_certain = !keeps_files.iter().any(|option| arguments.has(option))
            && (matches!(command.name, "cp" | "gcp" | "install") || moves);
        for source in &sources {
            let spelt = self.resolve(source, self.state.directory.as_deref())?.text;
            let paths = if word::is_glob(&spelt) {
                self.written.named_by(&spelt, self.budget)?
            } else {
                [spelt].into()
            };
            for from in paths {
                let inside = format!("{destination}/{}", from.rsplit('/').next().unwrap_or_default());
                let operation = if command.name == "ln" {
                    Operation::Link(from.clone())
                } else {
                    Operation::Copy(from.clone())
                };
                // Whether the destination is a folder cannot be told.
                for name in [&inside, destination].into_iter().take(if sources.len() == 1 { 2 } else { 1 }) {
                    self.change(&self.paths_of(name)?, &operation, is_certain)?;
                }
                let stays = !moves
                    || self.paths_of(&inside)?.contains(&from)
                    || self.paths_of(destination)?.contains(&from);
                if !stays {
                    self.change(
                        &[from],
                        &Operation::Delete,
                        is_certain && self.state.other_directories.is_empty(),
                    )?;
                }
            }
        }
        Ok(())
    }

    fn note_substitutions(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let (mut files, mut scripts) = (command.arguments.texts(), command.arguments.values_of("-e"));
        files.retain(|file| !file.is_empty());
        scripts.extend((scripts.is_empty() && !files.is_empty()).then(|| files.remove(0)));
        for script in scripts {
            self.keep(8 * script.len())?;
            let Some((operation, is_exact)) = read_sed(script) else { continue };
            files.iter().try_for_each(|file| self.change(&self.paths_of(file)?, &operation, is_exact))?;
        }
        Ok(())
    }

    /// A diff is in a file that an option or an operand names, or else on the input.
    fn note_diffs(&mut self, command: &RecordedCommand<'_>, is_git: bool) -> Limited {
        let (arguments, words) = (command.arguments, command.words());
        let has = |option: &str| words.iter().any(|word| word == option);
        if !has("--apply") && ["--check", "--stat", "--numstat", "--summary", "--cached"].into_iter().any(has)
        {
            return Ok(());
        }
        let value = |options: [&str; 2]| {
            words.iter().enumerate().find_map(|(at, word)| {
                let rest = options.iter().find_map(|option| word.strip_prefix(option))?;
                if rest.is_empty() {
                    words.get(at + 1).map(String::as_str)
                } else {
                    Some(rest.trim_start_matches('='))
                }
            })
        };
        let operands: Vec<_> =
            arguments.texts().into_iter().filter(|name| !matches!(*name, "apply" | "am" | "-")).collect();
        let (named, mut files) = operands.split_at(usize::from(!is_git && !operands.is_empty()));
        let given = arguments.values(Role::Read);
        files = if given.is_empty() { files } else { &given };
        let mut sources: Vec<_> =
            files.iter().map(|name| Ok(vec![self.file_content(name)?])).collect::<Limited<_>>()?;
        sources.extend(sources.is_empty().then(|| self.input_content()));
        let strip = value(["-p", "--strip"]).and_then(|count| count.parse().ok());
        let folder = value(["--directory", "--directory"]).filter(|_| is_git).unwrap_or(".");
        for source in sources {
            for diff in self.texts_of(&source)? {
                self.keep(16 * diff.len())?;
                let mut changes = read_diff(&diff, strip, arguments.has("-R") || has("--reverse"));
                // Without `-p`, `patch` takes a file's bare name.
                let bare = (!is_git && strip.is_none())
                    .then(|| read_diff(&diff, Some(usize::MAX), arguments.has("-R")));
                changes.extend(bare.into_iter().flatten().filter(|_| named.is_empty()));
                for (path, operation) in &mut changes {
                    *path =
                        named.first().map_or_else(|| format!("{folder}/{path}"), |name| (*name).to_owned());
                    *path = path.strip_prefix("./").unwrap_or(path).to_owned();
                    let access = if *operation == Operation::Delete { Access::Delete } else { Access::Write };
                    self.file(path, access, Extent::Untouched, true)?;
                }
                self.apply_changes(changes, is_git || strip.is_some())?;
            }
        }
        Ok(())
    }

    /// Their paths are as a patch spells them.
    fn apply_changes(&mut self, changes: Vec<(String, Operation)>, is_certain: bool) -> Limited {
        for (name, mut operation) in changes {
            if let Operation::Copy(from) = &mut operation {
                *from = self.resolve(from, self.state.directory.as_deref())?.text;
            }
            self.change(&self.paths_of(&name)?, &operation, is_certain)?;
        }
        Ok(())
    }

    /// As `npm pkg set scripts.a=b` and `jq '.scripts.a = "b"' package.json` do it.
    fn note_package_scripts(&mut self, words: &[String]) -> Limited {
        let scripts: Vec<_> = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["set-script", name, script, ..] => vec![(name, script)],
            ["pkg", "set", ref settings @ ..] | ["pm", "pkg", "set", ref settings @ ..] => settings
                .iter()
                .filter_map(|setting| setting.strip_prefix("scripts.")?.split_once('='))
                .collect(),
            [.., filter, "package.json"] => {
                filter.split(".scripts").skip(1).filter_map(assigned_by_jq).collect()
            }
            _ => return Ok(()),
        };
        for (name, script) in scripts {
            let entry = format!("{}: {}", Value::from(name), Value::from(word::without_globs(script)));
            self.change(&self.paths_of("package.json")?, &Operation::Put(Version::partial(entry)), false)?;
        }
        Ok(())
    }

    fn note_alias(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let mut words = command.words().iter().skip_while(|word| *word != "config");
        let name = words.find_map(|word| word.to_lowercase().strip_prefix("alias.").map(str::to_owned));
        let Some(name) = name else { return Ok(()) };
        let has = |options: &[&str]| command.words().iter().any(|word| options.contains(&word.as_str()));
        let operation = match words.next() {
            _ if has(&["--unset", "--unset-all", "unset"]) => Operation::Delete,
            Some(value) if !has(&["--get", "--get-all", "get"]) => {
                Operation::Put(Version::whole(word::without_globs(value)))
            }
            _ => return Ok(()),
        };
        // One that is set for another repository replaces nothing here.
        let is_here = !has(&["-C", "--file", "-f", "--system", "--worktree", "--add"]);
        self.change(&[alias_path(&name, has(&["--global"]))], &operation, is_here)
    }
}

/// Stands for output that cannot be told. To a shell and to Python it is a comment.
const UNKNOWN_LINE: &str = "\n#\0\n";

/// The key and the text in `.a = "b"` or `["a"] = "b"`.
fn assigned_by_jq(filter: &str) -> Option<(&str, &str)> {
    let (key, value) = filter.split_once('=')?;
    Some((
        key.trim_matches(['.', '[', ']', '"', ' ']),
        value.trim_start().strip_prefix('"')?.split('"').next()?,
    ))
}

/// An alias is kept as if it were a file.
pub(super) fn alias_path(name: &str, is_global: bool) -> String {
    format!("git config {}alias.{name}", if is_global { "--global " } else { "" })
}
