//! The client for providers.

mod body;
mod chain;
mod client;
pub mod cloud;
mod connect;
mod encoding;
mod headers;
mod http1;
pub mod key;
pub mod pem;
mod pool;
mod provider_key;
mod upload;

pub use body::{Body, Chunks, boxed, chunks, read_to_end, streamed, whole};
pub use chain::Chain;
pub use client::{Client, REPEATABLE_BYTES, SendError, Target, Unreachable};
pub use connect::{Connector, Stream, through_proxy};
pub use encoding::{Encoding, UnknownEncoding};
pub use headers::remove_connection_headers;
pub use http1::BUFFER_BYTES;
pub use provider_key::ProviderKey;
