"""Token counts and prices. The replies follow each provider's published examples."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hguard.rules.events import Unpriced, Usage
from hguard.supervisor.base.masking import Masker
from hguard.supervisor.keys.meter import Meter, Reading, Tokens, cost_of

ANTHROPIC = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
ANTHROPIC |= {"cache_creation": {"ephemeral_1h_input_tokens": 40}}
RESPONSES = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 900}, "output_tokens": 50}
CHAT = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}, "completion_tokens": 50}
GEMINI = {
    "promptTokenCount": 1000,
    "cachedContentTokenCount": 900,
    "candidatesTokenCount": 20,
    "thoughtsTokenCount": 30,
}
GEMINI_PIECES = [
    {"candidates": [{"content": {"parts": []}}], "usageMetadata": {"promptTokenCount": 1000}, "modelVersion": "m"},
    {"candidates": [{"content": {"parts": []}}], "usageMetadata": GEMINI},
]
PIECE = {"model": "m", "choices": [{"delta": {"content": 'usage "usage":{"prompt_tokens":5}'}}], "usage": None}
SAID = {"candidates": [{"content": {"role": "model", "parts": [{"text": "8 bytes."}]}}]}
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
USUAL = Tokens(100, 50, 900)


def stream(*events, end="\n"):
    return "".join(f": ping{end}{end}event: x{end}data: {json.dumps(event)}{end}{end}" for event in events)


REPLIES = [
    ("messages", json.dumps({"model": "m", "usage": ANTHROPIC | {"output_tokens": 50}}), Tokens(10, 50, 900, 90, 40)),
    (
        "messages",
        stream(
            {"type": "message_start", "message": {"model": "m", "usage": ANTHROPIC | {"output_tokens": 1}}},
            {"type": "content_block_delta", "delta": {"text": "é"}},
            {"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": 50}},
            {"type": "message_stop"},
        ),
        Tokens(10, 50, 900, 90, 40),
    ),
    ("responses", json.dumps({"model": "m", "usage": RESPONSES}, indent=2), USUAL),
    (
        "responses",
        stream({"response": {"model": "m", "usage": None}}, {"delta": "a"}, {"response": {"usage": RESPONSES}}),
        USUAL,
    ),
    ("chat", "\n \n" + json.dumps({"model": "m", "usage": CHAT}), USUAL),
    ("chat", stream(PIECE, {"choices": [], "usage": CHAT}) + "data: [DONE]\n\n", USUAL),
    ("chat", stream(PIECE, {"usage": CHAT}).rstrip(), USUAL),
    ("chat", stream(PIECE, {"usage": CHAT}, end="\r"), USUAL),
    ("chat", "\ufeff" + json.dumps({"model": "m", "usage": CHAT}), USUAL),
    ("chat", f"\ufeffdata:{json.dumps({'model': 'm', 'usage': CHAT})}\n\n", USUAL),
    ("chat", f'data: {{"model": "m",\r\ndata: "usage": {json.dumps(CHAT)}}}\r\n\r\n', USUAL),
    ("chat", stream(PIECE, {"usage": CHAT}, {"choices": [{"delta": {"role": "assistant", "content": ""}}]}), USUAL),
    ("chat", stream(PIECE, {"x_groq": {"usage": CHAT}}), USUAL),
    ("chat", stream(PIECE, {"choices": [{"delta": {}, "usage": CHAT}]}), USUAL),
    ("chat", stream(PIECE, {"usage": CHAT | {"completion_tokens": 20, "total_tokens": 1050}}), USUAL),
    ("chat", stream(PIECE, {"usage": CHAT | {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 900}}), USUAL),
    ("gemini", json.dumps({"modelVersion": "m", "usageMetadata": GEMINI}), USUAL),
    ("gemini", stream(*GEMINI_PIECES, end="\r\n"), USUAL),
    ("gemini", json.dumps(GEMINI_PIECES), USUAL),
]


def read(kind, reply, size=1 << 20, request=b""):
    reading, data = Reading(kind, "http://gateway.test/v1"), reply.encode()
    reading.sent(request)
    for start in range(0, len(data), size):
        reading.feed(data[start : start + size])
    reading.end()
    return reading


@pytest.mark.parametrize(("kind", "reply", "tokens"), REPLIES)
def test_each_format_in_pieces_of_any_size(kind, reply, tokens):
    for size in (1, 7, 1 << 20):
        reading = read(kind, reply, size)
        assert (reading.tokens, reading.models, reading.is_estimate) == (tokens, ["m"], False)


@pytest.mark.parametrize("usage", [None, [], "many", {"prompt_tokens": -5}, {"prompt_tokens": float("inf")}])
def test_a_reply_without_sound_counts_is_estimated_and_an_image_is_not_taken_for_words(usage):
    request = b'{"model": "asked", "text": "%b", "image": "%b"}' % (b"word " * 80, b"QUJD" * 9999)
    reading = read("chat", stream(PIECE, PIECE, {"usage": usage}), request=request)
    assert (reading.tokens.output, reading.models, reading.is_estimate) == (18, ["m", "asked"], True)
    assert 100 < reading.tokens.fresh < 600


@pytest.mark.parametrize(
    ("kind", "reply", "output"),
    [
        ("responses", stream({"type": "response.created", "response": {"usage": None}}), 0),  # cut while it thinks
        ("chat", stream(*[{"choices": [{"delta": {"content": "word " * 80}}]}] * 2), 200),
        ("chat", stream({"usage": {"prompt_tokens": 100}}, PIECE | {"choices": [{"delta": {"content": "a"}}]}), 1),
        ("gemini", stream(*[SAID | {"usageMetadata": {"promptTokenCount": 100}}] * 2), 4),
        (
            "messages",
            stream(
                {"message": {"usage": {"input_tokens": 100}}},
                {"delta": {"type": "input_json_delta", "partial_json": "word" * 100}},
                OVERLOADED,
            ),
            100,
        ),
    ],
)
def test_a_stream_that_ends_before_its_counts_is_estimated_by_its_words(kind, reply, output):
    reading = read(kind, reply, request=b"word " * 80)
    assert (reading.tokens, reading.is_estimate) == (Tokens(100, output), True)


@pytest.mark.parametrize("reply", ["", stream(OVERLOADED), json.dumps({"error": {"code": 502}})])
def test_a_call_that_brings_only_an_error_costs_nothing(reply):
    assert read("chat", reply, request=b"word " * 80).tokens == Tokens()


@given(st.lists(st.sampled_from(["sk-sk-1", "sk-", "s", "k-1", "1", " ", "/", "\\/", "%2F"])), st.integers(1, 9))
def test_a_key_is_masked_the_same_however_a_reply_is_cut(words, size):
    data, stream = "".join(words).encode(), Masker(["sk-sk-1/"], shapes=()).stream()
    passed = b"".join(stream.feed(data[start : start + size]) for start in range(0, len(data), size)) + stream.flush()
    assert passed == data.replace(b"sk-sk-1/", b"***").replace(b"sk-sk-1\\/", b"***").replace(b"sk-sk-1%2F", b"***")


def test_prices_come_from_the_user_or_the_list_and_an_unknown_one_is_not_zero():
    tokens = Tokens(1000, 2000, 10_000, 4000, 1000)
    # Anthropic's published prices: $3 in, $15 out, $0.30 to read the cache, $3.75 and $6 to write it.
    sonnet = pytest.approx((3000 + 30_000 + 3000 + 3000 * 3.75 + 6000) / 1e6)
    assert cost_of(tokens, ["claude-sonnet-4-5-20250929"], "https://api.anthropic.com/v1/messages", {}) == sonnet
    assert cost_of(tokens, ["alias", "anthropic/claude-sonnet-4-5"], "http://gateway.test", {}) == sonnet
    assert cost_of(Tokens(1000, 1000), ["gpt-4o"], "https://api.openai.com/v1/responses", {}) == pytest.approx(0.0125)
    assert cost_of(tokens, ["scripted"], "https://api.openai.com/v1/responses", {}) is None
    own = {"gpt-4o": {"input": 1, "output": 2, "cache_read": 0.5}, "free": {"input": 0, "output": 0}}
    assert cost_of(tokens, ["gpt-4o-2024", "gpt-4o"], "", own) == pytest.approx(0.014)
    assert cost_of(tokens, ["free"], "", own) == 0


def call(meter, model="m", between=lambda: None):
    reading = read("chat", stream({"model": model, "usage": CHAT}))
    refusal = meter.admit(reading)
    between()
    meter.settle(reading)
    return refusal


def total(events):
    usages = [event for event in events if isinstance(event, Usage)]
    return sum(usage.tokens for usage in usages), round(sum(usage.cost for usage in usages), 6)


PRICES = {"m": {"input": 1000, "output": 1000, "cache_read": 0}}


def test_nothing_is_counted_twice_whichever_figure_comes_first():
    meter = Meter((events := []).append, PRICES)
    call(meter)
    meter.claim(150, 9.0)
    call(meter, between=lambda: meter.claim(150, 9.0))
    assert total(events) == (300, 0.3)


def test_the_agents_figures_count_for_calls_that_the_proxy_did_not_see_or_could_not_price():
    meter = Meter((events := []).append, PRICES)
    meter.claim(0, 0.25)
    meter.claim(500, 0.25)
    assert total(events) == (500, 0.5)
    meter = Meter((events := []).append, PRICES)
    for _ in range(2):
        assert call(meter, "scripted") is None
        meter.claim(150, 0.25)
    assert (total(events), events.count(Unpriced("scripted"))) == ((300, 0.5), 1)


def test_a_guess_at_a_running_call_refuses_no_other():
    meter, running = Meter([].append, PRICES, lambda tokens, _: "spent" if tokens else None), Reading("chat", "")
    assert meter.admit(running) is None
    running.sent(b"a long conversation, which the cache holds")
    running.feed(stream(PIECE).encode())
    assert call(meter) is None


@pytest.mark.parametrize(
    ("kind", "model", "asked", "given", "factor"),
    [
        ("responses", "gpt-5", "", {"service_tier": "priority"}, 2),
        ("responses", "gpt-5", '"service_tier": "priority"', {}, 2),
        ("responses", "gpt-5", '"service_tier": "priority"', {"service_tier": "default"}, 1),
        ("responses", "gpt-5", "", {"service_tier": "flex"}, 0.5),
        ("messages", "claude-opus-5-6", "", {"usage": RESPONSES | {"speed": "fast", "service_tier": "standard"}}, 2),
        ("responses", "m", "", {"service_tier": "priority"}, 2),
    ],
)
def test_a_faster_tier_is_priced_as_such(kind, model, asked, given, factor):
    def cost(request, reply):
        meter, reading = Meter((events := []).append, PRICES), Reading(kind, "")
        meter.admit(reading)
        reading.sent(request.encode())
        reading.feed(stream({"model": model, "usage": RESPONSES} | reply).encode())
        meter.close()
        return events[0].cost

    assert cost(asked, given) == pytest.approx(factor * cost("", {}))


def test_the_agents_higher_figure_counts_unless_the_user_has_given_the_price():
    meter = Meter((events := []).append, {})
    call(meter, "gpt-4o")
    meter.claim(150, 9.0)
    assert total(events) == (150, 9.0)


def test_the_agents_counts_are_priced_where_no_proxy_sees_its_calls():
    meter = Meter((events := []).append, PRICES)
    meter.claim(150, 0, "m", USUAL)
    meter.claim(0, 0.1)
    assert total(events) == (150, 0.15)
