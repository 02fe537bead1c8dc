//! Where a command of Windows sends things, as far as its Unix equivalent does not tell.

use super::binding::Bound;
use super::value::Datum;
use crate::policy::action::{Action, Target};
use crate::policy::address;
use crate::policy::budget::STEP;
use crate::policy::path::below;
use crate::policy::programs::name_of;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES};
use crate::policy::traffic::{Destination, Kind, Purpose, Traffic};
use crate::policy::windows::table::TABLE;
use crate::policy::word::is_computed;

impl Interpreter<'_> {
    /// For the command that is being followed. The actions from `start` on are those of its equivalent.
    pub(super) fn note_parameters(&mut self, bound: &Bound, start: usize) -> Limited {
        let entry = bound.known.entry;
        let texts =
            |names: &str| names.split_whitespace().flat_map(|name| bound.texts(name)).collect::<Vec<_>>();
        self.keep(2 * bound.size())?;
        let is_constant = |item: &Datum| match item {
            Datum::Table(fields) => {
                fields.iter().all(|(name, value)| !is_computed(name) && !is_computed(&value.text()))
            }
            other => !is_computed(&other.text()),
        };
        let has_data = entry.bodies.split_whitespace().any(|name| bound.is_given(name))
            || entry.headers.split_whitespace().any(|name| !bound.items(name).all(is_constant));
        let port = texts("Other").into_iter().find_map(|own| own.parse().ok());
        let servers = texts(&entry.sends_to).into_iter().map(|server| address::with_port(server, port));
        for address in servers.chain(texts(if has_data { "Uri" } else { "" })) {
            self.note_address(&address, Purpose::Send)?;
        }
        for url in texts(&entry.mounts).iter().filter_map(|folder| share_url(folder)) {
            self.note_address(&url, Purpose::Send)?;
        }
        // A bare name is that of a repository which the user has registered.
        for address in
            texts(&entry.installs_from).iter().filter(|own| own.contains("://") || is_computed(own))
        {
            self.note_address(address, Purpose::Install)?;
        }
        for address in texts(&entry.mails_to).iter().flat_map(|text| text.split([',', ';', ' ', '<', '>'])) {
            if let Some(position) =
                self.own_action()?.filter(|_| address.contains('@') || is_computed(address))
            {
                self.add_destination_once(
                    position,
                    Destination::new(Kind::Mail, address.to_lowercase(), Purpose::Send),
                )?;
            }
        }
        let paths = TABLE.paths.iter().map(String::as_str).chain(["LiteralPath", "Uri"]);
        for spelt in paths.flat_map(|name| bound.texts(name)) {
            self.note_share(&spelt, start)?;
        }
        Ok(())
    }

    pub(super) fn note_address(&mut self, address: &str, purpose: Purpose) -> Limited {
        // A port alone, or this machine as `.`.
        if address.len() < 2 && !is_computed(address) || address.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(());
        }
        self.own_action()?.map_or(Ok(()), |position| self.add_destinations(position, address, purpose))
    }

    /// If the name is on another machine, the actions from `start` on tell what happens to it.
    pub(super) fn note_share(&mut self, spelt: &str, start: usize) -> Limited {
        let Some(url) = share_url(spelt).filter(|_| start < self.actions.len()) else { return Ok(()) };
        let path = self.resolved(spelt)?.unwrap_or_default();
        self.spend((STEP + path.len()) * (self.actions.len() - start))?;
        let written = |action: &Action| match &action.target {
            Target::Write(file) => Some(file.text().to_owned()),
            _ => None,
        };
        let saves: Vec<_> = self.actions[start..].iter().filter_map(written).collect();
        self.keep(saves.iter().map(|own| STRING_BYTES + own.len()).sum())?;
        if saves.iter().any(|own| below(own, &path).is_some()) {
            return self.add_destinations(start, &url, Purpose::Send);
        }
        self.add_destinations(start, &url, Purpose::Read)?;
        let traffic = self.actions[start].traffic.get_or_insert_default();
        traffic.returns_content = true;
        traffic.saves.extend(saves);
        Ok(())
    }

    /// The action at `position` runs the file, whose name is as bash would have it.
    pub(super) fn note_script(&mut self, position: usize, file: &str) -> Limited {
        let paths = self.paths_of(file)?;
        self.keep(size_of::<Traffic>())?;
        if let Some(action) = self.actions.get_mut(position).filter(|_| file.contains('.')) {
            action.traffic.get_or_insert_default().runs.extend(paths);
        }
        Ok(())
    }

    /// For a program, whose action is at `position`. What it does with a share is not known.
    pub(super) fn note_shares_among(&mut self, words: &[String], position: usize) -> Limited {
        let runs_file = words.iter().take(1).any(|name| {
            ["msiexec", "rundll32", "regsvr32", "mshta", "wscript", "cscript", "powershell", "pwsh"]
                .contains(&name_of(name).as_str())
        });
        for (at, word) in words.iter().enumerate() {
            if let Some(url) = share_url(word).filter(|_| position < self.actions.len()) {
                let purpose = if at == 0 || runs_file { Purpose::Install } else { Purpose::Send };
                self.add_destinations(position, &url, purpose)?;
            }
        }
        Ok(())
    }
}

/// For `\\host\share`, and for `\\host@SSL\share` of WebDAV.
fn share_url(spelt: &str) -> Option<String> {
    let spelt = spelt.rsplit("::").next()?;
    let is_slash = |letter: char| letter == '\\' || letter == '/';
    let rest = spelt.strip_prefix(is_slash)?.strip_prefix(is_slash)?;
    let is_long = rest.get(..6).is_some_and(|start| start.eq_ignore_ascii_case(r"?\UNC\"));
    let rest = if is_long { &rest[6..] } else { rest };
    let (server, path) = rest.split_once(is_slash).unwrap_or((rest, ""));
    let host = server.split('@').next()?;
    // `//c` is a switch of Git Bash.
    let is_here = ["", "?", ".", "wsl$"].contains(&host) || (spelt.starts_with('/') && path.is_empty());
    (!is_here).then(|| format!("smb://{host}/{}", path.replace('\\', "/")))
}
