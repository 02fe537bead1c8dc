//! Finding the files that a repository's hooks run: their scripts, and the scripts that those name in turn.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::hook::{Handler, Hook};
use super::pins::open_regular;
use super::scripts::SCRIPT_ENDINGS;
use crate::policy::action::{Action, Target};
use crate::policy::path::{below, normalise};
use crate::policy::shell::code_files;

const MAX_FILES: usize = 500;
const MAX_SEARCHED_BYTES: u64 = 256 << 10;
/// The system's programs change with its updates, and no repository can change them.
const SYSTEM_FOLDERS: [&str; 6] = ["/usr", "/bin", "/sbin", "/opt/homebrew", "/nix", "/dev"];
const MORE_ENDINGS: [&str; 5] = [".awk", ".jq", ".sed", ".mk", ".ps1"];
/// Programs that take their commands from a file which they are not given.
const RUNNERS: [(&[&str], &[&str]); 4] = [
    (&["make", "gmake"], &["GNUmakefile", "makefile", "Makefile"]),
    (&["just"], &["justfile", "Justfile", ".justfile"]),
    (&["npm", "npx", "pnpm", "yarn", "bun"], &["package.json"]),
    (&["pre-commit"], &[".pre-commit-config.yaml"]),
];
const FOLDER_OPTIONS: [&str; 5] = ["-C", "--directory", "--prefix", "--dir", "--cwd"];
const FILE_OPTIONS: [&str; 5] = ["-f", "--file", "--makefile", "--justfile", "--config"];

/// With the files that would be run if they appeared. `root` is the folder in which the hooks run.
pub fn code_of<'h>(hooks: impl Iterator<Item = &'h Hook>, root: &str) -> Result<BTreeSet<String>, String> {
    let mut search = Search { root, found: BTreeSet::new(), unread: Vec::new() };
    for hook in hooks {
        let Handler::Script { text, .. } = &hook.handler else { continue };
        let actions = hook.actions(Path::new(root));
        let is_own = |path: &String| {
            below(path, root).is_some() || SYSTEM_FOLDERS.iter().all(|system| below(path, system).is_none())
        };
        let implied = actions.iter().flat_map(|action| implied_files(action, root));
        code_files(&actions).into_iter().chain(implied).filter(is_own).for_each(|path| search.add(path));
        let written = actions.iter().filter(|action| matches!(action.target, Target::Write(_)));
        let written: Vec<_> = written.filter_map(|action| Some(action.file()?.text())).collect();
        search.add_named(text, root, &written);
    }
    while let Some(script) = search.unread.pop() {
        if search.found.len() > MAX_FILES {
            return Err(format!("the hooks name more than {MAX_FILES} files of code"));
        }
        let (folder, name) = script.rsplit_once('/').unwrap_or_default();
        // A runner's file names most of the project, whichever of its commands is used.
        if RUNNERS.iter().all(|(_, files)| !files.contains(&name)) {
            search.add_named(&start_of(&script), folder, &[]);
        }
    }
    Ok(search.found)
}

struct Search<'a> {
    root: &'a str,
    found: BTreeSet<String>,
    unread: Vec<String>,
}

impl Search<'_> {
    fn add(&mut self, path: String) {
        if !Path::new(&path).is_dir() && self.found.insert(path.clone()) {
            self.unread.push(path);
        }
    }

    /// The text may be in any language, so this goes by its words. `folder` is the one that it lies in.
    fn add_named(&mut self, text: &str, folder: &str, left_out: &[&str]) {
        let is_of_path = |letter: char| letter.is_alphanumeric() || "_-./@+$".contains(letter);
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        for line in lines.collect::<BTreeSet<_>>() {
            let loads = line.starts_with(". ")
                || ["source ", "import", "require", "from "].iter().any(|word| line.contains(word));
            // What comes before a path, as in `$(dirname "$0")/lib.sh` or `$HERE/lib.sh`, is one of the two folders.
            let names = line.split(|letter| !is_of_path(letter)).map(|word| match word.strip_prefix('$') {
                Some(rest) => rest.split_once('/').unwrap_or_default().1,
                None => word,
            });
            for name in names.filter(|name| name.contains(char::is_alphanumeric)).collect::<BTreeSet<_>>() {
                for path in [folder, self.root].map(|start| normalise(&format!("{start}/{name}"))) {
                    if below(&path, self.root).is_none() || left_out.contains(&path.as_str()) {
                        continue;
                    }
                    let is_loaded = loads && name.contains('/');
                    let endings = ["", ".js", ".cjs", ".ts", ".rb", "/index.js"];
                    let spellings = endings.iter().take(if loads { endings.len() } else { 1 });
                    let paths = spellings.map(|ending| format!("{path}{ending}"));
                    paths.filter(|path| is_code(path, is_loaded)).for_each(|path| self.add(path));
                }
            }
            // Python looks beside the script first, so even `import json` would run a file that appeared there.
            let root = self.root;
            let modules = imported_modules(line).flat_map(|module| {
                let from_root =
                    module_files(&module, root).into_iter().filter(|path| Path::new(path).exists());
                module_files(&module, folder).into_iter().chain(from_root)
            });
            modules.filter(|path| below(path, root).is_some()).for_each(|path| self.add(path));
        }
    }
}

/// The files that a command runs without naming them.
fn implied_files(action: &Action, root: &str) -> Vec<String> {
    let Target::Execute(command) = &action.target else { return Vec::new() };
    let (program, folder) = (command.program(), command.directory.as_deref().unwrap_or(root));
    let modules = command.words.windows(2).filter(|pair| program.starts_with("python") && pair[0] == "-m");
    let of_modules = modules.flat_map(|pair| module_files(&format!("{}.__main__", pair[1]), folder));
    let runner = RUNNERS.iter().filter(|(programs, _)| programs.contains(&program.as_str()));
    let names: Vec<_> = runner.flat_map(|(_, files)| *files).collect();
    let placed = |name: &str| {
        normalise(&if name.starts_with('/') { name.to_owned() } else { format!("{folder}/{name}") })
    };
    let mut files: Vec<_> = of_modules.collect();
    if !names.is_empty() {
        let folders = option_values(&command.words, &FOLDER_OPTIONS).into_iter().chain(["."]).map(placed);
        files.extend(folders.flat_map(|folder| names.iter().map(move |name| format!("{folder}/{name}"))));
        files.extend(option_values(&command.words, &FILE_OPTIONS).into_iter().map(placed));
    }
    let endings: &[&str] = match program.as_str() {
        "node" | "bun" => &[".js", "/index.js", "/package.json"],
        _ if program.starts_with("python") => &["/__main__.py"],
        _ => &[],
    };
    let script = command.words.iter().skip(1).find(|word| !word.starts_with('-')).map(|word| placed(word));
    let spellings =
        script.iter().flat_map(|script| endings.iter().map(move |ending| format!("{script}{ending}")));
    files.extend(spellings.filter(|path| Path::new(path).is_file()));
    files
}

/// As in `-C api`, `-Capi` and `--directory=api`.
fn option_values<'w>(words: &'w [String], options: &[&str]) -> Vec<&'w str> {
    let value = |at: usize, option: &str| match words[at].strip_prefix(option)? {
        "" => words.get(at + 1).map(String::as_str),
        rest if option.starts_with("--") => rest.strip_prefix('='),
        rest => Some(rest),
    };
    (1..words.len()).filter_map(|at| options.iter().find_map(|option| value(at, option))).collect()
}

/// Of a line of Python. What is taken from a module may be a module too, if the file is there.
fn imported_modules(line: &str) -> impl Iterator<Item = String> {
    let line = line.split(['#', ';']).next().unwrap_or_default();
    let is_python = !line.contains(['"', '\'', '{']);
    let (package, names) = match line.strip_prefix("from ") {
        Some(rest) => rest.split_once(" import ").unwrap_or_default(),
        None => ("", line.strip_prefix("import ").unwrap_or_default()),
    };
    let names =
        names.split(',').filter_map(|name| name.trim_start_matches([' ', '(']).split([' ', ')']).next());
    names.filter(move |name| is_python && !name.is_empty()).map(move |name| format!("{package}.{name}"))
}

/// Where Python would look for each part of a dotted name, as far as the packages are there.
fn module_files(module: &str, folder: &str) -> Vec<String> {
    let (mut path, mut files) = (folder.to_owned(), Vec::new());
    let is_name = |name: &&str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    for name in module.split('.').filter(|name| !name.is_empty()).take_while(is_name) {
        path = format!("{path}/{name}");
        files.extend([format!("{path}.py"), format!("{path}/__init__.py")]);
        if !Path::new(&path).is_dir() {
            break;
        }
    }
    files
}

fn is_code(path: &str, is_loaded: bool) -> bool {
    let has_ending = || SCRIPT_ENDINGS.iter().chain(&MORE_ENDINGS).any(|ending| path.ends_with(ending));
    std::fs::metadata(path)
        .is_ok_and(|file| file.is_file() && (is_loaded || file.mode() & 0o111 != 0 || has_ending()))
}

/// Empty unless it is text.
fn start_of(path: &str) -> String {
    let mut bytes = Vec::new();
    let read = open_regular(Path::new(path), OFlags::empty())
        .and_then(|file| file.take(MAX_SEARCHED_BYTES).read_to_end(&mut bytes));
    if read.is_err() || bytes.contains(&0) {
        String::new()
    } else {
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
