//! Whether the agent of a run has used the gateway at all, and whether the rules have seen what it did.

use anyhow::Result;

use crate::admin::Status;
use crate::agents::Profile;
use crate::audit::Gaps;
use crate::cli::client::{Connector, Destination, LocalGateway, WatchClient};

/// Whether the gateway has had a request from this kind of agent since the run began.
pub async fn has_made_request(
    profile: &Profile,
    connector: &Connector,
    gateway: &Destination,
    local: Option<&LocalGateway>,
) -> Result<bool> {
    // A program without a profile may start any agent.
    let is_its = |agent: &String| *agent == profile.name || profile.launch.programs.is_empty();
    if let Some(local) = local {
        let count = |status: &Status| {
            let requests = status.counts.requests.iter();
            requests.filter(|(agent, _)| is_its(agent)).map(|(_, count)| count).sum::<u64>()
        };
        // The counts of a gateway that died are gone.
        return Ok(local.restarts > 0 || count(&local.remote.status().await?) != count(&local.status));
    }
    let after = connector.destination().await?.and_then(|now| now.about.last_requests);
    let Some((before, after)) = gateway.about.last_requests.as_ref().zip(after) else {
        anyhow::bail!("the gateway cannot read its log");
    };
    Ok(after.iter().any(|(agent, time)| is_its(agent) && before.get(agent).is_none_or(|old| old < time)))
}

/// `earlier` is what the gateway had before the agent started. If the gateway is gone, that has been said.
pub async fn warn_of_gaps(profile: &Profile, watch: &WatchClient, earlier: Result<Gaps>) {
    let Ok(earlier) = earlier else { return };
    let Ok(mut gaps) = watch.gaps(Some(&earlier.now)).await.map(|all| all.after(&earlier)) else { return };
    // The rest is of the principal's other agents. A program without a profile may start any.
    if !profile.launch.programs.is_empty() {
        gaps.clients.clear();
        gaps.tools.retain(|tool| tool.agent == profile.name);
    }
    gaps.warnings().iter().for_each(|warning| eprintln!("toolgate: warning: {warning}"));
}
