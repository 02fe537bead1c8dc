//! Times as a person types and reads them. The log, the store and all JSON have UTC.

use std::sync::LazyLock;
use std::time::SystemTime;

use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

use crate::event::{shown, timestamp};

const HOW_TO_WRITE: &str = "write a time as today, yesterday, 09:30, 2026-12-25, 2026-12-25T09:30, or 2h for that \
                            long ago. It is local unless it ends in Z or an offset";

/// Where a person is.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    /// That of whoever runs this command. A gateway has no use for its own, and never loads it.
    pub fn local() -> &'static Self {
        static LOCAL: LazyLock<Zone> = LazyLock::new(|| {
            TimeZone::try_system().map(Zone).unwrap_or_else(|_| {
                // Without `TZ` or /etc/localtime, as in many containers, UTC is the machine's time.
                if let Some(name) = std::env::var_os("TZ") {
                    let name = shown(&name.to_string_lossy());
                    eprintln!(
                        "toolgate: warning: times are in UTC, since TZ={name} is no time zone that this machine \
                         knows; write it like Europe/Berlin, or install tzdata"
                    );
                }
                Zone::UTC
            })
        });
        &LOCAL
    }

    /// From a zone's name and its present offset in minutes, such as `Europe/Berlin 60`. The offset stands in for a
    /// name that this machine does not know.
    pub fn of_browser(stated: &str) -> Option<Self> {
        let (name, minutes) = stated.split_once(' ')?;
        let offset = Offset::from_seconds(minutes.parse::<i32>().ok()?.checked_mul(60)?).ok()?;
        Some(Self(TimeZone::get(name).unwrap_or(TimeZone::fixed(offset))))
    }

    /// A typed time as the log would have it.
    pub fn parse(&self, text: &str) -> Result<String, String> {
        self.parse_at(text, Timestamp::now()).ok_or_else(|| HOW_TO_WRITE.to_owned())
    }

    /// A logged time for a table: `2026-12-25 10:14:02`.
    pub fn short(&self, time: &str) -> String {
        self.format(time, "%Y-%m-%d %H:%M:%S")
    }

    /// With its offset, for text that may be quoted to somebody elsewhere.
    pub fn exact(&self, time: &str) -> String {
        self.format(time, "%Y-%m-%d %H:%M:%S %:z")
    }

    pub fn date(&self, time: &str) -> String {
        self.format(time, "%Y-%m-%d")
    }

    /// The starts of the last `count` periods of so many hours on the clock, oldest first. `hours` divides a day.
    pub fn period_starts(&self, hours: i8, count: i64) -> Vec<String> {
        let now = self.0.to_datetime(Timestamp::now());
        let latest = now.date().at(now.hour() / hours * hours, 0, 0, 0);
        let start = |back: i64| self.moment(latest.saturating_sub((back * i64::from(hours)).hours()));
        (0..count).rev().map(|back| logged(start(back).unwrap_or_default())).collect()
    }

    /// The time of a damaged line stays as it is.
    fn format(&self, time: &str, pattern: &str) -> String {
        time.parse::<Timestamp>().map_or_else(
            |_| time.to_owned(),
            |time| time.to_zoned_datetime(self.0.clone()).strftime(pattern).to_string(),
        )
    }

    fn parse_at(&self, text: &str, now: Timestamp) -> Option<String> {
        // To some `1M` means months, and to others minutes.
        if text
            .split_whitespace()
            .any(|word| word.strip_suffix('M').is_some_and(|count| count.parse::<u32>().is_ok()))
        {
            return None;
        }
        let text = text.trim().to_lowercase();
        if text == "now" {
            return Some(logged(now));
        }
        let length = text.strip_suffix(" ago").unwrap_or(&text);
        if let Some(ago) =
            humantime::parse_duration(length).ok().filter(|_| length.ends_with(char::is_alphabetic))
        {
            return SystemTime::try_from(now).ok()?.checked_sub(ago).map(timestamp);
        }
        let (date, rest) = split_date(&text, self.0.to_datetime(now).date())?;
        let written = format!("{date}T{}", clock_and_offset(rest)?);
        written.parse().ok().or_else(|| self.moment(written.parse().ok()?)).map(logged)
    }

    /// Of a time that the clocks show twice, the first. One that they skip is moved on by the gap.
    fn moment(&self, time: DateTime) -> Option<Timestamp> {
        self.0.to_ambiguous_timestamp(time).compatible().ok()
    }
}

/// For a command's argument.
pub fn parse_local_time(text: &str) -> Result<String, String> {
    Zone::local().parse(text)
}

fn logged(time: Timestamp) -> String {
    timestamp(time.try_into().unwrap_or(SystemTime::UNIX_EPOCH))
}

/// The day that a time is on, and the rest of its text.
fn split_date(text: &str, today: Date) -> Option<(Date, &str)> {
    if let Some(rest) = text.strip_prefix("today") {
        Some((today, rest))
    } else if let Some(rest) = text.strip_prefix("yesterday") {
        Some((today.yesterday().ok()?, rest))
    } else if text.split_once(':').is_some_and(|(hour, _)| hour.len() <= 2) {
        Some((today, text))
    } else {
        let (date, rest) = text.split_at_checked("2026-12-25".len())?;
        // The parser would also take a shorter form with a time in it.
        Some((date.parse().ok().filter(|own: &Date| own.to_string() == date)?, rest))
    }
}

/// What follows a date, as ISO 8601 has it after the `T`.
fn clock_and_offset(rest: &str) -> Option<String> {
    let rest = rest.strip_prefix('t').unwrap_or(rest).trim_start();
    let (clock, offset) = rest.split_at(rest.find(['z', 'u', '+', '-']).unwrap_or(rest.len()));
    let padding = match clock.find(':') {
        _ if clock.is_empty() => "00",
        Some(1) => "0",
        _ => "",
    };
    // The parser would skip a zone's name in brackets.
    (!clock.contains('['))
        .then(|| format!("{padding}{}{}", clock.trim_end(), if offset == "utc" { "z" } else { offset }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn central_europe() -> Zone {
        Zone(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap())
    }

    #[test]
    fn a_time_is_local_unless_it_has_an_offset() {
        // Half past midnight, after the day on which the clocks went forward.
        let now = "2026-03-29T22:30:00Z".parse().unwrap();
        for (written, meant) in [
            ("now", "2026-03-29T22:30:00.000Z"),
            ("Today", "2026-03-29T22:00:00.000Z"),
            ("yesterday", "2026-03-28T23:00:00.000Z"),
            ("yesterday 14:00", "2026-03-29T12:00:00.000Z"),
            ("0:15", "2026-03-29T22:15:00.000Z"),
            ("2H", "2026-03-29T20:30:00.000Z"),
            ("1 day ago", "2026-03-28T22:30:00.000Z"),
            ("2026-03-29T02:30", "2026-03-29T01:30:00.000Z"),
            ("2026-10-25T02:30", "2026-10-25T00:30:00.000Z"),
            ("2026-12-25", "2026-12-24T23:00:00.000Z"),
            ("2026-12-25Z", "2026-12-25T00:00:00.000Z"),
            ("2026-12-25-01:00", "2026-12-25T01:00:00.000Z"),
            ("2026-12-25t09", "2026-12-25T08:00:00.000Z"),
            (" 2026-12-25 9:30 ", "2026-12-25T08:30:00.000Z"),
            ("2026-12-25 09:30 UTC", "2026-12-25T09:30:00.000Z"),
            ("2026-12-25T09:30:15.25-0230", "2026-12-25T12:00:15.250Z"),
        ] {
            assert_eq!(central_europe().parse_at(written, now).as_deref(), Some(meant), "{written}");
        }
        let wrong =
            ["", "0", "soon", "todays", "2026-12", "2026-02-30", "25:00", "2026-12-2é", "9:30pm", "1M"];
        for wrong in wrong.into_iter().chain(["20261225T09", "2026-12-25T09:30[Asia/Tokyo]", "09:30 EST"]) {
            assert_eq!(central_europe().parse_at(wrong, now), None, "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(500))]

        #[test]
        fn a_shown_time_can_be_typed_back(second in 0..4_000_000_000_i64) {
            let (zone, time) = (central_europe(), logged(Timestamp::from_second(second).unwrap()));
            prop_assert_eq!(zone.parse(&zone.exact(&time)), Ok(time.clone()));
            prop_assert_eq!(zone.short(&zone.parse(&zone.short(&time)).unwrap()), zone.short(&time));
        }

        #[test]
        fn any_text_gives_a_time_that_sorts_or_none(text in "(today|[0-9]{4}-0[1-9]-1[0-9])?[0-9tzhyé:+. -]{0,12}") {
            prop_assert!(central_europe().parse(&text).ok().is_none_or(|time| time.len() == 24));
        }
    }
}
