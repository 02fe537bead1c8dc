//! Which events a person is looking for.

use super::Record;
use super::ids::{IdError, find_session};
use super::period::Period;
use super::zone::{Zone, parse_local_time};
use crate::policy::Effect;
use crate::store::{Events, Lookup};

#[derive(Clone, Debug, Default, clap::Args, serde::Deserialize)]
pub struct Filter {
    /// From this local time on: today, yesterday, 09:30, 2026-12-25, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_local_time)]
    pub since: Option<String>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_local_time)]
    pub until: Option<String>,
    #[arg(long, value_name = "NAME")]
    pub principal: Option<String>,
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Its id, or a unique start of that
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// The agent's name for a tool, or the one that rules know it by
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
    /// `ask` also finds the calls that were asked about, whatever the answer
    #[arg(long, value_enum, ignore_case = true)]
    pub effect: Option<Effect>,
    /// A rule that decided, or that matched while set to `observe`
    #[arg(long, value_name = "ID")]
    pub rule: Option<String>,
    /// Text anywhere in the event, in any letter case
    #[arg(long)]
    pub text: Option<String>,
    /// The kind of event, such as verdict or request
    #[arg(long = "type", value_name = "TYPE")]
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        let texts = [
            &self.since,
            &self.until,
            &self.principal,
            &self.agent,
            &self.session,
            &self.tool,
            &self.rule,
            &self.text,
            &self.kind,
        ];
        self.effect.is_none() && texts.into_iter().all(Option::is_none)
    }

    /// `None` if it picks events by more than their times.
    pub fn as_period(&self) -> Option<Period> {
        let others = Self { since: None, until: None, ..self.clone() };
        others.is_empty().then(|| Period { since: self.since.clone(), until: self.until.clone() })
    }

    pub fn check_order(&self) -> Result<(), &'static str> {
        let is_backwards =
            self.since.as_ref().zip(self.until.as_ref()).is_some_and(|(since, until)| until < since);
        if is_backwards { Err("the period ends before it begins; swap its two times") } else { Ok(()) }
    }

    /// For a filter that comes from a URL, where the times are still as a person wrote them.
    pub fn with_times(self, zone: &Zone) -> Result<Self, String> {
        let [since, until] =
            [&self.since, &self.until].map(|time| time.as_deref().map(|time| zone.parse(time)).transpose());
        Ok(Self { since: since?, until: until?, ..self })
    }

    /// For a filter that a person has typed, whose session may be only the start of an id.
    pub async fn with_whole_session(self, log: &dyn Events) -> Result<Self, IdError> {
        let Some(typed) = &self.session else { return Ok(self) };
        Ok(Self { session: Some(find_session(log, typed, self.principal.clone()).await?), ..self })
    }

    /// It finds all that the filter matches, and maybe more.
    pub fn lookup(&self) -> Lookup {
        let is_notable = self.rule.is_some() || self.effect.is_some_and(|effect| effect > Effect::Allow);
        Lookup { session: self.session.clone(), principal: self.principal.clone(), is_notable }
    }

    pub fn matches(&self, record: Record<'_>) -> bool {
        let holds = |wanted: &Option<String>, test: &dyn Fn(&str) -> bool| wanted.as_deref().is_none_or(test);
        let is = |field: &str, wanted: &str| record.text(field).eq_ignore_ascii_case(wanted);
        let has_effect = |effect: Effect| {
            is("effect", &effect.to_string())
                || (effect == Effect::Ask
                    && record.is("verdict")
                    && (is("rule_effect", "ask") || record.0.get("question").exists()))
        };
        let has_text = |wanted: &str| {
            let wanted = wanted.to_lowercase();
            record.0.with_strings(|text| text.to_lowercase().contains(&wanted).then(String::new)).is_some()
        };
        holds(&self.kind, &|kind| is("type", kind))
            && holds(&self.since, &|time| *record.text("time") >= *time)
            && holds(&self.until, &|time| *record.text("time") < *time)
            && holds(&self.principal, &|name| record.text("principal") == name)
            && holds(&self.agent, &|name| is("agent", name))
            && holds(&self.session, &|id| record.text("session") == id)
            && holds(&self.rule, &|id| {
                record.text("rule") == id || record.0.get("observed").items().any(|own| own.text() == id)
            })
            && holds(&self.tool, &|name| {
                is("tool", name)
                    || record
                        .0
                        .get("actions")
                        .items()
                        .any(|own| own.get("tool").text().eq_ignore_ascii_case(name))
            })
            && self.effect.is_none_or(has_effect)
            && holds(&self.text, &has_text)
    }
}
