"""Which later messages supersede a fact. These are development cases: the scored ones are in the benchmarks."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest

from biomem import Memory

CHANGES = """
    I live in Paris. | We finally moved to Oslo last week.
    I'm based in Denver. | Just relocated to Portland for work!
    I live in Leeds. | Bristol is home now.
    Home for me is Lisbon. | These days I'm living in Porto.
    I've been living in Austin for five years. | We packed up and moved to Boise in March.
    i live in chicago | i live in seattle now
    I rent a flat in Glasgow. | I've moved to Aberdeen.
    My apartment is in Brooklyn. | I moved to Queens over the weekend.
    I live in Madrid. | I don't live in Madrid anymore.
    I live in Toronto. | Greetings from my new home in Halifax!
    We live in Munich. | We sold the house and now live in Hamburg.
    I work at Acme. | I started a new job at Globex on Monday.
    I work for Deloitte. | I left Deloitte and joined a startup called Finch.
    I'm an engineer at Google. | I'm at Stripe now.
    My employer is Siemens. | Bosch hired me last month.
    I work at Target. | Today was my first day at Costco.
    I work at Initech. | I got laid off last week.
    I'm a teacher. | I changed careers and I'm now a UX designer.
    I work as a barista. | I'm working as a paralegal these days.
    I'm a junior developer. | I got promoted to team lead.
    My job title is Data Analyst. | My title is now Analytics Manager.
    I drive a Honda Civic. | I traded in the Civic for a Subaru Outback.
    My car is a 2012 Corolla. | I drive a Tesla Model 3 now.
    I drive a Golf. | Sold the Golf and bought a Kia Niro.
    My phone number is 555-0134. | My new number is 555-0199.
    My email is a@x.com. | Please use b@y.com from now on, that's my new email.
    You can reach me at jo@old.com. | I changed my email to jo@new.com.
    I'm 29. | I turned 30 yesterday.
    I'm 41 years old. | I'm 42 now.
    My manager is Priya. | Tom is my new manager.
    I report to Alice. | After the reorg I report to Ben.
    My boss is Karen. | I have a new boss, Derek.
    I'm single. | I got married in June!
    I'm engaged. | We got married last Saturday.
    I'm dating Alex. | Alex and I broke up.
    My girlfriend is Mia. | I'm seeing someone new, my girlfriend Zoe.
    I'm married. | My divorce was finalized last month.
    I'm vegetarian. | I've gone fully vegan.
    I'm vegan. | I'm not vegan anymore.
    My favorite color is blue. | My favourite colour is green these days.
    My favorite band is Radiohead. | Big Thief has become my favorite band.
    My rent is $1,200. | My rent went up to $1,400.
    I pay $900 a month in rent. | Rent is now $1,050.
    I make $70k a year. | I got a raise, I now make $82k.
    My salary is 50,000 euros. | My salary was bumped to 56,000 euros.
    I weigh 82 kg. | I'm down to 76 kg.
    I use an iPhone 12. | I switched to a Pixel 8.
    My phone is a Galaxy S21. | I upgraded to an iPhone 15.
    My laptop is a ThinkPad. | I replaced my laptop with a MacBook Air.
    I use Vim. | I've switched to VS Code.
    My main editor is Emacs. | My main editor is Zed now.
    I study at McGill. | I transferred to Concordia this semester.
    I'm majoring in biology. | I switched my major to economics.
    I'm studying history. | I changed my major to philosophy.
    My address is 12 Oak Street. | My new address is 48 Elm Road.
    I live at 5 Pine Lane. | We've moved to 90 Harbour Road.
    My last name is Smith. | I changed my last name to Okafor.
    My name is Robert. | I legally changed my name to Skye.
    The deadline is March 3. | The deadline has moved to March 17.
    Our wedding is on June 5. | We pushed our wedding to September 12.
    My dentist is Dr. Lee. | I switched dentists, I see Dr. Patel now.
    I bank with Chase. | I moved my accounts to Ally, so I bank with Ally now.
    My sister lives in Rome. | My sister moved to Milan.
    Maya works at Adobe. | Maya just joined Figma.
    I have two kids. | We have three kids now.
    I go to the gym at PureGym. | My gym is Anytime Fitness now.
    My timezone is EST. | My timezone is PST now.
    I'm in the Pacific time zone. | I'm on Eastern time now.
    Our team standup is at 9:30. | Standup got moved to 10:15.
    I wake up at 6. | I get up at 7:30 now.
    I'm on the marketing team. | I moved to the product team last month.
    I live in Dublin. | Correction: I live in Cork, not Dublin.
    I live in Nairobi. | It's been a month since I moved to Kigali.
    I work at Nokia. | Big news, I now work for Ericsson.
    I work at Nokia. | I accepted an offer from Ericsson and started this week.
    I live in Tampa. | After ten years in Tampa, I've finally settled in Raleigh.
    I live in Tampa. | My wife and I moved to Raleigh.
    I'm a software engineer at Meta. | Quit Meta, now at Databricks.
    My budget for the trip is $2000. | My budget for the trip is now $2500.
    My commute is 45 minutes. | My commute is only 15 minutes now.
    I'm living in Kyoto at the moment. | I'm now in Osaka permanently, moved last month.
    I work at Zalando as a designer. | I'm no longer with Zalando.
    I live in Perth. | I used to live in Perth, but now I'm in Hobart.
    The retro is on Thursdays. | We moved retro to Mondays.
    My gym membership costs $40 a month. | They hiked the gym membership to $55.
    I run 5 km every morning. | I'm running 8 km these days.
    Our Wi-Fi password is Maple42. | I changed the Wi-Fi password to Birch77.
    The kitchen is painted yellow. | We repainted the kitchen green.
    I smoke. | I quit smoking in January.
    I drink coffee every morning. | Gave up coffee, it's tea only for me.
    We have 12 people on the team. | The team has grown to 15.
    The server runs Debian 11. | Migrated the server to Ubuntu.
    My interview is at 2pm. | Interview got pushed back to 4.
    Our database is MySQL. | We've migrated the database to Postgres.
    I have a Netflix subscription. | Cancelled Netflix.
    My parking spot is number 14. | They reassigned my parking spot, it's 22 now.
    I owe $4,000 on my credit card. | Credit card balance is down to $2,500.
    My piano lesson is on Tuesday. | Piano's been switched to Wednesdays.
    My desk is on the third floor. | They moved my desk to the fifth floor.
    I charge $60 an hour. | I've raised my rate to $75 an hour.
    The book club meets at Anna's. | Book club is at the library from now on.
    My therapist is Dana. | I have switched therapists and see Paul now.
    I play tennis on Saturdays. | Tennis is on Sundays now.
    Our dog weighs 20 kg. | The dog is up to 24 kg.
    My shoe size is 9. | Turns out my shoe size is 10.
    We're staying at the Hilton. | Change of plan, we're staying at the Marriott instead.
    My insurance is with Aviva. | Switched my insurance over to Allianz.
    My Twitter handle is jo_p. | Changed my handle to jopark.
    I'm pregnant. | I gave birth last week!
    I'm a student at Leeds. | I graduated in July.
    I'm unemployed. | I got a job at Tesco.
    I work at a bakery. | I handed in my notice at the bakery and now do bookkeeping for Hays.
    I drive a Fiesta. | The Fiesta died so I've got a Yaris now.
    I live in Bath. | Finally unpacked in our new place in York.
    My landlord is Mr Patel. | New landlord, her name is Ms Wong.
    I'm learning Spanish. | I dropped Spanish and took up Italian.
    I work at Shell. | First week at BP done!
    My goal weight is 70 kg. | I've revised my goal weight to 73 kg.
    I live in Leeds. | Settling in nicely in Porto after the move.
    I work at Shell. | Loving the new gig over at Octopus.
    I drive a Golf. | New car day! It's a Skoda.
"""

NEAR_MISSES = """
    I live in Paris. | My brother lives in Rome.
    I live in Paris. | Should I move to Oslo?
    I live in Paris. | If I moved to Oslo, would I need a visa?
    I live in Paris. | I'm moving to Oslo next year.
    I live in Paris. | I'm thinking about moving to Oslo.
    I live in Paris. | I don't live in Oslo.
    I live in Paris. | I didn't move to Oslo after all.
    I live in Paris. | I'm in Oslo for a conference.
    I live in Paris. | I'm in Oslo now, back on Friday.
    I live in Paris. | I lived in Oslo as a kid.
    I live in Paris. | I live in France.
    I live in New York. | I live in Brooklyn.
    I live in Paris. | I almost moved to Oslo.
    I live in Paris. | I wish I lived in Oslo.
    I live in Paris. | People think I live in Oslo.
    I live in Paris. | I moved to Lyon in 2009, before coming here.
    I live in Paris. | I moved the meeting to Berlin.
    I live in Paris. | We moved to Kubernetes last year.
    I live in Paris. | In my novel, I live in Venice.
    I live in Paris. | She said "I moved to Oslo".
    I live in Paris. | I work in Versailles.
    I live in Paris. | My best friend just moved to Oslo.
    I live in Paris. | I'm staying in Nice for the summer.
    I live in Paris. | I grew up in Lille.
    I live in Paris. | Assume that I live in Oslo.
    I live in Paris. | My parents and their dog moved to Oslo.
    I work at Acme. | I have an interview at Globex.
    I work at Acme. | I got an offer from Globex.
    I work at Acme. | I applied to Globex.
    I work at Acme. | I also work at Globex on weekends.
    I work at Acme. | I used to work at Globex.
    I work at Acme. | My wife works at Globex.
    I work at Acme. | I work with Globex on a project.
    I work at Acme. | I start at Globex next month.
    I work at Acme. | I'm at Starbucks now.
    I work at Acme. | I started at the Museum of Modern Art, where I saw a Picasso.
    I work at Acme. | I recently joined the Toronto Cultural Association.
    I work at Acme. | I work at Acme Corp in the finance team.
    I work at Acme. | I'm working at Starbucks this afternoon.
    I work at Acme. | I might quit my job.
    I work at Acme. | I left Acme at six and went home.
    I work at Acme. | I volunteer at Oxfam.
    I'm a nurse. | I'm a terrible cook.
    I'm a nurse. | I want to become a pilot.
    I'm a nurse. | I'm a mother of two.
    I'm a nurse. | I'm also a student.
    I drive a Civic. | I test drove a Tesla.
    I drive a Civic. | I'm driving a rental Kia this week.
    I drive a Civic. | I'm driving a Ford while mine is in the shop.
    I drive a Civic. | My son got a Mazda.
    I like jazz. | I like techno.
    I have a dog. | I have a cat.
    I speak French. | I speak German.
    I'm allergic to nuts. | I'm allergic to shellfish.
    I'm 34. | I'm 10 minutes late.
    I'm 34. | I turn 35 next month.
    I'm 34. | My daughter is 6.
    I'm 34. | I feel like I'm 80.
    My favorite color is blue. | My favorite food is ramen.
    My favorite color is blue. | My favorite color used to be red.
    My email is a@x.com. | My work email is b@y.com.
    My manager is Priya. | My old manager was Tom.
    My manager is Priya. | Tom might be my new manager.
    I'm married. | My cousin got divorced.
    I'm vegetarian. | I'm thinking of going vegan.
    I'm vegetarian. | I went vegan for a week once.
    My rent is $1,200. | My landlord wants to raise my rent to $1,400.
    My reservation ID is AB12CD. | My reservation ID is ZZ99XX.
    I wake up at 6:30 on weekdays. | I wake up at 9 on Sundays.
    My sister lives in Rome. | My other sister lives in Milan.
    I use an iPhone. | I bought a Pixel for my dad.
    The deadline is March 3. | Could the deadline move to March 17?
    I weigh 82 kg. | My goal is to get down to 76 kg.
    I'm dating Alex. | Sam and Jo broke up.
    I'm dating Alex. | Sam and I broke up the fight.
    The standup is at 9. | The design standup moved to 11.
    My rent is $900. | My sister's rent went up to $1,200.
    My rent is $900. | Tom's rent went up to $1,200.
    My manager is Olivia. | My manager moved to Berlin.
    I drive a Golf. | I moved my car to Elm Street.
    The wedding is on June 5. | We've upped the wedding budget to 20k.
    The wedding budget is $15,000. | The wedding moved to July 9.
    I have an iPhone. | Priya ditched the iPhone.
    I have an iPhone. | I dropped my iPhone in the sink.
    The timeout is 30 seconds. | We should bump the timeout to 60.
    The timeout is 30 seconds. | They almost changed the timeout to 60 seconds.
    The meeting is at 3pm. | The meeting now has 12 attendees.
    The meeting is at 3pm. | I'm bringing 2 new people to the meeting.
    My flight is on Friday. | I bought a new pillow for the flight on Amazon.
    I take 50mg of sertraline. | I now take 10mg of melatonin.
    My email is a@x.com. | The new support address is help@y.com.
    My number is 555-0110. | The plumber's new number is 555-0166.
    I weigh 80 kg. | My bench press is up to 95 kg.
    I weigh 80 kg. | The dog is up to 24 kg.
    I run 5 km every morning. | I now run 3 times a week.
    The launch is on June 5. | Actually the launch is on June 5, as planned.
    I bank with Chase. | My dad closed his Chase account.
    The office is on King Street. | The office has a new coffee machine from Italy.
    I work at Acme. | Acme moved to Denver.
    I work at Acme. | My job is now mostly in Excel.
    The class is at 6pm. | Class moved to 7pm just for tonight.
    Our database is MySQL. | I moved the database backups to S3.
    My laptop is a ThinkPad. | I switched my laptop to Linux.
    My name is Jo. | I changed the name of the file to Report.
    My budget is $500. | The price dropped to $400.
    My dog is named Rex. | My dog moved to Purina food.
    I live in Paris. | I sold my Paris guidebook.
    I live in Leeds. | Tom is settling in nicely in Porto.
    I live in Leeds. | I'm settling in at the hotel in Porto.
    I live in Leeds. | Found a great new place in Porto for lunch.
    I live in Leeds. | I love reading about life in Tokyo.
    I live in Leeds. | The company relocated to Dublin.
    I work at Shell. | I applied for a new job at BP.
    I work at Shell. | Saw a new role at BP on LinkedIn.
    I work at Shell. | In my new role I meet with Sarah daily.
    I drive a Golf. | The neighbours' new car is a Skoda.
"""


def pairs(block):
    return [line.strip().split(" | ") for line in block.strip().splitlines()]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("store"), embedder="none") as memory:
        yield memory


def superseded(store, earlier, later):
    memory = store.for_user(uuid4().hex)
    first = memory.add(earlier, at=datetime(2024, 3, 1, tzinfo=UTC))
    second = memory.add(later, at=datetime(2024, 6, 1, tzinfo=UTC))
    return [f for f in memory.facts(superseded=True) if first.id in f.records and f.superseded_by == second.id]


@pytest.mark.parametrize(("earlier", "later"), pairs(CHANGES))
def test_a_change_supersedes(store, earlier, later):
    assert superseded(store, earlier, later)


@pytest.mark.parametrize(("earlier", "later"), pairs(NEAR_MISSES))
def test_a_near_miss_does_not(store, earlier, later):
    assert not superseded(store, earlier, later)
