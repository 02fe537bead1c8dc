use proptest::prelude::*;

use super::*;
use crate::policy::written::Version;

const LANGUAGES: [Language; 4] = [Language::Python, Language::JavaScript, Language::Perl, Language::Ruby];
/// What the four grammars and libraries are made of, between spaces.
const PIECES: &str = "( ) [ ] { } ' \" ` / \\ # $ @ % & * < > << <<A <<~' A = => -> . , ; : :: ? ! | + - 0 -1 é \0 \u{2} \n \n\t \
    #{ ${ f\" %w( q{ s/ s{ =cut x $x @x %s {} def sub do end if else for in while try except class lambda function return \
    import my const print open( system( eval( os.system( require( .format( .split( .join( .slice( .replace( Path( .parent";

#[derive(Default)]
struct Recorder(Vec<Effect>);

impl Host for Recorder {
    fn report(&mut self, effect: &Effect, _: Site<'_>) -> Result<(), Stopped> {
        self.0.push(effect.clone());
        Ok(())
    }

    fn written(&mut self, _: &str) -> Result<Vec<(String, Version)>, Stopped> {
        Ok(Vec::new())
    }

    fn variable(&mut self, _: &str) -> Result<Vec<Option<String>>, Stopped> {
        Ok(vec![None])
    }

    fn absolute(&mut self, path: &str) -> Result<String, Stopped> {
        Ok(path.to_owned())
    }
}

fn effects(language: Language, text: &str, first_line: Option<usize>) -> Result<Vec<Effect>, Stopped> {
    let mut recorder = Recorder::default();
    let program = Program {
        language,
        text,
        path: None,
        first_line,
        arguments: &[],
        preloaded: &[],
        earlier: &[],
        is_test: false,
    };
    read_code(&program, &mut recorder, &Budget::full()).map(|()| recorder.0)
}

proptest! {
    #![proptest_config(crate::seeded_cases(1000))]

    #[test]
    fn any_short_text_is_read_within_the_budget(
        pieces in prop::collection::vec((prop::sample::select(PIECES.split(' ').collect::<Vec<_>>()), any::<bool>()), 0..24),
    ) {
        let text: String = pieces.iter().flat_map(|(piece, is_spaced)| [*piece, if *is_spaced { " " } else { "" }]).collect();
        for language in LANGUAGES {
            prop_assert!(effects(language, &text, None).is_ok());
        }
    }

    #[test]
    fn a_quoted_command_is_found_as_it_is_and_only_where_it_is_run(command in "[a-z][a-z0-9 ();#{}<>|&*/=é-]{0,30}") {
        let runners = ["os.system", "child_process.execSync", "system", "system"];
        for (language, runner) in LANGUAGES.into_iter().zip(runners) {
            let script = Effect::Script { text: command.clone(), directory: ".".to_owned(), input: None };
            prop_assert_eq!(effects(language, &format!("{runner}('{command}')"), Some(1)).unwrap(), [script]);
            prop_assert_eq!(effects(language, &format!("print('{command}')"), Some(1)).unwrap(), []);
        }
    }

    #[test]
    fn quoted_words_are_split_back(words in prop::collection::vec("[a-z '\"\\\\$]{0,6}", 0..5)) {
        let line: Vec<_> = words.iter().map(|word| texts::quoted(word)).collect();
        prop_assert_eq!(texts::split_words(&line.join(" ")), words);
    }
}
