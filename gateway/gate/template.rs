//! Text that is written for the model. Each piece is a file in `templates`.

macro_rules! template {
    ($name:literal $(, $key:ident = $value:expr)*) => {
        format!(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/gateway/gate/templates/", $name, ".txt")) $(, $key = $value)*).trim_end().to_owned()
    };
}
pub(super) use template;

/// `text`, or its start and an ellipsis.
pub(super) fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}
