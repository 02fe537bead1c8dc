//! Programs that run a command for each item of a list: `find`, `fd` and `xargs`.

use super::command::{Invocation, RecordedCommand};
use super::items::Separator;
use super::{Interpreter, Limited, STRING_BYTES, Stream};
use crate::policy::word::{self, COMPUTED};

const RUNNING_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
const NAME_TESTS: [&str; 4] = ["-name", "-iname", "-path", "-ipath"];
/// With nothing but these, `find` goes through all that is in its folders.
const UNSELECTIVE: [&str; 10] = [
    "-maxdepth",
    "-mindepth",
    "-depth",
    "-xdev",
    "-mount",
    "-type",
    "-print",
    "-print0",
    "-delete",
    "-follow",
];

impl Interpreter<'_> {
    /// The files that `find` would find, given the words after its name.
    pub(super) fn found_by(&self, words: &[String]) -> Limited<Vec<String>> {
        let mut words = words
            .iter()
            .map(String::as_str)
            .skip_while(|word| matches!(*word, "-H" | "-L" | "-P" | "-E"))
            .peekable();
        let mut starts: Vec<_> =
            std::iter::from_fn(|| words.next_if(|word| !word.starts_with(['-', '(', '!']))).collect();
        if starts.is_empty() {
            starts.push(".");
        }
        let tests: Vec<_> = words.take_while(|word| !RUNNING_ACTIONS.contains(word)).collect();
        if tests.iter().all(|test| !test.starts_with('-') || UNSELECTIVE.contains(test)) {
            return Ok(starts.into_iter().map(str::to_owned).collect());
        }
        let is_wanted = |at: usize| {
            !matches!(tests[..at].last(), Some(&("!" | "-not"))) && tests.get(at + 2) != Some(&"-prune")
        };
        let named = (0..tests.len()).filter(|at| NAME_TESTS.contains(&tests[*at]) && is_wanted(*at));
        let mut globs: Vec<_> = named.filter_map(|at| tests.get(at + 1).copied()).collect();
        if globs.is_empty() {
            globs.push("*");
        }
        let each = starts.iter().flat_map(|start| globs.iter().map(move |glob| (start, glob)));
        let filtered = |(start, glob): (&&str, &&str)| {
            self.spend(4 * (STRING_BYTES + glob.len()))?;
            self.keep(STRING_BYTES + start.len() + glob.len()).map(|()| word::filtered(start, glob))
        };
        each.map(filtered).collect()
    }

    /// Its first operand is a pattern, and the others are folders.
    fn found_by_fd(&self, words: &[String]) -> Limited<Vec<String>> {
        let folders = self.arguments("fd", words)?.texts().into_iter().skip(1);
        let found: Vec<_> = folders.map(|folder| word::filtered(folder, "*")).collect();
        Ok(if found.is_empty() { vec![format!("./{COMPUTED}")] } else { found })
    }

    pub(super) fn follow_find(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let is_fd = !command.name.ends_with("find") || command.name == "fdfind";
        let starts_command = |word: &String| match is_fd {
            true => matches!(word.as_str(), "-x" | "-X" | "--exec" | "--exec-batch"),
            false => RUNNING_ACTIONS.contains(&word.as_str()),
        };
        let found = match command.words().split(starts_command).next() {
            Some(own) if is_fd => self.found_by_fd(own)?,
            _ => self.found_by(command.words())?,
        };
        let mut rest = command.words();
        while let Some(at) = rest.iter().position(starts_command) {
            rest = &rest[at + 1..];
            let ends = |at: &usize| {
                rest[*at] == ";" || (rest[*at] == "+" && rest[..*at].last().is_some_and(|last| last == "{}"))
            };
            let (inner, after) = rest.split_at((0..rest.len()).find(ends).unwrap_or(rest.len()));
            let placeholder = (!is_fd || inner.iter().any(|word| word.contains("{}"))).then_some("{}");
            self.run_for_each(inner, placeholder, &found, command.invocation)?;
            rest = after;
        }
        Ok(())
    }

    pub(super) fn follow_xargs(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { arguments, invocation, .. } = command;
        let given = ["-I", "-i"].into_iter().find_map(|option| arguments.values_of(option).pop());
        let placeholder = given.or(arguments.has("-i").then_some("{}")).filter(|text| !text.is_empty());
        if command.rest(0).is_empty() {
            return Ok(());
        }
        self.waive_allow(command);
        let separator = match arguments.values_of("-d").pop() {
            Some(text) => Separator::spelt(text),
            None if arguments.has("-0") => Separator::Letter(None),
            None if placeholder.is_some() => Separator::QuotedLines,
            None => Separator::Blanks,
        };
        let count = |option: &str| arguments.values_of(option).pop()?.parse().ok().filter(|count| *count > 0);
        let lines_each = count("-L").or(count("-l")).or(arguments.has("-l").then_some(1));
        self.with_items(&invocation.input, arguments.values_of("-a").pop(), separator, |shell, lines| {
            lines.chunks(lines_each.unwrap_or(usize::MAX)).try_for_each(|lines| {
                lines
                    .concat()
                    .chunks(count("-n").unwrap_or(usize::MAX))
                    .try_for_each(|items| shell.run_for_each(command.rest(0), placeholder, items, invocation))
            })
        })
    }

    /// Without a placeholder, the items follow the command.
    fn run_for_each(
        &mut self,
        command: &[String],
        placeholder: Option<&str>,
        items: &[String],
        outer: &Invocation<'_>,
    ) -> Limited {
        let run = |shell: &mut Self, words: Vec<String>| {
            shell
                .in_subshell(|shell| {
                    shell.invoke(Invocation { input: Stream::Nothing, ..outer.inner(&words) })
                })
                .map(drop)
        };
        let Some(placeholder) = placeholder else { return run(self, [command, items].concat()) };
        items.iter().try_for_each(|item| {
            let words =
                command.iter().map(|word| self.replaced(word, placeholder, item)).collect::<Limited<_>>()?;
            run(self, words)
        })
    }

    fn replaced(&self, text: &str, placeholder: &str, item: &str) -> Limited<String> {
        self.spend(STRING_BYTES + 8 * (text.len() + placeholder.len()))?;
        self.keep(text.len() + text.matches(placeholder).count().saturating_mul(item.len()))?;
        Ok(text.replace(placeholder, item))
    }
}
