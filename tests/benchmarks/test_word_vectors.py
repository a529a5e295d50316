import numpy as np

from benchmarks import word_vectors
from biomem.text._terms import terms_of

WORDS = """sport sports tennis football instrument violin piano fish salmon bread cheese table chair river mountain
window door money bank doctor hospital train bicycle winter summer letter book green yellow sister"""


def test_the_table_relates_a_category_to_its_members_and_leaves_names_out():
    names = [name for group in word_vectors.NAMES for name in group]
    table = word_vectors.table([*WORDS.split(), *names, "robert", "the", "##ing", "1999"])
    hashes = table["hashes"].tolist()
    assert hashes == sorted({terms_of(word)[0] for word in WORDS.split()})
    assert table["vectors"].dtype == np.int8

    def vector(word):
        return table["vectors"][hashes.index(terms_of(word)[0])] / 127

    members = {"sports": "tennis", "instrument": "violin", "fish": "salmon"}
    for category, member in members.items():
        assert max(members.values(), key=lambda word: vector(word) @ vector(category)) == member
