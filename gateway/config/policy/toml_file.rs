//! Reading a policy file in toolgate's own format.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use regex::Regex;
use toml::Spanned;

use super::packs::SECRETS;
use super::variables::{expand, fill_condition};
use super::{toml_exception, toml_hook, toml_tools};
use crate::config::declarations::{Declarations, Example, ListedFile, ReadOptions, RuleSource};
use crate::config::schema::policy_file::{
    AnswerPlace, Examples, PolicyFile, Remember, RuleEntry, SecretEntry, Sources,
};
use crate::config::source::{Invalid, Source, suggest_or_list};
use crate::policy::condition::{Condition, InvalidCondition, Remedy};
use crate::policy::pattern::{Anchor, Pattern};
use crate::policy::secrets::Shape;
use crate::policy::{Effect, Rule};

pub fn add(declared: &mut Declarations, listed: &ListedFile, options: &ReadOptions) -> Result<(), Invalid> {
    let mut ids = HashSet::new();
    listed.sources().try_for_each(|source| add_source(declared, listed, source, options, &mut ids))
}

fn add_source(
    declared: &mut Declarations,
    listed: &ListedFile,
    source: &Arc<Source>,
    options: &ReadOptions,
    ids: &mut HashSet<String>,
) -> Result<(), Invalid> {
    // The baseline has this pack too.
    if source.name() == SECRETS && std::mem::replace(&mut declared.has_secrets_pack, true) {
        return Ok(());
    }
    let file: PolicyFile = source.parse()?;
    declared.own_files.push(Arc::clone(source));
    declared.default = declared.default.max(file.default.map(Effect::from));
    declared.unreadable = declared.unreadable.max(file.unreadable);
    declared
        .refused_provider_tools
        .extend(file.refuse_provider_tools.iter().map(|kind| kind.trim().to_lowercase()));
    for entry in file.rules {
        if let Some(id) = entry.id.as_ref().filter(|id| !ids.insert(id.get_ref().clone())) {
            return Err(source.error_with(
                id.span(),
                &format!("duplicate rule id `{id}`"),
                "give each rule an id of its own",
            ));
        }
        declared.rules.push(rule(entry, source, options, listed.is_deferred)?);
    }
    let folder = listed.path.parent().unwrap_or(&listed.path);
    for entry in &file.exceptions {
        declared.exceptions.push(toml_exception::read(entry, source, folder, &mut declared.warnings)?);
    }
    for entry in file.hooks {
        let place = entry.get_ref().matcher.as_ref().map(Spanned::span);
        let hook = toml_hook::read(entry, listed)?;
        if let Some((span, (message, remedy))) = place.zip(hook.matcher.lint(hook.dialect)) {
            declared.warn(source, span, &message, &remedy);
        }
        declared.hooks.push(hook);
    }
    declared.loop_exemptions.extend(patterns(&file.loops.exempt, source)?);
    add_sources(declared, &file.sources, source)?;
    toml_tools::add(declared, &file.tools, source)?;
    for SecretEntry { id, expression, issuers } in file.secrets {
        if id.get_ref().is_empty()
            || !id.get_ref().chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        {
            return Err(source.error_with(
                id.span(),
                "a secret's id is part of its placeholder",
                "use letters, digits, `-` and `_`",
            ));
        }
        declared.secret_shapes.push(Shape {
            id: id.into_inner(),
            expression: regex(&expression, source)?.into(),
            issuers: issuers.iter().map(|host| host.to_lowercase()).collect(),
        });
    }
    for exception in file.secret_exceptions {
        declared.secret_exceptions.push(regex(&exception, source)?.into());
    }
    Ok(())
}

fn add_sources(declared: &mut Declarations, given: &Sources, source: &Source) -> Result<(), Invalid> {
    declared.sources.outside.extend(patterns(&given.outside, source)?);
    for host in &given.trusted_hosts {
        let name = host.get_ref().trim().trim_end_matches('/').to_lowercase();
        if name.is_empty() || name.contains([':', ' ', '(', '@']) {
            let remedy =
                r#"leave out the scheme and the port, as in "wiki.corp.example" or "*.corp.example""#;
            return Err(source.error_with(host.span(), "this is not the name of a host", remedy));
        }
        declared.sources.trusted_hosts.push(name.strip_prefix("www.").unwrap_or(&name).to_owned());
    }
    for server in &given.trusted_servers {
        declared.sources.trusted_servers.push(toml_tools::server_name(server, source)?);
    }
    Ok(())
}

pub fn patterns(texts: &[Spanned<String>], source: &Source) -> Result<Vec<Pattern>, Invalid> {
    texts.iter().map(|text| pattern(text.get_ref(), text.span(), source)).collect()
}

fn pattern(text: &str, span: Range<usize>, source: &Source) -> Result<Pattern, Invalid> {
    Pattern::parse(text, &Anchor::Project)
        .map_err(|error| source.error_with(span, &error.to_string(), &error.remedy()))
}

fn regex(text: &Spanned<String>, source: &Source) -> Result<Regex, Invalid> {
    match Regex::new(text.get_ref()) {
        Ok(expression) if expression.is_match("") => {
            Err(source.error(text.span(), "the expression matches every text"))
        }
        Ok(expression) => Ok(expression),
        Err(error) => Err(source.error_with(
            text.span(),
            "this is not a valid regular expression",
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "),
        )),
    }
}

pub fn rule(
    entry: RuleEntry,
    source: &Arc<Source>,
    options: &ReadOptions,
    is_deferred: bool,
) -> Result<(Rule, RuleSource), Invalid> {
    let every_tool = entry.when.as_ref().map(|when| vec![Spanned::new(when.span(), "*".to_owned())]);
    let span = entry.patterns.as_ref().map_or(entry.effect.span(), Spanned::span);
    let texts = entry.patterns.map(Spanned::into_inner).or(every_tool).unwrap_or_default();
    let Some(first) = texts.first() else {
        return Err(source.error_with(
            span,
            "the rule has no pattern",
            r#"add one, as in match = ["Bash(git push *)"]"#,
        ));
    };
    let parse = |texts: &[Spanned<String>]| -> Result<(Vec<Pattern>, Vec<Range<usize>>), Invalid> {
        let each = texts.iter().flat_map(|text| {
            expand(text.get_ref(), options).into_iter().map(|expanded| (expanded, text.span()))
        });
        each.map(|(text, span)| Ok((pattern(&text, span.clone(), source)?, span))).collect()
    };
    let ((patterns, spans), name) = (parse(&texts)?, entry.id.as_ref().unwrap_or(first));
    let rule = Rule {
        id: name.get_ref().clone(),
        source: source.place(name.span().start),
        effect: entry.effect.into_inner(),
        reason: entry.reason.filter(|reason| !reason.trim().is_empty()),
        patterns,
        exceptions: parse(&entry.except)?.0,
        condition: match entry
            .when
            .map(|when| Spanned::new(when.span(), fill_condition(when.into_inner(), options)))
        {
            Some(when) if is_deferred => Some(Condition::deferred(when.get_ref())),
            when => when.map(|when| condition(&when, source, Condition::new)).transpose()?,
        },
        after_outside: entry.after_outside,
        with_secret: entry.with_secret,
        to_gateway: entry.to_gateway,
        remembers_destination: entry.remember == Some(Remember::Destination),
        approvers: entry.approvers,
        excludes_asker: entry.self_approval == Some(false),
        needs_outside_answer: entry.answer == Some(AnswerPlace::Outside),
        repository: None,
        observed: false,
    };
    let Examples { matching, not_match } = entry.examples;
    let examples =
        matching.into_iter().map(|call| (call, true)).chain(not_match.into_iter().map(|call| (call, false)));
    let examples = examples
        .map(|(call, must_match)| Example { span: call.span(), call: call.into_inner(), must_match })
        .collect();
    Ok((rule, RuleSource { source: Arc::clone(source), spans, examples }))
}

pub fn condition(
    when: &Spanned<String>,
    source: &Source,
    compile: fn(&str) -> Result<Condition, InvalidCondition>,
) -> Result<Condition, Invalid> {
    compile(when.get_ref()).map_err(|InvalidCondition { message, remedy, span }| {
        // With escapes in it, the text has no exact place in the file.
        let start = source
            .text
            .get(when.span())
            .and_then(|quoted| quoted.find(when.get_ref()))
            .map(|at| at + when.span().start);
        let span = span.zip(start).map_or(when.span(), |(span, start)| start + span.start..start + span.end);
        match remedy {
            Remedy::Text(remedy) => source.error_with(span, &message, remedy),
            Remedy::OneOf(given, known) => {
                source.error_with(span, &message, &suggest_or_list(&given, &known))
            }
        }
    })
}
