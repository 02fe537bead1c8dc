//! Lists the built-in profiles, so that a new agent is one file in `policies/agents`.

use std::error::Error;
use std::path::PathBuf;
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
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("profiles.rs"), format!("&[{texts}]"))?;

    // These two lists are needed where no profile is parsed.
    let names: Vec<_> = files.iter().filter_map(|file| file.file_stem()?.to_str()).collect();
    fs::write(out.join("agent-names.txt"), names.join(", "))?;
    let texts = files.iter().map(fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let lines = texts.iter().flat_map(|text| text.lines());
    let programs: Vec<_> =
        lines.filter_map(|line| line.strip_prefix("programs = [")?.strip_suffix(']')).collect();
    Ok(fs::write(out.join("agent-programs.txt"), programs.join(", "))?)
}
