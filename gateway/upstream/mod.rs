//! The client for providers.

mod body;
mod client;
mod connect;
mod encoding;
mod headers;
mod http1;
pub mod key;
pub mod pem;
mod pool;
mod upload;

pub use body::{Body, Chunks, boxed, chunks, read_to_end, streamed, whole};
pub use client::{Client, REPEATABLE_BYTES, SendError, Target, Unreachable};
pub use connect::{Connector, Stream, through_proxy};
pub use encoding::{Encoding, UnknownEncoding};
pub use http1::BUFFER_BYTES;
