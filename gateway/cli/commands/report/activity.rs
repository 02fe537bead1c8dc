//! Printing the report without `--by`: sessions, rules and the calls that were stopped.

use std::io::{self, Write};

use crate::audit::Zone;
use crate::audit::report::{CallRow, Cause, Report, RuleRow, SessionRow, Totals};
use crate::cli::output::{local_time, write_table};
use crate::config::LOCAL_PRINCIPAL;
use crate::event::{dollars, shortened, shown};

const MAX_SHOWN_CALLS: usize = 20;
const MAX_CALL_CHARS: usize = 80;

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    write_summary(report, out)?;
    write_sessions(&report.sessions, out)?;
    write_rules(&report.rules, out)?;
    write_calls(report, out)
}

pub(super) fn period(since: &str, until: Option<&str>) -> String {
    let zone = Zone::local();
    format!("From {} to {}", zone.exact(since), until.map_or_else(|| "now".to_owned(), |own| zone.exact(own)))
}

fn write_summary(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (totals, stops) = (&report.totals, &report.totals.interruptions);
    writeln!(out, "{}\n", period(&report.since, report.until.as_deref()))?;
    if report.sessions.is_empty() && stops.waited_seconds == 0.0 {
        return writeln!(out, "No session was active.");
    }
    let Totals { requests, input_tokens, output_tokens, unpriced_requests, calls, .. } = totals;
    let unless_none = |count: u64, text: String| if count == 0 { String::new() } else { text };
    let cost = match totals.cost_usd {
        None if *unpriced_requests > 0 => "unknown, since no model that was used has a price".to_owned(),
        cost => {
            let unpriced = format!(", and {unpriced_requests} of the requests had no known price");
            dollars(cost.or(Some(0.0))) + &unless_none(*unpriced_requests, unpriced)
        }
    };
    let halts: Vec<_> = report.halts.iter().map(|(cause, count)| format!("{count} ({cause})")).collect();
    let facts = [
        ("Sessions", report.sessions.len().to_string()),
        ("Requests", format!("{requests}, with {input_tokens} tokens in and {output_tokens} out")),
        ("Cost", cost),
        ("Calls", format!("{calls}, of which {} denied or halted", stops.denied + stops.halted)),
        (
            "Observed",
            unless_none(stops.observed, format!("{} that a rule would have stopped", stops.observed)),
        ),
        (
            "Questions",
            stops.asked.to_string()
                + &unless_none(stops.asked, format!(", of which {} approved", stops.approved)),
        ),
        ("Kept waiting", length(stops.waited_seconds)),
        ("Halted turns", halts.join(", ")),
    ];
    let mut facts = facts.iter().filter(|(_, text)| !text.is_empty());
    facts.try_for_each(|(label, text)| writeln!(out, "{label:<14}{}", shown(text)))
}

fn write_sessions(sessions: &[SessionRow], out: &mut impl Write) -> io::Result<()> {
    let row = |own: &SessionRow| {
        let stops = &own.totals.interruptions;
        [
            local_time(&own.first),
            own.session.clone(),
            if own.principal == LOCAL_PRINCIPAL {
                own.agent.clone()
            } else {
                format!("{} ({})", own.agent, own.principal)
            },
            dollars(own.totals.cost_usd),
            (stops.denied + stops.halted).to_string(),
            stops.asked.to_string(),
            length(stops.waited_seconds),
            own.title.clone().or_else(|| Some(format!("(in {})", own.cwd.as_ref()?))).unwrap_or_default(),
        ]
    };
    write_section(
        out,
        ["FROM", "SESSION", "AGENT", "COST", "DENIED", "ASKED", "WAITED", "TITLE"],
        sessions.iter().map(row),
    )
}

fn write_rules(rules: &[RuleRow], out: &mut impl Write) -> io::Result<()> {
    let row = |RuleRow { cause, interruptions: own }: &RuleRow| {
        let [denied, asked, approved] =
            [own.denied + own.halted, own.asked, own.approved].map(|count| count.to_string());
        let observed =
            if own.observed > 0 { format!("{} only observed", own.observed) } else { String::new() };
        [name_of(cause), denied, asked, approved, length(own.waited_seconds), observed]
    };
    write_section(out, ["RULE", "DENIED", "ASKED", "APPROVED", "WAITED", ""], rules.iter().map(row))
}

fn write_calls(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (earlier, latest) = report.calls.split_at(report.calls.len().saturating_sub(MAX_SHOWN_CALLS));
    let row = |own: &CallRow| {
        let call = shortened(&own.call, MAX_CALL_CHARS);
        [local_time(&own.time), own.id.clone(), outcome(own).to_owned(), name_of(&own.cause), call]
    };
    write_section(out, ["TIME", "ID", "OUTCOME", "RULE", "CALL"], latest.iter().map(row))?;
    match earlier.len() as u64 + report.earlier_calls {
        0 => Ok(()),
        count => writeln!(
            out,
            "{count} more came before these. `toolgate audit search --effect deny`, or `ask`, finds them."
        ),
    }
}

/// Nothing if there are no rows.
fn write_section<const N: usize>(
    out: &mut impl Write,
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    writeln!(out)?;
    write_table(out, header, rows)
}

fn name_of(Cause { rule, by }: &Cause) -> String {
    let other = match by.as_str() {
        "ask" => "an ask without a rule",
        "default" => "the default",
        "halt" => "with a halted turn",
        "hang_up" => "the agent hung up",
        "hook" => "a hook",
        "input" => "invalid input",
        other => other,
    };
    rule.clone().unwrap_or_else(|| format!("({other})"))
}

fn outcome(call: &CallRow) -> &'static str {
    match (call.effect.as_str(), call.answer.as_deref()) {
        ("deny", _) => "denied",
        ("halt", _) => "halted",
        (_, Some("allow")) => "asked, approved",
        (_, Some("deny")) => "asked, denied",
        (_, Some("halt")) => "asked, halted",
        (_, Some("timed_out")) => "asked, timed out",
        (_, Some(_)) => "asked, cancelled",
        (_, None) => "asked, no answer yet",
    }
}

/// Rounded up, so that a wait never reads as none.
fn length(seconds: f64) -> String {
    match seconds.ceil() as u64 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}
