//! The session and the working directory of an agent that takes no headers and states neither.

use std::path::Path;

use super::detect::detect;
use super::settings::Settings;
use crate::agents::Profile;
use crate::agents::launch::{GivenDirectory, Start};
use crate::agents::stated_run::StatedRun;
use crate::event::Id;

/// What goes into each base URL. Empty for an agent that has no need of it.
pub fn about_prefix(profile: &Profile, settings: &Settings) -> String {
    let launch = &profile.launch;
    let takes_headers = launch.header_variable.is_some()
        || launch.endpoints.iter().any(|endpoint| endpoint.headers.is_some());
    let session = (launch.gives_session && !takes_headers).then(|| format!("run-{}", Id::random()));
    let cwd = launch.gives_directory.as_ref().and_then(|given| directory(given, settings));
    if session.is_none() && cwd.is_none() {
        return String::new();
    }
    StatedRun { agent: profile.name.clone(), session, cwd }.as_prefix()
}

/// `None` if the agent may work elsewhere. Denies then match at any depth, which a wrong folder would prevent.
fn directory(given: &GivenDirectory, settings: &Settings) -> Option<String> {
    if !detect(settings, &given.unless).is_empty() {
        return None;
    }
    let current = std::env::current_dir().ok()?;
    let folder = match given.start {
        Start::Current => &current,
        Start::Repository => {
            let root = repository_of(&current)?;
            // An agent that is given a file of another repository works in that one.
            let is_elsewhere = settings.arguments.iter().enumerate().any(|(at, word)| {
                let follows_flag = at > 0 && settings.arguments[at - 1].as_encoded_bytes().starts_with(b"-");
                std::fs::canonicalize(word)
                    .is_ok_and(|path| repository_of(&path).map_or(!follows_flag, |own| own != root))
            });
            Some(root).filter(|_| !is_elsewhere)?
        }
    };
    folder.to_str().map(str::to_owned)
}

fn repository_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}
