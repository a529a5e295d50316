"""What counts as a credential, and what doesn't."""

import base64
import json
import string

import pytest

from biomem.text._credentials import mask_data, masked
from tests.credentials import BODY, KEY, leaks, noise, pem

MIXED, HEX, WORD = noise(32), noise(40, alphabet="0123456789abcdef"), "Tr0ub" + "4dor"
UUID = "-".join(noise(n, i, "0123456789abcdef") for i, n in enumerate((8, 4, 4, 4, 12)))
PREFIXES = "sk- sk-ant-api03- sk_live_ ghp_ github_pat_ glpat- xoxb-1234-5678- hf_ gsk_ AIza npm_ lsv2_pt_ ya29. whsec_"
JWT = ".".join(["ey" + "J" + noise(30), "ey" + "J" + noise(60), noise(43)])
SECRETS = [
    *(("It fails with {}.", prefix + noise(36)) for prefix in PREFIXES.split()),
    ("id {}, region eu", "AK" + "IA" + noise(16, alphabet=string.ascii_uppercase + "234567")),
    ("密钥是{}。", KEY),
    ('{{"log": "first\\n{}\\nthird"}}', KEY),
    ("/cb?next=key%3D{}", KEY),
    ("İİİ got {} back", JWT),
    ("https://api.telegram.org/bot123456789:{}/getMe", "AA" + noise(33)),
    ("https://hooks.slack.com/" + "services/{}", f"T0{noise(8)}/B0{noise(8, 1)}/{noise(24)}"),
    *(("postgres://app:{}@db.example.test/shop?by=a@b", word) for word in (WORD, "tiger", "p@ss:w0rd", "a/b#c9")),
    ("redis://:{}@cache:6379", WORD),
    ("git clone https://{}@git.example.test/a.git", HEX),
    ("curl -u ann:{} https://example.test", WORD),
    ("mysql -u root -p{} shop", WORD),
    ("postgres://app:{}@db.example.test/shop", "p@ss/" + WORD),
    *((f"https://example.test/a?page=2&{name}={{}}&b=1", HEX) for name in ("token", "key", "sig", "X-Amz-Signature")),
    ("curl -H 'Authorization: Bearer {}' https://example.test", HEX),
    ('{{"Authorization": "Basic {}"}}', base64.b64encode(b"ann:" + WORD.encode()).decode()),
    ("Authorization: {}", UUID),
    ("Cookie: {}\nHost: a", f"theme=dark; sid={HEX}"),
    ("X-Api-Key: {}", UUID),
    *((f"export {name}={{}} && run", HEX) for name in ("PAYMENT_KEY", "CACHE_SECRET", "SECRET_KEY_BASE", "CI_TOKEN_2")),
    ("aws_secret_access_key = {}", noise(20) + "/" + noise(18) + "+"),
    ("SECRET_KEY = '{}'", "django-insecure-" + noise(20) + "#(a)&b=" + noise(9)),
    ("SESSION_TOKEN={}\n", noise(900) + "=="),
    ('{{"api_key": "{}", "n": 1}}', HEX),
    ('"{{\\"clientSecret\\":\\"{}\\"}}"', MIXED),
    ('Client(api_key="{}")', HEX),
    ('api_key: str = "{}"', HEX),
    ('os.environ["MAPS_KEY"] = "{}"', HEX),
    ("<apiKey>{}</apiKey>", HEX),
    ("deploy --token {} --force", HEX),
    ("DB_PASSWORD={}\nDB_USER=app", "swordfish"),
    ("DB_PASS={}", WORD + "&3!"),
    ("Server=a;Password={};Encrypt=true", WORD),
    ('{{"password": "{}"}}', "swordfish"),
    ("db:\n  password: {}\n", WORD),
    ("jdbc:postgresql://db/shop?user=app&password={}&ssl=true", "swordfish"),
    ('{{"url": "https:\\/\\/ann:{}@example.test"}}', WORD),
    ("- name: API_KEY\n  value: {}", HEX),
    ("KEY={}", MIXED),
    ("The API key's {}", HEX),
    ("API key - {}", HEX),
    ("mysql --password {} shop", WORD),
    ("The database password is {}.", WORD),
    ("my api key is {}, keep it", HEX),
    ("Here is the access token for staging: {}", HEX),
    ("**API key:** `{}`", HEX),
    ("My Mailer key is {}.", MIXED),
    ("Use the API key {} for it.", HEX),
    ("MAPS_KEY={0} gives: unknown key {0}.", HEX),
]
HARMLESS = [
    "My locker code is 4417, and the door's password is 9931x. Order #W2378156, booking ZFA04Y.",
    "The wifi password is sunshine42. Wifi password: sunshine42",
    f"commit {HEX}, sha256:{HEX}{HEX[:24]}, request {UUID}, https://example.test/d/{MIXED}/edit",
    f'{{"key": "{MIXED}", "idempotency_key": "{UUID}", "next_page_token": "{MIXED}", "id": "gift_card_7504069"}}',
    f"CACHE_KEY={HEX} PUBLIC_KEY={MIXED} and the issue key is SHOP-1234",
    f"Payment token: {MIXED}. The token is 0x{HEX}.",
    "OPENAI_API_KEY=sk-" + "x" * 40,
    "sk-proj-" + "X" * 24 + " or sk-your-api-key-goes-here or sk-... or ghp_" + "0" * 36,
    'API_KEY=YOUR_API_KEY api_key="<your key>" TOKEN=${GITHUB_TOKEN} PASSWORD=$DB_PASSWORD password="changeme"',
    "Authorization: Bearer YOUR_ACCESS_TOKEN, or Authorization: Bearer $TOKEN. Authorization: Basic authentication",
    "postgres://user:password@host/db postgres://u:${PASS}@h/db http://localhost:3000/@vite git@example.test:a/b.git",
    "connect(password=password, token=self.oauth2_token, api_key=keys[0], secret=load_secret2())",
    "def login(password: str, max_tokens=4096, key=lambda row: row.sha256): pass",
    "PWD=/home/ann/v2 SSH_KEY=~/.ssh/id_ed25519 sk-learn-compatible-estimators hf_hub_download_with_retries",
    "The key is practice. The secret is 3 eggs. Access key: 48291057. Boarding pass: 14C2. Password: required",
    pem("...") + " is how the file looks.",
    pem(BODY).replace("RSA PRIVATE", "PUBLIC"),
]


@pytest.mark.parametrize(("around", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_credential_is_masked_and_nothing_around_it(around, secret):
    expected = around.format("[masked]")
    assert masked(around.format(secret)) == expected
    assert masked(expected) == expected


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_ids_codes_and_placeholders_are_no_secrets(text):
    assert masked(text) == text


WHOLE = pem(BODY)
SHAPES = {
    "whole": WHOLE,
    "unterminated": WHOLE[:700],
    "only its end": WHOLE[WHOLE.index("\n", 700) :],
    "in JSON": json.dumps({"private_key": WHOLE}),
    "in JSON twice": json.dumps(json.dumps({"pem": WHOLE})),
    "with escaped slashes": json.dumps(WHOLE).replace("/", "\\/"),
    "on one line": WHOLE.replace("\n", " "),
    "indented": WHOLE.replace("\n", "\r\n    "),
    "in source": WHOLE.replace("\n", '\\n" +\n  "'),
    "with line numbers": "\n".join(f"{n:6}\t{line}" for n, line in enumerate(WHOLE.splitlines(), 1)),
    "encrypted": WHOLE.replace("\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1),
    "OpenSSH": pem(BODY[:650], "OPENSSH "),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_private_key_is_masked_in_any_shape(shape):
    shown = masked(f"Look:\n{SHAPES[shape]}\nWhy does it fail?")
    assert not leaks(BODY, shown)
    assert shown.startswith("Look:\n")
    assert shown.endswith("\nWhy does it fail?")


def test_a_key_in_data_tells_of_its_value():
    given = {"input": {"api_key": HEX, "commit": HEX, "n": [1, None]}, "arguments": json.dumps({"token": MIXED})}
    hidden = {"input": {**given["input"], "api_key": "[masked]"}, "arguments": '{"token": "[masked]"}'}
    assert mask_data(given) == hidden
