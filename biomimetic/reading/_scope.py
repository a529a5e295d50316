"""The phrases that say how long a request holds: this once, whenever something happens, or from now on."""

from __future__ import annotations

from biomem.reading._english import Rule, either

OUTPUTS = r"(?:answers|replies|responses|explanations|outputs|summaries|suggestions|recommendations)"
PRODUCTS = (
    rf"(?:{OUTPUTS}|answer|reply|response|output|messages?|code|snippets?|examples?|dates|times|prices|amounts|units|"
    r"measurements|temperatures|distances|numbers|citations|sources|recipes?|e-?mails|drafts?|translations?|lists|"
    r"tables|comments|headings|scripts?|quer(?:y|ies)|summary|explanation|functions?|reports|anything|everything)"
)
# What a user does in a conversation, and the stems of what an assistant does.
_ASKS = (
    r"(?:ask|say|send|paste|share|give you|mention|request|type|write|tell you|show you|upload|bring up|talk about|"
    r"discuss|provide|submit|refer to|use the|message|start a|end a|make an? (?:\w+ )?(?:mistake|error|typo)|"
    r"get something wrong|am (?:wrong|asking)|misspell|forget to|want (?:an?|code|help)|need (?:an?|code|help)|inquire)"
)
DOES = (
    r"(?:writ|giv|answer|repl[yi]|respond|explain|suggest|recommend|cit|quot|mention|generat|show|list|summari[sz]|"
    r"translat|review|provid|draft|discuss|shar|refer|edit|present|describ|compar|creat|produc|introduc|talk|help|"
    r"includ|output|delet|overwrit|commit|refactor|send|propos|report|format|calculat|address|"
    r"finish|complet|add|fix|book|plan|solv|teach|correct|notic|spot|tell|ask|modif|touch|updat|mak(?=ing))"
)
_TALKS = r"(?:conversations?|chats?|sessions?)"
_EACH_TIME = r"(?:every|each|any) ?(?:single )?time"

FUTURE_PHRASE = either(
    r"from (?:now|here|today|this (?:point|moment|day|message)) (?:on(?:wards?)?(?: out| in)?|forwards?)",
    r"from (?:now|today)(?=,)|now (?:or|and) (?:later|forever)|from now until|"
    r"(?:going|moving) forwards?|hence(?:forth|forward)|hereafter|for good\W*$",
    r"in (?:the )?future(?! of| tense)|(?:starting|as of|effective) (?:now|today|immediately)",
    rf"for (?:future|subsequent) (?:reference|questions|requests|prompts|{PRODUCTS})",
    r"(?:for|in|on|with) (?:all|any|every) (?:the |my |our |your )?(?:future|subsequent|later) \w+",
    rf"in (?:future|subsequent|later) (?:{OUTPUTS}|messages)",
    rf"(?:in|for|across) (?:all|every|any) (?:of )?(?:our |your )?(?:future )?{_TALKS}|"
    rf"in (?:our|these|future) {_TALKS}(?<=s)",
    rf"for the (?:rest|remainder) of (?:this|our|the) (?:{_TALKS}|time|project)",
    r"(?:until|unless) (?:i (?:\w+ ){0,2}(?:say|tell|ask|specify|request|state)|further notice|told|asked)",
    r"as a (?:general |standing )?(?:rule|default|policy|request|habit)|make (?:it|that|this) (?:a rule|standard|"
    r"(?:your|the) default\W*$)",
    r"(?:as|so) long as we are (?:working|talking|chatting)",
    r"(?:standing|permanent|new|ground|house|general) (?:rule|instruction|order|request)s?(?=[:,]| is| for (?:you|us))",
    r"(?:next|this) time and every time|not just (?:this time|now|today|this once)",
)
FUTURE = Rule(rf"\b{FUTURE_PHRASE}")

_HABIT = either(
    r"by default|at all times|without exception|no exceptions|under (?:no|any) circumstances?",
    r"(?:no matter|regardless of) (?:what|which|whether)",
    r"(?:no matter|regardless of|whatever) the (?:language|topic|subject|question|task)",
    r"(?:for|in|across) all (?:of )?(?:my|our) (?:\w+ )?\w+\W*$|(?:keep|make) all (?!the|those|"
    r"of)(?:my )?(?:\w+ )?\w+s (?!in the)",
    r"across the board|as standard|(?:per|in one) (?:message|reply|answer|response)",
    r"(?:in|on|for) (?:every|any) \w+ (?:you|we)|^(?:for|on|with) (?:anything|everything)",
    rf"{_EACH_TIME}(?=$|\W)(?! \w)|{_EACH_TIME} please|next time (?:i ask|you)",
    r"(?:always|ever|ever again|any ?more|in general)(?:,? please)?\W*$|(?:whenever|wherever) (?:possible|relevant)",
    # Replies in general: "keep answers short", "end every message with a question".
    rf"(?:your|all)(?: of)?(?: your)?(?: future)? {OUTPUTS}|(?:keep|make|format|limit|end|start|begin) {OUTPUTS}",
    r"(?:every|each)(?: single| one of your| of your)? (?:answer|repl[yi]|response|message|conversation|session)"
    r"(?! (?:in|from|of) (?:my|the))",
    r"(?:in|from|of) (?:any of )?your messages|(?:start|begin|end) (?:each|every) (?:day|morning|chat) (?:by|with)",
    # All that passes between the two: "any code you write", "whatever I paste".
    rf"(?:(?:all|any|every) (?:\w+ ){{1,2}}|(?:anything|everything|whatever|nothing) )(?:that )?"
    rf"(?:you (?:{DOES}e?|make|use|say)|i (?:send|paste|share|give|ask|write|type|say|tell you))\b",
    r"(?:anything|any \w+) (?:longer|over|more) than|(?:with|to) me,? (?:only|exclusively)",
    r"(?:write|draft|format|sign|keep) all (?:of )?my (?:\w+ )?(?:messages|e-?mails)",
    r"all (?:dates|times|prices|amounts|measurements|temperatures|distances|code)\b",
    r"all my (?:future )?(?:questions|messages|prompts)\b",
)
HABIT = Rule(rf"\b{_HABIT}")

# Occasions that can only arise in a conversation with the assistant.
_ASKED = either(
    rf"(?:when(?:ever)?|if|after|should|{_EACH_TIME})(?: that)? (?:i|we) (?:ever )?{_ASKS}",
    r"(?:when|if) i (?:ever )?(?:start|seem|sound|get|go|keep|try|complain|forget|skip|slip|use|am being)"
    r"(?=.*, (?:\w+ )?(?:remind|tell|stop|call|nudge|warn|correct|challenge|steer) me\b)",
    r"(?:when|if) (?:something|anything) (?:i (?:say|write|ask)|is (?:unclear|ambiguous))|before \w+ing any(?:thing)?",
    r"^(?:(?:in|on|during) every|(?:after|before|at the (?:start|end) of) (?:each|every|any))(?: [\w-]+){1,5}(?=,)",
    r"^on (?:mon|tues|wednes|thurs|fri|satur|sun|week)days(?=,)",
    rf"(?:when(?:ever)?|{_EACH_TIME}|before(?! you (?:answer|reply|respond))|after) you (?:are )?"
    rf"(?:{DOES}(?:e|y|ing)?|use|run|change|make)(?! (?:it|that|this|one)\b)",
    rf"(?:when(?:ever)?|(?:^|(?<=me )|(?<=ask )|(?<=firm )|(?<=, ))before) (?:{DOES}y?ing(?! (?:the|this)\b)|asked)",
    r"(?:if|when) (?:you are |you )?(?:ever )?(?:unsure|not (?:sure|certain)|uncertain|do not know|in doubt)",
    r"if you ever (?:need to|have to|notice|spot|catch|think i|disagree)",
    r"(?:if|when) (?:a|my) (?:question|request|message|prompt)s?",
    rf"for (?:any|every|all) (?:\w+ ){{0,2}}(?:questions?|requests?|{PRODUCTS})",
    r"^for (?:[\w-]+ ){1,2}(?:questions|requests)(?=,)|^when it comes to [\w ]{3,30}(?=, (?:only|just|do not))",
)
ASKED = Rule(rf"\b{_ASKED}\b")
_ANY_OCCASION = either(
    rf"(?:whenever|{_EACH_TIME})(?: that)? (?:i|we|there|something|an?|my)",
    r"whenever you(?! (?:can|get|want|like|feel|need|have|are (?:ready|free|able|done)))",
)
WHENEVER = Rule(rf"\b{either(_ASKED, _ANY_OCCASION)}\b")

# Any recurring condition, less those of courtesy ("when you can") and of a program's behaviour ("when I click").
CONDITION = Rule(
    r"(?:^when|\b(?<!time )(?:when|unless)(?= i | you | we )) (?:i|you|we|there|an?|something|someone) "
    r"(?!(?:\w+ed|was|were|had|did|can|could|would|get|have|are (?:ready|done|able|free|finished)|finish|want|need|"
    r"like|do not mind|click|press|tap|hover|scroll|run|open|select|submit|enter|drag|log|try|users?)\b)"
)
ONE_OFF = Rule(
    r"\b(?:this (?:time|once|one)|for now|just (?:once|now|here)|(?<!from )(?<!just )(?<!starting )today|tonight|"
    r"right now|for (?:a|the) (?:moment|second)|(?:for|in|on|with) (?:this|that|these|the following|the next|"
    r"your next)(?! (?:conversation|chat|format|style|way))|tomorrow|this (?:week|weekend|morning|evening)|above|"
    r"below)\b"
)
