//! Tests of reading texts and tools.
