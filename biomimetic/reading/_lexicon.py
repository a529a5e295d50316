"""Word lists for the rules that find claims."""

from __future__ import annotations

from biomem.reading._english import lexicon

MONTHS = lexicon("january february march april may june july august september october november december")
WEEKDAYS = lexicon("monday tuesday wednesday thursday friday saturday sunday")
COLOURS = lexicon("""
    red orange yellow green blue purple pink brown black white gray grey teal silver gold navy violet beige cream blonde
""")
NUMBERS = {
    **dict(one=1, two=2, three=3, four=4, five=5, six=6, seven=7, eight=8, nine=9, ten=10, eleven=11, twelve=12),  # noqa: C408
    **dict(twenty=20, thirty=30, forty=40, fifty=50, sixty=60, seventy=70, eighty=80),  # noqa: C408
}
PARTNERS = lexicon("wife husband partner spouse girlfriend boyfriend fiance fiancee fiancé fiancée")
# One person at a time fills each of these for the speaker, so a new name replaces the old.
ROLES = lexicon("""
    manager boss supervisor landlord landlady dentist doctor gp therapist accountant lawyer advisor adviser trainer
    coach vet barber hairdresser physio tutor mentor nanny roommate flatmate
""")
# "My friend" is a different person each time, so nothing said of one replaces anything.
ACQUAINTANCES = lexicon("""
    friend colleague coworker co-worker cousin neighbor neighbour classmate teammate client customer student buddy
    aunt uncle niece nephew kid child
""")
PEOPLE = (
    PARTNERS
    | ROLES
    | ACQUAINTANCES
    | lexicon("""
    brother sister mother father mom mum dad son daughter parents grandmother grandfather grandma grandpa grandparents
    ex twin mother-in-law father-in-law sister-in-law brother-in-law stepmother stepfather dog cat puppy kitten
""")
)
USUAL_WORD = {"mom": "mother", "mum": "mother", "dad": "father", "grandma": "grandmother", "grandpa": "grandfather"}
USUAL_WORD |= {"boss": "manager", "supervisor": "manager", "favourite": "favorite", "colour": "color", "film": "movie"}
USUAL_WORD |= {"fave": "favorite", "fav": "favorite", "flatmate": "roommate", "gp": "doctor", "adviser": "advisor"}
OCCUPATIONS = lexicon("""
    accountant actor actress actuary administrator advisor analyst anesthesiologist animator apprentice architect
    artist assistant associate attendant attorney auditor baker banker barber barista barrister bartender biologist
    bookkeeper broker builder butcher caregiver carpenter cashier ceo cfo chef chemist cleaner clerk coach coder
    consultant contractor controller coordinator copywriter counsellor counselor courier cto curator dentist designer
    detective dev developer dietitian director dispatcher doctor economist editor educator electrician engineer
    executive farmer firefighter florist founder freelancer geologist hairdresser hygienist illustrator inspector
    instructor intern interpreter janitor journalist judge lawyer lead lecturer librarian lifeguard machinist manager
    marketer mechanic midwife musician nanny nurse nutritionist officer operator optometrist paralegal paramedic
    pediatrician pharmacist photographer physician physicist physiotherapist pilot planner plumber postdoc
    practitioner principal producer professor programmer psychiatrist psychologist radiologist realtor receptionist
    recruiter rep reporter representative researcher salesman salesperson scientist secretary soldier solicitor
    specialist statistician strategist student stylist supervisor surgeon surveyor tailor teacher technician teller
    tester therapist trader trainer translator tutor underwriter vet veterinarian vp waiter waitress welder worker
    writer agent cook guard server driver coo chair chairman
""")
# With one of these an occupation is a pastime, a figure of speech or a judgement of skill.
NOT_A_POST = lexicon("""
    amateur aspiring hobby hobbyist avid keen terrible bad good great decent awful poor better slow fast hard wannabe
    budding future beginner volunteer weekend real bit big huge natural lousy former retired casual lifelong free
""")
WORKPLACES = lexicon("""
    agency airline bakery bank bar bookstore bookshop brewery cafe charity clinic college company consultancy
    corporation factory firm hospital hotel lab museum newspaper nonprofit non-profit ngo pharmacy publisher
    restaurant retailer school shop start-up startup store studio supermarket university warehouse
""")
EMPLOYERS = lexicon("""
    google microsoft amazon apple meta nvidia intel ibm oracle salesforce adobe stripe shopify airbnb uber lyft tesla
    spacex openai anthropic deloitte accenture kpmg pwc mckinsey boeing airbus siemens bosch samsung sony cisco dell
    sap pfizer walmart goldman jpmorgan barclays hsbc atlassian datadog snowflake databricks palantir nike ikea
""")
# "I am at Ikea now" may be a visit.
SHOPS = lexicon("apple walmart nike ikea")
# One can "join" these without working there.
NOT_EMPLOYERS = lexicon("""
    club gym fitness team group society choir band church class course twitter facebook instagram tiktok reddit
    linkedin discord slack zoom tinder netflix toastmasters league community program programme challenge association
    union party movement forum network library committee board server call meeting ymca
""")
CARS = lexicon("""
    acura audi bmw buick byd cadillac chevrolet chevy chrysler citroen dacia dodge ferrari fiat ford gmc honda hyundai
    jaguar jeep kia lexus mazda mercedes mini mitsubishi nissan opel peugeot polestar porsche renault rivian skoda
    subaru suzuki tesla toyota vauxhall volkswagen volvo vw civic corolla camry prius accord mustang outback rav4
    fiesta focus yaris polo passat corsa astra clio micra qashqai altima forester wrangler ranger
    f-150 golf leaf miata tacoma minivan pickup truck suv hatchback sedan van convertible
""")
# Products of one sort. A user may have several, and a switch to one ends the others.
PRODUCTS = {
    name: sort
    for sort, names in {
        "phone_model": "iphone pixel galaxy android oneplus samsung xiaomi motorola fairphone",
        "editor": "vim neovim emacs vscode vs sublime intellij pycharm zed cursor helix atom",
        "operating_system": "windows linux macos ubuntu fedora debian arch nixos",
        "browser": "chrome firefox safari brave opera vivaldi",
        "laptop": "macbook thinkpad chromebook xps zenbook",
        "carrier": "verizon t-mobile at&t vodafone",
        "music_service": "spotify tidal deezer",
    }.items()
    for name in names.split()
}
MAKERS = lexicon("dell hp lenovo asus acer apple mac surface framework nokia huawei sony lg google")
COUNTED = lexicon("kids children cats dogs sons daughters grandchildren grandkids pets employees siblings cars")
BELONGINGS = lexicon("""
    dog cat puppy kitten rabbit hamster parrot horse turtle snake retriever labrador beagle poodle terrier car bike
    bicycle motorcycle boat house apartment flat condo guitar piano camera laptop
""")
# Attributes with one value, whatever its form. Others count only with a number, a date, a name or a colour.
ATTRIBUTES = {
    **{word: word for word in lexicon("name age address birthday salary rent major nickname weight height hometown")},
    **{word: word for word in lexicon("surname username timezone pronouns bank gym mortgage diet editor browser team")},
    **dict.fromkeys(("email", "email_address", "e_mail"), "email"),
    **dict.fromkeys(("number", "phone_number", "mobile", "mobile_number", "cell", "cell_number"), "phone"),
    **dict.fromkeys(("job", "job_title", "title", "role", "occupation", "profession", "position"), "job"),
    **dict.fromkeys(("employer", "workplace"), "works_at"),
    **dict.fromkeys(("car", "daily_driver", "vehicle"), "drives"),
    **dict.fromkeys(("home", "home_base", "city", "apartment", "flat", "house", "place"), "lives_in"),
    **dict.fromkeys(("home_address", "mailing_address"), "address"),
    **dict.fromkeys(("phone_carrier", "mobile_carrier", "phone_provider", "carrier"), "carrier"),
    **{"full_name": "name", "last_name": "surname", "time_zone": "timezone", "monthly_rent": "rent"},
    **{"blood_type": "blood_type", "phone": "phone_model", "laptop": "laptop", "annual_salary": "salary"},
}
# With a word before them ("thesis deadline") these name one thing, with one value.
MEASURES = lexicon("""
    deadline budget date size limit number address email password code score rate goal target provider company
    plan language best record appointment time day
""")
# One may have several of each, so a number for one displaces nothing: a second booking is no correction.
SEVERAL = lexicon("reservation confirmation booking order ticket tracking flight account card invoice case serial")
# "The deadline is Friday" needs no "my" to be the speaker's.
ARRANGEMENTS = lexicon("""
    deadline meeting standup stand-up launch release demo flight appointment exam wedding party interview review
    presentation budget rent class lesson offsite conference call sync retro reunion surgery checkup
""")
ORDINALS = dict(first=1, second=2, third=3, fourth=4, fifth=5, sixth=6, seventh=7, eighth=8, ninth=9)  # noqa: C408
SINGULAR_EVENTS = lexicon("wedding anniversary commute lease graduation gpa bedtime")
