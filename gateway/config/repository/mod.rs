//! A repository's own policy, `.toolgate.toml`. Anybody may have written it, so it only tightens until it is trusted.
//!
//! `file` reads it at each request, `contents` parses it within limits, and `layer` makes rules of what counts.

mod cache;
mod contents;
mod file;
mod layer;
mod review;
pub mod sent;
mod set;
mod trust;
mod wording;

pub use cache::RepositoryCache;
pub use file::{FILE_NAME, RepositoryFile, Root};
pub use layer::{RepositoryPolicy, Standing};
pub use review::Review;
pub use set::Repositories;
pub use trust::TrustStore;
