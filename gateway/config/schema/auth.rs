//! The `[auth]` table: how callers prove who they are, and what that lets them do.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use http::request::Parts;
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::oidc::Oidc;
use crate::config::identity::{Audience, Identity, Role};
use crate::event::Access;

const FORWARDED_FOR: &str = "x-forwarded-for";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// Accept the keys of `toolgate keys create`. Left out, console keys still work beside `oidc` or `proxy`.
    keys: Option<bool>,
    /// Accept an identity provider's bearer tokens.
    #[serde(deserialize_with = "Oidc::checked")]
    pub oidc: Option<Oidc>,
    /// Take the caller's name from a header that a proxy sets.
    pub proxy: Option<TrustedProxy>,
    /// The load balancers whose `X-Forwarded-For` tells a client's address for the log: addresses, or networks.
    #[schemars(with = "Vec<String>")]
    load_balancers: Vec<Network>,
    /// They can do everything in the console and the admin API.
    pub admins: Audience,
    /// They can read everything.
    pub auditors: Audience,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrustedProxy {
    /// Where it connects from: addresses, or networks such as "10.0.0.0/24".
    #[schemars(with = "Vec<String>")]
    addresses: Vec<Network>,
    /// The header with the caller's name.
    pub header: String,
    /// The header with their groups, separated by commas.
    pub groups_header: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Network(IpNet);

impl Auth {
    /// In this, a proxy can list the headers that it replaces. Any other is then the client's own.
    pub const REPLACED_HEADER: &str = "x-toolgate-replaced";

    pub fn is_on(&self) -> bool {
        self.takes_agent_keys() || self.oidc.is_some() || self.proxy.is_some()
    }

    pub fn takes_agent_keys(&self) -> bool {
        self.keys == Some(true)
    }

    /// A token is no way into the console, so a team with tokens alone needs these too.
    pub fn takes_console_keys(&self) -> bool {
        self.keys.unwrap_or_else(|| self.is_on())
    }

    pub fn role_of(&self, identity: &Identity) -> Role {
        match identity {
            _ if identity.is_local() || self.admins.has(identity) => Role::Admin,
            _ if self.auditors.has(identity) => Role::Auditor,
            _ => Role::Member,
        }
    }

    /// Whom the trusted proxy vouches for, if `peer` is that. Of two names, one may be the client's own.
    pub fn vouched_for(&self, peer: IpAddr, headers: &HeaderMap) -> Option<Identity> {
        let proxy = self.proxy.as_ref()?;
        proxy.addresses.iter().find(|network| network.0.contains(&peer.to_canonical()))?;
        proxy
            .groups_header
            .iter()
            .chain([&proxy.header])
            .all(|name| is_replaced(name, headers))
            .then_some(())?;
        let only = |name: &String| match headers.get_all(name.trim()).iter().collect::<Vec<_>>()[..] {
            [] => Some(""),
            [value] => str::from_utf8(value.as_bytes()).ok(),
            _ => None,
        };
        let groups = proxy.groups_header.as_ref().map_or(Some(""), only)?;
        Identity::new(only(&proxy.header)?, groups.split(',')).ok()
    }

    /// What the log says of a request, as far as that is known before its credential is.
    pub fn access_of(&self, request: &Parts) -> Option<Access> {
        let peer = request.extensions.get::<SocketAddr>().filter(|_| self.is_on())?;
        Some(Access {
            credential: None,
            address: Some(self.client_address(peer.ip(), &request.headers).to_string()),
        })
    }

    /// Each trusted hop adds the address of the one before it. What stands before the first other address is its own claim.
    fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let trusted =
            || self.load_balancers.iter().chain(self.proxy.iter().flat_map(|proxy| &proxy.addresses));
        let lists = headers.get_all(FORWARDED_FOR).iter().filter(|_| is_replaced(FORWARDED_FOR, headers));
        let mut hops =
            lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b',')).rev().map(read_address);
        let mut client = peer.to_canonical();
        while trusted().any(|network| network.0.contains(&client))
            && let Some(Some(earlier)) = hops.next()
        {
            client = earlier.to_canonical();
        }
        client
    }
}

fn is_replaced(name: &str, headers: &HeaderMap) -> bool {
    headers.get_all(Auth::REPLACED_HEADER).iter().all(|list| {
        list.to_str().unwrap_or_default().split(',').any(|own| own.trim().eq_ignore_ascii_case(name.trim()))
    })
}

/// Some load balancers add the port.
fn read_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim();
    text.trim_matches(['[', ']']).parse().or_else(|_| text.parse().map(|own: SocketAddr| own.ip())).ok()
}

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| r#"write an IP address, or a network such as "10.0.0.0/24""#)
    }
}
