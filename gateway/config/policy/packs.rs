//! The policies that are built into the program.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::config::declarations::ListedFile;
use crate::config::schema::{Listed, Listing};
use crate::config::source::{Invalid, Source, suggest_or_list};
use crate::policy::ecosystems::{ECOSYSTEMS, Ecosystem};
use crate::policy::secrets::pack_rules;

pub const BASELINE: &str = "builtin:baseline";
pub const SECRETS: &str = "builtin:secrets";
const PACKS: [(&str, &str); 6] = [
    // All its rules are in the files of the ecosystems.
    (BASELINE, ""),
    ("builtin:read-only", include_str!("../../../policies/read-only.toml")),
    ("builtin:workspace-write", include_str!("../../../policies/workspace-write.toml")),
    ("builtin:careful", include_str!("../../../policies/careful.toml")),
    ("builtin:lockdown", include_str!("../../../policies/lockdown.toml")),
    // Its rules follow a table that holds under every policy.
    (SECRETS, ""),
];

/// Whether an entry of `policies` names a pack, and no file.
pub fn is_pack(name: &str) -> bool {
    name.trim().to_lowercase().starts_with("builtin:")
}

/// Whether a pack has a rule with this id, listed or not.
pub fn is_built_in_id(id: &str) -> bool {
    static IDS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let texts = PACKS.map(|(_, text)| text.to_owned()).into_iter();
        let texts = texts.chain(ECOSYSTEMS.iter().map(Ecosystem::rules)).chain([pack_rules()]);
        let id_in = |line: &str| Some(line.strip_prefix("id = \"")?.strip_suffix('"')?.to_owned());
        texts.flat_map(|text| text.lines().filter_map(id_in).collect::<Vec<_>>()).collect()
    });
    IDS.contains(id)
}

/// The pack that `config` lists at `span`. It has its examples only if it `is_tested`.
pub fn listed(
    listing: Listing,
    span: Range<usize>,
    config: &Source,
    is_tested: bool,
) -> Result<ListedFile, Invalid> {
    let name = &listing.file;
    let Some((pack, text)) = PACKS.iter().find(|(pack, _)| pack.eq_ignore_ascii_case(name.trim())) else {
        let known = PACKS.map(|(pack, _)| pack.trim_start_matches("builtin:"));
        let remedy = suggest_or_list(name.split_once(':').unwrap_or_default().1, &known);
        return Err(config.error_with(span, &format!("there is no pack `{name}`"), &remedy));
    };
    let ecosystems = ECOSYSTEMS.iter().filter(|_| *pack == BASELINE);
    let source = |name: &str, text: &str| {
        Source::new(name, &if is_tested { text.to_owned() } else { without_examples(text) }).into()
    };
    let parts = ecosystems.map(|own| source(&format!("{pack}/{}", own.name), &own.rules()));
    let secrets = || source(SECRETS, &pack_rules());
    let parts = parts.chain((*pack == BASELINE).then(secrets)).collect();
    Ok(ListedFile {
        source: if *pack == SECRETS { secrets() } else { source(pack, text) },
        parts,
        is_deferred: !is_tested,
        path: PathBuf::new(),
        listing,
        span,
    })
}

/// Examples are half of a pack, and come last in each rule. Their lines are left blank.
fn without_examples(text: &str) -> String {
    let mut is_example = false;
    let kept = text.lines().flat_map(|line| {
        is_example = line.starts_with("examples.") || (is_example && !line.starts_with("[["));
        [if is_example { "" } else { line }, "\n"]
    });
    kept.collect()
}

/// A pack that no configuration lists.
pub fn named(name: &str) -> Result<ListedFile, Invalid> {
    listed(Listed::named(name).0, 0..0, &Source::new("", ""), false)
}
