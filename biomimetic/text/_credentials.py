"""Find credentials in a text, and mask them.

Every repeat in a pattern is bounded, or else what it matched is not searched again, so the time is linear.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from biomem.text._caches import Recently

MASK = "[masked]"
_COVER = "\ufdd0"  # Unicode keeps it for a program's own use.
_COVERED = re.compile(f"{_COVER}+")
_LEAST_CHARS, _JUDGED_CHARS, _NAME_CHARS = 8, 120, 40
_BODIES = ("role", "type", "content", "text", "arguments")
Span = tuple[int, int]

# Keys that say whose they are. One may follow an escape, as in JSON or a URL.
_RUN = re.compile(r"[\w.:/+-]{16,}", re.ASCII)
_PREFIXED = re.compile(
    r"""(?:(?<![a-z\dA-Z])|(?<=\\[nrt])|(?<=%[\dA-F]{2}))(?:
        (?:sk-|[sr]k_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt)-|glsa_|xox[abeprs]-|xapp-|hf_|gsk_|xai-|pplx-
          |r8_|nvapi-|tvly-|pcsk_|lsv2_|llx-|npm_|pypi-(?=AgE)|dckr_pat_|do[opr]_v1_|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-|ntn_
          |lin_api_|sbp_|sb_secret_|sntry[su]_|GOCSPX-|PMAK-|AGE-SECRET-KEY-|AIza|ATATT|dapi(?=[\da-f]{32}))[\w-]{16,}+
        |(?:SG|ya29|hv[sb]|dp\.(?:st|pt))\.[\w.-]{20,}[\w-]
        |A[KS]IA[A-Z\d]{16}\b
        |(?<![_-])eyJ[\w-]{8,}+(?:\.[\w-]*+){1,3}\.[\w-]++
    )
    |(?<=\d{6}:)AA[\w-]{32,}+
    |(?<=hooks\.slack\.com/services/)[\w/]{20,}+
    |(?<=/api/webhooks/)\d{15,22}/[\w-]{20,}+""",
    re.ASCII | re.VERBOSE,
)
_BASE64 = r"(?:[A-Za-z\d+/=]|\\/)"
_BREAK = r"""(?:[\s"',>\#*]|\\++[nr]?|\+(?=\s)|(?<=\s)\d{1,6}[\t→:|]|-(?=\w))"""
_PEM = re.compile(
    rf"""BEGIN[ A-Z\d]{{0,20}}PRIVATE\ KEY(?:\ BLOCK)?-*+{_BREAK}*+
    (?:(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,100}}+{_BREAK}*+){{0,4}}
    ({_BASE64}{{16,}}+(?:{_BREAK}++{_BASE64}{{16,}}+)*+
      (?:(?:{_BREAK}++{_BASE64}++){{1,2}}(?={_BREAK}*+-+\ ?END)|{_BREAK}++[A-Za-z\d+/]++=++)?)""",
    re.VERBOSE,
)
# A splitter or `tail` may have left only the key's end.
_PEM_END = re.compile(
    rf"({_BASE64}{{40,}}+(?:{_BREAK}++{_BASE64}{{40,}}+)*+(?:{_BREAK}++{_BASE64}{{1,39}}+)?)"
    rf"({_BREAK}*+-+ ?END[ A-Z\d]{{0,20}}PRIVATE KEY)?"
)
_PEM_LINE = re.compile(r"(?<!\S)[A-Za-z\d+/]{60,}+=*")
_LOGIN = re.compile(
    r""":\\?/\\?/(?:[^\s:/"\\\[]{0,100}+:(?!\d{1,5}[/?#,])([^\s@"\\]{1,300}+(?:@[^\s@?,."\\]{0,100}+(?=@)|@[^\s@/?,"\\]{0,100}+(?=@)){0,4})"""
    r"""|(?<=https://)([\w-]{20,300}+):?)@"""
)
_CURL = re.compile(r""" (?:-u ?|--user[ =])["']?[\w.@-]{1,100}+:([^\s"'\\]{4,}+)""")
_MYSQL = re.compile(r"""(?:mysql|mariadb)\w{0,8}+(?: \S{1,100}+){0,8}? -p["']?([^\s"'\\]{4,}+)""")
_HEADER = re.compile(
    r"""(?:authorization[\\"'\]]{0,4} ?[:=,] ?[\\"']{0,4}(?:[a-z-]{3,12} )?|bearer )([\w.~+/|:-]{8,}+=*)"""
    r"""|cookie[\\"']{0,4}: [\\"']{0,4}([\w.-]{1,60}+=[^\s"'\\;]++(?:; [\w.-]{1,60}+=[^\s"'\\;]*+)*+)"""
)
_NAME = re.compile(
    r"""(key|token|secret|pass(?:word|wd|phrase)?|pwd|credentials?|auth|sig(?:nature)?)(?:_base|_?\d\d?)?
    [\\"'`*\]]{0,4}+(?::\ str(?=\ =)|\s{1,20}value(?=:))?
    ((?:\ (?:for|of|to)(?:\ [\w.-]{1,20}+){1,3}?)?
      (?:[ \t]{0,20}+(?:=>|:=|[:=>])|(?:\ is|\ was|(?<=')s)\b(?:\ now)?:?|\ -(?=\ ))|(?=\ ))
    (?:\*\*)?\s{0,20}+(?:\\*+(["'`“]))?""",
    re.VERBOSE,
)
_QUOTED = {
    opening: re.compile(rf"(?:[^{closing}\n\\]|\\[^{closing}nr\n])++") for opening, closing in ('""', "''", "``", "“”")
}
# A mark that parts it from the next setting, or that ends its sentence, is not its own.
_BARE = re.compile(
    r"""(?:[^\s"'`\\<&;,.)\]}?*]|[.)\]}?*]++(?=[\w!#$%@^-])|[&;,](?![\w.;-]{1,40}[=:]|[\s"'\\]|$))++""", re.ASCII
)
_QUALIFIER = re.compile(
    r"""(?:(?P<id>public|publishable|cache|foreign|sort|partition|idempotency|object|pagination|continuation|cursor)
    |(?P<field>primary|s3|row|host|site|gpg|page|paging|next|sync|payment|booking)
    |(?P<place>locker|door|(?<![a-z])gate|wi-?fi)
    |(?P<key>api|access|secret|private|auth|signing|encryption|master|account|subscription|app|client|admin|refresh|bot)
    |(?P<login>db|database|root|ssh|sudo|postgres|sql|redis|smtp|server))[ _-]?$""",
    re.VERBOSE,
)
_STAND_IN = re.compile(
    r"""[<\[{(%]++[A-Za-z_ .\[-]*+\d?[>\]})%]*+s?$|[*…]+$|\{\{|\$(?:[{(]|[A-Z_]+\d?$|[a-z_]+$)|[A-Z]+(?:_[A-Z\d]+)+$
    |[~.]{0,2}/[a-z_.-]{2,}(?:/|$)|\w+://|0x[\da-fA-F]{40}$
    |(?i:(?:my|the|db|some|test)?[_-]?(?:pass(?:word|wd|phrase)?|pwd?|secret|token|string|none|null|true|false|[x.]+)$
      |your|change[_-]?(?:me|this)|replace|placeholder|redacted)""",
    re.VERBOSE,
)
_CODE = re.compile(r"[A-Za-z_.]++[(\[]|[A-Za-z_]\w{0,30}+(?:\.[A-Za-z_]{1,30}+\d{0,3}+)++(?:[(\[]|$)")
_WORD = re.compile(r"(?:[A-Z]?[a-z]{2,15}+(?![a-z])|[A-Z]{2,12}+$){1,8}+\d{0,3}|.{0,6}(?i:x{4,}|your[a-z]*)\d{0,4}|0+")
_ATTACHMENT = re.compile(r"(?:data:[^,]{0,100},)?[A-Za-z\d+/]{4000}")
_CHUNK = re.compile(r"[A-Za-z\d]+")

_found = Recently[tuple[int, int, bool], list[Span]](8192)


def masked(text: str) -> str:
    """The text with a mark in place of each credential."""
    return marked(covered(text))


def covered(text: str, *, is_summary: bool = False) -> str:
    """A text of the same length with its credentials blotted out, which is safe to cut. `marked` makes it readable.

    A summary of an older version may quote a line from the middle of a private key.
    """
    if len(text) < _LEAST_CHARS:
        return text
    # The same records are recalled turn after turn. The cache holds no text.
    if (spans := _found.get(key := (hash(text), len(text), is_summary))) is None:
        spans = _found[key] = _spans(text, is_summary)
    parts, position = [], 0
    for start, end in spans:
        if end > position:
            parts += [text[position:start], _COVER * (end - max(start, position))]
            position = end
    return "".join([*parts, text[position:]]) if parts else text


def marked(text: str) -> str:
    return _COVERED.sub(MASK, text) if _COVER in text else text


def mask_data(data: Any) -> Any:
    """Mask the strings of a dict or a list in place, at any depth. A key may be all that tells of its value."""
    waiting = [data]
    for holder in waiting:
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(value, dict | list):
                waiting.append(value)
            elif isinstance(value, str) and not _ATTACHMENT.match(value):
                name = f'"{key}": "' if isinstance(key, str) and key not in _BODIES else ""
                holder[key] = marked(covered(name + value)[len(name) :])
    return data


def _spans(text: str, is_summary: bool) -> list[Span]:
    lower = text.replace("İ", "I").lower()  # The one letter that grows.
    runs = list(_RUN.finditer(text))
    keys = (key for run in runs for key in _PREFIXED.finditer(text, *run.span()))
    spans = [key.span() for key in keys if _noise(key[0]) >= 12]
    spans += _named(text, lower)
    if "PRIVATE KEY" in text:
        spans += [key.span(1) for key in _PEM.finditer(text) if _noise(key[1][:_JUDGED_CHARS]) >= 16]
        spans += [key.span(1) for key in _PEM_END.finditer(text) if key[2]]
    if is_summary:
        spans += [line.span() for line in _PEM_LINE.finditer(text) if _is_mixed(line[0])]
    for login in [*_LOGIN.finditer(text), *(_CURL.finditer(text) if "curl " in text else ()), *_MYSQL.finditer(text)]:
        if _noise(login[2]) >= 16 if login.lastindex == 2 else not _STAND_IN.match(login[1]):
            spans.append(login.span(login.lastindex or 0))
    if "authorization" in lower or "bearer " in lower or "cookie" in lower:
        for header in _HEADER.finditer(lower):
            value = text[slice(*(span := header.span(header.lastindex or 0)))].rstrip(".")
            is_basic = lower.endswith("basic ", 0, span[0]) and not value[1:].islower()
            if not _STAND_IN.match(value) and (is_basic or _noise(value) >= (8 if header[0][0] == "a" else 16)):
                spans.append((span[0], span[0] + len(value)))
    # What was named once may be repeated bare, as in an error message.
    known = {text[start:end] for start, end in spans}
    spans += [(run.start(), run.start() + len(own)) for run in runs if (own := run[0].rstrip(".:")) in known]
    return sorted(spans)


def _named(text: str, lower: str) -> Iterator[Span]:
    """The values of settings, arguments and sentences that name a credential."""
    position = 0
    while name := _NAME.search(lower, position):
        pattern, position = _QUOTED.get(name[3], _BARE), name.end()
        value = pattern.match(text, position, position + _JUDGED_CHARS)
        if value and len(value[0]) >= 4 and _is_secret(text, name, value[0]):
            start, position = (pattern.match(text, position) or value).span()
            yield start, position


def _is_secret(text: str, name: re.Match[str], value: str) -> bool:
    """The less sure its name is, the more random a value must look."""
    word, link, is_quoted = name[1], name[2].strip(), bool(name[3])
    before = name.string[max(name.start() - _NAME_CHARS, 0) : name.start()].replace("\\n", "\n")
    qualifier = _QUALIFIER.search(before[-14:])
    kind = qualifier and qualifier.lastgroup
    is_variable = text[name.start() : name.end(1)].isupper() and link in ("=", ":")
    # PAYMENT_KEY is a setting, but "payment_token" is an id.
    is_id = word in ("key", "token") and (kind == "id" or (kind == "field" and not is_variable))
    if is_id or kind == "place" or _STAND_IN.match(value) or (not is_quoted and _CODE.match(value)):
        return False
    in_list = link == "=" and bool(re.search(r"[?&;][\w-]*$", before))  # A query, or a connection string.
    is_option = not link and before.rpartition(" ")[2].startswith("--")
    if word.startswith(("pass", "pwd")):
        # A person who tells of a password in a sentence, such as the Wi-Fi's, wants it remembered.
        is_setting = link in ("=", "=>", ":=", ">") or (link == ":" and _is_field(text, name, before))
        if not (is_setting or is_option or (link and kind in ("key", "login"))) or (
            word == "pass" and not before.endswith("_")
        ):
            return False
        if " " in value:
            return is_variable or word == "passphrase"
        is_literal = is_setting and (is_quoted or ((is_variable or in_list) and not name[0].endswith(" ")))
        return is_literal or not re.fullmatch(r"[A-Za-z_.-]+:?", value)
    if " " in value or (value.isdigit() and len(value) < 16):
        return False
    noise = _noise(value)
    if word.startswith("sig"):
        return in_list and noise >= 16
    if link and (kind == "key" or word == "secret"):
        return noise >= 8
    if word != "key" or kind == "key" or is_option or in_list or (is_variable and before.endswith("_")):
        is_named = bool(link or is_option or kind == "key") or _is_mixed(value)
        return is_named and noise >= (8 if in_list and word != "key" else 16)
    return noise >= 20 and _is_mixed(value) and bool(link) and (is_variable or bool(re.search(r"\w[ _-]?$", before)))


def _is_field(text: str, name: re.Match[str], before: str) -> bool:
    """Whether the name before a colon is one of JSON or YAML, and not the end of a phrase."""
    return not re.search(r"\w $", before) and (not text[name.start()].isupper() or bool(re.search(r"[\w\"']$", before)))


def _noise(value: str) -> int:
    """How many of its characters spell no words. Amid much noise, what reads as a word does so by chance."""
    value = value[: 2 * _JUDGED_CHARS]
    noise = "".join(chunk for chunk in _CHUNK.findall(value) if not _WORD.fullmatch(chunk))
    return len(value) if 3 * len(noise) >= len(value) and _is_mixed(noise) else len(noise)


def _is_mixed(value: str) -> bool:
    """Hashes and order numbers are in one case."""
    return value != value.lower() and value != value.upper()
