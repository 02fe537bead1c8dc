//! The recipes that `make` would run. Both sides of a conditional count, and every target is taken for out of date.

use std::collections::{HashMap, HashSet};

use super::recipe::{Recipe, continued_lines};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::word::COMPUTED;

/// Variables inside variables.
const MAX_DEPTH: usize = 32;
const DIRECTIVES: [&str; 9] =
    ["ifeq", "ifneq", "ifdef", "ifndef", "else", "endif", "unexport", "undefine", "vpath"];

type Charged<T = ()> = Result<T, OverBudget>;

pub struct Makefile<'a> {
    /// Each as it is spelt. Those of the command line come first, and stay.
    variables: HashMap<String, String>,
    fixed: HashSet<String>,
    rules: Vec<Rule>,
    /// What `$(shell …)` has run so far, and then the recipes.
    found: Vec<Recipe>,
    /// The files that `include` names.
    pub included: Vec<String>,
    line: usize,
    budget: &'a Budget,
}

#[derive(Clone, Default)]
struct Rule {
    targets: Vec<String>,
    prerequisites: Vec<String>,
    lines: Vec<(usize, String)>,
}

impl<'a> Makefile<'a> {
    /// `settings` are the command line's `NAME=value`.
    pub fn read(text: &str, settings: &[(&str, &str)], budget: &'a Budget) -> Charged<Self> {
        budget.keep(4 * text.len() + 4 * STEP * text.lines().count())?;
        let usual = [("MAKE", "make"), ("RM", "rm -f"), ("CURDIR", ".")];
        let variables =
            usual.iter().chain(settings).map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        let mut file = Self {
            variables: variables.collect(),
            fixed: settings.iter().map(|(name, _)| (*name).to_owned()).collect(),
            rules: Vec::new(),
            found: Vec::new(),
            included: Vec::new(),
            line: 0,
            budget,
        };
        let mut lines = continued_lines(text).into_iter();
        while let Some((number, line)) = lines.next() {
            file.line = number;
            if let Some(name) = line.strip_prefix("define ") {
                let body: Vec<_> =
                    lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != "endef").collect();
                file.assign(name.trim_end_matches([' ', '=', ':']), &body.join("\n"))?;
            } else {
                file.read_line(&line)?;
            }
        }
        Ok(file)
    }

    /// With no goal, it takes the default one.
    pub fn recipes(mut self, goals: &[&str]) -> Charged<Vec<Recipe>> {
        let is_ordinary = |target: &&String| !target.starts_with('.') && !target.contains('%');
        let first = self.rules.iter().flat_map(|rule| &rule.targets).find(is_ordinary);
        let default = self.variables.get(".DEFAULT_GOAL").or(first).cloned().filter(|_| goals.is_empty());
        let mut open: Vec<_> = goals.iter().rev().map(|goal| (*goal).to_owned()).chain(default).collect();
        let is_one_shell = self.rules.iter().any(|rule| rule.targets == [".ONESHELL"]);
        let (mut seen, rules) = (HashSet::new(), std::mem::take(&mut self.rules));
        while let Some(goal) = open.pop() {
            self.budget.spend(rules.iter().map(|rule| STEP + 8 * rule.targets.len()).sum())?;
            if !seen.insert(goal.clone()) {
                continue;
            }
            let has_own_recipe =
                rules.iter().any(|rule| rule.targets.contains(&goal) && !rule.lines.is_empty());
            for rule in &rules {
                let Some(stem) = rule.stem_of(&goal).filter(|stem| stem.is_empty() || !has_own_recipe) else {
                    continue;
                };
                self.budget
                    .keep(rule.prerequisites.iter().map(|own| 2 * (STEP + own.len() + stem.len())).sum())?;
                let needed: Vec<_> =
                    rule.prerequisites.iter().map(|own| own.replacen('%', stem, 1)).collect();
                let automatic = [
                    ("@", goal.clone()),
                    ("*", stem.to_owned()),
                    ("^", needed.join(" ")),
                    ("<", needed.first().cloned().unwrap_or_default()),
                ];
                self.variables.extend(automatic.map(|(name, value)| (name.to_owned(), value)));
                self.run(rule, is_one_shell)?;
                // A pattern such as `%: %.in` would lead on for ever.
                open.extend(needed.into_iter().rev().filter(|own| stem.is_empty() || !own.contains(&goal)));
            }
        }
        Ok(self.found)
    }

    fn read_line(&mut self, line: &str) -> Charged {
        if let (Some(recipe), Some(rule)) = (line.strip_prefix('\t'), self.rules.last_mut()) {
            rule.lines.push((self.line, recipe.to_owned()));
            return Ok(());
        }
        let line = line.split('#').next().unwrap_or_default().trim();
        let (word, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let line = match word {
            _ if DIRECTIVES.contains(&word) => return Ok(()),
            "include" | "-include" | "sinclude" => {
                let names = self.expand(rest, 0)?;
                self.included.extend(names.split_whitespace().map(str::to_owned));
                return Ok(());
            }
            "export" | "override" => rest,
            _ => line,
        };
        let Some(at) = outside_references(line, &[':', '=']) else { return self.expand(line, 0).map(drop) };
        let (name, rest) = line.split_at(at);
        match rest.trim_start_matches(':').strip_prefix('=') {
            Some(value) if rest.starts_with(':') => {
                let value = self.expand(value.trim(), 0)?.replace('$', "$$");
                self.assign(name, &value)
            }
            Some(value) => self.assign(name, value.trim()),
            None => self.add_rule(name, rest.trim_start_matches(':')),
        }
    }

    /// `name` ends with the first character of an operator such as `+=`.
    fn assign(&mut self, name: &str, value: &str) -> Charged {
        let bare = name.trim_end_matches(['+', '?', '!']).trim();
        let value = match (name.chars().last(), self.variables.get(bare)) {
            (Some('!'), _) => self.expand(&format!("$(shell {value})"), 0)?,
            (Some('?'), Some(_)) => return Ok(()),
            (Some('+'), Some(earlier)) => format!("{earlier} {value}"),
            _ => value.to_owned(),
        };
        self.budget.keep(STEP + value.len())?;
        if !self.fixed.contains(bare) {
            self.variables.insert(bare.to_owned(), value);
        }
        Ok(())
    }

    fn add_rule(&mut self, targets: &str, rest: &str) -> Charged {
        let (prerequisites, recipe) =
            rest.split_once(';').map_or((rest, None), |(own, recipe)| (own, Some(recipe)));
        if let Some((name, value)) = prerequisites.split_once('=') {
            return self.assign(name.trim_end_matches(':'), value.trim());
        }
        let mut words = |text: &str| {
            let text = self.expand(text, 0)?;
            self.budget.keep(STEP * text.split_whitespace().count())?;
            Charged::Ok(text.split_whitespace().filter(|word| *word != "|").map(str::to_owned).collect())
        };
        let (targets, prerequisites) = (words(targets)?, words(prerequisites)?);
        let lines = recipe.map(|recipe| (self.line, recipe.to_owned())).into_iter().collect();
        self.rules.push(Rule { targets, prerequisites, lines });
        Ok(())
    }

    fn run(&mut self, rule: &Rule, is_one_shell: bool) -> Charged {
        let mut is_open = false;
        for (number, line) in &rule.lines {
            self.line = *number;
            for script in
                self.expand(line, 0)?.lines().map(|line| line.trim_start_matches(['@', '-', '+', ' ', '\t']))
            {
                self.budget.keep(STEP + script.len())?;
                match self.found.last_mut().filter(|_| is_open) {
                    Some(recipe) => recipe.script.extend(["\n", script]),
                    None => self.found.push(Recipe { script: script.to_owned(), line: *number }),
                }
                is_open = is_one_shell;
            }
        }
        Ok(())
    }

    fn expand(&mut self, text: &str, depth: usize) -> Charged<String> {
        self.budget.keep(STEP + 2 * text.len())?;
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            let (reference, next) = match after.chars().next() {
                Some('(' | '{') => {
                    let end = 1 + outside_references(&after[1..], &[')', '}']).unwrap_or(after.len() - 1);
                    (&after[1..end], after.get(end + 1..).unwrap_or_default())
                }
                letter => after.split_at(letter.map_or(0, char::len_utf8)),
            };
            expanded.extend([before, &self.value_of(reference, depth + 1)?]);
            rest = next;
        }
        Ok(expanded + rest)
    }

    fn value_of(&mut self, reference: &str, depth: usize) -> Charged<String> {
        let unknown = COMPUTED.to_string();
        match reference.split_once([' ', '\t']) {
            _ if reference == "$" => Ok(reference.to_owned()),
            _ if depth > MAX_DEPTH => Ok(unknown),
            Some(("shell", script)) => {
                let script = self.expand(script, depth)?;
                self.found.push(Recipe { script, line: self.line });
                Ok(unknown)
            }
            Some(("call", arguments)) => {
                let arguments = self.expand(arguments, depth)?.replace('$', "$$");
                self.budget.keep(2 * STEP * arguments.matches(',').count())?;
                let numbered =
                    arguments.split(',').enumerate().map(|(at, value)| (at.to_string(), value.to_owned()));
                self.variables.extend(numbered);
                self.value_of(arguments.split(',').next().unwrap_or_default().trim(), depth + 1)
            }
            Some(("strip" | "wildcard" | "abspath" | "realpath", text)) => self.expand(text, depth),
            Some(("info" | "warning" | "error", text)) => self.expand(text, depth).map(|_| String::new()),
            Some((_, arguments)) => self.expand(arguments, depth).map(|_| unknown),
            None => {
                let name = self.expand(reference, depth)?;
                match self.variables.get(&name).cloned() {
                    Some(value) => self.expand(&value, depth),
                    // It comes from the environment, of which the shell's reader knows what can be known.
                    None if name.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_') => {
                        Ok(format!("${{{name}}}"))
                    }
                    None => Ok(unknown),
                }
            }
        }
    }
}

impl Rule {
    /// What `%` stands for if the rule makes `goal`. It is empty for a target without one.
    fn stem_of<'g>(&self, goal: &'g str) -> Option<&'g str> {
        self.targets.iter().find_map(|target| match target.split_once('%') {
            Some((start, end)) => goal.strip_prefix(start)?.strip_suffix(end).filter(|stem| !stem.is_empty()),
            None => (target == goal).then_some(""),
        })
    }
}

/// The first of `wanted` that is in no brackets.
fn outside_references(text: &str, wanted: &[char]) -> Option<usize> {
    let mut depth = 0_usize;
    text.find(|letter: char| {
        let is_found = depth == 0 && wanted.contains(&letter);
        depth = match letter {
            '(' | '{' => depth + 1,
            ')' | '}' => depth.saturating_sub(1),
            _ => depth,
        };
        is_found
    })
}
