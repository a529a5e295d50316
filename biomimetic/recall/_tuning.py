"""The hand-set numbers that decide what is recalled, in the order of the read pipeline.

The ranker's fitted weights are in `weights.json`, and what users may change is in `Settings`. Limits that only bound
the work stay beside their code. After a change here, measure it with `benchmarks.evidence`.
"""

from __future__ import annotations

from biomem._results import Mode

# Routes.
CANDIDATES = 220
SEEDS = 6
ECHO_COSINE = 0.93
HOP, STOP = 0.8, 0.08
# People tell of a thing for some days after it.
FADE_DAYS = 5

# A message must match this well to be the thread that "back to the trip" names, or the project of another request.
NAMED_THREAD, PROJECT_MATCH, AS_WELL = 0.3, 0.4, 0.15

# The gate.
WORD_WEIGHT = 0.3
# The best of many unrelated records is closer than the best of few, so the bar rises with the memory's size.
BAR_OF_ONE, BAR_PER_TENFOLD, HIGHEST_BAR = 0.17, 0.085, 0.42
# A question about the speakers can be answered from nowhere else, so a weak match is worth showing.
PERSONAL_BAR, LOOKUP_BAR = 0.33, 0.17
# A question that anybody might ask needs more than a faint likeness, even among few messages.
IMPERSONAL_BAR = 0.3
# A long message is about several things, and so is less like any one record.
LONG_ALLOWANCE = 0.06
WORDS_ALONE_BAR = 0.2
# Related words that cover this much of the question tie a record to it, if its meaning is at least faintly near.
RELATED_TIE, FAINT_COSINE = 0.12, 0.12

# Corrections to the ranker.
SUPERSEDED_KEEPS = 0.2
# Beside "where were we?" or a period, another record must match this well to count.
TOPIC_MATCH, FAINT_MATCH = 0.5, 0.2
# If it may name a topic after all, the period's or thread's other records keep this much.
BESIDE_TOPIC = 0.1
# A draft that matches well is worth at least this share of the best, which lets it be shown whole.
DRAFT_KEEPS = 0.1
# The public sets ask too seldom for a plain fact for this weight to be fitted.
FACT_LOGITS = 2.5
# A gist repeats its sources, and a question asked before answers nothing.
DERIVED_KEEPS, ECHO_KEEPS = 0.2, 0.002

# A passage's score is its cosine plus this much of its words' score. The best in its section and document add to it.
PASSAGE_WORDS, SECTION_WEIGHT, DOCUMENT_WEIGHT = 0.75, 0.5, 0.45
PASSAGE_CONTRAST = 4

# Scores and levels.
SAME_TOPIC_COSINE = 0.5
# A score is 1 + ln(value / best value) / span. At the default thresholds, 1/15,000 of the best value is the
# least that is shown, which costs almost no evidence.
SPANS = {Mode.CONVERSATIONAL: 12.0, Mode.ANALYTICAL: 11.0, Mode.CREATIVE: 13.0}
# A remark asks for nothing, so it gets only this many records.
REMARK_RECORDS = 8
RECORD_HABITUATION_FLOOR = 0.35
# While the topic stays, an item in working memory is worth this share of the best, times its pressure.
HELD_VALUE = 0.03
# The record with the id that is asked for is worth at least this many times any other.
LITERAL_LEAD = 1.25
INDEX_CONTRAST = 12

# Selection.
# Each further member of a group is worth this much of the one before, so that other points get a place.
GROUP_KEEPS = {Mode.CONVERSATIONAL: 0.9, Mode.ANALYTICAL: 0.9, Mode.CREATIVE: 0.4}
# For a broad question, the nth message of a thread is worth 1 / (1 + n times this), so that each thread gets a place.
THREAD_TURNS = 0.5
# One item in focus is shown whole if it takes no more than this share of the budget, nor than its share of all value.
FOCUS_SHARE = 0.25
# So is the draft that a request goes on with, up to this share.
DRAFT_SHARE = 0.7
# What a sentence may bring along, such as its date, whatever it is worth.
LEEWAY = 12
# A sentence bears on the question if it is this likely beside its message's best.
CHUNK_SHARE = 0.12
# Passages go by their score whatever their length, so each counts as this long beside a sentence.
PASSAGE_TOKENS = 60
# A longer numbered list is a contract's clauses or a catalogue, and one item doesn't bring the others.
PROCEDURE_TOKENS = 700
# Any sentence may matter for a reason that the ranker can't see.
EVEN_SHARE = {Mode.CONVERSATIONAL: 0.05, Mode.ANALYTICAL: 0.2, Mode.CREATIVE: 0.0}
# For a broad question, another message is worth more than another sentence of the same one.
BROAD_FURTHER = 0.3
# An FAQ entry is asked for when its match with the question is this high, and this near the best.
ASKED_MATCH, ASKED_MARGIN, MOST_ASKED = 0.35, 0.15, 3
# While there is something to recall, personas get no more than this share of the budget ahead of it.
PERSONA_SHARE = 0.3
OPEN_QUESTION_SHARE = 0.15
# In a small budget, the instructions' share would hold none at all.
LEAST_INSTRUCTION_TOKENS = 40

# A rule that was given for a task is sent for this long, and after that to requests that it fits this well.
TASK_RULE_HOURS, TASK_RULE_FIT = 24, 0.3

# The profile. An entry's score is its cosine with the request, plus these.
SAME_AREA, FOR_PERSONAL = 0.2, 0.3
# The score from which an entry is shown when advice is wanted. A need is, even if nothing ties it to the request.
ADVICE_BARS = {"need": -1.0, "identity": -0.1, "circumstance": 0.05, "taste": 0.15, "habit": 0.18}
REMARK_BAR = 0.45
# These add to the score only to decide who goes first.
PRIORITY = {"need": 0.08, "identity": 0.04, "circumstance": 0.0, "taste": 0.04, "habit": 0.0}
SURENESS = 0.15
# A need with this score goes first. So does one health need for each so many tokens, if the body is asked about.
NEED_SCORE, BUDGET_PER_HEALTH_NEED = 0.45, 160
# A long sentence is mostly a request of its day, and takes the room of several entries.
LONG_ENTRY_TOKENS, PER_FURTHER_TOKEN = 24, 0.03
# A question about the past has the ranker, so it gets only a few entries that say who the user is.
MOST_LOOKED_UP, LOOKUP_PROFILE_SHARE = 2, 0.08
# An entry that has wholly decayed or habituated loses STALE of its score. A circumstance under FADED is over.
CIRCUMSTANCE_HALF_LIFE_DAYS, STALE, FADED = 21, 0.2, 0.1
# In a small budget, the profile's share would hold next to nothing.
LEAST_PROFILE_TOKENS, MOST_PROFILE_SHARE = 220, 0.75
# It gets no more than its share beside a record that clears the gate by this much, which needs the room itself.
STRONG_MATCH = 0.3

# Working memory.
IMPORTANT = 0.75
ACTIVATED = 12
# Two unresolved questions.
TENSE = 0.3
