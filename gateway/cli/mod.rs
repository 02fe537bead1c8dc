//! The program's commands, with the client by which they reach a gateway, and their output.

mod client;
mod commands;
mod examples;
mod launch;
mod output;
mod reads;
mod relay;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use commands::Arguments;
use reads::CommandRead;

pub fn main() -> ExitCode {
    let matches = examples::with_examples(Arguments::command()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let read = CommandRead::of(&matches);
    match crate::server::block_on(async || commands::run(arguments, read).await) {
        Ok(code) => code,
        // Such as `head`, which has read all that it wants.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("toolgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}
