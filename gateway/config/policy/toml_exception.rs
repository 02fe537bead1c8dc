//! Reading one of the `[[exceptions]]`.

use std::path::Path;
use std::sync::Arc;

use toml::Spanned;

use crate::config::declarations::{DeclaredException, FileWarning};
use crate::config::schema::exception::{ExceptionEntry, List};
use crate::config::source::{Invalid, Source};
use crate::policy::Effect;
use crate::policy::exception::{Exception, Lifts, Terms};
use crate::policy::path::{Place, normalise};
use crate::policy::pattern::{Anchor, Pattern};

/// It lifts only an ask until `RuleIds::accept` says otherwise. Relative projects start at `folder`.
pub fn read(
    entry: &ExceptionEntry,
    source: &Arc<Source>,
    folder: &Path,
    warnings: &mut Vec<FileWarning>,
) -> Result<DeclaredException, Invalid> {
    let mut warn = |span, message: String, remedy: String| {
        warnings.push(FileWarning { source: Arc::clone(source), span, message, remedy });
    };
    let texts = |list| Ok(items(list, source)?.iter().map(|text| text.get_ref().trim().to_owned()).collect());
    let mut patterns = Vec::new();
    for text in items(&entry.patterns, source)? {
        let pattern = Pattern::parse(text.get_ref(), &Anchor::Project)
            .map_err(|error| source.error_with(text.span(), &error.to_string(), &error.remedy()))?;
        if let Some(warning) = pattern.lint(Effect::Allow) {
            warn(text.span(), warning.message, warning.remedy);
        }
        patterns.push(pattern);
    }
    let projects = items(&entry.projects, source)?.iter().map(|text| project(text, source, folder));
    let terms = Terms {
        rule: entry.rule.get_ref().trim().to_owned(),
        patterns: texts(&entry.patterns)?,
        commands: texts(&entry.commands)?,
        destinations: texts(&entry.destinations)?,
        projects: projects.collect::<Result<_, _>>()?,
        groups: texts(&entry.groups)?,
        principals: texts(&entry.principals)?,
    };
    if let Some(name) = items(&entry.destinations, source)?.iter().find(|own| own.get_ref().contains("://")) {
        let remedy = r#"leave out the scheme, as in "github.com/acme/app"; `toolgate check` prints the name"#;
        return Err(source.error_with(name.span(), "this is not the name of a destination", remedy));
    }
    let exception = Exception {
        id: terms.id(),
        terms,
        patterns,
        lifts: Lifts::AskOnly,
        repository: None,
        expires: entry.expires.as_ref().map(|end| end.get_ref().0),
        reason: entry.reason.clone().filter(|reason| !reason.trim().is_empty()),
        source: source.place(entry.rule.span().start),
    };
    if let Some(end) = entry.expires.as_ref().filter(|_| exception.has_expired()) {
        warn(
            end.span(),
            "the exception has expired".to_owned(),
            "remove it, or give it a later date".to_owned(),
        );
    }
    Ok(DeclaredException { exception, source: Arc::clone(source), rule_span: entry.rule.span() })
}

/// A list that somebody has emptied must not come to mean "all".
fn items<'a>(list: &'a List, source: &Source) -> Result<&'a [Spanned<String>], Invalid> {
    let Some(list) = list else { return Ok(&[]) };
    if list.get_ref().is_empty() || list.get_ref().iter().any(|item| item.get_ref().trim().is_empty()) {
        let remedy = "name something, or leave the key out to mean all";
        return Err(source.error_with(list.span(), "the list is empty, or has an empty entry", remedy));
    }
    Ok(list.get_ref())
}

/// `~` stays, since it is the home folder of whoever calls.
fn project(text: &Spanned<String>, source: &Source, folder: &Path) -> Result<String, Invalid> {
    let path = text.get_ref().trim();
    if path.contains('*') || path.starts_with('$') {
        let remedy = r#"name a folder, such as "~/code"; all that is below it counts"#;
        return Err(source.error_with(text.span(), "a project has no wildcards or variables", remedy));
    }
    let is_placed = Place::default().file(path).is_absolute();
    Ok(if is_placed { path.to_owned() } else { normalise(&folder.join(path).to_string_lossy()) })
}
