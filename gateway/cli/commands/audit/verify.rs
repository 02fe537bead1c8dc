//! `toolgate audit verify`: whether the log, or an export of it, is intact.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::listing::MAX_LINE_BYTES;
use crate::audit::{
    Period, PeriodVerifier, Pins, Reader, Report, Statement, Trust, Verifier, Zone, parse_local_time,
};
use crate::cli::client::{Connector, own_keys, read_keys};
use crate::cli::output::{Progress, json_line};
use crate::event::shown;
use crate::store::{CheckedColumns, Cursor, Lookup, parse_keys};

const BROKEN: &str = "the log is not intact";

#[derive(Default, clap::Args)]
pub struct Arguments {
    /// An export, in place of the store
    #[arg(long, value_name = "EXPORT")]
    file: Option<PathBuf>,
    /// A public key in hex, or a file of them, to trust in place of this gateway's. It can be repeated
    #[arg(long)]
    key: Vec<String>,
    /// A checkpoint that the log has to hold, or a file of them, from `toolgate audit checkpoint`. It can be repeated
    #[arg(long)]
    checkpoint: Vec<String>,
    /// Fail unless the export is sealed for a period that starts by this time
    #[arg(long, value_name = "TIME", value_parser = parse_local_time, requires = "file")]
    since: Option<String>,
    /// Fail unless the export is sealed for a period that goes on to this time
    #[arg(long, value_name = "TIME", value_parser = parse_local_time, requires = "file")]
    until: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Findings {
    #[serde(flatten)]
    report: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<Statement>,
}

pub(super) async fn run(connector: &Connector, arguments: Arguments) -> Result<()> {
    let Arguments { file, key: given, checkpoint, since, until, json } = arguments;
    let read = |key: &String| parse_keys(key).or_else(|_| read_keys(Path::new(key)));
    let (keys, are_from_store) = if given.is_empty() {
        own_keys(connector).await?
    } else {
        (given.iter().map(read).collect::<Result<Vec<_>>>()?.concat(), false)
    };
    ensure!(
        given.is_empty() || !keys.is_empty(),
        "--key gives no key; `toolgate audit keys` prints a gateway's"
    );
    let mut trust = Trust::only(&keys);
    let pins = read_pins(&checkpoint, &mut trust)?;
    let findings = match &file {
        Some(path) => check_export(path, trust, pins)?,
        None => {
            let mut verifier = Verifier::new(trust, pins);
            let misfiled = check_store(connector, &mut verifier).await?;
            let report = verifier.finish().context(BROKEN)?;
            if let Some(fault) = misfiled? {
                bail!("{BROKEN}: {}", shown(&fault));
            }
            Findings { report, period: None }
        }
    };
    ensure!(
        checkpoint.is_empty() || findings.report.pins.found > 0,
        "retention has removed every checkpoint that you gave, so a cut or a rollback would not show; give a newer one"
    );
    if since.is_some() || until.is_some() {
        let statement = findings.period.as_ref().context("the file is not sealed for any period")?;
        let covers = statement.covers(&Period { since, until });
        ensure!(covers, "the export does not have all of that period. {}", about_period(statement).join(" "));
    }
    let text = if json {
        json_line(&findings)?
    } else {
        findings.sentences(file.is_some(), are_from_store).join("\n")
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

impl Findings {
    fn sentences(&self, is_file: bool, has_keys_from_store: bool) -> Vec<String> {
        let Report { counts, writers, unsigned, pruned, pins } = &self.report;
        let what = if self.period.is_some() { "export" } else { "log" };
        let mut all = vec![format!(
            "The {what} is intact. Events: {}. Writers: {writers}. Checkpoints: {}.",
            counts.events, counts.checkpoints
        )];
        all.extend(self.period.iter().flat_map(about_period));
        all.extend((is_file && self.period.is_none()).then(|| {
            "The file is the log up to its last line. It is sealed for no period, so it may have been cut there.".to_owned()
        }));
        all.extend(has_keys_from_store.then(|| {
            "This trusted the keys that are registered in the store, where whoever can change it can add one. Give your own copies with --key.".to_owned()
        }));
        let remarks = [
            (
                *unsigned,
                "Events that are unsigned",
                "They come after their writer's last checkpoint, and pass on the chain alone.",
            ),
            (
                counts.erased,
                "Events that have been erased",
                "Only their times are left, and each is signed for.",
            ),
            (counts.redacted, "Events from which a name has been erased", "Each is signed for."),
            (
                pins.found,
                "Checkpoints of yours that it holds",
                "Nothing that they cover has been cut or rolled back.",
            ),
            (
                pins.pruned,
                "Checkpoints of yours that retention has removed",
                "They prove nothing, so keep newer ones.",
            ),
        ];
        let remarks = remarks.into_iter().filter(|(count, ..)| *count > 0);
        all.extend(remarks.map(|(count, what, meaning)| format!("{what}: {count}. {meaning}")));
        all.extend((*pruned > 0).then(|| {
            format!("Retention has removed the events up to position {pruned}, and signed for that.")
        }));
        all
    }
}

fn about_period(Statement { period, exported, kept_since, .. }: &Statement) -> Vec<String> {
    let exact = |time: &String| shown(&Zone::local().exact(time));
    let since = period.since.as_ref().map_or("the start of the log".to_owned(), exact);
    let until = period.until.as_ref().map_or("its export".to_owned(), exact);
    let mut all = vec![format!(
        "Its period is from {since} until {until}, and it was exported at {}.",
        exact(exported)
    )];
    if period.until.is_some() && !period.has_ended_by(exported) {
        all.push("The period was still running then, so later events are not in it.".to_owned());
    }
    all.extend(
        kept_since.iter().map(|time| format!("Retention had removed the events before {}.", exact(time))),
    );
    all
}

fn read_pins(given: &[String], trust: &mut Trust) -> Result<Pins> {
    let mut pins = Pins::default();
    for own in given {
        let is_line = own.trim_start().starts_with('{');
        let text = if is_line { Ok(own.clone()) } else { fs::read_to_string(own) };
        let added = text.map_err(|error| error.to_string()).and_then(|text| pins.add(&text, trust));
        added.map_err(|what| {
            let (name, what) = (if is_line { "" } else { own }, shown(&what));
            anyhow!("cannot use --checkpoint {name}: {what}; `toolgate audit checkpoint` prints one")
        })?;
    }
    Ok(pins)
}

fn check_export(path: &Path, trust: Trust, pins: Pins) -> Result<Findings> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut progress = Progress::new("Verifying", 0..file.metadata()?.len(), false);
    let (mut file, mut offset) = (BufReader::with_capacity(1 << 20, file), 0);
    let mut read = |line: &mut Vec<u8>| {
        line.clear();
        let length = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', line)?;
        line.pop_if(|last| *last == b'\n');
        offset += length as u64;
        progress.set_position(offset);
        io::Result::Ok(length > 0)
    };
    let mut line = Vec::new();
    let mut has_line = read(&mut line)?;
    if PeriodVerifier::is_for(&line) {
        let mut verifier = PeriodVerifier::new(trust, pins);
        while has_line {
            verifier.check(&line).context(BROKEN)?;
            has_line = read(&mut line)?;
        }
        let (report, statement) = verifier.finish().context(BROKEN)?;
        return Ok(Findings { report, period: Some(statement) });
    }
    let mut verifier = Verifier::new(trust, pins);
    while has_line {
        verifier.check(&line).context(BROKEN)?;
        has_line = read(&mut line)?;
    }
    Ok(Findings { report: verifier.finish().context(BROKEN)?, period: None })
}

/// The outer error is a broken chain. The inner result is that of [`find_misfiled`].
async fn check_store(connector: &Connector, verifier: &mut Verifier) -> Result<Result<Option<String>>> {
    let store = connector.log().await?;
    let (mut reader, mut progress) = (
        Reader::new(&*store, Cursor::START, Lookup::default()),
        Progress::through(&*store, "Verifying", false).await?,
    );
    let chains = async {
        while let Some((position, line)) = reader.next().await? {
            progress.set_position(position);
            verifier.check(line.as_bytes()).context(BROKEN)?;
        }
        anyhow::Ok(())
    };
    // A broken chain says more, so its fault comes first.
    Ok(tokio::try_join!(chains, async { Ok(find_misfiled(connector).await) })?.1)
}

/// What is wrong with the first event whose columns in the store do not match its line.
async fn find_misfiled(connector: &Connector) -> Result<Option<String>> {
    async fn first_fault(check: impl AsyncFn(u64) -> Result<CheckedColumns>) -> Result<Option<String>> {
        let mut checked = check(0).await?;
        while let CheckedColumns { reached: Some(after), fault: None } = checked {
            checked = check(after).await?;
        }
        Ok(checked.fault)
    }
    if let Some(remote) = connector.remote().await? {
        return first_fault(async |after| Ok(remote.get(&format!("audit-columns?after={after}")).await?))
            .await;
    }
    let store = connector.store()?;
    first_fault(async |after| Ok(store.integrity().check_columns(after).await?)).await
}
