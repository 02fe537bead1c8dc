//! Putting a question in the agent's own screen, by a call to its question tool in the place of the model's calls.

use super::question;
use super::rules::Rules;
use crate::agents::QuestionTool;
use crate::approvals::Question;
use crate::approvals::screen::Screen;
use crate::config::AnswerPlace;
use crate::conversation::notice;
use crate::conversation::questions::call_id;
use crate::engine::{Verdict, plain_name};
use crate::gate::call_summary::with_summary;
use crate::gate::held::{self, HeldRound, OpenQuestion, Posed, Refusal};
use crate::gate::inbound::UpstreamChoice;
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::gate::rounds::Rounds;
use crate::hooks::EventKind;
use crate::json::{Json, JsonBuf};
use crate::policy::Effect;
use crate::policy::hashing::digest;
use crate::store::Change;
use crate::wire::declarations;
use crate::wire::history::Request;
use crate::wire::reply::{OwnCall, Round};

/// Of one round. Past that, its questions are answered from outside.
const MAX_REPLIES: usize = 64;

pub(super) struct Poser<'a, 'r, 'h> {
    pub rules: &'a Rules<'r>,
    pub rounds: &'a Rounds<'h>,
    pub round: &'a Round,
    pub upstream: &'a UpstreamChoice,
}

impl Poser<'_, '_, '_> {
    /// Gives `outcome` a question about the first of its asks that the agent's screen can take, if there is one.
    pub async fn pose(&self, outcome: &mut Outcome) {
        let plan = self.rules.plan;
        let Some(tool) = self.tool(outcome) else { return };
        let asks = outcome.verdicts.iter().enumerate().filter(|(_, verdict)| verdict.effect == Effect::Ask);
        let asks: Vec<_> = asks.map(|(at, verdict)| (at, takes_answer(plan, verdict))).collect();
        if asks.iter().all(|(_, takes_answer)| !takes_answer) {
            return;
        }
        let questions = question::questions(self.rules, outcome, plan.config.approval_timeout).await;
        for ((at, _), question) in
            asks.into_iter().zip(questions).filter(|((_, takes_answer), _)| *takes_answer)
        {
            let question = Question { is_in_agent: true, ..question };
            if let Some(mut posed) = self.posed(tool, outcome, &question, at) {
                posed.changes.extend(question.open(&plan.stamp));
                outcome.posed = Some(Posed { new: Some(question.id), ..posed }.into());
                return;
            }
        }
    }

    /// For a question that the agent has closed by itself. Returns whether it is shown once more.
    pub fn pose_again(&self, outcome: &mut Outcome, open: &OpenQuestion) -> bool {
        let posed = self.tool(outcome).and_then(|tool| self.posed(tool, outcome, &open.question, open.call));
        outcome.posed = posed.map(Box::new);
        outcome.posed.is_some()
    }

    fn tool(&self, outcome: &Outcome) -> Option<&QuestionTool> {
        let (plan, history) = (self.rules.plan, &self.rounds.history);
        let can_wait = self.rounds.takes_notices
            && plan.caller.parent.is_none()
            && !outcome.progress.leaves_screen
            && outcome.progress.replies < MAX_REPLIES
            && outcome.choice.calls.iter().all(|call| plan.api.error_result(call.json.view(), "").is_some());
        // What the provider holds, the gateway cannot take out of a history.
        let request = || Some(history.request()).filter(|request| request.outline.chain.is_none());
        let mut tools =
            plan.caller.profile.questions.iter().filter(|tool| can_wait && tool.is_for(&plan.headers));
        tools.find(|tool| request().is_some_and(|request| tool.undeclared || declares(request, &tool.name)))
    }

    fn posed(&self, tool: &QuestionTool, outcome: &Outcome, question: &Question, at: usize) -> Option<Posed> {
        let (plan, reference) = (self.rules.plan, outcome.reference);
        let (call, verdict) = outcome.calls().nth(at)?;
        let place = match outcome.verdicts.len() {
            1 => String::new(),
            count => format!(" (call {} of {count})", at + 1),
        };
        let title =
            notice::write(reference, &format!("May the agent {}?{place}", question.verb_with(plain_name)));
        let screen = Screen {
            title: title.trim(),
            is_markdown: tool.markdown,
            link: &format!("{}/activity/{}", plan.gateway.console(&plan.config), question.id),
            needs_confirmation: plan.config.auth.is_on(),
            stamp: &plan.current_stamp(),
        };
        let drawn = screen.draw(question)?;
        let own_call = |number: usize, namespace: &str, name: &str, input: serde_json::Value| {
            let (id, input) = (call_id(reference, 2 * outcome.progress.replies + number), input.to_string());
            Some(plan.api.own_call(OwnCall { id: &id, namespace, name, input: Json::parse(&input).ok()? }))
        };
        let mut calls = vec![own_call(1, "", &tool.name, tool.input(&drawn.text, &drawn.options))?];
        if let Some(wait) = &tool.wait {
            calls.push(own_call(2, &wait.namespace, &wait.name, wait.input(question.time_left()))?);
        }
        let open = OpenQuestion {
            question: question.clone(),
            call: at,
            subject: held::subject(plan, call, verdict),
            digest: digest(&drawn.text),
            labels: drawn.options.iter().map(|(label, _)| (*label).to_owned()).collect(),
            is_whole: drawn.is_whole,
        };
        let key = || held::open_question_key(plan, self.rounds.history.request().outline.system);
        Some(Posed {
            held: self.held(outcome, open)?,
            calls,
            line: with_summary(format!("{} waits for your answer", verdict.tool), plan, call, verdict),
            new: None,
            changes: Vec::from_iter(
                tool.forgets_dismissed.then(|| Change::Remember(plan.state(key(), &reference))),
            ),
        })
    }

    fn held(&self, outcome: &Outcome, open: OpenQuestion) -> Option<JsonBuf> {
        let mut progress = outcome.progress.clone();
        progress.replies += 1;
        for (held, (call, verdict)) in progress.calls.iter_mut().zip(outcome.calls()) {
            held.refusal = Refusal::of(verdict);
            // Hooks have had the values of its secrets, which no record may hold.
            held.hook_replies.take_if(|_| self.rules.survey_of(call).is_some_and(|own| own.input.is_some()));
        }
        let held = HeldRound {
            progress,
            open,
            hooks: self.rules.plan.config.hooks.digest(&[EventKind::PreToolUse]),
            reviews: self.round.reviews.clone(),
            upstream: self.upstream.target.name.clone(),
            model: self.upstream.model.clone(),
        };
        Some(Json::parse(&serde_json::to_string(&held).ok()?).ok()?.owned())
    }
}

/// Whether an answer on the agents' port may settle the ask. A program that the model has started could post one.
pub(super) fn takes_answer(plan: &Plan, verdict: &Verdict) -> bool {
    let is_chosen = match plan.config.answer_place {
        Some(place) => place == AnswerPlace::Agent,
        None => plan.header("x-toolgate-sandbox").is_none(),
    };
    is_chosen && plan.caller.may_ask && verdict.raised.is_left_to_asker()
}

fn declares(request: &Request<'_>, name: &str) -> bool {
    let mut is_found = false;
    for holder in declarations::holders(request) {
        // A list that is too long to be read to its end has shown what it could.
        _ = declarations::walk(holder.json, holder.place, &mut |declaration| {
            is_found |= declaration.name == name && matches!(declaration.namespace, "" | "functions");
            None
        });
    }
    is_found
}
