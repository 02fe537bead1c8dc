//! The checks of `[slack]`. They post nothing, and open no connection that would take a gateway's clicks.

use anyhow::{Result, bail, ensure};

use super::report::{Finding, Report};
use crate::config::{Config, SlackSettings};
use crate::event::shown;
use crate::slack::{Api, Failure};

pub async fn check_slack(config: &Config, report: &mut Report) {
    let (Some(access), Some(settings)) = (&config.fixed.slack, &config.slack) else { return };
    let api = Api::new(access.clone(), config.fixed.extra_roots.clone());
    let (app, bot) = tokio::join!(api.socket_url(), check_bot(&api, &settings.channel));
    let app = app.map(|_| Finding::Fine("the app's token can open a connection".to_owned()));
    report.add("slack clicks", app.map_err(Into::into));
    report.add("slack messages", bot);
    report.add("slack users", Ok(check_users(config, settings)));
}

async fn check_bot(api: &Api, channel: &str) -> Result<Finding> {
    let own = api.call_as_bot("auth.test", &[]).await?;
    let scopes = own.headers.get("x-oauth-scopes").and_then(|scopes| scopes.to_str().ok());
    ensure!(
        scopes.is_none_or(|scopes| scopes.split(',').any(|scope| scope.trim() == "chat:write")),
        "the bot lacks the scope chat:write; add it, and install the app again"
    );
    let bot = shown(own.body["user"].as_str().unwrap_or_default());
    let about = match api.call_as_bot("conversations.info", &[("channel", channel)]).await {
        Err(Failure::Refused { code, .. }) if code == "missing_scope" => {
            let text = format!(
                "without channels:read and groups:read, it is not known whether @{bot} is in {channel}"
            );
            return Ok(Finding::Warning(text));
        }
        Err(Failure::Refused { code, .. }) if code == "channel_not_found" => {
            bail!("@{bot} finds no channel {channel}; check the id, and type `/invite @{bot}` there")
        }
        reply => reply?.body["channel"].take(),
    };
    let name = shown(about["name"].as_str().unwrap_or(channel));
    ensure!(about["is_archived"] != true, "#{name} is archived");
    ensure!(about["is_member"] == true, "@{bot} is not in #{name}; type `/invite @{bot}` there");
    Ok(match about["is_ext_shared"] == true {
        true => Finding::Warning(format!(
            "#{name} is shared with another organisation, which would see the calls"
        )),
        false => Finding::Fine(format!("@{bot} posts to #{name}")),
    })
}

fn check_users(config: &Config, settings: &SlackSettings) -> Finding {
    match settings.users.len() {
        0 => Finding::Warning("nobody can answer; list people under [slack.users]".to_owned()),
        _ if config.auth.is_on() && config.admin_url.is_none() => {
            Finding::Warning("the links to the console work only on this machine; set `admin_url`".to_owned())
        }
        count => Finding::Fine(format!("{count} listed")),
    }
}
