//! The policy of the repository that `doctor` is run in.

use anyhow::anyhow;

use super::checks::check_hook;
use super::report::{Finding, Report};
use crate::config::Config;
use crate::config::repository::sent;
use crate::engine::config_here;
use crate::event::shown;

const SUBJECT: &str = "repository";

/// `is_local` says whether the gateway would read the file itself.
pub async fn check_repository(config: &Config, is_local: bool, report: &mut Report) {
    let config = config_here(config);
    let Some(repositories) = &config.repositories else { return };
    if !is_local {
        let fine =
            |_| Finding::Fine("`run` sends its denies and asks, and nothing else of it counts".to_owned());
        return report.add(SUBJECT, sent::encode(repositories).map(fine).map_err(|message| anyhow!(message)));
    }
    for own in &repositories.all {
        let finding = match own.problem() {
            Some(problem) if own.is_broken() => Err(anyhow!(problem)),
            Some(problem) => Ok(Finding::Warning(problem)),
            None => Ok(Finding::Fine(own.summary())),
        };
        report.add(SUBJECT, finding);
        for warning in own.warnings() {
            report.add(SUBJECT, Ok(Finding::Warning(warning.trim_start_matches("warning: ").to_owned())));
        }
        for hook in own.hooks.iter() {
            report.add(&format!("hook `{}`", shown(&hook.handler.to_string())), check_hook(hook).await);
        }
    }
}
