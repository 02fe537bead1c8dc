//! `Bash(… | …)` patterns.

use std::sync::Arc;

use super::command::CommandPattern;
use super::reading::Reading;
use super::subject::Subject;
use crate::policy::action::Command;

#[derive(Clone, Debug)]
pub(super) struct PipelinePattern {
    stages: Vec<Stage>,
}

#[derive(Clone, Debug)]
struct Stage {
    pattern: CommandPattern,
    /// For a stage that names a program and no more, that program with any arguments.
    with_arguments: Option<CommandPattern>,
}

/// How the commands in a pattern's text are joined.
#[derive(Debug, PartialEq, Eq)]
pub enum Chain<'a> {
    Single,
    Pipeline(Vec<&'a str>),
    /// By `&&`, `||`, `;` or `&`, or by a bar that has no command on one side.
    List,
}

impl<'a> Chain<'a> {
    pub fn of(text: &'a str) -> Self {
        let (mut stages, mut start, mut quote) = (Vec::new(), 0, None);
        let mut letters = text.char_indices().peekable();
        while let Some((at, letter)) = letters.next() {
            let (before, after) = (&text[..at], &text[at + letter.len_utf8()..]);
            let ends_word = after.is_empty() || after.starts_with(' ');
            match (letter, quote) {
                ('\\', None | Some('"')) => drop(letters.next()),
                (_, Some(open)) => quote = quote.filter(|_| letter != open),
                ('"' | '\'', None) => quote = Some(letter),
                ('|' | '&', None) if after.starts_with(letter) => return Self::List,
                (';', None) if ends_word => return Self::List,
                ('&', None) if ends_word && before.ends_with(' ') => return Self::List,
                ('|', None) if !before.ends_with('>') => {
                    stages.push(text[start..at].trim());
                    start = at + 1 + usize::from(letters.next_if(|(_, next)| *next == '&').is_some());
                }
                _ => {}
            }
        }
        if stages.is_empty() {
            return Self::Single;
        }
        stages.push(text[start..].trim());
        if stages.contains(&"") { Self::List } else { Self::Pipeline(stages) }
    }
}

impl PipelinePattern {
    pub fn new(specifier: &str) -> Option<Self> {
        let Chain::Pipeline(texts) = Chain::of(specifier) else { return None };
        let stage = |text: &str| {
            let program = text.strip_prefix("sudo ").unwrap_or(text);
            let is_bare = !program.contains(' ') && !program.ends_with('*');
            Stage {
                pattern: CommandPattern::new(text),
                with_arguments: is_bare.then(|| CommandPattern::new(&format!("{text} *"))),
            }
        };
        Some(Self { stages: texts.into_iter().map(stage).collect() })
    }

    pub fn stages(&self) -> impl Iterator<Item = &CommandPattern> {
        self.stages.iter().map(|stage| &stage.pattern)
    }

    pub fn matches(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        (reading == Reading::Any && self.ends_at(subject)) || self.is_whole_pipeline(subject)
    }

    /// It goes by the last command, which may be unreadable, so that the rule decides in that one's place.
    fn ends_at(&self, subject: &Subject<'_>) -> bool {
        let (action, Some((last, earlier)), Some(own)) =
            (subject.action, self.stages.split_last(), subject.command())
        else {
            return false;
        };
        // `sh -s` is what `| sh` means, and `python -m json.tool` is not what `| python` does.
        let runs_input = action.command().is_some_and(|command| !command.code_from.is_empty());
        let pattern = last.with_arguments.as_ref().filter(|_| runs_input).unwrap_or(&last.pattern);
        let pipelines = action.outer_stages.iter().rev().chain(&action.stage);
        let mut upstream = pipelines.flat_map(|(stages, own)| stages[..*own].iter().flatten());
        pattern.matches(own, Reading::Any)
            && earlier.iter().all(|stage| {
                let pattern = stage.with_arguments.as_ref().unwrap_or(&stage.pattern);
                upstream.any(|command| fits(pattern, command, subject, Reading::Any))
            })
    }

    /// Each command is covered only at its own place, in a pipeline that has these stages and no others.
    fn is_whole_pipeline(&self, subject: &Subject<'_>) -> bool {
        let reading = Reading::AsWritten;
        let (Some((stages, own)), Some(command)) = (&subject.action.stage, subject.command()) else {
            return false;
        };
        stages.len() == self.stages.len()
            && self.stages[*own].pattern.matches(command, reading)
            && self.stages().zip(stages.iter()).all(|(pattern, commands)| {
                commands.iter().any(|command| fits(pattern, command, subject, reading))
            })
    }
}

fn fits(pattern: &CommandPattern, command: &Arc<Command>, subject: &Subject<'_>, reading: Reading) -> bool {
    subject.prepare(command).is_some_and(|prepared| pattern.matches(&prepared, reading))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(1000))]

        #[test]
        fn only_bars_outside_quotes_divide_stages(
            stages in prop::collection::vec(r#"[aé*]{1,2}( ('a\|b'|"a && b"|a\\\|b|2>&1|a&b|\\;))?"#, 1..4),
            bar in r" ?\|&? ?",
        ) {
            let text = stages.join(&bar);
            let stages: Vec<_> = stages.iter().map(String::as_str).collect();
            prop_assert_eq!(Chain::of(&text), if stages.len() > 1 { Chain::Pipeline(stages) } else { Chain::Single });
            for operator in [" && ", "||", "; ", " & "] {
                let list = format!("{text}{operator}a");
                prop_assert_eq!(Chain::of(&list), Chain::List);
            }
        }
    }
}
