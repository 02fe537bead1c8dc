use proptest::prelude::*;

use super::just::Justfile;
use super::make::Makefile;
use super::package::PackageRun;
use super::{Recipe, git_alias};
use crate::policy::budget::Budget;

fn scripts(recipes: Vec<Recipe>) -> Vec<String> {
    let all = recipes.into_iter().filter(|recipe| !recipe.script.is_empty());
    all.map(|recipe| format!("{}: {}", recipe.line, recipe.script.trim())).collect()
}

#[test]
fn make_runs_a_target_with_what_it_needs_and_nothing_else() {
    let text = "OUT := build\nOUT += dist\nNOW := $(shell date)\n.PHONY: all\nall: a.o\n\t@echo $$x $@\n\
        %.o: %.c\n\tcc $< \\\n\t  -c\nclean: ; -$(RM) -r $(OUT) $(HOME)\r\n";
    let run = |settings: &[(&str, &str)], goals: &[&str]| {
        scripts(Makefile::read(text, settings, &Budget::full()).unwrap().recipes(goals).unwrap())
    };
    assert_eq!(run(&[], &[]), ["3: date", "6: echo $x all", "8: cc a.c \t  -c"]);
    assert_eq!(run(&[], &["clean"]), ["3: date", "10: rm -f -r build dist ${HOME}"]);
    assert_eq!(run(&[("OUT", "/")], &["clean"])[1], "10: rm -f -r / ${HOME}");
}

#[test]
fn just_fills_in_variables_and_arguments() {
    let text = "out := 'a' / \"b\"\nalias c := clean\n\nfirst: (clean 'x')\n  @echo first\n\n\
        clean what *flags='-r': # note\n  rm {{ flags }} {{out}}/{{what}}\n\nlong:\n  #!/bin/sh\n  cd a\n  ls\n";
    let run =
        |words: &[&str]| scripts(Justfile::read(text, &[], &Budget::full()).unwrap().recipes(words).unwrap());
    assert_eq!(run(&[]), ["5: echo first", "8: rm -r a/b/x"]);
    assert_eq!(run(&["c", "y", "-f", "-v"]), ["8: rm -f -v a/b/y"]);
    assert_eq!(run(&["long"]), ["11: #!/bin/sh\ncd a\nls"]);
}

#[test]
fn a_package_runs_its_script_and_that_scripts_hooks() {
    let text = "{\"bin\": {\"test\": \"no\"},\n\"scripts\": {\"pretest\": \"a\",\n\"test\": \"b\", \"postinstall\": \"c\"}}";
    let run = |line: &str| {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let run = PackageRun::of(&words[0], &words[1..]).unwrap_or_default();
        scripts(run.recipes(text, &run.arguments.join(" "), &Budget::full()).unwrap())
    };
    assert_eq!(run("npm --prefix web t -- -u"), ["2: a", "3: b -u"]);
    assert_eq!(run("yarn test --ignore-scripts"), ["3: b --ignore-scripts"]);
    assert_eq!(run("pnpm install"), ["3: c"]);
    for line in ["npm install left-pad", "npm run", "bun test", "node test", "npm view test"] {
        assert_eq!(run(line), [""; 0], "{line}");
    }
}

#[test]
fn an_alias_is_found_only_in_its_section() {
    let text = "[user]\n\tgo = no\n[Alias]\n\tGo = \"!a; \\\"b\\\"\" # note\n\tother = log\n";
    assert_eq!(scripts(git_alias::recipes(text, false, "go")), ["4: a; \"b\""]);
}

proptest! {
    #![proptest_config(crate::seeded_cases(500))]

    #[test]
    fn any_text_is_read_within_the_budget(text in "(a|é|%|:|=|\\$|\\(|\\)|\\{\\{|\\}\\}|\n|\t| |'|`|\\\\|call |\\+){0,40}") {
        let budget = Budget::full();
        let lines = text.lines().count();
        let made = Makefile::read(&text, &[], &budget).and_then(|file| file.recipes(&["a"])).unwrap_or_default();
        let done = Justfile::read(&text, &[], &budget).and_then(|file| file.recipes(&[])).unwrap_or_default();
        prop_assert!(made.iter().chain(&done).all(|recipe| (1..=lines).contains(&recipe.line)));
    }
}
