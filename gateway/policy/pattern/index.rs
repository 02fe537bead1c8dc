//! Finding the few patterns that may match an action, among thousands.
//!
//! Most patterns need some piece of text to be there. One search for all of those pieces leaves
//! only the patterns that are worth trying.

use std::collections::{BTreeSet, HashMap};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{Anchor, Kind, Pattern, Subject};
use crate::policy::action::Target;
use crate::policy::path::{Extent, FilePath, below, split_home};
use crate::policy::word;

/// `Id` names a pattern.
#[derive(Debug)]
pub struct Index<Id> {
    commands: Section<Id>,
    reads: Section<Id>,
    writes: Section<Id>,
    /// Hosts and sub-agents' types.
    targets: Section<Id>,
    tools: Section<Id>,
}

#[derive(Debug)]
struct Section<Id> {
    all: Vec<Id>,
    /// Those without a needle.
    always: Vec<Id>,
    searcher: Option<AhoCorasick>,
    by_needle: Vec<Vec<Id>>,
    /// File patterns, by the folders that hold what they name. Under "" are those with a glob for one.
    by_holder: HashMap<String, Vec<Id>>,
    /// Where the file patterns of settings files start.
    folders: BTreeSet<String>,
}

impl<Id: Copy + Ord> Index<Id> {
    pub fn new<'a>(patterns: impl Iterator<Item = (Id, &'a Pattern)>) -> Self {
        let mut entries: [Vec<_>; 5] = Default::default();
        let pieces = |text: &'a str| {
            text.split(['*', '_', '-', '.']).filter(|piece| *piece != "mcp").collect::<Vec<_>>()
        };
        for (id, pattern) in patterns {
            let in_path = || pattern.file().map(|file| file.needles()).unwrap_or_default();
            let (section, needles) = match &pattern.kind {
                Kind::Execute(Some(command)) => (0, command.needles()),
                Kind::Execute(None) => (0, pattern.filter.iter().filter_map(|own| own.needle()).collect()),
                Kind::Read(_) => (1, in_path()),
                Kind::Write(_) | Kind::Delete(_) => (2, in_path()),
                Kind::Fetch(name) | Kind::Delegate(name) => {
                    (3, name.as_deref().map(pieces).unwrap_or_default())
                }
                Kind::Tool(name) => (4, pieces(name)),
                Kind::Field(parameter) => (4, pieces(&parameter.tool)),
            };
            entries[section].push((id, pattern, needles));
            let stages = pattern.pipeline.iter().flat_map(|pipeline| pipeline.stages());
            entries[0].extend(stages.map(|stage| (id, pattern, stage.needles())));
            entries[4]
                .extend(pattern.parameter.as_ref().map(|parameter| (id, pattern, pieces(&parameter.tool))));
        }
        let [commands, reads, writes, targets, tools] = entries.map(Section::new);
        Self { commands, reads, writes, targets, tools }
    }

    /// In order, and with every pattern that matches among them.
    pub fn candidates(&self, subject: &Subject<'_>) -> Vec<Id> {
        let mut found = Vec::new();
        if !subject.pay_for_search() {
            return found;
        }
        self.tools.search(subject.part.names(), &mut found);
        match &subject.action.target {
            Target::Execute(_) => self
                .commands
                .search(subject.command().into_iter().flat_map(|own| own.haystacks()), &mut found),
            Target::Read(path) => self.reads.search_path(path, subject, &mut found),
            Target::Write(path) => self.writes.search_path(path, subject, &mut found),
            Target::Fetch(name) | Target::Delegate(name) => {
                self.targets.search([name.as_str()].into_iter(), &mut found)
            }
            Target::Call { .. } => {}
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

impl<Id: Copy> Section<Id> {
    fn new(entries: Vec<(Id, &Pattern, Vec<&str>)>) -> Self {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        entries
            .iter()
            .flat_map(|(.., needles)| needles)
            .for_each(|needle| *counts.entry(needle).or_default() += 1);
        let (mut always, mut by_needle, mut by_holder) =
            (Vec::new(), HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (id, pattern, needles) in &entries {
            // The rarest among the patterns, and not so short that every text has it.
            let usable = needles.iter().filter(|needle| !needle.is_empty() && needle.is_ascii());
            match usable.min_by_key(|needle| (needle.len() < 2, counts[*needle], usize::MAX - needle.len())) {
                Some(needle) => by_needle.entry(needle.to_ascii_lowercase()).or_default().push(*id),
                None => always.push(*id),
            }
            for holder in
                pattern.file().into_iter().flat_map(|file| file.holders().unwrap_or_else(|| vec![""]))
            {
                by_holder.entry(holder.to_lowercase()).or_default().push(*id);
            }
        }
        let (needles, by_needle): (Vec<_>, Vec<_>) = by_needle.into_iter().unzip();
        let searcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .prefilter(false)
            .build(needles)
            .ok();
        let anchors = entries.iter().filter_map(|(_, pattern, _)| Some(&pattern.file()?.anchor));
        let folders = anchors
            .filter_map(|anchor| {
                if let Anchor::Folder(folder) | Anchor::Fixed(folder) = anchor {
                    Some(folder.clone())
                } else {
                    None
                }
            })
            .collect();
        Self {
            all: entries.iter().map(|(id, ..)| *id).collect(),
            always,
            searcher,
            by_needle,
            by_holder,
            folders,
        }
    }

    fn search<'t>(&self, texts: impl Iterator<Item = &'t str>, found: &mut Vec<Id>) {
        if self.all.is_empty() {
            return;
        }
        let Some(searcher) = &self.searcher else { return found.extend(&self.all) };
        found.extend(&self.always);
        let (mut seen, mut lower) = (Vec::new(), String::new());
        for text in texts.filter(|_| !self.by_needle.is_empty()) {
            if text.is_ascii() {
                text.clone_into(&mut lower);
                lower.make_ascii_lowercase();
            } else {
                lower = text.to_lowercase();
            }
            for needle in searcher.find_overlapping_iter(&lower).map(|hit| hit.pattern()) {
                if let Err(at) = seen.binary_search(&needle) {
                    seen.insert(at, needle);
                    found.extend(&self.by_needle[needle]);
                }
            }
        }
    }

    fn search_path(&self, path: &FilePath, subject: &Subject<'_>, found: &mut Vec<Id>) {
        let Subject { place, roots, .. } = subject;
        let is_whole = matches!(path.extent, Extent::Taken | Extent::Deleted);
        let holds_a_start = |name: &str| {
            let starts = [place.root.as_deref(), Some(place.home()), place.local_home.as_deref()];
            starts
                .into_iter()
                .flatten()
                .chain(roots.all())
                .any(|start| below(start, name).is_some() || path.ignore_case)
                || split_home(name).is_some_and(|(_, rest)| rest.is_empty())
                || self.folders.iter().any(|folder| below(folder, name).is_some())
        };
        if path.names().any(|name| word::is_glob(name) || (is_whole && holds_a_start(name))) {
            return found.extend(&self.all);
        }
        self.search(path.names(), found);
        if path.extent != Extent::Untouched {
            let last_names =
                path.names().map(|name| name.rsplit('/').next().unwrap_or_default().to_lowercase());
            found.extend(
                last_names.chain([String::new()]).filter_map(|name| self.by_holder.get(&name)).flatten(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::policy::action::Part;
    use crate::policy::budget::Budget;
    use crate::policy::path::Place;
    use crate::policy::pattern::Reading;
    use crate::policy::roots::{Roots, Start};
    use crate::policy::shell::read_script;

    const PATH: &str = r"(|/|//|~/|\./|\.\./|//home/dev/)((app|src|Key|\.env|\*|\*\*|\*\.pem|k\?y|a\.pem)/){0,2}(app|src|key|\.env|\*|\*\*|\*\.pem|a\.pem|\.)";
    const COMMAND: &str = r"(sudo |A=b |/bin/)?(git|rm|cat|grep -r a|cp -r|GIT|\*)( (push|-C src|-f|--force|-rf|--rec|--env=src|--env src|\*|\$x|key\$x|~/app|src/\.\./key|'key')){0,3}";

    proptest! {
        #![proptest_config(crate::seeded_cases(3000))]

        #[test]
        fn it_leaves_out_no_pattern_that_matches(
            patterns in prop::collection::vec(prop_oneof![
                ("Read|Edit|Delete", PATH).prop_map(|(tool, path)| format!("{tool}({path})")),
                (COMMAND, r"( \*)?").prop_map(|(command, end)| format!("Bash({command}{end})")),
            ], 1..30),
            (command, path) in (COMMAND, prop::option::of(PATH)),
            cwd in prop::option::of("/home/dev/app|/home/dev/app/src|/srv|C:/app"),
        ) {
            let patterns: Vec<_> = patterns.iter().map(|text| Pattern::parse(text, &Anchor::Project).unwrap()).collect();
            let (index, place) = (Index::new(patterns.iter().enumerate()), Place::new(None, cwd.as_deref(), None));
            let script = format!("{command} {}", path.unwrap_or_default());
            let part = Part::new("Bash", json!({}), read_script(&script, place.cwd.as_deref(), &place, &Budget::full()).unwrap());
            let roots = Roots { known: vec!["/home/dev/key".to_owned(), "/home/dev/app/src/app".to_owned()], ..Roots::unseen(&place) };
            for subject in part.actions.iter().map(|action| Subject::new(&part, action, &place).with_roots(&roots)) {
                let candidates = index.candidates(&subject);
                for (_, pattern) in patterns.iter().enumerate().filter(|(id, _)| !candidates.contains(id)) {
                    let matches = [Reading::Any, Reading::AsWritten].map(|reading| pattern.matches(&subject, reading));
                    prop_assert_eq!(matches, [false; 2], "{} on {}", pattern.text, script);
                    let from_roots = Start::FOR_MATCH.map(|start| pattern.matches_from(start, &subject, Reading::Any));
                    prop_assert_eq!(from_roots, [false; 4], "{} on {}", pattern.text, script);
                }
            }
        }
    }
}
