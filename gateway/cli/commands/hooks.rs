//! `toolgate hooks test`: running the configured hooks on one call, with no gateway.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::audit::{Record, explanation, find_event};
use crate::cli::client::Connector;
use crate::cli::output::{json_line, print_repository_problems, print_warnings};
use crate::config::offline;
use crate::engine::{Disk, config_in};
use crate::event::{IdStart, Who, shown};
use crate::hooks::{Dialect, EventKind, HookEvent, MergedReply, RequestInfo, Run, Runner, Schedule, ToolUse};
use crate::policy::Effect;
use crate::policy::budget::Budget;
use crate::replay::{Described, Sample};
use crate::upstream::Client;

const SAMPLE_COMMAND: &str = "ls";
const MAX_SHOWN_LINES: usize = 40;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the hooks on a call, and show what each is given, what it prints, and the folded result
    Test(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sample: Described,
    /// A call from the audit log, by a notice's reference or its verdict's id
    #[arg(long, value_name = "REF", conflicts_with = "call", value_parser = super::explain::parse_reference)]
    recorded: Option<IdStart>,
    /// The event, by Claude Code's name for it
    #[arg(long, default_value = "PreToolUse", value_parser = parse_event)]
    event: EventKind,
    /// The result, the prompt or the model's last message, for an event that has one
    #[arg(long, default_value = "A sample text.")]
    text: String,
}

fn parse_event(name: &str) -> Result<EventKind, String> {
    let names = || Dialect::Toolgate.events().iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    Dialect::Toolgate.event_named(name).ok_or_else(|| format!("use one of {}", names()))
}

pub async fn run(connector: &Connector, Command::Test(arguments): Command) -> Result<()> {
    let Arguments { sample, recorded, event, text } = arguments;
    let config = offline::whole(&connector.location)?;
    print_warnings(&config, false);
    let sample = match recorded {
        Some(reference) => recorded_call(connector, &reference).await?,
        None => sample.read(&config)?.map_or_else(|| Sample::here(SAMPLE_COMMAND), Ok)?,
    };
    let place = sample.place();
    let config = config_in(&config, &sample.identity, &place);
    print_repository_problems(&config);
    let engine = sample.engine(&config, &place);
    let judgement = engine
        .judge(sample.call(), &mut Disk::default(), &Budget::full())
        .map_err(|refused| anyhow::anyhow!("no hook would see the call, because {refused}"))?;
    let is_sub_agent = matches!(event, EventKind::SubagentStart | EventKind::SubagentStop);
    let who = Who {
        principal: sample.identity.principal.clone(),
        agent: engine.profile.name.clone(),
        session: "hooks-test".to_owned(),
        sub_agent: if is_sub_agent { "sub-agent" } else { "" }.to_owned(),
        parent: None,
    };
    let sub_agent_type = is_sub_agent.then_some("general-purpose");
    let request = RequestInfo {
        who: &who,
        sub_agent_type,
        place: &place,
        is_local: true,
        model: engine.model,
        sandbox: None,
        project_sandbox: &|project| config.project_sandbox(project, None),
    };
    let client = Arc::new(Client::new(config.fixed.extra_roots.clone()));
    let limiter = Runner::new(config.fixed.max_running_hooks, client).limiter(Vec::new());
    let all = &judgement.reading.parts;
    let mut lines = Vec::new();
    for parts in all.chunks(if matches!(event, EventKind::PreToolUse | EventKind::PermissionRequest) {
        1
    } else {
        all.len()
    }) {
        let call = ToolUse {
            id: "call_1",
            native_name: &sample.tool,
            native_input: &judgement.reading.input,
            parts,
        };
        let mut runs = limiter.run_all(config.hooks.jobs(request, sample_event(event, call, &text))).await;
        if runs.is_empty() {
            let subject = if event.is_about_a_call() { format!(" {}", parts[0].tool) } else { String::new() };
            lines.push(format!("No {event} hook matches{subject}."));
            continue;
        }
        for run in &runs {
            lines.extend(describe(run)?);
        }
        runs.retain(|run| run.job.hook.schedule != Schedule::Background);
        lines.extend(describe_merged(&MergedReply::new(&runs, &parts[0].input))?);
    }
    let verdict = judgement.verdict();
    if event == EventKind::PreToolUse && verdict.effect >= Effect::Deny {
        lines
            .push(format!("The rules say {}, so a gateway would run no hook for this call.", verdict.effect));
    }
    Ok(lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", shown(line)))?)
}

async fn recorded_call(connector: &Connector, start: &IdStart) -> Result<Sample> {
    let log = connector.log().await?;
    let id = find_event(&*log, start).await?;
    let events = explanation::events(&*log, id).await?;
    let verdicts = events.iter().map(|(_, line)| Record::new(line)).filter(|record| record.is("verdict"));
    let verdict = verdicts.min_by_key(|verdict| verdict.text("id") != id.to_string());
    Sample::from_json(verdict.with_context(|| format!("{id} is about no call"))?.0.raw())
}

fn sample_event<'a>(event: EventKind, call: ToolUse<'a>, text: &'a str) -> HookEvent<'a> {
    match event {
        EventKind::PreToolUse => HookEvent::Call(call),
        EventKind::PermissionRequest => HookEvent::Ask(call),
        EventKind::PostToolUse | EventKind::PostToolUseFailure => {
            HookEvent::Result { call, text, has_failed: event != EventKind::PostToolUse }
        }
        EventKind::UserPromptSubmit => HookEvent::Prompt(text),
        EventKind::Stop | EventKind::SubagentStop => {
            HookEvent::Stop { prompt: "", last_message: text, sent_back: 0 }
        }
        EventKind::SessionStart | EventKind::SubagentStart => HookEvent::Start { source: "startup" },
        EventKind::PreCompact => HookEvent::Compaction { trigger: "auto" },
        EventKind::Notification => HookEvent::Question { message: text, id: "000000000000" },
    }
}

fn describe(run: &Run) -> Result<Vec<String>> {
    let (job, hook) = (&run.job, &run.job.hook);
    let mut lines = vec![format!("{} hook at {}", hook.dialect, hook.source)];
    let mut add = |label: &str, text: &str| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        lines.extend(
            labels
                .zip(text.lines().take(MAX_SHOWN_LINES))
                .map(|(label, line)| format!("  {label:<10}{line}")),
        );
    };
    add("runs", &hook.handler.to_string());
    add("in", &hook.working_folder(&job.folder).to_string_lossy());
    add(
        "variables",
        &job.variables().iter().map(|(name, value)| format!("{name}={value}\n")).collect::<String>(),
    );
    add("stdin", &json_line(&job.input)?);
    if let Some(output) = &run.output {
        add("stdout", &output.stdout);
        add("stderr", &output.stderr);
        add("exit", &output.code.to_string());
    }
    add("time", &format!("{} ms", run.time.as_millis()));
    add(
        "reply",
        &match &run.reply {
            Err(failure) => format!("failed: {failure}"),
            Ok(_) if hook.schedule == Schedule::Background => {
                "none counts, since nothing waits for it".to_owned()
            }
            Ok(reply) => reply.effect.map_or_else(
                || if reply.is_warning { "a warning" } else { "no objection" }.to_owned(),
                |effect| effect.to_string(),
            ),
        },
    );
    lines.push(String::new());
    Ok(lines)
}

fn describe_merged(merged: &MergedReply) -> Result<Vec<String>> {
    let effect = merged.effect.map_or_else(|| "no objection".to_owned(), |effect| effect.to_string());
    let mut lines = vec![format!(
        "Result: {effect}{}",
        merged.reason().map(|reason| format!(": {reason}")).unwrap_or_default()
    )];
    lines.extend(
        merged.input.as_ref().map(json_line).transpose()?.map(|input| format!("  input     {input}")),
    );
    lines.extend(merged.output.iter().map(|output| format!("  output    {output}")));
    lines.extend(merged.context.iter().map(|context| format!("  context   {context}")));
    Ok(lines)
}
