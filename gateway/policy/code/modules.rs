//! The main program, the written modules that it imports, and the texts that it evaluates.

use std::cell::Cell;
use std::rc::Rc;

use super::arguments::Arguments;
use super::heap::{self, Kind};
use super::host::{Contact, EarlierCode, Effect, Program};
use super::meaning::{Language, Meaning, PeerKind};
use super::network::ANSWER;
use super::paths::parent;
use super::tree::{Binding, Depth, Input, Name, Node, PLACEHOLDER, THIS};
use super::value::Value;
use super::{Read, Reader, STEP, javascript, perl_ruby, python};
use crate::policy::word::{self, COMPUTED};

const MAX_SOURCE_BYTES: usize = 1 << 20;
/// How many folders modules are looked for in, and how many modules a name is.
const MAX_PLACES: usize = 16;
const JAVASCRIPT_ENDS: [&str; 7] = ["", ".js", ".ts", ".mjs", ".cjs", "/index.js", "/index.ts"];

/// Where the current code stands.
pub struct Source {
    pub path: Option<Name>,
    pub lines: Lines,
}

#[derive(Clone, Copy)]
pub enum Lines {
    /// The number of its first line.
    From(usize),
    /// All of it counts as on this line, if that is known.
    At(Option<usize>),
}

impl Reader<'_> {
    pub(super) fn main(&mut self, program: &Program<'_>) -> Read {
        let own = program.path.map(Value::text);
        let mut words = match self.language {
            Language::Python => vec![own.unwrap_or(Value::text("-c"))],
            Language::JavaScript => [Value::text("node")].into_iter().chain(own).collect(),
            Language::Perl | Language::Ruby => Vec::new(),
        };
        self.hold(program.arguments.iter().map(|word| STEP + word.len()).sum())?;
        words.extend(program.arguments.iter().map(|word| Value::text(word)));
        let is_exact =
            !program.arguments.iter().any(|word| word.contains(word::SPLITS) || word::is_glob(word));
        self.command_line = self.new_list(words, is_exact)?;
        self.module_folders.push(program.path.map_or(".", parent).into());
        self.modules.extend(program.path.map(|path| (path.into(), Value::Table(heap::MAIN))));
        self.prepare_module(if program.is_test { "test" } else { "__main__" })?;
        for module in program.preloaded {
            self.import(module, false)?;
        }
        self.recall(program.earlier)?;
        self.run_source(program.text, program.first_line.is_none())?;
        if program.is_test {
            self.run_tests()?;
        }
        // The rest of the file may call what a part of it defines.
        let defined = if program.first_line.is_none() { self.closures.len() } else { 0 };
        for closure in 0..defined {
            if !self.closures[closure].function.usage.get().is_read {
                self.call_back(&Value::Function(closure, None), Vec::new())?;
            }
        }
        for callback in std::mem::take(&mut self.callbacks) {
            self.perhaps(|reader| reader.apply(&callback, &Arguments::open(Vec::new())))?;
        }
        if self.has_skipped {
            self.scan_for_addresses(program.text)?;
        }
        let files: Vec<_> = std::mem::take(&mut self.files_run).into_iter().collect();
        if !files.is_empty() {
            let bytes = files.iter().map(|path| STEP + path.len()).sum();
            self.report(Effect::RunFiles(files), bytes)?;
        }
        self.flush()
    }

    fn recall(&mut self, earlier: &[EarlierCode]) -> Read {
        self.is_past = true;
        for code in earlier {
            let run = |reader: &mut Self| reader.run_source(&code.text, false);
            if code.has_failed { self.perhaps_in_part(run) } else { run(self) }?;
            self.flush()?;
            self.steps = 0;
        }
        (self.callbacks, self.files_run, self.has_skipped, self.is_past) = Default::default();
        Ok(())
    }

    /// Gives the current scope the variables that tell a module about itself.
    fn prepare_module(&mut self, name: &str) -> Read {
        let (module, path) = (Value::Table(self.scope), self.source.path.clone());
        let folder = Value::text(path.as_deref().map_or(".", parent));
        let file = path.map_or(Value::Unknown, Value::Text);
        let variables = match self.language {
            Language::Python => vec![("__name__", Value::text(name)), ("__file__", file)],
            Language::JavaScript => {
                let url = self.joined(&["file://", &file.to_text()])?;
                let is_main = Value::Truth(self.scope == heap::MAIN);
                let fields = [
                    ("url", url),
                    ("filename", file.clone()),
                    ("dirname", folder.clone()),
                    ("dir", folder.clone()),
                    ("main", is_main),
                ];
                let meta = self.new_object(fields.map(|(name, value)| (name.into(), value)))?;
                let exports = self.new_object([])?;
                vec![
                    ("module", module),
                    ("exports", exports),
                    ("import.meta", meta),
                    ("__filename", file),
                    ("__dirname", folder),
                ]
            }
            Language::Perl | Language::Ruby => {
                let fields = self.new_object([])?;
                vec![
                    (THIS, fields),
                    ("__FILE__", file.clone()),
                    ("$0", file.clone()),
                    ("$PROGRAM_NAME", file),
                    ("__dir__", folder.clone()),
                    ("$FindBin::Bin", folder),
                ]
            }
        };
        variables
            .into_iter()
            .try_for_each(|(name, value)| self.set_variable(&name.into(), value, Binding::Block))
    }

    fn run_source(&mut self, text: &str, is_partial: bool) -> Read<Value> {
        if text.len() > MAX_SOURCE_BYTES {
            return self.scan_for_addresses(text).map(|()| Value::Unknown);
        }
        // A long program is not yet a reason to read it coarsely.
        let steps = self.steps;
        let (tree, tokens, is_cut) = self.parse(text, is_partial)?;
        if is_cut {
            self.scan_for_addresses(text)?;
        }
        self.hold(2 * (text.len() + STEP * tokens))?;
        self.steps = steps + 1;
        let value = self.evaluate(&tree)?;
        self.jump = None;
        Ok(value)
    }

    /// Also gives the number of tokens, and whether something is left out.
    fn parse(&self, text: &str, is_partial: bool) -> Read<(Node, usize, bool)> {
        let (budget, tokens, depth) = (self.budget, Cell::new(0), Depth::default());
        budget.spend(16 * STEP + 24 * text.len())?;
        let tree = budget.temporarily(|| {
            budget.keep(12 * text.len())?;
            let has_gaps = is_partial || word::is_computed(text);
            let text = word::without_globs(text.trim_start_matches('\u{feff}')).replace("\r\n", "\n");
            let text = text.replace(COMPUTED, &PLACEHOLDER.to_string());
            let input = Input { text: &text, has_gaps, budget, tokens: &tokens, depth: &depth };
            match self.language {
                Language::Python => python::parse(input),
                Language::JavaScript => javascript::parse(input),
                Language::Perl | Language::Ruby => perl_ruby::parse(input, self.language),
            }
        })?;
        Ok((tree, tokens.get(), depth.is_cut()))
    }

    pub(super) fn call_loader(&mut self, meaning: Meaning, arguments: &Arguments) -> Read<Value> {
        let first = arguments.get(0, &["name"]).unwrap_or(&Value::Unknown);
        let text = first.to_text();
        match (meaning, first) {
            (Meaning::ImportAll, _) => {
                self.wildcards.extend((self.wildcards.len() < MAX_PLACES).then(|| first.clone()));
                Ok(Value::Nothing)
            }
            (Meaning::AddModuleFolder, _) => {
                let folders = self.paths(&arguments.positional)?.into_iter().map(Name::from);
                self.module_folders
                    .extend(folders.take(MAX_PLACES.saturating_sub(self.module_folders.len())));
                Ok(Value::Nothing)
            }
            (Meaning::Evaluate, Value::Content(content)) => self.include(&content.path),
            (Meaning::Evaluate, _) if first.as_text().is_none() => {
                if self.is_answer(first)? {
                    self.report(Effect::RunDownload, 0)?;
                }
                self.note_unknown_code().map(|()| Value::Unknown)
            }
            (Meaning::LoadFile, _) => {
                let file = arguments.get(1, &["location", "path"]).unwrap_or(&Value::Unknown);
                self.paths(std::slice::from_ref(file))?.iter().try_for_each(|path| self.note_run(path))?;
                Ok(Value::Unknown)
            }
            (_, Value::Unknown | Value::Setting | Value::External(_)) => Ok(Value::Unknown),
            (Meaning::Evaluate, _) => {
                if word::is_computed(&text) {
                    self.note_unknown_code()?;
                }
                let source = Source { path: self.source.path.clone(), lines: Lines::At(self.line) };
                self.in_source(source, |reader| reader.run_source(&text, false))
            }
            (Meaning::RunFile, _) => {
                let paths = self.paths(std::slice::from_ref(first))?;
                paths.iter().try_fold(Value::Unknown, |_, path| self.include(path))
            }
            (Meaning::Import | Meaning::ImportBeside, _) => {
                self.import(&text, meaning == Meaning::ImportBeside)
            }
            (Meaning::ImportRoot, _) => {
                let module = self.import(&text, false)?;
                let root = text.split_once('.').filter(|_| arguments.get(3, &["fromlist"]).is_none());
                root.map_or(Ok(module), |(root, _)| self.import(root, false))
            }
            _ => Ok(Value::Unknown),
        }
    }

    fn is_answer(&mut self, value: &Value) -> Read<bool> {
        let name = match value {
            Value::External(name) => name,
            Value::Peer(own) => return Ok(self.peers[own.peer].kind == PeerKind::Started),
            _ => return Ok(false),
        };
        name.match_indices("()").try_fold(name.starts_with(ANSWER), |so_far, (end, _)| {
            Ok(so_far || self.meaning(&name[..end])? == Some(Meaning::SOCKET))
        })
    }

    fn in_source(&mut self, source: Source, read: impl FnOnce(&mut Self) -> Read<Value>) -> Read<Value> {
        self.hold(STEP + source.path.as_deref().map_or(0, str::len))?;
        let outer = (std::mem::replace(&mut self.source, Rc::new(source)), self.line);
        let result = self.nested(read);
        (self.source, self.line) = outer;
        result
    }

    /// Reads a written file in the current scope.
    fn include(&mut self, path: &str) -> Read<Value> {
        self.flush()?;
        self.note_run(path)?;
        for (path, version) in self.host.written(path)? {
            if self.source.path.as_deref() != Some(&path) {
                let lines = if version.is_partial { Lines::At(None) } else { Lines::From(1) };
                let source = Source { path: Some(path.into()), lines };
                self.in_source(source, |reader| reader.run_source(&version.text, version.is_partial))?;
            }
        }
        Ok(Value::Unknown)
    }

    fn import(&mut self, name: &str, is_beside: bool) -> Read<Value> {
        // A relative name means something else in each folder.
        if let Some(module) = self.modules.get(name).filter(|_| !name.starts_with('.')) {
            return Ok(module.clone());
        }
        if name.starts_with("https://") || name.starts_with("http://") {
            return self.reach(Contact::Install, name, false).map(|()| Value::Unknown);
        }
        self.flush()?;
        self.hold(2 * MAX_PLACES * name.len())?;
        for path in self.module_paths(name, is_beside) {
            if self.language != Language::Python || !python::is_common_module(name) {
                self.note_run(&path)?;
            }
            if let Some(module) = self.load(&path, name)? {
                if self.language == Language::Python {
                    self.modules.insert(name.into(), module.clone());
                }
                return Ok(module);
            }
        }
        self.external(name.strip_prefix("node:").unwrap_or(name))
    }

    /// Where the model may have written the module.
    fn module_paths(&self, name: &str, is_beside: bool) -> Vec<String> {
        let beside = [Name::from(self.source.path.as_deref().map_or(".", parent))];
        let (stem, ends, is_beside): (_, &[&str], _) = match self.language {
            // Asking for a written file has the conversation read, which an everyday `python -c` should not cost.
            Language::Python if self.source.path.is_none() && python::is_common_module(name) => {
                return Vec::new();
            }
            Language::Python => {
                let rest = name.trim_start_matches('.');
                let up = "../".repeat((name.len() - rest.len()).saturating_sub(1));
                (up + &rest.replace('.', "/"), &[".py", "/__init__.py"], name.starts_with('.'))
            }
            Language::JavaScript if !name.starts_with(['.', '/']) && !name.starts_with("file://") => {
                return Vec::new();
            }
            // TypeScript names a module by the file that it is compiled to.
            Language::JavaScript => (
                name.trim_start_matches("file://").trim_end_matches(".js").to_owned(),
                &JAVASCRIPT_ENDS,
                true,
            ),
            Language::Perl => (name.replace("::", "/"), &["", ".pm"], false),
            Language::Ruby => (name.to_owned(), &["", ".rb"], is_beside),
        };
        let here = [Name::from(".")];
        let folders: &[Name] = match self.language {
            _ if is_beside => &beside,
            Language::Perl | Language::Ruby if name.starts_with('.') => &here,
            _ => &self.module_folders,
        };
        let starts = folders
            .iter()
            .map(|folder| if stem.starts_with('/') { stem.clone() } else { format!("{folder}/{stem}") });
        starts.flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect()
    }

    fn load(&mut self, path: &str, name: &str) -> Read<Option<Value>> {
        let mut modules = Vec::new();
        for (position, (path, version)) in self.host.written(path)?.into_iter().enumerate() {
            if let Some(module) = self.modules.get(path.as_str()).filter(|_| position == 0).cloned() {
                return self.exports_of(module).map(Some);
            }
            // Perl and Ruby share their names among all files.
            let has_own_scope = matches!(self.language, Language::Python | Language::JavaScript);
            let scope =
                if has_own_scope { self.new_table(Kind::Module(name.into()), None)? } else { heap::MAIN };
            self.modules.insert(path.as_str().into(), Value::Table(scope));
            let lines = if version.is_partial { Lines::At(None) } else { Lines::From(1) };
            let outer = std::mem::replace(&mut self.scope, scope);
            self.in_source(Source { path: Some(path.into()), lines }, |reader| {
                if has_own_scope {
                    reader.prepare_module(name)?;
                } else {
                    // It is not the file that `$0` names.
                    reader.scope = reader.new_table(Kind::Block, Some(heap::MAIN))?;
                    let file = reader.source.path.clone().map_or(Value::Unknown, Value::Text);
                    reader.set_variable(&"__FILE__".into(), file, Binding::Block)?;
                }
                // An indented part is inside a function, which importing does not call.
                let is_inner =
                    version.is_partial && version.text.trim_start_matches('\n').starts_with([' ', '\t']);
                if is_inner {
                    Ok(Value::Unknown)
                } else {
                    reader.run_source(&version.text, version.is_partial)
                }
            })?;
            self.scope = outer;
            modules.push(self.exports_of(Value::Table(scope))?);
        }
        if modules.is_empty() { Ok(None) } else { self.either(&modules).map(Some) }
    }

    fn exports_of(&mut self, module: Value) -> Read<Value> {
        if self.language == Language::JavaScript {
            self.member(&module, &Value::text("exports"))
        } else {
            Ok(module)
        }
    }
}
