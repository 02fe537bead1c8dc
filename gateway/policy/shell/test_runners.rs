//! The written files that a runner of tests is given.

use super::command::RecordedCommand;
use super::{Interpreter, Limited, size_of_words};

/// Stands for any runner of Python's tests, as the program that runs a file.
pub(super) const PYTHON_TESTS: &str = "pytest";
const SCRIPT_ENDS: [&str; 8] = [".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"];

impl Interpreter<'_> {
    pub(super) fn follow_tests(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { name, arguments, .. } = *command;
        let first = command.words().first().map_or("", String::as_str);
        let module = || arguments.values_of("-m").first().copied().filter(|_| name.starts_with("py"));
        let runner = match name {
            "node" | "tsx" if arguments.has("--test") => "jest",
            "bun" | "deno" | "playwright" if first == "test" => "jest",
            "pytest" | "py.test" => "pytest",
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
        files.iter().try_for_each(|file| self.run_named(Some(program), file, &[], false))
    }
}
