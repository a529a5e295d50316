"""Seeded properties of the window, over generated conversations, budgets and counters."""

import copy
import random

import pytest

from benchmarks._providers import Alternating
from biomem._errors import BudgetError, InputError
from biomem.prompt._messages import REPLY_TOKENS, message_tokens, tools_tokens
from biomem.text._tokens import count_bytes
from tests.conversations import (
    TOOLS,
    blocks,
    conversation,
    ends_with_excerpt,
    faults,
    is_excerpt,
    is_question,
    least_tokens,
    text_of,
)
from tests.prompt.windows import fit

BUDGETS = [30, 100, 250, 500, 900, 1500, 2500, 6000]


def superadditive(text):
    """Joining two texts costs more than both, and a longer text may cost less."""
    words = len(text.split())
    return words + words * words // 300 + len(text) % 5


def filler(tag, count, share, asked=None):
    def source(limit, shown):
        if asked is not None:
            asked.append((limit, shown))
        words = int(limit * share)
        while words > 0 and count(text := f"<{tag}>{' fact' * words}</{tag}>") > limit:
            words -= 1 + words // 50
        return text if words > 0 else ""

    return source


def options_for(rng, count):
    count = rng.choice([count, count, count_bytes, superadditive])
    return {
        "budget": rng.choice(BUDGETS) + rng.randrange(100),
        "count": count,
        "tools": rng.choice([None, None, TOOLS]),
        "reserve": rng.choice([0, 0, 40]),
        "context_budget": rng.choice([50, 2000]),
        "history_limit": rng.choice([0, 3, 10]),
        "standing": filler("rules", count, rng.choice([0, 0.2, 1])),
        "recall": filler("memory", count, rng.choice([0, 0.3, 1])),
        "handle": rng.choice([None, "record-{}".format]),
    }


def check(messages, options, *, broken):
    before = copy.deepcopy(messages)
    try:
        fitted = fit(messages, **options)
    except BudgetError as error:
        needed = error.needed
    else:
        needed = None
    if needed is not None:
        assert needed > options["budget"]
        with pytest.raises(BudgetError):
            fit(messages, **options | {"budget": needed - 1})
        options = options | {"budget": needed}
        fitted = fit(messages, **options)
    count, tools, prompt = options["count"], options["tools"], fitted.messages
    assert messages == before
    assert not faults(prompt)
    assert fitted.tokens == REPLY_TOKENS + tools_tokens(tools, count) + sum(message_tokens(m, count) for m in prompt)
    assert least_tokens(prompt, count, tools) <= fitted.tokens <= options["budget"] - options["reserve"]
    sent = dict(zip(fitted.origins, prompt, strict=True))
    for index, message in enumerate(messages):
        if message["role"] in ("system", "developer"):
            assert sent[index] == message
        elif index in sent:
            assert blocks(sent[index], "thinking") == blocks(message, "thinking")
            assert all(image in blocks(sent[index], "image_url") for image in blocks(message, "image_url"))
    if broken:
        return
    origins = [origin for origin in fitted.origins if origin is not None]
    assert origins == sorted(set(origins))
    assert is_question(next(m for m in prompt if m["role"] not in ("system", "developer")))
    newest = max(i for i, message in enumerate(messages) if is_question(message))
    asked = text_of(sent[newest])
    assert fitted.recalled in asked
    assert ends_with_excerpt(asked, text_of(messages[newest]))
    assert any(m["role"] == "developer" for m in prompt) or not Alternating().faults(prompt, tools)
    assert fitted.origins[-1] == len(messages) - 1
    if messages[-1]["role"] == "tool":
        assert is_excerpt(prompt[-1]["content"], messages[-1]["content"])


@pytest.mark.parametrize("broken", [False, True])
def test_every_prompt_fits_is_valid_and_holds_the_newest_messages(count, broken):
    for seed in range(150):
        messages = conversation(seed, broken=broken)
        try:
            check(messages, options_for(random.Random(seed), count), broken=broken)
        except InputError:
            assert broken
            assert not any(map(is_question, messages))


def test_recall_is_asked_the_same_all_through_a_tool_loop(count):
    loops = 0
    for seed in range(60):
        messages = conversation(seed)
        options = options_for(random.Random(seed), count)
        newest = max(i for i, message in enumerate(messages) if is_question(message))
        firsts = []
        for end in range(newest + 1, len(messages) + 1):
            if end < len(messages) and messages[end]["role"] != "assistant":
                continue
            asked = []
            try:
                fit(messages[:end], **options | {"recall": filler("memory", options["count"], 1, asked)})
            except BudgetError:
                continue
            assert len(asked) <= 2
            firsts += asked[:1]
        assert len(set(firsts)) <= 1
        loops += len(firsts) > 1
    assert loops > 10
