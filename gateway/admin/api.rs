//! The admin API. docs/admin-api.yaml describes it.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{FromRequestParts, Path};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::header::{CONTENT_TYPE, ETAG};
use http::request::Parts;
use serde_json::{Value, json};

use super::audit_log;
use super::error::ApiError;
use super::exceptions::{self, SuggestionQuery};
use super::keys::{IssuedKey, NewKey, Revocation};
use super::messages::{Me, SessionKey, SignInLink, Status, StopResponse};
use super::people_api;
use super::policy::{ActivePolicy, CheckRequest, active_policy, check_call};
use super::query::{NonEmptyQuery, Paging, Quoting, parse_id};
use super::replicas;
use super::service::{AdminService, version_of};
use super::state::Admin;
use crate::approvals::exceptions::{Edit, ListedException};
use crate::approvals::{Answer, Question};
use crate::audit::report::{Report, ReportScope};
use crate::audit::{Filter, Gaps, Record, Zone};
use crate::config::Role;
use crate::event::Kind;
use crate::gate::Counts;
use crate::inventory::{self, Tool, Version};
use crate::replay::{Suggestion, Trial};
use crate::store::{
    Change, Credential, Events, Grant, IdQuery, Lines, Session, SessionQuery, Tally, Trails, new_secret,
};

const DESCRIPTION: &str = include_str!("../../docs/admin-api.yaml");
const MAX_PAGE: usize = 1000;

type Reply<T> = Result<Json<T>, ApiError>;

pub(super) fn routes() -> Router<Arc<Admin>> {
    Router::new()
        .route("/status", get(status))
        .route("/questions", get(questions))
        .route("/questions/{id}/answer", post(answer))
        .route("/questions/{id}/ending", get(ending))
        .route("/events", get(events))
        .route("/events/{id}", get(events_of))
        .route("/ids", get(ids))
        .route("/sessions", get(sessions))
        .route("/sessions/stop", post(|service, target| set_stopped(service, target, true)))
        .route("/sessions/resume", post(|service, target| set_stopped(service, target, false)))
        .route("/grants", get(grants))
        .route("/grants/{id}/revoke", post(revoke))
        .route("/exceptions", get(list_exceptions))
        .route("/exceptions/{id}/confirm", post(|service, id| edit_exception(service, id, Edit::Confirm)))
        .route("/exceptions/{id}/remove", post(|service, id| edit_exception(service, id, Edit::Remove)))
        .route("/exception-suggestions", get(suggestions))
        .route("/tools", get(tools))
        .route("/tool-versions", get(tool_versions))
        .route("/tallies", get(tallies))
        .route("/gaps", get(gaps))
        .route("/report", get(report))
        .route("/spending", get(super::spending::as_json))
        .route("/spending.csv", get(super::spending::as_csv))
        .route("/policy", get(policy))
        .route("/check", get(check))
        .route("/replicas", get(async |service: AdminService| replicas::list(&service).await.map(Json)))
        .route("/keys", get(keys))
        .route("/keys", post(new_key))
        .route("/keys/revoke", post(revoke_keys))
        .route("/principals", get(people_api::list))
        .route("/principals/disable", post(people_api::disable))
        .route("/principals/enable", post(people_api::enable))
        .route("/principals/erase", post(people_api::erase))
        .route("/audit-columns", get(check_columns))
        .route("/audit-checkpoint", post(audit_log::checkpoint))
        .route("/audit-export", get(audit_log::export))
        .route("/audit-feed", get(audit_log::feed))
        .route("/audit-keys", get(signers))
        .route("/login", post(super::provider_sign_in::login))
        .route("/me", get(me))
        .route("/sign-in-links", post(new_link))
        .route("/sign-out", post(sign_out))
        .route("/openapi.yaml", get(description))
}

async fn description(_: AdminService) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/yaml")], DESCRIPTION)
}

async fn status(service: AdminService) -> Json<Status> {
    let (admin, config) = (&service.admin, service.admin.live.last());
    Json(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        listen: admin.listen,
        config: config.location.path.clone(),
        config_error: service.config_error(),
        mode: config.mode,
        counts: if service.viewer.role == Role::Member { Counts::default() } else { admin.gate.counts() },
    })
}

async fn questions(
    service: AdminService,
    NonEmptyQuery(paging): NonEmptyQuery<Paging>,
    mut request: Parts,
) -> Result<impl IntoResponse, ApiError> {
    let mut questions =
        service.questions_unless(paging.unless.trim_start_matches("W/").trim_matches('"')).await?;
    // During the wait, the viewer may have lost their key or their role.
    if !paging.unless.is_empty() {
        questions = AdminService::from_request_parts(&mut request, &service.admin).await?.questions().await?;
    }
    Ok(([(ETAG, format!("\"{}\"", version_of(&questions)))], Json(questions)))
}

async fn answer(
    service: AdminService,
    id: Path<String>,
    body: Result<Json<Answer>, JsonRejection>,
) -> Reply<Question> {
    let Ok(Json(answer @ (Answer::Allow { .. } | Answer::Deny { .. } | Answer::Halt { .. }))) = body else {
        return Err(ApiError::bad(r#"send {"answer":"allow"}, or "deny" or "halt", as application/json"#));
    };
    service.answer(parse_id(id)?, &answer).await.map(Json)
}

async fn ending(service: AdminService, id: Path<String>) -> Reply<Value> {
    Ok(Json(json!({"ending": crate::approvals::ending(&service, parse_id(id)?).await?})))
}

async fn events(
    service: AdminService,
    NonEmptyQuery(paging): NonEmptyQuery<Paging>,
    NonEmptyQuery(filter): NonEmptyQuery<Filter>,
) -> Reply<Value> {
    let (filter, limit) = (
        filter.with_times(&Zone::UTC).map_err(ApiError::bad)?,
        paging.limit.unwrap_or(100).clamp(1, MAX_PAGE),
    );
    let found = service.search(&filter, paging.cursor(), limit, paging.checkpoints).await?;
    let reached = found.reached.map(|(position, _)| position);
    Ok(Json(json!({"events": listed(found.lines), "reached": reached, "has_more": found.has_more})))
}

async fn events_of(
    service: AdminService,
    id: Path<String>,
    NonEmptyQuery(Quoting { passages }): NonEmptyQuery<Quoting>,
) -> Reply<Vec<Value>> {
    let lines = service.events_of(parse_id(id)?).await?;
    let mut trails = if passages { service.admin.store.trails(&lines).await? } else { Trails::new() };
    let mut events = listed(lines);
    for event in events.iter_mut().filter(|_| passages) {
        let record = Record::new(event["line"].as_str().unwrap_or_default());
        if let Some(trail) = trails.remove(&*record.text("id")) {
            event["trail"] = json!(trail);
        }
    }
    Ok(Json(events))
}

/// A line stays a string, since its hash is of its bytes.
fn listed(lines: Lines) -> Vec<Value> {
    lines.into_iter().map(|(position, line)| json!({"position": position, "line": line})).collect()
}

async fn ids(service: AdminService, NonEmptyQuery(query): NonEmptyQuery<IdQuery>) -> Reply<BTreeSet<String>> {
    Ok(Json(service.ids(query).await?.into_iter().collect()))
}

async fn sessions(
    service: AdminService,
    NonEmptyQuery(query): NonEmptyQuery<SessionQuery>,
) -> Reply<Vec<Session>> {
    service.sessions(query).await.map(Json)
}

async fn set_stopped(
    service: AdminService,
    target: Result<Json<SessionKey>, JsonRejection>,
    stops: bool,
) -> Reply<StopResponse> {
    service.set_stopped(target?.0, stops).await?;
    Ok(Json(StopResponse { mode: service.admin.live.last().mode }))
}

async fn grants(
    service: AdminService,
    NonEmptyQuery(query): NonEmptyQuery<SessionQuery>,
) -> Reply<Vec<Grant>> {
    service.grants(query.principal, query.session).await.map(Json)
}

async fn revoke(service: AdminService, id: Path<String>) -> Reply<Grant> {
    service.revoke(parse_id(id)?).await.map(Json)
}

async fn list_exceptions(service: AdminService) -> Reply<Vec<ListedException>> {
    exceptions::list(&service).await.map(Json)
}

async fn edit_exception(service: AdminService, id: Path<String>, edit: Edit) -> Reply<ListedException> {
    exceptions::edit(&service, &id, edit).await.map(Json)
}

async fn suggestions(
    service: AdminService,
    NonEmptyQuery(query): NonEmptyQuery<SuggestionQuery>,
) -> Reply<Vec<Suggestion>> {
    exceptions::suggestions(&service, query).await.map(Json)
}

async fn tools(
    service: AdminService,
    NonEmptyQuery(filter): NonEmptyQuery<inventory::Filter>,
) -> Reply<Vec<Tool>> {
    service.tools(filter).await.map(Json)
}

async fn tool_versions(
    service: AdminService,
    NonEmptyQuery(filter): NonEmptyQuery<inventory::Filter>,
) -> Reply<Vec<Version>> {
    service.tool_versions(filter).await.map(Json)
}

async fn tallies(service: AdminService, NonEmptyQuery(filter): NonEmptyQuery<Filter>) -> Reply<Vec<Tally>> {
    service
        .tallies(&Zone::UTC.parse(filter.since.as_deref().unwrap_or("24h")).map_err(ApiError::bad)?)
        .await
        .map(Json)
}

async fn gaps(service: AdminService) -> Reply<Gaps> {
    service.gaps().await.map(Json)
}

async fn report(service: AdminService, NonEmptyQuery(filter): NonEmptyQuery<Filter>) -> Reply<Report> {
    let Filter { since, until, principal, .. } = filter.with_times(&Zone::UTC).map_err(ApiError::bad)?;
    let since = since.map_or_else(|| Zone::UTC.parse("24h"), Ok).map_err(ApiError::bad)?;
    service.report(ReportScope { since, until, principal }).await.map(Json)
}

async fn policy(service: AdminService) -> Reply<ActivePolicy> {
    active_policy(&service).await.map(Json)
}

async fn check(service: AdminService, NonEmptyQuery(request): NonEmptyQuery<CheckRequest>) -> Reply<Trial> {
    check_call(&service, &request).await.map(Json)
}

async fn keys(service: AdminService) -> Reply<Vec<Credential>> {
    service.viewer.require(Role::Auditor)?;
    Ok(Json(service.admin.store.credentials().keys().await?))
}

async fn new_key(service: AdminService, key: Result<Json<NewKey>, JsonRejection>) -> Reply<IssuedKey> {
    service.viewer.require(Role::Admin)?;
    let Json(key) = key?;
    if let Some(objection) = key.objection(&service.admin.store).await? {
        return Err(ApiError::bad(objection));
    }
    let (issued, changes) = key.issue(|kind| service.event(kind)).map_err(ApiError::bad)?;
    service.admin.store.commit(changes).await?;
    Ok(Json(issued))
}

async fn revoke_keys(
    service: AdminService,
    which: Result<Json<Revocation>, JsonRejection>,
) -> Reply<Vec<Credential>> {
    service.viewer.require(Role::Admin)?;
    let (keys, changes) = which?
        .apply(service.admin.store.credentials().keys().await?, |kind| service.event(kind))
        .map_err(ApiError::not_found)?;
    service.admin.store.commit(changes).await?;
    Ok(Json(keys))
}

async fn check_columns(
    service: AdminService,
    NonEmptyQuery(paging): NonEmptyQuery<Paging>,
) -> Reply<crate::store::CheckedColumns> {
    service.viewer.require(Role::Auditor)?;
    Ok(Json(service.admin.store.integrity().check_columns(paging.after.unwrap_or_default()).await?))
}

async fn signers(service: AdminService) -> Reply<Vec<String>> {
    service.viewer.require(Role::Auditor)?;
    Ok(Json(service.admin.store.integrity().signers().await?.iter().map(hex::encode).collect()))
}

async fn me(AdminService { viewer, .. }: AdminService) -> Json<Me> {
    Json(Me { principal: viewer.identity.principal, groups: viewer.identity.groups, role: viewer.role })
}

async fn new_link(service: AdminService) -> Reply<SignInLink> {
    // Either would outlive what it came from.
    if service.viewer.browser().is_some() || service.viewer.via == "proxy" {
        return Err(ApiError::forbidden("a browser cannot sign another in; use `toolgate console`"));
    }
    let (secret, link) = (new_secret(), service.viewer.new_link());
    let expires = link.expires.clone();
    service.admin.store.commit(vec![Change::issue(link, &secret)]).await?;
    Ok(Json(SignInLink {
        url: format!("{}/sign-in/{secret}", service.admin.gate.console(&service.admin.live.last())),
        expires,
    }))
}

async fn sign_out(service: AdminService) -> Reply<Value> {
    let changes = service
        .viewer
        .sign_in()
        .into_iter()
        .flat_map(|id| [Change::Withdraw(id), service.event(Kind::SignOut).into()]);
    service.admin.store.commit(changes.collect()).await?;
    Ok(Json(json!({})))
}
