//! Plots of verdicts, tokens and cost, with the busiest rules and agents.

use std::collections::BTreeMap;

use askama::Template;

use super::format;
use super::frame::{Frame, Rendered, render};
use super::zone::BrowserZone;
use crate::admin::query::NonEmptyQuery;
use crate::admin::service::AdminService;
use crate::audit::{Filter, Zone};
use crate::store::Tally;

const PERIODS: [Period; 3] = [
    Period { key: "24h", name: "24 hours", bars: 24, hours_per_bar: 1 },
    Period { key: "7d", name: "7 days", bars: 28, hours_per_bar: 6 },
    Period { key: "30d", name: "30 days", bars: 30, hours_per_bar: 24 },
];
const BUSIEST: usize = 8;

#[derive(Clone, Copy)]
struct Period {
    key: &'static str,
    name: &'static str,
    bars: i64,
    hours_per_bar: i8,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Page {
    frame: Frame,
    period: Period,
    /// When each bar starts.
    starts: Vec<String>,
    plots: [Plot; 3],
    rules: Vec<(String, u64)>,
    agents: Vec<(String, u64)>,
}

struct Plot {
    title: &'static str,
    total: String,
    /// The labels of the scale, from the top.
    ticks: [String; 3],
    /// Each one's class, label and total.
    series: Vec<(&'static str, &'static str, String)>,
    /// A piece for each series, from the bottom.
    bars: Vec<Vec<Piece>>,
}

/// In hundredths of the plot's height, from its top.
struct Piece {
    class: &'static str,
    top: f64,
    height: f64,
    amount: String,
}

pub(super) async fn page(
    service: AdminService,
    zone: BrowserZone,
    NonEmptyQuery(filter): NonEmptyQuery<Filter>,
) -> Rendered {
    let period =
        PERIODS.into_iter().find(|own| filter.since.as_deref() == Some(own.key)).unwrap_or(PERIODS[0]);
    // The totals are kept by the hour of UTC, and longer bars start on the viewer's clock.
    let zone = if period.hours_per_bar > 1 { zone.load() } else { Zone::UTC };
    let starts = zone.period_starts(period.hours_per_bar, period.bars);
    let tallies = service.tallies(&starts[0]).await?;
    let plot = |title, measure, series: &[_], write: fn(f64) -> String| {
        Plot::new(title, series, tallies.iter().filter(|tally| tally.measure == measure), &starts, write)
    };
    let whole = |amount| format::count(amount as u64);
    let mut verdicts = vec![("allow", "Allowed"), ("ask", "Asked"), ("deny", "Denied"), ("halt", "Halted")];
    if tallies.iter().any(|tally| tally.measure == "verdicts" && tally.name == "observed") {
        verdicts.push(("observed", "Let through by observe mode"));
    }
    let plots = [
        plot("Calls", "verdicts", &verdicts, whole),
        plot("Tokens", "tokens", &[("input", "Input"), ("output", "Output")], whole),
        plot("Estimated cost", "cost", &[("", "Models with a known price")], |cost| {
            format::dollars(Some(cost))
        }),
    ];
    let (rules, agents) = (busiest(&tallies, "rule"), busiest(&tallies, "calls"));
    render(&Page { frame: Frame::new(&service, "Overview").await?, period, starts, plots, rules, agents })
}

impl Page {
    /// How the bars' times are written.
    fn style(&self) -> &'static str {
        if self.period.hours_per_bar < 24 { "hour" } else { "day" }
    }
}

impl Plot {
    fn new<'t>(
        title: &'static str,
        series: &[(&'static str, &'static str)],
        tallies: impl Iterator<Item = &'t Tally>,
        starts: &[String],
        write: fn(f64) -> String,
    ) -> Self {
        let mut amounts = vec![vec![0.0; series.len()]; starts.len()];
        for tally in tallies {
            let bar = starts.iter().rposition(|start| start.get(..tally.hour.len()) <= Some(&tally.hour));
            if let Some((bar, own)) = bar.zip(series.iter().position(|(name, _)| *name == tally.name)) {
                amounts[bar][own] += tally.amount;
            }
        }
        let sums = || amounts.iter().map(|bar| bar.iter().fold(0.0, |sum, amount| sum + amount));
        let scale = round_up(sums().fold(0.0, f64::max));
        let stack = |bar: &Vec<f64>| {
            let pieces = bar.iter().zip(series).scan(100.0, |top, (amount, (class, _))| {
                let height = 100.0 * amount / scale;
                *top -= height;
                Some(Piece { class, top: *top, height, amount: write(*amount) })
            });
            pieces.collect()
        };
        let total = |own: usize| write(amounts.iter().map(|bar| bar[own]).sum());
        Self {
            title,
            total: write(sums().sum()),
            ticks: [scale, scale / 2.0, 0.0].map(write),
            series: series
                .iter()
                .enumerate()
                .map(|(own, (class, label))| (*class, *label, total(own)))
                .collect(),
            bars: amounts.iter().map(stack).collect(),
        }
    }
}

/// A round number whose half is round too.
fn round_up(most: f64) -> f64 {
    let unit = if most > 0.0 { 10_f64.powf(most.log10().floor()) } else { 1.0 };
    (most / unit / 2.0).ceil().max(1.0) * 2.0 * unit
}

fn busiest(tallies: &[Tally], measure: &str) -> Vec<(String, u64)> {
    let mut sums = BTreeMap::<_, u64>::new();
    for tally in tallies.iter().filter(|tally| tally.measure == measure) {
        *sums.entry(tally.name.clone()).or_default() += tally.amount as u64;
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, sum)| std::cmp::Reverse(*sum));
    sums.truncate(BUSIEST);
    sums
}
