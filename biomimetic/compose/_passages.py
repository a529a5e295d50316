"""Select for a retriever: separate passages that fit one budget, with no transcript around them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from biomem._results import Level
from biomem.compose._excerpts import Excerpts
from biomem.compose._request import Render, Request
from biomem.compose._scoring import Scored
from biomem.compose._selection import Filler, Selection
from biomem.compose._shown import RecordExcerpt
from biomem.prompt._packing import Excerpt


def select_passages(scored: Scored, request: Request, render: Render) -> Selection:
    """A superseded passage starts with "(superseded)", and ends with what replaced it, unless another shows that."""
    view = request.view

    def printed(excerpt: RecordExcerpt, text: str = "") -> str:
        return render(excerpt.item(text, Level.FULL, 0.0, view.zone))

    def texts(chosen: Sequence[Excerpt]) -> dict[RecordExcerpt, str]:
        ordered = sorted(chosen, key=lambda excerpt: -scored.value[filler.offered[excerpt]])
        return {e: _passage(e, filler.excerpts) for e in ordered if isinstance(e, RecordExcerpt)}

    filler = Filler(scored, request, "", lambda excerpt: view.engine.count(printed(excerpt)))
    selection = filler.fill() if request.shorten else filler.fill_uncut()
    text, tokens = filler.packer.settle(lambda chosen: "\n\n".join(printed(*each) for each in texts(chosen).items()))
    items = {
        excerpt: excerpt.item(shown, scored.caps[i], float(scored.score[i]), view.zone)
        for excerpt, shown in texts(filler.packer.excerpts()).items()
        for i in [filler.offered[excerpt]]
    }
    return replace(selection, text=text, tokens=tokens, items=items)


def _passage(excerpt: RecordExcerpt, excerpts: Excerpts) -> str:
    later = []
    for other, units in excerpts.later_words(excerpt, sorted(excerpt.chosen)):
        excerpts.load([other])
        later += [other.unit_text(unit) for unit in units if unit not in other.chosen]
    text = f"({note}) {excerpt.shown()}" if (note := excerpt.note()) else excerpt.shown()
    return f"{text} (later: {' '.join(dict.fromkeys(later))})" if later else text
