//! `toolgate approvals`: the questions that wait for a person.

use std::io::{self, Write};

use anyhow::Result;
use http::Method;

use super::data_dir::DataDir;
use super::remote::Remote;
use super::{json_line, shown};
use crate::approvals::{Answer, Question};
use crate::config::Location;
use crate::store::Id;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the questions that are waiting
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let a call run
    Allow {
        id: Id,
        /// Allow the same for the rest of the agent's session
        #[arg(long)]
        remember: bool,
    },
    /// Refuse a call
    Deny {
        id: Id,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

pub async fn run(location: &Location, command: Command) -> Result<()> {
    let gateway = Remote::require(&DataDir::of(location)?)?;
    let (id, answer) = match command {
        Command::List { json } => {
            return list(
                &gateway.call::<Vec<Question>>(Method::GET, "questions", String::new()).await?,
                json,
            );
        }
        Command::Allow { id, remember } => (id, Answer::Allow { remember }),
        Command::Deny { id, reason } => (id, Answer::Deny { reason }),
    };
    let question: Question = gateway
        .call(Method::POST, &format!("questions/{id}/answer"), serde_json::to_string(&answer)?)
        .await?;
    let outcome = match (answer, &question.not_remembered) {
        (Answer::Allow { remember: false }, _) => "Allowed".to_owned(),
        (Answer::Allow { .. }, None) => "Allowed, and remembered for this session".to_owned(),
        (Answer::Allow { .. }, Some(why)) => format!("Allowed once, but not remembered, because {why}"),
        _ => "Denied".to_owned(),
    };
    Ok(writeln!(io::stdout(), "{outcome}.")?)
}

fn list(questions: &[Question], as_json: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return Ok(writeln!(out, "{}", json_line(&questions)?)?);
    }
    for question in questions {
        writeln!(out, "{}  {} wants to use {}", question.id, shown(&question.agent), shown(&question.tool))?;
        writeln!(out, "  input    {}", json_line(&question.input)?)?;
        if let Some(cwd) = &question.cwd {
            writeln!(out, "  in       {}", shown(cwd))?;
        }
        writeln!(
            out,
            "  asked as {}\n  session  {}\n  expires  {}\n",
            shown(&question.reason),
            shown(&question.session),
            question.expires
        )?;
    }
    let footer = if questions.is_empty() {
        "No question is waiting."
    } else {
        "Answer with `toolgate approvals allow ID [--remember]` or `toolgate approvals deny ID [--reason TEXT]`."
    };
    Ok(writeln!(out, "{footer}")?)
}
