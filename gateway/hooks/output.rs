//! What running a hook gives, before its dialect says what that means.

pub(super) const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    /// It may quote anything, so the model is not told of it after a failure.
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it timed out after {0}")]
    TimedOut(humantime::Duration),
    #[error("it timed out while too many other hooks were running")]
    NoSlot,
    #[error("it could not be run: {0}")]
    Io(#[from] std::io::Error),
    #[error("its script is missing")]
    NoScript,
    #[error("its script has changed since it was trusted; `toolgate trust` shows it")]
    Changed,
    #[error("it could not be reached: {0}")]
    Unreachable(String),
    #[error("it answered {0}")]
    Status(http::StatusCode),
    #[error("it was ended by signal {0}")]
    Signal(i32),
    #[error("it ended with exit code {0}{cause}", cause = if *.0 == 127 { ", so a program is missing or its script has CRLF line ends" } else { "" })]
    ExitCode(i32),
    #[error("its output is past the limit of 1 MiB")]
    TooMuchOutput,
    #[error("its output is not one valid JSON object")]
    BrokenJson,
    #[error("its output has an invalid `{0}`")]
    InvalidField(&'static str),
}
