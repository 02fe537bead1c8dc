//! `toolgate approvals`: the questions that wait for a person.

mod answer;
mod keyboard;
mod prompt;
mod watch;

use std::io::{self, Write};

use anyhow::Result;

use crate::approvals::{Answer, Question};
use crate::cli::client::Connector;
use crate::cli::output::{describe_question, json_line};
use crate::event::IdStart;

use answer::find_question;
pub use answer::send_answer;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the questions that are waiting
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show each question as it comes, and answer it from the keyboard
    Watch,
    /// Let a call run
    Allow {
        /// The question's, as `toolgate approvals list` shows it, or a unique start of that
        id: IdStart,
        /// Allow the same for the rest of the agent's session
        #[arg(long)]
        remember: bool,
        /// Allow the same from now on, for that person in that project. It first says what that will cover
        #[arg(long, conflicts_with = "remember")]
        always: bool,
    },
    /// Refuse a call
    Deny {
        /// The question's, as `toolgate approvals list` shows it, or a unique start of that
        id: IdStart,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Stop the agent's turn as well
        #[arg(long)]
        halt: bool,
    },
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    let gateway = &connector.admin().await?;
    let text = match command {
        Command::Watch => return watch::watch(connector).await,
        Command::List { json: true } => json_line(&gateway.get::<Vec<Question>>("questions").await?)?,
        Command::List { .. } => list(&gateway.get::<Vec<Question>>("questions").await?),
        Command::Allow { id, remember, always } => {
            let id = find_question(gateway, &id).await?;
            if always {
                answer::announce_always(gateway, id).await?;
            }
            send_answer(gateway, id, Answer::Allow { remember, always }).await?
        }
        Command::Deny { id, reason, halt: false } => {
            send_answer(gateway, find_question(gateway, &id).await?, Answer::Deny { reason }).await?
        }
        Command::Deny { id, reason, .. } => {
            send_answer(gateway, find_question(gateway, &id).await?, Answer::Halt { reason }).await?
        }
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn list(questions: &[Question]) -> String {
    let footer = if questions.is_empty() {
        "No question is waiting."
    } else {
        "Answer with `toolgate approvals allow ID [--remember | --always]` or `toolgate approvals deny ID [--reason TEXT]`."
    };
    questions
        .iter()
        .map(|question| describe_question(question, true) + "\n")
        .chain([footer.to_owned()])
        .collect()
}
