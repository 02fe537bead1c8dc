//! Finding the secrets that would not be recognised without the text around them.

use std::collections::HashSet;

use super::quoted::{Quotes, Section};
use super::texts::{call_of, each_text};
use crate::conversation::key::Key;
use crate::conversation::results::SentResult;
use crate::json::Json;
use crate::policy::secrets::assignments::{self, Content, content_of_result};
use crate::policy::secrets::looks::{is_distinctive, is_plain_word};
use crate::policy::secrets::quoting::spellings;
use crate::policy::secrets::{Fingerprint, Printed, Secrets, placeholder};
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
    quotes: Quotes,
    /// The message so far speaks of a settings file.
    is_about_file: bool,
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
    let mut learner = Learner {
        secrets,
        folder,
        values: HashSet::new(),
        assigned: 0,
        found: Vec::new(),
        quotes: Quotes::default(),
        is_about_file: false,
    };
    if start == 0 {
        learner.read(request.outline.system, 0, None);
    }
    let messages = request.messages.iter().enumerate().skip(start);
    for (at, message) in messages.filter(|(_, message)| message.side == Side::Agent) {
        learner.is_about_file = false;
        for (within, piece) in message.pieces().iter().enumerate() {
            if piece.kind != Kind::Result {
                learner.read(piece.json.view(), at, None);
                continue;
            }
            let call = call_of(request, results, held, (at, within));
            // Without its call, a result may be of anything.
            let content =
                call.as_ref().map_or(Content::Variables, |call| content_of_result(call.input.as_str()));
            learner.read(piece.json.view(), at, Some(content));
            if let Some(printed) =
                call.filter(|_| secrets.has_pack).and_then(|call| Printed::by(call.input.as_str()))
                && let Ok(own) = results.binary_search_by_key(&(at, within), |own| own.position)
            {
                learner.add_assigned(printed.values(&results[own].result(request).text()), at);
            }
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
            match content {
                Some(content) => self.read_assignments(text, content, position),
                None => self.read_prompt(text, position),
            }
        });
    }

    fn read_prompt(&mut self, text: &str, position: usize) {
        self.is_about_file |= text.contains(".env") || text.contains("Result of calling the");
        let pasted = if self.is_about_file { Content::Variables } else { Content::Other };
        for Section { input, text } in self.quotes.sections(text) {
            self.read_assignments(&text, input.as_deref().map_or(pasted, content_of_result), position);
            if let Some(printed) = input.as_deref().and_then(Printed::by) {
                self.add_assigned(printed.values(&text), position);
            }
        }
    }

    fn read_assignments(&mut self, text: &str, content: Content, position: usize) {
        self.add_assigned(assignments::find(text, content).into_iter().map(|range| &text[range]), position);
    }

    fn add_assigned(&mut self, values: impl IntoIterator<Item = impl AsRef<str>>, position: usize) {
        for value in values {
            if self.assigned < MAX_ASSIGNED && !self.secrets.is_exception(value.as_ref()) {
                self.assigned += usize::from(self.add(value.as_ref(), assignments::ID, position));
            }
        }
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
