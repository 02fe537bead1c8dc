//! `toolgate console`: signing a browser in.

use std::io::{self, Write};

use anyhow::Result;

use crate::admin::SignInLink;
use crate::cli::client::{AdminClient, open_in_browser};
use crate::event::shown;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only print the link, which works once and for two minutes
    #[arg(long)]
    print: bool,
}

pub async fn run(gateway: &AdminClient, Arguments { print }: Arguments) -> Result<()> {
    let SignInLink { url, .. } = gateway.post("sign-in-links", &()).await?;
    if !print {
        let lead = if open_in_browser(&url).is_some() { "If no browser opens, open" } else { "Open" };
        eprintln!("{lead} this link. It works once, and for two minutes.");
    }
    Ok(writeln!(io::stdout(), "{}", shown(&url))?)
}
