//! Spans, which cost next to nothing while traces are off.

use std::borrow::Cow;
use std::time::SystemTime;

use http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;

use crate::audit::{TraceIds, shortened};

/// Names of models, tools and sessions come from outside.
const MAX_TEXT_CHARS: usize = 256;

/// It ends when its last clone is dropped.
#[derive(Clone, Default)]
pub struct Span {
    context: Context,
    tracer: Option<SdkTracer>,
}

impl Span {
    pub(super) fn root(tracer: Option<SdkTracer>, name: String, headers: &HeaderMap) -> Self {
        let context =
            TraceContextPropagator::new().extract_with_context(&Context::new(), &HeaderExtractor(headers));
        let client = Self { context, tracer };
        if client.tracer.is_some() {
            client.start(SpanBuilder::from_name(name).with_kind(SpanKind::Server))
        } else {
            client
        }
    }

    pub fn child(&self, name: &'static str) -> Self {
        self.start(SpanBuilder::from_name(name))
    }

    pub fn client(&self, name: &str) -> Self {
        self.start(SpanBuilder::from_name(shortened(name, MAX_TEXT_CHARS)).with_kind(SpanKind::Client))
    }

    /// A child for something that is over already. It has to be ended with [`Span::end_at`].
    pub fn since(&self, name: String, start: SystemTime) -> Self {
        self.start(SpanBuilder::from_name(name).with_start_time(start))
    }

    pub fn end_at(self, time: SystemTime) {
        self.context.span().end_with_timestamp(time);
    }

    /// One that can have children, and does not keep this span open.
    pub fn detached(&self) -> Self {
        Self {
            context: Context::new().with_remote_span_context(self.context.span().span_context().clone()),
            tracer: self.tracer.clone(),
        }
    }

    pub fn set(&self, name: &'static str, value: impl Into<Value>) -> &Self {
        self.context.span().set_attribute(KeyValue::new(name, value));
        self
    }

    /// An empty text is left out.
    pub fn set_text(&self, name: &'static str, text: &str) -> &Self {
        if self.context.span().is_recording() && !text.is_empty() {
            self.set(name, shortened(text, MAX_TEXT_CHARS))
        } else {
            self
        }
    }

    pub fn add_event(&self, name: &'static str, texts: &[(&'static str, &str)]) {
        if self.context.span().is_recording() {
            let attributes =
                texts.iter().map(|(name, text)| KeyValue::new(*name, shortened(text, MAX_TEXT_CHARS)));
            self.context.span().add_event(name, attributes.collect());
        }
    }

    pub fn fail(&self, kind: impl Into<Cow<'static, str>>) {
        self.set("error.type", kind.into()).context.span().set_status(Status::error(""));
    }

    /// With traces off, those of the client's own span, if it sent one.
    pub fn ids(&self) -> Option<TraceIds> {
        let span = self.context.span();
        let own = Some(span.span_context()).filter(|own| own.is_valid())?;
        Some(TraceIds { trace_id: own.trace_id().to_string(), span_id: own.span_id().to_string() })
    }

    fn start(&self, builder: SpanBuilder) -> Self {
        let Some(tracer) = &self.tracer else { return Self::default() };
        Self {
            context: Context::new().with_span(builder.start_with_context(tracer, &self.context)),
            tracer: Some(tracer.clone()),
        }
    }
}
