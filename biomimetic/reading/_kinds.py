"""The kinds of sentence, and the types of record. A sentence has a chance of being of each kind.

rule        How the assistant should behave: "Never use emojis."
standing    A rule that says that it lasts: "From now on, answer in Dutch."
scoped      A rule for one chat, day or task.
withdrawal  A rule is taken back.
need        What advice must respect: an allergy, a disability, a budget.
identity    Name, work, home and family.
taste       A like or a dislike.
habit       A routine, a hobby, a possession or an aim.
passing     A circumstance of some days or weeks.
detail      A value to look up, such as a code or a date.
episode     Something that happened or is felt. It may be private.
change      Something is no longer as it was.
changed     Another sentence of the same short message tells of a change.
fix         What was just said was wrong.
paste       What follows is somebody else's text.
play        What follows is make-believe.
task, question, resume, chatter, foreign, other
"""

from __future__ import annotations

from typing import Literal

RULES = ("rule", "standing")
LASTING = ("need", "identity", "taste", "habit")
FACTUAL = (*LASTING, "passing", "detail", "change", "fix")
STATED = (*RULES, "withdrawal", *FACTUAL, "episode")
"""The kinds that a later sentence may have a word on."""

Tier = Literal["working", "episodic", "semantic", "procedural"]
TIERS: dict[str, Tier | None] = {
    **dict.fromkeys(("fact", "preference", "decision", "goal", "relationship", "artifact"), "semantic"),
    **dict.fromkeys(("commitment", "event", "error"), "episodic"),
    **dict.fromkeys(("instruction", "learning"), "procedural"),
    "context": "working",
    "observation": None,
}
"""The 13 types, each with its decay tier. One with none decays at the default rate."""
NEUTRAL_TYPE = "observation"
