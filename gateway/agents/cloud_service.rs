//! The clouds' services for models, and their addresses.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CloudService {
    Bedrock,
    Mantle,
    AnthropicAws,
    Vertex,
    AnthropicGoogle,
    Foundry,
    Azure,
}

/// Vertex AI's addresses that are not named like a region's.
const VERTEX_AREAS: [(&str, &str); 3] = [
    ("global", "https://aiplatform.googleapis.com"),
    ("us", "https://aiplatform.us.rep.googleapis.com"),
    ("eu", "https://aiplatform.eu.rep.googleapis.com"),
];

impl CloudService {
    /// The name of its upstream.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bedrock => "bedrock",
            Self::Mantle => "mantle",
            Self::AnthropicAws => "anthropic-aws",
            Self::Vertex => "vertex",
            Self::AnthropicGoogle => "anthropic-google",
            Self::Foundry => "foundry",
            Self::Azure => "azure",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Bedrock => "Amazon Bedrock",
            Self::Mantle => "Amazon Bedrock's Mantle",
            Self::AnthropicAws => "Anthropic's API on AWS",
            Self::Vertex => "Vertex AI",
            Self::AnthropicGoogle => "Anthropic's API on Google Cloud",
            Self::Foundry => "Microsoft Foundry",
            Self::Azure => "Azure OpenAI",
        }
    }

    /// The name of the value that its host depends on.
    pub fn locator(self) -> &'static str {
        if matches!(self, Self::Foundry | Self::Azure) { "resource" } else { "region" }
    }

    /// In a region, or for a resource.
    pub fn address(self, place: &str) -> String {
        let area = VERTEX_AREAS.iter().find(|(area, _)| self == Self::Vertex && *area == place);
        area.map_or_else(|| self.pattern().replace('*', place), |(_, address)| (*address).to_owned())
    }

    /// The region or the resource, if `url` is at one of the service's own addresses.
    pub fn place_of(self, url: &str) -> Option<String> {
        let origin = url::Url::parse(url).ok()?.origin().ascii_serialization();
        if let Some((area, _)) = VERTEX_AREAS.iter().find(|(_, own)| self == Self::Vertex && *own == origin) {
            return Some((*area).to_owned());
        }
        let Some((start, end)) = self.pattern().split_once('*') else {
            return (origin == self.pattern()).then(|| "global".to_owned());
        };
        let place = origin.strip_prefix(start)?.strip_suffix(end)?;
        is_host_label(place).then(|| place.to_owned())
    }

    /// Where a request has to go, for a service whose paths name the region. An agent may choose one for each model.
    pub fn address_for_path(self, path: &str) -> Option<String> {
        let region = path.split('/').skip_while(|part| *part != "locations").nth(1);
        let region = region.filter(|region| is_host_label(region)).unwrap_or("global");
        (self == Self::Vertex).then(|| self.address(region))
    }

    fn pattern(self) -> &'static str {
        match self {
            Self::Bedrock => "https://bedrock-runtime.*.amazonaws.com",
            Self::Mantle => "https://bedrock-mantle.*.api.aws",
            Self::AnthropicAws => "https://aws-external-anthropic.*.api.aws",
            Self::Vertex => "https://*-aiplatform.googleapis.com",
            Self::AnthropicGoogle => "https://claude.googleapis.com",
            Self::Foundry => "https://*.services.ai.azure.com",
            Self::Azure => "https://*.openai.azure.com",
        }
    }
}

/// Anything else in a region's place could name another host.
pub fn is_host_label(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::CloudService::*;

    #[test]
    fn an_address_tells_its_place_and_a_lookalike_none() {
        for (service, place) in
            [(Bedrock, "eu-west-1"), (Mantle, "us-east-2"), (Vertex, "us"), (Foundry, "shop")]
        {
            assert_eq!(service.place_of(&format!("{}/v1", service.address(place))).as_deref(), Some(place));
        }
        for url in
            ["https://bedrock-runtime.a.example.amazonaws.com", "http://bedrock-runtime.a.amazonaws.com"]
        {
            assert_eq!(Bedrock.place_of(url), None);
        }
    }

    #[test]
    fn a_vertex_request_goes_to_the_region_in_its_path() {
        for (path, host) in [
            ("/v1/projects/p/locations/europe-west1/publishers/a", "europe-west1-aiplatform"),
            ("/v1/projects/p/locations/eu/publishers/a", "aiplatform.eu.rep"),
            ("/v1/projects/p/locations/a.example%2f/publishers/a", "aiplatform"),
            ("/v1beta1/publishers/google", "aiplatform"),
        ] {
            assert_eq!(Vertex.address_for_path(path), Some(format!("https://{host}.googleapis.com")));
        }
        assert_eq!(Bedrock.address_for_path("/locations/eu"), None);
    }
}
