//! Taking a person's answer to a question from the keyboard.
//!
//! Anything may be typed or pasted here by mistake, so no text gives an answer. A letter only chooses one, and Ctrl+Y
//! gives it.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;

use super::keyboard::{Key, Keyboard};
use crate::approvals::{Answer, Question};
use crate::cli::output::describe_question;
use crate::event::shown;

/// A key that comes this soon after a question was meant for the one before.
const ARMING_TIME: Duration = Duration::from_millis(400);
const MAX_REASON_BYTES: usize = 2000;
const PAUSED: &str = "Typing answers nothing. Esc turns the keys on.\n";

pub enum Choice {
    Answer(Answer),
    Reason,
    Quit,
}

pub struct Prompt {
    keyboard: Keyboard,
    /// The person seems to be typing text, so its letters mean nothing until Esc.
    is_paused: bool,
}

impl Prompt {
    pub fn new() -> io::Result<Self> {
        Ok(Self { keyboard: Keyboard::new()?, is_paused: false })
    }

    pub async fn until_quit(&mut self) -> Result<()> {
        loop {
            match self.keyboard.next().await {
                Key::Closed => return Ok(()),
                Key::Letter('q' | 'Q') if !self.is_paused => return Ok(()),
                Key::Letter(_) | Key::Text(_) => self.pause()?,
                Key::Escape => self.is_paused = false,
                _ => {}
            }
        }
    }

    pub async fn ask(&mut self, question: &Question, others: usize) -> Result<Choice> {
        self.keyboard.ignore_for(ARMING_TIME).await;
        let may_remember = question.not_remembered.is_none();
        let prompt = format!(
            "\n{}[a] allow once  {}{}[d] deny  [r] deny with a reason  [x] stop the turn  [v] view all  [q] quit > ",
            if others > 0 { format!("{others} more waiting.\n") } else { String::new() },
            if may_remember { "[s] allow for this session  " } else { "" },
            if question.always.is_some() { "[w] always allow  " } else { "" },
        );
        print(&if self.is_paused { format!("\n{PAUSED}") } else { prompt.clone() })?;
        let mut chosen = None;
        loop {
            let letter = match self.keyboard.next().await {
                Key::Closed => return Ok(Choice::Quit),
                Key::Confirm if let Some(answer) = chosen.take() => return Ok(Choice::Answer(answer)),
                Key::Escape | Key::Backspace if chosen.take().is_some() => {
                    print(&prompt)?;
                    continue;
                }
                Key::Escape if std::mem::take(&mut self.is_paused) => {
                    print(&prompt)?;
                    continue;
                }
                Key::Letter(letter) if !self.is_paused && chosen.is_none() => {
                    Some(letter.to_ascii_lowercase())
                }
                Key::Letter(_) | Key::Text(_) => None,
                _ => continue,
            };
            let (answer, name) = match letter {
                Some('a') => (Answer::ALLOW_ONCE, "allow once"),
                Some('s') if may_remember => (Answer::ALLOW_FOR_SESSION, "allow for this session"),
                Some('w') if let Some(offer) = &question.always => {
                    print(&format!("\n{}", shown(offer.sentence())))?;
                    (Answer::ALLOW_ALWAYS, "always allow")
                }
                Some('d') => (Answer::Deny { reason: None }, "deny"),
                Some('x') => (Answer::Halt { reason: None }, "stop the turn"),
                Some('r') => return Ok(Choice::Reason),
                Some('q') => return Ok(Choice::Quit),
                Some('v') => {
                    print(&format!("\n\n{}{prompt}", describe_question(question, true)))?;
                    continue;
                }
                _ => {
                    chosen = None;
                    self.pause()?;
                    continue;
                }
            };
            chosen = Some(answer);
            print(&format!("\nPress Ctrl+Y to {name} (Esc goes back). "))?;
        }
    }

    /// `None` after Esc.
    pub async fn reason(&mut self) -> Result<Option<String>> {
        print("\nReason (Ctrl+Y denies with it, Esc goes back): ")?;
        let mut reason = String::new();
        loop {
            let text = match self.keyboard.next().await {
                Key::Confirm => return Ok(Some(reason.trim().to_owned())),
                Key::Escape | Key::Closed => return Ok(None),
                Key::Backspace if reason.pop().is_some() => {
                    print("\x08 \x08")?;
                    continue;
                }
                Key::Enter => {
                    print(&format!("\nPress Ctrl+Y to deny with this reason: {}", shown(&reason)))?;
                    " ".to_owned()
                }
                Key::Letter(letter) => letter.to_string(),
                Key::Text(text) => text,
                _ => continue,
            };
            let text = &text[..text.floor_char_boundary(MAX_REASON_BYTES - reason.len())];
            reason += text;
            print(&shown(text))?;
        }
    }

    fn pause(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_paused, true) { Ok(()) } else { print(&format!("\n{PAUSED}")) }
    }
}

pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}
