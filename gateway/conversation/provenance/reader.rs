//! Turning the steps of a history into notes.

use std::cell::OnceCell;
use std::sync::Arc;

use super::opening;
use crate::agents::{CallReading, Caller, read_call_after};
use crate::cache::Fact;
use crate::conversation::results::SentResult;
use crate::conversation::steps::{Position, StepRange, pieces_in};
use crate::conversation::writes::{LoggedWrites, earlier_changes};
use crate::event::Stamp;
use crate::json::Json;
use crate::policy::action::{Part, Target};
use crate::policy::budget::{Budget, MAX_MEMORY, OverBudget, QUICK_WORK};
use crate::policy::provenance::{
    Note, Remotes, Source, Sources, Traces, is_open_provider_tool, is_setup_file,
};
use crate::policy::written::Change;
use crate::wire::history::{Kind, Piece, Request, texts};
use crate::wire::reply::Call;

/// A call may take this much work for each of its bytes, beside what an ordinary one takes.
const BYTE_WORK: usize = 64;
/// A larger call is not read again. Its verdict has left its notes.
const MAX_CALL_BYTES: usize = 1 << 20;
const MAX_KEPT_NOTES: usize = 256;

/// Where a history stands at the end of a step.
#[derive(Clone, Default)]
pub struct Progress {
    pub is_outside: bool,
    pub has_delegated: bool,
    /// The saved files and changed remotes, which bear on how later steps are read.
    pub kept: Arc<[Note]>,
}

/// Whose the text in the user's role is.
#[derive(Clone, Debug, Default)]
pub struct Voice {
    /// All of it is a model's or the agent's, as for a sub-agent or a side request.
    pub is_delegated: bool,
    /// These pieces are a model's.
    pub written_by_model: Vec<Position>,
    /// The history began after its session had read outside content, so its start may be a summary.
    pub may_open_with_summary: bool,
}

pub struct NoteReader<'r> {
    pub request: &'r Request<'r>,
    pub caller: &'r Caller,
    pub sources: &'r Sources,
    pub stamp: &'r Stamp,
    pub voice: &'r Voice,
    /// The session has read outside content, whether or not the history shows that.
    pub is_marked: bool,
    pub results: &'r [SentResult],
    /// The calls that the provider holds, whose results the request brings.
    pub held: &'r [Call],
    pub written: OnceCell<Vec<Change>>,
}

impl NoteReader<'_> {
    /// Past `budget`, a call that has an address counts as outside content, and no text is read.
    pub fn read(
        &self,
        number: usize,
        step: &StepRange,
        progress: &mut Progress,
        budget: &Budget,
    ) -> Vec<Note> {
        let (messages, mut notes) = (&self.request.messages, Vec::new());
        for (_, piece) in pieces_in(Kind::Other, messages, &step.model) {
            notes.extend(provider_content(piece, number, self.stamp, budget));
            progress.is_outside |= !notes.is_empty();
        }
        let first = self.results.partition_point(|result| result.position.0 < step.agent.start);
        for result in self.results[first..].iter().take_while(|result| result.position.0 < step.agent.end) {
            notes.extend(self.read_result(number, result, progress, budget));
        }
        let prompts = pieces_in(Kind::Text, messages, &step.agent).filter(|(position, _)| {
            messages[position.0].is_users()
                && !self.voice.is_delegated
                && !self.voice.written_by_model.contains(position)
        });
        for ((at, _), piece) in prompts {
            let is_certain = !self.voice.may_open_with_summary || at >= opening::messages(self.request).len();
            for text in texts(piece.json.view()).into_iter().filter(|text| can_afford(text.raw(), budget)) {
                let typed = self
                    .caller
                    .profile
                    .typed_for_certain(Note::readable(&text.text()), progress.is_outside || self.is_marked);
                notes.extend((!typed.is_empty()).then(|| Note::prompt(&typed, is_certain)));
            }
        }
        notes
    }

    fn read_result(
        &self,
        step: usize,
        sent: &SentResult,
        progress: &mut Progress,
        budget: &Budget,
    ) -> Vec<Note> {
        let result = sent.result(self.request);
        let own = sent.call(self.request);
        let Some(call) = own.as_ref().or_else(|| self.held.iter().find(|call| call.id == result.call_id))
        else {
            return Vec::new();
        };
        let text = || if can_afford(result.content.raw(), budget) { result.text() } else { String::new() };
        let Some((reading, source, traces)) = self.read_call(call, progress, budget) else {
            let is_outside = call.input.as_str().contains("://") || call.name.starts_with("mcp_");
            progress.is_outside |= is_outside;
            return Vec::from_iter(is_outside.then(|| outside(Source::unread(), step, &text(), self.stamp)));
        };
        let (mut notes, actions) =
            (traces.into_notes(), || reading.parts.iter().flat_map(|part| &part.actions));
        let kept = notes.iter().filter(|note| matches!(note, Note::Saved { .. } | Note::RemoteChange(_)));
        if kept.clone().next().is_some() {
            let all: Vec<_> = progress.kept.iter().chain(kept).cloned().collect();
            progress.kept = all[all.len().saturating_sub(MAX_KEPT_NOTES)..].into();
        }
        progress.has_delegated |= actions().any(|action| matches!(action.target, Target::Delegate(_)));
        let is_untouched = !progress.is_outside && !self.is_marked;
        match source {
            Some(source) => {
                progress.is_outside = true;
                notes.push(outside(source, step, &text(), self.stamp));
            }
            None if shows_remotes(&reading.parts, is_untouched) => {
                notes.push(remotes(&text(), &reading.parts, &progress.kept))
            }
            None if is_untouched && shows_only_setup(&reading.parts) => {
                notes.push(Note::setup(&text(), true))
            }
            None => {}
        }
        notes
    }

    fn read_call(
        &self,
        call: &Call,
        progress: &Progress,
        shared: &Budget,
    ) -> Option<(CallReading, Option<Source>, Traces)> {
        let (Caller { profile, place, .. }, bytes) = (self.caller, call.input.as_str().len());
        shared.check().ok().filter(|()| bytes <= MAX_CALL_BYTES)?;
        let limit = (QUICK_WORK + BYTE_WORK * bytes).min(shared.work_left());
        let budget = Budget::new(limit, MAX_MEMORY);
        let read = || {
            let with = |written: &[Change]| {
                read_call_after(&|_| Ok(&[]), written, profile, call.into(), place, &budget).ok()
            };
            let mut reading = with(&[])?;
            if reading.followed.is_some() {
                reading = with(self.written(shared).ok()?)?;
            }
            let source = self.sources.of_call(&reading.parts, place, &progress.kept, &budget).ok()?;
            let traces = Traces::of(&reading.parts, &progress.kept, &budget).ok()?;
            Some((reading, source, traces))
        };
        let read = read();
        shared.spend(budget.check().map_or(limit + 1, |()| limit - budget.work_left())).ok()?;
        read
    }

    fn written(&self, budget: &Budget) -> Result<&[Change], OverBudget> {
        if self.written.get().is_none() {
            // It goes over all the history's calls, which is no work for an I/O thread.
            budget.spend(QUICK_WORK + 1)?;
        }
        Ok(self.written.get_or_init(|| earlier_changes(self.request, self.caller, &LoggedWrites::default())))
    }
}

impl Fact for Progress {
    /// Later steps share the notes, so only the first to have them pays.
    fn heap_bytes(&self) -> usize {
        if Arc::strong_count(&self.kept) > 2 { 0 } else { self.kept.iter().map(Note::bytes).sum() }
    }
}

/// What the provider has found with a tool of its own, if the piece of a model's message holds that.
pub fn provider_content(piece: &Piece<'_>, step: usize, stamp: &Stamp, budget: &Budget) -> Option<Note> {
    let json = piece.json.view();
    let [kind, of_gemini, of_converse] = json.fields(["type", "toolResponse", "toolResult"]);
    let kind = kind.or(of_gemini.get("toolType")).or(of_converse.get("type")).text();
    let tool = kind
        .strip_suffix("_tool_result")
        .or(kind.strip_suffix("_call"))
        .or(of_gemini.exists().then_some(&*kind))
        .or(of_converse.exists().then(|| kind.strip_suffix("_result").unwrap_or("server_tool")))?;
    // On Converse a result need not say which tool it is of.
    let reads = of_converse.exists()
        || ["search", "fetch", "mcp", "url"].iter().any(|word| tool.to_lowercase().contains(word));
    (reads && is_open_provider_tool(tool)).then(|| {
        let text = if can_afford(json.raw(), budget) { json } else { Json::ABSENT };
        outside(Source::of_provider(tool), step, text.raw(), stamp)
    })
}

fn can_afford(text: &str, budget: &Budget) -> bool {
    budget.spend(Note::BYTE_WORK * Note::readable(text).len() + text.len()).is_ok()
}

fn outside(source: Source, step: usize, text: &str, stamp: &Stamp) -> Note {
    let text = Note::readable(text);
    Note::outside(source.masked(|label| stamp.mask(label)), step, stamp.mask(text).as_deref().unwrap_or(text))
}

fn shows_only_setup(parts: &[Part]) -> bool {
    let actions = parts.iter().flat_map(|part| &part.actions);
    let mut read = actions
        .filter_map(|action| if let Target::Read(file) = &action.target { Some(file) } else { None })
        .peekable();
    read.peek().is_some() && read.all(|file| is_setup_file(file.text()))
}

/// After outside content, another command of the call could print a list of the model's making.
fn shows_remotes(parts: &[Part], is_untouched: bool) -> bool {
    let mut commands = git_arguments(parts);
    commands.clone().flatten().any(lists_remotes)
        && (is_untouched || commands.all(|own| own.is_some_and(|own| lists_remotes(own) || is_quiet(own))))
}

/// For each action, the arguments of git if it runs that plainly.
fn git_arguments(parts: &[Part]) -> impl Iterator<Item = Option<&[String]>> + Clone {
    parts.iter().flat_map(|part| &part.actions).map(|action| {
        let command = action.command().filter(|own| own.program() == "git" && own.assignments.is_empty())?;
        command.words.get(1..)
    })
}

fn lists_remotes(arguments: &[String]) -> bool {
    match arguments {
        [verb, first, ..] if verb == "remote" => ["-v", "--verbose", "get-url"].contains(&first.as_str()),
        [verb, .., key] if verb == "config" => {
            key.starts_with("remote.") && key.ends_with(".url") && arguments.len() < 4
        }
        _ => false,
    }
}

/// It quotes any tab in what it prints.
fn is_quiet(arguments: &[String]) -> bool {
    let is_plain =
        |option: &String| option.starts_with('-') && option != "-z" && !option.starts_with("--format");
    matches!(arguments, [verb, options @ ..] if ["status", "branch"].contains(&verb.as_str()) && options.iter().all(is_plain))
}

/// From the lines of `git remote -v`, or from the whole output of one command if that is an address.
fn remotes(output: &str, parts: &[Part], known: &[Note]) -> Note {
    let listed = output.lines().filter_map(|line| {
        let (name, rest) = line.split_once('\t').filter(|(name, _)| !name.is_empty())?;
        Some((name, rest.strip_suffix(" (fetch)").or(rest.strip_suffix(" (push)"))?))
    });
    let is_alone = git_arguments(parts).count() == 1;
    let last = output.lines().last().filter(|line| is_alone && !line.contains(char::is_whitespace));
    Note::Remotes(Remotes::new(listed.chain(last.map(|address| ("", address))), known))
}
