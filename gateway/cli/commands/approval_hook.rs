//! `toolgate approval-hook`: what an agent runs, under `toolgate run`, before it would prompt for a call.

use std::io::{self, Read};

use anyhow::Result;

use crate::cli::client::Connector;
use crate::proxy::MAX_HOOK_EVENT_BYTES;

/// If anything fails it prints nothing, and the agent prompts as it would without the hook.
pub async fn run(connector: Result<Connector>, agent: &str) {
    let ask = async {
        let event = io::read_to_string(io::stdin().lock().take(MAX_HOOK_EVENT_BYTES as u64))?;
        io::copy(&mut io::stdin().lock(), &mut io::sink())?;
        connector?.approval(agent, event).await
    };
    if let Some(output) =
        ask.await.ok().filter(|output| output.as_object().is_some_and(|own| !own.is_empty()))
    {
        println!("{output}");
    }
}
