//! Working out the mounts of a sandbox.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::denies::{self, MAX_MOUNTS};
use super::git;
use super::mounts::{Access, Mounts, access_at};
use super::paths::{expand_all, names_folder, real};
use super::placeholders::Placeholders;
use super::spec::SandboxSpec;
use super::stand_ins::{StandIn, empty_text};

/// A sandbox has empty ones of its own.
pub const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

static BUILT_IN: LazyLock<BuiltIn> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/sandbox.toml")).expect("the built-in list is valid")
});

#[derive(Deserialize)]
struct BuiltIn {
    hidden: Vec<String>,
    guarded: Vec<String>,
}

pub(super) struct Layout {
    pub mounts: Mounts,
    pub placeholders: Placeholders,
    /// About the rules that are enforced only in part.
    pub warnings: Vec<String>,
}

impl Layout {
    /// Copies go into `scratch`.
    pub fn new(spec: &SandboxSpec, scratch: &Path) -> Result<Self> {
        let mut layout =
            Self { mounts: Mounts::new(), placeholders: Placeholders::default(), warnings: Vec::new() };
        layout.expose(spec)?;
        layout.hide(spec)?;
        let writable: Vec<_> = layout.with(&Access::Writable).collect();
        writable.iter().filter(|_| spec.guards_absent).for_each(|folder| layout.placeholders.share(folder));
        for path in &spec.own.guarded {
            if let Some(link) = layout.replaceable_links(path).first() {
                anyhow::bail!(
                    "{} is a link that the program could replace, and toolgate reads its files through it; put the file itself there",
                    link.display()
                );
            }
        }
        let denied = layout.deny(spec)?;
        // The gateway would fail to read a stand-in for one of its own files.
        let is_own = |path: &Path| spec.own.guarded.iter().any(|own| own == path);
        for path in &spec.guarded {
            layout.guard(path, stand_in_for_settings(path, spec).filter(|_| !is_own(path)), spec);
        }
        for path in writable.iter().flat_map(|folder| git::control_files(folder)) {
            layout.guard(&path, git::takes_stand_in(&path).then_some(StandIn::File), spec);
        }
        for path in spec.own.guarded.iter().chain(&expand_all(&BUILT_IN.guarded, &spec.folder)) {
            layout.guard(path, None, spec);
        }
        let is_watched = |path: &Path| layout.placeholders.is_watched(&real(path));
        for path in denied.into_iter().filter(|path| !is_watched(path)).collect::<Vec<_>>() {
            layout.guard(&path, Some(StandIn::Socket), spec);
        }
        layout.show_empty_settings(spec, scratch)?;
        for (number, file) in spec.copied.iter().filter(|file| file.is_file()).enumerate() {
            let copy = scratch.join(format!("copy-{number}"));
            std::fs::copy(file, &copy)?;
            layout.mounts.insert(real(file), Access::Copy(copy));
        }
        layout.pin_folders();
        ensure!(
            spec.denies.rules.is_empty() || layout.mounts.len() <= MAX_MOUNTS,
            "the policy's denies would take {} mounts, and a sandbox can have {MAX_MOUNTS}; name folders in the rules, \
             or give one `when = \"true\"` to leave it to the gateway",
            layout.mounts.len()
        );
        Ok(layout)
    }

    pub fn with(&self, access: &Access) -> impl Iterator<Item = PathBuf> {
        self.mounts.iter().filter(move |(_, own)| *own == access).map(|(path, _)| path.clone())
    }

    pub fn access(&self, path: &Path) -> &Access {
        access_at(&self.mounts, path)
    }

    fn expose(&mut self, spec: &SandboxSpec) -> Result<()> {
        let folder = &spec.folder;
        let temporary: Vec<_> =
            TEMPORARY.iter().filter_map(|folder| Path::new(folder).canonicalize().ok()).collect();
        self.mounts.extend(temporary.iter().map(|folder| (folder.clone(), Access::Private)));
        let needed = [&spec.needed, &spec.readable, &spec.writable, &spec.own.guarded].into_iter().flatten();
        for path in needed.chain([folder]).flat_map(|path| [path.clone(), real(path)]) {
            let top =
                path.ancestors().find(|own| temporary.iter().any(|folder| own.parent() == Some(folder)));
            let view = |top: &Path| if top.is_symlink() { Access::Link(real(top)) } else { Access::ReadOnly };
            self.mounts.extend(top.filter(|top| top.exists()).map(|top| (top.to_owned(), view(top))));
        }
        let workspace =
            [folder.clone()].into_iter().chain(git::shared_repository(folder)).filter(|_| spec.writes_folder);
        self.mounts.extend(workspace.map(|folder| (folder, Access::Writable)));
        for path in &spec.writable {
            // The project may come from anybody, and an earlier run may have changed it.
            let leads_out = path.starts_with(folder)
                && Some(folder) != dirs::home_dir().as_ref()
                && !real(path).starts_with(folder);
            ensure!(
                !leads_out
                    || folder.parent().is_none()
                    || path.components().any(|part| part.as_os_str() == ".."),
                "{} is a link out of the project, so it cannot be made writable; remove it",
                path.display()
            );
            if !path.exists() {
                std::fs::create_dir_all(path).with_context(|| format!("cannot make {}", path.display()))?;
            }
            self.mounts.insert(real(path), Access::Writable);
        }
        let private: Vec<_> = self.with(&Access::Private).collect();
        self.mounts.retain(|path, access| {
            !matches!(access, Access::Link(_)) || private.iter().any(|folder| path.starts_with(folder))
        });
        Ok(())
    }

    fn hide(&mut self, spec: &SandboxSpec) -> Result<()> {
        let readable: Vec<_> = spec.readable.iter().map(|path| real(path)).collect();
        let secrets = expand_all(&BUILT_IN.hidden, &spec.folder).into_iter().chain(spec.hidden.clone());
        let secrets = secrets.filter(|path| !readable.contains(&real(path)) && !spec.writable.contains(path));
        let own = spec.own.hidden.iter().chain([&spec.own.data_dir]).cloned();
        for path in secrets.chain(own).collect::<Vec<_>>() {
            let place = real(&path);
            self.replaceable_links(&path)
                .iter()
                .filter(|_| spec.guards_absent)
                .for_each(|link| self.placeholders.watch(link, false));
            match self.access(&place) {
                Access::Private | Access::Hidden => {}
                Access::Writable if !place.exists() && spec.guards_absent => {
                    self.placeholders.watch(&place, false)
                }
                // A variable may name a device, such as /dev/null.
                _ if place.is_dir() || place.is_file() => drop(self.mounts.insert(place, Access::Hidden)),
                _ => {}
            }
        }
        for path in readable.into_iter().filter(|path| path.exists()) {
            if *self.access(&path) == Access::Hidden && !self.mounts.contains_key(&path) {
                self.mounts.insert(path, Access::ReadOnly);
            }
        }
        let data_dir = real(&spec.own.data_dir);
        self.mounts.retain(|path, _| *path == data_dir || !path.starts_with(&data_dir));
        ensure!(
            matches!(self.access(&spec.folder), Access::ReadOnly | Access::Writable | Access::Private),
            "the sandbox hides {}, so nothing can run there; go to another folder",
            spec.folder.display()
        );
        Ok(())
    }

    fn deny(&mut self, spec: &SandboxSpec) -> Result<Vec<PathBuf>> {
        let (found, closed) = denies::apply(&mut self.mounts, spec)?;
        closed.iter().for_each(|path| self.placeholders.adopt_denied(path));
        for link in found.links.iter().flat_map(|path| self.replaceable_links(path)).collect::<Vec<_>>() {
            self.placeholders.watch(&link, true);
        }
        self.warnings = found.warnings;
        Ok(found.absent)
    }

    /// `stand_in` takes the path's place if it is absent. With none, it can only be watched.
    fn guard(&mut self, path: &Path, stand_in: Option<StandIn>, spec: &SandboxSpec) {
        let place = real(path);
        if spec.guards_absent {
            self.replaceable_links(path).iter().for_each(|link| self.placeholders.watch(link, true));
        }
        // In the home folder, a project's settings are the agent's state.
        if *self.access(&place) != Access::Writable || (place.is_dir() && self.mounts.contains_key(&place)) {
            return;
        }
        if !place.exists() {
            let can_create = place.parent().is_some_and(Path::exists) && !place.is_symlink();
            match if names_folder(path) { Some(StandIn::Folder) } else { stand_in } {
                _ if !spec.guards_absent => return,
                Some(kind) if can_create && self.placeholders.make(&place, kind).is_ok() => {}
                // Another sandbox has just made it.
                _ if place.exists() => {}
                _ => return self.placeholders.watch(&place, true),
            }
        }
        if spec.guards_absent {
            self.placeholders.adopt(&place);
        }
        self.mounts.insert(place, Access::ReadOnly);
    }

    /// An agent would fail on a socket where it looks for settings, so it sees a file that has none.
    fn show_empty_settings(&mut self, spec: &SandboxSpec, scratch: &Path) -> Result<()> {
        for (number, path) in spec.guarded.iter().map(|path| real(path)).enumerate() {
            let is_socket = self.mounts.get(&path) == Some(&Access::ReadOnly)
                && StandIn::at(&path) == Some(StandIn::Socket);
            if let Some(text) = empty_text(&path).filter(|_| is_socket) {
                let file = scratch.join(format!("empty-{number}"));
                std::fs::write(&file, text)?;
                self.mounts.insert(path, Access::StandIn(file));
            }
        }
        Ok(())
    }

    /// The links on the way to a path that the program could point elsewhere. Nothing can be mounted on one.
    fn replaceable_links(&self, path: &Path) -> Vec<PathBuf> {
        let place = |link: &Path| Some(real(link.parent()?).join(link.file_name()?));
        let links = path.ancestors().filter_map(place).filter(|link| link.is_symlink());
        links.filter(|link| *self.access(link) == Access::Writable).collect()
    }

    /// A mount point cannot be renamed, so no folder can be swapped for one with other settings in it.
    fn pin_folders(&mut self) {
        let kept = self.mounts.iter().filter(|(_, access)| **access != Access::Writable);
        let above = kept
            .flat_map(|(path, _)| path.ancestors().skip(1))
            .filter(|folder| *self.access(folder) == Access::Writable);
        let above: Vec<_> = above.map(|folder| (folder.to_owned(), Access::Writable)).collect();
        self.mounts.extend(above);
    }
}

/// For a file of an agent's settings.
fn stand_in_for_settings(path: &Path, spec: &SandboxSpec) -> Option<StandIn> {
    let is_in_state =
        real(path).parent().is_some_and(|parent| spec.writable.iter().any(|own| real(own) == parent));
    empty_text(path).map(|_| if is_in_state { StandIn::File } else { StandIn::Socket })
}
