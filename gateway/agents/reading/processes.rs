//! What a conversation's history shows of a process that is still open.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::call::CallReading;
use super::input;
use super::reader::{Process, Read};
use crate::agents::profile::Profile;
use crate::agents::tools::ToolKind;
use crate::policy::EarlierCode;
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::Place;
use crate::policy::shell::{MAX_SCRIPT_BYTES, is_shell, repl_of};
use crate::wire::reply::Call;

/// The names of code before that are not known.
const MAX_EARLIER_CODE_BYTES: usize = 128 << 10;

/// In the head of a result, which the process cannot write.
static STARTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\A(?:(?:Chunk ID|Wall time)[^\n]*\n)*Process running with session ID (\d+)")
        .expect("the expression is valid")
});
/// As a program prints it, in a form of its own choice.
static PRINTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)session(?:[_ ]?id)?[ :="\\]{1,4}([0-9]+)"#).expect("the expression is valid")
});

pub struct EarlierCall {
    pub call: Call,
    pub result: String,
}

/// The conversation's calls so far. Only input to an open process asks for them, and pays for them.
pub type History<'a> = &'a dyn Fn(&Budget) -> Result<&'a [EarlierCall], OverBudget>;

/// The processes that one call types into. The history is gone through once for each.
pub(super) struct Processes<'a> {
    profile: &'a Profile,
    place: &'a Place,
    history: History<'a>,
    budget: &'a Budget,
    by_id: RefCell<HashMap<String, Process>>,
}

impl<'a> Processes<'a> {
    pub fn new(profile: &'a Profile, place: &'a Place, history: History<'a>, budget: &'a Budget) -> Self {
        Self { profile, place, history, budget, by_id: RefCell::default() }
    }

    pub fn typed_into_by(&self, input: &Value) -> Read<Process> {
        if input.is_null() {
            return self.interpreter();
        }
        let Some(id) = process_id(input) else { return Ok(Process::default()) };
        let known = self.by_id.borrow().get(&id).cloned();
        let process = known.map_or_else(|| self.budget.temporarily(|| self.trace(&id)), Ok)?;
        let texts = process.repl.iter().chain(&process.directory).chain([&process.unfinished_line]);
        self.budget.keep(2 * texts.map(String::len).sum::<usize>())?;
        self.by_id.borrow_mut().entry(id).or_insert_with(|| process.clone());
        Ok(process)
    }

    fn interpreter(&self) -> Read<Process> {
        let (mut code, mut bytes) = (Vec::new(), 0);
        for EarlierCall { call, result } in (self.history)(self.budget)?.iter().rev() {
            let Some(tool) = self.profile.tool(&call.name).filter(|tool| tool.prelude.is_some()) else {
                continue;
            };
            bytes += call.input.as_str().len();
            if bytes > MAX_EARLIER_CODE_BYTES {
                break;
            }
            let input = input::parse(&call.input, self.budget).unwrap_or_default();
            let text =
                input.as_str().map_or_else(|| tool.strings("command", &input).join("\n"), str::to_owned);
            code.push(EarlierCode { text, has_failed: self.profile.tells_of_failure(result) });
        }
        code.reverse();
        Ok(Process { code, ..Process::default() })
    }

    fn trace(&self, id: &str) -> Read<Process> {
        let (mut process, mut is_started, mut has_shell) = (Process::default(), false, false);
        for EarlierCall { call, result } in (self.history)(self.budget)? {
            self.budget.spend(8 * STEP + 2 * result.len())?;
            let kind = self.profile.tool(&call.name).map(|tool| tool.kind);
            let is_own = |found: regex::Captures<'_>| found[1] == *id;
            let starts = match kind {
                Some(ToolKind::Shell) => STARTED.captures(result).is_some_and(is_own),
                Some(ToolKind::Program) => {
                    let mut printed =
                        PRINTED.captures_iter(result).take_while(|_| self.budget.spend(8 * STEP).is_ok());
                    printed.any(is_own)
                }
                Some(ToolKind::ShellInput) => false,
                _ => continue,
            };
            if !starts && kind == Some(ToolKind::Shell) {
                continue;
            }
            let (typing, running): (Vec<_>, Vec<_>) =
                self.parts_of(call)?.into_iter().partition(|part| process_id(&part.input).is_some());
            let actions: Vec<Action> = running.into_iter().flat_map(|part| part.actions).collect();
            has_shell |= actions.iter().any(opens_shell);
            if starts && !actions.is_empty() && (kind == Some(ToolKind::Shell) || !is_started) {
                let directory =
                    actions.iter().rev().find_map(|action| action.command()?.directory.as_deref());
                // A program can print any id, so it is believed only if no shell has been opened.
                let repl = repl_of(&actions).filter(|_| kind == Some(ToolKind::Shell) || !has_shell);
                process = Process { repl, directory: directory.map(str::to_owned), ..Process::default() };
                is_started = true;
            }
            let own = typing.iter().filter(|part| process_id(&part.input).as_deref() == Some(id));
            own.for_each(|part| type_in(&mut process.unfinished_line, part));
        }
        Ok(process)
    }

    /// A call that is refused has done nothing, but one that the budget cuts short may have.
    fn parts_of(&self, call: &Call) -> Read<Vec<Part>> {
        let read = || {
            CallReading::new(
                self.profile,
                call.into(),
                self.place,
                &|_| Ok(Process::default()),
                &[],
                self.budget,
            )
        };
        let parts = self.budget.temporarily(read).map(|reading| reading.parts).unwrap_or_default();
        self.budget.check()?;
        Ok(parts)
    }
}

fn type_in(line: &mut String, part: &Part) {
    let keys = part.input["command"].as_str().unwrap_or_default();
    match keys.rsplit_once(['\n', '\r', '\u{3}']) {
        Some((_, rest)) => rest.clone_into(line),
        None if line.len() <= MAX_SCRIPT_BYTES => line.push_str(keys),
        None => {}
    }
}

fn process_id(input: &Value) -> Option<String> {
    let id = input.get("session_id")?;
    Some(id.as_str().map_or_else(|| id.to_string(), str::to_owned))
}

fn opens_shell(action: &Action) -> bool {
    let Target::Execute(command) = &action.target else { return false };
    !action.inferred && command.words.iter().any(|word| is_shell(word) || word == "ssh")
}
