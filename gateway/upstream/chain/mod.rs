//! Finding a cloud's credentials where that cloud's own tools find them.

mod aws;
mod aws_files;
mod azure;
mod environment;
mod google;
mod source;

pub use source::Chain;
