//! Reading a history for what it says of where things came from, and the keys under which that is stored.

mod keys;
mod opening;
mod reader;

pub use keys::{AuthorMark, NOTE_KIND, SessionKeys, author_keys, note_key};
pub use opening::{Opening, setup_text};
pub use reader::{NoteReader, Progress, Voice, provider_content};
