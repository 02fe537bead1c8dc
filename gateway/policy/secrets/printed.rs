//! Secrets that a command prints without their names, as `printenv DB_PASSWORD` does.

use serde_json::Value;

use super::assignments::{MAX_INPUT_BYTES, is_settings_file};
use super::looks::{is_random, is_secret_pair, is_variable_name, names_credential};
use super::table::TABLE;

/// What a command's output has of secrets.
pub struct Printed {
    command: String,
    /// All that it prints is secrets. Otherwise only what looks random counts.
    is_all: bool,
    most: usize,
}

enum Prints {
    Nothing,
    Other,
    /// This many variables that are named like secrets, and perhaps others.
    Secrets(usize, bool),
    /// Those of a settings file.
    Values,
}

impl Printed {
    /// For a call's input, or a command. `None` if it prints no bare value.
    pub fn by(input: &str) -> Option<Self> {
        let may_print = |own: &str| input.contains(own);
        if input.len() > MAX_INPUT_BYTES
            || !TABLE.value_printers.iter().chain(TABLE.cutters.iter()).chain([" -o"]).any(may_print)
        {
            return None;
        }
        let command = command_in(input)?;
        let (mut count, mut is_mixed, mut has_other, mut has_file) = (0, false, false, false);
        for statement in command.replace("||", ";").replace("&&", ";").split([';', '\n']) {
            match prints(statement) {
                Prints::Nothing => {}
                Prints::Other => has_other = true,
                Prints::Secrets(own, has_more) => (count, is_mixed) = (count + own, is_mixed || has_more),
                Prints::Values => has_file = true,
            }
        }
        let most = if has_other && !has_file { count } else { usize::MAX };
        (count > 0 || has_file).then_some(Self {
            command,
            is_all: !(is_mixed || has_other || has_file),
            most,
        })
    }

    pub fn values(&self, result: &str) -> Vec<String> {
        let json = serde_json::from_str::<Value>(result).unwrap_or_default();
        let result = json["output"].as_str().or(json["stdout"].as_str()).unwrap_or(result);
        // Some agents put a few lines of their own first.
        let output = result.split_once("Output:").map_or(result, |(_, own)| own);
        let all = output.lines().flat_map(|line| self.in_line(line.trim()));
        all.filter(|own| !self.command.contains(own)).take(self.most).map(str::to_owned).collect()
    }

    fn in_line<'t>(&self, line: &'t str) -> Vec<&'t str> {
        let bare = line.trim_matches(['"', '\'']);
        let (name, rest) = bare.split_once('=').unwrap_or((bare, ""));
        let is_named = is_variable_name(name) && (name.contains('_') || !rest.trim_matches('=').is_empty());
        if self.is_all && !is_named && !bare.contains(char::is_whitespace) {
            let is_remark = bare.starts_with('(') && bare.ends_with(')');
            return Vec::from_iter((!is_remark && is_secret_pair("password", bare)).then_some(bare));
        }
        // An assignment counts by its own name.
        if is_named && !names_credential(name) {
            return Vec::new();
        }
        let words = if is_named { rest } else { bare }.split([' ', '\t', '"', '\'', ':', ',']);
        words.map(|own| own.trim_end_matches('.')).filter(|own| is_random(own)).collect()
    }
}

fn command_in(input: &str) -> Option<String> {
    let Ok(Value::Object(fields)) = serde_json::from_str(input) else { return Some(input.to_owned()) };
    match fields.get("command").or(fields.get("cmd"))? {
        Value::Array(words) => Some(words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")),
        other => other.as_str().map(str::to_owned),
    }
}

fn prints(statement: &str) -> Prints {
    let stages: Vec<_> = statement.split('|').collect();
    let first = program(stages[0]);
    let is_saved = statement.replace("2>", "").contains(" >");
    if first.is_empty() || TABLE.silent_programs.has(first) || is_saved {
        return Prints::Nothing;
    }
    let passes_on = |stage: &&str| TABLE.cutters.has(program(stage)) || TABLE.filters.has(program(stage));
    if !stages[1..].iter().all(passes_on) {
        return Prints::Other;
    }
    let names = || statement.split(|own: char| !own.is_ascii_alphanumeric() && own != '_');
    let variables = || names().filter(|own| own.len() > 2 && is_variable_name(own));
    let secrets = variables().filter(|own| names_credential(own)).count();
    let has_more = variables().count() > secrets;
    let words = || stages[0].split([' ', '"', '\'', '(', ')', '<']);
    let cuts = stages.iter().any(|stage| TABLE.cutters.has(program(stage)) || stage.contains(" -o"));
    if passes_on(&stages[0]) && cuts && words().any(is_settings_file) {
        return if secrets > 0 { Prints::Secrets(secrets, has_more) } else { Prints::Values };
    }
    let is_printer = TABLE.value_printers.has(first)
        || (TABLE.printer_runners.has(first) && words().any(|own| TABLE.value_printers.has(own)));
    let is_looked_up = statement.contains('$') || statement.contains("env");
    if is_printer && is_looked_up && secrets > 0 { Prints::Secrets(secrets, has_more) } else { Prints::Other }
}

fn program(stage: &str) -> &str {
    let word = stage.split_whitespace().next().unwrap_or_default();
    word.rsplit('/').next().unwrap_or(word)
}
