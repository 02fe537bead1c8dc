//! Code in a language that has no reader. If it has a word of a network library, it sends to each URL in it.

use super::packages::links_in;
use crate::policy::programs::{self, List};
use crate::policy::shell::command::RecordedCommand;
use crate::policy::shell::{Interpreter, Limited, size_of_words};
use crate::policy::traffic::Purpose;

/// The work for each byte, which is searched for each word of the list.
const BYTE_WORK: usize = 48;

impl Interpreter<'_> {
    pub(in crate::policy::shell) fn scan_code(&mut self, text: &str) -> Limited {
        self.spend(2 * text.len())?;
        if !text.contains("://") {
            return Ok(());
        }
        self.spend(BYTE_WORK * text.len())?;
        let _copy = self.budget.reserve(2 * text.len())?;
        let lower = text.to_lowercase();
        let reaches = programs::list(List::NetworkWords).iter().any(|word| lower.contains(word));
        let Some(action) = self.own_action()?.filter(|_| reaches) else { return Ok(()) };
        let is_comment = |line: &str| {
            ["//", "# ", "* ", "-- "].iter().any(|own| line.starts_with(own)) && !line.contains("*/")
        };
        let lines = text.lines().map(str::trim).filter(|line| !is_comment(line));
        for link in lines.flat_map(|line| line.split(['`', ')', '<', '>'])).flat_map(links_in) {
            // As in PHP's `php://stdin`.
            if ["http", "ws", "ftp", "tcp", "ssl"].iter().any(|own| link.to_lowercase().starts_with(own)) {
                self.add_destinations(action, &link, Purpose::Send)?;
            }
        }
        Ok(())
    }

    /// For the written sources that a command compiles and runs.
    pub(in crate::policy::shell) fn follow_compiled(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let verb = command.arguments.operands.first().map_or("", |operand| operand.text);
        // With each ending, what tells the files that it finds by itself.
        let (end, marks): (_, &[&str]) = match (command.name, verb) {
            ("go", "run") => (".go", &[""]),
            ("go", "test") => (".go", &["_test.go"]),
            ("cargo", "run" | "r") => (".rs", &["/main.rs", "/bin/", "/examples/", "/build.rs"]),
            ("cargo", "test" | "t" | "nextest") => (".rs", &["/tests/", "/build.rs"]),
            ("dotnet", "run" | "test") => (".cs", &[""]),
            ("phpunit" | "pest", _) => (".php", &["Test.php"]),
            ("mvn" | "mvnw" | "gradle" | "gradlew", _) => (".java", &["/src/test/"]),
            ("java", _) => (".java", &[]),
            ("swift", _) => (".swift", &[]),
            ("dart", _) => (".dart", &[]),
            ("elixir" | "mix", _) => (".exs", &[]),
            _ => return Ok(()),
        };
        if !self.written.has_origins() {
            return Ok(());
        }
        self.spend(size_of_words(command.words()))?;
        let mut files: Vec<_> = command.words().iter().filter(|word| word.ends_with(end)).cloned().collect();
        if files.is_empty() && !marks.is_empty() {
            files = self.written_below(".")?;
            files.retain(|path| path.ends_with(end) && marks.iter().any(|mark| path.contains(mark)));
        }
        for file in files {
            for (_, version) in self.written.for_origins(|| self.written_as(&file))? {
                self.scan_code(&version.text)?;
            }
        }
        Ok(())
    }
}
