//! Finding the secrets that would not be recognised without the text around them.

use std::collections::HashSet;

use super::texts::{call_of, each_text};
use crate::conversation::key::Key;
use crate::conversation::results::SentResult;
use crate::json::Json;
use crate::policy::secrets::assignments::{self, Content, content_of_result, is_distinctive, is_plain_word};
use crate::policy::secrets::quoting::spellings;
use crate::policy::secrets::{Fingerprint, Secrets, placeholder};
use crate::wire::history::{Kind, Request, Side};
use crate::wire::reply::Call;

/// Of the record with a principal's fingerprints, one on each line.
pub const KIND: &str = "secrets";
/// For one request. Passwords in URLs have a share of their own, so that a page full of them cannot crowd out a file's.
const MAX_ASSIGNED: usize = 1024;
const MAX_SHAPED: usize = 128;

pub struct Learnt {
    pub value: String,
    pub placeholder: String,
    /// Of the message that has it.
    pub position: usize,
}

struct Learner<'a> {
    secrets: &'a Secrets,
    folder: &'a str,
    values: HashSet<String>,
    assigned: usize,
    found: Vec<Learnt>,
}

pub fn record_key(principal: &str) -> Key {
    Key::builder(KIND, principal).finish()
}

/// From the agent's messages from `start` on. `folder` is its working directory.
pub fn learn(
    request: &Request<'_>,
    start: usize,
    (results, held): (&[SentResult], &[Call]),
    secrets: &Secrets,
    folder: &str,
) -> Vec<Learnt> {
    let mut learner = Learner { secrets, folder, values: HashSet::new(), assigned: 0, found: Vec::new() };
    if start == 0 {
        learner.read(request.outline.system, 0, None);
    }
    let messages = request.messages.iter().enumerate().skip(start);
    for (at, message) in messages.filter(|(_, message)| message.side == Side::Agent) {
        for (within, piece) in message.pieces().iter().enumerate() {
            let content = (piece.kind == Kind::Result).then(|| {
                // Without its call, a result may be of anything.
                let call = call_of(request, results, held, (at, within));
                call.map_or(Content::Variables, |call| content_of_result(call.input.as_str()))
            });
            learner.read(piece.json.view(), at, content);
        }
    }
    learner.found
}

/// One for each likely spelling of a value, with that spelling.
pub fn fingerprints(learnt: &Learnt, principal: &str, session: &str) -> Vec<(Fingerprint, String)> {
    let of = |own: String| Some((Fingerprint::of(&own, &learnt.placeholder, principal, session)?, own));
    spellings(&learnt.value).into_iter().filter_map(of).collect()
}

impl Learner<'_> {
    /// `content` is `None` for a prompt, which may have a file pasted or attached.
    fn read(&mut self, json: Json<'_>, position: usize, content: Option<Content>) {
        let mut is_about_file = false;
        each_text(json, &mut |text| {
            for found in self.secrets.scanner(None).find(text) {
                let (before, value) = (&text[..found.range.start], &text[found.range]);
                let is_users_name = before.strip_suffix(':').is_some_and(|user| user.ends_with(value));
                if self.found.len() - self.assigned < MAX_SHAPED && !is_users_name {
                    self.add(value, placeholder::id_in(&found.placeholder), position);
                }
            }
            if !self.secrets.has_pack {
                return;
            }
            is_about_file |=
                content.is_none() && (text.contains(".env") || text.contains("Result of calling the"));
            let content = content.unwrap_or(if is_about_file { Content::Variables } else { Content::Other });
            for value in assignments::find(text, content).into_iter().map(|range| &text[range]) {
                if self.assigned < MAX_ASSIGNED && !self.secrets.is_exception(value) {
                    self.assigned += usize::from(self.add(value, assignments::ID, position));
                }
            }
        });
    }

    fn add(&mut self, value: &str, id: &str, position: usize) -> bool {
        // Hiding the project's name would hide its paths.
        let names_project = is_plain_word(value) && self.folder.split(['/', '\\']).any(|name| name == value);
        let is_new = !self.values.contains(value)
            && !names_project
            && is_distinctive(value)
            && !self.secrets.is_evident(value);
        if is_new {
            self.values.insert(value.to_owned());
            self.found.push(Learnt {
                value: value.to_owned(),
                placeholder: placeholder::of(id, value),
                position,
            });
        }
        is_new
    }
}
