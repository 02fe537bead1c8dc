//! The written files that a runner of tests is given, or finds by itself.

use super::command::RecordedCommand;
use super::files::last_name;
use super::run_files::FileRun;
use super::{Interpreter, Limited, size_of_words};
use crate::policy::budget::STEP;
use crate::policy::runners::package::PackageRun;

/// Stands for any runner of Python's tests, as the program that runs a file.
pub(super) const PYTHON_TESTS: &str = "pytest";
const SCRIPT_ENDS: [&str; 8] = [".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"];
/// Of the tests that a runner finds by itself. Further ones are only scanned, so that a large suite is not denied for its cost.
const MAX_FOUND_BYTES: usize = 128 << 10;
/// Runners' options that take no value.
const SWITCHES: [&str; 9] = ["-q", "-qq", "-v", "-vv", "-x", "-s", "--", "--test", "--run"];
/// The words before a runner's operands.
const VERBS: [&str; 8] = ["run", "test", "watch", "related", "discover", "pytest", "unittest", "nose2"];

impl Interpreter<'_> {
    pub(super) fn follow_tests(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { name, arguments, .. } = *command;
        let first = command.words().first().map_or("", String::as_str);
        let module = || arguments.values_of("-m").first().copied().filter(|_| name.starts_with("py"));
        let runner = match name {
            "node" | "tsx" if arguments.has("--test") => "jest",
            "bun" | "deno" | "playwright" if first == "test" => "jest",
            "pytest" | "py.test" => "pytest",
            "tox" | "nox" => return self.follow_found_tests(command, PYTHON_TESTS, &[".py"], &[]),
            "npm" | "pnpm" | "yarn" | "bun" => {
                self.spend(4 * size_of_words(command.words()))?;
                let run = PackageRun::of(name, command.words());
                if run.is_some_and(|run| run.scripts.iter().any(|own| own.starts_with("test"))) {
                    self.follow_found_tests(command, "node", &SCRIPT_ENDS, &[])?;
                }
                return Ok(());
            }
            _ => module().unwrap_or(name),
        };
        let (program, ends): (_, &[&str]) = match runner {
            "pytest" | "unittest" | "nose2" => (PYTHON_TESTS, &[".py"]),
            "jest" | "vitest" | "mocha" | "ava" | "tap" => ("node", &SCRIPT_ENDS),
            "rspec" => ("ruby", &[".rb"]),
            "prove" => ("perl", &[".t", ".pl"]),
            _ => return Ok(()),
        };
        self.keep(4 * size_of_words(command.words()))?;
        let mut files = Vec::new();
        for word in command.words().iter().filter(|word| !word.starts_with('-')) {
            // As in `test_a.py::test_b`.
            let file = word.split("::").next().unwrap_or_default();
            if ends.iter().any(|end| file.ends_with(end)) {
                if runner == "pytest" {
                    let folder = file.rsplit_once('/').map_or(".", |(folder, _)| folder);
                    files.extend(["./conftest.py".to_owned(), format!("{folder}/conftest.py")]);
                }
                files.push(file.to_owned());
            } else if runner == "unittest" && word != "unittest" && word != "discover" {
                // The name of a module may go on with those of a class and a method.
                let names: Vec<_> = word.split('.').collect();
                let counts = names.len().saturating_sub(2).max(1)..=names.len();
                files.extend(counts.map(|count| names[..count].join("/") + ".py"));
            }
        }
        files.sort();
        files.dedup();
        files.iter().try_for_each(|file| self.run_named(Some(program), file, &[], false))?;
        let (mut operands, mut may_be_value) = (Vec::new(), false);
        for word in command.words() {
            let is_option = word.starts_with('-');
            operands.extend((!is_option && !may_be_value && !VERBS.contains(&&**word)).then_some(&**word));
            may_be_value = is_option && !word.contains('=') && !SWITCHES.contains(&&**word);
        }
        let is_file =
            |own: &&str| ends.iter().any(|end| own.split("::").next().is_some_and(|own| own.ends_with(end)));
        if !operands.is_empty() && operands.iter().all(is_file) {
            return Ok(());
        }
        // The others take patterns, and `unittest` the names of modules.
        operands.retain(|own| matches!(runner, "pytest" | "rspec" | "prove") && !is_file(own));
        self.follow_found_tests(command, program, ends, &operands)
    }

    /// Those below `folders`, or else below the working directory.
    fn follow_found_tests(
        &mut self,
        command: &RecordedCommand<'_>,
        program: &str,
        ends: &[&str],
        folders: &[&str],
    ) -> Limited {
        if !self.written.has_origins() {
            return Ok(());
        }
        let mut paths = self.written_below(".")?;
        paths.retain(|path| folders.is_empty() || last_name(path) == "conftest.py");
        for folder in folders {
            paths.extend(self.written_below(folder)?);
        }
        self.spend(4 * STEP * paths.len())?;
        paths.retain(|path| ends.iter().any(|end| path.ends_with(end)) && is_found(path));
        paths.sort();
        paths.dedup();
        let mut bytes = 0;
        for path in paths {
            for version in self.written.for_origins(|| self.written.versions(&path, self.budget))? {
                bytes += version.text.len();
                if bytes > MAX_FOUND_BYTES {
                    self.scan_code(&version.text)?;
                    continue;
                }
                let run = FileRun { program: Some(program), path: &path, arguments: &[], is_sourced: false };
                self.for_destinations(command, |shell| shell.run_version(run, &version))?;
            }
        }
        Ok(())
    }
}

/// Whether a runner takes the file for a test or for its own set-up, by the usual settings.
fn is_found(path: &str) -> bool {
    let name = last_name(path);
    if let Some(stem) = name.strip_suffix(".py") {
        return stem.starts_with("test") || stem.ends_with("_test") || stem == "conftest";
    }
    let marks = ["test", "spec", "setup"];
    let is_marked = |word: &str| marks.iter().any(|own| word.to_lowercase().starts_with(own));
    let folders = ["test", "tests", "__tests__", "spec", "t"];
    name.split(['.', '_', '-']).any(is_marked)
        || name.starts_with("jest.")
        || name.starts_with("vitest.")
        || path.rsplit('/').skip(1).take(3).any(|folder| folders.contains(&folder))
}
