//! Making and revoking keys, for the API and for the commands on a gateway's own machine.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Identity;
use crate::event::{Event, KeyDetails, Kind};
use crate::store::{Change, Credential, CredentialKind, Store, StoreError};

const LONGEST_LIFETIME: Duration = Duration::from_hours(24 * 366 * 100);

#[derive(Serialize, Deserialize, clap::Args)]
pub struct NewKey {
    /// The principal that the key proves. One name can have several keys
    pub name: String,
    /// A group that it is in. It can be repeated
    #[arg(long = "group", alias = "groups", value_name = "GROUP", value_delimiter = ',')]
    #[serde(default)]
    pub groups: Vec<String>,
    /// How long it lasts, such as 90d [default: until it is revoked]
    #[arg(long, alias = "expires-in", value_name = "TIME")]
    pub expires: Option<String>,
    /// A key for the console and the admin commands. An agent cannot use it, and must not see it
    #[arg(long)]
    #[serde(default)]
    pub console: bool,
}

/// Which keys to revoke.
#[derive(Serialize, Deserialize, clap::Args)]
pub struct Revocation {
    /// A key's id or a unique start of it, or a name for all of its keys
    #[arg(value_name = "ID|NAME")]
    pub key: String,
}

#[derive(Serialize, Deserialize)]
pub struct IssuedKey {
    pub key: String,
    #[serde(flatten)]
    pub credential: Credential,
}

impl NewKey {
    /// Why no key is made for the name, if none is. It would put an erased name back in the store.
    pub async fn objection(&self, store: &Store) -> Result<Option<&'static str>, StoreError> {
        let is_erased = store.people().read_names().await?.state_of(self.name.trim()).is_erased();
        Ok(is_erased.then_some("that name is disabled; `toolgate principals enable` lets it have keys again"))
    }

    /// `new_event` makes the event of a kind.
    pub fn issue(self, new_event: impl Fn(Kind) -> Event) -> Result<(IssuedKey, Vec<Change>), String> {
        let Identity { principal, groups } =
            Identity::new(&self.name, self.groups).map_err(|why| why.to_string())?;
        let lifetime = |text: String| {
            let time = humantime::parse_duration(&text.to_lowercase()).ok();
            time.filter(|time| *time <= LONGEST_LIFETIME)
                .ok_or("write how long the key lasts, such as 12h or 90d")
        };
        let kind = if self.console { CredentialKind::Console } else { CredentialKind::Agent };
        let credential = Credential {
            groups,
            ..Credential::new(kind, &principal, self.expires.map(lifetime).transpose()?)
        };
        let (key, event) =
            (kind.new_secret(), new_event(Kind::Key(details(&credential))).of_principal(&principal));
        Ok((
            IssuedKey { key: key.clone(), credential: credential.clone() },
            vec![Change::issue(credential, &key), event.into()],
        ))
    }
}

impl Revocation {
    /// Those of `keys` that go, and the changes for that.
    pub fn apply(
        &self,
        mut keys: Vec<Credential>,
        new_event: impl Fn(Kind) -> Event,
    ) -> Result<(Vec<Credential>, Vec<Change>), String> {
        keys.retain(|key| key.principal == self.key || self.key.parse().is_ok_and(|id| key.id == id));
        if keys.is_empty() {
            return Err(
                "no key has that id or name; `toolgate keys list` shows those that there are".to_owned()
            );
        }
        let changes = keys
            .iter()
            .flat_map(|key| [Change::Withdraw(key.id), revocation_event(key, &new_event).into()])
            .collect();
        Ok((keys, changes))
    }
}

pub fn revocation_event(key: &Credential, new_event: impl Fn(Kind) -> Event) -> Event {
    new_event(Kind::KeyRevocation(details(key))).of_principal(&key.principal)
}

fn details(key: &Credential) -> KeyDetails {
    let console = key.kind == CredentialKind::Console;
    KeyDetails { key_id: key.id, groups: key.groups.clone(), console, expires: key.expires.clone() }
}
