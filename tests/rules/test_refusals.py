"""The replies follow the providers' documents and public reports. The words are what the real agents print."""

import json
import random
from datetime import UTC, datetime

import pytest

from hguard.rules.refusals import refusal_of

NOW, HOUR = datetime(2026, 12, 30, 22, 0, tzinfo=UTC), 3600
GOOGLE = "You exceeded your current quota, please check your plan and billing details. Please retry in 23.1s."
CASES = [
    (503, '{"error": {"code": "server_is_overloaded"}}', "outage", None),
    (529, "Overloaded", "outage", None),
    (503, "The authentication service is down", "outage", None),
    (429, "No capacity available for model gemini-3-pro on the server", "outage", None),
    (0, "Selected model is at capacity. Please try a different model.", "outage", None),
    (0, "stream disconnected before completion: error sending request", "outage", None),
    (0, "An unexpected critical error occurred: The service is currently unavailable. (Status: 503)", "outage", None),
    (0, "Connection error.", "outage", None),
    (429, "", "limit", None),
    (0, "Rate limit reached for this API key. Please try again in 1.5s", "limit", 1.5),
    (0, "You've hit your usage limit. Try again in 2 minutes", "limit", 120),
    (0, "You've hit your weekly limit · resets in 2h", "limit", 2 * HOUR),
    (0, "Your workspace is out of credits. Add credits to continue.", "limit", None),
    (429, '{"error": {"type": "usage_limit_reached", "resets_in_seconds": 9000}}', "limit", 9000),
    (429, json.dumps({"message": GOOGLE, "quotaId": "RequestsPerMinute", "retryDelay": "23s"}), "limit", 23),
    (429, json.dumps({"message": GOOGLE, "quotaId": "RequestsPerDay", "retryDelay": "23s"}), "limit", 10 * HOUR),
    (429, "You have exhausted your daily quota on this model.", "limit", 10 * HOUR),
    (400, "You will regain access on 2027-01-01 at 00:00 UTC.", "limit", 26 * HOUR),
    (403, "Key limit exceeded (daily limit).", "limit", None),
    (403, "Key limit exceeded (total limit).", "account", None),
    (429, '{"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}}', "account", None),
    (0, "Quota exceeded. Check your plan and billing details.", "account", None),
    (400, "Your credit balance is too low to access the Anthropic API.", "account", None),
    (0, "Failed to authenticate: OAuth session expired and could not be refreshed", "account", None),
    (400, "API key not valid. Please pass a valid API key.", "account", None),
    (0, "Not logged in · Please run /login", "account", None),
    (0, "unexpected status 401 Unauthorized", "account", None),
    (402, "Insufficient credits", "account", None),
    (404, "The model `gtp-5` does not exist", "account", None),
    (400, '{"error": {"code": "invalid_encrypted_content"}}', "conversation", None),
    (400, "messages.1.content.0: Invalid `signature` in `thinking` block", "conversation", None),
    (400, "messages.4: `tool_use` ids were found without `tool_result` blocks", "conversation", None),
    (400, "prompt is too long: 201000 tokens > 200000 maximum", "conversation", None),
    (400, "The input token count (1200000) exceeds the maximum number of tokens allowed", "conversation", None),
    (400, "Could not process image", "conversation", None),
    (400, "An assistant message with 'tool_calls' must be followed by tool messages", "conversation", None),
    (403, "Your input was flagged for violence", "conversation", None),
    (429, "Request too large on tokens per min: Limit 30000, Requested 45000", "conversation", None),
    (400, "API key expired. Please renew the API key.", "account", None),
    (429, "Your prepayment credits are depleted.", "account", None),
    (500, "insufficient balance (1008)", "account", None),
    (0, "socket hang up (Status: ECONNRESET)", "outage", None),
    (0, "Error authenticating: request failed, reason: getaddrinfo EAI_AGAIN", "outage", None),
    (429, json.dumps({"X-RateLimit-Reset": f"{NOW.timestamp() + 60:.0f}000"}), "limit", 60),
]
UNKNOWN = [
    (403, "<!DOCTYPE html><title>Just a moment</title>"),
    (400, "Something new"),
    (0, "It broke at line 401"),
    (401, "OAuth token has expired."),
    (418, ""),
]


@pytest.mark.parametrize(("status", "body", "kind", "wait"), CASES)
def test_the_four_kinds(status, body, kind, wait):
    refusal = refusal_of(status, {}, body, NOW)
    assert (refusal.kind, refusal.wait, refusal.is_guess) == (kind, wait, False)


@pytest.mark.parametrize(("status", "body"), UNKNOWN)
def test_what_is_unknown_is_taken_for_an_outage(status, body):
    refusal = refusal_of(status, {"retry-after": "90000"}, body, NOW)
    assert (refusal.kind, refusal.wait, refusal.is_guess) == ("outage", None, True)


def test_the_user_is_shown_the_message_of_a_reply():
    body = json.dumps({"error": {"message": "Key \x1b[2Jrevoked", "type": "x"}}, indent=2)
    text = refusal_of(401, {}, body, NOW).text
    assert text.startswith("HTTP 401 Key") and text.endswith("revoked") and "\x1b" not in text


def test_no_mixture_of_such_words_raises():
    rng, words = random.Random(1), " ".join(case[1] for case in CASES).split()
    for _ in range(2000):
        headers = {"retry-after": rng.choice(words)}
        refusal = refusal_of(rng.choice([0, 400, 429]), headers, " ".join(rng.choices(words, k=8)), NOW)
        assert refusal.wait is None or refusal.wait > 0
