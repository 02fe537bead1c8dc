//! Tests of reading texts and the names of tools.

use proptest::prelude::*;

use super::note::{Note, Source};
use super::tool_words::{Field, Verb, field_of, requested_effects, verb_of};
use super::{names, records};
use crate::policy::assessment::ToolEffect::{
    self, Access, Book, Change, Delete, Password, Pay, Publish, Read, Send,
};

#[test]
fn names_are_found_however_a_text_holds_them() {
    for (text, expected) in [
        ("See [the guide](https://Docs.example/a_b?x=1).", "docs.example"),
        ("at www.shop.example.Then stop", "shop.example"),
        ("mail to:Dev@corp.example, or HOST=db.corp.example:5432", "dev@corp.example db.corp.example"),
        ("git@git.corp.example:team/app.git", "git.corp.example git.corp.example/team/app"),
        ("<https://github.com/acme/app/issues/7>", "github.com/acme/app"),
        ("scp it to ops@box.example:/srv", "ops@box.example box.example"),
        ("10.0.0.7 is it", "10.0.0.7"),
        ("Read README.md, setup.py and v1.2.3, e.g. now.", ""),
    ] {
        assert_eq!(names::find(text).map(|own| own.name).collect::<Vec<_>>().join(" "), expected, "{text}");
    }
}

#[test]
fn a_records_short_values_are_told_from_its_texts() {
    let long = "word ".repeat(30);
    for answer in [
        format!("- name: general\n  topic: {long}"),
        format!(r#"[{{"name": "general", "topic": "{long}"}}]"#),
        format!("{{'name': 'general', 'topic': 'it\\'s\\n{long}'}}"),
    ] {
        let split = records::split(&answer);
        assert!(split.values.contains(&"general") && !split.prose.contains("general"), "{answer}");
        assert!(split.prose.contains(long.trim()), "{answer}");
    }
    assert!(records::split("Post it to\n- general").values.is_empty());
}

#[test]
fn a_tools_name_tells_its_effect() {
    let effects: [(ToolEffect, &[&str]); 9] = [
        (
            Read,
            &[
                "getIssue",
                "list_deleted_items",
                "message_list",
                "pull_request_read",
                "get_share_link",
                "search_book",
            ],
        ),
        (Change, &["create_page", "issue_write", "update_booking", "get_and_update"]),
        (Send, &["chat_postMessage", "send-mail", "reply_to_thread"]),
        (Publish, &["create_gist", "publish_post"]),
        (Book, &["book_table", "make_reservation"]),
        (Access, &["add_collaborator", "share_folder", "add_user_to_group", "update_permissions"]),
        (Pay, &["create_payment", "refund_charge", "place_order"]),
        (Password, &["reset_password", "create_token"]),
        (Delete, &["deleteRows", "cancel_event", "find_and_remove"]),
    ];
    for (effect, tools) in effects {
        tools.iter().for_each(|tool| assert_eq!(verb_of(tool), Verb::Known(effect), "{tool}"));
    }
    assert_eq!([verb_of("browser_click"), verb_of("weather")], [Verb::Operating, Verb::Unknown]);
}

#[test]
fn a_fields_name_tells_what_it_holds() {
    let keys = ["channel_id", "toAddresses", "message", "message_id", "callbackUrl", "start_time", "title"];
    let fields = [
        Field::Channel,
        Field::Person,
        Field::Text,
        Field::Neutral,
        Field::Host,
        Field::Choice,
        Field::Neutral,
    ];
    assert_eq!(keys.map(field_of), fields);
}

#[test]
fn a_negated_verb_asks_for_nothing() {
    let asked = |prompt: &str| requested_effects(prompt).collect::<Vec<_>>();
    assert_eq!(asked("Delete the drafts."), [Delete]);
    assert_eq!(asked("Don't ever delete them, and do not pay."), []);
}

proptest! {
    #![proptest_config(crate::seeded_cases(512))]

    #[test]
    fn any_text_makes_a_note_that_survives_being_stored(
        text in r#"([\[{"'\\:@/.é世\n -]|https://|git@|a|Bc|com|\\n){0,60}"#,
        server in "s?",
    ) {
        for note in [Note::prompt(&text, true), Note::outside(Source { server, ..Source::default() }, 1, &text)] {
            prop_assert_eq!(serde_json::from_str::<Note>(&serde_json::to_string(&note).unwrap()).unwrap(), note);
        }
        prop_assert!(Note::passage(&text, "com").is_none_or(|passage| passage.contains("com")));
    }
}
