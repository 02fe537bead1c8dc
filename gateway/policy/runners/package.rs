//! The scripts of a `package.json` that npm and its kin would run.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::recipe::Recipe;
use crate::policy::budget::{Budget, OverBudget};

/// A key and its text.
static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("(?:\\.|[^"\\\n])*")[ \t\r\n]*:[ \t\r\n]*("(?:\\.|[^"\\\n])*")"#)
        .expect("the expression is valid")
});
/// Options that name the package's folder.
const FOLDERS: [&str; 4] = ["--prefix", "-C", "--dir", "--cwd"];
const PACKAGES: [&str; 4] = ["-w", "--workspace", "--filter", "-F"];
const ALL_PACKAGES: [&str; 4] = ["-r", "--recursive", "-ws", "--workspaces"];
const WITH_VALUES: [&str; 3] = ["--registry", "--loglevel", "--script-shell"];

/// What a command line asks of a package.
#[derive(Debug, Default)]
pub struct PackageRun<'a> {
    pub folder: Option<&'a str>,
    /// It runs in the packages of the workspace that this names. An empty one stands for all.
    pub package: Option<&'a str>,
    /// The first takes the `arguments`.
    pub scripts: Vec<String>,
    pub arguments: &'a [String],
}

#[derive(Deserialize)]
struct Package {
    #[serde(default)]
    scripts: HashMap<String, serde_json::Value>,
}

impl<'a> PackageRun<'a> {
    /// `None` if the program is no package manager, or this runs none of the package's scripts.
    pub fn of(program: &str, words: &'a [String]) -> Option<Self> {
        if !matches!(
            program,
            "npm" | "pnpm" | "yarn" | "bun" | "node" | "deno" | "npm-run-all" | "run-s" | "run-p"
        ) {
            return None;
        }
        let (mut run, mut operands, mut rest) = (Self::default(), Vec::new(), words.iter().enumerate());
        while let Some((at, word)) = rest.next().filter(|(_, word)| *word != "--") {
            let (option, value) =
                word.split_once('=').map_or((&**word, None), |(name, value)| (name, Some(value)));
            let is_folder = FOLDERS.contains(&option);
            let is_package = match (program, option) {
                ("pnpm", "-w") => false,
                ("yarn", "workspace") => operands.is_empty(),
                _ => PACKAGES.contains(&option),
            };
            if is_folder || is_package || WITH_VALUES.contains(&option) {
                let value = value.or_else(|| Some(rest.next()?.1));
                run.folder = value.filter(|_| is_folder).or(run.folder);
                run.package = value.filter(|_| is_package).or(run.package);
            } else if ALL_PACKAGES.contains(&option) && program != "node" {
                run.package.get_or_insert("");
            } else if !word.starts_with('-') || word == "--run" {
                operands.push((word.as_str(), at + 1));
            }
        }
        let is_given =
            |option: &str| words.iter().take_while(|word| *word != "--").any(|word| word == option);
        let has_hooks = !is_given("--ignore-scripts");
        let with_hooks = |name: &str| {
            let hooks = [format!("pre{name}"), format!("post{name}")].into_iter().filter(|_| has_hooks);
            [name.to_owned()].into_iter().chain(hooks).collect::<Vec<_>>()
        };
        let stages =
            |names: &[&str]| names.iter().filter(|_| has_hooks).flat_map(|name| with_hooks(name)).collect();
        let (scripts, end) = match (program, operands.as_slice()) {
            ("node", [("--run", _), (name, end), ..]) | ("deno", [("task", _), (name, end), ..]) => {
                (with_hooks(name), *end)
            }
            ("node" | "deno", _) => return None,
            ("npm-run-all" | "run-s" | "run-p", _) => {
                (operands.iter().flat_map(|(name, _)| with_hooks(name)).collect(), words.len())
            }
            (_, [("run" | "run-script" | "rum" | "urn", _), (name, end), ..]) => (with_hooks(name), *end),
            ("yarn", []) | (_, [("install" | "i" | "ci" | "rebuild", _)]) => {
                (stages(&["install", "prepare"]), words.len())
            }
            (_, [("version", _), _, ..]) => (stages(&["version"]), words.len()),
            (_, [("pack", _), ..]) => (stages(&["pack", "prepare"]), words.len()),
            (_, [("publish", _), ..]) => {
                (stages(&["publish", "prepublishOnly", "pack", "prepare"]), words.len())
            }
            ("bun", [("test" | "build", _), ..])
            | (_, [("add" | "remove" | "exec" | "dlx" | "x", _), ..]) => return None,
            (_, [("t" | "tst", end), ..]) => (with_hooks("test"), *end),
            ("npm", [(name @ ("test" | "start" | "stop" | "restart"), end), ..]) => (with_hooks(name), *end),
            ("npm", _) | (_, []) => return None,
            (_, [(name, end), ..]) => (with_hooks(name), *end),
        };
        let arguments = &words[end..];
        let after_dashes = arguments.iter().position(|word| word == "--").map(|at| &arguments[at + 1..]);
        Some(Self { scripts, arguments: after_dashes.unwrap_or(arguments), ..run })
    }

    /// `text` may be a part of the file, in which every entry is taken for a script. `arguments` are in shell's form.
    pub fn recipes(&self, text: &str, arguments: &str, budget: &Budget) -> Result<Vec<Recipe>, OverBudget> {
        budget.spend(32 * text.len() * (1 + self.scripts.len() / 8))?;
        let _parsed = budget.reserve(64 * text.len())?;
        let package = serde_json::from_str::<Package>(text.trim_start_matches('\u{feff}')).ok();
        let (mut recipes, mut line, mut counted) = (Vec::new(), 1, 0);
        for entry in ENTRY.captures_iter(text) {
            let [Ok(name), Ok(script)] = [&entry[1], &entry[2]].map(serde_json::from_str::<String>) else {
                continue;
            };
            let is_script = |package: &Package| package.scripts.get(&name).is_some_and(|own| *own == script);
            let Some(at) = self.scripts.iter().position(|own| *own == name) else { continue };
            if package.as_ref().is_none_or(is_script) {
                let start = entry.get_match().start();
                line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
                budget.keep(script.len() + arguments.len())?;
                recipes.push(Recipe {
                    script: format!("{script} {}", if at == 0 { arguments } else { "" }),
                    line,
                });
            }
        }
        Ok(recipes)
    }
}
