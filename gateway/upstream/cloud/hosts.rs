//! What the clouds' addresses say. No I/O.

use http::Uri;
use http::uri::Authority;

use super::credentials::Cloud;

const AWS_DOMAINS: [&str; 4] = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws", ".amazonaws.eu"];
/// The routes of Bedrock's control plane that clients send to the base URL of its runtime.
const LOOK_UPS: [&str; 2] = ["inference-profiles", "foundation-models"];
const RUNTIME_ROUTES: [&str; 4] = ["model", "guardrail", "guardrail-checks", "async-invoke"];

/// A name that requests to AWS are signed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwsService {
    Bedrock,
    Mantle,
    /// Anthropic's own platform, billed through AWS.
    Anthropic,
}

impl AwsService {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bedrock => "bedrock",
            Self::Mantle => "bedrock-mantle",
            Self::Anthropic => "aws-external-anthropic",
        }
    }

    /// From a signature's scope, or a part of a host's name.
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.trim_end_matches("-fips").trim_end_matches("-runtime");
        [Self::Bedrock, Self::Mantle, Self::Anthropic].into_iter().find(|service| service.name() == name)
    }
}

/// As in `bedrock-runtime.us-east-1.amazonaws.com`, which a private endpoint has more names around.
pub struct AwsHost {
    pub service: AwsService,
    pub region: String,
    domain: &'static str,
    is_fips: bool,
}

impl AwsHost {
    pub fn of(uri: &Uri) -> Option<Self> {
        let host = uri.host()?;
        let has_domain = |domain: &&str| {
            host.get(host.len().saturating_sub(domain.len())..)
                .is_some_and(|end| end.eq_ignore_ascii_case(domain))
        };
        let (domain, host) = (AWS_DOMAINS.into_iter().find(has_domain)?, host.to_ascii_lowercase());
        let mut labels = host.split('.').skip_while(|label| AwsService::named(label).is_none());
        let (service, region) = (labels.next()?, labels.next().filter(|label| is_aws_region(label))?);
        Some(Self {
            service: AwsService::named(service)?,
            region: region.to_owned(),
            domain,
            is_fips: service.ends_with("-fips"),
        })
    }
}

/// Whether it can be a part of a host's name and of a signature.
pub fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_aws_region(text: &str) -> bool {
    is_region(text) && text.contains('-') && text.ends_with(|last: char| last.is_ascii_digit())
}

/// Of Bedrock's runtime, or of Vertex. On Azure each resource has an address of its own.
pub fn default_url(cloud: Cloud, region: &str) -> Option<String> {
    let host = match (cloud, region) {
        _ if !is_region(region) => return None,
        (Cloud::Aws, _) if region.starts_with("cn-") => format!("bedrock-runtime.{region}.amazonaws.com.cn"),
        (Cloud::Aws, _) => format!("bedrock-runtime.{region}.amazonaws.com"),
        (Cloud::Google, "global") => "aiplatform.googleapis.com".to_owned(),
        (Cloud::Google, "us" | "eu") => format!("aiplatform.{region}.rep.googleapis.com"),
        (Cloud::Google, _) => format!("{region}-aiplatform.googleapis.com"),
        (Cloud::Azure, _) => return None,
    };
    Some(format!("https://{host}"))
}

/// Of one of Vertex's hosts.
pub fn vertex_location(uri: &Uri) -> Option<&str> {
    match uri.host()?.strip_suffix(".googleapis.com")? {
        "aiplatform" => Some("global"),
        host => host
            .strip_suffix("-aiplatform")
            .or_else(|| host.strip_prefix("aiplatform.")?.strip_suffix(".rep")),
    }
}

/// Whether the route is of Bedrock's own API, and not of one that it shares with a model's maker.
pub fn is_bedrock_route(path: &str) -> bool {
    path.split('/').any(|part| RUNTIME_ROUTES.contains(&part) || LOOK_UPS.contains(&part))
}

/// The address of a look-up that is aimed at Bedrock's runtime, where AWS does not serve it.
pub fn on_control_plane(uri: &Uri) -> Option<Uri> {
    let first = uri.path().split('/').find(|part| !part.is_empty())?;
    let host = LOOK_UPS.contains(&first).then(|| AwsHost::of(uri))??;
    let AwsHost { service: AwsService::Bedrock, region, domain, is_fips } = host else { return None };
    let fips = if is_fips { "-fips" } else { "" };
    let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
    with_authority(uri, format!("bedrock{fips}.{region}{domain}{port}").parse().ok()?)
}

/// HTTP/1 leaves a default port out of `host` and HTTP/2 does not, so a signature holds for both only without one.
pub(super) fn without_default_port(uri: &Uri) -> Option<Uri> {
    let usual = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    let host = uri.host().filter(|_| uri.port_u16() == Some(usual))?;
    with_authority(uri, host.parse().ok()?)
}

fn with_authority(uri: &Uri, authority: Authority) -> Option<Uri> {
    let mut parts = uri.clone().into_parts();
    parts.authority = Some(authority);
    Uri::from_parts(parts).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_gives_its_service_and_its_region() {
        let read = |url| {
            AwsHost::of(&Uri::from_static(url)).map(|host| format!("{} {}", host.service.name(), host.region))
        };
        for (url, expected) in [
            ("https://bedrock-runtime.us-east-1.amazonaws.com", Some("bedrock us-east-1")),
            ("https://Bedrock-Runtime-FIPS.us-gov-west-1.AmazonAWS.com", Some("bedrock us-gov-west-1")),
            ("https://vpce-1-a.bedrock-runtime.eu-west-3.vpce.amazonaws.com", Some("bedrock eu-west-3")),
            ("https://bedrock-mantle.us-west-2.api.aws/v1", Some("bedrock-mantle us-west-2")),
            ("https://aws-external-anthropic.us-west-2.api.aws", Some("aws-external-anthropic us-west-2")),
            ("https://bedrock.us-east-1.example.com", None),
            ("https://bedrock.amazonaws.com", None),
        ] {
            assert_eq!(read(url).as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn only_look_ups_at_the_runtime_move() {
        let moved = |url| on_control_plane(&Uri::from_static(url)).map(|uri| uri.to_string());
        assert_eq!(
            moved("https://bedrock-runtime-fips.us-east-1.amazonaws.com/inference-profiles/a%3Ab?x=1")
                .as_deref(),
            Some("https://bedrock-fips.us-east-1.amazonaws.com/inference-profiles/a%3Ab?x=1")
        );
        assert_eq!(
            moved("https://bedrock-runtime.us-east-1.amazonaws.com/model/foundation-models/invoke"),
            None
        );
        assert_eq!(moved("http://127.0.0.1:1/inference-profiles"), None);
    }
}
