//! `toolgate approvals watch`: the questions in a terminal, with one-key answers.

use std::io::{self, IsTerminal, Read, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::approvals::{describe, send};
use super::reach::Reach;
use super::remote::Remote;
use crate::admin::version_of;
use crate::approvals::{self, Answer, Question};
use crate::audit::shown;

/// A key that comes this soon after a question was meant for the one before.
const ARMING_TIME: Duration = Duration::from_millis(400);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const ESCAPE: u8 = 0x1b;
const MAX_REASON_BYTES: usize = 2000;

enum Choice {
    Answer(Answer),
    Reason,
    Quit,
}

/// While it lives, keys come one by one and are not shown.
struct Keyboard {
    before: Termios,
    keys: mpsc::Receiver<u8>,
}

pub async fn watch(reach: &Reach) -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "`approvals watch` needs a terminal; a script can use `approvals list --json`"
    );
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    reach.gateway().await?.get::<Vec<Question>>("questions").await?;
    let mut keyboard = Keyboard::new()?;
    tokio::select! {
        ended = keep_serving(reach, &mut keyboard) => ended,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

/// It outlasts a restart of the gateway.
async fn keep_serving(reach: &Reach, keyboard: &mut Keyboard) -> Result<()> {
    let mut last_said = String::new();
    while let Err(error) = async { serve(&reach.gateway().await?, keyboard).await }.await {
        let said = format!("\n{}. Trying again; q quits.\n", shown(&format!("{error:#}")));
        if std::mem::replace(&mut last_said, said) != last_said {
            print(&last_said)?;
        }
        if tokio::time::timeout(RETRY_PAUSE, keyboard.key()).await == Ok(b'q') {
            break;
        }
    }
    Ok(())
}

async fn serve(gateway: &Remote, keyboard: &mut Keyboard) -> Result<()> {
    loop {
        let questions = gateway.get::<Vec<Question>>("questions").await?;
        let Some(question) = questions.first() else {
            print("No question is waiting. New ones appear here; q quits.\n")?;
            tokio::select! {
                arrival = until(gateway, |questions| !questions.is_empty()) => arrival?,
                () = async { while keyboard.key().await != b'q' {} } => return Ok(()),
            }
            continue;
        };
        print(&format!("\x07\n{}", describe(question, false)))?;
        let is_gone = |questions: &[Question]| questions.iter().all(|own| own.id != question.id);
        let choice = tokio::select! {
            choice = ask(question, questions.len() - 1, keyboard) => Some(choice?),
            gone = until(gateway, is_gone) => gone.map(|()| None)?,
        };
        let answer = match choice {
            Some(Choice::Quit) => return print("\n"),
            Some(Choice::Answer(answer)) => Some(answer),
            // It is read to its end whatever becomes of the question, or else its letters would answer the next.
            Some(Choice::Reason) => match keyboard.line("\nReason (Esc goes back): ").await? {
                Some(reason) => Some(Answer::Deny { reason: Some(reason).filter(|text| !text.is_empty()) }),
                None => continue,
            },
            None => None,
        };
        let said = match answer {
            Some(answer) => {
                send(gateway, question.id, answer).await.unwrap_or_else(|error| error.to_string())
            }
            None => shown(&approvals::ending(gateway, question.id).await?.unwrap_or_default()),
        };
        print(&format!("\n{said}\n\n"))?;
    }
}

async fn until(gateway: &Remote, holds: impl Fn(&[Question]) -> bool) -> Result<()> {
    let mut version = String::new();
    loop {
        let questions = gateway.get::<Vec<Question>>(&format!("questions?unless={version}")).await?;
        if holds(&questions) {
            return Ok(());
        }
        version = version_of(&questions);
    }
}

async fn ask(question: &Question, others: usize, keyboard: &mut Keyboard) -> Result<Choice> {
    let armed = Instant::now() + ARMING_TIME;
    while let Ok(Some(_)) = timeout_at(armed, keyboard.keys.recv()).await {}
    let may_remember = question.not_remembered.is_none();
    let prompt = format!(
        "\n{}[a] allow once  {}[d] deny  [r] deny with a reason  [x] stop the turn  [v] view all  [q] quit > ",
        if others > 0 { format!("{others} more waiting.\n") } else { String::new() },
        if may_remember { "[s] allow for this session  " } else { "" },
    );
    print(&prompt)?;
    loop {
        return Ok(Choice::Answer(match keyboard.key().await {
            b'a' => Answer::Allow { remember: false },
            b's' if may_remember => Answer::Allow { remember: true },
            b'd' => Answer::Deny { reason: None },
            b'r' => return Ok(Choice::Reason),
            b'x' => Answer::Halt { reason: None },
            b'q' => return Ok(Choice::Quit),
            b'v' => {
                print(&format!("\n\n{}{prompt}", describe(question, true)))?;
                continue;
            }
            _ => continue,
        }));
    }
}

impl Keyboard {
    fn new() -> Result<Self> {
        let (sender, keys) = mpsc::channel(MAX_REASON_BYTES);
        let keyboard = Self { before: tcgetattr(io::stdin())?, keys };
        keyboard.read_lines(false)?;
        std::thread::spawn(move || {
            io::stdin().lock().bytes().map_while(Result::ok).try_for_each(|key| sender.blocking_send(key))
        });
        Ok(keyboard)
    }

    /// An arrow key sends a letter after ESC, and a paste many at once. Neither is an answer.
    async fn key(&mut self) -> u8 {
        const BURST: Duration = Duration::from_millis(20);
        loop {
            let Some(key) = self.keys.recv().await else { return b'q' };
            let mut is_alone = true;
            while let Ok(Some(next)) = timeout_at(Instant::now() + BURST, self.keys.recv()).await {
                is_alone &= next == b'\n';
            }
            if is_alone {
                return key.to_ascii_lowercase();
            }
        }
    }

    /// `None` after Esc.
    async fn line(&mut self, prompt: &str) -> Result<Option<String>> {
        self.read_lines(true)?;
        print(prompt)?;
        let (mut line, mut last) = (Vec::new(), ESCAPE);
        while let Some(key) = self.keys.recv().await {
            if let b'\n' | ESCAPE = key {
                last = key;
                break;
            }
            line.extend((line.len() < MAX_REASON_BYTES).then_some(key));
        }
        self.read_lines(false)?;
        Ok((last != ESCAPE).then(|| String::from_utf8_lossy(&line).trim().to_owned()))
    }

    fn read_lines(&self, by_line: bool) -> io::Result<()> {
        let mut modes = self.before.clone();
        modes.local_modes.set(LocalModes::ICANON | LocalModes::ECHO, by_line);
        modes.special_codes[SpecialCodeIndex::VEOL] = ESCAPE;
        Ok(tcsetattr(io::stdin(), OptionalActions::Flush, &modes)?)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        tcsetattr(io::stdin(), OptionalActions::Now, &self.before).ok();
    }
}

fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}
