//! The files of `policies/baseline`, one for each ecosystem.
//!
//! A file starts with what its programs make of their arguments, which holds under every policy. Its rules
//! follow, and are part of `builtin:baseline`. Each half is parsed only by the reader that needs it.

pub struct Ecosystem {
    pub name: &'static str,
    text: &'static str,
}

macro_rules! ecosystems {
    ($($name:literal),*) => {
        &[$(Ecosystem { name: $name, text: include_str!(concat!("../../policies/baseline/", $name, ".toml")) }),*]
    };
}

/// Of two rules that are equally strict, the earlier gives the reason.
pub const ECOSYSTEMS: &[Ecosystem] = ecosystems![
    "shell",
    "files",
    "git",
    "machine",
    "network",
    "secrets",
    "languages",
    "containers",
    "clouds",
    "databases",
    "windows",
    "guards",
    "injection"
];

impl Ecosystem {
    /// All that comes before the first rule.
    pub fn programs(&self) -> &'static str {
        self.text.find("\n[[rules]]").map_or(self.text, |end| &self.text[..end])
    }

    /// The rules as a policy file, each on the line that it has in the whole.
    pub fn rules(&self) -> String {
        let programs = self.programs();
        "\n".repeat(programs.matches('\n').count()) + &self.text[programs.len()..]
    }
}
