//! A service of the user's that keeps one of toolgate's commands running.

use std::collections::BTreeMap;

pub type Variables = BTreeMap<&'static str, String>;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Service {
    Systemd,
    Launchd,
}

impl Service {
    /// Its file, with where to save it and how to start it.
    pub fn instructions(self, name: &str, command: &[String], environment: &Variables) -> String {
        match self {
            Self::Systemd => systemd(name, command, environment),
            Self::Launchd => launchd(name, command, environment),
        }
    }
}

fn systemd(name: &str, command: &[String], environment: &Variables) -> String {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
        )
    };
    let command: Vec<_> = command.iter().map(|word| quoted(word).replace('$', "$$")).collect();
    let variables: Vec<_> = environment
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    format!(
        include_str!("systemd.txt"),
        name = name,
        command = command.join(" "),
        variables = variables.concat()
    )
}

fn launchd(name: &str, command: &[String], environment: &Variables) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let variables: Vec<_> =
        environment.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
    format!(
        include_str!("launchd.txt"),
        name = name,
        command = command.iter().map(|word| string(word)).collect::<String>(),
        variables = variables.concat()
    )
}
