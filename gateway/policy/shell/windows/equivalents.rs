//! Recording a command of either shell, and reading it as the Unix command that does the same.

use std::sync::Arc;

use super::binding::Bound;
use super::environment::{split_name, with_wildcards};
use crate::policy::action::{Action, Command, Target};
use crate::policy::budget::STEP;
use crate::policy::path::Extent;
use crate::policy::programs::{Access, name_of};
use crate::policy::shell::command::{Invocation, is_all_computed};
use crate::policy::shell::content::Content;
use crate::policy::shell::syntax::is_name;
use crate::policy::shell::writes::Output;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES, Stream, size_of_words};
use crate::policy::windows::table::{self, Does, Section, TABLE};
use crate::policy::word::{self, ANY_TEXT, COMPUTED};

/// The ends that a shell adds to the name of a script.
const SCRIPT_ENDS: [&str; 3] = [".ps1", ".bat", ".cmd"];

impl Interpreter<'_> {
    /// For a command that is part of its shell. It is the wrapper of what `follow` finds.
    pub(super) fn record_builtin<T>(
        &mut self,
        (words, spelt): (Vec<String>, &str),
        needs_allow: bool,
        follow: impl FnOnce(&mut Self) -> Limited<T>,
    ) -> Limited<T> {
        self.spend(24 * STEP + 3 * size_of_words(&words))?;
        self.keep(size_of::<Command>() + 3 * STRING_BYTES + spelt.len() + 2 * size_of_words(&words))?;
        self.pipeline_text.push(self.quoted(&words)?);
        let (directory, wrapper) = (self.state.directory.clone(), self.wrapper.clone());
        let command =
            Arc::new(Command { words, source: spelt.to_owned(), directory, wrapper, ..Command::default() });
        self.record(Action { inferred: !needs_allow, ..Action::new(Target::Execute(Arc::clone(&command))) })?;
        let outer = self.wrapper.replace(Arc::clone(&command));
        self.last_command = Some(command);
        let result = follow(self)?;
        self.wrapper = outer;
        Ok(result)
    }

    /// The command at this position runs code that cannot be told, which may be what came before it.
    pub(super) fn runs_unknown_code(&mut self, position: usize, why: &str) -> Limited {
        self.actions[position].unreadable = Some(why.to_owned());
        self.note_run_output(position)?;
        self.set_code_sources(position, self.upstream_programs()?)
    }

    pub(super) fn set_code_sources(&mut self, position: usize, code_from: Vec<String>) -> Limited {
        if let Target::Execute(command) = &mut self.actions[position].target {
            self.budget.keep(size_of::<Command>() + size_of_words(&command.words) + command.source.len())?;
            *command = Arc::new(Command { code_from, ..Command::clone(command) });
        }
        Ok(())
    }

    pub(super) fn run_program(
        &mut self,
        mut words: Vec<String>,
        spelt: &str,
        input: &Stream,
    ) -> Limited<Stream> {
        // What was meant for bash is judged as bash would run it.
        let setting = |word: &String| {
            word.split_once('=').map(|(name, value)| (name.to_owned(), vec![value.to_owned()]))
        };
        let assigned = words.iter().take(words.len().saturating_sub(1)).map_while(setting);
        let assigned: Vec<_> = assigned.take_while(|(name, _)| is_name(name)).collect();
        words.drain(..assigned.len());
        self.keep(size_of_words(&words))?;
        let (spelt_words, position) = (words.clone(), self.actions.len());
        let Some(first) = words.first_mut() else { return Ok(Stream::Unknown) };
        if first.contains(['\\', '/']) {
            *first = self.file_name(first)?.unwrap_or_else(|| COMPUTED.to_string());
        }
        self.keep(size_of_words(&words))?;
        let invocation = Invocation { words: words.clone(), spelt, assigned, input: input.clone() };
        let output = self.with_input(input, |shell| shell.invoke(invocation))?;
        let (name, arguments) = (&words[0], &words[1..]);
        if table::find(Section::Programs, &name_of(name)).is_none() {
            self.note_shares_among(&spelt_words, position)?;
        }
        // `cmd` runs a file of the working directory by its bare name.
        if SCRIPT_ENDS.iter().chain(&[".exe"]).any(|end| name.to_lowercase().ends_with(end))
            && !name.contains('/')
        {
            self.note_script(position, name)?;
        }
        if !split_name(name).1.contains('.') {
            SCRIPT_ENDS
                .iter()
                .try_for_each(|end| self.run_named(None, &format!("{name}{end}"), arguments, false))?;
        } else if name.len() > 1 && !name.contains('/') {
            self.run_named(None, name, arguments, false)?;
        }
        Ok(output)
    }

    fn with_input<T>(&mut self, input: &Stream, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        let contents = match input {
            Stream::Text(text) => Some([self.keep(2 * text.len()).map(|()| Content::text(text))?].into()),
            Stream::File(name) => Some([self.file_content(name)?].into()),
            _ => None,
        };
        let outer = std::mem::replace(&mut self.stdin, contents);
        let result = read(self);
        self.stdin = outer;
        result
    }

    /// `text` is what goes into the file, if that is known. The actions from `start` on have printed it.
    pub(super) fn redirect_to(
        &mut self,
        target: &str,
        appends: bool,
        text: Option<&str>,
        start: usize,
    ) -> Limited {
        let Some(name) = self.file_name(target)? else { return Ok(()) };
        self.pipeline_text.push(format!("{} {}", if appends { ">>" } else { ">" }, self.quoted(&[&name])?));
        let outer = std::mem::replace(&mut self.wrapper, self.last_command.clone());
        let position = self.actions.len();
        self.file(&name, if appends { Access::Write } else { Access::Replace }, Extent::Untouched, false)?;
        self.wrapper = outer;
        self.note_share(target, position)?;
        self.note_writers(start)?;
        self.note_saved(&self.paths_of(&name)?)?;
        let Some(text) = text else { return Ok(()) };
        self.keep(2 * text.len())?;
        self.write_output(&Output { paths: self.paths_of(&name)?, appends }, &[Content::text(text)])
    }

    /// The actions from `start` on print into the target.
    pub(super) fn note_destination(&mut self, target: &str, start: usize) -> Limited {
        let name = if target.eq_ignore_ascii_case("con") { None } else { Some(self.file_name(target)?) };
        name.map_or(Ok(()), |name| {
            self.note_output(start..self.actions.len(), name.as_deref().unwrap_or("/dev/null"))
        })
    }

    /// All that is found this way is inferred.
    pub(super) fn run_inferred(&mut self, words: Vec<String>, input: &Stream) -> Limited {
        let start = self.actions.len();
        let invocation = Invocation { words, input: input.clone(), ..Invocation::default() };
        self.nested(|shell| shell.with_input(input, |shell| shell.invoke(invocation)))?;
        self.actions_from(start)?.iter_mut().for_each(|action| action.inferred = true);
        Ok(())
    }

    pub(super) fn read_file(&mut self, spelt: &str) -> Limited {
        self.file_name(spelt)?
            .map_or(Ok(()), |name| self.run_inferred(vec!["cat".to_owned(), name], &Stream::Nothing))
    }

    pub(super) fn run_equivalent(&mut self, bound: &Bound, input: &Stream) -> Limited {
        let start = self.actions.len();
        self.run_form(bound, input)?;
        if bound.is_dry_run() { Ok(()) } else { self.note_parameters(bound, start) }
    }

    fn run_form(&mut self, bound: &Bound, input: &Stream) -> Limited {
        let entry = bound.known.entry;
        // Each word of a form goes over the arguments.
        self.spend(bound.size() * (1 + entry.like.iter().map(String::len).sum::<usize>() / 8))?;
        if bound.is_dry_run() {
            return Ok(());
        }
        if let Some(command) = &entry.registry {
            for key in [bound.texts("Path"), bound.texts("LiteralPath")]
                .concat()
                .iter()
                .filter_map(|path| key_of(path))
            {
                self.run_inferred(
                    command.split(' ').map(str::to_owned).chain([key]).collect(),
                    &Stream::Nothing,
                )?;
            }
        }
        let program = |form: &&String| if_given(form.split(' ').next().unwrap_or_default(), bound).is_some();
        let Some(form) = entry.like.iter().find(program) else { return Ok(()) };
        let mut words = Vec::<String>::new();
        for part in form.split(' ').filter_map(|part| if_given(part, bound)) {
            let Some((option, (name, end))) =
                part.split_once('<').and_then(|(start, rest)| Some((start, rest.split_once('>')?)))
            else {
                // `-r -f` is `-rf`, as rules spell it.
                let is_letter = |word: &str| word.len() == 2 && word.starts_with('-');
                match words.last_mut().filter(|last| is_letter(last) && is_letter(part)) {
                    Some(last) => last.push_str(&part[1..]),
                    None => words.push(part.to_owned()),
                }
                continue;
            };
            let (name, default) =
                name.split_once('=').map_or((name, None), |(name, default)| (name, Some(default)));
            let mut values = self.values_of(bound, name)?;
            if values.is_empty()
                && name == "Path"
                && (bound.is_given("Path") || bound.is_given("LiteralPath"))
            {
                // They name no files.
                return Ok(());
            }
            if let Some(default) = default.filter(|_| values.is_empty()) {
                values.extend(self.file_name(default)?);
            }
            for value in values {
                words.extend(
                    Some(option.to_owned())
                        .filter(|option| !option.is_empty())
                        .into_iter()
                        .chain([value + end]),
                );
            }
        }
        match entry.content.as_deref().filter(|name| bound.is_given(name)) {
            Some(name) => self.run_inferred(words, &lines(&bound.texts(name))),
            None => self.run_inferred(words, input),
        }
    }

    fn values_of(&self, bound: &Bound, name: &str) -> Limited<Vec<String>> {
        self.keep(bound.size())?;
        match name {
            "Path" => self.selected_files(bound),
            "Method" => Ok(bound.texts(name).iter().map(|method| method.to_uppercase()).collect()),
            "NewName" => {
                let (new, old) = (bound.text(name).unwrap_or_default(), self.named_files(bound)?);
                let folder = old.first().map_or("", |path| split_name(path).0);
                Ok(vec![format!("{}/{}", if folder.is_empty() { "." } else { folder }, split_name(&new).1)])
            }
            _ if TABLE.paths.iter().any(|own| own == name) => self.file_names(&bound.texts(name)),
            _ => Ok(bound.texts(name)),
        }
    }

    fn file_names(&self, spelt: &[String]) -> Limited<Vec<String>> {
        spelt.iter().filter_map(|name| self.file_name(name).transpose()).collect()
    }

    /// Those of `-Path` and `-LiteralPath`.
    pub(super) fn named_files(&self, bound: &Bound) -> Limited<Vec<String>> {
        let (is_new, name) = (bound.known.entry.does == Some(Does::Create), bound.text("Name"));
        let is_cmdlet = bound.known.name.contains('-');
        let mut files = self.file_names(&bound.texts("Path"))?;
        if !is_new {
            files.iter_mut().for_each(|file| *file = with_wildcards(file, is_cmdlet));
        } else if let Some(name) = name {
            files.extend((!bound.is_given("Path")).then(|| ".".to_owned()));
            self.keep(files.len() * (1 + name.len()))?;
            files.iter_mut().for_each(|folder| *folder = format!("{folder}/{}", name.replace('\\', "/")));
        }
        files.extend(self.file_names(&bound.texts("LiteralPath"))?);
        Ok(files)
    }

    /// The named files, or those in them that `-Filter` and `-Include` let through.
    pub(super) fn selected_files(&self, bound: &Bound) -> Limited<Vec<String>> {
        let (mut named, filters) = (self.named_files(bound)?, filters(bound));
        if !bound.is_given("Path")
            && !bound.is_given("LiteralPath")
            && bound.known.entry.does == Some(Does::List)
        {
            named.push(".".to_owned());
        }
        if filters.is_empty() {
            return Ok(named);
        }
        let (mut files, is_deep) = (Vec::new(), bound.has("Recurse") || bound.has("Depth"));
        for (path, filter) in named.iter().flat_map(|path| filters.iter().map(move |filter| (path, filter))) {
            self.keep(4 * (STRING_BYTES + path.len() + filter.len()))?;
            let folder = path.strip_suffix(ANY_TEXT).filter(|rest| rest.is_empty() || rest.ends_with('/'));
            let folder = folder.map_or(&**path, |folder| if folder.is_empty() { "." } else { folder });
            files.extend(is_deep.then(|| word::filtered(folder, filter)));
            files.extend(
                (!is_deep || !word::is_glob(filter))
                    .then(|| format!("{}/{filter}", folder.trim_end_matches('/'))),
            );
        }
        Ok(files)
    }
}

/// None, if one of them lets every name through.
pub fn filters(bound: &Bound) -> Vec<String> {
    let of = |name: &str| {
        let globs: Vec<_> = bound.texts(name).iter().map(|glob| with_wildcards(glob, false)).collect();
        if globs.iter().any(|glob| glob.trim_matches(ANY_TEXT).is_empty()) { Vec::new() } else { globs }
    };
    [of("Filter"), of("Include")].concat()
}

/// As a program's input, or a file's content.
pub fn lines(texts: &[String]) -> Stream {
    let text: String = texts.iter().flat_map(|line| [line, "\n"]).collect();
    if is_all_computed(&text) { Stream::Unknown } else { Stream::Text(text.into()) }
}

/// A word of a form without its condition, if that holds.
fn if_given<'f>(part: &'f str, bound: &Bound) -> Option<&'f str> {
    let Some((word, condition)) = part.split_once('?') else { return Some(part) };
    let holds = match condition.split_once('=') {
        Some((name, start)) => bound.text(name).is_some_and(|value| value.to_lowercase().starts_with(start)),
        None => bound.has(condition),
    };
    holds.then_some(word)
}

/// A key of the registry, as `reg` names it.
fn key_of(path: &str) -> Option<String> {
    let key = path.rsplit("::").next()?.replace('/', "\\");
    let is_key = key.get(..2)?.eq_ignore_ascii_case("hk") && (key.len() < path.len() || key.contains(':'));
    is_key.then(|| key.replacen(":\\", "\\", 1).replacen(':', "\\", 1))
}
