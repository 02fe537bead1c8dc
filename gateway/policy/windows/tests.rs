use proptest::prelude::*;

use super::{Limit, batch, command_line, powershell};
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::shell::{Language, join_quoted, read_script_among};
use crate::policy::written::WrittenFiles;

const POWERSHELL_TOKENS: &str = r#"( |\n|;|\||&|&&|\(|\)|\{|\}|\[|\]|\$\(|@\(|@\{|@"\n|\n"@|'|"|“|`|#|<#|#>|\$a|\$env:b|\$_|\.|::|,|=|\+|-f|-join|-r|–Force|--%|>|2>&1|\?|:|1|é|\*|~|\\|C:|if|else|foreach|in|function|param|switch|class|rm|gci|iex|cd|%|cmd /c|Join-Path|Trim|\[string\]){0,24}"#;
const CMD_TOKENS: &str = r#"( |\n|&|&&|\||\(|\)|\^|"|%|%%|%a%|!a!|%~dp0|%~é|%1|:|@|>|2>&1|<|=|==|,|é|\*|\\|C:|/s|/f|if |else |exist |for %a in |do |set |call |start |rem |echo|rd|cd|cmd /c|pwsh -c ){0,24}"#;

fn read(script: (Language, &str), budget: &Budget) -> Option<usize> {
    let place = Place::new(None, Some(r"C:\app"), None);
    read_script_among(&WrittenFiles::default(), &[], script, place.cwd.as_deref(), &place, budget)
        .ok()
        .map(|all| all.len())
}

#[test]
fn a_command_line_is_split_as_the_c_runtime_does() {
    for (line, words) in [
        (r#""a b c" d  e"#, &["a b c", "d", "e"][..]),
        (r#""ab\"c" "\\" d"#, &["ab\"c", r"\", "d"]),
        (r#"a\\\b d"e f"g "" h"#, &[r"a\\\b", "de fg", "", "h"]),
        (r#"a\\\"b a\\\\"b c""#, &[r#"a\"b"#, r"a\\b c"]),
        (r#"CMD.exe /d /c "a "b c"""#, &["CMD.exe", "/d", "/c", r#""a "b c"""#]),
    ] {
        assert_eq!(command_line::split(line), words, "{line}");
    }
}

#[test]
fn nesting_ends_at_a_limit_and_a_long_chain_is_flat() {
    for opening in
        ["(", "{", "$(", "@{a=", "\"$(", "-not ", "[int]", "$a=", "if(1){", "$a[", "$a.b(", "a {", "$a.$("]
    {
        let parsed = powershell::parse(&opening.repeat(1000), None, &Budget::full());
        assert_eq!(parsed.err(), Some(Limit::Depth), "{opening}");
    }
    for opening in ["(", "if a==b ", "for %a in (b) do "] {
        assert_eq!(
            batch::parse(&opening.repeat(1000), None, &Budget::full()).err(),
            Some(Limit::Depth),
            "{opening}"
        );
    }
    for link in ["+1", ".a", ",1", "[0]", "|a", "&&a"] {
        let script = format!("$a{}", link.repeat(5000));
        assert!(powershell::parse(&script, None, &Budget::full()).unwrap().is_complete, "{link}");
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(3000))]

    #[test]
    fn any_text_is_read_and_a_small_budget_changes_nothing_but_by_running_out(
        powershell in POWERSHELL_TOKENS,
        cmd in CMD_TOKENS,
        work in 0..100_000_usize,
    ) {
        let as_file = format!("printf %s {} > a.bat; ./a.bat b", join_quoted(&[&cmd]));
        let as_line = join_quoted(&["cmd", "/c", &cmd]);
        for script in [(Language::PowerShell, &*powershell), (Language::Bash, &as_file), (Language::Bash, &as_line)] {
            let small = read(script, &Budget::new(work, 1 << 20));
            prop_assert!(small.is_none() || small == read(script, &Budget::full()));
            prop_assert!(read(script, &Budget::full()).is_some());
        }
    }
}
