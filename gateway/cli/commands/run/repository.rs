//! What `toolgate run` makes of the policy of the repository that it starts in.

use anyhow::{Result, anyhow, ensure};

use crate::cli::client::Destination;
use crate::cli::output::print_repository_problems;
use crate::config::Config;
use crate::config::repository::sent;

/// The denies and asks for a gateway that does not read the files itself. The person is told what does not count.
pub fn rules_to_send(config: &Config, gateway: &Destination, is_local: bool) -> Result<Option<String>> {
    let Some(repositories) = config.repositories.as_ref().filter(|_| !is_local) else {
        print_repository_problems(config);
        return Ok(None);
    };
    let rules = sent::encode(repositories).map_err(|message| anyhow!(message))?;
    ensure!(
        rules.is_none() || gateway.about.takes_repository_rules,
        "the gateway at {} would leave out the denies and asks of this repository's .toolgate.toml; upgrade it",
        gateway.url
    );
    if repositories.all.iter().any(|own| own.loosens) {
        eprintln!(
            "toolgate: note: with this gateway, only the denies and asks of the repository's .toolgate.toml count"
        );
    }
    Ok(rules)
}

/// A program without a profile may never say where it works, so it is told for it if there is a policy to find.
pub fn with_policy_roots(mut roots: Vec<String>, config: &Config) -> Vec<String> {
    for own in config.repositories() {
        roots.extend((!roots.contains(&own.root.start)).then(|| own.root.start.clone()));
    }
    roots
}
