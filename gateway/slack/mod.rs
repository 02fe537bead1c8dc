//! Approvers in Slack: a message for each question, and its buttons as answers.
//!
//! It only watches the store, and answers as the console does. No request waits for it, so a Slack that is slow or
//! away leaves a question as it would be without one.

mod api;
mod backoff;
mod blocks;
mod clicks;
mod message;
mod poster;
mod posts;
mod service;
mod shown_question;
mod socket;

pub use api::{Api, Failure};
pub use service::Slack;
