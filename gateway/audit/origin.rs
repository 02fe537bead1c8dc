//! An entry of a call's trail, as people are shown it.

use serde::{Deserialize, Serialize};

use crate::policy::provenance::TrailEntry;

/// Its passage is a stranger's text, so whoever shows that has to escape it, and mark it as a quotation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub sentence: String,
    #[serde(flatten)]
    pub entry: TrailEntry,
}

impl From<TrailEntry> for Origin {
    fn from(entry: TrailEntry) -> Self {
        Self { sentence: entry.sentence(), entry }
    }
}
