//! What the GenAI conventions call an upstream's provider. No I/O.

use crate::gate::inbound::UpstreamChoice;
use crate::upstream::Target;
use crate::upstream::cloud::Cloud;
use crate::upstream::cloud::hosts::{AwsHost, AwsService, is_bedrock_route, vertex_location};

/// By the end of the upstream's host.
const MAKERS: [(&str, &str); 7] = [
    ("anthropic.com", "anthropic"),
    ("openai.com", "openai"),
    ("chatgpt.com", "openai"),
    ("googleapis.com", "gcp.gemini"),
    ("deepseek.com", "deepseek"),
    ("groq.com", "groq"),
    ("api.x.ai", "x_ai"),
];
const AZURE_DOMAINS: [&str; 3] = ["azure.com", "azure.us", "azure.cn"];

/// Behind a host that does not say, a cloud is known by its credentials or its routes.
pub(super) fn provider_of(upstream: &UpstreamChoice) -> &str {
    let Target { name, uri, .. } = &upstream.target;
    let (host, path) = (uri.host().unwrap_or_default(), uri.path());
    let cloud = upstream.key.as_ref().and_then(|key| key.cloud());
    if let Some(host) = AwsHost::of(uri) {
        if host.service == AwsService::Anthropic { "anthropic" } else { "aws.bedrock" }
    } else if vertex_location(uri).is_some() || path.contains("/publishers/") {
        "gcp.vertex_ai"
    } else if let Some((_, maker)) = MAKERS.into_iter().find(|(end, _)| host.ends_with(end)) {
        maker
    } else if cloud == Some(Cloud::Azure) || AZURE_DOMAINS.iter().any(|end| host.ends_with(end)) {
        if path.contains("/openai/") || host.contains(".openai.") {
            "azure.ai.openai"
        } else {
            "azure.ai.inference"
        }
    } else if cloud == Some(Cloud::Aws) || is_bedrock_route(path) {
        "aws.bedrock"
    } else if cloud == Some(Cloud::Google) {
        "gcp.vertex_ai"
    } else if name == "gemini" {
        "gcp.gemini"
    } else {
        name
    }
}
