"""Made-up credentials. They are put together when the tests run, so that no scanner takes them for real ones."""

import random
import string
import textwrap

ALPHANUMERIC = string.ascii_letters + string.digits


def noise(length, seed=0, alphabet=ALPHANUMERIC):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def pem(body, kind="RSA "):
    edge = f"{kind}PRIVATE" + " KEY-----"
    return "\n".join([f"-----BEGIN {edge}", *textwrap.wrap(body, 64), f"-----END {edge}"])


def leaks(secret, shown, least=8):
    """The pieces of a secret that are in what was shown, in either case."""
    text = str(shown).lower()
    return [piece for i in range(len(secret) - least + 1) if (piece := secret[i : i + least].lower()) in text]


KEY = "sk-" + "proj-" + noise(48)
BODY = noise(1590, alphabet=ALPHANUMERIC + "+/") + "=="
