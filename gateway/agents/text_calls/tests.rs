//! Whatever the model writes and however it is split, the agent finds just the calls that are released.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;

use super::Syntax;
use crate::agents::Profiles;
use crate::wire::CHAT;
use crate::wire::frames::Framing;
use crate::wire::history::{Request, joined_text};
use crate::wire::reply::{Input, Reply, Round, Seed};
use crate::wire::text_syntax::TextSyntax;

/// A profile, a prompt, and the pieces of its replies with `|` between them.
const AGENTS: [(&str, &str, &str); 7] = [
    (
        "mini-swe-agent",
        "<mswea_bash_command>",
        "```mswea_bash_command\n|\n```|<mswea_bash_command>|</mswea_bash_command>",
    ),
    (
        "aider",
        "SEARCH/REPLACE",
        "```sh\n|```\n|a.py\n|<<<<<<< SEARCH\n|=======\n|>>>>>>> REPLACE\n|<think>|</think>|\r",
    ),
    ("aider", "*file listing*", "```\n|a.py\n|<think>|</think>|\u{2028}"),
    (
        "aider",
        "Return edits similar to unified diffs",
        "```diff\n--- a\n+++ a\n|```\n|--- b\n|+++ b\n|@@\n|+|-",
    ),
    (
        "qwen-code",
        "",
        "<invoke name='a'>|</invoke>|<parameter name='b'>c</parameter>|```\n|<think>|</think>|&lt;",
    ),
    ("smolagents", "solve any task using code blobs", "<code>|</code>|```py\n|\n```|#|Observation:|'"),
    ("smolagents", "solve any task using tool calls", r#"{"name":"a"}|{"name":"a","arguments":|"b"}|{|}"#),
];

fn syntax((name, prompt, _): (&str, &str, &str)) -> Arc<dyn TextSyntax> {
    let body = json!({"messages": [{"role": "system", "content": prompt}]}).to_string();
    let (profiles, request) = (Profiles::new(Vec::new()), Request::parse(CHAT, body.as_bytes()).unwrap());
    Arc::new(Syntax::of(&profiles.named(name).unwrap().text_calls, b"", &request, false).unwrap())
}

fn feed(reply: &mut Reply, deltas: &[String], out: &mut Vec<u8>) -> Round {
    let chunk = |choice| format!("data: {}\n\n", json!({"id": "a", "choices": [choice]}));
    let chunks = deltas.iter().map(|text| chunk(json!({"delta": {"content": text}})));
    for frame in chunks.chain([chunk(json!({"delta": {}, "finish_reason": "stop"}))]) {
        reply.read(frame.as_bytes(), out).unwrap();
    }
    reply.read_end(out).unwrap();
    reply.end_round().unwrap()
}

fn text_in(out: &[u8]) -> String {
    let mut reply = Reply::new(CHAT, Framing::Events, Seed::default());
    reply.read(out, &mut Vec::new()).unwrap();
    let round = feed(&mut reply, &[], &mut Vec::new());
    joined_text(CHAT.read_message(round.choices[0].message[0].view()).pieces())
}

fn deltas(pieces: &str, (chosen, size): &(Vec<usize>, usize)) -> Vec<String> {
    let pieces: Vec<_> = pieces.split('|').chain(["x", "x y", "\n", " ", "`", "é"]).collect();
    let letters: Vec<_> = chosen.iter().flat_map(|at| pieces[at % pieces.len()].chars()).collect();
    letters.chunks(*size).map(String::from_iter).collect()
}

fn response() -> impl Strategy<Value = (Vec<usize>, usize)> {
    (prop::collection::vec(0..64_usize, 0..16), 1..24_usize)
}

proptest! {
    #![proptest_config(crate::seeded_cases(24))]

    #[test]
    fn the_agent_finds_just_the_released_calls(
        agent in prop::sample::select(&AGENTS[..]),
        replies in prop::collection::vec((response(), response(), any::<u8>(), any::<bool>()), 100),
    ) {
        let syntax = syntax(agent);
        let found = |out: &[u8]| syntax.readings(&text_in(out)).concat();
        for (denied, last, allowed, is_spliced) in replies {
            let seed = Seed { text_syntax: Some(Arc::clone(&syntax)), ..Seed::default() };
            let (mut reply, mut out) = (Reply::new(CHAT, Framing::Events, seed), Vec::new());
            if is_spliced {
                feed(&mut reply, &deltas(agent.2, &denied), &mut out);
                reply.notice(0, "", &format!("\n\n[toolgate A] Denied {}\n\n", agent.2.replace(['|', '\n'], "")), &mut out);
                reply.next_round(&mut out);
            }
            let written = deltas(agent.2, &last);
            let calls = feed(&mut reply, &written, &mut out).choices.remove(0).calls;
            prop_assert_eq!(found(&out), [], "before the release of {:?}", written);
            let is_allowed = |at: &usize| allowed >> (at % 8) & 3 != 0;
            reply.finish(calls.iter().enumerate().map(|(at, call)| is_allowed(&at).then(|| call.json.clone())).collect(), &mut out);
            let released: Vec<_> = (0..calls.len()).filter(is_allowed).map(|at| &calls[at]).collect();
            let is_released = |name: &str, input: &Input| released.iter().any(|own| own.name == name && own.input == *input);
            let after = found(&out);
            prop_assert!(after.iter().all(|call| is_released(&call.name, &call.input)), "{:?}", text_in(&out));
            let readings = syntax.readings(&written.concat());
            if !is_spliced && released.len() == calls.len() && readings.len() == 1 {
                prop_assert_eq!(text_in(&out), written.concat());
            }
        }
    }
}
