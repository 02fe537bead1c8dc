//! Lists the built-in profiles, so that a new agent is one file in `policies/agents`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

const PROFILES: &str = "policies/agents";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROFILES}");
    let files = fs::read_dir(PROFILES)?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end == "toml") && !file.ends_with("unknown.toml"));
    files.sort();
    // The list holds no absolute path, since cargo reuses it for a copy of the package in another folder.
    let include = |file| format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?})),"#);
    let texts: String = files.iter().map(include).collect();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("profiles.rs"), format!("&[{texts}]"))?)
}
