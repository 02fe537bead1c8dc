//! Notifying the person of this run's questions that wait outside the agent's screen.

use std::time::Duration;

use super::notify::Notifier;
use crate::cli::client::WatchClient;
use crate::event::Id;
use crate::gate::WaitingQuestion;

/// Between two looks, and at most after a failure.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(5)];

/// It never ends. While the gateway cannot be reached, it keeps trying without a word, since the agent has the screen.
pub async fn notify_of_questions(gateway: &WatchClient, notifier: &Notifier, agent: &str) {
    let ([mut pause, longest], mut known) = (PAUSES, Vec::<Id>::new());
    loop {
        match gateway.questions(known.last().copied()).await {
            Ok(waiting) if waiting.is_empty() => pause = PAUSES[0],
            Ok(waiting) => {
                let new: Vec<_> = waiting.iter().filter(|question| !known.contains(&question.id)).collect();
                if let Some((first, others)) = new.split_first() {
                    notifier.notify(&text(agent, first, others.len())).await;
                }
                (known, pause) = (waiting.iter().map(|question| question.id).collect(), PAUSES[0]);
            }
            Err(_) => pause = longest.min(pause * 2),
        }
        tokio::time::sleep(pause).await;
    }
}

fn text(agent: &str, question: &WaitingQuestion, others: usize) -> String {
    let who = if question.is_from_sub_agent { format!("A sub-agent of {agent}") } else { agent.to_owned() };
    let rule = question.rule.as_ref().map(|rule| format!(" (rule {rule})")).unwrap_or_default();
    let more = if others > 0 { format!(", and for {others} more") } else { String::new() };
    format!("{who} waits for approval{rule}{more}. Answer at {}", question.url)
}
