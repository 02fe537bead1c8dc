//! The libraries for databases and for git, whose calls are read as the commands that do the same.

use std::rc::Rc;

use super::arguments::Arguments;
use super::host::Effect;
use super::meaning::Meaning;
use super::peers::itself;
use super::value::{PeerMember, Value};
use super::{Read, Reader, STEP};

/// Only a statement with one of these can destroy data.
const DESTROYING_WORDS: [&str; 4] = ["drop", "truncate", "delete", "update"];

impl Reader<'_> {
    /// `client` is the database's own program.
    pub(super) fn database_method(
        &mut self,
        (peer, client): (usize, &str),
        name: &str,
        arguments: &Arguments,
    ) -> Read<Value> {
        match name {
            "cursor" | "connect" | "begin" | "acquire" | "getConnection" | "promise" => {
                return Ok(itself(peer));
            }
            "execute" | "executescript" | "executemany" | "exec_driver_sql" | "execute_batch" | "exec"
            | "query" | "run" | "prepare" | "do" | "sql" => {}
            _ => return Ok(Value::Unknown),
        }
        // A test has a database of its own.
        let Some(text) = arguments.at(0).as_text().filter(|_| !self.is_test) else {
            return Ok(Value::Unknown);
        };
        self.spend(8 * text.len())?;
        let lower = text.to_lowercase();
        if DESTROYING_WORDS.iter().any(|word| lower.contains(word)) {
            let place = self.peers[peer].request.addresses.first().map_or("", String::as_str);
            let words = match client {
                _ if place.contains(":memory:") || place == "sqlite://" => return Ok(Value::Unknown),
                "sqlite3" | "duckdb" if place.is_empty() => return Ok(Value::Unknown),
                "sqlite3" | "duckdb" => [client, place, text],
                "mysql" => [client, "-e", text],
                _ => [client, "-c", text],
            };
            self.report(Effect::Like(words.map(str::to_owned).into()), text.len() + place.len())?;
        }
        Ok(Value::Unknown)
    }

    /// For GitPython and simple-git, which start git itself. `holder` is the way from the repository to the method.
    pub(super) fn repository_method(
        &mut self,
        peer: usize,
        (holder, name): (&str, &str),
        arguments: &Arguments,
    ) -> Read<Value> {
        let remote = |name: &str| {
            let name = name.get(..64).unwrap_or(name);
            Value::Peer(Rc::new(PeerMember { peer, path: format!(".remotes.{name}") }))
        };
        let verb = name.replace('_', "-");
        let start = match (holder.strip_prefix(".remotes."), name) {
            _ if holder == ".git" && name != "execute" => vec![&*verb],
            (Some(remote), "push") => vec!["push", remote],
            (Some(remote), "set_url") => vec!["remote", "set-url", remote],
            (None, "push" | "clone" | "reset") if holder.is_empty() => vec![name],
            (None, "create_remote" | "addRemote") => vec!["remote", "add"],
            (None, "raw") => Vec::new(),
            (None, "remote") => {
                return Ok(remote(&arguments.get(0, &["name"]).map_or("origin".into(), Value::to_text)));
            }
            _ => return Ok(if holder.is_empty() { itself(peer) } else { Value::Unknown }),
        };
        let mut words: Vec<_> = start.into_iter().map(Value::text).collect();
        let mut options = arguments.named.clone();
        for value in &arguments.positional {
            match value {
                Value::Table(table) => options.extend(self.fields(*table)?),
                _ => words.push(value.clone()),
            }
        }
        for (key, value) in options {
            self.hold(STEP + key.len())?;
            let dashes = if key.starts_with('-') { "" } else { &"--"[..key.len().min(2)] };
            let option = Value::text(&format!("{dashes}{}", key.replace('_', "-")));
            match value {
                _ if matches!(&*key, "refspec" | "url" | "name") => words.push(value),
                Value::Truth(false) => {}
                Value::Truth(true) | Value::Nothing => words.push(option),
                _ => words.push(self.joined(&[&option.to_text(), "=", &value.to_text()])?),
            }
        }
        let folder = self.peers[peer].request.addresses.first().map(|own| ("cwd".into(), Value::text(own)));
        let given = Arguments { named: folder.into_iter().collect(), ..Arguments::of(words) };
        self.call_effect(Meaning::StartProgram("git"), &given)?;
        Ok(if name == "create_remote" { remote(&arguments.at(0).to_text()) } else { itself(peer) })
    }
}
