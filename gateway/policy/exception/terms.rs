//! An exception as it is written.

use serde::{Deserialize, Serialize};

use crate::policy::hashing::PartHasher;

/// Stands in a rule's place for the effect that holds where no rule matches.
pub const DEFAULT_RULE: &str = "default";

/// Each list that is not empty narrows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Terms {
    pub rule: String,
    #[serde(rename = "match")]
    pub patterns: Vec<String>,
    /// Without wildcards. An action has to be one of these, or match one of the patterns.
    pub commands: Vec<String>,
    pub destinations: Vec<String>,
    /// Absolute, or from `~`.
    pub projects: Vec<String>,
    pub groups: Vec<String>,
    pub principals: Vec<String>,
}

impl Terms {
    /// By the keys that a file has them under.
    pub fn lists(&self) -> [(&'static str, &[String]); 6] {
        [
            ("match", &self.patterns),
            ("commands", &self.commands),
            ("destinations", &self.destinations),
            ("projects", &self.projects),
            ("groups", &self.groups),
            ("principals", &self.principals),
        ]
    }

    /// It stays the same when the exception moves in its file, or gets another reason or date.
    pub fn id(&self) -> String {
        let lists = self.lists().into_iter();
        let hasher = lists.fold(PartHasher::default().with(&self.rule), |hasher, (key, items)| {
            items.iter().fold(hasher, |hasher, item| hasher.with(key).with(item))
        });
        format!("file-{}", hex::encode(&hasher.finish()[..6]))
    }

    /// The actions that it is for, in words.
    pub fn coverage(&self) -> String {
        let exact = self.commands.iter().map(|command| format!("exactly {command}"));
        let calls: Vec<_> = self.patterns.iter().cloned().chain(exact).collect();
        let calls = if calls.is_empty() { "Anything".to_owned() } else { calls.join(", ") };
        match self.destinations.as_slice() {
            [] => calls,
            places => format!("{calls} that goes only to {}", places.join(" or ")),
        }
    }

    /// Joins one of `all` that differs only in its actions, if there is one.
    pub fn add_to(self, all: &mut Vec<Self>) {
        let is_alike = |other: &&mut Self| {
            (&other.rule, &other.projects, &other.groups, &other.principals, other.destinations.is_empty())
                == (&self.rule, &self.projects, &self.groups, &self.principals, self.destinations.is_empty())
        };
        let Some(other) = all.iter_mut().find(is_alike) else { return all.push(self) };
        for (known, new) in [
            (&mut other.patterns, self.patterns),
            (&mut other.commands, self.commands),
            (&mut other.destinations, self.destinations),
        ] {
            known.extend(new);
            known.sort();
            known.dedup();
        }
    }

    /// One for each pattern and command, for terms that [`Self::add_to`] has joined.
    pub fn split(self) -> Vec<Self> {
        if !self.destinations.is_empty() {
            return vec![self];
        }
        let rest = Self { patterns: Vec::new(), commands: Vec::new(), ..self.clone() };
        // A link and its target need a pattern each.
        let (commands, files): (Vec<_>, Vec<_>) =
            self.patterns.into_iter().partition(|own| own.starts_with("Bash("));
        let patterns = commands.into_iter().map(|own| vec![own]).chain([files]).filter(|own| !own.is_empty());
        let patterns = patterns.map(|patterns| Self { patterns, ..rest.clone() });
        patterns
            .chain(self.commands.into_iter().map(|own| Self { commands: vec![own], ..rest.clone() }))
            .collect()
    }

    /// Whom it is for, in words. Empty for everyone.
    pub fn callers(&self) -> String {
        let (principals, groups) = (self.principals.join(", "), self.groups.join(" or "));
        match (principals.is_empty(), groups.is_empty()) {
            (_, true) => principals,
            (true, false) => format!("the group {groups}"),
            (false, false) => format!("{principals}, if in the group {groups}"),
        }
    }

    pub fn is_for_everyone(&self) -> bool {
        self.groups.is_empty() && self.principals.is_empty()
    }

    pub fn is_for(&self, principal: &str, groups: &[String]) -> bool {
        (self.principals.is_empty() || self.principals.iter().any(|own| own == principal))
            && (self.groups.is_empty() || self.groups.iter().any(|own| groups.contains(own)))
    }
}
