//! The recipes that `just` would run.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::recipe::{Recipe, continued_lines};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::word::COMPUTED;

/// A name, a text in quotes or backticks, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[A-Za-z_][A-Za-z0-9_-]*|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|:=|[^ \t]"#)
        .expect("the expression is valid")
});
static INTERPOLATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([^{}]*)\}\}").expect("the expression is valid"));

type Charged<T = ()> = Result<T, OverBudget>;
type Variables = HashMap<String, String>;

pub struct Justfile<'a> {
    variables: Variables,
    aliases: HashMap<String, String>,
    tasks: Vec<Task>,
    /// What backticks have run so far, and then the recipes.
    found: Vec<Recipe>,
    budget: &'a Budget,
}

#[derive(Default)]
struct Task {
    name: String,
    /// Each with its default.
    parameters: Vec<(String, Option<String>)>,
    takes_the_rest: bool,
    /// Each is a name and the expressions of its arguments.
    dependencies: Vec<Vec<String>>,
    is_default: bool,
    lines: Vec<(usize, String)>,
}

impl<'a> Justfile<'a> {
    /// `settings` are the command line's `name=value`.
    pub fn read(text: &str, settings: &[(&str, &str)], budget: &'a Budget) -> Charged<Self> {
        budget.keep(32 * text.len())?;
        budget.spend(64 * text.len())?;
        let variables =
            settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        let mut file =
            Self { variables, aliases: HashMap::new(), tasks: Vec::new(), found: Vec::new(), budget };
        let mut is_default = false;
        for (number, line) in continued_lines(text) {
            if line.starts_with([' ', '\t']) || line.is_empty() {
                file.tasks.last_mut().into_iter().for_each(|task| task.lines.push((number, line.clone())));
                continue;
            }
            let tokens = tokens_of(&line);
            match tokens.as_slice() {
                ["[", attributes @ ..] => is_default |= attributes.contains(&"default"),
                ["alias", alias, ":=", name] => {
                    drop(file.aliases.insert((*alias).to_owned(), (*name).to_owned()))
                }
                ["export", name, ":=", value @ ..] | [name, ":=", value @ ..] => {
                    let value = file.evaluate(value, &Variables::new(), number)?;
                    file.variables.entry((*name).to_owned()).or_insert(value);
                }
                tokens if tokens.contains(&":") && !tokens.contains(&":=") => {
                    let task = file.task_of(tokens, number)?;
                    file.tasks.push(Task { is_default: std::mem::take(&mut is_default), ..task });
                }
                _ => {}
            }
        }
        Ok(file)
    }

    /// `words` name recipes, each followed by its arguments. With none, it takes the default one.
    pub fn recipes(mut self, mut words: &[&str]) -> Charged<Vec<Recipe>> {
        let (tasks, aliases) = (std::mem::take(&mut self.tasks), std::mem::take(&mut self.aliases));
        let named = |name: &str| {
            let name = aliases.get(name).map_or(name, String::as_str);
            tasks.iter().rfind(|task| task.name == name)
        };
        let default =
            tasks.iter().find(|task| task.is_default).or(tasks.first()).filter(|_| words.is_empty());
        let mut open: Vec<(&Task, Vec<String>)> =
            default.map(|task| (task, Vec::new())).into_iter().collect();
        while let Some((name, rest)) = words.split_first()
            && let Some(task) = named(name)
        {
            self.budget.spend(STEP * tasks.len())?;
            let count = if task.takes_the_rest { rest.len() } else { task.parameters.len().min(rest.len()) };
            open.insert(0, (task, rest[..count].iter().map(|word| (*word).to_owned()).collect()));
            words = &rest[count..];
        }
        let mut seen = HashSet::new();
        while let Some((task, arguments)) = open.pop() {
            self.budget.keep(
                STEP * (1 + task.parameters.len()) + 3 * arguments.iter().map(String::len).sum::<usize>(),
            )?;
            if !seen.insert((&task.name, arguments.clone())) {
                continue;
            }
            let own = task.bind(&arguments);
            self.run(task, &own)?;
            for (name, expressions) in task.dependencies.iter().filter_map(|own| own.split_first()) {
                self.budget.spend(STEP * tasks.len())?;
                let arguments = expressions.iter().map(|expression| self.evaluate(&[expression], &own, 1));
                let arguments = arguments.collect::<Charged<_>>()?;
                open.extend(named(name).map(|task| (task, arguments)));
            }
        }
        Ok(self.found)
    }

    fn task_of(&mut self, tokens: &[&str], line: usize) -> Charged<Task> {
        let (head, dependencies) =
            tokens.split_at(tokens.iter().position(|token| *token == ":").unwrap_or_default());
        let mut head = head.iter().copied().skip_while(|token| *token == "@");
        let mut task = Task { name: head.next().unwrap_or_default().to_owned(), ..Task::default() };
        while let Some(token) = head.next() {
            match (token, task.parameters.last_mut()) {
                ("*" | "+", _) => task.takes_the_rest = true,
                ("=", Some((_, default))) => {
                    *default = Some(self.evaluate(head.next().as_slice(), &Variables::new(), line)?)
                }
                _ if is_name(token) => task.parameters.push((token.to_owned(), None)),
                _ => {}
            }
        }
        let mut is_in_brackets = false;
        for token in dependencies {
            match (*token, task.dependencies.last_mut()) {
                ("(", _) => task.dependencies.push(Vec::new()),
                (":" | "&" | ")", _) => {}
                (_, Some(dependency)) if is_in_brackets => dependency.push((*token).to_owned()),
                _ => task.dependencies.push(vec![(*token).to_owned()]),
            }
            is_in_brackets = *token == "(" || (is_in_brackets && *token != ")");
        }
        Ok(task)
    }

    fn run(&mut self, task: &Task, own: &Variables) -> Charged {
        let mut lines = task.lines.iter().skip_while(|(_, line)| line.trim().is_empty()).peekable();
        let Some((first_number, first)) = lines.peek().copied() else { return Ok(()) };
        let indent = &first[..first.len() - first.trim_start().len()];
        let mut whole = first.trim_start().starts_with("#!").then(String::new);
        for (number, line) in lines {
            self.budget.keep(STEP + 32 * line.len())?;
            let line = INTERPOLATION
                .replace_all(line.strip_prefix(indent).unwrap_or(line), |found: &Captures<'_>| {
                    self.evaluate(&tokens_of(&found[1]), own, *number).unwrap_or_default()
                });
            match &mut whole {
                Some(script) => script.extend([&line, "\n"]),
                None => self
                    .found
                    .push(Recipe { script: line.trim_start_matches(['@', '-']).to_owned(), line: *number }),
            }
        }
        self.found.extend(whole.map(|script| Recipe { script, line: *first_number }));
        self.budget.check()
    }

    /// Texts and variables that are joined by `+` or `/`. Any other expression is computed.
    fn evaluate(&mut self, tokens: &[&str], own: &Variables, line: usize) -> Charged<String> {
        let (mut value, mut is_known) = (String::new(), true);
        for token in tokens {
            let inner = token.get(1..token.len().saturating_sub(1)).unwrap_or_default();
            let part = match *token {
                "+" => Some(""),
                "/" => Some("/"),
                _ if token.starts_with(['\'', '"']) => Some(inner),
                _ if token.starts_with('`') => {
                    self.found.push(Recipe { script: inner.to_owned(), line });
                    None
                }
                name => own.get(name).or(self.variables.get(name)).map(String::as_str),
            };
            self.budget.keep(STEP + token.len() + 2 * part.map_or(0, str::len))?;
            is_known &= part.is_some();
            value.push_str(part.unwrap_or_default());
        }
        Ok(if is_known { value } else { COMPUTED.to_string() })
    }
}

impl Task {
    fn bind(&self, arguments: &[String]) -> Variables {
        let value = |(at, (name, default)): (usize, &(String, Option<String>))| {
            let end = if at + 1 == self.parameters.len() { arguments.len() } else { at + 1 };
            let given = arguments.get(at..end).filter(|given| !given.is_empty()).map(|given| given.join(" "));
            (name.clone(), given.or_else(|| default.clone()).unwrap_or_default())
        };
        self.parameters.iter().enumerate().map(value).collect()
    }
}

fn tokens_of(line: &str) -> Vec<&str> {
    TOKEN.find_iter(line).map(|token| token.as_str()).take_while(|token| *token != "#").collect()
}

fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}
