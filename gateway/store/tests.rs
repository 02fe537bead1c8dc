//! The totals that are deferred and the lookups that are skipped, on a real SQLite file.

use std::sync::Arc;

use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::conversation::Key;
use crate::event::{self, Kind, Stamp, Who};
use crate::policy::Effect;
use crate::wire::usage::Usage;

fn open(folder: &TempDir) -> Store {
    Store::open(folder.path(), None, None, None).unwrap()
}

fn file(folder: &TempDir) -> Connection {
    Connection::open(folder.path().join(Store::FILE)).unwrap()
}

fn number(folder: &TempDir, sql: &str) -> i64 {
    file(folder).query_row(sql, [], |row| row.get(0)).unwrap()
}

fn uncounted(folder: &TempDir) -> i64 {
    number(folder, "SELECT count(*) FROM events WHERE position > (SELECT max(position) FROM heads)")
}

/// A request that costs 11 tokens and half a dollar, and a verdict.
fn step(principal: &str, session: &str, sub_agent: &str, effect: Effect) -> Vec<Change> {
    let [principal, session, sub_agent, agent] = [principal, session, sub_agent, "codex"].map(str::to_owned);
    let who = Who { principal, agent, session, sub_agent, parent: None };
    let request = event::Request {
        usage: Some(Usage { input_tokens: Some(10), output_tokens: Some(1), ..Usage::default() }),
        cost_usd: Some(0.5),
        pools: vec!["team".to_owned()],
        ..event::Request::default()
    };
    let verdict = event::Verdict::new(effect, event::Decider::Rule, crate::json::Json::NULL.owned());
    let stamp = Stamp::new("digest", Arc::default());
    [Kind::from(request), verdict.into()].map(|kind| stamp.event(kind).about(&who).into()).into()
}

fn checkpoint() -> Vec<Change> {
    vec![Change::Checkpoint(Checkpoint::default())]
}

/// All that can be asked of the totals. Sessions that were last used at one time come in any order.
async fn figures(store: &Store) -> Value {
    let mut sessions = Vec::new();
    for (sub_agents, principal) in [(false, None), (true, None), (false, Some("ana".to_owned()))] {
        let query = SessionQuery { sub_agents, principal, ..SessionQuery::default() };
        let mut found = store.totals().sessions(query).await.unwrap();
        assert!(found.is_sorted_by(|one, other| one.last >= other.last));
        found.sort_by_key(|own| [&own.session, &own.principal, &own.sub_agent].map(String::clone));
        sessions.push(found);
    }
    json!({
        "sessions": sessions,
        "tallies": store.totals().tallies(None, "").await.unwrap(),
        "of one": store.totals().tallies(Some("bo".to_owned()), "").await.unwrap(),
        "spent": store.totals().spent(Spender::Principal("ana".to_owned()), "2").await.unwrap(),
        "shared": store.totals().spent(Spender::Group("team".to_owned()), "2").await.unwrap(),
        "later": store.totals().spent(Spender::Group("team".to_owned()), "9").await.unwrap(),
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn totals_read_the_same_before_and_after_they_are_written() {
    let (folder, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    let (store, mut deferred) = (open(&folder), 0);
    for round in 1..=3 {
        for _ in 0..40 {
            let [principal, session, sub_agent] =
                [["ana", "bo"], ["one", "two"], ["", "helper"]].map(|names| names[random.usize(..2)]);
            let effect = [Effect::Allow, Effect::Deny][random.usize(..2)];
            store.commit(step(principal, session, sub_agent, effect)).await.unwrap();
        }
        deferred += uncounted(&folder);
        let before = figures(&store).await;
        store.commit(checkpoint()).await.unwrap();
        assert_eq!(uncounted(&folder), 0);
        assert_eq!(figures(&store).await, before);
        assert_eq!(before["shared"], json!([f64::from(round * 40 * 11), f64::from(round * 20)]));
    }
    assert!(deferred > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_writer_leaves_uncounted_is_counted_once_by_the_next() {
    let folder = TempDir::new().unwrap();
    let (first, second) = (open(&folder), open(&folder));
    for _ in 0..5 {
        first.commit(step("ana", "one", "", Effect::Allow)).await.unwrap();
    }
    assert_eq!(uncounted(&folder), 8);
    second.commit(checkpoint()).await.unwrap();
    let lines = second.events(Cursor::END, Lookup::default()).await.unwrap();
    let named: Value = serde_json::from_str(&lines[0].1).unwrap();
    assert_eq!(
        named["heads"].as_object().unwrap().values().map(|head| &head["pos"]).collect::<Vec<_>>(),
        [10]
    );
    first.commit(step("ana", "one", "", Effect::Allow)).await.unwrap();
    first.commit(checkpoint()).await.unwrap();
    assert_eq!(number(&folder, "SELECT requests FROM sessions"), 6);
    assert_eq!(
        number(&folder, "SELECT CAST(sum(amount) AS INTEGER) FROM tallies WHERE measure = 'bytes'"),
        number(&folder, "SELECT sum(octet_length(line)) FROM events")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn few_events_wait_for_their_totals_and_a_session_that_was_idle_does_not() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    for _ in 0..80 {
        store.commit(step("ana", "one", "", Effect::Allow)).await.unwrap();
    }
    assert!((1..128).contains(&uncounted(&folder)));
    store.commit(checkpoint()).await.unwrap();
    store.commit(step("ana", "one", "", Effect::Allow)).await.unwrap();
    assert_eq!(uncounted(&folder), 0);
}

fn key(number: usize) -> Key {
    Key::builder("exchange", "ana").with(number.to_string()).finish()
}

fn remember(key: Key) -> Change {
    Change::Remember(StateRecord { key, principal: "ana".into(), session: "one".into(), value: "1".into() })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_is_found_whoever_wrote_it_and_however_many_there_are() {
    let folder = TempDir::new().unwrap();
    let (store, other) = (open(&folder), open(&folder));
    store.commit(vec![remember(key(0))]).await.unwrap();
    other.commit((1..4500).map(key).map(remember).collect()).await.unwrap();
    // Before this writer has noticed the other, while it reads the keys again, and afterwards.
    for _ in 0..5 {
        assert_eq!(store.recall([0, 1, 2500, 4499, 4500].map(key).into()).await.unwrap().len(), 4);
        store.commit(Vec::new()).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn absent_keys_need_no_query_until_another_process_writes() {
    let folder = TempDir::new().unwrap();
    let database = database::Database::prepare(&folder.path().join(Store::FILE), None).unwrap();
    let signing_key = signing_key::LazyKey::new(folder.path(), None);
    let executor = executor::Executor::start(database, signing_key.into(), None).unwrap();
    let needs_query = || executor.narrow(&mut (0..100).map(key).collect());
    let write = || executor.write(|own| changes::apply(own, &[remember(key(100))]));
    write().await.unwrap();
    assert!(!needs_query());
    file(&folder).execute("INSERT INTO gateways VALUES ('other', 0)", []).unwrap();
    assert!(needs_query());
    write().await.unwrap();
    assert!(!needs_query());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_columns_from_typed_fields_are_those_that_the_lines_give() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    for effect in [Effect::Allow, Effect::Ask, Effect::Deny, Effect::Halt] {
        store.commit(step("a\"na", "one\u{202e}\n", "", effect)).await.unwrap();
    }
    let checked = store.integrity().check_columns(0).await.unwrap();
    assert_eq!((checked.reached, checked.fault), (Some(8), None));
}
