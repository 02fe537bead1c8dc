use fastrand::Rng;
use http::HeaderMap;
use serde_json::{Value, json};

use super::key::{Key, StateValues};
use super::{History, RecordKeys, Signer};
use crate::agents::{Caller, Profiles};
use crate::cache::Cache;
use crate::policy::loops::Loops;
use crate::policy::pattern::{Anchor, Pattern};
use crate::wire::history::Request;
use crate::wire::{ANTHROPIC, Api, CHAT, GEMINI, RESPONSES};

const CACHE_BYTES: usize = 8 << 20;

/// An entry of a history, in no API's spelling.
#[derive(Clone, Debug)]
enum Entry {
    Prompt(String),
    Text(String),
    Call { id: String, command: String },
    Result { id: String, text: String },
}

#[derive(Clone, Copy)]
struct Client {
    principal: &'static str,
    session: &'static str,
    user_agent: &'static str,
    exempt: &'static str,
}

const CLAUDE: Client = Client { principal: "ann", session: "s", user_agent: "claude-cli/2", exempt: "Read" };

fn spell(api: Api, entry: &Entry) -> Value {
    let input = |command: &str| json!({"command": command});
    match (api.name(), entry) {
        ("anthropic", Entry::Prompt(text)) => {
            json!({"role": "user", "content": [{"type": "text", "text": text}]})
        }
        ("anthropic", Entry::Text(text)) => {
            json!({"role": "assistant", "content": [{"type": "text", "text": text}]})
        }
        ("anthropic", Entry::Call { id, command }) => {
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "Bash", "input": input(command)}]})
        }
        ("anthropic", Entry::Result { id, text }) => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]})
        }
        ("gemini", Entry::Prompt(text)) => json!({"role": "user", "parts": [{"text": text}]}),
        ("gemini", Entry::Text(text)) => json!({"role": "model", "parts": [{"text": text}]}),
        ("gemini", Entry::Call { command, .. }) => {
            json!({"role": "model", "parts": [{"functionCall": {"name": "Bash", "args": input(command)}}]})
        }
        ("gemini", Entry::Result { text, .. }) => {
            json!({"role": "user", "parts": [{"functionResponse": {"name": "Bash", "response": {"output": text}}}]})
        }
        (_, Entry::Prompt(text)) => json!({"role": "user", "content": text}),
        (_, Entry::Text(text)) => json!({"role": "assistant", "content": text}),
        ("chat", Entry::Call { id, command }) => {
            let function = json!({"name": "Bash", "arguments": input(command).to_string()});
            json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]})
        }
        ("chat", Entry::Result { id, text }) => json!({"role": "tool", "tool_call_id": id, "content": text}),
        (_, Entry::Call { id, command }) => {
            json!({"type": "function_call", "call_id": id, "name": "Bash", "arguments": input(command).to_string()})
        }
        (_, Entry::Result { id, text }) => {
            json!({"type": "function_call_output", "call_id": id, "output": text})
        }
    }
}

/// The last entry has the cache mark, where the API has those.
fn body(api: Api, entries: &[Entry], tools_first: bool) -> String {
    let mut history: Vec<_> = entries.iter().map(|entry| spell(api, entry)).collect();
    if let Some((field, last)) = api.cache_mark().zip(history.last_mut()) {
        last["content"][0][field] = json!({"type": "ephemeral"});
    }
    let mut fields = vec![
        (api.history_field(), history.into()),
        ("system", json!(format!("CWD: /work/app\n{}", "Be brief. ".repeat(20)))),
        ("tools", json!([{"name": "Bash", "description": "Runs a command. ".repeat(20)}])),
    ];
    if tools_first {
        fields.reverse();
    }
    Value::from_iter(fields).to_string()
}

fn step(id: usize, command: &str, text: &str) -> [Entry; 2] {
    let id = format!("call_{id}");
    [Entry::Call { id: id.clone(), command: command.to_owned() }, Entry::Result { id, text: text.to_owned() }]
}

fn identify(client: Client, request: &Request<'_>) -> Caller {
    let headers = [("user-agent", client.user_agent), ("x-toolgate-session", client.session)];
    let headers: HeaderMap =
        headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Caller::identify(&Profiles::new(Vec::new()), &headers, request, None)
}

/// All that the gate takes from a request, with a review stored for some of its results.
fn everything(api: Api, body: &str, client: Client, cache: &Cache) -> String {
    let request = Request::read(api, body.as_bytes(), cache).unwrap();
    let caller = identify(client, &request);
    let wanted = RecordKeys::of(client.principal, &caller, &request);
    let keys = format!("{:?} {:?} {:?}", wanted.all(), wanted.results, wanted.prompts);
    let reviewed = wanted.results.iter().map(|result| result.key).filter(|key| key.as_ref()[0] < 20);
    let stored = reviewed.map(|key| (key, r#"{"amendments":[{"append":"Seen."}]}"#.to_owned())).collect();
    let records = wanted.found(api.name(), stored);
    let loops =
        Loops { exempt: vec![Pattern::parse(client.exempt, &Anchor::Project).unwrap()], ..Loops::default() };
    let signer = Signer::new(&request, &caller, &loops);
    let history = History::restore(request, &records, signer, true);
    let slices: Vec<_> = history.request().agents_slices().into_iter().map(|(slice, _)| slice).collect();
    let who = (&caller.profile.name, &caller.session, &caller.place, caller.side_request);
    format!("{keys}\n{who:?}\n{:?}\n{:?}\n{slices:?}", history.steps, history.body(&[]))
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// From so few choices that ids, calls and results repeat.
fn random_entries(rng: &mut Rng) -> Vec<Entry> {
    let (command, text) =
        (pick(rng, &["ls", "ls", "ls", "make", "sleep 1"]), pick(rng, &["ok", "ok", "error: \"é\""]));
    let [call, result] = step(rng.usize(..3), command, text);
    let prompts = [
        "Go.",
        "CWD: /other",
        "<system-reminder>x</system-reminder>",
        "This session is being continued from a previous conversation",
    ];
    match rng.u8(..12) {
        0 => vec![Entry::Prompt(pick(rng, &prompts).to_owned())],
        1 => vec![Entry::Text(pick(rng, &["Done.", "[toolgate 7GK2M9QX4TZB] Denied."]).to_owned())],
        2 => vec![call],
        3 => vec![result],
        _ => vec![call, result],
    }
}

#[test]
fn a_warm_a_crowded_and_no_cache_give_the_same() {
    let (mut rng, caches) = (Rng::with_seed(1), [Cache::new(CACHE_BYTES), Cache::new(24 << 10)]);
    let (mut conversations, mut nudged) = (vec![Vec::new(); 3], 0);
    for _ in 0..600 {
        let (own, other) = (rng.usize(..3), conversations[rng.usize(..3)].clone());
        let entries: &mut Vec<Entry> = &mut conversations[own];
        let at = rng.usize(..=entries.len());
        match rng.u8(..16) {
            0 => *entries = other,
            1 => entries.truncate(at),
            2 => drop(entries.drain(..at)),
            3 => drop(entries.splice(at..at, random_entries(&mut rng))),
            _ => entries.extend(random_entries(&mut rng)),
        }
        let client = Client {
            principal: pick(&mut rng, &["ann", "ann", "bob"]),
            session: pick(&mut rng, &["s", "s", "t", ""]),
            user_agent: pick(&mut rng, &["claude-cli/2", "claude-cli/2", "other"]),
            exempt: pick(&mut rng, &["Read", "Read", "Bash(ls)"]),
        };
        let api = pick(&mut rng, &[ANTHROPIC, CHAT, RESPONSES, GEMINI]);
        let body = body(api, entries, rng.bool());
        let expected = everything(api, &body, client, &Cache::default());
        nudged += usize::from(expected.contains("toolgate:"));
        for cache in &caches {
            assert_eq!(everything(api, &body, client, cache), expected, "{body}");
        }
    }
    assert!(nudged > 20, "only {nudged} histories had a nudge");
}

#[test]
fn agents_side_by_side_that_move_their_cache_marks_add_the_same_at_each_step() {
    for api in [ANTHROPIC, CHAT, RESPONSES, GEMINI] {
        let (cache, mut added) = (Cache::new(CACHE_BYTES), Vec::new());
        let mut agents = vec![vec![Entry::Prompt("Go.".to_owned())]; 2];
        for number in 0..20 {
            let before = cache.fact_count();
            for (agent, entries) in agents.iter_mut().enumerate() {
                entries.extend(step(number, &format!("cat {agent}/{number}"), &format!("{agent}/{number}")));
                everything(api, &body(api, entries, number % 2 == 0), CLAUDE, &cache);
            }
            added.push(cache.fact_count() - before);
        }
        assert!(added[5..].iter().all(|count| (2..=20).contains(count)), "{added:?} on {}", api.name());
    }
}

#[test]
fn equal_results_have_the_keys_that_earlier_releases_stored() {
    let [call, result] = step(1, "ls", "ok");
    let entries = [
        call.clone(),
        result.clone(),
        call,
        Entry::Prompt("Go.".to_owned()),
        Entry::Text("Hm.".to_owned()),
        result,
    ];
    let body = body(ANTHROPIC, &entries, false);
    let request = Request::read(ANTHROPIC, body.as_bytes(), &Cache::new(CACHE_BYTES)).unwrap();
    let key = |order| {
        let parts = ["call_1", "Bash", r#"{"command":"ls"}"#, r#""ok""#, order];
        parts.iter().fold(Key::builder("review", "ann"), |key, part| key.with(part)).finish()
    };
    for _ in 0..2 {
        let results = RecordKeys::of("ann", &identify(CLAUDE, &request), &request).results;
        let found: Vec<_> = results.iter().map(|result| (result.key, result.is_latest)).collect();
        assert_eq!(found, [(key("1"), false), (key("2"), true)]);
    }
}

#[test]
fn what_a_hook_adds_to_a_bare_input_reaches_the_provider() {
    let request = Request::parse(RESPONSES, br#"{"input":"Go."}"#).unwrap();
    let (caller, loops) = (identify(CLAUDE, &request), Loops::default());
    let wanted = RecordKeys::of("ann", &caller, &request);
    let stored = StateValues::from([(wanted.prompts[0].keys.own, r#"{"context":["Added."]}"#.to_owned())]);
    let records = wanted.found(RESPONSES.name(), stored);
    let signer = Signer::new(&request, &caller, &loops);
    let body = History::restore(request, &records, signer, true).body(&[]);
    assert!(body.unwrap().into_string().contains("Added."));
}

/// Whether the last step of a history with these commands counts as a wait.
fn ends_in_a_wait(commands: &[String], cache: &Cache) -> bool {
    let entries: Vec<_> =
        commands.iter().enumerate().flat_map(|(id, command)| step(id, command, "ok")).collect();
    let body = body(RESPONSES, &entries, false);
    let request = Request::read(RESPONSES, body.as_bytes(), cache).unwrap();
    let (caller, loops) = (identify(CLAUDE, &request), Loops::default());
    let records = RecordKeys::of("ann", &caller, &request).found(RESPONSES.name(), StateValues::new());
    let signer = Signer::new(&request, &caller, &loops);
    let history = History::restore(request, &records, signer, true);
    history.steps.last().unwrap().is_wait
}

#[test]
fn costly_calls_use_up_the_allowance_of_their_history_whatever_the_cache_holds() {
    let items = "0 1 2 3 4 5 6 7 8 9 a b c d e f";
    let costly =
        format!("for a in {items}; do for b in {items}; do\n{}done; done", "cp $a/x $b/y\n".repeat(100));
    let (short_wait, long_wait) = ("sleep 1".to_owned(), format!("sleep 1 # {}", "x".repeat(260_000)));
    let after = |count: usize, last: &String| [vec![costly.clone(); count], vec![last.clone()]].concat();
    let cache = Cache::new(CACHE_BYTES);
    for cache in [&Cache::default(), &cache, &cache] {
        assert!(ends_in_a_wait(&after(1, &long_wait), cache));
        assert!(!ends_in_a_wait(&after(20, &long_wait), cache));
        assert!(ends_in_a_wait(&after(20, &short_wait), cache));
    }
}
