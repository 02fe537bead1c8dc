//! Adding a repository's own policy to a request's configuration.

use std::sync::Arc;

use crate::config::repository::sent;
use crate::engine::repository_files;
use crate::gate::failure::Failure;
use crate::gate::plan::Plan;
use crate::wire::history::InvalidRequest;

/// The files are read anew, so a saved change applies to the next request. Only a new text is compiled.
pub(super) async fn add_policies(plan: &mut Plan) -> Result<(), Failure> {
    let mut files = repository_files(&plan.config, &plan.identity, &plan.caller.place);
    for sent in sent::decode(&plan.headers).map_err(InvalidRequest)? {
        // What is on the disk is newer, and may be trusted.
        if files.iter().all(|own| own.root.start != sent.root.start || !own.is_on_disk()) {
            files.push(sent);
        }
    }
    if files.is_empty() {
        return Ok(());
    }
    let repositories = match plan.config.repository_cache.get(&files) {
        Ok(known) => known,
        Err(key) => {
            let config = Arc::clone(&plan.config);
            let compile = move || config.repository_cache.compile(key, &files, &config.scoping);
            let compiled = Box::pin(plan.gateway.workers.run(&plan.who.principal, compile)).await?;
            compiled
                .all
                .iter()
                .filter_map(|own| own.problem())
                .for_each(|problem| tracing::warn!("{problem}"));
            compiled
        }
    };
    Arc::make_mut(&mut plan.config).add_repositories(repositories);
    Ok(())
}
