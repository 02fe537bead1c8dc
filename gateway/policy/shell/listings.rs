//! Programs that run a command for each item of a list: `find`, `fd`, `xargs` and `parallel`.

use super::command::{Invocation, Running};
use super::{Input, MAX_READINGS, Read, Reader, join_quoted};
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

/// The files that `find` would find, given the words after its name.
pub(super) fn found_by(words: &[String]) -> Vec<String> {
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
        return starts.into_iter().map(str::to_owned).collect();
    }
    let is_wanted = |at: usize| {
        !matches!(tests[..at].last(), Some(&("!" | "-not"))) && tests.get(at + 2) != Some(&"-prune")
    };
    let named = (0..tests.len()).filter(|at| NAME_TESTS.contains(&tests[*at]) && is_wanted(*at));
    let mut globs: Vec<_> = named.filter_map(|at| tests.get(at + 1).copied()).collect();
    if globs.is_empty() {
        globs.push("*");
    }
    let each = starts.iter().flat_map(|start| globs.iter().map(|glob| word::filtered(start, glob)));
    each.take(MAX_READINGS).collect()
}

impl Reader<'_> {
    pub(super) fn follow_find(&mut self, running: &Running<'_>) -> Read {
        let is_fd = !running.name.ends_with("find") || running.name == "fdfind";
        let starts_command = |word: &String| match is_fd {
            true => matches!(word.as_str(), "-x" | "-X" | "--exec" | "--exec-batch"),
            false => RUNNING_ACTIONS.contains(&word.as_str()),
        };
        let found = if is_fd { vec![format!("./{COMPUTED}")] } else { found_by(running.words()) };
        let mut rest = running.words();
        while let Some(at) = rest.iter().position(starts_command) {
            rest = &rest[at + 1..];
            let ends = |at: &usize| {
                rest[*at] == ";" || (rest[*at] == "+" && rest[..*at].last().is_some_and(|last| last == "{}"))
            };
            let (command, after) = rest.split_at((0..rest.len()).find(ends).unwrap_or(rest.len()));
            let placeholder = (!is_fd || command.iter().any(|word| word.contains("{}"))).then_some("{}");
            self.run_for_each(command, placeholder, &found, running.invocation)?;
            rest = after;
        }
        Ok(())
    }

    pub(super) fn follow_xargs(&mut self, running: &Running<'_>) -> Read {
        let Running { arguments, invocation, .. } = running;
        let given = ["-I", "-i"].into_iter().find_map(|option| arguments.values_of(option).pop());
        let placeholder = given.or(arguments.has("-i").then_some("{}")).filter(|text| !text.is_empty());
        let is_listed_elsewhere = arguments.has("-a") || arguments.has("--arg-file") || arguments.has("-d");
        let input = if is_listed_elsewhere { &Input::Unknown } else { &invocation.input };
        let items = items(input, placeholder.is_some());
        if running.rest(0).is_empty() {
            return Ok(());
        }
        self.stand_aside(running);
        self.run_for_each(running.rest(0), placeholder, &items, invocation)
    }

    pub(super) fn follow_parallel(&mut self, running: &Running<'_>) -> Read {
        let rest = running.rest(0);
        let (command, listed) =
            rest.split_at(rest.iter().position(|word| word.starts_with(":::")).unwrap_or(rest.len()));
        let items = match listed.split_first() {
            Some((mark, listed)) if mark == ":::" => listed.to_vec(),
            Some(_) => vec![COMPUTED.to_string()],
            None => items(&running.invocation.input, true),
        };
        let command = command.join(" ");
        for item in items.iter().filter(|item| !item.starts_with(":::")) {
            let quoted = join_quoted(&[item]);
            let script = match command.as_str() {
                "" => item.clone(),
                _ if command.contains("{}") => self.replaced(&command, "{}", &quoted)?,
                _ => format!("{command} {quoted}"),
            };
            self.script_in_new_shell(running, &script)?;
        }
        Ok(())
    }

    /// Without a placeholder, the items follow the command.
    fn run_for_each(
        &mut self,
        command: &[String],
        placeholder: Option<&str>,
        items: &[String],
        outer: &Invocation,
    ) -> Read {
        let run = |reader: &mut Self, words: Vec<String>| {
            reader
                .in_subshell(|reader| {
                    reader.invoke(Invocation { input: Input::Nothing, ..outer.inner(&words) })
                })
                .map(drop)
        };
        let Some(placeholder) = placeholder else { return run(self, [command, items].concat()) };
        items.iter().try_for_each(|item| {
            let words =
                command.iter().map(|word| self.replaced(word, placeholder, item)).collect::<Read<_>>()?;
            run(self, words)
        })
    }

    fn replaced(&mut self, text: &str, placeholder: &str, item: &str) -> Read<String> {
        self.spend(text.matches(placeholder).count() * item.len())?;
        Ok(text.replace(placeholder, item))
    }
}

fn items(input: &Input, by_line: bool) -> Vec<String> {
    match input {
        Input::Text(text) if !text.trim().is_empty() => {
            let items = text.split(|letter: char| letter == '\n' || (!by_line && letter.is_whitespace()));
            items.map(|item| item.trim().replace(['"', '\''], "")).filter(|item| !item.is_empty()).collect()
        }
        Input::Names(names) => names.to_vec(),
        _ => vec![COMPUTED.to_string()],
    }
}
