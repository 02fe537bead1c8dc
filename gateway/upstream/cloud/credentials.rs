//! What a cloud takes as proof of an identity. None of it has `Debug`, so none of it gets into a log.

use std::fmt;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[schemars(!try_from)]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Credentials {
    pub proof: Proof,
    /// In seconds since 1970.
    pub expires: Option<i64>,
    /// The one that AWS's variables or profile name.
    pub region: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub enum Proof {
    AwsKeys(AwsKeys),
    /// A bearer token, with the project that Google bills for a person's requests.
    Token {
        token: String,
        quota_project: Option<String>,
    },
}

#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub struct AwsKeys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

pub trait CredentialSource: Send + Sync {
    /// Gets them afresh, since the caller keeps them. The error says what to do.
    fn fetch(&self) -> BoxFuture<'_, anyhow::Result<Credentials>>;

    /// What is known without fetching, to keep that from hooks and logs.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Credentials {
    pub fn token(token: String, expires: Option<i64>) -> Self {
        Self { proof: Proof::Token { token, quota_project: None }, expires, region: None }
    }
}

impl Proof {
    pub(super) fn secrets(&self) -> impl Iterator<Item = &String> {
        let (first, second) = match self {
            Self::AwsKeys(keys) => (&keys.secret_access_key, keys.session_token.as_ref()),
            Self::Token { token, .. } => (token, None),
        };
        [first].into_iter().chain(second)
    }

    /// Whether each part that goes into a header can.
    pub(super) fn is_well_formed(&self) -> bool {
        let is_word = |text: &String| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        let name = match self {
            Self::AwsKeys(keys) => Some(&keys.access_key_id),
            Self::Token { quota_project, .. } => quota_project.as_ref(),
        };
        self.secrets().chain(name).all(is_word)
    }
}

impl From<&AwsKeys> for reqsign_aws_v4::Credential {
    fn from(keys: &AwsKeys) -> Self {
        let AwsKeys { access_key_id, secret_access_key, session_token } = keys.clone();
        Self { access_key_id, secret_access_key, session_token, expires_in: None }
    }
}

impl TryFrom<String> for Cloud {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.trim().to_lowercase().as_str() {
            "aws" => Ok(Self::Aws),
            "google" => Ok(Self::Google),
            "azure" => Ok(Self::Azure),
            _ => Err(r#"`credentials` is "aws" for Bedrock, "google" for Vertex or "azure" for Foundry"#),
        }
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Aws => "AWS",
            Self::Google => "Google",
            Self::Azure => "Azure",
        })
    }
}
