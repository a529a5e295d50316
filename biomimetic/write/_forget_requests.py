"""Act on "forget what I told you about…": hide what it names, the request itself, and the replies that repeat it."""

from __future__ import annotations

from functools import partial
from itertools import islice

import numpy as np

from biomem.knowledge._statements import Statements, earlier_rows, opens
from biomem.reading._forgetting import Forget, forget_request
from biomem.reading._kinds import RULES
from biomem.store._index import MemoryIndex
from biomem.store._view import View
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft, new_id
from biomem.write._forget_targets import Targets, hideable, is_own, is_users
from biomem.write._hiding import Marks, put_aside, reach_of, whole

AFTER_GAP = "unstored"
"""The parent of a message that follows one that wasn't stored. Its "that" is not the record before it."""
_ASKED = "asked-"
_TELLS = ("need", "identity", "detail", "taste", "habit", "passing")


def obey(view: View) -> None:
    """Deal with its own space's pending messages. One stays pending until that is done, so a crash loses nothing."""
    for seq in view.read(lambda index: sorted(index.rows.seq[list(index.pending)].tolist())):
        reach = reach_of(view)
        draft = reach.read_seen(partial(_waiting, seq))
        if draft and draft.role == "user":
            _heed(reach, seq, draft)
        elif draft:
            _check_reply(reach, seq)
        commit(view, partial(_done, seq))


def _waiting(seq: int, index: MemoryIndex) -> Draft | None:
    if (row := index.by_seq[seq]) not in index.pending or not index.rows.live[row]:
        return None
    is_borrowed = row in Statements.of(index).borrowed or opens(index, row) in ("play", "persona")
    return None if is_borrowed else Draft.stored(index, row)


def _done(seq: int, index: MemoryIndex) -> Change:
    waits = index.by_seq[seq] in index.pending
    return Change(also=(lambda transaction: transaction.mark([seq], pending=None)) if waits else None)


def _heed(view: View, seq: int, draft: Draft) -> None:
    if (request := forget_request(draft.text, view.engine.encoder())) is None:
        return
    targets, marks = Targets(view, seq), Marks()
    for subject in request.subjects:
        marks |= targets.named(subject, only_older=request.only_older)
    for subject in () if marks else request.beside:
        marks |= targets.named(subject, is_beside=True)
    if not request.subjects:
        marks |= view.read_seen(lambda index: _pointed_at(index, index.by_seq[seq], request, is_found=bool(marks)))
    # "Forget that I have debts" tells of them. "Forget my old address, it is now…" tells of the new one.
    marks |= {} if request.only_older else {(seq, unit): "" for unit in request.units}
    put_aside(view, view.read_seen(partial(_with_replies, marks)), _ASKED + new_id())


def _pointed_at(index: MemoryIndex, asking: int, request: Forget, *, is_found: bool) -> Marks:
    """For "forget that": what the message itself has just told, or else the one before it."""
    by_row, last = Statements.of(index).by_row, max(request.units)
    if request.reach == "all":
        rows = np.flatnonzero(hideable(index, asking)).tolist()
        return whole(index, (row for row in rows if is_own(index, row, asking)))
    earlier = (row for row in earlier_rows(index, asking) if is_own(index, row, asking))
    if request.reach == "sitting":
        return whole(index, earlier)
    marks = {key: "" for key in whole(index, [asking]) if key[1] <= last}
    tells = any(said.chance(*_TELLS) > 0.5 for said in by_row.get(asking, ()) if said.statement.unit <= last)
    if is_found or (request.beside and tells) or index.parents[asking] == AFTER_GAP:
        return marks
    # Its other words may be the thing, or only a reason. A need is too costly to lose on that guess.
    before = list(islice(earlier, 1))
    is_needed = any(said.chance("need", *RULES) > 0.5 for row in before for said in by_row.get(row, ()))
    return marks if request.beside and is_needed else marks | whole(index, before)


def _with_replies(marks: Marks, index: MemoryIndex) -> Marks:
    """What answered a message that is wholly hidden is about the same thing."""
    replies = []
    for row in {index.by_seq[seq] for seq, _ in marks}:
        if is_users(index, row) and all(marks.get(key) == "" for key in whole(index, [row])):
            while (row := index.rows.after.item(row)) >= 0 and not is_users(index, row):
                replies.append(row)
    return marks | whole(index, replies)


def _check_reply(view: View, seq: int) -> None:
    """The live thread still has what was hidden, so the model may say it again."""

    def load(index: MemoryIndex) -> tuple[list[Draft], Marks]:
        row = index.by_seq[seq]
        timeline = index.timelines[index.strings[index.rows.session[row]] or ""]
        rows = [other for other in timeline if index.rows.hidden[other] and is_users(index, other)]
        asked = next((other for other in earlier_rows(index, row) if is_users(index, other)), None)
        told = list(map(Draft.of, index.contents(rows)))
        answers = asked in rows[-1:] and (last := told[-1]).hidden and _ASKED in last.hidden.by and not last.text
        return told, whole(index, [row]) if answers else {}

    told, marks = view.read_seen(load)
    for each in reversed(told):
        if each.hidden and (marks := marks or Targets(view, seq).repeating(each.hidden.text, each.text)):
            put_aside(view, marks, each.hidden.by.split()[-1])
            return
