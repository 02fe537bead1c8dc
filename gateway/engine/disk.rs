//! Symbolic links and letter case, as the disk of a local agent has them.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use super::globs;
use crate::policy::Layers;
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::{Extent, FilePath, Place, below, normalise};
use crate::policy::pattern::Reading;
use crate::policy::roots::{Roots, Start};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;
/// On macOS these are links. Like a link to the project or to home, they are no way out of an allow.
const SYSTEM_LINKS: [&str; 3] = ["/tmp", "/var", "/etc"];
/// What is in these differs from one process to the next.
const PER_PROCESS: [&str; 3] = ["/proc", "/dev/fd", "/dev/std"];

/// Two system calls, for a path of a few folders.
const LOOK_UP_WORK: usize = 48 * STEP;

/// What has been looked up so far. It is for one call, or for calls that are judged in one go. A call is charged the
/// same whatever the calls before it have looked up.
#[derive(Default)]
pub struct Disk {
    entries: HashMap<String, Known>,
    /// Counts the calls.
    call: u64,
    /// For a folder where patterns start, the paths that they name there which lead elsewhere.
    links_named: HashMap<String, Rc<[Link]>>,
}

struct Known {
    entry: Entry,
    /// `None` until a call's own file needs it.
    ignores_case: Option<bool>,
    /// The last call that paid for it.
    paid_by: u64,
}

#[derive(Clone)]
enum Entry {
    Missing,
    /// With its device and its inode.
    Plain((u64, u64)),
    Link(Rc<str>),
}

struct Link {
    name: String,
    real: String,
}

struct Followed {
    path: String,
    exists: bool,
    ignores_case: bool,
}

impl Disk {
    /// With its links resolved, if it exists. For the few folders of a place, so it is not charged.
    pub(super) fn real_path(&mut self, path: &str) -> Option<String> {
        self.follow(path, 0, None).ok().filter(|followed| followed.exists).map(|followed| followed.path)
    }

    /// With its links resolved as far as it exists.
    pub(super) fn followed_path(&mut self, path: &str, budget: &Budget) -> Result<String, OverBudget> {
        self.call += 1;
        Ok(self.follow(path, 0, Some(budget))?.path)
    }

    /// Adds to each file of `parts` the other names that it has.
    pub(super) fn add_other_names(
        &mut self,
        parts: &mut [Part],
        place: &Place,
        roots: &Roots,
        policy: &Layers,
        budget: &Budget,
    ) -> Result<(), OverBudget> {
        for action in parts.iter_mut().flat_map(|part| &mut part.actions) {
            if let Target::Read(file) = &mut action.target
                && file.is_absolute()
            {
                globs::add_matches(file, policy, budget)?;
            }
        }
        let files = parts.iter_mut().flat_map(|part| &mut part.actions).filter_map(Action::file_mut);
        let mut files = files.filter(|file| file.is_absolute()).peekable();
        if files.peek().is_none() {
            return Ok(());
        }
        self.call += 1;
        let starts = place.root.iter().chain(&place.home).map(String::as_str).chain(SYSTEM_LINKS);
        let usual: Vec<_> = starts.filter_map(|start| self.link(start)).collect();
        let mut named = Vec::new();
        let layers =
            policy.0.iter().flat_map(|(layer, own)| own.named_paths.iter().map(move |named| (layer, named)));
        for (layer, (anchor, paths)) in layers {
            // The links of each idle worktree would cost every call.
            let in_use = roots.at(Start::Known, None).filter(|root| {
                anchor.moves_to(Start::Known, place)
                    && place.root.iter().chain(&place.cwd).any(|folder| below(folder, root).is_some())
            });
            for start in anchor.folders(place, Reading::Any).into_iter().flatten().chain(in_use) {
                let key = format!("{layer}{anchor:?}{start}");
                if !self.links_named.contains_key(&key) {
                    let exists = self.follow(start, 0, None).is_ok_and(|followed| followed.exists);
                    let names = paths
                        .iter()
                        .filter(|_| exists)
                        .map(|path| format!("{}{path}", start.trim_end_matches('/')));
                    let links = names.filter_map(|name| self.link(&name)).collect();
                    self.links_named.insert(key.clone(), links);
                }
                named.extend(self.links_named.get(&key).cloned());
            }
        }
        let has_project =
            place.root.as_ref().is_some_and(|root| self.follow(root, 0, None).is_ok_and(|own| own.exists));
        files.try_for_each(|file| {
            self.add_to_file(file, &usual, &named, budget)?;
            file.exists = file.exists.filter(|_| has_project);
            Ok(())
        })
    }

    fn add_to_file(
        &mut self,
        file: &mut FilePath,
        usual: &[Link],
        named: &[Rc<[Link]>],
        budget: &Budget,
    ) -> Result<(), OverBudget> {
        let (literal, rest) = match file.split_literal() {
            // To delete a link is not to follow it.
            (literal, "") if file.extent == Extent::Deleted => {
                literal.split_at(literal.rfind('/').unwrap_or_default())
            }
            split => split,
        };
        let followed = self.follow(literal, 0, Some(budget))?;
        let links = usual.len() + named.iter().map(|links| links.len()).sum::<usize>();
        budget.spend(8 * (followed.path.len() + rest.len()) + links * STEP / 4)?;
        let real = normalise(&format!("{}/{rest}", followed.path));
        let renamed = |link: &Link| Some(normalise(&format!("{}/{}", link.name, below(&real, &link.real)?)));
        let target = usual.iter().find_map(renamed).unwrap_or_else(|| real.clone());
        let others: Vec<_> = named.iter().flat_map(|links| links.iter()).filter_map(renamed).collect();
        file.exists = (rest.is_empty() || !followed.exists).then_some(followed.exists);
        file.ignore_case |= followed.ignores_case;
        file.target = Some(target).filter(|target| target != file.text() && real != file.text());
        for name in others.into_iter().chain([real]) {
            budget.spend(16 * file.other_names.len())?;
            if file.names().all(|own| own != name) {
                budget.keep(2 * STEP + name.len())?;
                file.other_names.push(name);
            }
        }
        budget.keep(file.target.as_ref().map_or(0, String::len))
    }

    fn link(&mut self, name: &str) -> Option<Link> {
        let real = self.follow(name, 0, None).ok()?.path;
        (real != name).then(|| Link { name: name.to_owned(), real })
    }

    /// Follows links as far as the path exists. A write may create the rest.
    ///
    /// The policy's own paths are followed with no budget, and their letter case is not looked into.
    fn follow(
        &mut self,
        path: &str,
        mut links: usize,
        budget: Option<&Budget>,
    ) -> Result<Followed, OverBudget> {
        let spend = |work| budget.map_or(Ok(()), |budget| budget.spend(work));
        spend(4 * STEP + 16 * path.len())?;
        let mut followed = Followed { path: String::new(), exists: true, ignores_case: false };
        let (mut rest, mut start) = (path.to_owned(), 0);
        while followed.exists && start < rest.len() {
            let name = rest[start..].split('/').next().unwrap_or_default();
            let folder_end = followed.path.len();
            start += name.len() + 1;
            match name {
                "" | "." => continue,
                ".." => followed.path.truncate(followed.path.rfind('/').unwrap_or_default()),
                _ => followed.path.extend(["/", name]),
            }
            let (entry, ignores_case) = self.entry(&followed.path, budget)?;
            match entry {
                Entry::Link(target) if links < MAX_LINKS => {
                    spend(16 * target.len() + rest.len())?;
                    followed.path.truncate(if target.starts_with('/') { 0 } else { folder_end });
                    (rest, start, links) =
                        (format!("{target}/{}", rest.get(start..).unwrap_or_default()), 0, links + 1);
                }
                Entry::Plain(_) => followed.ignores_case |= ignores_case,
                Entry::Missing | Entry::Link(_) => followed.exists = false,
            }
        }
        let rest = rest.get(start..).unwrap_or_default();
        let path = normalise(&format!("/{}/{rest}", followed.path));
        // A script may make the missing folder, and then go up from it to a link.
        if rest.split('/').any(|name| name == "..") && links < MAX_LINKS {
            self.follow(&path, links + 1, budget)
        } else {
            Ok(Followed { path, ..followed })
        }
    }

    /// With whether its folder ignores letter case.
    fn entry(&mut self, path: &str, budget: Option<&Budget>) -> Result<(Entry, bool), OverBudget> {
        let call = self.call;
        if let Some(budget) = budget {
            budget.spend(STEP + path.len())?;
            if self.entries.get(path).is_none_or(|known| known.paid_by != call) {
                budget.spend(LOOK_UP_WORK + STEP / 2 * path.len())?;
                budget.keep(3 * STEP + path.len())?;
            }
        }
        let known = match self.entries.get_mut(path) {
            Some(known) => known,
            None => {
                let entry = look_up(if path.is_empty() { "/" } else { path }).unwrap_or(Entry::Missing);
                self.entries.entry(path.to_owned()).or_insert(Known { entry, ignores_case: None, paid_by: 0 })
            }
        };
        if budget.is_some() {
            known.paid_by = call;
            if let Entry::Plain(identity) = known.entry {
                known.ignores_case.get_or_insert_with(|| has_other_case(path, identity));
            }
        }
        Ok((known.entry.clone(), known.ignores_case.unwrap_or_default()))
    }
}

fn look_up(path: &str) -> Option<Entry> {
    if PER_PROCESS.iter().any(|start| path.starts_with(start)) {
        return None;
    }
    let own = std::fs::symlink_metadata(path).ok()?;
    Some(match own.is_symlink() {
        true => Entry::Link(std::fs::read_link(path).ok()?.to_string_lossy().into()),
        false => Entry::Plain((own.dev(), own.ino())),
    })
}

/// Whether the same file is also found under its name in another letter case.
fn has_other_case(path: &str, identity: (u64, u64)) -> bool {
    let Some((folder, name)) = path.rsplit_once('/') else { return false };
    let other = if name.contains(char::is_uppercase) { name.to_lowercase() } else { name.to_uppercase() };
    other != name
        && std::fs::symlink_metadata(format!("{folder}/{other}"))
            .is_ok_and(|other| (other.dev(), other.ino()) == identity)
}
