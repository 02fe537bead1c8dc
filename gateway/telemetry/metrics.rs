//! Every metric. A label's values come from the code, the configuration or a credential, never from a model or a client.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter, UpDownCounter};

use crate::config::Live;

use super::spending::SpendingMetrics;

/// The GenAI conventions' bounds, for seconds and for tokens.
const MODEL_SECONDS: [f64; 14] =
    [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];
const TOKEN_STEPS: i32 = 14;
const OWN_SECONDS: [f64; 13] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 120.0];
const PERSON_SECONDS: [f64; 9] = [1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0];

pub struct Metrics {
    pub(super) operation_duration: Histogram<f64>,
    pub(super) first_chunk: Histogram<f64>,
    pub(super) tokens: Histogram<u64>,
    pub(super) cache_tokens: Counter<u64>,
    pub(super) cost: Counter<f64>,
    pub(super) spending: SpendingMetrics,
    pub(super) unpriced: Counter<u64>,
    pub(super) verdicts: Counter<u64>,
    pub(super) unreadable: Counter<u64>,
    pub(super) hook_duration: Histogram<f64>,
    pub(super) hook_failures: Counter<u64>,
    pub(super) halts: Counter<u64>,
    pub(super) loops: Counter<u64>,
    pub(super) redactions: Counter<u64>,
    pub(super) tool_changes: Counter<u64>,
    pub(super) tool_warnings: Counter<u64>,
    pub(super) refusals: Counter<u64>,
    pub(super) failed_reloads: Counter<u64>,
    pub(super) store_duration: Histogram<f64>,
    pub(super) store_failures: Counter<u64>,
    pub(super) dropped: Counter<u64>,
    pub added_duration: Histogram<f64>,
    pub answer_duration: Histogram<f64>,
    pub waiting_questions: UpDownCounter<i64>,
    pub open_streams: UpDownCounter<i64>,
    pub differing_replicas: Gauge<u64>,
}

/// Counts for as long as it lives.
pub struct Tracked(UpDownCounter<i64>);

impl Metrics {
    pub(super) fn new(meter: &Meter) -> Self {
        let seconds = |name, help, bounds: &[f64]| {
            meter
                .f64_histogram(name)
                .with_description(help)
                .with_unit("s")
                .with_boundaries(bounds.to_vec())
                .build()
        };
        let counter = |name, help| meter.u64_counter(name).with_description(help).build();
        let level = |name, help| meter.i64_up_down_counter(name).with_description(help).build();
        let tokens = meter
            .u64_histogram("gen_ai.client.token.usage")
            .with_description("Tokens of one response")
            .with_unit("{token}");
        let metrics = Self {
            operation_duration: seconds(
                "gen_ai.client.operation.duration",
                "Time of one request to a provider",
                &MODEL_SECONDS,
            ),
            first_chunk: seconds(
                "gen_ai.client.operation.time_to_first_chunk",
                "Time until a stream's first chunk",
                &MODEL_SECONDS,
            ),
            tokens: tokens.with_boundaries((0..TOKEN_STEPS).map(|step| 4_f64.powi(step)).collect()).build(),
            cache_tokens: counter(
                "toolgate.cache.tokens",
                "Input tokens read from a provider's cache, or written to it",
            ),
            cost: meter
                .f64_counter("toolgate.cost.usd")
                .with_description("Estimated cost in US dollars")
                .build(),
            spending: SpendingMetrics::new(meter),
            unpriced: counter("toolgate.unpriced.responses", "Responses whose cost is unknown"),
            verdicts: counter("toolgate.verdicts", "Calls that were judged"),
            unreadable: counter("toolgate.unreadable.calls", "Calls that could not be read"),
            hook_duration: seconds("toolgate.hook.duration", "Time of one run of a hook", &OWN_SECONDS),
            hook_failures: counter("toolgate.hook.failures", "Runs of hooks that failed"),
            halts: counter("toolgate.halts", "Turns that were halted"),
            loops: counter("toolgate.loops", "Turns that were halted for a loop"),
            redactions: counter("toolgate.redactions", "Secrets that were found, once for each session"),
            tool_changes: counter("toolgate.tool.changes", "Changes of a tool's definition that were logged"),
            tool_warnings: counter(
                "toolgate.tool.warnings",
                "Definitions of tools with invisible characters",
            ),
            refusals: counter("toolgate.refusals", "Requests and responses that were refused"),
            failed_reloads: counter("toolgate.reload.failures", "Changes of configuration that did not load"),
            store_duration: seconds(
                "toolgate.store.duration",
                "Time of one operation of the store, with its wait",
                &OWN_SECONDS,
            ),
            store_failures: counter("toolgate.store.failures", "Operations of the store that failed"),
            dropped: counter(
                "toolgate.telemetry.dropped",
                "Spans and log records that did not reach the collector",
            ),
            added_duration: seconds(
                "toolgate.added.duration",
                "Time that a reply spent with neither the provider nor a person",
                &OWN_SECONDS,
            ),
            answer_duration: seconds(
                "toolgate.answer.duration",
                "Time from a question to its end",
                &PERSON_SECONDS,
            ),
            waiting_questions: level("toolgate.questions.waiting", "Questions that wait for a person"),
            open_streams: level("toolgate.streams.open", "Inspected requests that have not ended"),
            differing_replicas: meter
                .u64_gauge("toolgate.replicas.differing")
                .with_description("Other replicas on the store whose version or policy is not this one's")
                .build(),
        };
        // Prometheus sees no increase in a series that starts at 1.
        [&metrics.failed_reloads, &metrics.store_failures]
            .into_iter()
            .for_each(|counter| counter.add(0, &[]));
        ["traces", "logs"].into_iter().for_each(|signal| metrics.dropped.add(0, &[label("signal", signal)]));
        [&metrics.waiting_questions, &metrics.open_streams].into_iter().for_each(|level| level.add(0, &[]));
        metrics.differing_replicas.record(0, &[]);
        metrics
    }

    pub(super) fn count_refusal(&self, upstream: &str, status: &str) {
        self.refusals.add(1, &[label("upstream", upstream), label("status", status)]);
    }
}

impl Tracked {
    pub fn new(level: &UpDownCounter<i64>) -> Self {
        level.add(1, &[]);
        Self(level.clone())
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.0.add(-1, &[]);
    }
}

/// The gauges that are read off the configuration at each collection.
pub(super) fn observe_config(meter: &Meter, live: &Arc<Live>) {
    let (for_info, for_failure) = (Arc::clone(live), Arc::clone(live));
    meter
        .u64_observable_gauge("toolgate.replica.info")
        .with_description("Always 1, with the version and the digest of the policy in force")
        .with_callback(move |gauge| {
            let policy = label("policy", &*for_info.last().stamp.policy);
            gauge.observe(1, &[label("version", env!("CARGO_PKG_VERSION")), policy]);
        })
        .build();
    meter
        .u64_observable_gauge("toolgate.policy.load.failed")
        .with_description(
            "1 while the files as they are now do not load, and the last good ones are in force",
        )
        .with_callback(move |gauge| gauge.observe(for_failure.problem().is_some().into(), &[]))
        .build();
}

pub fn label(name: &'static str, value: impl Into<String>) -> KeyValue {
    KeyValue::new(name, value.into())
}
