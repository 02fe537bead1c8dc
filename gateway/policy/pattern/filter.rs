//! What another agent's rule asks of an action, where no pattern of toolgate's own says just that.

use regex::Regex;

use super::reading::Reading;
use super::spelling::{self, InScript, is_shell, relative};
use super::subject::Subject;
use crate::policy::action::{Command, Target};
use crate::policy::budget::STEP;
use crate::policy::path::{FilePath, below};
use crate::policy::programs;
use crate::policy::wildcard::{globs_overlap, wildcard_matches};
use crate::policy::word;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// A deny or ask leaves alone what is only inferred from a command, such as the file of `cat a`.
    pub is_for_stated: bool,
    /// The tools that it is for, beside the shell, in lower case. Empty for all.
    pub tools: &'static [&'static str],
    pub test: Option<Test>,
    /// An allow does not hold for a script that has one.
    pub refuses_redirects: bool,
    pub refuses_substitutions: bool,
}

/// A wildcard is opencode's: `*` is any text, slashes included, and `?` is one letter.
#[derive(Clone, Debug)]
pub enum Test {
    /// A command starts with these words, in which nothing is a wildcard.
    Words(Vec<String>),
    /// A command's text starts with this, up to the end of a word.
    Prefix(String),
    /// A wildcard for a command's text.
    Line(String),
    /// An expression for the call's arguments, as Gemini CLI writes them.
    Arguments(Regex),
    /// A wildcard for a file's path from the repository's root.
    Path(String),
    /// A wildcard for a folder outside the repository.
    OutsideFolder(String),
    /// A wildcard for the first of these fields that the input has.
    Field(&'static [&'static str], String),
}

impl Filter {
    pub(super) fn holds(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        let Subject { part, action, .. } = subject;
        // An outermost `timeout` or `sh -c` needs no allow here, and yet the call states it.
        let is_outermost =
            matches!(&action.target, Target::Execute(own) if own.wrapper.is_none()) && !part.is_guessed;
        let is_stated = !action.inferred || (is_outermost && action.found_in.is_none());
        // Listing a folder has the common name of a glob, so there only the agent's own name tells.
        let mut names = part.names().skip(usize::from(part.tool == "Glob"));
        let is_for_tool = self.tools.is_empty()
            || action.command().is_some()
            || action.inferred
            || names.any(|name| self.tools.iter().any(|own| own.eq_ignore_ascii_case(name)));
        let is_refused = |own: &InScript| {
            (self.refuses_redirects && own.has_redirect)
                || (self.refuses_substitutions && own.has_substitution)
        };
        is_for_tool
            && (is_stated || !self.is_for_stated || reading != Reading::Any)
            && self.test.as_ref().is_none_or(|test| test.holds(subject, reading))
            && (reading == Reading::Any
                || !(self.refuses_redirects || self.refuses_substitutions)
                || !subject.in_script().is_some_and(is_refused))
    }

    /// Text that any command has for which it holds.
    pub(super) fn needle(&self) -> Option<&str> {
        match &self.test {
            Some(Test::Words(words)) => words.first().map(String::as_str).filter(|own| is_plain_name(own)),
            _ => None,
        }
    }
}

impl Test {
    fn holds(&self, subject: &Subject<'_>, reading: Reading) -> bool {
        let Subject { part, action, .. } = subject;
        match (self, &action.target) {
            (Self::OutsideFolder(pattern), _) => is_outside(pattern, subject, reading),
            (Self::Path(pattern), Target::Read(file) | Target::Write(file)) => {
                has_path(pattern, file, subject, reading)
            }
            (Self::Field(_, pattern), Target::Delegate(kind)) => fits(pattern, kind, subject),
            (Self::Field(names, pattern), _) => match names.iter().find_map(|name| part.input[name].as_str())
            {
                Some(text) if !word::is_computed(text) => fits(pattern, text, subject),
                text => reading == Reading::Any && (text.is_some() || part.is_partial),
            },
            (_, Target::Execute(command)) if reading == Reading::Any => self.stops(command, subject),
            (_, Target::Execute(command)) => self.covers(command, subject, reading),
            (Self::Arguments(_), Target::Call { .. }) if part.is_partial => reading == Reading::Any,
            (Self::Arguments(expression), _) => {
                let is_found =
                    |texts: &Vec<String>| texts.iter().any(|text| finds(expression, text, subject));
                match reading {
                    Reading::Any => subject.arguments().iter().any(is_found),
                    _ => action.file().is_none_or(is_literal) && subject.arguments().iter().all(is_found),
                }
            }
            _ => false,
        }
    }

    fn stops(&self, command: &Command, subject: &Subject<'_>) -> bool {
        let (Some(prepared), Some(in_script)) = (subject.command(), subject.in_script()) else {
            return false;
        };
        // Gemini CLI holds its rules against whole scripts too, and opencode does not.
        let chains = in_script.chains.iter().filter(|_| !matches!(self, Self::Line(_)));
        let mut lines = prepared.lines().chain(&in_script.lines).chain(chains);
        let is_in_whole_call = || match self {
            Self::Prefix(_) => self.fits_line(spelling::script_of(subject.part).trim_start(), subject),
            Self::Arguments(expression) => {
                subject.arguments().iter().flatten().any(|own| finds(expression, own, subject))
            }
            _ => false,
        };
        match self {
            Self::Words(words) => {
                let is_program = words.first().is_some_and(|own| programs::name_of(own) == command.program());
                (is_program && starts_with(&command.words[1.min(command.words.len())..], &words[1..]))
                    || has_prefix(&command.source, &words.join(" "))
            }
            _ => {
                lines.any(|line| self.fits_line(&word::shown(line), subject))
                    || (in_script.stands_for_script && is_in_whole_call())
            }
        }
    }

    /// What a command runs is covered with it only if the rule names that too.
    fn covers(&self, command: &Command, subject: &Subject<'_>, reading: Reading) -> bool {
        let Some(in_script) = subject.in_script() else { return false };
        // The other agent would go by the wrapper. A deny that an exception lifts has judged that by itself.
        let is_unwrapped = |own: &Command| reading == Reading::Excepted || own.wrappers().all(is_shell);
        let fits_own = match self {
            Self::Words(words) => !in_script.has_assignment && starts_with(&command.words, words),
            _ => in_script.lines.iter().all(|line| self.fits_line(line, subject)),
        };
        let fits_outer = |outer: &Command| match self {
            Self::Words(words) => outer.assignments.is_empty() && starts_with(&outer.words, words),
            _ => self.fits_line(&spelling::line_of(outer), subject),
        };
        (fits_own && is_unwrapped(command))
            || (command.words.first().is_some_and(|program| self.names(program))
                && command.wrappers().any(|outer| fits_outer(outer) && is_unwrapped(outer)))
    }

    fn names(&self, program: &str) -> bool {
        let has =
            |text: &String| text.split([' ', '\n', '\'', '"', ';', '|', '&', '(']).any(|own| own == program);
        match self {
            Self::Words(words) => words.iter().any(has),
            Self::Prefix(text) | Self::Line(text) => has(text),
            _ => false,
        }
    }

    fn fits_line(&self, line: &str, subject: &Subject<'_>) -> bool {
        match self {
            Self::Prefix(prefix) => has_prefix(line, prefix),
            Self::Line(pattern) => fits(pattern, line, subject),
            Self::Arguments(expression) => finds(expression, &spelling::command_arguments(line), subject),
            _ => false,
        }
    }
}

fn is_plain_name(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
}

fn starts_with(words: &[String], start: &[String]) -> bool {
    words.len() >= start.len()
        && words.iter().zip(start).all(|(own, wanted)| word::without_globs(own) == *wanted)
}

fn has_prefix(line: &str, prefix: &str) -> bool {
    let ends_word = |rest: &str| rest.chars().next().is_none_or(|next| next.is_whitespace() || next == '"');
    line.strip_prefix(prefix).is_some_and(ends_word)
}

fn finds(expression: &Regex, text: &str, subject: &Subject<'_>) -> bool {
    subject.pay(4 * STEP + 8 * text.len()) && expression.is_match(text)
}

/// A final ` *` may stand for nothing, and the two kinds of slash are one.
fn fits(pattern: &str, text: &str, subject: &Subject<'_>) -> bool {
    let has_single = pattern.contains('?');
    if !subject.pay(STEP + text.len() * if has_single { 4 * pattern.len() } else { 4 }) {
        return false;
    }
    let (pattern, text) = (pattern.replace('\\', "/"), word::shown(text).replace('\\', "/"));
    let is_match =
        |own: &str| if has_single { globs_overlap(own, &text) } else { wildcard_matches(own, &text) };
    is_match(&pattern) || pattern.strip_suffix(" *").is_some_and(is_match)
}

fn is_literal(file: &FilePath) -> bool {
    !file.names().any(word::is_computed)
}

fn with_home(pattern: &str, subject: &Subject<'_>) -> String {
    let rest = ["~", "$HOME"].iter().find_map(|home| pattern.strip_prefix(home));
    match rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("{}{rest}", subject.place.home()),
        None => pattern.to_owned(),
    }
}

/// The root of the repository that holds the project, or else the project.
fn repository<'s>(subject: &Subject<'s>) -> Option<&'s str> {
    let project = subject.place.root.as_deref()?;
    let holders =
        subject.roots.known.iter().filter(|root| below(project, root).is_some_and(|rest| !rest.is_empty()));
    Some(holders.max_by_key(|root| root.len()).map_or(project, String::as_str))
}

fn has_path(pattern: &str, file: &FilePath, subject: &Subject<'_>, reading: Reading) -> bool {
    let pattern = with_home(pattern, subject);
    if reading != Reading::Any {
        let is_covered = |name: &str| {
            let path = repository(subject).map_or_else(|| name.to_owned(), |root| relative(name, root));
            // opencode asks about what is outside, whatever it allows by its path.
            let is_inside = !path.starts_with("../") && !path.starts_with('/');
            (is_inside || reading == Reading::Excepted) && fits(&pattern, &path, subject)
        };
        return (is_literal(file) || pattern == "*") && file.names().all(is_covered);
    }
    let fits = |text: &str| match file.ignore_case {
        true => fits(&pattern.to_lowercase(), &text.to_lowercase(), subject),
        false => fits(&pattern, text, subject),
    };
    let roots = || subject.place.root.iter().chain(&subject.roots.known);
    file.names().any(|name| match subject.place.root {
        _ if pattern.starts_with('/') => fits(name),
        None => fits(name) || name.match_indices('/').any(|(at, _)| fits(&name[at + 1..])),
        Some(_) => {
            roots().map(|root| relative(name, root)).any(|own| fits(&own) || fits(&format!("./{own}")))
        }
    })
}

fn is_outside(pattern: &str, subject: &Subject<'_>, reading: Reading) -> bool {
    let (pattern, root) = (with_home(pattern, subject), repository(subject));
    let names: Vec<_> = match &subject.action.target {
        Target::Read(file) | Target::Write(file) => file.names().collect(),
        Target::Execute(command) => command.directory.as_deref().into_iter().collect(),
        _ => Vec::new(),
    };
    let is_outside = |name: &&str| {
        name.starts_with('/')
            && below(name, "/dev").is_none()
            && root.is_none_or(|root| below(name, root).is_none())
    };
    // Whether it is a file or a folder is not known.
    let is_named = |name: &str| {
        let holder = name.rsplit_once('/').unwrap_or_default().0;
        [name, holder].iter().any(|folder| fits(&pattern, &format!("{folder}/*"), subject))
    };
    let mut outside = names.into_iter().filter(is_outside);
    match reading {
        Reading::Any => outside.any(|name| is_named(name) || fits(&pattern, name, subject)),
        _ => outside.all(is_named),
    }
}
