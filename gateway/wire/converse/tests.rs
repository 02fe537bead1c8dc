use crate::wire::CONVERSE;
use crate::wire::frames::Framing;
use crate::wire::reply::{Round, Unreadable};
use crate::wire::tests::{Agent, binary, calls, check_holding, json, messages};

const START: &str = "messageStart {'role':'assistant'}";
const TEXT: &str = "contentBlockDelta {'contentBlockIndex':0,'delta':{'text':'é'},'p':'ab'}";
const TEXT_STOP: &str = "contentBlockStop {'contentBlockIndex':0}";
const CALL: &str = "contentBlockStart {'contentBlockIndex':1,'start':{'toolUse':{'name':'SECRET'}}}";
const CALL_STOP: &str = "contentBlockStop {'contentBlockIndex':1}";
const STOP: &str = "messageStop {'stopReason':'end_turn'}";
const METADATA: &str = "metadata {'usage':{'inputTokens':1,'outputTokens':2,'cacheReadInputTokens':4}}";

fn delta(index: usize, delta: &str) -> String {
    format!("contentBlockDelta {{'contentBlockIndex':{index},'delta':{delta}}}")
}

fn read(events: &[&str]) -> Result<Round, Unreadable> {
    Agent::new(CONVERSE, Framing::Binary).round([&*binary(Framing::Binary, events)])
}

#[test]
fn a_response_without_calls_keeps_its_bytes() {
    let events = [START, TEXT, "novelty {'a':1}", TEXT, TEXT_STOP, STOP, METADATA];
    check_holding(CONVERSE, Framing::Binary, &binary(Framing::Binary, &events), &[]);
    check_holding(
        CONVERSE,
        Framing::Whole,
        &json("{ 'output':{'message':{'content':[{'text':'é'}]}} }"),
        &[],
    );
    assert_eq!(read(&events).unwrap().usage.input_tokens, Some(5));
}

#[test]
fn a_call_is_held_wherever_it_comes() {
    let [a, b] = ["{~a~:", "~SECRET~}"].map(|part| delta(1, &format!("{{'toolUse':{{'input':'{part}'}}}}")));
    let later = delta(2, "{'text':'later'}");
    let events = [START, TEXT, TEXT_STOP, CALL, &a, &b, CALL_STOP, &later, STOP, CALL, METADATA, CALL];
    check_holding(CONVERSE, Framing::Binary, &binary(Framing::Binary, &events), &["{'a':'SECRET'}"]);
    let whole = "{'output':{'message':{'content':[{'toolUse':{'name':'n','input':{'a':'SECRET'}}}]}}}";
    check_holding(CONVERSE, Framing::Whole, &json(whole), &["{'a':'SECRET'}"]);
}

#[test]
fn what_could_hide_a_call_is_refused() {
    for odd in [
        delta(0, "{'toolUse':{'input':'{}'}}"),
        delta(1, "{'text':'at the index of the call'}"),
        delta(1, "{'text':'','toolUse':{'input':'{}'}}"),
        delta(1, "{'toolUse':{'input':{'a':1}}}"),
        delta(0, "{'novelty':{'toolUse':{'name':'n'}}}"),
        CALL.to_owned(),
        CALL.replace("'toolUse':{", "'remoteUse':{'toolUseId':'t',").replace(":1", ":2"),
        CALL.replace("toolUse", "ToolUse").replace(":1", ":2"),
        CALL.replace("contentBlockStart", "novelty"),
        START.to_owned(),
    ] {
        assert!(matches!(read(&[START, TEXT, CALL, &odd, STOP]), Err(Unreadable::Malformed(_))), "{odd}");
    }
}

#[test]
fn a_call_that_the_model_did_not_finish_is_cut_off() {
    let is_cut_off =
        |ending: &[&str]| calls(&read(&[&[START, CALL], ending].concat()).unwrap()).all(|own| own.cut_off);
    assert!(is_cut_off(&[STOP]) && !is_cut_off(&[CALL_STOP, STOP]));
    for reason in ["max_tokens", "guardrail_intervened", "malformed_tool_use", "novelty"] {
        assert!(is_cut_off(&[CALL_STOP, &STOP.replace("end_turn", reason)]), "{reason}");
    }
}

#[test]
fn blocks_are_put_together_as_a_history_has_them() {
    let round = read(&[
        &delta(0, "{'reasoningContent':{'redactedContent':'YQ=='}}"),
        &delta(0, "{'reasoningContent':{'redactedContent':'Yg=='}}"),
        &delta(1, "{'reasoningContent':{'text':'unsigned'}}"),
        &delta(1, "{'text':'cited'}"),
        &delta(1, "{'citation':{'title':'t'}}"),
        &delta(2, "{'text':' '}"),
        &delta(3, "{'novelty':{'a':1}}"),
        STOP,
    ]);
    let blocks = [
        "{'reasoningContent':{'redactedContent':'YWI='}}",
        "{'reasoningContent':{'reasoningText':{'text':'unsigned'}}}",
        "{'citationsContent':{'content':[{'text':'cited'}],'citations':[{'title':'t'}]}}",
        "{'novelty':{'a':1}}",
    ];
    assert_eq!(
        messages(&round.unwrap()),
        json(&format!("{{'role':'assistant','content':[{}]}}", blocks.join(",")))
    );
}
