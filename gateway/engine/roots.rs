//! Working out the roots for one call: from the disk, from what the client states, and from the model's commands.

use super::disk::Disk;
use super::repository::repository_roots;
use crate::agents::{Profile, read_call};
use crate::policy::action::{Action, Part};
use crate::policy::budget::{Budget, MAX_MEMORY, OverBudget, QUICK_WORK, STEP};
use crate::policy::path::{Place, below, normalise};
use crate::policy::roots::Roots;
use crate::wire::reply::Call;

/// Past this, a call and its record get only the worktrees that its files have to do with.
const MAX_IDLE_ROOTS: usize = 64;
/// For reading one earlier call again.
const EARLIER_CALL_WORK: usize = 8 * QUICK_WORK;

/// The calls that may make a worktree which the disk does not show: the others of the same response, and, if the
/// argument is true, those of the history too.
pub type WorktreeCalls<'a> = &'a dyn Fn(bool, &Budget) -> Result<Vec<&'a Call>, OverBudget>;

/// `None` if the project is not on this disk.
pub(super) fn on_disk(
    disk: &mut Disk,
    place: &Place,
    parts: &[Part],
    budget: &Budget,
) -> Result<Option<Roots>, OverBudget> {
    let Some(project) = &place.root else { return Ok(None) };
    let Some(real) = disk.real_path(project) else { return Ok(None) };
    let home = disk.real_path(place.home()).unwrap_or_default();
    let mut found = repository_roots(&real, &home, budget)?;
    // The agent may know them by a link that lies above them.
    let spelt = |top: &String| Some(project.strip_suffix(below(&real, top)?)?.strip_suffix('/')?.to_owned());
    let aliases = found.iter().filter(|_| real != *project).filter_map(spelt);
    let aliases: Vec<_> =
        aliases.filter(|alias| disk.real_path(alias).is_some_and(|top| found.contains(&top))).collect();
    found.extend(aliases.into_iter().chain(place.stated_roots.iter().cloned()));
    if found.len() > MAX_IDLE_ROOTS {
        found = concerned(found, &real, parts, disk, budget)?;
    }
    let mut roots = Roots::default();
    budget.spend(found.len() * found.len() * 16)?;
    found.iter().filter(|root| **root != real).for_each(|root| roots.add_known(root, place));
    // The repository that an agent has moved to is not its project's, so its roots count as guesses do.
    if let Some(cwd) = place.cwd.as_ref().filter(|cwd| *cwd != project) {
        let real_cwd = disk.real_path(cwd);
        let elsewhere = match &real_cwd {
            Some(cwd) => repository_roots(cwd, &home, budget)?,
            None => Roots::unseen(&Place::new(None, Some(cwd), place.local_home.as_deref())).guessed,
        };
        let cwd = real_cwd.as_ref().unwrap_or(cwd);
        let holding =
            elsewhere.iter().filter(|root| below(cwd, root).is_some() && below(&real, root).is_none());
        holding.for_each(|root| roots.add_guess(root, place));
    }
    Ok(Some(roots))
}

/// The roots that hold the project or one of the files, or that lie in one of the files.
fn concerned(
    roots: Vec<String>,
    project: &str,
    parts: &[Part],
    disk: &mut Disk,
    budget: &Budget,
) -> Result<Vec<String>, OverBudget> {
    let mut names = vec![project.to_owned()];
    for file in parts.iter().flat_map(|part| &part.actions).filter_map(Action::file) {
        let (literal, _) = file.split_literal();
        budget.keep(2 * (STEP + literal.len()))?;
        names.extend([normalise(literal), disk.followed_path(literal, budget)?]);
    }
    budget.spend(roots.len() * names.iter().map(|name| 16 + name.len() / 4).sum::<usize>())?;
    let is_concerned =
        |root: &String| names.iter().any(|name| below(name, root).or(below(root, name)).is_some());
    Ok(roots.into_iter().filter(is_concerned).collect())
}

/// A call that cannot be read within its share adds nothing.
pub(super) fn add_worktrees_of(
    calls: &[&Call],
    roots: &mut Roots,
    profile: &Profile,
    place: &Place,
    budget: &Budget,
) -> Result<(), OverBudget> {
    for call in calls {
        let share = Budget::new(EARLIER_CALL_WORK, MAX_MEMORY / 8);
        let reading = read_call(profile, (*call).into(), place, &share);
        budget.spend(EARLIER_CALL_WORK - share.work_left())?;
        reading.iter().try_for_each(|reading| roots.add_worktrees(&reading.parts, place, budget))?;
    }
    Ok(())
}
