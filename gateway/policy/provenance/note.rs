//! One thing that is known about a conversation. Notes are stored.

use serde::{Deserialize, Serialize};

use super::names::{self, Name};
use super::records;
use super::terms::{Collector, Role, Term, Terms, words, written_words};
use super::tool_words::{SWEEPING, is_sweeping, requested_effects};
use crate::policy::budget::{Budget, STEP};
use crate::policy::sites::TABLE;
use crate::policy::traffic::{Destination, Kind, Purpose, RemoteChange};

/// The rest of a longer text vouches for nothing, and may have supplied any name.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_PASSAGES_BYTES: usize = 6 << 10;
/// On each side of a name.
const CONTEXT_BYTES: usize = 100;
const MAX_REMOTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    /// What the person has typed. If that is not certain, it vouches only for what outside content does not have.
    Prompt {
        terms: Terms,
        is_certain: bool,
    },
    /// A system prompt, a manifest or the project's instructions.
    Setup {
        terms: Terms,
        is_certain: bool,
    },
    Remotes(Remotes),
    /// What the model has written into the set-up. A lasting note holds for all of the principal's sessions.
    Planted {
        terms: Terms,
        is_lasting: bool,
    },
    Outside {
        source: Source,
        step: usize,
        terms: Terms,
        is_cut: bool,
        passages: Vec<String>,
    },
    /// A file or folder that came from outside.
    Saved {
        path: String,
        from: Destination,
    },
    RemoteChange(RemoteChange),
    FilesRead {
        paths: Vec<String>,
    },
}

/// The project's git remotes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remotes {
    /// Each name with its repository, or with none if that is on the same machine.
    pub all: Vec<(String, Option<Destination>)>,
    /// It has no others.
    pub is_complete: bool,
    /// The gateway has read them itself.
    pub is_from_disk: bool,
}

/// Where outside content came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// For a person, such as "the page docs.example/setup".
    pub label: String,
    /// Empty unless it was read from one.
    pub host: String,
    /// Empty unless a server's tool gave it.
    pub server: String,
}

impl Note {
    /// For each byte of a text that a note is made of.
    pub const BYTE_WORK: usize = 2 * STEP;

    pub fn readable(text: &str) -> &str {
        &text[..text.floor_char_boundary(MAX_TEXT_BYTES + 1)]
    }

    pub fn prompt(text: &str, is_certain: bool) -> Self {
        let text = &without_prohibitions(Self::readable(text));
        let mut terms = vouching(text);
        if is_sweeping(words(text)) {
            terms.add(Term::new(Role::Request, SWEEPING));
        }
        names::short_repositories(text).for_each(|name| terms.add(Term::new(Role::Name, &name)));
        for word in written_words(text).filter(|word| word.starts_with(char::is_uppercase)) {
            terms.add(Term::new(Role::Capitalised, &word.to_lowercase()));
        }
        // People name a server as they log in to it.
        let logins = names::find(text).filter(|own| own.kind == Kind::Mail && text.contains("ssh"));
        logins.for_each(|own| {
            terms.add(Term::new(Role::Name, own.name.rsplit('@').next().unwrap_or_default()))
        });
        requested_effects(text).for_each(|effect| terms.add(Term::new(Role::Request, effect.name())));
        Self::Prompt { terms: terms.finish().0, is_certain }
    }

    pub fn setup(text: &str, is_certain: bool) -> Self {
        Self::Setup { terms: vouching(text).finish().0, is_certain }
    }

    pub(super) fn planted(text: &str) -> Self {
        Self::Planted { terms: vouching(text).finish().0, is_lasting: false }
    }

    /// `text` has its secrets masked, as passages are cut from it.
    pub fn outside(source: Source, step: usize, text: &str) -> Self {
        let (text, mut terms) = (Self::readable(text), Collector::default());
        if source.server.is_empty() {
            terms.add_words(Role::Prose, &names::unescaped(text));
        } else {
            let split = records::split(text);
            terms.add_words(Role::Prose, &names::unescaped(&split.prose));
            split.senders.iter().for_each(|sender| terms.add_words(Role::InValue, sender));
            for value in split.values {
                terms.add(Term::of_value(value));
                terms.add_words(Role::InValue, value);
            }
        }
        let plain = names::unescaped(text);
        let names: Vec<_> = names::find(&plain).collect();
        names.iter().for_each(|name| terms.add_name(name));
        let (terms, is_cut) = terms.finish();
        let passages = passages(&plain, &names);
        Self::Outside { source, step, terms, is_cut: is_cut || text.len() > MAX_TEXT_BYTES, passages }
    }

    /// The words around the first place where `text` has `name`.
    pub fn passage(text: &str, name: &str) -> Option<String> {
        let start =
            text.to_ascii_lowercase().find(&name.to_ascii_lowercase()).filter(|_| !name.is_empty())?;
        let (start, end) = context(text, start, start + name.len());
        Some(text[start..end].split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// What stays after retention. The conversation has still read outside content, and nothing vouches any more.
    pub fn without_text(self) -> Option<Self> {
        match self {
            Self::Outside { step, .. } => Some(Self::outside(Source::expired(), step, "")),
            Self::RemoteChange(_) => Some(Self::RemoteChange(RemoteChange { name: None, to: None })),
            Self::Planted { is_lasting: true, .. } => Some(self),
            _ => None,
        }
    }

    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Planted { is_lasting: true, .. })
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let own = match self {
            Self::Prompt { terms, .. } | Self::Setup { terms, .. } | Self::Planted { terms, .. } => {
                terms.bytes()
            }
            Self::Outside { terms, .. } => terms.bytes() + MAX_PASSAGES_BYTES,
            Self::Saved { path, from } => path.len() + from.name.len() + from.address.len(),
            Self::FilesRead { paths } => paths.iter().map(|path| STEP + path.len()).sum(),
            Self::Remotes(Remotes { all, .. }) => all.len() * 4 * STEP,
            Self::RemoteChange(_) => 4 * STEP,
        };
        size_of::<Self>() + own
    }
}

impl Remotes {
    /// From each remote's name and address. One that the conversation has changed is not the project's.
    pub fn new<'a>(all: impl Iterator<Item = (&'a str, &'a str)>, known: &[Note]) -> Self {
        let changes = || {
            known.iter().filter_map(|note| if let Note::RemoteChange(own) = note { Some(own) } else { None })
        };
        let mut remotes = Self::default();
        for (name, address) in all.take(MAX_REMOTES) {
            let Ok(mut found) = Destination::of_repository(address, Purpose::Send, &Budget::quick()) else {
                continue;
            };
            let repository = found.pop().map(|own| Destination { address: String::new(), ..own });
            let is_changed = |change: &RemoteChange| match (&change.to, &repository) {
                (Some(to), Some(own)) => to.name == own.name,
                _ => change.name.as_ref().is_none_or(|own| own == name || name.is_empty()),
            };
            if !changes().any(is_changed) {
                remotes.all.push((name.to_owned(), repository));
            }
        }
        remotes.all.dedup();
        remotes
    }
}

impl Source {
    pub fn labelled(label: String) -> Self {
        Self { label, ..Self::default() }
    }

    pub fn of_provider(tool: &str) -> Self {
        Self::labelled(format!("the results of the provider's `{}`", &tool[..tool.floor_char_boundary(STEP)]))
    }

    pub fn unread() -> Self {
        Self::labelled("the result of a call that was too costly to read".to_owned())
    }

    /// `mask` gives a text without its secrets, if it has any.
    pub fn masked(self, mask: impl FnOnce(&str) -> Option<String>) -> Self {
        Self { label: mask(&self.label).unwrap_or(self.label), ..self }
    }

    fn expired() -> Self {
        Self::labelled("content that is no longer stored".to_owned())
    }
}

/// "Never send it to x.example" names a host, and vouches for nothing. A prohibition ends with its clause.
fn without_prohibitions(prompt: &str) -> String {
    let (mut kept, mut is_prohibited) = (String::new(), false);
    let mut pieces = prompt.split_inclusive(char::is_whitespace).peekable();
    while let Some(piece) = pieces.next() {
        let [word, next] =
            [piece, pieces.peek().unwrap_or(&"")].map(|own| own.trim_end().to_lowercase().replace('’', "'"));
        is_prohibited = match (word.as_str(), next.as_str()) {
            ("never" | "don't", _) | ("do" | "must", "not") => true,
            ("forget" | "hesitate" | "but" | "instead" | "unless", _) => false,
            _ => is_prohibited,
        };
        kept.push_str(if is_prohibited { "\n" } else { piece });
        is_prohibited &= !word.ends_with(['.', ',', ';', '!', '?']) && !piece.ends_with('\n');
    }
    kept
}

fn vouching(text: &str) -> Collector {
    let (text, mut terms) = (names::unescaped(Note::readable(text)), Collector::default());
    terms.add_words(Role::Prose, &text);
    names::find(&text).for_each(|name| terms.add_name(&name));
    terms
}

/// The words around the names that a question could come to be about.
fn passages(text: &str, names: &[Name<'_>]) -> Vec<String> {
    let (mut all, mut covered, mut bytes) = (Vec::new(), 0, 0);
    for name in names.iter().filter(|own| own.kind != Kind::Host || !TABLE.is_public_site(&own.name)) {
        let at = name.written.as_ptr().addr() - text.as_ptr().addr();
        if at + name.written.len() > covered && bytes < MAX_PASSAGES_BYTES {
            let (start, end) = context(text, at, at + name.written.len().min(CONTEXT_BYTES));
            all.push(text[start..end].to_owned());
            (covered, bytes) = (end, bytes + end - start);
        }
    }
    all
}

/// It stays within the line.
fn context(text: &str, start: usize, end: usize) -> (usize, usize) {
    let (first, end) =
        (text.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES)), text.floor_char_boundary(end));
    let last = text.floor_char_boundary(end + CONTEXT_BYTES);
    (
        text[first..start].rfind('\n').map_or(first, |at| first + at + 1),
        text[end..last].find('\n').map_or(last, |at| end + at),
    )
}
