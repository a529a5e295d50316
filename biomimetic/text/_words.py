"""The words of a text, and the English ones that name no topic."""

from __future__ import annotations

import re

# Scripts without spaces have no word boundaries, so each of their characters stands alone.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:['’][a-zA-Z]+)?")


def vocabulary(listed: str) -> frozenset[str]:
    """The words of a list that spaces separate."""
    return frozenset(listed.split())


FUNCTION_WORDS = vocabulary(
    """a about above after again against all also am an and another any anyone anything are aren't around as at be
    because been before being between both but by can can't cannot could couldn't did didn't do does doesn't doing don't
    done down during each either else even ever every for from had hadn't has hasn't have haven't having he her here
    hers herself him himself his how however i if in into is isn't it its itself just me might mine more most much many
    must my myself no nor not now of off on once one ones only onto or other others our ours out over own please really
    same shall she should shouldn't since so some someone something still such than that the their theirs them
    themselves then there these they this those though through to too under until up us very was wasn't we were weren't
    what when where whether which while who whom whose why will with without won't would wouldn't yet you your yours"""
)
_CLITICS = ("'s", "'m", "'re", "'ve", "'ll", "'d")
_EDGE = 300


def words(text: str) -> list[str]:
    """The words in lower case, less endings such as 's and 'll."""
    found: list[str] = WORD.findall(text.lower().replace("’", "'"))
    return [word.partition("'")[0] if word.endswith(_CLITICS) else word for word in found]


def edges(text: str) -> str:
    """The start and the end of a text. In a long paste, that is where the request stands."""
    return text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"
