//! From an event that has been stored to its counts and its log record.

use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::logs::{AnyValue, LogRecord, Logger, Severity};
use opentelemetry::trace::{SpanId, TraceId};
use opentelemetry_sdk::logs::SdkLogger;

use super::metrics::{Metrics, label};
use crate::audit::Record;
use crate::config::Config;
use crate::event::{Decider, HaltCause, Kind, LogEntry, Refusal, Request, parse_timestamp, shortened};
use crate::json::Json;
use crate::wire::usage::Usage;

/// The fields that a log record has. Any other may hold or quote a prompt, an input or a result.
const PUBLIC_FIELDS: [&str; 59] = [
    "id",
    "type",
    "ref",
    "principal",
    "agent",
    "session",
    "parent",
    "sub_agent",
    "policy",
    "mode",
    "api",
    "upstream",
    "provider",
    "model",
    "hidden",
    "side",
    "status",
    "duration_ms",
    "cost_usd",
    "tool",
    "call_id",
    "effect",
    "by",
    "rule",
    "rule_effect",
    "question",
    "answer",
    "answered_by",
    "remember",
    "failed",
    "event",
    "source",
    "decision",
    "ignored",
    "edit",
    "cause",
    "applied",
    "version",
    "pos",
    "writer",
    "seq",
    "key",
    "signature",
    "final",
    "pruned",
    "action",
    "error_type",
    "revoked_by",
    "actor",
    "via",
    "credential",
    "address",
    "what",
    "of_principal",
    "key_id",
    "console",
    "expires",
    "count",
    "priced_as",
];
const MAX_FIELD_CHARS: usize = 256;
/// So that the queue's size in records bounds its size in bytes.
const MAX_BODY_CHARS: usize = 16 << 10;

/// Takes only fields whose values come from the code or the configuration.
pub(super) fn count(metrics: &Metrics, event: &LogEntry, config: &Config) {
    let header = event.header();
    let agent = || label("agent", header.agent.as_deref().unwrap_or_default());
    let model = |names: &[Option<&str>]| {
        let known = names.iter().flatten().find_map(|name| config.prices.name_of(name));
        label("gen_ai.request.model", known.unwrap_or("other"))
    };
    if let Kind::Request(request) = event.kind() {
        metrics.spending.count(request, header.principal.as_deref().unwrap_or_default(), &config.report);
    }
    match event.kind() {
        Kind::Request(request) => count_request(
            metrics,
            request,
            agent(),
            model(&[
                Some(config.model_behind(&request.upstream, &request.model)),
                request.response_model.as_deref(),
            ]),
        ),
        Kind::Verdict(verdict) => {
            // A verdict does not say which upstream it was.
            let name = verdict.model.as_deref();
            let behind = config.upstreams.values().find_map(|own| own.model_names.model_of(name?));
            let labels = [
                agent(),
                model(&[behind, name]),
                label("effect", verdict.effect.to_string()),
                label("rule", verdict.rule.as_deref().unwrap_or_default()),
                KeyValue::new("by", <&str>::from(verdict.by)),
                label("mode", header.mode.as_deref().unwrap_or("enforce")),
            ];
            metrics.verdicts.add(1, &labels);
            metrics.unreadable.add((verdict.unreadable || verdict.by == Decider::Input).into(), &labels[..2]);
        }
        Kind::Hook(hook) => {
            let labels = [agent(), label("event", &hook.event), label("source", &hook.source)];
            metrics.hook_duration.record(hook.duration_ms / 1000.0, &labels);
            metrics.hook_failures.add(hook.error.is_some().into(), &labels);
        }
        Kind::Halt(halt) => {
            let labels =
                [agent(), model(&[Some(&halt.model)]), KeyValue::new("cause", <&str>::from(halt.cause))];
            metrics.halts.add(1, &labels);
            metrics.loops.add((halt.cause == HaltCause::Loop).into(), &labels[..2]);
        }
        Kind::Redaction(redaction) => metrics.redactions.add(redaction.placeholders.len() as u64, &[agent()]),
        Kind::ToolChange(change) => {
            metrics.tool_changes.add(1, &[agent()]);
            metrics.tool_warnings.add((!change.invisible.is_empty()).into(), &[agent()]);
        }
        Kind::ToolWarning(_) => metrics.tool_warnings.add(1, &[agent()]),
        // One with a count sums up refusals that have been counted already.
        Kind::Refusal(Refusal { upstream, status: Some(status), count: None, .. }) => {
            metrics.count_refusal(upstream, &status.to_string())
        }
        Kind::Reload(reload) => metrics.failed_reloads.add((!reload.applied).into(), &[]),
        _ => {}
    }
}

fn count_request(metrics: &Metrics, request: &Request, agent: KeyValue, model: KeyValue) {
    // One list serves every metric: each takes the start of it, with at most one label of its own.
    let mut labels = Vec::with_capacity(6);
    labels.extend([agent, model, label("upstream", &request.upstream)]);
    match request.cost_usd {
        Some(cost) => metrics.cost.add(cost, &labels),
        None if request.error_type.is_none() && request.operation != "count_tokens" => {
            metrics.unpriced.add(1, &labels)
        }
        None => {}
    }
    let tokens = |count: fn(&Usage) -> Option<u32>| request.usage.as_ref().and_then(count).map(u64::from);
    for (kind, count) in
        [("read", tokens(|own| own.cache_read_tokens)), ("write", tokens(|own| own.cache_write_tokens))]
    {
        let Some(count) = count else { continue };
        labels.push(KeyValue::new("kind", kind));
        metrics.cache_tokens.add(count, &labels);
        labels.pop();
    }
    labels.push(KeyValue::new("gen_ai.operation.name", request.operation));
    labels.push(label("gen_ai.provider.name", &request.provider));
    if let Some(time) = request.first_chunk_ms {
        metrics.first_chunk.record(time / 1000.0, &labels);
    }
    for (kind, count) in
        [("input", tokens(|own| own.input_tokens)), ("output", tokens(|own| own.output_tokens))]
    {
        let Some(count) = count else { continue };
        labels.push(KeyValue::new("gen_ai.token.type", kind));
        metrics.tokens.record(count, &labels);
        labels.pop();
    }
    labels.extend(request.error_type.as_ref().map(|kind| label("error.type", kind)));
    metrics.operation_duration.record(request.duration_ms / 1000.0, &labels);
}

pub(super) fn emit(logger: &SdkLogger, event: Record<'_>, with_inputs: bool) {
    let mut record = logger.create_log_record();
    let is_notable =
        matches!(&*event.outcome(), "deny" | "halt" | "failed") || event.is("halt") || event.is("refusal");
    let severity = if is_notable { Severity::Warn } else { Severity::Info };
    record.set_severity_number(severity);
    record.set_severity_text(severity.name());
    record.set_event_name("toolgate.audit");
    record.set_timestamp(parse_timestamp(&event.text("time")).unwrap_or_else(SystemTime::now));
    if let (Ok(trace), Ok(span)) =
        (TraceId::from_hex(&event.text("trace_id")), SpanId::from_hex(&event.text("span_id")))
    {
        record.set_trace_context(trace, span, None);
    }
    let headline = [event.text("type"), event.outcome(), event.text("rule")].join(" ");
    record.set_body(
        shortened(if with_inputs { event.0.raw() } else { headline.trim_end() }, MAX_BODY_CHARS).into(),
    );
    // The hash of any other event would confirm a guess at its input.
    let is_public = |name: &str| PUBLIC_FIELDS.contains(&name) || (name == "hash" && event.is("checkpoint"));
    let fields =
        event.0.entries().filter(|(name, _)| is_public(&name.text())).chain(event.0.get("usage").entries());
    record.add_attributes(
        fields.filter_map(|(name, value)| Some((format!("toolgate.{}", name.text()), any_value(value)?))),
    );
    logger.emit(record);
}

fn any_value(json: Json<'_>) -> Option<AnyValue> {
    let raw = json.raw();
    let text = json.is_string().then(|| shortened(&json.text(), MAX_FIELD_CHARS).into());
    text.or(raw.parse::<bool>().ok().map(Into::into))
        .or(raw.parse::<i64>().ok().map(Into::into))
        .or(raw.parse::<f64>().ok().map(Into::into))
}
