//! The target for reading and editing histories. It is a module of `conversation`, whose insides it needs.

use http::HeaderMap;

use super::questions::take_out;
use super::{CallOutcome, Exchange, History, RecordKeys, Signer};
use crate::agents::Caller;
use crate::cache::Cache;
use crate::conversation::StateValues;
use crate::fuzz::{config, run, seeds};
use crate::json::Json;
use crate::wire::history::{Amendment, Kind, Request, Side};
use crate::wire::named::Named;
use crate::wire::{ANTHROPIC, Api, CHAT, CONVERSE, GEMINI, RESPONSES};

/// The notice that the seeds have.
const REFERENCE: &str = "7GK2M9QX4TZB";

/// The first message of the model's that has calls, with every other call denied, or all of them.
fn exchange(request: &Request<'_>, denies_all: bool) -> Exchange {
    let api = request.api;
    let Some(message) =
        request.messages.iter().find(|message| message.side == Side::Model && message.has(Kind::Call))
    else {
        return Exchange { closing: Some("Halted.".to_owned()), ..Exchange::empty(api) };
    };
    let calls = message.pieces().iter().filter(|piece| piece.kind == Kind::Call).enumerate();
    let fates = calls.map(|(number, call)| match api.error_result(call.json.view(), "Denied.") {
        Some(result) if denies_all || number % 2 == 1 => CallOutcome::Refused { result },
        _ => CallOutcome::Released { note: Some("Rewritten.".to_owned()), sent: None },
    });
    Exchange { message: vec![message.source.owned()], calls: fates.collect(), ..Exchange::empty(api) }
}

fn fuzz(api: Api) {
    let (config, cache) = (config(), Cache::new(1 << 20));
    run(&seeds(&format!("{}-requests", api.name())), |body| {
        let Ok(request) = Request::read(api, body.as_bytes(), &cache) else { return false };
        assert_eq!(Json::parse(body).unwrap(), request.body);
        let caller = Caller::identify(&config.profiles, &HeaderMap::new(), &request, None);
        let key = Exchange::key("p", REFERENCE.parse().unwrap());
        assert_eq!(Named::in_history(&request).ok(), Named::in_request(request.body).ok());
        let uncached = Request::parse(api, body.as_bytes()).unwrap();
        assert_eq!(
            RecordKeys::of("p", &caller, &request).all(),
            RecordKeys::of("p", &caller, &uncached).all()
        );
        api.declared_provider_tools(request.sent());
        request.agents_slices();
        for denies_all in [false, true] {
            let stored =
                StateValues::from([(key, serde_json::to_string(&exchange(&request, denies_all)).unwrap())]);
            let mut records = RecordKeys::of("p", &caller, &request).found(api.name(), stored);
            records.drops_reasoning = denies_all;
            let amendments = [Amendment::Append, Amendment::Replace, Amendment::Withhold].into_iter().cycle();
            for (result, amendment) in records.results.iter_mut().zip(amendments) {
                result.review.get_or_insert_default().amendments.push(amendment("\"Edited.\"".to_owned()));
            }
            let signer = Signer::new(&request, &caller, &config.loops);
            let own = Request::read(api, body.as_bytes(), &cache).unwrap();
            let mut history = History::restore(own, &records, signer, true);
            let Some(edited) = history.body(&[]) else { continue };
            history.shrink();
            assert_eq!(history.body(&[]).unwrap().view(), edited.view());
            let edited = Json::parse(edited.view().raw()).unwrap();
            Request::parse(api, edited.raw().as_bytes()).unwrap();
            assert_eq!(edited.fields(["model", "tools"]), request.body.fields(["model", "tools"]));
        }
        true
    });
}

fn fuzz_questions(api: Api, agent: &str) {
    let config = config();
    let profile = config.profiles.named(agent).unwrap();
    run(&seeds(&format!("{agent}-questions")), |body| {
        let Ok(request) = Request::parse(api, body.as_bytes()) else { return false };
        let Some((edited, questions)) = take_out(&request, profile, true) else { return false };
        let own = Request::parse(api, edited.view().raw().as_bytes()).unwrap();
        let caller = Caller::identify(&config.profiles, &HeaderMap::new(), &own, None);
        let stored = serde_json::to_string(&exchange(&own, false)).unwrap();
        let stored = StateValues::from([(Exchange::key("p", REFERENCE.parse().unwrap()), stored)]);
        let mut records = RecordKeys::of("p", &caller, &own).found(api.name(), stored);
        records.known.note_questions(api, &questions);
        let signer = Signer::new(&own, &caller, &config.loops);
        if let Some(restored) = History::restore(own, &records, signer, true).body(&[]) {
            Request::parse(api, restored.view().raw().as_bytes()).unwrap();
        }
        true
    });
}

#[test]
fn questions() {
    for (api, agent) in
        [(ANTHROPIC, "claude-code"), (RESPONSES, "codex"), (CHAT, "opencode"), (GEMINI, "gemini-cli")]
    {
        fuzz_questions(api, agent);
    }
}

#[test]
fn anthropic() {
    fuzz(ANTHROPIC);
}

#[test]
fn chat() {
    fuzz(CHAT);
}

#[test]
fn responses() {
    fuzz(RESPONSES);
}

#[test]
fn converse() {
    fuzz(CONVERSE);
}

#[test]
fn gemini() {
    fuzz(GEMINI);
}
