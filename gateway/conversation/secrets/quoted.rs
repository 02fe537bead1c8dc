//! The results that an agent puts into a prompt: of a file that the person attaches, or a command that they run.

use std::borrow::Cow;

/// What starts each, what ends it, and whether it is the input for the outputs that follow.
const MARKS: [(&str, &str, bool); 7] = [
    (" tool with the following input:", "\n", true),
    ("<bash-input>", "</bash-input>", true),
    ("<command>", "</command>", true),
    ("Result of calling the ", REMINDER_END, false),
    ("<bash-stdout>", "</bash-stdout>", false),
    ("<bash-stderr>", "</bash-stderr>", false),
    ("<result>", "</result>", false),
];
const REMINDER_END: &str = "</system-reminder>";
/// For one text. The rest counts as the person's words.
const MAX_SECTIONS: usize = 256;
const MAX_INPUT_BYTES: usize = 4096;

/// Reads the texts of prompts in order, as an output may be in a later one than its input.
#[derive(Default)]
pub(super) struct Quotes {
    input: Option<String>,
}

pub(super) struct Section<'t> {
    /// `None` for words that are no output.
    pub input: Option<String>,
    pub text: Cow<'t, str>,
}

impl Quotes {
    pub fn sections<'t>(&mut self, text: &'t str) -> Vec<Section<'t>> {
        let (mut all, mut read) = (Vec::new(), 0);
        let mut next = MARKS.map(|(start, ..)| text.find(start));
        while all.len() < MAX_SECTIONS
            && let Some((at, mark)) = next.iter().zip(MARKS).filter_map(|(at, own)| Some(((*at)?, own))).min()
        {
            let (start, end, is_input) = mark;
            let rest = &text[at + start.len()..];
            let inside = rest.split(end).next().unwrap_or(rest);
            let inside = inside.split(REMINDER_END).next().unwrap_or(inside);
            all.push(Section { input: None, text: text[read..at].into() });
            if is_input {
                self.input = Some(inside[..inside.floor_char_boundary(MAX_INPUT_BYTES)].trim().to_owned());
                all.push(Section { input: None, text: inside.into() });
            } else {
                let text = if end == REMINDER_END { attached(inside) } else { inside.into() };
                all.push(Section { input: self.input.clone(), text });
            }
            read = at + start.len() + inside.len();
            for (place, (start, ..)) in next.iter_mut().zip(MARKS) {
                if place.is_some_and(|own| own < read) {
                    *place = text[read..].find(start).map(|own| read + own);
                }
            }
        }
        all.push(Section { input: None, text: text[read..].into() });
        all
    }
}

/// After the tool's name, it stands as it is, in quotes, or as a string of JSON.
fn attached(text: &str) -> Cow<'_, str> {
    let text = text.split_once(':').map_or(text, |(_, own)| own).trim();
    let Some(inside) = text.strip_prefix('"') else { return text.into() };
    let decoded = serde_json::Deserializer::from_str(text).into_iter::<String>().next().and_then(Result::ok);
    match decoded.filter(|_| !inside.contains('\n') && inside.contains("\\n")) {
        Some(own) => own.into(),
        None => inside.strip_suffix('"').unwrap_or(inside).into(),
    }
}
