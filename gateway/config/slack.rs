//! The `[slack]` table, checked: how to reach Slack, and who may answer there.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, Uri};
use toml::Spanned;

use super::callers::is_loopback;
use super::identity::{Identity, LOCAL_PRINCIPAL};
use super::location::Location;
use super::schema::{Auth, PostedQuestions, SlackTable, SlackUser};
use super::source::{Invalid, Source};
use crate::upstream::key::HeldKey;

const API_URL: &str = "https://slack.com/api";

/// What holds from a gateway's start to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlackAccess {
    pub api_url: String,
    pub bot_token: Arc<HeldKey>,
    pub app_token: Arc<HeldKey>,
}

/// What a reload can change.
#[derive(Debug)]
pub struct SlackSettings {
    pub channel: String,
    pub questions: PostedQuestions,
    /// By their Slack member ids.
    pub users: BTreeMap<String, Identity>,
}

impl SlackAccess {
    pub(super) fn new(
        table: &Spanned<SlackTable>,
        location: &Location,
        source: &Source,
    ) -> Result<Self, Invalid> {
        let token = |name: &str, given: [&Option<String>; 3]| {
            let Some(origin) = location.key_source(given) else {
                let message = format!("give one of `{name}_env`, `{name}_file` and `{name}_command`");
                return Err(source.error(table.span(), &message));
            };
            Ok(Arc::new(HeldKey::new(origin, None, HeaderMap::new())))
        };
        let own = table.get_ref();
        if let Some(url) = own.api_url.as_ref().filter(|url| !is_protected(&url.get_ref().0)) {
            let message = "whoever can change this traffic can answer questions";
            return Err(source.error_with(url.span(), message, "use https://"));
        }
        Ok(Self {
            api_url: own.api_url.as_ref().map_or(API_URL, |url| &url.get_ref().0).to_owned(),
            bot_token: token("bot_token", [&own.bot_token_env, &own.bot_token_file, &own.bot_token_command])?,
            app_token: token("app_token", [&own.app_token_env, &own.app_token_file, &own.app_token_command])?,
        })
    }

    /// The tokens, as far as they are known without fetching.
    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        self.bot_token.known().into_iter().chain(self.app_token.known())
    }
}

impl SlackSettings {
    pub(super) fn new(table: &SlackTable, auth: &Auth, source: &Source) -> Result<Self, Invalid> {
        let channel = slack_id(&table.channel, ['C', 'G']).ok_or_else(|| {
            let remedy = "it looks like C0123ABCDEF, and is at the foot of the channel's details in Slack";
            source.error_with(table.channel.span(), "this is not a channel's id", remedy)
        })?;
        let mut users = BTreeMap::new();
        for (written, user) in &table.users {
            let id = slack_id(written, ['U', 'W']).ok_or_else(|| {
                let remedy = "it looks like U0123ABCDEF; use \"Copy member ID\" in the person's profile";
                source.error_with(written.span(), "this is not a Slack member id", remedy)
            })?;
            let identity = identity(user, auth).map_err(|mistake| source.error(written.span(), &mistake))?;
            if users.insert(id, identity).is_some() {
                return Err(source.error(written.span(), "this member is listed twice"));
            }
        }
        Ok(Self { channel, questions: table.questions, users })
    }
}

/// Whether an address has TLS, or does not leave the machine.
pub fn is_protected(url: &str) -> bool {
    url.parse::<Uri>()
        .is_ok_and(|uri| uri.scheme_str() == Some("https") || uri.host().is_some_and(is_loopback))
}

/// Names can be changed and taken over, so only ids count.
fn slack_id(written: &Spanned<String>, initials: [char; 2]) -> Option<String> {
    let id = written.get_ref().trim();
    let rest = id.strip_prefix(initials).filter(|rest| !rest.is_empty())?;
    rest.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()).then(|| id.to_owned())
}

fn identity(user: &SlackUser, auth: &Auth) -> Result<Identity, String> {
    match user.principal.trim() {
        // Without authentication, every question is this principal's.
        LOCAL_PRINCIPAL if !auth.is_on() => Ok(Identity::local()),
        name => Identity::new(name, &user.groups).map_err(|error| error.to_string()),
    }
}
