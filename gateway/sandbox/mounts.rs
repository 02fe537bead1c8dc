//! What a sandbox sees of the file system: all of it read-only, but for its mounts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Access {
    ReadOnly,
    Writable,
    Hidden,
    /// An empty folder that ends with the sandbox.
    Private,
    /// This file stands in its place.
    Copy(PathBuf),
    /// The same, and it is read-only.
    StandIn(PathBuf),
    /// A link in a private folder. A mount in its place would be a second view, with nothing hidden.
    Link(PathBuf),
}

/// By real path, so a folder comes before what it holds.
pub(super) type Mounts = BTreeMap<PathBuf, Access>;

pub(super) fn access_at<'a>(mounts: &'a Mounts, path: &Path) -> &'a Access {
    path.ancestors().find_map(|start| mounts.get(start)).unwrap_or(&Access::ReadOnly)
}
