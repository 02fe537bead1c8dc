//! What a response says that it cost. What the provider does not report is unknown.

use serde::Serialize;

use crate::json::Json;

const MAX_ITERATIONS: usize = 1024;
const MAX_TIER_BYTES: usize = 32;
const USUAL_TIERS: [&str; 8] = [
    "",
    "default",
    "auto",
    "standard",
    "standard_only",
    "on_demand",
    "unspecified",
    "traffic_type_unspecified",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// With the cached ones.
    pub input_tokens: Option<u32>,
    /// With the reasoning.
    pub output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u32>,
    /// Those of the writes that are kept for an hour or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long_cache_write_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_searches: Option<u32>,
    /// The speed or the service tier, unless it is the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<String>,
    /// The provider kept the request in one region.
    #[serde(skip)]
    pub is_regional: bool,
    /// If the provider ran models more than once for the response: each run, with its model where that is named.
    #[serde(skip)]
    pub iterations: Vec<(String, Usage)>,
}

impl Usage {
    /// No request is empty, so a count of zero for its input stands for none.
    pub fn is_complete(&self) -> bool {
        self.input_tokens.is_some_and(|count| count > 0) && self.output_tokens.is_some()
    }

    /// Takes the counts of the metrics that Bedrock adds to the end of a stream, if there are any.
    pub(super) fn complete_with(&mut self, metrics: Json<'_>) {
        let names =
            ["inputTokenCount", "outputTokenCount", "cacheReadInputTokenCount", "cacheWriteInputTokenCount"];
        if metrics.exists() {
            *self = Self { tier: self.tier.take(), ..of_bedrock(metrics, names) };
        }
    }

    fn tokens(&self) -> u32 {
        total([self.input_tokens, self.output_tokens]).unwrap_or_default()
    }

    /// Some servers count reasoning beside the output, and some show it only in the sum.
    fn with_reasoning(self, stated_sum: Option<u32>) -> Self {
        let Some(output) = self.output_tokens.filter(|_| self.input_tokens.is_some()) else { return self };
        let cached = total([self.cache_read_tokens, self.cache_write_tokens]);
        let beyond =
            stated_sum.map(|sum| sum.saturating_sub(self.tokens())).filter(|rest| Some(*rest) != cached);
        let uncounted = beyond.max(self.reasoning_tokens.filter(|reasoning| *reasoning > output));
        Self { output_tokens: total([Some(output), uncounted]), ..self }
    }

    fn add(&mut self, other: &Self) {
        for (own, more) in [
            (&mut self.input_tokens, other.input_tokens),
            (&mut self.output_tokens, other.output_tokens),
            (&mut self.cache_read_tokens, other.cache_read_tokens),
            (&mut self.cache_write_tokens, other.cache_write_tokens),
            (&mut self.long_cache_write_tokens, other.long_cache_write_tokens),
        ] {
            *own = total([*own, more]);
        }
    }
}

/// Of a Messages response. Its counts leave out a compaction, an advisor and a model that declined.
pub(super) fn of_message(response: Json<'_>) -> Usage {
    let usage = response.get("usage");
    let [speed, service_tier, region, tools, iterations] =
        usage.fields(["speed", "service_tier", "inference_geo", "server_tool_use", "iterations"]);
    let shared = Usage {
        tier: tier(speed).or_else(|| tier(service_tier)),
        is_regional: region.text() == "us",
        ..Usage::default()
    };
    let main = message_counts(usage, &shared);
    let (mut replies, mut others) = (Vec::new(), Vec::new());
    for iteration in iterations.items().take(MAX_ITERATIONS) {
        let [kind, model, lifetimes] = iteration.fields(["type", "model", "cache_creation"]);
        let mut own = message_counts(iteration, &shared);
        if !lifetimes.exists() {
            own.long_cache_write_tokens = main.long_cache_write_tokens.min(own.cache_write_tokens);
        }
        let is_reply = matches!(&*kind.text(), "" | "message" | "fallback_message");
        if is_reply { &mut replies } else { &mut others }.push((model.text().into_owned(), own));
    }
    // The list need not have the iterations that the main counts cover.
    let listed = replies.iter().map(|(_, own)| own.tokens()).fold(0, u32::saturating_add);
    if replies.is_empty() || listed < main.tokens() {
        replies = vec![(String::new(), main)];
    }
    let web_searches = count(tools.get("web_search_requests")).filter(|count| *count > 0);
    let mut sum = Usage { web_searches, ..shared };
    replies.append(&mut others);
    replies.iter().for_each(|(_, own)| sum.add(own));
    if let [(_, first), _, ..] = &mut replies[..] {
        first.web_searches = web_searches;
        sum.iterations = replies;
    }
    sum
}

fn message_counts(usage: Json<'_>, shared: &Usage) -> Usage {
    let [input, output_tokens, cache_read_tokens, written] = usage
        .fields(["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"])
        .map(count);
    let [short, long] = usage
        .get("cache_creation")
        .fields(["ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"])
        .map(count);
    let cache_write_tokens = written.max(total([short, long]));
    Usage {
        input_tokens: total([input, cache_read_tokens, cache_write_tokens]),
        output_tokens,
        cache_read_tokens,
        cache_write_tokens,
        long_cache_write_tokens: long.filter(|count| *count > 0),
        ..shared.clone()
    }
}

/// Of a Chat response, or of one of its chunks.
pub(super) fn of_completion(response: Json<'_>) -> Usage {
    let names = ["prompt_tokens", "completion_tokens", "prompt_tokens_details", "completion_tokens_details"];
    of_openai(response, names)
}

/// Of a response of the Responses API.
pub(super) fn of_response(response: Json<'_>) -> Usage {
    of_openai(response, ["input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details"])
}

/// `names` are those of the counts of input and output, and of the details of each.
fn of_openai(response: Json<'_>, names: [&str; 4]) -> Usage {
    let [usage, service_tier] = response.fields(["usage", "service_tier"]);
    let [input, output, of_input, of_output] = usage.fields(names);
    let [cache_hits, sum] = usage.fields(["prompt_cache_hit_tokens", "total_tokens"]);
    let counted = Usage {
        input_tokens: count(input),
        output_tokens: count(output),
        cache_read_tokens: count(of_input.get("cached_tokens").or(cache_hits)),
        cache_write_tokens: count(of_input.get("cache_write_tokens")),
        long_cache_write_tokens: long_writes(of_input),
        reasoning_tokens: count(of_output.get("reasoning_tokens")),
        tier: tier(service_tier),
        ..Usage::default()
    };
    counted.with_reasoning(count(sum))
}

/// Of a Gemini response, or of one of its chunks.
pub(super) fn of_content(response: Json<'_>) -> Usage {
    let names = [
        "promptTokenCount",
        "toolUsePromptTokenCount",
        "candidatesTokenCount",
        "thoughtsTokenCount",
        "cachedContentTokenCount",
    ];
    let usage = response.get("usageMetadata");
    let [prompt, for_tools, output, reasoning_tokens, cache_read_tokens] = usage.fields(names).map(count);
    let tier = usage.fields(["serviceTier", "trafficType"]).into_iter().find_map(tier);
    let (input_tokens, output_tokens) = match (total([prompt, for_tools]), total([output, reasoning_tokens]))
    {
        // A new cache has only a sum, all of which is input.
        (None, None) => count(usage.get("totalTokenCount")).map(|sum| (sum, 0)).unzip(),
        counts => counts,
    };
    Usage { input_tokens, output_tokens, cache_read_tokens, reasoning_tokens, tier, ..Usage::default() }
}

/// Of a Converse response, or of its `metadata` event.
pub(super) fn of_conversation(response: Json<'_>) -> Usage {
    let [usage, service_tier] = response.fields(["usage", "serviceTier"]);
    let long_writes = usage.get("cacheDetails").items().filter(|own| own.get("ttl").text() == "1h");
    Usage {
        long_cache_write_tokens: long_writes
            .filter_map(|own| count(own.get("inputTokens")))
            .reduce(u32::saturating_add),
        tier: tier(service_tier),
        ..of_bedrock(usage, ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"])
    }
}

/// `names` are those of the counts of uncached input, output, and the cache's reads and writes.
fn of_bedrock(counts: Json<'_>, names: [&str; 4]) -> Usage {
    let [input, output_tokens, cache_read_tokens, cache_write_tokens] = counts.fields(names).map(count);
    let input_tokens = total([input, cache_read_tokens, cache_write_tokens]);
    Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, ..Usage::default() }
}

/// The tier that a request asks for, in any API.
pub fn requested_tier<'a>(field_of_request: impl Fn(&str) -> Json<'a>) -> Option<String> {
    ["speed", "service_tier", "serviceTier"].into_iter().map(field_of_request).find_map(tier)
}

fn tier(json: Json<'_>) -> Option<String> {
    let name = Some(json.get("type").or(json)).filter(|json| json.is_string())?.text().to_lowercase();
    (name.len() <= MAX_TIER_BYTES && !USUAL_TIERS.contains(&name.as_str()))
        .then(|| name.trim_start_matches("on_demand_").to_owned())
}

fn long_writes(input_details: Json<'_>) -> Option<u32> {
    count(input_details.get("cache_write_tokens_details").get("ttl_12h_tokens")).filter(|count| *count > 0)
}

fn count(json: Json<'_>) -> Option<u32> {
    json.raw().parse().ok().filter(|count: &f64| *count >= 0.0).map(|count| count as u32)
}

/// Unknown only if every part is.
fn total<const N: usize>(parts: [Option<u32>; N]) -> Option<u32> {
    parts.into_iter().flatten().reduce(u32::saturating_add)
}
