//! Reading a request in one pass, in which the parts that an earlier request had are only hashed.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Api;
use super::message::{Kind, MAX_PIECES, Message, Role, Side};
use crate::cache::{Cache, Digest, Fact};
use crate::json::{Members, Split, Unchecked};

/// A shorter value is checked sooner than it is looked up.
const SHORT_BYTES: usize = 128;

/// The text is one JSON value.
struct Valid;

/// The text is an entry of a history, with these pieces.
struct Layout {
    side: Side,
    role: Role,
    pieces: Box<[(Kind, Range<usize>)]>,
    /// Of the entry that last followed this one. It is a guess that saves a scan, and counts only if the text of that
    /// length is a known entry.
    next_length: AtomicUsize,
}

struct Reader<'a, 'c> {
    api: Api,
    cache: &'c Cache,
    messages: Vec<Message<'a>>,
    piece_count: usize,
    latest: Option<Arc<Layout>>,
    /// How much more may be hashed for wrong guesses.
    spare_bytes: usize,
}

/// The body, and the messages of its `list`. `None` for a body that is invalid, past a limit or unusual.
pub(super) fn read<'a>(api: Api, text: &'a str, cache: &Cache) -> Option<(Split<'a>, Vec<Message<'a>>)> {
    let mut reader =
        Reader { api, cache, messages: Vec::new(), piece_count: 0, latest: None, spare_bytes: text.len() };
    let split = Split::of(text, api.history_field(), MAX_PIECES, &mut reader)?;
    reader.messages.shrink_to_fit();
    Some((split, reader.messages))
}

impl<'a> Members<'a> for Reader<'a, '_> {
    fn field(&mut self, value: Unchecked<'a>) -> bool {
        if value.raw().len() < SHORT_BYTES {
            return value.check().is_some();
        }
        let (cache, digest) = (self.cache, self.cache.digest(value.raw()));
        cache.get(digest).or_else(|| value.check().map(|_| cache.insert(digest, Valid))).is_some()
    }

    fn item(&mut self, entry: Unchecked<'a>) -> bool {
        self.latest.iter().for_each(|before| before.next_length.store(entry.raw().len(), Ordering::Relaxed));
        let digest = self.cache.digest(entry.raw());
        if !self.add_known(entry, digest) {
            let Some(entry) = entry.check().filter(|entry| entry.is_object()) else { return false };
            let message = self.api.read_message(entry);
            self.latest = Layout::of(&message).map(|layout| self.cache.insert(digest, layout));
            self.add(message.with_digest(digest));
        }
        self.piece_count <= MAX_PIECES
    }

    fn known_item(&mut self, rest: Unchecked<'a>) -> Option<usize> {
        let length = self.latest.as_ref()?.next_length.load(Ordering::Relaxed);
        let entry =
            rest.start(length).filter(|entry| length <= self.spare_bytes && entry.raw().ends_with('}'))?;
        let is_known = self.add_known(entry, self.cache.digest(entry.raw()));
        self.spare_bytes -= if is_known { 0 } else { length };
        is_known.then_some(length)
    }
}

impl<'a> Reader<'a, '_> {
    /// An entry past the limit is left to [`Members::item`], which refuses it.
    fn add_known(&mut self, entry: Unchecked<'a>, digest: Digest) -> bool {
        let fits = |layout: &Arc<Layout>| self.piece_count + layout.pieces.len().max(1) <= MAX_PIECES;
        let Some(layout) = self.cache.get(digest).filter(fits) else { return false };
        let source = entry.checked_before();
        let pieces = layout.pieces.iter().map(|(kind, range)| (*kind, source.inner_at(range.clone())));
        self.add(Message::intact(layout.side, layout.role, source, pieces).with_digest(digest));
        self.latest = Some(layout);
        true
    }

    fn add(&mut self, message: Message<'a>) {
        self.piece_count += message.pieces().len().max(1);
        self.messages.push(message);
    }
}

impl Layout {
    fn of(message: &Message<'_>) -> Option<Self> {
        let pieces = message
            .pieces()
            .iter()
            .map(|piece| Some((piece.kind, message.source.range_of(piece.json.view())?)));
        let pieces = pieces.collect::<Option<_>>().filter(|_| message.is_intact())?;
        Some(Self { side: message.side, role: message.role, pieces, next_length: AtomicUsize::new(0) })
    }
}

impl Fact for Valid {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Fact for Layout {
    fn heap_bytes(&self) -> usize {
        size_of_val(&*self.pieces)
    }
}

#[cfg(test)]
mod tests {
    use crate::cache::Cache;
    use crate::wire::CHAT;
    use crate::wire::history::Request;

    const ENTRY: &str = r#"{"role":"user","content":"Go."}"#;

    fn read(body: &str, cache: &Cache) -> Result<usize, String> {
        let request =
            Request::read(CHAT, body.replace('@', ENTRY).as_bytes(), cache).map(|own| own.messages.len());
        request.map_err(|invalid| invalid.0)
    }

    #[test]
    fn known_entries_do_not_make_a_broken_body_pass() {
        let cache = Cache::new(1 << 20);
        assert_eq!(read(r#"{"messages":[@,@]}"#, &cache), Ok(2));
        for broken in [
            r#"{"messages":[@ @]}"#,
            r#"{"messages":[@,]}"#,
            r#"{"messages":[@]}@"#,
            r#"{"messages":[@],"a":tru}"#,
        ] {
            assert!(read(broken, &cache).unwrap_err().starts_with("the body is not valid JSON"), "{broken}");
        }
        assert_eq!(
            read(r#"{"messages":[@,1]}"#, &cache).unwrap_err(),
            "`messages` must be a list of objects"
        );
    }

    #[test]
    fn a_wrong_guess_at_the_next_entry_changes_nothing() {
        let cache = Cache::new(1 << 20);
        assert_eq!(read(r#"{"messages":[@,{"a":1,"b":{}}]}"#, &cache), Ok(2));
        assert_eq!(read(r#"{"messages":[@,{"a":1},{ },{}]}"#, &cache), Ok(4));
        assert_eq!(read(r#"{"messages":[@,{"a":{},"b":1}]}"#, &cache), Ok(2));
        assert!(read(r#"{"messages":[@,{"a":{},"b":?}]}"#, &cache).is_err());
    }

    #[test]
    fn the_last_history_counts_however_its_key_is_spelt() {
        for body in [r#"{"messages":[@],"messages":[@,@]}"#, r#"{"messages":[@],"m\u0065ssages":[@,@]}"#] {
            assert_eq!(read(body, &Cache::new(1 << 20)), Ok(2));
        }
    }
}
