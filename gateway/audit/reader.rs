//! Going through the log.

use std::collections::VecDeque;

use super::Record;
use crate::store::{Change, Checkpoint, Cursor, Events, Lookup, Store, StoreError};

/// Goes through the log a page at a time, so that it holds neither much memory nor the store.
pub struct Reader<'a> {
    store: &'a dyn Events,
    cursor: Cursor,
    lookup: Lookup,
    page: VecDeque<(u64, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(store: &'a dyn Events, cursor: Cursor, lookup: Lookup) -> Self {
        Self { store, cursor, lookup, page: VecDeque::new() }
    }

    /// An event and its position. After `None`, a later call gives what has been added since.
    pub async fn next(&mut self) -> Result<Option<(u64, String)>, StoreError> {
        if self.page.is_empty() {
            self.page = self.store.events(self.cursor, self.lookup.clone()).await?.into();
            if let Some((last, _)) = self.page.back() {
                let (Cursor::After(position) | Cursor::Before(position)) = &mut self.cursor;
                *position = *last;
            }
        }
        Ok(self.page.pop_front())
    }
}

/// The position of the first event that a reader from `cursor` would get, or 0.
pub async fn first_position(store: &dyn Events, cursor: Cursor) -> Result<u64, StoreError> {
    Ok(Reader::new(store, cursor, Lookup::default()).next().await?.map_or(0, |(position, _)| position))
}

/// Signs what is not signed yet, and returns the line of the latest checkpoint.
pub async fn new_checkpoint(store: &Store, checkpoint: Checkpoint) -> Result<String, StoreError> {
    store.commit(vec![Change::Checkpoint(checkpoint)]).await?;
    let mut reader = Reader::new(store, Cursor::END, Lookup::default());
    while let Some((_, line)) = reader.next().await? {
        if Record::new(&line).is("checkpoint") {
            return Ok(line);
        }
    }
    Err(StoreError::new("the log has no checkpoint"))
}
