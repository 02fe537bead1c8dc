//! Putting secrets back into a call, and keeping them out of all that is stored or shown of it.

use std::collections::{HashMap, HashSet};

use crate::conversation::secrets::origins;
use crate::conversation::{Continuation, RecordKeys};
use crate::engine::{Concealed, Rewrite, Survey, Verdict, with_texts};
use crate::gate::plan::Plan;
use crate::policy::Effect;
use crate::policy::action::Scope;
use crate::policy::secret_use::{State, Usage};
use crate::policy::secrets::{Origin, may_hand_over_file};
use crate::store::{Store, StoreError};
use crate::templates::template;
use crate::wire::history::Request;
use crate::wire::reply::Call;

/// The calls that the provider holds, whose results the request brings.
pub(super) async fn held_calls(plan: &Plan, store: &Store, body: &[u8]) -> Result<Vec<Call>, StoreError> {
    let chain = plan.read_again(body).ok().and_then(|request| request.outline.chain);
    let keys = chain.and_then(|chain| Continuation::key(&plan.who.principal, &chain));
    let Some(key) = keys else { return Ok(Vec::new()) };
    let record = store.recall(vec![key]).await?.pop();
    let earlier = record.and_then(|record| serde_json::from_str::<Continuation>(&record.value).ok());
    Ok(earlier.map(|earlier| earlier.released(plan.api)).unwrap_or_default())
}

/// It goes over the whole history, which is work for a worker thread.
pub(super) fn find_origins(
    plan: &Plan,
    (body, held): (&[u8], &[Call]),
    wanted: &HashSet<&str>,
) -> HashMap<String, Origin> {
    let known = plan.stamp.known();
    let scanner = plan.config.secrets.scanner(known.as_deref());
    let find = |request: Request<'_>| {
        let results = RecordKeys::of(&plan.who.principal, &plan.caller, &request).results;
        origins(&request, (&results, held), &plan.caller, scanner, wanted)
    };
    plan.read_again(body).map(find).unwrap_or_default()
}

/// Whether a call that is not denied may send or commit a file's text. Few do, so only then are the file's secrets looked up.
pub(super) fn may_send_file(plan: &Plan, verdict: &Verdict) -> bool {
    let sends = verdict.assessed.as_ref().is_some_and(|own| own.actions.iter().any(|own| own.sends()));
    plan.config.secrets.is_on()
        && !plan.stamp.is_clean()
        && verdict.effect < Effect::Deny
        && verdict
            .actions
            .iter()
            .any(|own| own.action == "execute" && (sends || may_hand_over_file(&own.path)))
}

/// For a verdict on the call with its values in it. The agent is to get those, and nobody else.
pub(super) fn finish(plan: &Plan, call: &Call, survey: &Survey, verdict: &mut Verdict) {
    if survey.uses.iter().any(|own| own.state == State::Known && own.usage == Usage::Look)
        && verdict.effect < Effect::Deny
    {
        let note = template!("placeholder-left");
        if !verdict.context.contains(&note)
            && verdict.actions.iter().any(|own| matches!(&*own.action, "execute" | "read"))
        {
            verdict.context.push(note);
        }
    }
    let Some(input) = &survey.input else { return };
    let hide = |text: &mut String| {
        if let Some(hidden) = plan.stamp.mask_values(text) {
            *text = hidden;
        }
    };
    verdict.reason.iter_mut().chain(&mut verdict.ask_reasons).chain(&mut verdict.context).for_each(hide);
    verdict.actions.iter_mut().for_each(|Scope { path, .. }| hide(path));
    for scope in &mut verdict.asked {
        // The digest of a long command would confirm a guess at its secret.
        scope.take_if(|own| own.path.contains("… (sha256 "));
        scope.iter_mut().for_each(|Scope { path, .. }| hide(path));
    }
    for asked in &mut verdict.asked_by_rule {
        asked.take_if(|own| own.scope.path.contains("… (sha256 "));
        asked.iter_mut().for_each(|own| hide(&mut own.scope.path));
    }
    let with_input = |input| plan.api.with_input(call.json.view(), input);
    match &mut verdict.rewrite {
        Some(Rewrite { concealed: Some(_), .. }) => {}
        Some(own) => {
            let input = with_texts(&own.input, |text| plan.stamp.mask_values(text))
                .unwrap_or_else(|| own.input.clone());
            let shown = plan.api.with_input(call.json.view(), &input).unwrap_or_else(|| call.json.clone());
            own.concealed = Some(Concealed { input, call: shown, is_by_hook: true }.into());
        }
        None if verdict.effect >= Effect::Deny => {}
        None => match with_input(input) {
            Some(piece) => {
                let concealed =
                    Concealed { input: call.input.clone(), call: call.json.clone(), is_by_hook: false };
                verdict.rewrite =
                    Some(Rewrite { input: input.clone(), call: piece, concealed: Some(concealed.into()) });
            }
            None => *verdict = Verdict::refused(&call.name, template!("cannot-put-back")),
        },
    }
}
