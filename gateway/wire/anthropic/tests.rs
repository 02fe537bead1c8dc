use crate::wire::frames::Framing;
use crate::wire::reply::KeepAlive;
use crate::wire::tests::{Agent, binary, check_holding, events, fates, json, messages};
use crate::wire::{ANTHROPIC, INVOKE};

const START: &str = "{'type':'message_start','message':{'id':'m','content':[]}}";
const TEXT: &str = "{'type':'content_block_start','index':0,'content_block':{'type':'text','text':''}}";
const DELTA: &str = "{'type':'content_block_delta','index':0,'delta':{'type':'text_delta','text':'é'}}";
const TEXT_STOP: &str = "{'type':'content_block_stop','index':0}";
const CALL: &str =
    "{'type':'content_block_start','index':1,'content_block':{'type':'tool_use','name':'SECRET'}}";
const CALL_STOP: &str = "{'type':'content_block_stop','index':1}";
const LATER_TEXT: &str =
    "{'type':'content_block_start','index':2,'content_block':{'type':'text','text':'later'}}";
const END: &str = "{'type':'message_delta','delta':{'stop_reason':'end_turn'}}";
const STOP: &str = "{'type':'message_stop'}";

fn input(fragment: &str) -> String {
    format!("{{'type':'content_block_delta','index':1,'delta':{{'partial_json':'{fragment}'}}}}")
}

#[test]
fn text_passes_until_a_call_and_then_waits_behind_it() {
    let stream = [START, TEXT, DELTA, CALL, DELTA, "{'type':'ping'}", LATER_TEXT, END, STOP, CALL];
    assert_eq!(fates(ANTHROPIC, &stream), "passed passed passed held rewritten passed held held held held");
}

#[test]
fn a_response_without_calls_keeps_its_bytes() {
    check_holding(
        ANTHROPIC,
        Framing::Events,
        &events(&[START, TEXT, DELTA, DELTA, TEXT_STOP, END, STOP]),
        &[],
    );
    check_holding(ANTHROPIC, Framing::Whole, &json("{ 'content': [{'type':'text','text':'é'}] }\n"), &[]);
}

#[test]
fn a_call_is_held_wherever_it_comes() {
    let [a, b, c] = ["{~a~:", "~SECRET", "~}"].map(input);
    let streamed = events(&[START, TEXT, DELTA, TEXT_STOP, CALL, &a, &b, &c, CALL_STOP, END, STOP]);
    let message =
        "{'content':[{'type':'text','text':'é'},{'type':'tool_use','name':'n','input':{'a':'SECRET'}}]}";
    let in_start = events(&[&format!("{{'type':'message_start','message':{message}}}"), END, STOP]);
    for (framing, body) in
        [(Framing::Events, streamed), (Framing::Events, in_start), (Framing::Whole, json(message))]
    {
        check_holding(ANTHROPIC, framing, &body, &["{'a':'SECRET'}"]);
    }
}

#[test]
fn the_same_holds_in_bedrocks_chunks() {
    let chunks = |payloads: &[&str]| {
        payloads
            .iter()
            .flat_map(|payload| binary(Framing::Chunks, &[&format!("chunk {payload}")]))
            .collect::<Vec<_>>()
    };
    let input = input("{~a~:~SECRET~}");
    check_holding(INVOKE, Framing::Chunks, &chunks(&[START, TEXT, DELTA, DELTA, TEXT_STOP, END, STOP]), &[]);
    let with_call = chunks(&[START, TEXT, DELTA, TEXT_STOP, CALL, &input, CALL_STOP, END, STOP]);
    check_holding(INVOKE, Framing::Chunks, &with_call, &["{'a':'SECRET'}"]);
}

#[test]
fn a_call_that_the_provider_gives_up_is_neither_judged_nor_written() {
    let given_up = "{'type':'content_block_stop','index':1,'incomplete':true}";
    let mut agent = Agent::new(ANTHROPIC, Framing::Events);
    let round = agent.round([events(&[START, CALL, given_up, LATER_TEXT, END, STOP]).as_bytes()]).unwrap();
    agent.release(&round, |_| true);
    assert!(round.choices[0].calls.is_empty() && !agent.text().contains("SECRET"));
    assert!(agent.text().contains(&json("'index':0,'content_block':{'type':'text','text':'later'}")));
}

#[test]
fn a_frame_that_follows_deltas_gets_every_check() {
    for odd in [
        "{'type':'content_block_delta','index':0,'delta':{'type':'text_delta','text':'','x':{'type':'tool_use'}}}",
        "{'type':'content_block_delta','index':0,'delta':{'type':'text_delta','text':''},'Index':1}",
        "{'type':'content_block_delta','index':0,'delta':{'type':'text_delta','text':''},'index':1}",
        "{'type':'content_block_delta','index':0,'delta':{'type':'text_delta','text':'\\x'}}",
        "{'type':'content_block_delta','index':1,'delta':{'type':'text_delta','text':'é'}}",
    ] {
        assert_eq!(
            fates(ANTHROPIC, &[START, TEXT, DELTA, DELTA, odd]),
            "passed passed passed passed refused",
            "{odd}"
        );
    }
}

#[test]
fn blocks_after_an_empty_text_keep_alive_get_the_next_index() {
    let mut agent = Agent::new(ANTHROPIC, Framing::Events);
    agent.reply.read(events(&[START]).as_bytes(), &mut agent.out).unwrap();
    agent.reply.keep_alive(KeepAlive::EmptyText, &mut agent.out);
    let round = agent.round([events(&[TEXT, DELTA, DELTA, TEXT_STOP, END, STOP]).as_bytes()]).unwrap();
    agent.release(&round, |_| true);
    assert_eq!(agent.text().matches("\"index\":1").count(), 4);
    assert_eq!(messages(&agent.received().unwrap()), messages(&round));
}

#[test]
fn an_error_ends_the_response() {
    assert_eq!(fates(ANTHROPIC, &[START, "{'type':'error','error':{}}"]), "passed error");
}
