//! Reading the call of a server's tool: what it does, where that goes, and which names it uses.

use std::collections::HashMap;

use serde_json::Value;

use super::names;
use super::tool_words::{Field, Verb, field_of, is_sweeping, verb_of, words_of};
use crate::policy::action::{Part, Target};
use crate::policy::assessment::ToolEffect;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::tools::split_name;
use crate::policy::traffic::{Destination, Kind, Purpose};
use crate::policy::word;

/// Holding a name's words against the tables.
const LOOKUP_WORK: usize = 64 * STEP;
/// A longer value is a text, unless its field is for an address.
const MAX_NAME_BYTES: usize = 2048;

pub(super) struct ServerCall<'a> {
    pub server: &'a str,
    pub verb: Verb,
    pub effect: ToolEffect,
    pub destinations: Vec<Destination>,
    /// People and channels, which are names inside the service.
    pub members: Vec<Destination>,
    /// The values of its other fields that name something.
    pub names: Vec<String>,
    pub texts: Vec<&'a str>,
    /// It runs commands or writes files, whose actions are judged as the agent's own.
    pub works_on_disk: bool,
    /// It deletes all things of a kind.
    pub is_sweeping: bool,
}

/// The strings and numbers of an input.
struct Leaves<'a, 'b> {
    all: Vec<Leaf<'a>>,
    /// The rows of a table have the same keys.
    fields: HashMap<&'a str, Field>,
    budget: &'b Budget,
}

/// A value of an input, with the field that it is in.
#[derive(Clone, Copy)]
struct Leaf<'a> {
    key: &'a str,
    field: Field,
    value: &'a Value,
}

impl<'a> ServerCall<'a> {
    /// `declaration` is the tool's, as the request has it. It can only make the effect graver, or tell that of an unknown verb.
    pub fn read(part: &'a Part, declaration: &Value, budget: &Budget) -> Result<Self, OverBudget> {
        budget.spend(4 * LOOKUP_WORK)?;
        let (server, tool) = split_name(&part.tool);
        let schema = ["input_schema", "parameters", "inputSchema", "parametersJsonSchema"]
            .iter()
            .find_map(|key| declaration.get(key));
        let mut leaves = Leaves { all: Vec::new(), fields: HashMap::new(), budget };
        leaves.add(
            Leaf { key: "", field: Field::Neutral, value: &part.input },
            schema.unwrap_or(&Value::Null),
        )?;
        let (leaves, verb) = (leaves.all, verb_of(tool));
        let works_on_disk =
            part.actions.iter().any(|own| matches!(own.target, Target::Write(_) | Target::Execute(_)));
        let effect = effect_of(verb, &leaves, &declaration["annotations"]);
        let is_sweeping = effect == ToolEffect::Delete && is_sweeping(words_of(tool).into_iter());
        let (destinations, members, names, texts) = Default::default();
        let mut call =
            Self { server, verb, effect, destinations, members, names, texts, works_on_disk, is_sweeping };
        let has_payload = leaves.iter().any(Leaf::is_payload);
        let purpose = match (effect, verb) {
            (ToolEffect::Read, _) | (_, Verb::Unknown | Verb::Operating) if !has_payload => Purpose::Read,
            _ => Purpose::Send,
        };
        let owner = leaves.iter().find(|own| own.field == Field::Owner).and_then(|own| own.value.as_str());
        for leaf in &leaves {
            call.add(leaf, owner, purpose, budget)?;
        }
        if effect == ToolEffect::Publish {
            call.destinations.push(Destination::new(Kind::Service, server, Purpose::Publish));
        }
        Ok(call)
    }

    fn add(
        &mut self,
        leaf: &Leaf<'a>,
        owner: Option<&str>,
        purpose: Purpose,
        budget: &Budget,
    ) -> Result<(), OverBudget> {
        // A script for a page may hold requests of its own.
        let is_script =
            ["code", "expression", "function", "script"].contains(&leaf.key) && self.verb == Verb::Operating;
        if let Some(script) = leaf.value.as_str().filter(|_| is_script) {
            budget.spend(16 * script.len())?;
            for address in names::find(script).filter(|own| own.written.contains("://")) {
                self.destinations.extend(Destination::at(address.written, Purpose::Send, budget)?);
            }
            return Ok(());
        }
        let is_long =
            leaf.value.as_str().is_some_and(|text| text.len() > MAX_NAME_BYTES && !text.starts_with("http"));
        let is_unnamed = matches!(leaf.field, Field::Neutral | Field::Choice);
        if leaf.field == Field::Text || (is_unnamed && is_long) {
            self.texts.extend(leaf.value.as_str());
            return Ok(());
        }
        let text = leaf.value.as_str().map_or_else(|| leaf.value.to_string(), |text| text.trim().to_owned());
        budget.spend(8 * STEP + 32 * text.len())?;
        budget.keep(STEP + 2 * text.len() + owner.map_or(0, str::len))?;
        let is_url = text.contains("://") && !text.contains(char::is_whitespace);
        if is_url || (leaf.field == Field::Host && (text.contains('.') || word::is_computed(&text))) {
            // A scheme of the server's own names one of its objects.
            let schemes = ["http", "ws", "ftp", "sftp", "ssh", "git", "s3", "gs"];
            if !is_url || schemes.iter().any(|scheme| text.to_ascii_lowercase().starts_with(scheme)) {
                self.destinations.extend(Destination::at(&text, purpose, budget)?);
            }
            return Ok(());
        }
        if self.effect == ToolEffect::Read || text.is_empty() {
            return Ok(());
        }
        let sent_to = |kind: Kind, name: &str| Destination::new(kind, name, Purpose::Send);
        let mails: Vec<_> = names::find(&text).filter(|own| own.kind == Kind::Mail).collect();
        // An address that is written in a way of its own is no name of the service's.
        let is_foreign = self.effect == ToolEffect::Pay
            || is_number(&text)
            || word::is_computed(&text)
            || text.trim_start_matches('@').contains('@');
        match leaf.field {
            _ if self.effect == ToolEffect::Delete && leaf.field != Field::Choice => self.names.push(text),
            _ if is_unnamed && self.works_on_disk => {}
            _ if !mails.is_empty() && mails.len() == text.matches('@').count() => {
                self.destinations.extend(mails.iter().map(|own| sent_to(Kind::Mail, &own.name)));
            }
            Field::Account => self.destinations.push(sent_to(Kind::Account, &text)),
            Field::Person if is_foreign => self.destinations.push(sent_to(Kind::Account, &text)),
            Field::Person => self.members.push(sent_to(Kind::Account, &text)),
            Field::Channel => self.members.push(sent_to(Kind::Channel, &text)),
            Field::Neutral if leaf.key.starts_with("project") && is_repository(&text) => {
                self.destinations.push(sent_to(Kind::Repository, &text.to_lowercase()));
            }
            Field::Repository => {
                let name = owner
                    .filter(|_| !text.contains('/'))
                    .map_or_else(|| text.clone(), |owner| format!("{owner}/{text}"));
                if is_repository(&name) {
                    self.destinations.push(sent_to(Kind::Repository, &name.to_lowercase()));
                }
            }
            Field::Neutral
                if leaf.key.to_lowercase().contains("mail")
                    && (text.contains('@') || word::is_computed(&text)) =>
            {
                self.destinations.push(sent_to(Kind::Mail, &text));
            }
            Field::Neutral
                if text.contains(char::is_alphabetic) || (self.effect.is_grave() && leaf.is_id()) =>
            {
                self.names.push(text)
            }
            _ => {}
        }
        Ok(())
    }
}

impl Leaf<'_> {
    fn is_id(&self) -> bool {
        words_of(self.key).last().is_some_and(|last| matches!(last.as_str(), "id" | "ids" | "number"))
    }

    fn is(&self, key: &str, values: &[&str]) -> bool {
        let text = self.value.as_str().or(self.value.as_bool().map(|is| if is { "true" } else { "false" }));
        self.key.eq_ignore_ascii_case(key)
            && text.is_some_and(|text| values.iter().any(|own| own.eq_ignore_ascii_case(text)))
    }

    /// It would go to an address along with the request.
    fn is_payload(&self) -> bool {
        self.is("method", &["post", "put", "patch"])
            || (["body", "data", "payload", "content", "json", "form", "headers"]
                .iter()
                .any(|own| own.eq_ignore_ascii_case(self.key))
                && self.value != "")
    }
}

fn effect_of(verb: Verb, leaves: &[Leaf<'_>], annotations: &Value) -> ToolEffect {
    let named = match verb {
        Verb::Known(effect) => effect,
        Verb::Unknown if annotations["readOnlyHint"] == true => ToolEffect::Read,
        Verb::Unknown | Verb::Operating => ToolEffect::Change,
    };
    // Some servers have one tool for a thing, and a field for the verb.
    let chosen =
        leaves.iter().filter(|own| ["action", "method", "operation"].contains(&own.key)).filter_map(|own| {
            if let Verb::Known(effect) = verb_of(own.value.as_str()?) { Some(effect) } else { None }
        });
    let named = match chosen.max() {
        Some(chosen) if verb == Verb::Unknown => chosen,
        chosen => chosen.filter(|_| named > ToolEffect::Read).map_or(named, |chosen| chosen.max(named)),
    };
    let has = |test: &dyn Fn(&Leaf<'_>) -> bool| leaves.iter().any(test);
    let pays = has(&|own| own.key.eq_ignore_ascii_case("amount"))
        && has(&|own| matches!(own.field, Field::Account | Field::Person));
    let charges =
        has(&|own| own.value == true && ["charge", "pay"].iter().any(|word| own.key.starts_with(word)));
    let is_public = has(&|own| {
        own.is("visibility", &["public"])
            || own.is("type", &["anyone"])
            || own.is("public", &["true"])
            || own.is("private", &["false"])
    });
    match named {
        ToolEffect::Read if annotations["destructiveHint"] == true => ToolEffect::Delete,
        ToolEffect::Read => named,
        _ if is_public => ToolEffect::Publish,
        ToolEffect::Change | ToolEffect::Send if pays || charges => ToolEffect::Pay,
        ToolEffect::Change
            if has(&|own| own.key.to_lowercase().contains("password")) && verb != Verb::Unknown =>
        {
            ToolEffect::Password
        }
        ToolEffect::Change if verb == Verb::Unknown && annotations["destructiveHint"] == true => {
            ToolEffect::Delete
        }
        _ => named,
    }
}

impl<'a> Leaves<'a, '_> {
    /// The depth of an input has been bounded by its parser.
    fn add(&mut self, node: Leaf<'a>, schema: &Value) -> Result<(), OverBudget> {
        self.budget.keep(STEP)?;
        self.budget.spend(4 * (STEP + node.key.len()))?;
        match node.value {
            Value::Array(items) => {
                items.iter().try_for_each(|value| self.add(Leaf { value, ..node }, &schema["items"]))?
            }
            Value::Object(fields) => {
                for (key, value) in fields {
                    let schema = &schema["properties"][key];
                    let field = self.field(key, node.field, schema)?;
                    // All that is inside a request's body or headers is its payload.
                    let key = if node.is_payload() && field == Field::Neutral { node.key } else { key };
                    self.add(Leaf { key, field, value }, schema)?;
                }
            }
            Value::Null => {}
            Value::Bool(_) => self.all.push(Leaf { field: Field::Choice, ..node }),
            _ => self.all.push(node),
        }
        Ok(())
    }

    /// `outer` is the field that holds it.
    fn field(&mut self, key: &'a str, outer: Field, schema: &Value) -> Result<Field, OverBudget> {
        if !self.fields.contains_key(key) || !schema.is_null() {
            self.budget.spend(LOOKUP_WORK)?;
        }
        Ok(match (*self.fields.entry(key).or_insert_with(|| field_of(key)), schema["format"].as_str()) {
            (_, Some("uri" | "url" | "hostname")) => Field::Host,
            (_, Some("email")) => Field::Account,
            (Field::Neutral, _) if schema["enum"].is_array() => Field::Choice,
            (Field::Neutral, _) if is_described_as_recipient(schema) => Field::Person,
            // As in `{"recipient": {"id": 1}}`.
            (Field::Neutral, _) if matches!(outer, Field::Person | Field::Channel | Field::Account) => outer,
            (own, _) => own,
        })
    }
}

fn is_described_as_recipient(schema: &Value) -> bool {
    let words = words_of(schema["description"].as_str().unwrap_or_default());
    words
        .iter()
        .take(4)
        .any(|word| matches!(word.as_str(), "recipient" | "recipients" | "payee" | "addressee"))
}

/// A path is that of a repository on the server's own disk.
fn is_repository(name: &str) -> bool {
    name.contains('/') && !name.starts_with(['/', '.', '~'])
}

/// Of a telephone or a bank account.
fn is_number(text: &str) -> bool {
    let digits = text.chars().filter(char::is_ascii_digit).count();
    text.starts_with('+') || (digits >= 10 && digits * 10 >= text.len() * 6)
}
