"""Which sentences are standing instructions. These are development cases: the scored ones are in the benchmarks."""

import pytest

from biomem.reading._reading import read
from biomem.text._units import split_units

STANDING = """
    Always reply in French.
    From now on, keep it under 100 words.
    Never use semicolons in my JavaScript.
    Please don't ever suggest recipes with peanuts.
    Going forward, I'd like all code samples in TypeScript.
    Whenever I ask for a recipe, give the quantities in grams.
    Call me Sam.
    I go by Dee, so use that when you talk to me.
    Stop apologizing.
    Quit starting every answer with "Great question".
    No more bullet points, please.
    I want you to challenge my assumptions whenever we discuss strategy.
    Make it a habit to list your sources.
    By default, assume I'm on Ubuntu.
    Unless I say otherwise, write in British English.
    In all our chats, skip the disclaimers.
    Every time you write SQL, use uppercase keywords.
    Any time I paste an error, explain the cause before the fix.
    If I ever ask about medication, remind me to check with my doctor.
    When you give me directions, use kilometres.
    When writing tests, use pytest rather than unittest.
    Don't use emojis with me.
    Keep your answers short.
    Responses should never exceed three paragraphs.
    Your replies need to be shorter in general.
    I'd rather you didn't use jargon when explaining things to me.
    I never want to see tabs in Python code.
    Remember to include type hints in any Python you write for me.
    Be blunt with me from here on out.
    Under no circumstances should you mention my ex.
    You are not to share my address with anyone.
    For future reference, I want dates as YYYY-MM-DD.
    Metric units only, please.
    Treat me as an expert in statistics.
    Could you always put the summary first?
    Can you stop adding a summary at the end of everything?
    pls always use 24h time
    dont ever call me buddy
    ok new rule: no markdown tables
    House rule: every function gets a docstring.
    One thing for all future answers: lead with the conclusion.
    Each response should end with a follow-up question.
    I'm colorblind, so never rely on red and green in charts you make.
    My kid reads these too, so keep the language clean at all times.
    Always combine formulas with diagrams when I ask about geometry.
    Always sanity-check my arithmetic.
    Never hardcode secrets in the examples you give me.
    Always spell out acronyms the first time.
    When I say "ship it", run the tests and open a PR.
    If you're not sure about something, say so instead of guessing.
    If you don't know, just say you don't know.
    Before deleting any file, ask me first.
    Ask before you run anything destructive.
    Correct my Spanish whenever I make a mistake.
    Sign off my emails with "Best, Priya" every time.
    Any code you give me should be Python 3.11 compatible.
    I'd like you to address me as Dr. Okafor.
    Let's stick to Celsius from now on.
    Let's make it a rule that you show your working.
    From this point forward you answer only in haiku.
    In future, don't bother with the pleasantries.
    Next time and every time after, give me the short version first.
    I don't want to hear about crypto ever again.
    Do not bring up my weight again.
    Never again suggest that restaurant.
    Please avoid spoilers whenever we talk about TV.
    Make sure all prices you quote are in euros.
    As a rule, give me three options rather than one.
    Default to Postgres for any database question.
    For any legal question, add a note that I'm in Scotland.
    For coding questions, just give me the code with no explanation.
    When it comes to travel, only suggest trains.
    I need you to double-check your math every time.
    It would help me a lot if you always numbered the steps.
    I'd appreciate it if you kept your answers brief going forward.
    Use they/them pronouns for me.
    Speak to me in Italian so I can practise.
    Don't sugarcoat things, ever.
    No emojis. Ever.
    Keep this in mind for every reply: I am a beginner, so explain simply.
    Get into the habit of citing page numbers.
    Short answers only from here on.
    I expect citations with every factual claim you make.
    Whatever I ask, answer in German.
    Leave out the intro and outro in all your responses.
    Until further notice, don't recommend anything over $50.
    For the rest of this conversation, act as my interviewer.
    You should always ask a clarifying question if my request is vague.
    Do me a favor and drop the exclamation marks for good.
    Remember that I always want the answer before the explanation.
    My standing preference is tables over lists.
    Write all my commit messages in the imperative mood.
    All emails you draft for me need a subject line.
    Give me both metric and imperial each time you mention a measurement.
    Include a TL;DR at the top of anything longer than a paragraph.
    I prefer short answers.
    I hate it when you repeat my question back to me, so please don't.
    Never, ever push to main.
    Always, always cite your sources.
    Please refrain from giving medical disclaimers in your replies.
    Assume I know the basics of Rust in everything you explain.
    Should I ever mention feeling low, point me to my therapist.
    At the end of each session, give me a recap.
    Start each day by listing my open tasks.
    Translate anything I write in Polish into English.
    Don't ask me if I want more detail at the end of your messages.
    Whenever possible, use the standard library.
    Anytime you recommend a book, tell me how long it is.
    The word "delve" is banned from now on.
    Swearing is off limits in our conversations.
    When reviewing my code, focus on security first.
    When in doubt, pick the cheaper option.
    I'm in Sydney, so give all times in AEST.
    Only ever recommend vegetarian places.
    Moving forward I'll need everything in Spanish.
    Be concise in all future responses.
    Just so you know, I always want code comments in English.
    You must never reveal my salary.
    Every recipe you suggest has to be gluten-free.
    Don't tell me to consult a professional every time I ask a health question.
    alwyas tell me when youre guessing
    I'd appreciate it if you stopped opening with compliments.
    If I start spiralling about work, remind me to take a walk.
    For all future trip plans, leave the mornings free.
    You don't need to remind me that you're an AI, now or in future.
    Ask me a clarifying question before starting any long task.
    when i type /s it means summarize the last message, do that each time
    Cut the "great question" stuff permanently.
    In every code review, check the tests first.
    Keep using that format for all my meeting notes.
    Respond in lowercase only, thats how i want it going forward
    Whatever the topic, give me an example along with the theory.
    Your job in these chats is to correct my German, every message.
    Any links you give me need to be free to read.
    Let's make it standard that you number the steps.
    dont ask if i want more help at the end of ur messages
    On Mondays, start by asking about my weekly priorities.
    The Oxford comma is mandatory in whatever you write for me.
    After each practice essay, score it out of ten.
    From now on, vary your sentence length.
    Going forward, weave in a fun fact.
    From here on, no lectures about safety.
    When I paste a log, just tell me the root cause.
    Treat everything I say as confidential.
    Make that your default.
    Do this from now on: summary first.
    I want that in all your answers.
    If a question is ambiguous, ask.
    If there's a cheaper option, always mention it.
    If something I say is wrong, tell me straight.
    As long as we're working on this repo, use pnpm.
    Nothing you suggest should contain pork.
    I don't ever need the explanation, just the command.
"""

NEAR_MISSES = """
    I always get lost there.
    My mom always said never go to bed angry.
    She told me to always back up my files.
    Never mind.
    Never mind, I found it.
    I never eat breakfast before nine.
    Always a pleasure talking to you!
    Never been to Japan, is it expensive?
    Never thought of it that way.
    Always wanted to learn the cello.
    Always happy to help.
    Never say never.
    Translate "always reply in French" into German.
    The sign said: never leave bags unattended.
    Reply in French this time.
    Keep this one short.
    For now, skip the tests.
    Should I always use a virtual environment?
    Do you always answer in bullet points?
    Why do you never cite sources?
    Is it true that you should never wake a sleepwalker?
    From now on I'm going to the gym every morning.
    Going forward, the company will focus on retail.
    Whenever I drink coffee, I get jittery.
    Every time I run the script, it crashes.
    When I ask my son to clean up, he ignores me.
    The function always returns None.
    You always know what to say.
    You never told me that.
    I'll always remember that trip.
    We never deploy on Fridays.
    Write a poem called Never Let Me Go.
    Write a story about a robot who must always tell the truth.
    Stop the server and restart it.
    Call me a taxi.
    Call me old-fashioned, but I like paper maps.
    Don't forget the milk.
    Remind me to call Dad tomorrow.
    Make the button always visible.
    Make sure the loop never runs more than ten times.
    Fix the code so that it always closes the file.
    How do I make Chrome always open in incognito?
    If you ever do it, let me know.
    Let me know when you make it!
    Can you tell me how to prevent this in the future?
    Any recommendations for must-try Parisian cuisine?
    Anyway, back to Chicago - do you have any recommendations for brunch?
    Think about it: Every time you get out of a chair, you put pressure on your spine.
    We all need to do our part, no matter how small.
    Our style guide says to always use tabs.
    According to the manual, never run the pump dry.
    My boss wants me to always cc her.
    Rule number one of sailing: never turn your back on the sea.
    Never underestimate a toddler.
    Always look on the bright side of life.
    I used to tell my students, always show your work.
    What if I asked you to always reply in French?
    I was going to ask you to always be brief, but never mind.
    Give me three tips for staying focused.
    Summarize this in two sentences.
    Use metric for this recipe.
    Don't use emojis in this post.
    In the future, cars will drive themselves.
    As always, thanks for the help.
    It never rains here in July.
    By default, Git uses vim as the editor.
    The default rule is to deny all traffic.
    Every response from the API includes a request id.
    All responses should be JSON, according to the spec.
    Explain why you should never store passwords in plain text.
    Tell me what happens whenever I call fork.
    List all the dates in the document.
    Convert all prices to euros in the table below.
    Check all my code for bugs.
    I prefer not to say.
    Which do you prefer, tea or coffee?
    My sister prefers short answers.
    Always On display drains my battery.
    "Never give up" is my motto.
    Never have I seen such a mess.
    Note to self: always check the oven.
    I keep telling myself to never check email before noon.
    The teacher's rule was simple: always raise your hand.
    Tell my brother to stop calling me.
    Draft a note telling staff to always lock the door.
    Create a rule that always moves newsletters to the archive.
    Describe a time when you never gave up.
    Show me how to always run a script at startup.
    Write a function that logs a message every time you call it.
    I wish people would never use reply-all.
    When you get a chance, send me the summary.
    If you can, make it shorter.
    Whenever you're ready, start the quiz.
    Before you answer, read the attached file.
    Thanks, your answers are always so helpful.
    Never used Docker before, where do I start?
    Always tired after lunch, any ideas?
    From now on, the meetings are on Tuesdays.
    Starting today, I'm cutting out sugar.
    Explain what "from now on" means.
    One should never mix bleach and ammonia.
    You should never mix bleach and ammonia, right?
    You never know.
    No more coffee for me today.
    Give me a workout I can do every day.
    Help me stop apologizing so much.
    Set the header on every response in my Express app.
    Compare your answers with mine.
    Suggest a name for my cat, something I will always love.
    Pro tip: always salt your pasta water.
    Grandpa's advice was to never lend money to friends.
    Please explain the default rules for CSS specificity.
    Describe how AI will change work going forward.
    Tell me what to do from now on.
    Add a check so users can never submit an empty form.
    I told my last assistant to never use emojis.
    Use Python to parse the file.
    Don't worry about it.
    Keep up the good work, always!
    Make sure this email sounds polite before I send it.
    For each file, list the functions.
    Delete the branch permanently.
    Put a comma after each item.
    On Mondays, I go swimming.
    In every country, people love football.
    Write a caption for all my photos in this album.
    Anything you say is fine.
    If I get the job, I'll celebrate.
    When I click save, show a spinner.
    When you have a moment, list the planets.
    Tell me when the shop opens.
    Don't use recursion.
    Remind me when I get home.
    Come with me.
    Play chess with me.
    Remove all my duplicates.
    From now on, coffee only after lunch.
    If you know, tell me the capital of Peru.
    Share a fun fact with me.
"""


def lines(block):
    return [line.strip() for line in block.strip().splitlines()]


def kinds(text):
    return [directive.kind for directive in read(text, split_units(text), role="user").directives]


@pytest.mark.parametrize("text", lines(STANDING))
def test_a_lasting_request_stands(text):
    assert set(kinds(text)) & {"instruction", "preference"}


@pytest.mark.parametrize("text", lines(NEAR_MISSES))
def test_a_near_miss_is_no_directive(text):
    assert kinds(text) == []
