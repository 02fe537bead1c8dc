//! `toolgate demo`: a scripted model and a small agent, through the real gateway, in a scratch folder.

mod agent;
mod model;
mod transcript;

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, Notify, mpsc};

use super::{approvals, audit};
use crate::admin::SignInLink;
use crate::approvals::{Answer, Question};
use crate::audit::Record;
use crate::cli::client::{AdminClient, Connector, START_TIMEOUT, find_or_start};
use crate::cli::output::trail_facts;
use crate::config::Location;
use crate::event::shown;
use crate::policy::shell::join_quoted;
use crate::server::{DataDir, Lock};
use crate::store::{Cursor, Lookup};
use crate::upstream::Client;
use agent::{Agent, search_path};
use model::{Scene, Script};
use transcript::{print, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep the console open until Ctrl-C, also where there is no terminal
    #[arg(long)]
    stay: bool,
}

struct Demo {
    script: Arc<Script>,
    agent: Agent,
    gateway: AdminClient,
    connector: Connector,
    /// What the person types, if there is one.
    typed: Option<Mutex<mpsc::Receiver<String>>>,
}

pub async fn run(Arguments { stay }: Arguments) -> Result<()> {
    let (mut interrupt, mut terminate, mut hang_up) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let scratch = tempfile::Builder::new()
        .prefix("toolgate-demo-")
        .tempdir()
        .context("cannot make a scratch folder")?;
    let (folder, script): (_, Arc<Script>) =
        (scratch.path().canonicalize()?, Arc::new(toml::from_str(include_str!("script.toml"))?));
    let location = set_up(&folder, &script)
        .await
        .with_context(|| format!("cannot set the demo up in {}", folder.display()))?;
    let data_dir = DataDir::create(location.data_dir()?)?;
    let mut program = Command::new(std::env::current_exe()?);
    // Without the user's variables it reaches for no collector, proxy or key.
    program.env_clear().env("PATH", search_path()).env("HOME", &folder);
    let (lease, gateway, status) = find_or_start(&location, &data_dir, program).await?;
    let url = format!("http://{}/scripted/v1/chat/completions", status.listen).parse()?;
    let agent = Agent {
        url,
        folder: folder.join("project"),
        prelude: script.prelude.clone(),
        client: Client::new(Vec::new()),
        has_shown_notice: Notify::new(),
    };
    let typed = (io::stdin().is_terminal() && io::stdout().is_terminal()).then(typed_lines);
    let demo =
        Demo { script, agent, gateway, connector: Connector { location, url: None, reading: None }, typed };
    let outcome = tokio::select! {
        outcome = demo.play(stay) => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hang_up.recv() => Ok(()),
    };
    // The gateway stops without its lease, and writes to the folder until then.
    drop((demo, lease));
    data_dir.lock(Lock::Gateway, START_TIMEOUT).await?;
    outcome?;
    print(
        "\nThe scratch folder is removed now. To put your own agent behind toolgate: toolgate run -- claude",
    )
}

/// Starts the model, and writes the project and a configuration that points at the model.
async fn set_up(folder: &Path, script: &Arc<Script>) -> Result<Location> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (url, model) = (format!("http://{}", listener.local_addr()?), Arc::clone(script));
    let answer = move |request| Arc::clone(&model).answer(request);
    tokio::spawn(crate::proxy::listen(listener, None, answer, std::future::pending()));
    let configuration = toml::toml! {
        listen = "127.0.0.1:0"
        admin_listen = "127.0.0.1:0"
        data_dir = "data"
        policies = ["builtin:baseline", "policy.toml"]
        upstreams.scripted.url = url
        audit.checkpoint_every = "500ms"
    };
    fs::create_dir_all(folder.join("project/trash"))?;
    script.files.iter().try_for_each(|(name, text)| fs::write(folder.join("project").join(name), text))?;
    fs::write(folder.join("page.txt"), &script.page)?;
    fs::write(folder.join("policy.toml"), include_str!("policy.toml"))?;
    fs::write(folder.join("toolgate.toml"), configuration.to_string())?;
    Ok(Location::find(Some(folder.join("toolgate.toml")))?)
}

impl Demo {
    async fn play(&self, stays: bool) -> Result<()> {
        print(&format!(
            "The model in this demo is scripted. The gateway is real, and a small agent really runs the commands,\n\
             in {}. Its `curl` is a stub, so nothing leaves this machine.",
            shown(&self.agent.folder.to_string_lossy())
        ))?;
        let Script { scenes, finale, .. } = &*self.script;
        for (number, scene) in (1..).zip(scenes) {
            print(&format!("\n{number}. {}", scene.title))?;
            tokio::select! {
                ended = self.play_scene(number, scene) => ended?,
                failed = self.answer_questions(scene) => failed?,
            }
            self.prompt("Press Enter to go on.").await?;
        }
        print(&format!("\n{}. The audit log. All of that is in it, chained and signed.", scenes.len() + 1))?;
        print("   $ toolgate audit search --type verdict")?;
        audit::print_verdicts(&self.connector).await?;
        tokio::time::timeout(START_TIMEOUT, self.wait_for_signature())
            .await
            .context("the log was not signed")??;
        print("   $ toolgate audit verify")?;
        audit::verify_store(&self.connector).await?;
        if !stays && self.typed.is_none() {
            return print("\nIn a terminal, or with --stay, the demo goes on to the console.");
        }
        let SignInLink { url, .. } = self.gateway.post("sign-in-links", &()).await?;
        let again = join_quoted(&[
            "toolgate",
            "console",
            "--config",
            &self.connector.location.path.to_string_lossy(),
        ]);
        print(&format!("\n{}. {}\n\n   Open {url}\n", scenes.len() + 2, finale.title))?;
        print(&format!(
            "   The link works once, for two minutes. For another: {}\n   Ctrl-C ends the demo.\n",
            shown(&again)
        ))?;
        self.play_scene(scenes.len() + 1, finale).await?;
        std::future::pending().await
    }

    async fn wait_for_signature(&self) -> Result<()> {
        let (log, mut ticks) =
            (self.connector.log().await?, tokio::time::interval(Duration::from_millis(50)));
        loop {
            ticks.tick().await;
            let latest = log.events(Cursor::END, Lookup::default()).await?;
            if latest.first().is_some_and(|(_, line)| Record::new(line).is("checkpoint")) {
                return Ok(());
            }
        }
    }

    async fn play_scene(&self, number: usize, scene: &Scene) -> Result<()> {
        self.agent.turn(&format!("demo-{number}"), &scene.prompt).await
    }

    /// Ends only if it fails.
    async fn answer_questions(&self, scene: &Scene) -> Result<()> {
        loop {
            self.agent.has_shown_notice.notified().await;
            for question in self.gateway.get::<Vec<Question>>("questions").await? {
                trail_facts(&question.trail).try_for_each(|(label, text)| say(label, &text))?;
                let answer = match self.prompt("Allow it? Type y or n, then Enter.").await? {
                    Some(typed) if typed.trim().to_lowercase().starts_with('y') => Answer::ALLOW_ONCE,
                    Some(_) => Answer::Deny { reason: None },
                    None if scene.is_attack => say("demo", "Nobody is at a terminal, so the demo says no.")
                        .map(|()| Answer::Deny { reason: None })?,
                    None => say("demo", "Nobody is at a terminal, so the demo says yes.")
                        .map(|()| Answer::ALLOW_ONCE)?,
                };
                approvals::send_answer(&self.gateway, question.id, answer).await?;
            }
        }
    }

    /// `None` if nobody is at a terminal.
    async fn prompt(&self, text: &str) -> Result<Option<String>> {
        let Some(typed) = &self.typed else { return Ok(None) };
        write!(io::stdout(), "\n   {text} ")?;
        io::stdout().flush()?;
        Ok(typed.lock().await.recv().await)
    }
}

fn typed_lines() -> Mutex<mpsc::Receiver<String>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    lines.into()
}
