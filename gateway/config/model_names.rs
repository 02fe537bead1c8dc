//! Which model a cloud's name stands for, as far as lists of models and fallbacks need to know. No I/O.

use std::collections::BTreeMap;

/// Of the profiles that Bedrock defines, which spread requests over regions.
const AREAS: [&str; 9] = ["global", "us", "us-gov", "eu", "apac", "au", "jp", "ca", "in"];
/// Any other ARN ends in an id or a name of its owner's, which says nothing of its model.
const NAMING_ARNS: [&str; 2] = [":foundation-model/", ":inference-profile/"];

/// An upstream's own names, such as its deployments, and the model behind each.
#[derive(Clone, Debug, Default)]
pub struct ModelNames(Vec<(String, String)>);

impl ModelNames {
    pub(super) fn new(table: BTreeMap<String, String>) -> Self {
        Self(table.iter().map(|(name, model)| (name.trim().to_owned(), model.trim().to_owned())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The model that the table gives for a name. Bedrock takes a profile by its ARN, and by the id at that ARN's end.
    pub fn model_of(&self, name: &str) -> Option<&str> {
        let is_id_of = |arn: &str, id: &str| {
            arn.starts_with("arn:")
                && arn.rsplit_once('/').is_some_and(|(_, own)| own.eq_ignore_ascii_case(id))
        };
        let is_same =
            |own: &str| own.eq_ignore_ascii_case(name) || is_id_of(own, name) || is_id_of(name, own);
        self.0.iter().find(|(own, _)| is_same(own)).map(|(_, model)| model.as_str())
    }

    /// Every way to write what `name` stands for on this upstream, in lower case, from the name itself on.
    pub fn spellings(&self, name: &str) -> Vec<String> {
        [name].into_iter().chain(self.model_of(name)).flat_map(spellings).collect()
    }

    /// This upstream's name for the model with those spellings.
    pub fn name_for(&self, wanted: &[String]) -> Option<&str> {
        let with_model =
            |spelling: &String| self.0.iter().find(|(_, model)| model.eq_ignore_ascii_case(spelling));
        let with_name =
            |spelling: &String| self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(spelling));
        let found = wanted.first().and_then(with_name).or_else(|| wanted.iter().find_map(with_model));
        found.map(|(name, _)| name.as_str())
    }
}

/// Whether it is an ARN that does not say which model it leads to.
pub(super) fn names_no_model(name: &str) -> bool {
    name.starts_with("arn:") && !NAMING_ARNS.iter().any(|kind| name.contains(kind))
}

/// A name, and then the same with less and less of what a cloud adds to it. Unlike a price, a permission must not go
/// by likeness, so only those exact forms count.
fn spellings(name: &str) -> Vec<String> {
    let name = name.to_lowercase();
    let mut all = vec![name.clone()];
    let in_arn = NAMING_ARNS.iter().find_map(|kind| Some(name.strip_prefix("arn:")?.split_once(kind)?.1));
    let id = in_arn.unwrap_or(&name);
    if id.contains('/') {
        return all;
    }
    let local = id.split_once('.').filter(|(area, _)| AREAS.contains(area)).map_or(id, |(_, rest)| rest);
    all.extend([id, local].map(str::to_owned));
    if let Some((maker, model)) = local.split_once('.').filter(|(maker, model)| is_maker(maker, model)) {
        // DeepSeek's are `deepseek.r1` and `deepseek.v3`.
        let is_nameless = model.as_bytes().get(1).is_some_and(u8::is_ascii_digit) && maker == "deepseek";
        let model = without_version(model);
        let model = if is_nameless { format!("{maker}-{model}") } else { model.to_owned() };
        all.extend([model.clone(), without_date(&model).to_owned()]);
    } else if let Some((model, version)) = id.split_once('@') {
        let model = without_version(model);
        all.extend(is_date(version).then(|| format!("{model}-{version}")));
        all.extend((is_date(version) || matches!(version, "default" | "latest")).then(|| model.to_owned()));
    }
    all.dedup();
    all
}

/// As in `anthropic.claude` and `ai21.jamba`, and not in `gpt-4.1` or `llama3.3`.
fn is_maker(maker: &str, model: &str) -> bool {
    maker.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && model.starts_with(|first: char| first.is_ascii_alphabetic())
}

/// Without `-v1`, `-v2:0`, `-v1:0:200k` or `-1:0`.
fn without_version(model: &str) -> &str {
    let (model, has_colon) = model.split_once(':').map_or((model, false), |(start, _)| (start, true));
    let is_version = |last: &str| {
        matches!(last.as_bytes(), [b'v', b'0'..=b'9'])
            || (has_colon && matches!(last.as_bytes(), [b'0'..=b'9']))
    };
    model.rsplit_once('-').filter(|(_, last)| is_version(last)).map_or(model, |(start, _)| start)
}

fn without_date(model: &str) -> &str {
    model.rsplit_once('-').filter(|(_, last)| is_date(last)).map_or(model, |(start, _)| start)
}

fn is_date(text: &str) -> bool {
    text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_last_spelling_is_the_makers_own() {
        for (name, barest) in [
            ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
            ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
            ("anthropic.claude-sonnet-5", "claude-sonnet-5"),
            ("arn:aws:bedrock:us-east-1::foundation-model/amazon.nova-pro-v1:0:300k", "nova-pro"),
            ("openai.gpt-oss-120b-1:0", "gpt-oss-120b"),
            ("us.deepseek.r1-v1:0", "deepseek-r1"),
            ("Claude-3-5-Sonnet-v2@20241022", "claude-3-5-sonnet"),
        ] {
            assert_eq!(spellings(name).last().map(String::as_str), Some(barest));
        }
    }

    #[test]
    fn other_names_have_one_spelling() {
        let custom = "arn:aws:bedrock:us-east-1:1:custom-model/anthropic.claude-haiku-4-5/abc";
        for name in
            ["gpt-4.1", "llama3.3:70b", "claude-haiku-4-5-20251001", "a/b.claude", "claude@other", custom]
        {
            assert_eq!(spellings(name), [name]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_spelling_has_a_word_that_the_name_lacks(name in "(arn:|:inference-profile/|us|v1|é|[a-c0-9]{1,8}|[-.:@/]){0,9}") {
            for spelling in spellings(&name) {
                prop_assert!(spelling.split('-').all(|word| name.contains(word)), "{spelling}");
            }
        }
    }
}
