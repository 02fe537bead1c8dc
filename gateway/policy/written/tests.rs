use proptest::prelude::*;

use super::*;
use crate::policy::budget::Budget;

fn put(path: &str, text: &str) -> Change {
    Change::certain(path, Operation::Put(Version::whole(text)))
}

fn replace(old: &str, new: &str) -> Operation {
    Operation::Replace { old: old.to_owned(), new: new.to_owned(), is_everywhere: false }
}

fn texts(changes: &[Change], path: &str) -> Vec<String> {
    let versions = WrittenFiles::new(changes, Some("/app")).versions(path, &Budget::full()).unwrap();
    versions.iter().map(|version| version.text.to_string()).collect()
}

#[test]
fn a_doubtful_change_leaves_the_earlier_text() {
    assert_eq!(texts(&[put("/a", "one"), put("/a", "two")], "/a"), ["two"]);
    assert_eq!(texts(&[put("/a", "one"), Change::possible("/a", replace("n", "r"))], "/a"), ["one", "ore"]);
    assert_eq!(
        texts(&[put("/a", "one"), Change::certain("/a", Operation::Copy("/unknown".into()))], "/a"),
        ["one"]
    );
}

#[test]
fn no_number_of_doubtful_changes_hides_a_version() {
    let edits = (0..100).map(|number| Change::possible("/a", Operation::Append(number.to_string().into())));
    let changes: Vec<_> = [put("/a", "first")].into_iter().chain(edits).collect();
    let texts = texts(&changes, "/a");
    assert!(texts.contains(&"first".to_owned()) && texts.iter().any(|text| text.ends_with("979899")));
    assert!(texts.len() < 120);
}

#[test]
fn a_copy_has_the_text_of_its_time_and_a_link_the_latest() {
    for (operation, expected) in
        [(Operation::Copy("/d".into()), "one"), (Operation::Link("/d".into()), "two")]
    {
        assert_eq!(
            texts(&[put("/d/a", "one"), Change::certain("/e", operation), put("/d/a", "two")], "/e/a"),
            [expected]
        );
    }
    let link = |from: &str, to: &str| Change::certain(from, Operation::Link(to.into()));
    assert_eq!(texts(&[put("/a", "one"), link("/b", "/a"), link("/a", "/b")], "/a"), ["one"]);
}

#[test]
fn a_diff_names_its_files_in_each_form() {
    let diff = "diff --git a/x b/y\nrename from x\nrename to y\ndiff --git a/n b/n\nnew file mode 100644\n\
        --- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+new\n--- \"a/o\\056txt\"\t2020\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n";
    let changes = read_diff(diff, None, false);
    for (path, operation) in [
        ("y", Operation::Copy("x".into())),
        ("x", Operation::Delete),
        ("n", Operation::Put(Version::whole("new\n"))),
        ("o.txt", Operation::Delete),
    ] {
        assert!(changes.contains(&(path.to_owned(), operation)), "{path}");
    }
    assert!(
        read_diff(diff, None, true).contains(&("o.txt".to_owned(), Operation::Put(Version::whole("old\n"))))
    );
}

proptest! {
    #![proptest_config(crate::seeded_cases(300))]

    #[test]
    fn a_diff_leads_to_the_text_that_it_was_made_from(old in "([a-f]\n){1,12}", new in "([a-f]\n){1,12}") {
        let numbered = |text: &str| text.lines().enumerate().map(|(at, line)| format!("<{at}{line}>\n")).collect::<String>();
        let (old, new) = (numbered(&old), numbered(&new));
        let diff = similar::TextDiff::from_lines(&old, &new).unified_diff().header("a/f", "b/f").to_string();
        let edits = read_diff(&diff, None, false).into_iter().map(|(path, operation)| Change::certain(path, operation));
        prop_assert_eq!(texts(&[put("f", &old)].into_iter().chain(edits).collect::<Vec<_>>(), "f"), [new]);
    }

    #[test]
    fn any_text_is_read_as_a_diff(text in "((--- |\\+\\+\\+ |diff --git |@@|rename to |[-+ é\"])[aé/ ]{0,4}\n){0,8}") {
        prop_assert!(read_diff(&text, Some(1), false).len() <= 4 * text.lines().count());
    }
}
