//! A bound on how much the parser reads again.
//!
//! It tries a parenthesis as the parameters of an arrow function, and in TypeScript a `<` as the start of
//! a type. If that fails it goes back, and keeps the memory. Such tries nest, in TypeScript exponentially.

/// After these, a parenthesis is no call.
const KEYWORDS: [&str; 22] = [
    "abstract",
    "as",
    "asserts",
    "async",
    "await",
    "case",
    "default",
    "do",
    "else",
    "extends",
    "implements",
    "in",
    "infer",
    "is",
    "keyof",
    "new",
    "of",
    "readonly",
    "return",
    "satisfies",
    "throw",
    "yield",
];

/// After these, the parser reads a type even in JavaScript, and only then reports the error.
const BEFORE_TYPE: [&str; 7] = ["as", "satisfies", "implements", "extends", "declare", "interface", "type"];

/// A count for each way to parse.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub javascript: usize,
    pub typescript: usize,
}

#[derive(Default)]
pub struct Speculation {
    /// The tokens that may be read again, each as often as it may be.
    pub tokens: Counts,
    /// How often the current token may be read again.
    repeats: Counts,
    /// Whether a type may have started. Where no try ends, each start pays for one.
    may_be_in_type: bool,
    /// What has started each try, within how many brackets, and the repeats before it.
    open: Vec<(char, usize, Counts)>,
}

impl Speculation {
    /// `depth` counts the brackets that are open after the token. Where it is not known, no try ends.
    pub fn count(&mut self, before: &str, letter: char, rest: &str, depth: Option<usize>) {
        let is_left = |(_, own, _): &mut (char, usize, Counts)| {
            depth.is_some_and(|depth| *own > depth || (*own == depth && letter == ';'))
        };
        while let Some((.., outer)) =
            self.open.pop_if(|open| is_left(open) && (open.0 != '(' || letter != ';'))
        {
            self.repeats = outer;
        }
        let ends_type = letter == '>' && !before.ends_with('=');
        if let Some((.., outer)) =
            self.open.pop_if(|open| ends_type && open.0 == '<' && Some(open.1) == depth)
        {
            self.repeats = outer;
        }
        let Counts { javascript, typescript } = self.repeats;
        let twice = |repeats: usize| repeats.saturating_mul(2).saturating_add(1);
        let doubled = twice(typescript);
        // An escape may spell any word.
        let starts = |word: &str| {
            (letter == '\\' && rest.starts_with('u'))
                || word
                    .strip_prefix(letter)
                    .and_then(|end| rest.strip_prefix(end))
                    .is_some_and(|after| !after.starts_with(is_name_letter))
        };
        self.may_be_in_type |= BEFORE_TYPE.into_iter().any(starts);
        let inner = match letter {
            _ if starts("infer") => Some(Counts { javascript: twice(javascript), typescript: doubled }),
            '(' if self.may_be_in_type && !is_call(before) && may_hold_code(rest, &['{', '[', '/']) => {
                self.may_be_in_type = depth.is_some();
                Some(Counts { javascript: twice(javascript), typescript: doubled })
            }
            '(' if !is_call(before) && may_hold_code(rest, &['{', '[', '=', ':', '?', '/', '@', '\\']) => {
                Some(Counts { javascript: javascript.saturating_add(1), typescript: doubled })
            }
            '<' if may_hold_code(rest, &['(', '{', '[', '<', '/', '`', '"', '\'', '?', '-', '\\']) => {
                Some(Counts { javascript, typescript: doubled })
            }
            '<' => Some(self.repeats),
            // As in `a ? (b) : c => d`, where `c` may be a type.
            ':' if before.trim_end().ends_with([')', '/']) => {
                Some(Counts { javascript, typescript: typescript.saturating_add(1) })
            }
            _ => None,
        };
        if let Some(inner) = inner {
            self.open.extend(depth.map(|depth| (letter, depth, self.repeats)));
            self.repeats = inner;
        }
        self.tokens.javascript = self.tokens.javascript.saturating_add(self.repeats.javascript);
        self.tokens.typescript = self.tokens.typescript.saturating_add(self.repeats.typescript);
    }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn is_call(before: &str) -> bool {
    let start = before.trim_end_matches(is_name_letter);
    // An escape may spell a keyword.
    start.len() < before.len() && !KEYWORDS.contains(&&before[start.len()..]) && !start.ends_with(['\\', '}'])
}

/// A try that meets only names before it fails or ends has cost little.
fn may_hold_code(rest: &str, starts: &[char]) -> bool {
    let next = rest.trim_start_matches(|own: char| {
        is_name_letter(own) || own <= ' ' || !own.is_ascii() || "$,.|&".contains(own)
    });
    next.starts_with(starts) && !next.starts_with("==") && !next.starts_with("=>")
}
