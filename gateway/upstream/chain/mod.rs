//! Finding a cloud's credentials where that cloud's own tools find them.

mod aws;
mod azure;
mod environment;
mod google;
mod source;

pub use source::Chain;
