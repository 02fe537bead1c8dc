//! Where a container sends things: by its arguments, and by the `RUN` lines of a written Dockerfile.

use super::packages::links_in;
use super::reader::joined;
use crate::policy::programs::{self, Meaning};
use crate::policy::shell::command::RecordedCommand;
use crate::policy::shell::files::last_name;
use crate::policy::shell::run_files::FileRun;
use crate::policy::shell::state::State;
use crate::policy::shell::{Interpreter, Limited, size_of_words};
use crate::policy::traffic::{Destination, Kind, Purpose};
use crate::policy::word::COMPUTED;

const ENGINES: [&str; 7] =
    ["docker", "podman", "nerdctl", "finch", "buildah", "docker-compose", "podman-compose"];

impl Interpreter<'_> {
    /// The actions from `start` on are those of the command that runs inside.
    pub(in crate::policy::shell) fn note_container(
        &mut self,
        command: &RecordedCommand<'_>,
        start: usize,
    ) -> Limited {
        if !ENGINES.contains(&command.name) {
            return Ok(());
        }
        let (arguments, words) = (command.arguments, command.words());
        self.spend(32 * size_of_words(words))?;
        // The engine itself reaches these, from outside the container.
        let outer = self.actions[command.action].destinations().len();
        let is_run = arguments.operands[..arguments.depth].last().is_some_and(|own| own.text == "run");
        if let Some(image) = arguments.own().first().filter(|_| is_run) {
            // An image that is named after a client starts that, whatever its arguments seem to start.
            let name = last_name(image.text).split([':', '@']).next().unwrap_or_default();
            let is_client = arguments.has("--entrypoint") || programs::program(name).fetches.is_some();
            let links = words[image.position + 1..].iter().flat_map(|word| links_in(word));
            for link in links.filter(|own| own.contains("://")) {
                for own in Destination::at(&link, Purpose::Send, self.budget)? {
                    let inner = self.actions[start..].iter().flat_map(|action| action.destinations());
                    self.spend(8 * (self.actions.len() + inner.clone().count()))?;
                    if is_client || !inner.clone().any(|other| other.host() == own.host()) {
                        self.add_destination_once(command.action, own)?;
                    }
                }
            }
        }
        let settings = ["-e", "--env"].into_iter().flat_map(|option| arguments.values_of(option));
        let proxies = settings.filter_map(|own| own.split_once('='));
        let proxies = proxies.filter(|(name, _)| programs::variable_meaning(name) == Some(Meaning::Proxy));
        let aliases =
            arguments.values_of("--add-host").into_iter().filter_map(|own| own.split_once([':', '=']));
        for (_, host) in proxies.chain(aliases) {
            self.add_destinations(command.action, host, Purpose::Send)?;
        }
        // With a resolver or a search domain of its own, one word may name any host.
        if !words.iter().any(|word| word.starts_with("--dns")) {
            let all = self.actions_from(command.action)?.iter_mut().flat_map(|own| &mut own.traffic);
            for own in all.flat_map(|own| &mut own.destinations).skip(outer).filter(|own| is_neighbour(own)) {
                own.name = "localhost".to_owned();
            }
        }
        Ok(())
    }

    pub(in crate::policy::shell) fn follow_image_build(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let operands = command.arguments.operands.iter().map(|operand| operand.text);
        if !ENGINES.contains(&command.name)
            || !operands.clone().take(4).any(|own| matches!(own, "build" | "up"))
            || !self.written.has_origins()
        {
            return Ok(());
        }
        self.keep(8 * size_of_words(command.words()))?;
        // Which of the operands is the context, and which the value of `-f`, need not be told.
        let mut names = vec!["Dockerfile".to_owned(), "Containerfile".to_owned()];
        names.extend(operands.filter(|own| *own != ".").map(|own| joined(own, "Dockerfile")));
        let given = command.words().iter().map(|word| word.rsplit('=').next().unwrap_or_default());
        let is_recipe =
            |own: &&str| ["dockerfile", "containerfile"].iter().any(|name| own.to_lowercase().contains(name));
        names.extend(given.filter(is_recipe).map(str::to_owned));
        let after_option = command.words().windows(2).filter(|pair| matches!(&*pair[0], "-f" | "--file"));
        names.extend(after_option.map(|pair| pair[1].clone()));
        names.sort();
        names.dedup();
        for name in names {
            for (path, version) in self.written.for_origins(|| self.written_as(&name))? {
                self.keep(8 * version.text.len())?;
                self.for_destinations(command, |shell| {
                    let was_elsewhere = std::mem::replace(&mut shell.is_elsewhere, true);
                    shell.state = State {
                        change_count: shell.written.count(),
                        ..State::new(Some(&COMPUTED.to_string()))
                    };
                    for script in run_lines(&version.text) {
                        let run =
                            FileRun { program: Some("sh"), path: &path, arguments: &[], is_sourced: false };
                        shell.run_text(run, &script, None)?;
                    }
                    shell.is_elsewhere = was_elsewhere;
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

/// Inside a container, a host of one word is another container.
fn is_neighbour(destination: &Destination) -> bool {
    let is_plain = |own: char| own.is_ascii_alphanumeric() || matches!(own, '-' | '_');
    destination.kind == Kind::Host && destination.name.chars().all(is_plain)
}

/// The script of each `RUN`.
fn run_lines(text: &str) -> Vec<String> {
    let kept: Vec<_> = text.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    let whole = kept.join("\n").replace("\\\n", " ");
    let (mut lines, mut scripts) = (whole.lines(), Vec::new());
    while let Some(line) = lines.next() {
        let Some((first, mut rest)) = line.split_once([' ', '\t']) else { continue };
        if !first.eq_ignore_ascii_case("run") {
            continue;
        }
        while rest.trim_start().starts_with("--") {
            rest = rest.trim_start().split_once([' ', '\t']).map_or("", |(_, own)| own);
        }
        let rest = rest.trim_start();
        scripts.push(if let Some(mark) = rest.strip_prefix("<<") {
            let end = mark.split(' ').next().unwrap_or_default().trim_matches(['-', '"', '\'']);
            lines.by_ref().take_while(|own| *own != end).collect::<Vec<_>>().join("\n")
        } else {
            serde_json::from_str::<Vec<String>>(rest)
                .map_or_else(|_| rest.to_owned(), |words| crate::policy::shell::join_quoted(&words))
        });
    }
    scripts
}
