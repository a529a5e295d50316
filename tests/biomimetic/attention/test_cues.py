import pytest

from biomem.text._cues import (
    asks_about_past,
    is_follow_up,
    is_question,
    is_resolution,
    is_small_talk,
    is_thanks,
    points_back,
)

# For each cue, turns that have it and turns that don't, between bars.
CASES = {
    is_follow_up: (
        """and when was that?|tell me more|why?|what about her?|Can you tell me more about that?|Go on.|How come?
        |What do you mean?|How much did it cost?|Where does she work?|What happened next?|Who else was there?
        |Thanks! Could you give an example?|Shorten it|Are you sure?|What's his phone number?|And the second one?
        |I'd like to know more|Really?|WHY IS THAT?|Could you go into more detail?|How long did that trip take?""",
        """What did Nora do after she moved?|Is it raining?|What time is it?|Where do I live?|Who am I?|thanks!|ok|
        |What do you know about me?|Tell me more about volcanoes|Is it safe to eat raw eggs?|Any plans this weekend?
        |what did nora say about her job?|My laptop is slow, why is that?|Is there a pharmacy?|What is my name?
        |What did I say?|Is that my passport?|我住在哪里？|What happened in 2019?|¿Dónde vivo?|That's great
        |What is love?|Thanks, that settles it.""",
    ),
    is_question: (
        """Where do I live?|where do i live|why|Tell me about Oslo|It broke. How do I fix it|can you check the logs
        |我住在哪里？|Hi, what's the plan|I was wondering about the fee|which train is faster|Ready?!|is it done""",
        """I live in Oslo.|What a day!|When I was young I swam.|See https://example.com/?q=1|How are you?|
        |Use `a ? b : c` here|```\nwhy?\n```|Do it now|Have a look|I know what you did|That is how it works""",
    ),
    is_resolution: (
        """thanks, that fixed it|It works now!|Problem solved.|That did the trick|Got it, thanks|Let's go with blue
        |That answers my question. What about lunch?|Ah, makes sense|I figured it out|The tests pass now
        |Thanks, that settles it.""",
        """thanks|That didn't fix it|It's not working now|That fixed it?|It works, but it is slow|I hope that fixed it
        |That worked. Still failing on CI though|Explain how it works|It worked yesterday|Nothing makes sense
        |I fixed dinner|The price is fixed at 5 euros|It works by hashing the key|It helped me sleep as a child|""",
    ),
    is_small_talk: (
        """thanks!|ok|hi|Thank you so much for your help!|Hey there, how's it going?|Sounds good, bye|👍||lol
        |Good morning!|That's great, thanks|you're welcome|No worries|Thanks, that fixed it|Okay cool|Goodnight""",
        """hi, where do I live?|why?|Thanks for the Oslo tip|Good restaurants nearby?|No nuts please|42|你住在哪里
        |tell me more|How are my tomatoes?|Morning routine|okra|Is that right?""",
    ),
    is_thanks: ("thanks|Great, thank you!|Cheers", "no thanks|Thanks anyway|ok|Thanks, but why?"),
    points_back: (
        "Which platform does it leave from?|What colour coat was she wearing?|Who paid for that?",
        "Why do cats purr when they sleep?|Why do birds lose their feathers?|Is it raining?|Is there a bus?",
    ),
    asks_about_past: (
        """When did I move?|what did you recommend|Summarise what we discussed|Do you remember my dog?|Recap our chat
        |Where was Nora last week?|Have I ever mentioned Rome?|Which books has Omar read?|Remind me what the plan is""",
        """I moved last week.|How do I sort a list?|Write a poem|thanks|Remind me to buy milk|What is entropy?|""",
    ),
}


@pytest.mark.parametrize("cue", CASES)
def test_a_cue_is_found_where_it_is_and_nowhere_else(cue):
    having, lacking = ([turn.strip() for turn in turns.split("|")] for turns in CASES[cue])
    assert [turn for turn in having if not cue(turn)] == []
    assert [turn for turn in lacking if cue(turn)] == []


def test_a_request_is_found_at_either_end_of_a_long_paste():
    paste = "ok so what " * 50_000
    assert is_question(f"Why is this slow?\n{paste}")
    assert asks_about_past(f"{paste}\nWhen did I send this?")
    assert [cue for cue in CASES if cue(paste)] == []
