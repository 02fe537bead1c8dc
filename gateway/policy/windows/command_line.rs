//! On Windows a program gets one line of text, and splits that into words itself.

use crate::policy::programs::name_of;

/// As the C runtime splits it. `cmd` does not, and takes all after its `/c` as it is.
pub fn split(line: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::<String>::new(), line.trim_start());
    let mut is_cmd = false;
    while !rest.is_empty() {
        if is_cmd && let Some(script) = cmd_script(rest) {
            words.extend([rest[..rest.len() - script.len()].to_owned(), script.trim_start().to_owned()]);
            break;
        }
        let (word, after) = first_word(rest);
        is_cmd |= words.is_empty() && name_of(&word) == "cmd";
        words.push(word);
        rest = after.trim_start();
    }
    words
}

/// The first word, and the rest of the line.
pub fn first_word(line: &str) -> (String, &str) {
    let (mut word, mut is_quoted, mut backslashes) = (String::new(), false, 0);
    let mut letters = line.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '"' => {
                word.truncate(word.len() - usize::div_ceil(backslashes, 2));
                if backslashes % 2 == 1 || letters.next_if(|(_, next)| is_quoted && *next == '"').is_some() {
                    word.push('"');
                } else {
                    is_quoted = !is_quoted;
                }
            }
            _ if letter.is_whitespace() && !is_quoted => return (word, &line[at..]),
            _ => word.push(letter),
        }
        backslashes = if letter == '\\' { backslashes + 1 } else { 0 };
    }
    (word, "")
}

/// As `cmd` splits the arguments of its own commands, with these `separators` beside blanks.
pub fn split_plainly(line: &str, separators: &str) -> Vec<String> {
    let mut is_quoted = false;
    let ends_word = |letter: char| {
        is_quoted ^= letter == '"';
        !is_quoted && (letter.is_whitespace() || separators.contains(letter))
    };
    line.split(ends_word).filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

/// What follows `/c`, `/k` or `/r` at the start of a text. Git Bash needs the slash doubled.
pub fn cmd_script(text: &str) -> Option<&str> {
    let mut rest = text.strip_prefix("//").or_else(|| text.strip_prefix('/'))?;
    // Other switches may be in the same word, as in `/d/s/c`.
    while let [b'd' | b'D' | b's' | b'S' | b'q' | b'Q', b'/', ..] = rest.as_bytes() {
        rest = &rest[2..];
    }
    rest.strip_prefix(['c', 'C', 'k', 'K', 'r', 'R'])
}

/// The script that `cmd /c` makes of the words after it.
pub fn join_for_cmd(words: &[&str]) -> String {
    let quoted = |word: &&str| match words.len() > 1 && word.contains(char::is_whitespace) {
        true => format!("\"{word}\""),
        false => (*word).to_owned(),
    };
    let line = words.iter().map(quoted).collect::<Vec<_>>().join(" ");
    // It drops the first quote and the last, unless they are around a program's name.
    let Some((inside, after)) = line.strip_prefix('"').and_then(|rest| rest.rsplit_once('"')) else {
        return line;
    };
    let first = inside.split('"').next().unwrap_or_default().to_lowercase();
    let starts_with_folder = first.split(' ').next().is_some_and(|word| word.contains(['\\', '/']));
    let is_program = starts_with_folder && [".exe", ".bat", ".cmd"].iter().any(|end| first.ends_with(end));
    if is_program && !first.contains(['&', '|']) { line } else { format!("{inside}{after}") }
}
