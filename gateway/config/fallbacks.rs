//! Which upstreams can stand in for each other. A request goes to a fallback in the form that its client chose. No I/O.

use http::Uri;

use crate::upstream::cloud::Cloud;
use crate::upstream::cloud::hosts::{AwsHost, AwsService, vertex_location};

/// The form in which an upstream takes requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Platform {
    /// That of the model's maker, which Azure keeps too.
    Maker,
    /// The same, with other names for the models.
    Mantle,
    Bedrock,
    /// Bedrock or Mantle, behind a host that does not say.
    Aws,
    Vertex,
}

impl Platform {
    /// `None` for a server that could take any.
    pub fn of(name: &str, url: &str, cloud: Option<Cloud>, is_makers: bool) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        Some(match (AwsHost::of(&uri).map(|host| host.service), cloud) {
            (Some(AwsService::Bedrock), _) => Self::Bedrock,
            (Some(AwsService::Mantle), _) => Self::Mantle,
            (Some(AwsService::Anthropic), _) | (_, Some(Cloud::Azure)) => Self::Maker,
            (_, Some(Cloud::Aws)) if name.contains("mantle") => Self::Mantle,
            (_, Some(Cloud::Aws)) => Self::Aws,
            _ if cloud == Some(Cloud::Google) || vertex_location(&uri).is_some() => Self::Vertex,
            _ if is_makers => Self::Maker,
            _ => return None,
        })
    }

    /// Why a request in this form cannot go to `other`, and what to do. With `renames`, settings give the other's names.
    pub fn mismatch(self, other: Self, renames: bool) -> Option<(String, &'static str)> {
        let remedy = match (self, other) {
            _ if self == other => return None,
            (Self::Aws, Self::Bedrock | Self::Mantle) | (Self::Bedrock | Self::Mantle, Self::Aws) => {
                return None;
            }
            (Self::Maker, Self::Mantle) | (Self::Mantle, Self::Maker) if renames => return None,
            (Self::Maker, Self::Mantle) | (Self::Mantle, Self::Maker) => {
                "their models have other names, so list the fallback's in its `model_names`"
            }
            _ => {
                "toolgate does not translate between the two; choose a fallback of the same kind, such as another region"
            }
        };
        Some((format!("takes requests for {}, and not for {}", other.title(), self.title()), remedy))
    }

    fn title(self) -> &'static str {
        match self {
            Self::Maker => "a model maker's own API",
            Self::Mantle => "Mantle",
            Self::Bedrock | Self::Aws => "Bedrock",
            Self::Vertex => "Vertex",
        }
    }
}
