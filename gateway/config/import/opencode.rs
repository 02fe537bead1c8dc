//! The `permission` of opencode's configuration, in which the last rule that matches wins.

use super::agent_file::AgentFile;
use super::precedence::{self, Allows, Entry, leave_out};
use super::tool_names::{LISTING, QUESTION, SKILL, TODOS, WEB_SEARCH};
use crate::config::declarations::Declarations;
use crate::config::source::{Invalid, suggest_or_list};
use crate::json::Json;
use crate::policy::Effect;
use crate::policy::pattern::{Chain, Filter, Test};
use crate::policy::wildcard::wildcard_matches;

const OUTSIDE: &str = "external_directory";

struct Permission {
    name: &'static str,
    patterns: &'static [&'static str],
    /// Those among the tools that the patterns match, where that is not all.
    only: &'static [&'static str],
    /// What its wildcards are held against.
    test: fn(String) -> Test,
}

const PERMISSIONS: [Permission; 13] = [
    Permission { name: "bash", patterns: &["Bash"], only: &[], test: Test::Line },
    Permission { name: "read", patterns: &["Read"], only: &["read"], test: Test::Path },
    Permission { name: "edit", patterns: &["Edit"], only: &[], test: Test::Path },
    Permission {
        name: "glob",
        patterns: &["Glob"],
        only: &["glob"],
        test: |own| Test::Field(&["pattern"], own),
    },
    Permission { name: "grep", patterns: &["Grep"], only: &[], test: |own| Test::Field(&["pattern"], own) },
    Permission { name: "list", patterns: LISTING, only: &[], test: Test::Path },
    Permission {
        name: "webfetch",
        patterns: &["WebFetch"],
        only: &[],
        test: |own| Test::Field(&["url"], own),
    },
    Permission {
        name: "websearch",
        patterns: WEB_SEARCH,
        only: &[],
        test: |own| Test::Field(&["query"], own),
    },
    Permission { name: "task", patterns: &["Agent"], only: &[], test: |own| Test::Field(&[], own) },
    Permission {
        name: "skill",
        patterns: SKILL,
        only: &[],
        test: |own| Test::Field(&["name", "skill"], own),
    },
    Permission { name: "todowrite", patterns: TODOS, only: &[], test: |own| Test::Field(&[], own) },
    Permission { name: "question", patterns: QUESTION, only: &[], test: |own| Test::Field(&[], own) },
    Permission { name: "lsp", patterns: &["lsp", "lsp_*"], only: &[], test: |own| Test::Field(&[], own) },
];

/// One line of the file.
struct Line<'j> {
    /// A permission or a tool, with wildcards.
    key: String,
    pattern: String,
    effect: Effect,
    json: Json<'j>,
}

struct Loader<'a> {
    file: &'a AgentFile<'a>,
    declared: &'a mut Declarations,
}

pub fn add(declared: &mut Declarations, file: &AgentFile<'_>) -> Result<(), Invalid> {
    let mut loader = Loader { file, declared };
    loader.add(file.section("tools"), file.section("permission"), Allows::Approve)?;
    let default_agent = Some(file.section("default_agent").text()).filter(|name| !name.is_empty());
    for (name, agent) in ["agent", "mode"].into_iter().flat_map(|holder| file.section(holder).entries()) {
        let (tools, permission) = (agent.get("tools"), agent.get("permission"));
        if !tools.exists() && !permission.exists() {
            continue;
        }
        let fate = if name.text() == default_agent.as_deref().unwrap_or("build") {
            loader.add(tools, permission, Allows::OnlyOverride)?;
            "hold for all work, and lift none of the others"
        } else {
            "are left out"
        };
        let message = format!("the rules of the agent `{}` {fate}", name.text());
        loader.warn(name, &message, "a gateway cannot tell opencode's agents apart");
    }
    Ok(())
}

impl Loader<'_> {
    fn add(&mut self, tools: Json<'_>, permission: Json<'_>, allows: Allows) -> Result<(), Invalid> {
        let (mut entries, mut outside) = (Vec::new(), Vec::new());
        for line in self.lines(tools, permission)? {
            if line.pattern.contains("{env:") || line.pattern.contains("{file:") {
                let place = (line.effect, self.file.span(line.json));
                leave_out(
                    self.declared,
                    self.file.source,
                    place,
                    "toolgate fills in no variable or file",
                    "write its value",
                )?;
                continue;
            }
            if wildcard_matches(&line.key, OUTSIDE) {
                outside.push(self.of_outside(&line)?);
            }
            self.add_line(&line, &mut entries)?;
        }
        // opencode has no rules for `cd`, other than those for the folder.
        if let Some(allow) = entries.iter().find(|own| own.tool == "bash" && own.effect == Effect::Allow) {
            let mut cd = Entry::new("bash", Some("cd *"), Effect::Allow, allow.span.clone());
            cd.narrow("Bash(cd *)", Filter::default(), self.file.source)?;
            let is_general = |own: &Entry| own.is_for_whole_tool && matches!(&*own.tool, "bash" | "*");
            if let Some(last) =
                entries.iter().rposition(is_general).filter(|at| entries[*at].effect > Effect::Allow)
            {
                let has_exceptions =
                    entries[last..].iter().any(|own| own.tool == "bash" && own.effect == Effect::Allow);
                entries.splice(last + 1..last + 1, has_exceptions.then_some(cd));
            }
        }
        precedence::add(self.declared, self.file.source, entries, allows)?;
        precedence::add(self.declared, self.file.source, outside, Allows::OnlyOverride)
    }

    /// `tools` is the older form, which comes first.
    fn lines<'j>(&self, tools: Json<'j>, permission: Json<'j>) -> Result<Vec<Line<'j>>, Invalid> {
        if tools.exists() && !tools.is_object() {
            return Err(self.file.error(tools, "`tools` is an object with true or false for each tool", ""));
        }
        let switches = members(tools).map(|(name, json, value)| match name.as_str() {
            "write" | "patch" | "multiedit" => ("edit".to_owned(), json, value),
            _ => (name, json, value),
        });
        let mut lines = Vec::new();
        for (key, json, value) in last_values(switches.chain(members(permission))) {
            for (pattern, own, effect) in last_values(members(value)) {
                let json = if value.is_object() { own } else { json };
                lines.push(Line { key: key.clone(), pattern, effect: self.effect(effect)?, json });
            }
        }
        Ok(lines)
    }

    fn effect(&self, json: Json<'_>) -> Result<Effect, Invalid> {
        match json.text().trim().to_lowercase().as_str() {
            _ if json.is_true() => Ok(Effect::Allow),
            _ if json.is_false() => Ok(Effect::Deny),
            "allow" => Ok(Effect::Allow),
            "ask" => Ok(Effect::Ask),
            "deny" => Ok(Effect::Deny),
            other => Err(self.file.error(
                json,
                "this is no permission",
                &suggest_or_list(other, &["allow", "ask", "deny"]),
            )),
        }
    }

    fn add_line(&mut self, line: &Line<'_>, entries: &mut Vec<Entry>) -> Result<(), Invalid> {
        let Line { key, effect, json, .. } = line;
        let (is_whole, source) = (line.detail().is_none(), self.file.source);
        let known = || PERMISSIONS.iter().filter(|own| wildcard_matches(key, own.name));
        match key.as_str() {
            OUTSIDE => return Ok(()),
            "doom_loop" => {
                self.warn(*json, "`doom_loop` is left out", "toolgate finds loops by its own `[loops]`");
                return Ok(());
            }
            "*" if is_whole => {}
            _ => {
                for permission in known() {
                    entries.extend(self.of_permission(permission, line)?);
                }
                if known().next().is_some() && !key.contains('*') {
                    return Ok(());
                }
            }
        }
        let is_meant = |own: &&Permission| {
            strsim::damerau_levenshtein(own.name, &key.to_lowercase()) <= 1
                || (own.name == "edit" && matches!(&**key, "write" | "patch" | "apply_patch" | "multiedit"))
        };
        if let Some(meant) = PERMISSIONS.iter().find(is_meant) {
            let message = format!("opencode has no permission `{key}`");
            self.warn(*json, &message, &format!("did you mean `{}`?", meant.name));
            // As a pattern, the name might be another agent's for that tool.
            if *effect > Effect::Allow {
                entries.extend(self.of_permission(meant, line)?);
            }
        } else if is_whole {
            let mut entry = Entry::new(key, None, *effect, self.file.span(*json));
            let name = if *effect == Effect::Allow { key.clone() } else { key.replace('?', "*") };
            for base in [name.clone(), format!("mcp_{name}")] {
                entry.narrow(&base, Filter { is_for_stated: true, ..Filter::default() }, source)?;
            }
            entries.push(entry);
        } else if known().next().is_none() {
            self.warn(
                *json,
                "the rule never matches, in opencode or here",
                &format!("`{key}` takes only `*`"),
            );
        }
        Ok(())
    }

    fn of_permission(&mut self, permission: &Permission, line: &Line<'_>) -> Result<Option<Entry>, Invalid> {
        let (name, effect, detail) = (permission.name, line.effect, line.detail());
        let mut entry = Entry::new(name, detail, effect, self.file.span(line.json));
        match (name, detail) {
            ("bash", Some(command)) => {
                entry.set_program(command);
                entry.widen(&format!("Bash({command})"));
                let chain = Chain::of(command);
                if chain == Chain::List || (chain != Chain::Single && effect == Effect::Allow) {
                    let message =
                        "the rule matches no chain, in opencode or here, since each command is judged alone";
                    self.warn(line.json, message, "give each command a rule");
                }
            }
            ("read" | "edit", Some(path)) if effect == Effect::Allow && path.starts_with(['/', '~', '$']) => {
                let message =
                    "the rule is left out: opencode holds it against paths from the repository's root";
                self.warn(line.json, message, "");
                return Ok(None);
            }
            ("read" | "edit", Some(path)) if !path.contains(['[', '{', '\\']) => {
                let is_anchored =
                    path.starts_with(['~', '$']) || (path.starts_with('*') && !path.contains('/'));
                entry.widen(&format!(
                    "{}({}{path})",
                    permission.patterns[0],
                    if is_anchored { "" } else { "/" }
                ));
            }
            _ => {}
        }
        // An allow for every file is still one for those in the repository alone.
        let is_for_files = matches!(name, "read" | "edit") && effect == Effect::Allow;
        let filter = Filter {
            is_for_stated: detail.is_none() && (effect == Effect::Ask || name == "bash"),
            tools: permission.only,
            test: detail.or(is_for_files.then_some("*")).map(|own| (permission.test)(own.to_owned())),
            ..Filter::default()
        };
        permission
            .patterns
            .iter()
            .try_for_each(|base| entry.narrow(base, filter.clone(), self.file.source))?;
        Ok(Some(entry))
    }

    fn of_outside(&self, line: &Line<'_>) -> Result<Entry, Invalid> {
        let mut entry = Entry::new(OUTSIDE, line.detail(), line.effect, self.file.span(line.json));
        entry.is_implied = line.key != OUTSIDE;
        let test = Some(Test::OutsideFolder(line.pattern.clone()));
        entry.narrow("*", Filter { test, ..Filter::default() }, self.file.source)?;
        Ok(entry)
    }

    fn warn(&mut self, json: Json<'_>, message: &str, remedy: &str) {
        self.declared.warn(self.file.source, self.file.span(json), message, remedy);
    }
}

impl Line<'_> {
    fn detail(&self) -> Option<&str> {
        Some(self.pattern.as_str()).filter(|own| own.is_empty() || !own.trim_matches('*').is_empty())
    }
}

type Member<'j> = (String, Json<'j>, Json<'j>);

/// Each key's text, the key and its value. A value that is no object stands for one with the key `*`.
fn members(json: Json<'_>) -> impl Iterator<Item = Member<'_>> {
    let alone = (json.exists() && !json.is_object()).then(|| ("*".to_owned(), json, json));
    json.entries().map(|(key, value)| (key.text().into_owned(), key, value)).chain(alone)
}

/// As JavaScript reads an object: a key that comes again keeps its first place, and takes its last value.
fn last_values<'j>(members: impl Iterator<Item = Member<'j>>) -> Vec<Member<'j>> {
    let mut kept: Vec<Member<'j>> = Vec::new();
    for member in members {
        match kept.iter_mut().find(|own| own.0 == member.0) {
            Some(own) => *own = member,
            None => kept.push(member),
        }
    }
    kept
}
