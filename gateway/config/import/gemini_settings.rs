//! The lists of tools and servers in Gemini CLI's `settings.json`.

use super::agent_file::{AgentFile, field};
use super::gemini_tools::{self, Wanted};
use super::precedence::{self, Allows, Entry};
use crate::config::declarations::Declarations;
use crate::config::source::Invalid;
use crate::json::Json;
use crate::policy::Effect;
use crate::policy::pattern::Test;

struct Loader<'a> {
    file: &'a AgentFile<'a>,
    declared: &'a mut Declarations,
}

pub fn add(declared: &mut Declarations, file: &AgentFile<'_>) -> Result<(), Invalid> {
    let mut loader = Loader { file, declared };
    for name in ["policyPaths", "adminPolicyPaths"].into_iter().filter(|name| file.section(name).has_items())
    {
        let message = format!("the files in `{name}` are not loaded");
        loader.warn(file.section(name), &message, "list each of them under `policies`");
    }
    loader.add_tools()?;
    loader.add_limits_of_servers()
}

impl<'a> Loader<'a> {
    /// In the order of Gemini CLI's priorities, from the lowest.
    fn add_tools(&mut self) -> Result<(), Invalid> {
        let (file, mut entries) = (self.file, Vec::new());
        for server in self.setting("mcp", "allowed", "allowMCPServers")? {
            entries.push(self.of_server(&server.text(), "*", Effect::Allow, server)?);
        }
        for (name, _) in file.section("mcpServers").entries().filter(|(_, own)| own.get("trust").is_true()) {
            entries.push(self.of_server(&name.text(), "*", Effect::Allow, name)?);
        }
        let core = field(file.section("tools"), "core").or(file.section("coreTools"));
        if core.exists() {
            entries.push(self.rest("*", "tools.core", core)?);
        }
        let allowed = self.setting("tools", "allowed", "allowedTools")?;
        let is_command = |own: &&Json<'_>| {
            own.text().split_once('(').is_some_and(|(name, _)| gemini_tools::is_shell(name))
        };
        if let Some(first) = allowed.iter().find(is_command).filter(|_| !core.exists()) {
            let message =
                "this allows the command, and does not deny all others, as newer versions of Gemini CLI do";
            self.warn(*first, message, r#"for that, set default = "deny" in a policy file"#);
        }
        let lists = [
            (self.setting("tools", "core", "coreTools")?, Effect::Allow),
            (allowed, Effect::Allow),
            (self.setting("tools", "confirmationRequired", "")?, Effect::Ask),
            (self.setting("tools", "exclude", "excludeTools")?, Effect::Deny),
        ];
        for (list, effect) in lists {
            for json in list {
                entries.extend(self.of_tool(json, effect)?);
            }
        }
        for server in self.setting("mcp", "excluded", "excludeMCPServers")? {
            entries.push(self.of_server(&server.text(), "*", Effect::Deny, server)?);
        }
        precedence::add(self.declared, file.source, entries, Allows::Approve)
    }

    /// What these leave out is never offered to the model, whatever the other lists allow.
    fn add_limits_of_servers(&mut self) -> Result<(), Invalid> {
        let (file, mut entries) = (self.file, Vec::new());
        let servers = self.setting("mcp", "allowed", "allowMCPServers")?;
        entries.extend(servers.first().map(|first| self.rest("mcp_*", "mcp.allowed", *first)).transpose()?);
        for server in servers {
            entries.push(self.of_server(&server.text(), "*", Effect::Allow, server)?);
        }
        precedence::add(self.declared, file.source, entries, Allows::OnlyOverride)?;
        for (name, server) in file.section("mcpServers").entries() {
            let (name, included, mut entries) = (name.text(), field(server, "includeTools"), Vec::new());
            if included.exists() {
                entries.push(self.rest(
                    &format!("mcp__{name}__*"),
                    &format!("{name}.includeTools"),
                    included,
                )?);
            }
            for (list, effect) in [(included, Effect::Allow), (field(server, "excludeTools"), Effect::Deny)] {
                for tool in self.texts(list)? {
                    let text = tool.text();
                    entries.push(self.of_server(
                        &name,
                        text.split('(').next().unwrap_or_default(),
                        effect,
                        tool,
                    )?);
                }
            }
            precedence::add(self.declared, file.source, entries, Allows::OnlyOverride)?;
        }
        Ok(())
    }

    /// From `tool` or `run_shell_command(prefix)`.
    fn of_tool(&mut self, json: Json<'_>, effect: Effect) -> Result<Option<Entry>, Invalid> {
        let text = json.text();
        let split = text.trim().strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (tool, prefix) = split.map_or((text.trim(), ""), |(tool, prefix)| (tool.trim(), prefix.trim()));
        if let Some((message, remedy)) = gemini_tools::lint(tool) {
            self.warn(json, &message, &remedy);
        }
        let mut wanted = Wanted::whole(tool, effect, self.file.span(json));
        match prefix {
            _ if effect == Effect::Allow && gemini_tools::has_false_wildcard(tool) => {
                self.warn(json, "the rule is left out: Gemini CLI has no such wildcard", "list the tools");
                return Ok(None);
            }
            "" => {}
            _ if gemini_tools::is_shell(tool) => {
                wanted.detail = Some((prefix, Test::Prefix(prefix.to_owned())))
            }
            _ => {
                let remedy = "in Gemini CLI, only `run_shell_command` takes anything in parentheses";
                self.warn(json, "the rule is left out", remedy);
                return Ok(None);
            }
        }
        let mut entry = wanted.entry(self.file.source)?;
        // Gemini CLI has no wildcard here, but a deny gets what its writer meant by one.
        if prefix.ends_with(" *") || prefix.ends_with(":*") {
            entry.widen(&format!("Bash({prefix})"));
        }
        Ok(Some(entry))
    }

    fn of_server(&self, server: &str, tool: &str, effect: Effect, json: Json<'_>) -> Result<Entry, Invalid> {
        let name = format!("mcp__{}__{}", server.trim().replace(' ', "_"), tool.trim());
        Wanted::whole(&name, effect, self.file.span(json)).entry(self.file.source)
    }

    /// The deny for those of `tools` that a setting does not list.
    fn rest(&self, tools: &str, setting: &str, json: Json<'_>) -> Result<Entry, Invalid> {
        let entry = Wanted::whole(tools, Effect::Deny, self.file.span(json)).entry(self.file.source)?;
        let reason = Some(format!("it is not among those that `{setting}` lists"));
        Ok(Entry { id: setting.to_owned(), reason, is_implied: true, ..entry })
    }

    /// Earlier versions, and extensions, have the list at the top under `flat_name`.
    fn setting(&self, section: &str, name: &str, flat_name: &str) -> Result<Vec<Json<'a>>, Invalid> {
        let lists = [field(self.file.section(section), name), self.file.section(flat_name)];
        Ok([self.texts(lists[0])?, self.texts(lists[1])?].concat())
    }

    fn texts<'j>(&self, json: Json<'j>) -> Result<Vec<Json<'j>>, Invalid> {
        let items = self.file.list(json)?;
        match items.iter().find(|item| !item.is_string()) {
            Some(item) => Err(self.file.error(*item, "a name in quotes has to stand here", "")),
            None => Ok(items),
        }
    }

    fn warn(&mut self, json: Json<'_>, message: &str, remedy: &str) {
        self.declared.warn(self.file.source, self.file.span(json), message, remedy);
    }
}
