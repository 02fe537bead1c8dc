//! The commands that GNU `parallel` makes of its template and its lists.

use super::command::RecordedCommand;
use super::files::last_name;
use super::items::{Lines, Separator};
use super::{Interpreter, Limited, STRING_BYTES, size_of_words};
use crate::policy::word::COMPUTED;

/// One list: its items, or the file that has them. With neither, it is the input.
#[derive(Clone, Copy)]
enum List<'a> {
    Items(&'a [String]),
    File(Option<&'a str>),
}

struct Jobs<'a> {
    command: &'a RecordedCommand<'a>,
    /// A script, with its placeholders.
    template: String,
    /// What stands for the items, beside the forms in braces.
    placeholder: Option<&'a str>,
    separator: Separator,
    /// One command gets all the items.
    takes_all: bool,
}

impl Interpreter<'_> {
    pub(super) fn follow_parallel(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let (arguments, rest) = (command.arguments, command.rest(0));
        // The program of the same name in moreutils has `--` before its list.
        let has_marks = rest.iter().any(|word| word.starts_with(":::"));
        let is_mark = |word: &String| if has_marks { word.starts_with(":::") } else { word == "--" };
        let starts_with_list = !has_marks
            && !rest.is_empty()
            && command.words().iter().rev().nth(rest.len()).is_some_and(is_mark);
        let (template, listed) = rest.split_at(rest.iter().position(is_mark).unwrap_or(rest.len()));
        let mut lists: Vec<_> =
            arguments.values_of("-a").into_iter().map(|name| List::File(Some(name))).collect();
        for group in listed.chunk_by(|_, next| !is_mark(next)) {
            match group[0].starts_with("::::") {
                true => lists.extend(group[1..].iter().map(|name| List::File(Some(name)))),
                false => lists.push(List::Items(&group[1..])),
            }
        }
        if starts_with_list {
            template.iter().try_for_each(|script| self.script_in_new_shell(command, script).map(drop))?;
        }
        if lists.is_empty() {
            lists.push(List::File(None));
        }
        let jobs = Jobs {
            command,
            template: if arguments.has("-q") { self.quoted(template)? } else { template.join(" ") },
            placeholder: arguments.values_of("-I").pop().filter(|text| !text.is_empty()),
            separator: match arguments.values_of("-d").pop() {
                Some(text) => Separator::spelt(text),
                None => Separator::Letter((!arguments.has("-0")).then_some('\n')),
            },
            takes_all: ["-X", "-m", "--xargs", "-n", "-N"].iter().any(|option| arguments.has(option)),
        };
        self.run_combinations(&jobs, &lists, &[])
    }

    /// Runs the template for each choice of one item from each list, after those that are `chosen`.
    fn run_combinations(&mut self, jobs: &Jobs<'_>, lists: &[List<'_>], chosen: &[String]) -> Limited {
        let Some((list, rest)) = lists.split_first() else {
            let script = self.job(jobs, chosen)?;
            return self.script_in_new_shell(jobs.command, &script).map(drop);
        };
        let run = |shell: &mut Self, lines: &Lines| {
            let items = lines.concat();
            let all = (jobs.takes_all && items.len() > 1).then_some(&items[..]);
            items.chunks(1).chain(all).try_for_each(|added| {
                shell.keep(size_of_words(chosen) + 2 * size_of_words(added))?;
                shell.nested(|shell| shell.run_combinations(jobs, rest, &[chosen, added].concat()))
            })
        };
        match *list {
            List::Items(items) => {
                self.keep(size_of_words(items))?;
                run(self, &[items.to_vec()])
            }
            List::File(name) => self.with_items(&jobs.command.invocation.input, name, jobs.separator, run),
        }
    }

    fn job(&self, jobs: &Jobs<'_>, items: &[String]) -> Limited<String> {
        let (mut script, mut rest, mut has_placeholder) = (String::new(), jobs.template.trim_start(), false);
        self.spend(16 * rest.len() * (1 + jobs.placeholder.map_or(0, |own| own.len() / 16)))?;
        // Items that make up the command itself are not quoted.
        let mut is_command = rest.is_empty();
        while let Some(letter) = rest.chars().next() {
            let own = jobs.placeholder.and_then(|own| Some((items.to_vec(), rest.strip_prefix(own)?)));
            let Some((values, after)) = own.or_else(|| in_braces(rest, items)) else {
                script.push(letter);
                rest = &rest[letter.len_utf8()..];
                continue;
            };
            is_command |= !script.contains([' ', '=']);
            self.keep(STRING_BYTES + size_of_words(items))?;
            script += &if is_command { values.join(" ") } else { self.quoted(&values)? };
            (rest, has_placeholder) = (after, true);
        }
        if !has_placeholder {
            script += " ";
            script += &if is_command { items.join(" ") } else { self.quoted(items)? };
        }
        Ok(script)
    }
}

/// What a placeholder such as `{}`, `{2}` or `{/.}` at the start of `text` stands for, and the text after it.
fn in_braces<'t>(text: &'t str, items: &[String]) -> Option<(Vec<String>, &'t str)> {
    let text = text.strip_prefix('{')?;
    let (inside, after) = text.split_at(text.bytes().take(8).position(|byte| byte == b'}')?);
    let form = inside.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let part: fn(&str) -> &str = match form {
        "" => |item| item,
        "." => without_extension,
        "/" => last_name,
        "/." => |item| without_extension(last_name(item)),
        "//" => |item| {
            item.rsplit_once('/').map_or(".", |(folder, _)| if folder.is_empty() { "/" } else { folder })
        },
        "#" | "%" => |_| "1",
        _ => return None,
    };
    let values = match inside[..inside.len() - form.len()].parse::<usize>() {
        // Beyond the items, it is a column of one.
        Ok(number) => {
            vec![items.get(number.wrapping_sub(1)).map_or(COMPUTED.to_string(), |item| part(item).to_owned())]
        }
        Err(_) => items.iter().map(|item| part(item).to_owned()).collect(),
    };
    Some((values, &after[1..]))
}

fn without_extension(item: &str) -> &str {
    item.rsplit_once('.').filter(|(_, end)| !end.contains('/')).map_or(item, |(start, _)| start)
}
