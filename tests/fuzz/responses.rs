//! Targets for framing, and for the responses of each API.

use super::{run, seeds};
use crate::wire::frames::{Framer, Framing};
use crate::wire::reply::{Call, KeepAlive};
use crate::wire::tests::{Agent, calls};
use crate::wire::{ANTHROPIC, Api, CHAT, GEMINI, RESPONSES};

/// Such a call has a name and an input that rules can judge, so it could be allowed.
fn judged(call: &Call) -> Option<(String, serde_json::Value)> {
    let input = serde_json::from_str(call.input.as_object()?.raw()).ok()?;
    (!call.cut_off && !call.name.is_empty()).then(|| (call.name.clone(), input))
}

/// Whether an agent would find a call in what it has had.
fn has_calls(agent: &Agent) -> bool {
    agent.received().is_ok_and(|round| calls(&round).next().is_some())
}

pub(super) fn check(api: Api, framing: Framing, body: &[u8]) -> bool {
    let (mut allowing, mut denying) = (Agent::new(api, framing), Agent::new(api, framing));
    // A frame that comes in pieces is always read in full, so this also holds the patterns for deltas to the readers.
    let (round, in_pieces) = (allowing.round([body]), denying.round(body.chunks(7)));
    assert_eq!(format!("{round:?}"), format!("{in_pieces:?}"), "the round depends on the reads");
    assert_eq!(allowing.shown(), denying.shown());
    // A CRLF that is cut in two can leave a blank frame, which is counted.
    assert!(body.contains(&b'\r') || allowing.reply.spent() == denying.reply.spent());
    let Ok(round) = round else {
        allowing.reply.fail("unreadable", &mut allowing.out);
        assert!(!has_calls(&allowing), "an unreadable reply has a call");
        return false;
    };
    allowing.release(&round, |call| judged(call).is_some());
    assert_eq!(
        calls(&allowing.received().unwrap()).map(judged).collect::<Vec<_>>(),
        calls(&round).map(judged).filter(Option::is_some).collect::<Vec<_>>(),
        "other calls were released"
    );

    denying.reply.keep_alive(KeepAlive::EmptyText, &mut denying.out);
    denying.reply.notice(0, "notice", "Denied.", &mut denying.out);
    denying.reply.next_round(&mut denying.out);
    match denying.round([body]) {
        Ok(_) => denying.reply.finish(Vec::new(), &mut denying.out),
        Err(_) => denying.reply.fail("unreadable", &mut denying.out),
    }
    assert!(!has_calls(&denying), "a denied call was released");
    true
}

fn fuzz(api: Api) {
    run(&seeds(&format!("{}-responses", api.name())), |body| {
        let framing = match body.trim_start().chars().next() {
            Some('{') => Framing::Whole,
            Some('[') if api.name() == GEMINI.name() => Framing::Array,
            _ => Framing::Events,
        };
        check(api, framing, body.as_bytes())
    });
}

#[test]
fn frames() {
    run(&[ANTHROPIC, GEMINI].map(|api| seeds(&format!("{}-responses", api.name()))).concat(), |body| {
        // `None` for a body with an event that is refused.
        let cut = |framing, read_size| {
            let (mut framer, mut raw, mut payloads) = (Framer::new(framing), Vec::new(), Vec::new());
            for bytes in body.as_bytes().chunks(read_size) {
                framer.push(bytes);
                while let Some(frame) = framer.next_frame().ok()? {
                    raw.extend_from_slice(frame.raw);
                    payloads.extend(frame.json().ok().flatten().map(|json| json.raw().to_owned()));
                }
            }
            raw.extend_from_slice(framer.rest().ok()?.map_or(&[], |frame| frame.raw));
            assert_eq!(raw, body.as_bytes());
            Some(payloads)
        };
        assert_eq!(cut(Framing::Array, 1), cut(Framing::Array, usize::MAX));
        assert_eq!(cut(Framing::Events, 1), cut(Framing::Events, usize::MAX));
        cut(Framing::Events, 3).is_some_and(|payloads| !payloads.is_empty())
    });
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
fn gemini() {
    fuzz(GEMINI);
}

/// Its last form went out as an ordinary item, beside the call that was judged.
#[test]
fn a_call_that_turns_into_another_kind_of_item_is_unreadable() {
    let call = r#"{"type":"function_call","id":"a","call_id":"c","name":"Bash","arguments":"{}"}"#;
    let stream = |last| {
        let events = [
            format!(r#"{{"type":"response.output_item.added","output_index":0,"item":{call}}}"#),
            format!(r#"{{"type":"response.output_item.done","output_index":0,"item":{last}}}"#),
            format!(
                r#"{{"type":"response.completed","response":{{"status":"completed","output":[{call}]}}}}"#
            ),
        ];
        events.map(|event| format!("data: {event}\n\n")).concat()
    };
    assert!(check(RESPONSES, Framing::Events, stream(call).as_bytes()));
    assert!(!check(RESPONSES, Framing::Events, stream(r#"{"type":"message","id":"a"}"#).as_bytes()));
}

/// The closing event went out with neither a name nor a type, so the reply looked cut off.
#[test]
fn an_event_that_only_its_name_identifies_keeps_its_kind() {
    let call = r#"{"type":"function_call","id":"a","call_id":"c","name":"Bash","arguments":"{}"}"#;
    for kind in [r#""type":6,"#, r#""type":"","#, ""] {
        let event = format!(r#"{{{kind}"response":{{"status":"completed","output":[{call}]}}}}"#);
        let stream = format!("event: response.completed\ndata: {event}\n\n");
        assert!(check(RESPONSES, Framing::Events, stream.as_bytes()));
    }
}

/// They were taken for the one legacy `function_call`, which changed their order and lost all but the first.
#[test]
fn listed_calls_without_a_function_field_are_all_released_in_order() {
    let flat = |name| format!(r#"{{"id":"{name}","name":"{name}","arguments":"{{}}"}}"#);
    let usual = r#"{"id":"c","type":"function","function":{"name":"c","arguments":"{}"}}"#.to_owned();
    for calls in [[flat("a"), usual], [flat("a"), flat("b")]] {
        let message = format!(r#"{{"role":"assistant","tool_calls":[{}]}}"#, calls.join(","));
        let body = format!(r#"{{"choices":[{{"message":{message},"finish_reason":"tool_calls"}}]}}"#);
        assert!(check(CHAT, Framing::Whole, body.as_bytes()));
    }
}

/// Its copy in the closing event was taken for a second call.
#[test]
fn a_call_without_a_type_is_counted_once() {
    let call = r#"{"id":"a","call_id":"c","name":"Bash","arguments":"{}"}"#;
    let events = [
        format!(r#"{{"type":"response.output_item.done","output_index":0,"item":{call}}}"#),
        format!(r#"{{"type":"response.completed","response":{{"status":"completed","output":[{call}]}}}}"#),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n")).concat();
    let round = Agent::new(RESPONSES, Framing::Events).round([stream.as_bytes()]).unwrap();
    assert_eq!(calls(&round).count(), 1);
    assert!(check(RESPONSES, Framing::Events, stream.as_bytes()));
}

/// It was written as a delta, which clients append to a string.
#[test]
fn an_input_that_is_not_text_goes_out_only_in_its_item() {
    for (kind, field) in [("function_call", "arguments"), ("custom_tool_call", "input")] {
        let call = format!(
            r#"{{"type":"{kind}","id":"a","call_id":"c","name":"Bash","{field}":{{"type":"tool_use"}}}}"#
        );
        let event = format!(r#"{{"type":"response.completed","response":{{"output":[{call}]}}}}"#);
        assert!(check(RESPONSES, Framing::Events, format!("data: {event}\n\n").as_bytes()));
    }
}
