//! What one person can see and do. The API and the pages both go through here.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::FromRequestParts;
use http::request::Parts;

use super::authenticate::authenticate;
use super::error::ApiError;
use super::messages::SessionKey;
use super::reads::{RequestedRead, Subject};
use super::state::Admin;
use super::viewer::Viewer;
use crate::approvals::{self, Answer, Answerer, Question};
use crate::audit::report::{Report, ReportScope, report};
use crate::audit::{Filter, Gaps, Reader, Record, log_read_once};
use crate::config::Role;
use crate::event::{Access, Event, Id, Kind, Read, Stamp};
use crate::inventory::{self, Tool, Version};
use crate::policy::hashing::digest;
use crate::store::{
    Change, Cursor, Events, Grant, IdKind, IdQuery, Lines, Lookup, Session, SessionQuery, Stop, StoreError,
    Tally, Trails,
};

/// Shorter than proxies and clients wait.
const LONGEST_POLL: Duration = Duration::from_secs(25);
/// One search reads no more than this, and says where to go on.
const MAX_SEARCHED_EVENTS: usize = 20_000;
const MAX_SEARCHED_BYTES: usize = 32 << 20;

pub(super) struct AdminService {
    pub admin: Arc<Admin>,
    pub viewer: Viewer,
    pub access: Option<Arc<Access>>,
}

pub(super) struct SearchResult {
    pub lines: Lines,
    /// The position of the last event that was looked at, and its time.
    pub reached: Option<(u64, String)>,
    pub has_more: bool,
}

impl FromRequestParts<Arc<Admin>> for AdminService {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, admin: &Arc<Admin>) -> Result<Self, ApiError> {
        let (viewer, access) =
            (authenticate(admin, request).await?, admin.live.last().auth.access_of(request));
        let access = access.map(|access| access.proved_by(viewer.credential_name()));
        let service = Self { admin: Arc::clone(admin), viewer, access };
        service.admit().await?;
        if let Some(read) = service.access.as_ref().and_then(|_| RequestedRead::of(request)) {
            service.log_read(read).await?;
        }
        Ok(service)
    }
}

/// Tells one list of questions from another.
pub fn version_of(questions: &[Question]) -> String {
    digest(questions.iter().map(|question| question.id.to_string()).collect::<String>())[..16].to_owned()
}

impl AdminService {
    /// Refuses a viewer whose name is disabled, and notes the use of any other.
    pub async fn admit(&self) -> Result<(), ApiError> {
        let (gate, identity) = (&self.admin.gate, &self.viewer.identity);
        self.admin.refuse_disabled(&identity.principal).await?;
        gate.note(Vec::from_iter(gate.uses.of_caller(identity, self.access.as_deref()))).await;
        Ok(())
    }

    /// A store that takes no writes can still be read, so a failure to write is only counted and reported.
    async fn log_read(
        &self,
        RequestedRead { what, subject, selection }: RequestedRead,
    ) -> Result<(), ApiError> {
        let mut changes = Vec::new();
        for of_principal in self.owners(subject).await? {
            if of_principal.as_ref() != Some(&self.viewer.identity.principal) {
                let event = self.event(Kind::Read(Read { what: what.clone(), of_principal }));
                changes.extend(log_read_once(&self.admin.store, event, &selection).await?);
            }
        }
        self.admin.gate.note(changes).await;
        Ok(())
    }

    /// Whose data the viewer is about to see. `None` stands for everybody.
    async fn owners(&self, subject: Subject) -> Result<BTreeSet<Option<String>>, ApiError> {
        let mut named = match subject {
            Subject::Questions => {
                return Ok(self.questions().await?.into_iter().map(|own| Some(own.principal)).collect());
            }
            Subject::Event(id) => {
                let lines = self.events_of(id).await?;
                return Ok(lines
                    .iter()
                    .map(|(_, line)| Some(Record::new(line).text("principal").into()))
                    .collect());
            }
            Subject::Principals(names) => names,
            Subject::Session(id) => self.admin.store.people().owners_of_session(&id).await?,
            Subject::Everyone => BTreeSet::new(),
        };
        if named.is_empty() {
            return Ok(BTreeSet::from([self.viewer.scope().map(str::to_owned)]));
        }
        named.retain(|name| self.sees(name));
        Ok(named.into_iter().map(Some).collect())
    }

    pub async fn questions(&self) -> Result<Vec<Question>, ApiError> {
        let mut questions = approvals::waiting(&self.admin.store).await?;
        questions.retain(|question| self.sees(&question.principal) || self.may_answer(question));
        Ok(questions)
    }

    pub fn may_answer(&self, question: &Question) -> bool {
        let Viewer { identity, role, .. } = &self.viewer;
        match question.approvers.as_slice() {
            _ if question.excludes_asker && question.principal == identity.principal => false,
            _ if *role == Role::Admin => true,
            [] => question.principal == identity.principal,
            approvers => approvers.iter().all(|groups| identity.is_in(groups)),
        }
    }

    fn sees(&self, principal: &str) -> bool {
        self.viewer.scope().is_none_or(|own| own == principal)
    }

    /// The principal to look for. `Err` if the viewer would see nothing of the one that is `wanted`.
    fn principal_filter(&self, wanted: Option<String>) -> Result<Option<String>, ()> {
        match wanted {
            Some(principal) if !self.sees(&principal) => Err(()),
            wanted => Ok(wanted.or(self.viewer.scope().map(str::to_owned))),
        }
    }

    /// Waits for a while if the questions are still those of the version `known`.
    pub async fn questions_unless(&self, known: &str) -> Result<Vec<Question>, ApiError> {
        let deadline = tokio::time::Instant::now() + LONGEST_POLL;
        loop {
            let (news, questions) = (self.admin.store.changed(), self.questions().await?);
            if version_of(&questions) != known || tokio::time::timeout_at(deadline, news).await.is_err() {
                return Ok(questions);
            }
        }
    }

    pub async fn answer(&self, id: Id, answer: &Answer) -> Result<Question, ApiError> {
        let by = Answerer {
            answered_by: self.viewer.identity.principal.clone(),
            via: self.viewer.via,
            is_proven: true,
            slack_user: self.viewer.slack_user.clone(),
        };
        let question = self.questions().await?.into_iter().find(|question| question.id == id);
        if let Some(question) = question.as_ref().filter(|question| !self.may_answer(question)) {
            return Err(ApiError::forbidden(format!("only {} can answer that", question.answerers())));
        }
        if let Some(question) = question.as_ref().filter(|own| own.always.is_none())
            && let Answer::Allow { always: true, .. } = answer
        {
            return Err(ApiError::bad(question.why_not_always()));
        }
        if let Some(question) = question
            && question.settle(&self.admin.store, &self.stamp(), answer, Some(&by)).await?.is_none()
        {
            return Ok(question);
        }
        let ending =
            approvals::ending(self, id).await?.unwrap_or_else(|| "It was never asked here.".to_owned());
        Err(ApiError::not_found(format!("no question {id} is waiting. {ending}")))
    }

    pub async fn search(
        &self,
        filter: &Filter,
        from: Cursor,
        limit: usize,
        with_checkpoints: bool,
    ) -> Result<SearchResult, ApiError> {
        let mut reader = Reader::new(self, from, filter.lookup());
        let (mut found, mut bytes) = (SearchResult { lines: Vec::new(), reached: None, has_more: true }, 0);
        for _ in 0..MAX_SEARCHED_EVENTS {
            let Some((position, line)) = reader.next().await? else {
                return Ok(SearchResult { has_more: false, ..found });
            };
            if found.lines.len() == limit || bytes > MAX_SEARCHED_BYTES {
                break;
            }
            let record = Record::new(&line);
            (found.reached, bytes) = (Some((position, record.text("time").into_owned())), bytes + line.len());
            if filter.matches(record)
                && (with_checkpoints || filter.kind.is_some() || !record.is("checkpoint"))
            {
                found.lines.push((position, line));
            }
        }
        Ok(found)
    }

    pub async fn sessions(&self, query: SessionQuery) -> Result<Vec<Session>, ApiError> {
        let Ok(principal) = self.principal_filter(query.principal) else { return Ok(Vec::new()) };
        Ok(self.admin.store.totals().sessions(SessionQuery { principal, ..query }).await?)
    }

    /// With no principal, the id has to be that of one session only.
    pub async fn session(&self, id: String, principal: Option<String>) -> Result<Session, ApiError> {
        let query = SessionQuery { session: Some(id), principal, ..SessionQuery::default() };
        only_one(self.sessions(query).await?)
    }

    /// Stops a session, or resumes it. The log need not have it yet, as during its first request.
    pub async fn set_stopped(
        &self,
        SessionKey { session, principal }: SessionKey,
        stops: bool,
    ) -> Result<(), ApiError> {
        let (mut all, open) = (self.admin.store.decisions().stops().await?, self.admin.gate.open_sessions());
        let open = open.into_iter().filter(|(_, id)| *id == session).map(|(principal, _)| principal);
        all.retain(|stop| stop.session == session);
        let query = SessionQuery { session: Some(session.clone()), ..SessionQuery::default() };
        let logged = self.sessions(query).await?.into_iter().map(|own| own.principal);
        let owners = logged.chain(open).chain(all.iter().map(|stop| stop.principal.clone()));
        let owners = owners
            .filter(|owner| self.sees(owner) && principal.as_ref().is_none_or(|wanted| wanted == owner));
        let principal = only_one(Vec::from_iter(owners.collect::<BTreeSet<_>>()))?;
        self.viewer.require_owner_or_admin(&principal)?;
        if let Some(stop) = all.iter().find(|stop| stop.principal == principal) {
            let theirs = |_| {
                ApiError::forbidden(format!("{} has stopped that session, so it takes an admin", stop.by))
            };
            self.viewer.require_owner_or_admin(&stop.by).map_err(theirs)?;
        }
        let event = self.event(if stops { Kind::SessionStop } else { Kind::SessionResume });
        let event = event.of_principal(&principal).in_session(&session);
        let stop = Stop { session, principal, by: self.viewer.identity.principal.clone() };
        let change = if stops { Change::Stop(stop.clone()) } else { Change::Resume(stop.clone()) };
        self.admin.store.commit(vec![change, event.into()]).await?;
        let is_stopped =
            |own: &Question| stops && own.principal == stop.principal && own.session == stop.session;
        approvals::cancel_unattended(&self.admin.store, &self.admin.live.last().stamp, is_stopped).await?;
        Ok(self.admin.gate.read_stops().await?)
    }

    pub async fn grants(
        &self,
        principal: Option<String>,
        session: Option<String>,
    ) -> Result<Vec<Grant>, ApiError> {
        let Ok(principal) = self.principal_filter(principal) else { return Ok(Vec::new()) };
        Ok(self.admin.store.decisions().grants(principal, session).await?)
    }

    pub async fn revoke(&self, id: Id) -> Result<Grant, ApiError> {
        let grant = self.grants(None, None).await?.into_iter().find(|grant| grant.id == id);
        let grant =
            grant.ok_or_else(|| ApiError::not_found("there is no such grant; it may have been revoked"))?;
        self.viewer.require_owner_or_admin(&grant.principal)?;
        let stamp = &self.stamp();
        let changes =
            approvals::revocations(stamp, std::slice::from_ref(&grant), &self.viewer.identity.principal);
        self.admin.store.commit(changes).await?;
        Ok(grant)
    }

    pub async fn tools(&self, filter: inventory::Filter) -> Result<Vec<Tool>, ApiError> {
        let Ok(principal) = self.principal_filter(filter.principal) else { return Ok(Vec::new()) };
        let filter = inventory::Filter { principal, ..filter };
        Ok(inventory::tools(&self.admin.store, Some(&self.admin.live.last()), &filter).await?)
    }

    pub async fn tool_versions(&self, filter: inventory::Filter) -> Result<Vec<Version>, ApiError> {
        let Ok(principal) = self.principal_filter(filter.principal) else { return Ok(Vec::new()) };
        let filter = inventory::Filter { principal, ..filter };
        Ok(inventory::versions(&self.admin.store, Some(&self.admin.live.last()), &filter).await?)
    }

    /// Why the files as they are now are not in force. The message quotes them, so it is not for members.
    pub fn config_error(&self) -> Option<String> {
        let problem = self.admin.live.problem()?;
        Some(if self.viewer.role == Role::Member {
            "an admin can see why".to_owned()
        } else {
            problem.to_string()
        })
    }

    pub async fn tallies(&self, since: &str) -> Result<Vec<Tally>, ApiError> {
        Ok(self.admin.store.totals().tallies(self.viewer.scope().map(str::to_owned), since).await?)
    }

    pub async fn gaps(&self) -> Result<Gaps, ApiError> {
        let (config, principal) = (self.admin.live.last(), self.viewer.scope().map(str::to_owned));
        Ok(Gaps::read(&self.admin.store, &config.profiles, principal, None).await?)
    }

    pub async fn report(
        &self,
        ReportScope { since, until, principal }: ReportScope,
    ) -> Result<Report, ApiError> {
        let Ok(principal) = self.principal_filter(principal) else {
            return Ok(Report { since, until, ..Report::default() });
        };
        Ok(report(&self.admin.store, ReportScope { since, until, principal }).await?)
    }

    /// The event for something that the viewer does.
    pub fn event(&self, kind: Kind) -> Event {
        let (principal, via) = (&self.viewer.identity.principal, self.viewer.via);
        self.stamp().event(kind).done_by(principal, Some(via))
    }

    fn stamp(&self) -> Stamp {
        self.admin.live.last().stamp.clone().with_access(self.access.clone())
    }
}

fn only_one<T>(sessions: Vec<T>) -> Result<T, ApiError> {
    match <[T; 1]>::try_from(sessions) {
        Ok([session]) => Ok(session),
        Err(none) if none.is_empty() => Err(ApiError::not_found(
            "there is no such session; `toolgate sessions list` shows those that there are",
        )),
        Err(_) => {
            Err(ApiError::bad("several principals have a session with that id; name one with --principal"))
        }
    }
}

#[async_trait]
impl Events for AdminService {
    async fn events(&self, from: Cursor, lookup: Lookup) -> Result<Lines, StoreError> {
        let Ok(principal) = self.principal_filter(lookup.principal) else { return Ok(Lines::new()) };
        self.admin.store.events(from, Lookup { principal, ..lookup }).await
    }

    async fn events_of(&self, id: Id) -> Result<Lines, StoreError> {
        let mut lines = self.admin.store.events_of(id).await?;
        // An approver sees what they were asked about, and how that ended.
        let is_theirs = |question: &Record<'_>| {
            let approvers: Vec<Vec<String>> =
                serde_json::from_str(question.0.get("approvers").raw()).unwrap_or_default();
            !approvers.is_empty() && approvers.iter().all(|groups| self.viewer.identity.is_in(groups))
        };
        let asked: Vec<_> = lines
            .iter()
            .map(|(_, line)| Record::new(line))
            .filter(is_theirs)
            .map(|own| own.text("question").into_owned())
            .collect();
        lines.retain(|(_, line)| {
            self.sees(&Record::new(line).text("principal"))
                || asked.iter().any(|id| *id == Record::new(line).text("question"))
        });
        Ok(lines)
    }

    async fn trails_of(&self, id: Id) -> Result<Trails, StoreError> {
        self.admin.store.trails(&self.events_of(id).await?).await
    }

    async fn ids(&self, query: IdQuery) -> Result<Vec<String>, StoreError> {
        let Ok(principal) = self.principal_filter(query.principal.clone()) else { return Ok(Vec::new()) };
        let store = &self.admin.store;
        let mut ids = store.ids(IdQuery { principal: principal.clone(), ..query.clone() }).await?;
        match query.of {
            // The log need not have a session that is stopped, or in its first request.
            IdKind::Session => {
                let stopped =
                    store.decisions().stops().await?.into_iter().map(|own| (own.principal, own.session));
                let is_wanted = |(owner, id): &(String, String)| {
                    principal.as_ref().is_none_or(|own| own == owner) && id.starts_with(query.start.as_str())
                };
                ids.extend(
                    stopped.chain(self.admin.gate.open_sessions()).filter(is_wanted).map(|(_, id)| id),
                );
            }
            // An approver also sees the questions that were put to them.
            IdKind::Event | IdKind::Question if principal != query.principal => {
                let questions = store.ids(IdQuery { of: IdKind::Question, ..query }).await?;
                for id in questions.iter().filter_map(|id| id.parse::<Id>().ok()) {
                    ids.extend((!self.events_of(id).await?.is_empty()).then(|| id.into()));
                }
            }
            _ => {}
        }
        Ok(ids)
    }
}
