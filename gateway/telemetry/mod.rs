//! Traces, metrics and logs. Counts and log records follow from the audit log, so the two always agree.

mod events;
mod metrics;
mod otlp;
mod span;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::HeaderMap;
use opentelemetry::KeyValue;
use opentelemetry::logs::LoggerProvider;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::logs::SdkLogger;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracer;
use prometheus::{Registry, TextEncoder};

use crate::config::Live;
use otlp::{Otlp, Queue};

pub use metrics::{Metrics, Tracked};
pub use span::Span;

/// A collector that is stuck must not keep the gateway from stopping.
const FLUSH_PATIENCE: Duration = Duration::from_secs(4);
const SCOPE: &str = "toolgate";

pub struct Telemetry {
    pub metrics: Metrics,
    live: Arc<Live>,
    registry: Registry,
    meters: SdkMeterProvider,
    tracer: Option<SdkTracer>,
    logger: Option<(SdkLogger, Arc<Queue>)>,
    /// Each sends what is waiting of one signal.
    flushes: Vec<Arc<dyn Fn() + Send + Sync>>,
}

impl Telemetry {
    /// As the standard variables say. With none set, nothing leaves the machine.
    pub fn new(live: Arc<Live>) -> Result<Arc<Self>> {
        let (registry, otlp) = (Registry::new(), Otlp::new(live.last().fixed.extra_roots.clone()));
        let scraped = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .scope_info_enabled(false)
            .without_target_info();
        let meters = otlp.with_metrics(SdkMeterProvider::builder().with_reader(scraped.build()?)).build();
        let metrics = Metrics::new(&meters.meter(SCOPE));
        let (traces, logs) = (otlp.traces(&metrics.dropped), otlp.logs(&metrics.dropped));
        let tracer = traces.as_ref().map(|provider| provider.tracer(SCOPE));
        let logger = logs.as_ref().map(|(provider, queue)| (provider.logger(SCOPE), Arc::clone(queue)));
        let flushes: Vec<Arc<dyn Fn() + Send + Sync>> = vec![
            Arc::new(move || traces.iter().for_each(|provider| drop(provider.shutdown()))),
            Arc::new(move || logs.iter().for_each(|(provider, _)| drop(provider.shutdown()))),
        ];
        Ok(Arc::new(Self { metrics, live, registry, meters, tracer, logger, flushes }))
    }

    /// The span of a request, which continues the client's trace.
    pub fn request_span(&self, name: String, headers: &HeaderMap) -> Span {
        Span::root(self.tracer.clone(), name, headers)
    }

    /// In Prometheus's text format.
    pub fn scrape(&self) -> Result<String> {
        Ok(TextEncoder::new().encode_to_string(&self.registry.gather())?)
    }

    pub async fn flush(&self) {
        let meters = self.meters.clone();
        let flushes = self
            .flushes
            .iter()
            .cloned()
            .chain([Arc::new(move || drop(meters.shutdown())) as Arc<dyn Fn() + Send + Sync>]);
        let all =
            futures_util::future::join_all(flushes.map(|flush| tokio::task::spawn_blocking(move || flush())));
        if tokio::time::timeout(FLUSH_PATIENCE, all).await.is_err() {
            tracing::warn!("stopping before the collector has taken everything");
        }
    }
}

pub fn label(name: &'static str, value: impl Into<String>) -> KeyValue {
    KeyValue::new(name, value.into())
}
