//! Lists the built-in profiles, so that a new agent is one file in `policies/agents`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const PROFILES: &str = "policies/agents";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROFILES}");
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(PROFILES);
    let mut files =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end == "toml") && !file.ends_with("unknown.toml"));
    files.sort();
    let texts: String = files.iter().map(|file: &PathBuf| format!("include_str!({file:?}),")).collect();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("profiles.rs"), format!("&[{texts}]"))?)
}
