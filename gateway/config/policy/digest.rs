//! The digest by which events and replicas say which configuration was in force.

use crate::config::source::Source;
use crate::policy::loops::sign;

/// They say where one replica listens and keeps its data, so replicas with one policy may differ in them.
const KEYS_OF_ONE_REPLICA: [&str; 6] = ["listen", "admin_listen", "tls", "admin_tls", "data_dir", "store"];

/// Of the texts alone, so it is the same wherever the files are.
pub fn digest<'a>(config: &Source, files: impl Iterator<Item = &'a Source>) -> String {
    let settings = config.text.parse::<toml::Table>().map(|mut table| {
        table.retain(|key, _| !KEYS_OF_ONE_REPLICA.contains(&key));
        table.to_string()
    });
    let settings = settings.unwrap_or_else(|_| config.text.clone());
    let mut texts = vec![settings.as_str()];
    for file in files {
        texts.push(&file.text);
    }
    sign(texts)
}
