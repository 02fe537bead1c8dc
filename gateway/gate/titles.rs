//! Giving a session a title for reports: the start of its first prompt, and the one that its agent has a model write.

use super::outcome::Outcome;
use super::plan::Plan;
use crate::agents::SideRequest;
use crate::cache::Fact;
use crate::conversation::PromptRecords;
use crate::event::shortened;
use crate::json::Json;
use crate::store::{Change, TitleSource, title_record};
use crate::wire::history::Request;

/// The docs promise that no more of a prompt is stored.
const MAX_TITLE_CHARS: usize = 80;
/// So much of a text is searched for secrets.
const READ_BYTES: usize = 8 << 10;
/// Taking out the agent's additions copies a prompt several times.
const MAX_PROMPT_BYTES: usize = 256 << 10;
/// A history may open with texts that hold nothing of the person's, such as a command's output.
const MAX_TRIED_PROMPTS: usize = 8;

/// This gateway has stored the session's first prompt.
struct Titled;

/// For a request that brings a prompt, once its hooks have run: what they block is no title.
pub(super) fn of_prompts(plan: &Plan, request: &Request<'_>, prompts: &[PromptRecords]) -> Option<Change> {
    let Plan { caller, who, config, .. } = plan;
    let starts_turn = prompts.last().is_some_and(|last| last.prompt.is_latest);
    if !starts_turn || !config.audit.keeps_titles || caller.is_side_request() || caller.parent.is_some() {
        return None;
    }
    let (cache, session) = (&request.cache, request.cache.digest(&who.session));
    if cache.get::<Titled>(session).is_some() {
        return None;
    }
    let typed =
        prompts.iter().filter(|own| !own.prompt.is_summary && !own.is_blocked() && !own.was_blocked_before);
    let mut tried = typed.take(MAX_TRIED_PROMPTS).filter(|own| own.prompt.bytes(request) <= MAX_PROMPT_BYTES);
    let title = tried.find_map(|own| {
        first_line(plan, &caller.profile.typed_for_certain(head(&own.prompt.text(caller, request)), false))
    })?;
    cache.insert(session, Titled);
    Some(title_record(who, TitleSource::FirstPrompt, &title))
}

/// For the answer to an agent's request for a title, which is one short line or JSON with a `title`.
pub(super) fn of_answer(plan: &Plan, outcome: &Outcome) -> Option<Change> {
    if plan.caller.side_request != Some(SideRequest::Title) || !plan.config.audit.keeps_titles {
        return None;
    }
    let said = outcome.said(plan.api);
    let said = said.rsplit("</think>").next()?.trim();
    let title = Json::parse(said).map_or(said.into(), |json| json.get("title").or(json).text());
    if title.contains('\n') || title.chars().count() > 2 * MAX_TITLE_CHARS {
        return None;
    }
    Some(title_record(&plan.who, TitleSource::Agent, &first_line(plan, &title)?))
}

/// It is masked before it is cut, since a part of a secret is not recognised.
fn first_line(plan: &Plan, text: &str) -> Option<String> {
    let masked = plan.current_stamp().mask(text);
    let line = masked.as_deref().unwrap_or(text).lines().find(|line| !line.trim().is_empty())?;
    Some(shortened(&line.split_whitespace().collect::<Vec<_>>().join(" "), MAX_TITLE_CHARS))
}

/// Without a word that the cut would split, for the same reason.
fn head(text: &str) -> &str {
    match text.floor_char_boundary(READ_BYTES) {
        end if end == text.len() => text,
        end => text[..end].trim_end_matches(|letter: char| letter.is_ascii_graphic()),
    }
}

impl Fact for Titled {
    fn heap_bytes(&self) -> usize {
        0
    }
}
