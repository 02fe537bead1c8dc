//! The project's git remotes and manifests, as they are on the disk of a local agent.

use super::repository::{read_start, repository_roots, shared_git_folder};
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::path::Place;
use crate::policy::provenance::{Note, Remotes};
use crate::policy::sites::TABLE;

const MAX_FILE_BYTES: usize = 64 << 10;

/// `known` has the remotes that the conversation has changed.
pub fn setup_on_disk(place: &Place, known: &[Note]) -> Result<Vec<Note>, OverBudget> {
    let (Some(project), budget) = (&place.root, Budget::full()) else { return Ok(Vec::new()) };
    let top = repository_roots(project, place.home(), &budget)?.into_iter().next();
    let folders = [project].into_iter().chain(top.as_ref().filter(|top| *top != project));
    let paths =
        folders.flat_map(|folder| TABLE.setup_files.0.iter().map(move |name| format!("{folder}/{name}")));
    let texts: Vec<_> = paths.filter_map(|path| read_start(&path, MAX_FILE_BYTES)).collect();
    let mut notes = Vec::from_iter((!texts.is_empty()).then(|| Note::setup(&texts.join("\n"), true)));
    if let Some(shared) = top.map(|top| shared_git_folder(&top, &budget)).transpose()?.flatten() {
        let settings = read_start(&format!("{shared}/config"), MAX_FILE_BYTES).unwrap_or_default();
        // An included file may have more.
        let is_complete = !settings.to_lowercase().contains("[include");
        notes.push(Note::Remotes(Remotes {
            is_complete,
            is_from_disk: true,
            ..Remotes::new(remotes_in(&settings), known)
        }));
    }
    Ok(notes)
}

/// Each name with each of its addresses.
fn remotes_in(settings: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = settings.trim_start_matches('\u{feff}').lines().map(str::trim);
    let with_section = lines.scan(None, |remote, line| {
        if let Some(section) = line.strip_prefix('[') {
            let (kind, rest) = section.split_once('"').unwrap_or_default();
            *remote = rest.split('"').next().filter(|_| kind.trim().eq_ignore_ascii_case("remote"));
        }
        Some((*remote, line))
    });
    with_section.filter_map(|(remote, line)| {
        let (key, value) = line.split_once('=')?;
        let is_address = ["url", "pushurl"].iter().any(|own| key.trim().eq_ignore_ascii_case(own));
        Some((remote.filter(|_| is_address)?, value.split_whitespace().next()?.trim_matches('"')))
    })
}
