//! What every runner comes to.

/// A script that a runner gives to a shell, or to the program that its `#!` line names.
#[derive(Debug, PartialEq, Eq)]
pub struct Recipe {
    pub script: String,
    /// Where it starts in the runner's file, counted from 1.
    pub line: usize,
}

/// The lines of a text with their numbers. One that ends in a backslash goes on in the next.
pub(super) fn continued_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut goes_on) = (Vec::<(usize, String)>::new(), false);
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let start = line.strip_suffix('\\').unwrap_or(line);
        match lines.last_mut().filter(|_| goes_on) {
            Some((_, earlier)) => earlier.push_str(start),
            None => lines.push((number, start.to_owned())),
        }
        goes_on = line.ends_with('\\');
    }
    lines
}
