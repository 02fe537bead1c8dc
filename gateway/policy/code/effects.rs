//! The calls that start commands, use files and reach hosts.

use super::arguments::Arguments;
use super::heap::DIRECTORY;
use super::host::{Effect, FileUse, Site, Transfer};
use super::meaning::{Language, Meaning};
use super::paths::{PATH_NAMES, some_of};
use super::value::{Content, Value};
use super::{BYTES_PER_STEP, Read, Reader, STEP};
use crate::policy::word::{self, COMPUTED};
use crate::policy::written::{Operation, Version};

/// What reporting an effect counts as, so that a loop does not report more than can be judged.
const EFFECT_STEPS: usize = 60;
const COMMAND_NAMES: [&str; 3] = ["args", "cmd", "command"];
/// They run their input or their last word as code.
const INTERPRETERS: [&str; 8] = ["sh", "bash", "zsh", "python", "python3", "node", "perl", "ruby"];

/// A file that is open for writing.
pub struct Output {
    path: Value,
    /// What has been written since the host was last told.
    text: String,
    appends: bool,
}

impl Reader<'_> {
    /// `None` for a meaning that is no effect.
    pub(super) fn call_effect(&mut self, meaning: Meaning, arguments: &Arguments) -> Read<Option<Value>> {
        let path = arguments.get(0, &PATH_NAMES).unwrap_or(&Value::Unknown);
        match meaning {
            Meaning::Shell | Meaning::Start | Meaning::StartNamed(_) | Meaning::StartProgram(_) => {
                self.start(meaning, arguments)?
            }
            Meaning::CloneRepository => {
                let given = [arguments.get(0, &["url"]), arguments.get(1, &["to_path"])];
                let words = [Value::text("clone")].into_iter().chain(given.into_iter().flatten().cloned());
                self.start(Meaning::StartProgram("git"), &Arguments::of(words.collect()))?
            }
            Meaning::Feed => self.feed(arguments.get(0, &["input"]).unwrap_or(&Value::Unknown))?,
            Meaning::File(FileUse::Read) => return self.open(path, "r").map(Some),
            Meaning::File(usage) => self.use_files(usage, std::slice::from_ref(path))?,
            Meaning::Files(usage) => self.use_files(usage, &arguments.positional)?,
            Meaning::FileAt(usage, position, name) => {
                self.use_files(usage, arguments.get(position, &[name]).cloned().as_slice())?;
            }
            Meaning::Remove => {
                let usage =
                    if self.is_on(arguments, "recursive")? { FileUse::DeleteTree } else { FileUse::Delete };
                self.use_files(usage, std::slice::from_ref(path))?;
            }
            Meaning::Transfer(kind) => self.transfer(kind, path, arguments.get(1, &["dst", "target"]))?,
            Meaning::Open if is_url(&path.to_text()) && self.language == Language::Ruby => {
                return self.send_request(None, "GET", arguments).map(Some);
            }
            Meaning::Open => {
                let mode =
                    self.option(arguments, &["mode", "flags"])?.filter(|mode| mode.as_text().is_some());
                return self.open(path, &mode.as_ref().unwrap_or(arguments.at(1)).to_text()).map(Some);
            }
            Meaning::OpenPerl => return self.open_perl(arguments).map(Some),
            Meaning::Write { appends } => {
                let flag = self.option(arguments, &["flag", "flags", "mode"])?;
                let appends = appends || flag.is_some_and(|flag| flag.to_text().starts_with('a'));
                let output = self.open(path, if appends { "a" } else { "w" })?;
                if let (Value::Output(output), Some(text)) = (&output, arguments.get(1, &["data"])) {
                    self.write(*output, text)?;
                }
                return Ok(Some(output));
            }
            Meaning::Network(network) => return self.call_network(network, arguments).map(Some),
            Meaning::Unpack(position, name) => {
                let folder = arguments.get(position, &[name]).cloned();
                self.use_files(FileUse::Modify, folder.as_slice())?;
                self.unpack(if position == 0 { &Value::Unknown } else { path }, folder.as_slice())?;
            }
            _ => return Ok(None),
        }
        Ok(Some(Value::Unknown))
    }

    pub(super) fn report(&mut self, effect: Effect, bytes: usize) -> Read {
        if self.is_past {
            return Ok(());
        }
        self.hold(4 * STEP + 2 * bytes)?;
        if matches!(effect, Effect::Change(..)) {
            // The same command may now run something else.
            self.reported = Default::default();
        } else if !self.reported.insert((effect.clone(), self.line)) {
            return Ok(());
        }
        self.spend(EFFECT_STEPS * BYTES_PER_STEP)?;
        self.host.report(&effect, Site { path: self.source.path.as_deref(), line: self.line })
    }

    fn spelt(&self, value: &Value) -> String {
        if self.is_filtered == Some(true) { some_of(&value.to_text()) } else { value.to_text().to_string() }
    }

    /// The paths of which something is known.
    pub(super) fn paths(&mut self, values: &[Value]) -> Read<Vec<String>> {
        let mut paths = Vec::new();
        for value in self.flattened(values)?.0.iter().flat_map(Value::alternatives) {
            let Some(text) = value.as_text().filter(|text| !text.is_empty()) else { continue };
            self.hold(STEP + 2 * text.len())?;
            let located = self.located(&Value::text(text.strip_prefix("file://").unwrap_or(text)))?;
            paths.extend(located.alternatives().iter().map(|path| self.spelt(path)));
        }
        paths.retain(|path| !is_unknown(path));
        Ok(paths)
    }

    pub(super) fn use_files(&mut self, usage: FileUse, values: &[Value]) -> Read {
        self.paths(values)?.into_iter().try_for_each(|path| {
            let bytes = path.len();
            self.report(Effect::File(usage, path), bytes)
        })
    }

    fn transfer(&mut self, kind: Transfer, from: &Value, to: Option<&Value>) -> Read {
        self.flush()?;
        let mut ends = [self.paths(std::slice::from_ref(from))?, self.paths(to.cloned().as_slice())?];
        ends.iter_mut().filter(|paths| paths.is_empty()).for_each(|paths| paths.push(COMPUTED.to_string()));
        for (from, to) in ends[0].iter().flat_map(|from| ends[1].iter().map(move |to| (from, to))) {
            self.report(
                Effect::Transfer { kind, from: from.clone(), to: to.clone() },
                from.len() + to.len(),
            )?;
        }
        Ok(())
    }

    pub(super) fn unpack(&mut self, archive: &Value, folders: &[Value]) -> Read {
        let archives = self.paths(std::slice::from_ref(archive))?;
        if archives.is_empty() {
            return self.note_saved(folders);
        }
        for to in self.paths(folders)? {
            for from in &archives {
                self.report(Effect::Unpack { from: from.clone(), to: to.clone() }, from.len() + to.len())?;
            }
        }
        Ok(())
    }

    fn start(&mut self, meaning: Meaning, arguments: &Arguments) -> Read {
        self.flush()?;
        self.last_started = None;
        let is_word =
            |value: &Value| !matches!(value, Value::Table(_) | Value::Nothing) && !value.is_callable();
        let mut given: Vec<_> = arguments.positional.iter().filter(|value| is_word(value)).cloned().collect();
        // As in `run(args=…)`, `spawn({cmd: …})` and `new Command(program, {args: …})`.
        given.extend(self.option(arguments, if given.is_empty() { &COMMAND_NAMES } else { &["args"] })?);
        given.truncate(if meaning == Meaning::Shell { 1 } else { usize::MAX });
        let is_alone = matches!(given[..], [Value::Text(_)]);
        let (mut words, _) = self.flattened(&given)?;
        match meaning {
            Meaning::StartNamed(skipped) => {
                words.drain(..skipped.min(words.len()));
                words.drain(1.min(words.len())..2.min(words.len()));
            }
            Meaning::StartProgram(program) => words.insert(0, Value::text(program)),
            _ => {}
        }
        let has_shell = self.is_on(arguments, "shell")?;
        let is_script = has_shell || (is_alone && matches!(meaning, Meaning::Shell | Meaning::Start));
        let input = self.option(arguments, &["input", "stdin_data"])?.unwrap_or(Value::Nothing);
        let directory = self.option(arguments, &["cwd", "chdir"])?;
        let directory =
            directory.map_or(Ok(self.slots[DIRECTORY].clone()), |folder| self.located(&folder))?;
        words.extend([directory, input]);
        let report = |reader: &mut Self, values: &[Value]| {
            let [words @ .., directory, input] = values else { return Ok(Value::Unknown) };
            let bytes = values.iter().map(|value| STEP + value.weight()).sum();
            reader.hold(bytes)?;
            let words: Vec<_> = words.iter().map(|word| reader.spelt(word)).collect();
            let program = words.first().and_then(|own| own.rsplit('/').next()).unwrap_or_default();
            let has_unknown_code = words.last().is_some_and(|own| is_unknown(own))
                || (*input != Value::Nothing && input.as_literal().is_none());
            if has_unknown_code && (is_unknown(program) || INTERPRETERS.contains(&program)) {
                reader.note_unknown_code()?;
            }
            let (directory, input) = (reader.spelt(directory), input.as_text().map(|text| text.to_string()));
            if !words.iter().all(|word| is_unknown(word)) {
                let effect = match is_script {
                    true => Effect::Script { text: words.join(" "), directory, input },
                    false => Effect::Command { words, directory, input },
                };
                reader.last_started = Some(effect.clone());
                reader.report(effect, bytes)?;
            }
            Ok(Value::Unknown)
        };
        self.for_each_combination(&words, report).map(drop)
    }

    fn feed(&mut self, text: &Value) -> Read {
        let (Some(text), Some(mut effect)) = (text.as_text(), self.last_started.clone()) else {
            return Ok(());
        };
        let (bytes, input) = match &mut effect {
            Effect::Script { text, directory, input } => (text.len() + directory.len(), input),
            Effect::Command { words, directory, input } => {
                (words.iter().map(|word| STEP + word.len()).sum::<usize>() + directory.len(), input)
            }
            _ => return Ok(()),
        };
        let earlier = input.replace(text.to_string()).map_or(0, |own| own.len());
        self.report(effect, bytes + earlier + text.len())
    }

    fn open(&mut self, path: &Value, mode: &str) -> Read<Value> {
        let text = path.to_text();
        if let Some(script) = text.strip_prefix('|').filter(|_| self.language == Language::Ruby) {
            return self.call_builtin(Meaning::Shell, &Arguments::of(vec![Value::text(script)]));
        }
        if is_url(&text) {
            return self.call_builtin(Meaning::request("GET"), &Arguments::of(vec![path.clone()]));
        }
        let (paths, mode) = (std::slice::from_ref(path), mode.split(':').next().unwrap_or_default());
        // Anything longer is something else, such as an encoding.
        let has = |letters: &[char]| mode.len() <= 6 && mode.contains(letters);
        if !has(&['w', 'a', 'x']) {
            self.use_files(FileUse::Read, paths)?;
        }
        if !has(&['w', 'a', 'x', '+']) {
            let content = |path| Value::Content(Content { path, replaced: Vec::new() }.into());
            let contents: Vec<_> = self.paths(paths)?.into_iter().map(content).collect();
            return self.either(&contents);
        }
        let appends = has(&['a']) || !has(&['w', 'x']);
        self.use_files(if has(&['w']) && !appends { FileUse::Overwrite } else { FileUse::Modify }, paths)?;
        self.hold(2 * size_of::<Output>())?;
        let path = self.located(path)?;
        self.outputs.push(Output { path, text: String::new(), appends });
        Ok(Value::Output(self.outputs.len() - 1))
    }

    fn open_perl(&mut self, arguments: &Arguments) -> Read<Value> {
        let text = arguments.at(0).to_text();
        let (text, others) = (text.trim(), arguments.from(1));
        if text.starts_with('|') || text.ends_with('|') || text.starts_with("-|") {
            let words =
                if others.is_empty() { vec![Value::text(text.trim_matches('|'))] } else { others.to_vec() };
            return self.call_builtin(Meaning::Start, &Arguments::of(words));
        }
        let rest = text.trim_start_matches(['<', '>', '+']);
        let mode = match &text[..text.len() - rest.len()] {
            ">" | "+>" => "w",
            ">>" | "+>>" => "a",
            "+<" => "r+",
            _ => "r",
        };
        self.open(others.first().unwrap_or(&Value::text(rest.trim())), mode)
    }

    pub(super) fn output_method(
        &mut self,
        output: usize,
        name: &str,
        arguments: &Arguments,
    ) -> Read<Option<Value>> {
        // The file is an archive.
        if name == "add" {
            self.use_files(FileUse::ReadTree, std::slice::from_ref(arguments.at(0)))?;
        }
        if !matches!(name, "write" | "writelines" | "writeFile" | "end" | "print" | "puts" | "say") {
            return Ok(None);
        }
        for text in self.flattened(&arguments.positional)?.0.iter().filter(|text| !text.is_callable()) {
            self.write(output, text)?;
            if matches!(name, "puts" | "say") {
                self.write(output, &Value::text("\n"))?;
            }
        }
        self.call_unknown(arguments).map(Some)
    }

    pub(super) fn write_unknown(&mut self, output: usize) -> Read {
        // The path is where it was when the file was opened.
        for path in self.outputs[output].path.clone().alternatives() {
            let path = path.to_text();
            if self.has_fetched && !is_unknown(&path) {
                self.report_path(Effect::Save, path.to_string())?;
            }
        }
        Ok(())
    }

    pub(super) fn write(&mut self, output: usize, value: &Value) -> Read {
        for value in value.alternatives() {
            if !matches!(value, Value::Content(_) | Value::Number(_)) && value.as_literal().is_none() {
                self.write_unknown(output)?;
            }
            if let Value::Content(content) = value {
                self.change(output, Operation::Copy(content.path.clone()), content.path.len())?;
                for (old, new) in &content.replaced {
                    let operation = Operation::Replace {
                        old: old.to_string(),
                        new: new.to_string(),
                        is_everywhere: true,
                    };
                    self.change(output, operation, old.len() + new.len())?;
                }
                self.outputs[output].appends = true;
            } else if self.is_thorough() || self.outputs[output].text.is_empty() {
                let text = value.to_text();
                self.hold(STEP + 2 * text.len())?;
                self.unflushed.push(output);
                self.outputs[output].text.push_str(&word::without_globs(&text));
            }
        }
        Ok(())
    }

    /// Tells the host what has been written, before something may use it.
    pub(super) fn flush(&mut self) -> Read {
        for output in std::mem::take(&mut self.unflushed) {
            let text = std::mem::take(&mut self.outputs[output].text);
            if !is_unknown(&text) {
                let bytes = text.len();
                let operation = match std::mem::replace(&mut self.outputs[output].appends, true) {
                    true => Operation::Append(text.into()),
                    false => Operation::Put(Version::whole(text)),
                };
                self.change(output, operation, bytes)?;
            }
        }
        Ok(())
    }

    fn change(&mut self, output: usize, operation: Operation, bytes: usize) -> Read {
        for path in self.outputs[output].path.clone().alternatives() {
            let path = path.to_text().to_string();
            if !is_unknown(&path) && !matches!(&operation, Operation::Copy(from) if *from == path) {
                self.report(Effect::Change(path, operation.clone()), bytes)?;
            }
        }
        Ok(())
    }
}

fn is_url(text: &str) -> bool {
    text.contains("://") && !text.starts_with("file://")
}

fn is_unknown(text: &str) -> bool {
    text.trim_matches([COMPUTED, word::SPLITS, ' ', '\n']).is_empty()
}
