//! A request as the agents' port hands it to the gate.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;

use crate::config::{Config, Identity};
use crate::event::Access;
use crate::telemetry::Span;
use crate::upstream::{ProviderKey, Target};
use crate::wire::Api;
use crate::wire::bedrock::CountWrapper;
use crate::wire::frames::Framing;

/// A request on a route that is inspected.
pub struct Inbound {
    /// As it holds for the caller.
    pub config: Arc<Config>,
    pub identity: Identity,
    /// What proved that.
    pub secret: Option<String>,
    pub access: Option<Arc<Access>>,
    pub api: Api,
    pub purpose: Purpose,
    pub target: Target,
    pub headers: HeaderMap,
    /// Decompressed.
    pub body: Bytes,
    /// The configuration lets stored responses be fetched, unjudged.
    pub may_fetch_later: bool,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The fields are for APIs that have them in the URL and not in the body.
    Generate { stream: Option<Framing>, model: String },
    /// It carries a history and cannot return a call, as a token count does.
    History { compacts: bool },
    /// Bedrock's token count. Its history is in a wrapper, which admission opens.
    Count { model: String, wrapper: Option<Box<CountWrapper>> },
    /// It has the provider keep the start of a history, for later requests to name.
    Cache,
    /// It has the provider search the web, or open pages.
    Search,
}

/// An upstream and a model that a request can be sent to.
pub struct UpstreamChoice {
    pub target: Target,
    pub key: Option<Arc<ProviderKey>>,
    pub model: String,
    /// It is not the upstream that the client chose, so the client's credentials stay behind.
    pub is_fallback: bool,
}

impl Purpose {
    /// Its name in the log and in telemetry.
    pub fn operation(&self, api: Api) -> &'static str {
        match self {
            Self::Generate { .. } => api.operation(),
            Self::History { compacts: true } => "compact",
            Self::History { compacts: false } | Self::Count { .. } => "count_tokens",
            Self::Cache => "create_cache",
            Self::Search => "search",
        }
    }

    pub(super) fn is_free(&self) -> bool {
        matches!(self, Self::History { compacts: false } | Self::Count { .. })
    }

    pub(super) fn generates(&self) -> bool {
        matches!(self, Self::Generate { .. })
    }

    /// The body as the provider has to get it.
    pub(super) fn wrap(&self, body: Bytes) -> Bytes {
        if let Self::Count { wrapper: Some(wrapper), .. } = self { wrapper.wrap(&body) } else { body }
    }

    /// The model that the URL names, or else the one in the body.
    pub(super) fn model<'a>(&'a self, in_body: &'a str) -> &'a str {
        match self {
            Self::Generate { model, .. } | Self::Count { model, .. } if !model.is_empty() => model,
            _ => in_body,
        }
    }
}

impl UpstreamChoice {
    pub fn new(config: &Config, target: Target, model: &str) -> Self {
        let key = config.upstreams.get(&target.name).and_then(|upstream| upstream.key.clone());
        Self { target, key, model: model.to_owned(), is_fallback: false }
    }

    /// Whether several principals use the key that it is sent with.
    pub fn shares_key(&self, config: &Config) -> bool {
        config.auth.is_on() && self.key.is_some()
    }
}
