//! A gateway's telemetry, from its start to its last flush.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use http::{HeaderMap, StatusCode};
use opentelemetry::KeyValue;
use opentelemetry::logs::LoggerProvider;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::logs::SdkLogger;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracer;
use prometheus::{Registry, TextEncoder};

use super::commands::Unexported;
use super::events;
use super::metrics::{Metrics, label, observe_config};
use super::otlp::{Otlp, Queue};
use super::refusals::{Attempt, RefusalLog};
use super::scrapes::Scrapers;
use super::span::Span;
use crate::audit::Record;
use crate::config::Live;
use crate::event::LogEntry;
use crate::store::{Store, Watcher};

/// A collector that is stuck must not keep the gateway from stopping.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(4);
const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);
const SCOPE: &str = "toolgate";

pub struct Telemetry {
    pub metrics: Metrics,
    live: Arc<Live>,
    registry: Registry,
    meters: SdkMeterProvider,
    tracer: Option<SdkTracer>,
    logger: Option<(SdkLogger, Arc<Queue>)>,
    refusals: RefusalLog,
    scrapers: Mutex<Scrapers>,
    /// Held while commands' events are off their list and not yet queued, so that no flush comes between.
    exporting_commands: tokio::sync::Mutex<()>,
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
        observe_config(&meters.meter(SCOPE), &live);
        for upstream in live.last().upstreams.keys().map(String::as_str).chain([""]) {
            // Alerts on these need the zero also where the series go through a collector.
            for status in ["401", "403", "429"] {
                metrics.refusals.add(0, &[label("upstream", upstream), label("status", status)]);
            }
        }
        let (traces, logs) = (otlp.traces(&metrics.dropped), otlp.logs(&metrics.dropped));
        let tracer = traces.as_ref().map(|provider| provider.tracer(SCOPE));
        let logger = logs.as_ref().map(|(provider, queue)| (provider.logger(SCOPE), Arc::clone(queue)));
        let flushes: Vec<Arc<dyn Fn() + Send + Sync>> = vec![
            Arc::new(move || traces.iter().for_each(|provider| drop(provider.shutdown()))),
            Arc::new(move || logs.iter().for_each(|(provider, _)| drop(provider.shutdown()))),
        ];
        let (refusals, scrapers, exporting_commands) = Default::default();
        Ok(Arc::new(Self {
            metrics,
            live,
            registry,
            meters,
            tracer,
            logger,
            refusals,
            scrapers,
            exporting_commands,
            flushes,
        }))
    }

    /// The span of a request, which continues the client's trace.
    pub fn request_span(&self, name: impl Display, headers: &HeaderMap) -> Span {
        Span::root(self.tracer.as_ref(), name, headers)
    }

    /// Every refusal is counted, whether or not it gets an event of its own.
    pub async fn note_refusal(&self, store: &Store, attempt: Attempt, status: StatusCode, reason: &str) {
        self.refusals.note(store, &self.live.last(), &self.metrics, attempt, status, reason).await;
    }

    /// In Prometheus's text format. `scraper` is the address of a Prometheus, if one is asking.
    pub fn scrape(&self, scraper: Option<IpAddr>) -> Result<String> {
        let mut scrapers = self.scrapers.lock().unwrap_or_else(PoisonError::into_inner);
        let text = TextEncoder::new().encode_to_string(&self.registry.gather())?;
        Ok(scraper.map(|scraper| scrapers.start_at_zero(scraper, &text)).unwrap_or(text))
    }

    /// Reports what no request does: the events of commands, and the refusals that were too many to log.
    pub async fn follow(&self, store: &Store) {
        loop {
            self.export_commands(store).await;
            self.refusals.summarise_if_due(store, &self.live.last()).await;
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }

    /// The same for the last time, before the log's final checkpoint.
    pub async fn catch_up(&self, store: &Store) {
        self.refusals.summarise(store, &self.live.last()).await;
        self.export_commands(store).await;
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
        if tokio::time::timeout(FLUSH_TIMEOUT, all).await.is_err() {
            tracing::warn!("stopping before the collector has taken everything");
        }
    }

    async fn export_commands(&self, store: &Store) {
        let _exporting = self.exporting_commands.lock().await;
        let unexported = Unexported::new(&self.live.last().fixed.data_dir);
        if self.logger.is_none() {
            return unexported.discard();
        }
        unexported.take(store).await.iter().for_each(|line| self.export(line));
    }

    fn export(&self, line: &str) {
        if let Some((logger, _)) = self.logger.as_ref().filter(|(_, queue)| queue.admit()) {
            events::emit(logger, Record::new(line), self.live.last().exports_inputs);
        }
    }
}

impl Watcher for Telemetry {
    fn stored(&self, event: &LogEntry, line: &str) {
        events::count(&self.metrics, event, &self.live.last());
        self.export(line);
    }

    fn operated(&self, operation: &'static str, time: Duration, has_failed: bool) {
        self.metrics.store_duration.record(time.as_secs_f64(), &[KeyValue::new("operation", operation)]);
        self.metrics.store_failures.add(has_failed.into(), &[]);
    }
}
