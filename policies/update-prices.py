"""Prints prices.toml from the list in the package genai-prices, which tests/requirements.txt pins.

To update the table, raise that pin and `AS_OF`, run `tests/install-all`, and then:

    target/python/bin/python policies/update-prices.py > policies/prices.toml
"""

import json
import re
from collections.abc import Iterator
from datetime import date
from importlib.metadata import distribution
from typing import Any

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

AS_OF = date(2026, 12, 29)
# For each maker, how the names of its own models start. Some makers also sell the models of others.
MAKERS = {
    "anthropic": "claude-",
    "aws": "nova-",
    "deepseek": "deepseek-",
    "google": "gemini-",
    "minimax": "minimax-",
    "mistral": "(code|dev|magi|mini|mi)stral",
    "moonshotai": "kimi-",
    "openai": r"gpt-|codex-|o\d",
    "x-ai": "grok-",
    "zai": "glm-",
}
# Models that do not answer with text and calls, names that are no model's, and one that `-latest` must not lead to.
LEFT_OUT = re.compile(
    r"image|audio|sonic|tts|live|realtime|transcribe|embed|voice|ocr|banana|omni|:|\.ft-|@|/|^gemini-pro$"
)
# Names in use that the list matches only by a pattern.
MORE_NAMES = ["gpt-5-codex", "gpt-5.1-codex", "gpt-5.1-codex-max", "gpt-5.2-codex", "gpt-5.6"]
# Its new price holds for the Gemini API, which now answers with another model. Vertex AI charges the old, higher one.
AT_FIRST_PRICE = ["gemini-2.5-pro"]
# The list has no rate for OpenAI's cache writes of 12 hours. In LiteLLM 1.115's, they cost twice as much as the others.
LONG_WRITE_FACTOR = 2
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "long_cache_write": "cache_write_1h_mtok",
}
PROVIDERS = {provider.id: provider for provider in providers}


def start_of(constraint: object) -> date:
    return constraint.start_date if isinstance(constraint, StartDateConstraint) else date.min


def rates(price: ModelPrice, is_long: bool = False) -> dict[str, float]:
    found = {name: getattr(price, field, None) for name, field in RATES.items()}
    known = {
        name: float((rate.tiers[-1].price if is_long else rate.base) if isinstance(rate, TieredPrices) else rate)
        for name, rate in found.items()
        if rate is not None
    }
    if "cache_write" in known:
        known.setdefault("long_cache_write", known["cache_write"] * LONG_WRITE_FACTOR)
    return known


def price_on(model: ModelInfo, day: date) -> ModelPrice:
    """Where the price depends on the hour, the highest."""
    if isinstance(model.prices, ModelPrice):
        return model.prices
    if model.id in AT_FIRST_PRICE:
        return model.prices[0].prices
    started = [own for own in model.prices if start_of(own.constraint) <= day]
    by_date = [own for own in started if isinstance(own.constraint, StartDateConstraint | None)]
    possible = [by_date[-1].prices, *(own.prices for own in started if own not in by_date)]
    return max(possible, key=lambda price: rates(price).get("output", 0))


def factor(changed: ModelPrice, usual: ModelPrice) -> float:
    """The highest among the rates, so that no use is charged too little."""
    base = rates(usual)
    return round(max((rate / base[name] for name, rate in rates(changed).items() if base.get(name)), default=1), 3)


def entry_on(model: ModelInfo, day: date) -> dict[str, Any]:
    price = price_on(model, day)
    entry: dict[str, Any] = rates(price)
    # Only Anthropic counts searches in its usage.
    if model.id.startswith("claude-") and (searches := getattr(price, "web_searches_kcount", None)):
        entry["web_search"] = float(searches) / 1000
    if isinstance(tiered := price.input_mtok, TieredPrices):
        entry["long_context"] = {"above": tiered.tiers[0].start, **rates(price, is_long=True)}
    tiers = {
        # The list may have changed the usual price since, and left the tier's as it was.
        tier: max(factor(variant.prices, usual) for usual in [price, price_on(model, start_of(variant.constraint))])
        for variant in model.price_variants or []
        if start_of(variant.constraint) <= day
        and len(variant.when) == 1
        and (tier := variant.when.get("speed") or variant.when.get("service_tier"))
        and tier != "default"
    }
    if tiers:
        entry["tiers"] = tiers
    on_bedrock = (own for own in PROVIDERS["aws"].models if own.id.startswith("regional."))
    for regional in on_bedrock:
        if re.fullmatch(
            rf"regional\.\w+\.{re.escape(own_name(model))}(-\d{{8}})?(-v\d(:0)?)?",
            regional.id,
        ):
            more = round(rates(price_on(regional, day))["input"] / entry["input"], 3)
            entry |= {"regional": more} if more > 1 else {}
    changes = [] if isinstance(model.prices, ModelPrice) else [start_of(own.constraint) for own in model.prices]
    if later := [change for change in changes if change > day and model.id not in AT_FIRST_PRICE]:
        entry["later"] = {"from": min(later).isoformat(), "price": entry_on(model, min(later))}
    return entry


def own_name(model: ModelInfo) -> str:
    """Amazon's models are listed only by their ids on Bedrock."""
    on_bedrock = re.fullmatch(r"(?:global\.)?amazon\.(.*?)-v\d:\d", model.id)
    return on_bedrock[1] if on_bedrock else model.id.removesuffix("-latest")


def stated_names(clause: object) -> Iterator[str]:
    for inner in getattr(clause, "or_", []):
        yield from stated_names(inner)
    if name := getattr(clause, "equals", None):
        yield name


def identity(name: str) -> tuple[str, ...]:
    """Equal for the spellings that the gateway takes for one name."""
    words, numbers = re.findall("[a-z]+", name), re.findall(r"\d+", name)
    return (*words, *(numbers[:-1] if numbers[1:] and numbers[-1] == "0" else numbers))


def table() -> dict[str, dict[str, Any]]:
    entries: dict[tuple[str, ...], tuple[str, dict[str, Any]]] = {}
    for maker, start in MAKERS.items():
        models = PROVIDERS[maker].models
        names = [(own_name(model), model) for model in models]
        names += [(name, model) for model in models for name in MORE_NAMES if model.is_match(name)]
        names += [(name, model) for model in models for name in stated_names(model.match)]
        for name, model in names:
            name, entry = name.lower(), entry_on(model, AS_OF)
            if not re.match(start, name) or LEFT_OUT.search(name) or not (entry.get("input") and entry.get("output")):
                continue
            entry |= {"window": model.context_window} if model.context_window else {}
            undated = entries.get(identity(re.sub(r"-(\d{4}-?\d\d-?\d\d|latest)$", "", name)))
            if not undated or undated[1] != entry:
                entries.setdefault(identity(name), (name, entry))
    return dict(sorted(entries.values(), key=lambda own: own[0]))


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {as_toml(own)}" for key, own in value.items()) + " }"
    return json.dumps(value)


source = distribution("genai-prices")
print(f"# List prices on {AS_OF}, written by update-prices.py. docs/prices.md explains the keys.")
print(
    f"# They are from genai-prices {source.version} (https://github.com/pydantic/genai-prices), under this licence:\n#"
)
for line in (source.read_text("licenses/LICENSE") or "").splitlines():
    print(f"# {line}".rstrip())
print()
for name, entry in table().items():
    print(f'"{name}" = {as_toml(entry)}')
