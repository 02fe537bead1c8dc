//! Reading a hook in toolgate's own format.

use toml::Spanned;

use crate::config::declarations::ListedFile;
use crate::config::schema::policy_file::HookEntry;
use crate::config::source::Invalid;
use crate::hooks::{Confinement, Dialect, Endpoint, Handler, Hook, Matcher, Origin, Schedule};
use crate::sandbox::{Mode, OwnFiles};

/// It runs beside its file.
pub fn read(entry: Spanned<HookEntry>, listed: &ListedFile) -> Result<Hook, Invalid> {
    let ListedFile { source, path, listing, .. } = listed;
    let (span, entry, dialect) = (entry.span(), entry.into_inner(), Dialect::Toolgate);
    if entry.sandbox.is_some() && entry.url.is_some() {
        return Err(source.error_with(span, "only a `command` can be confined", "remove `sandbox`"));
    }
    if entry.workspace.is_some() && entry.sandbox.is_none() {
        return Err(source.error_with(span, "only a confined hook has a `workspace`", "add `sandbox`"));
    }
    let confined = |mode| Confinement {
        writes_folder: mode == Mode::WorkspaceWrite,
        has_network: entry.network,
        workspace: entry.workspace.unwrap_or_default(),
        own: OwnFiles::default(),
    };
    let confinement = entry.sandbox.filter(|mode| *mode != Mode::FullAccess).map(confined);
    let handler = match (entry.command, entry.url) {
        (Some(command), None) if command.get_ref().trim().is_empty() => {
            return Err(source.error(command.span(), "the hook's command is empty"));
        }
        (Some(command), None) => Handler::Script { shell: dialect.shell(), text: command.into_inner() },
        (None, Some(url)) => Endpoint::new(url.get_ref(), &entry.headers, |name| std::env::var(name).ok())
            .map(Handler::Http)
            .map_err(|message| source.error(url.span(), &message))?,
        _ => {
            return Err(source.error_with(
                span,
                "a hook has a `command` or a `url`",
                "give it one of the two",
            ));
        }
    };
    let text = entry.matcher.unwrap_or_else(|| Spanned::new(span.clone(), String::new()));
    let matcher = Matcher::mistaken_for_a_rule(text.get_ref())
        .map_or_else(|| Matcher::new(text.get_ref(), dialect), |mistake| Err(mistake.to_owned()))
        .map_err(|message| source.error(text.span(), &message))?;
    let folder = path.parent().unwrap_or(path).to_owned();
    Ok(Hook {
        layer: 0,
        confinement,
        event: entry.event,
        tool_event: None,
        loop_limit: None,
        dialect,
        matcher,
        only_if: None,
        handler,
        origin: Origin { file: path.to_owned(), folder, follows_agent: false, is_native: false },
        pins: None,
        env: Vec::new(),
        timeout: entry.timeout.map_or(dialect.default_timeout(entry.event), |time| time.0),
        on_error: entry.on_error.or(listing.on_error).unwrap_or_default(),
        schedule: if entry.is_async || entry.event.only_observes() {
            Schedule::Background
        } else {
            Schedule::Parallel
        },
        may_warn: false,
        sees_sub_agents: entry.sub_agents.or(listing.sub_agents).unwrap_or(true),
        source: source.place(span.start),
    })
}
