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
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let texts: String = files.iter().map(|file| format!("include_str!({file:?}),")).collect();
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
