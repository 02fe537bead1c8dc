//! Reading an agent's file, in the format that it has.

use super::agent_file::{AgentFile, without_comments, without_trailing_commas};
use super::paths::is_json;
use super::{codex_rules, gemini_policy, gemini_settings, hooks, opencode, permissions};
use crate::config::declarations::{Declarations, ListedFile, ReadOptions};
use crate::config::source::Invalid;
use crate::hooks::Dialect;

pub fn add(
    declared: &mut Declarations,
    listed: &ListedFile,
    dialect: Dialect,
    options: &ReadOptions,
) -> Result<(), Invalid> {
    let source = &listed.source;
    let count = |declared: &Declarations| declared.rules.len() + declared.hooks.len();
    let before = count(declared);
    let is_json = is_json(&listed.path) || source.text.trim_start().starts_with('{');
    let sought = match dialect {
        Dialect::Codex if listed.path.extension().is_some_and(|own| own == "toml") => {
            let remedy = "list the files in `rules/` and `hooks.json`, beside it";
            return Err(source.error_with(0..1, "toolgate does not read Codex's configuration", remedy));
        }
        Dialect::Codex if !is_json => codex_rules::add(declared, source).map(|()| "`prefix_rule`")?,
        Dialect::GeminiCli if !is_json => gemini_policy::add(declared, source).map(|()| "`[[rule]]`")?,
        _ => add_json(declared, listed, dialect, options)?,
    };
    if count(declared) == before {
        let message = format!("the file has no {sought} that toolgate can use, so it adds nothing");
        declared.warn(source, 0..1, &message, "");
    }
    Ok(())
}

/// Returns what it has looked for.
fn add_json(
    declared: &mut Declarations,
    listed: &ListedFile,
    dialect: Dialect,
    options: &ReadOptions,
) -> Result<&'static str, Invalid> {
    let (source, format) = (&listed.source, &dialect.protocol().file);
    let text = match listed.path.extension().is_some_and(|own| own == "jsonc") || format.has_trailing_commas {
        true => without_trailing_commas(&without_comments(&source.text)),
        false if format.has_comments => without_comments(&source.text),
        false => source.text.clone(),
    };
    let file = AgentFile::parse(listed, &text, dialect, &options.own.data_dir)?;
    let permissions = file.section("permissions");
    if permissions.exists() && dialect != Dialect::ClaudeCode {
        let message = "only Claude Code's permissions are read";
        let remedy = if dialect == Dialect::Opencode {
            "did you mean `permission`?"
        } else {
            "write rules in a policy file"
        };
        declared.warn(source, file.span(permissions), message, remedy);
    }
    let sought = match dialect {
        Dialect::ClaudeCode => permissions::add(declared, &file).map(|()| "`hooks` and no `permissions`")?,
        Dialect::GeminiCli => {
            gemini_settings::add(declared, &file).map(|()| "`hooks` and no list of `tools`")?
        }
        Dialect::Opencode => return opencode::add(declared, &file).map(|()| "`permission`"),
        _ => "`hooks`",
    };
    hooks::add(declared, &file, options.strict_hooks).map(|()| sought)
}
