"""The phrases that point to each type of memory, by weight.

Commas part the cues, and a slash parts the choices for one word. `^` is a sentence's edge and `#` a number.
Contractions are spelled out before cues are looked up. Overlapping cues add up.
"""

from __future__ import annotations

from biomem.reading._english import FUNCTION_WORDS, Rule, either

_DAY = "monday/tuesday/wednesday/thursday/friday/saturday/sunday"
_MONTH = "january/february/march/april/may/june/july/august/september/october/november/december"
_PERIOD = "week/month/year/weekend/summer/winter/spring/autumn/fall/quarter/sprint/semester"
_KIN = (
    "wife/husband/partner/spouse/girlfriend/boyfriend/fiance/fiancee/fianc/brother/sister/mother/father/mom/mum/dad/"
    "son/daughter/cousin/aunt/uncle/niece/nephew/grandmother/grandfather/grandma/grandpa/grandson/granddaughter/"
    "friend/colleague/coworker/boss/manager/mentor/mentee/neighbor/neighbour/roommate/flatmate/housemate/teammate/"
    "supervisor/landlord/landlady/stepfather/stepmother/stepdad/stepmom/stepson/stepdaughter/stepsister/stepbrother/"
    "godfather/godmother/godson/goddaughter/twin/cofounder/advisor/adviser/classmate/ex/parents/assistant/"
    "therapist/accountant/dentist/doctor/lawyer/coach/tutor/client/apprentice/deputy"
)
_FILE = (
    "file/files/document/doc/docs/spreadsheet/sheet/deck/slides/pdf/report/script/notebook/diagram/repo/repository/"
    "readme/template/draft/mockup/mockups/wireframes/spec/dataset/recording/screenshot/folder/workbook/presentation/"
    "runbook/manual/manuscript/contract/invoice/checklist/schema/dockerfile/config/csv/archive/transcript/photos/scan"
)
_WHEN = either(*_DAY.split("/"), r"the \d", r"\d\d?(?::\d\d| ?[ap]m)")
_NO_IMPERATIVE = either(r"\w+(?:ing|ed|s|ly)", *sorted(FUNCTION_WORDS))
_PAST = (
    r"(?:[a-z]{2,}[^e\W]ed|went|had|got|took|came|saw|met|ran|won|lost|left|gave|flew|drove|threw|spent|bought|sold|"
    r"held|began|fell|sang|ate|caught|hit)"
)

CUES: dict[str, dict[float, str]] = {
    "fact": {
        1.5: """was/were born/founded/built/invented/established, capital of, consists of, stands for, is located/made,
            blood type, years old, allergic to, is defined/known/called, population, boils/freezes/melts/orbits,
            degree in, native language/speaker, i speak/own, grew up, birthday is""",
        0.7: """contains/supports/requires/costs/weighs/measures/equals/holds/employs/covers/includes/uses, runs on,
            has/have #, is #, the largest/longest/tallest/highest/smallest/oldest, per, i live/work, is a/an""",
    },
    "preference": {
        3.5: """prefer/prefers/preferred/preference/favorite/favourite/favorites/fave, would rather, would much rather,
            not stand, fan of, i love/hate/adore/dislike/enjoy/loathe/detest/like, partial to, soft spot, cup of tea,
            i really/absolutely/just/do/truly/much/also/always/quite love/hate/adore/dislike/enjoy/like, my go to,
            not like/enjoy, not really like/enjoy, not care for, not keen/into, fond of, my thing/jam/style, sucker for,
            pet peeve, nothing beats, never liked/enjoyed, always loved/liked/hated, drives/drive me crazy/nuts/mad,
            am really/more/so into, am into, not get enough, obsessed with, happiest, any day, not for me""",
        2: """loves/hates/likes/enjoys/dislikes/favors/favours, beats, give me a/an, more of a,
            annoy/annoys/bore/bores, for me, hands down, my taste/ideal/kind, overrated, can not beat,
            i would take/pick/choose, suits me, better than, the best, appeal/appeals, gravitate, ^ love/hate,
            i find, every time for, for my liking/taste, on my eyes/nerves, all the way, is/are the worst,
            can not abide/bear, i always pick/choose/order/go, not a/an morning/big/huge,
            so much nicer/better/easier, nothing like/better, i lean, person ^, put/puts me off,
            could live on/without, weakness for, i avoid, makes me happy/cringe, ^ i would sooner,
            despise/despises/disgusting/delicious/gross, never cared, really into, ^ into, will take a, to me ^,
            not a fan, can not do""",
    },
    "decision": {
        4: """decided/decision/chose/opted/opting/verdict, settled/settling on, went/going with, will go with,
            go ahead with, made up my/our, let us go/use/stick/keep/drop/do, sticking with, will stick, ruled out,
            final answer/call/choice, is settled/final, have chosen/picked/selected, we/i picked/selected,
            made the call, landed on, voted""",
        2.2: """we agreed, agreed on, in the end,
            after weighing/comparing/considering/much/thinking/debating/some/a, it is ^, instead of,
            are/am switching/dropping/keeping/adopting/scrapping/staying/moving/taking/cancelling/choosing,
            will use/adopt/keep/switch/drop, approved/rejected/declined/chosen/choice, in favor/favour,
            turned/turning down, not going to, we are going, signed off, greenlit, settled,
            standardize/standardise/standardizing, wins/won out, are/am not renewing/going/moving/buying/taking,
            the call, resolved to, we will not, passing on, agreed to/that, ended up, going for/ahead, went for,
            locked in, is off/out ^, that settles, we are/will not, shelved/shelving/scrapped/axed/nixed,
            pulling the plug, gets the job/contract, is the winner/one, mind up, my mind, from now on we,
            we are dropping/using/doing/hiring, concluded, are out, said no, elected/weighed/picked/declined,
            that is that, passed on, am quitting/leaving/selling/buying/going, wins ^, i said no,
            is decided/official, ruling/ruled""",
        1: "instead, rather than, over the, option/options, plan b, officially",
    },
    "commitment": {
        4: """promise/promised/promising/swear/swore/pledged/vowed, committed/commit to, my word, count on me, i owe,
            on the hook, i agreed/volunteered/offered, have agreed/volunteered, leave it with/to, consider it done""",
        2.4: f"""i/we will, i shall, deadline/due, get back to, follow up, signed up to, i told/said, remind me,
            rsvp, by {_DAY}/tomorrow/tonight/noon/eod/then, supposed to, i have/need/must to, i must,
            am meeting/picking/covering, without fail, first thing,
            will send/have/call/get/deliver/pay/bring/email/review/finish/pick/cover, owe/owes, said yes,
            you will have/get, am down for/to, am responsible/presenting/hosting/driving/bringing, signed up,
            on me ^, count me, guarantee/guaranteed/assured, hold me, put me down, must be submitted/paid/delivered,
            need to send/submit/pay/return/call, got to, obligated/obliged/undertake/undertook/bound,
            action item/items, ^ told/promised, ill, agreed to give/send/pay/deliver/do/help/cover, we would,
            my turn, my job to""",
        1: f"""tomorrow/tonight, by the/end/next/#, before the/{_DAY}, next {_DAY}/week, appointment, i would, no later,
            you by/tomorrow, booked, scheduled, expect""",
    },
    "goal": {
        4: """goal/goals/aim/aiming/aims/ambition/aspire/aspiration/objective/objectives/okr/resolution, my dream,
            dream of/is, working toward/towards, bucket list, saving up/for, hope/hoping to, someday, one day i,
            target is, sights on, long term, am determined, striving/strive, training for, mission is, shooting for""",
        2.5: """i/we want to, really want to, would love/like to, plan/planning/intend/intending to, wants to,
            trying to, eventually, targeting/target, the plan is, i hope, some day, one day,
            want to be/become/get/reach/learn, ultimately, working on getting/becoming/improving/building,
            what i am, hoping/hopes/hope, dream/dreams, aspiring, milestone, pushing for/to, on a mission,
            set out/myself, want to run/finish/save/lose/own/retire/publish, like to be/become/get/reach,
            am saving/training/studying, in the long, endgame, vision is, need to reach/hit, mission, want most,
            ideally, in # years, ambitions, to be able, by #""",
        1: f"""within a/the/two/three/five/#, by the end/time/age, next year, this year, before i,
            in five/ten years, reach, become, fluent, by {_MONTH}/summer/spring, lose/save/grow/reduce/achieve""",
    },
    "event": {
        2.2: f"""yesterday, last night/{_PERIOD}/{_DAY}, ago,
            attended/celebrated/visited/hosted/graduated/flew/happened, took place, went to/on/out,
            got married/engaged/back/promoted/home, was held, earlier today, the other day,
            just got/had/finished/came/returned/landed/met, over the weekend, this past, kicked off, threw a""",
        1.1: f"""this morning/afternoon, on {_DAY}/{_MONTH}, in {_MONTH}, met/launched/arrived/won/ran/saw/bought/
            moved/adopted/returned/signed/shipped/opened/released/finished/went/drove/spent/took/came/landed/gave/
            held/joined, we/i had,
            wedding/party/concert/conference/ceremony/funeral/festival/trip/dinner/birthday/meetup/offsite,
            ran into, bumped into, on # {_MONTH}, {_MONTH} #, in #, first time, at the, earlier, was born,
            passed away, is booked/scheduled, been scheduled, ^ had, tonight, in two/three/# weeks/days,
            this {_DAY}, next {_DAY}, hearing/surgery/interview/exam/appointment/recital/match""",
    },
    "instruction": {
        3: """^ always/never, ^ please always/never/do, from now on, going forward, make sure, be sure to, ^ do not,
            remember to, you must/should, ^ avoid/ensure, whenever you/i, under no, step #, must always/never/be/not,
            should always/never, ^ first run/open/install""",
        1.6: """^ use/keep/run/reply/respond/answer/format/add/put/check/call/stop/only/include/set/write/ask/send/
            start, ^ please, ^ when/before/to/if, then run/click/press/add/restart,
            ^ install/click/open/press/preheat/mix""",
    },
    "relationship": {
        3.5: f"""is/was/are my/our/his/her {_KIN}, s {_KIN}, reports/report/reporting to, married to, engaged to,
            are siblings, best/close/closest/old/childhood/oldest friend/friends, known each, in law,
            are friends/cousins/twins/married, is dating, been friends/married/together/dating, get/gets along,
            related to me, each other, direct report/reports, business partner/partners, works under/with/alongside,
            mentors/manages/supervises/mentored, co founder/founded""",
        1.3: f"""my/our/his/her {_KIN}, is my/our, are my, and i are/have/were/go,
            younger/older/elder/eldest/youngest, introduced me/us, together,
            friends/siblings/colleagues/cousins/kids/children/twins, is named, have known, close, ^ my/our {_KIN},
            the {_KIN} of, and i, s {_KIN}, my team/boys/girls, leads/heads/runs the/our/my,
            knows/introduced/raised/hired/trained/coaches/babysits, with me, related/married/divorced/dated/dating,
            like a brother/sister/father/mother, go back, since school/college/university/childhood/kindergarten,
            family, guardian/brothers/sisters/nanny/solicitor/represents, i manage, me and,
            former colleague/boss/student, have two/three/a sons/daughters/brother/sister/brothers/sisters""",
    },
    "context": {
        3.2: """right now, at the moment, currently, for context, for now, in the middle, at present,
            for background, for the time being, just so you, heads up, am on my/a/the, on my phone, temporarily,
            as we speak, some background""",
        2: """this week, am working/using/sitting/writing/traveling/travelling/staying/waiting/running/typing/
            feeling/preparing, we are in/working/still/mid, am at/in/still/out/away, today, these days, this is for,
            this conversation/session/chat, until, so i/please/keep/replies/my/bear, fyi, bear with, only have,
            thanks/thank/hello/hi/hey, context/background, on vacation/holiday/leave/call, current, short staffed,
            is away/out, underway, in progress, halfway through, only got,
            am stuck/between/about/heading/packing/looking/trying/doing, this is a/my,
            at my/the desk/airport/office, for the next, situation, in case it, to set the, we are on/at/about,
            this month/sprint/quarter, on the road/train/bus/way, ^ note that, for reference, in mind, presently,
            am new, we are camping/moving/travelling/traveling, ^ sitting/waiting/standing/stuck/working/heading,
            why i am, ^ today i, am covering/feeling/short, no wifi/signal/internet""",
    },
    "learning": {
        4.2: """learned/learnt/lesson/lessons/til/takeaway/takeaways, turns/turned out, taught me/us,
            realized/realised, figured out, found out, now i/we know/understand/get/see, i now know/understand,
            the hard way, in hindsight, discovered, the trick/key is, note to self,
            finally understand/understood/get/clicked, did not know, never knew, had no idea, dawned on, it clicked,
            insight, good to know, come/came to understand/realize/realise/see""",
        2: """next time, apparently, now know/understand, showed me/us, looking back, pays to/off, i/we found that,
            key was, works better/best, makes sense, did not realize/realise, i understand, experience,
            took from/away, teaches/taught/teach, now i/we, i get it/why, picked up, used to think, i thought,
            always thought/assumed, clicked, moral, the secret, proved, shows that, learning/learn, understood,
            so that is why/how, is why, the fix was, beats, matters more, should have,
            epiphany/revelation/understanding, came away, penny dropped, i now, shown me, made it clear,
            i picked up, what i took, opened my eyes""",
    },
    "observation": {
        4: """noticed/notice/noticing/observed/observe, tends/tend to, seems/seem/seemed, appears/appear to,
            pattern/trend, looks like, it appears, i keep seeing, am seeing, have seen, correlate/correlates""",
        2: """usually/often/lately/typically/consistently/frequently/noticeably/increasingly/rarely/interestingly/
            mostly, spikes/dips/peaks/slows/drops/climbs/rises, been getting/creeping/rising/dropping,
            more and more, than usual, on mondays/fridays/weekends/weekdays/sundays/tuesdays, looks/sounds/feels,
            gets/get busier/slower/quieter/worse, in the mornings/afternoons/evenings,
            most of/people/users/customers, every time, whenever, recently, there is/are more/fewer/less,
            are/is turning/getting/growing/becoming, drop/drops off, gets/get,
            users/customers/people/visitors/students/nobody/everyone, ^ i see/saw, spotted, smells,
            than before/last/it/they, keeps, sometimes/generally/barely/hardly/seldom,
            curiously/oddly/funny/interesting, on rainy/sunny/cold/hot, at night, been a lot,
            feel/feels warmer/colder/cooler/slower/heavier,
            quicker/clearer/warmer/colder/darker/brighter/thinner/calmer/emptier, drifting/fading/creeping,
            since the, than the""",
        1: "always, quieter/busier/slower/faster/fewer/higher/lower/louder, a bit/lot, slightly, getting, when it/the",
    },
    "error": {
        4: """error/errors/exception/traceback/bug/crash/crashed/crashes/crashing/failed/fails/failing/failure/
            segfault, mistake/mistakenly/accidentally/typo/oops, messed/screwed/mixed up, my bad/fault,
            timed/times/timing out, not work/working/compile/load/start/connect, was/were/is wrong, went wrong,
            stack trace, permission/access denied, not found, connection refused, segmentation fault, out of memory,
            by accident, fatal/panic""",
        2.4: """broke/broken/breaks/wrong/incorrect/incorrectly/corrupted/outage/invalid/throws/throwing/hangs/
            freezes/leak, forgot to, went/is down, unable to, could not, should not have,
            misread/miscalculated/misconfigured/overwrote,
            deadlock/regression/timeout/undefined/glitch/denied/apologize/apologies, returns/returned/returning a/#,
            missing, blank screen/page, twice, keeps jamming/dropping/freezing/restarting/disconnecting,
            will not start/open/load/boot/connect/turn/sync, stopped working/responding, is stuck/dead,
            not responding/showing/loading/saving/found,
            rejected/rejects/bounced/expired/crash/dies/died/killed/refuses/refused,
            duplicate/duplicates/duplicated, null/nan/garbled/mismatch/malformed/faulty, off by,
            forgot/botched/blunder/misspelled/mislabeled/deleted, can not log/connect/find/open/access,
            problem/issue/fault,
            burned/burnt/shrank/spilled/spilt/ruined/backwards/idiot/whoops/blew/jams/cracked/snapped/misplaced,
            ran out, cuts off, too short/long/high/much, locked my/myself, did not run/save/send/work, roll back""",
    },
    "artifact": {
        3: f"""attached/attachment/uploaded, saved in/to/as/at/under/on, stored in/at/under/on,
            here is/are the/my/a/your, pull request, pr #, google doc/docs/drive/sheet, shared drive/folder,
            link to, can be found, lives at/under, figma/confluence/dropbox/notion/sharepoint/wiki/github,
            {_FILE} is/are/lives in/at/on/under/here/called/named""",
        1.6: f"""{_FILE}, version/v #, commit/branch, created/wrote/drafted/generated/exported/pushed, titled/named,
            link, booklet/handout/video/playlist/dashboard/chart/map/sketch/poster/brochure/outline/guide/usb, page,
            is called/titled, put together""",
    },
}

SHAPES: tuple[tuple[str, float, Rule], ...] = (
    (
        "artifact",
        3.0,
        Rule(
            r"://|\.(?:pdf|docx?|xlsx?|pptx?|csv|md|txt|py|tsx?|json|ya?ml|toml|sql|sh|png|jpe?g|svg|zip|ipynb|fig)\b|"
            r"/[\w.-]{1,40}/[a-z]|```",
            cased=True,
        ),
    ),
    # Where no phrase decides, the grammar of the opening does: a past tense tells an event, an imperative instructs.
    ("event", 1.4, Rule(rf"^(?:[\w']+,? ){{1,4}}?(?<!is )(?<!are )(?<!am )(?<!been )(?<!be ){_PAST}\b", cased=True)),
    ("event", 1.6, Rule(rf"\b(?:is|are|leaves|meets|starts|coming) (?:\S+ ){{0,4}}?(?:on|next|this|at) {_WHEN}")),
    ("artifact", 2.0, Rule(r"^(?:def|class|SELECT|import|const|function) \w.*[(=*]", cased=True)),
    ("instruction", 1.5, Rule(rf"^(?!{_NO_IMPERATIVE}\b)[a-z]+ (?:the|your|all|every|any|a|an|it)\b")),
    ("context", 1.0, Rule(r"^(?:i am|we are) (?:still |just |now )?\w+ing\b")),
    ("error", 5.0, Rule(r"Error\b|Exception\b|ERR|FAIL|exit (?:code|status) [1-9]|HTTP [45]\d\d", cased=True)),
)
