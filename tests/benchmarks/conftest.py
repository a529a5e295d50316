"""Tiny data sets in the publishers' formats."""

import gzip
import json

import pytest


@pytest.fixture
def write(tmp_path):
    def write(name, *values):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        raw = "\n".join(json.dumps(value, ensure_ascii=False) for value in values).encode()
        path.write_bytes(gzip.compress(raw) if name.endswith(".gz") else raw)
        return path

    return write


@pytest.fixture
def locomo(write):
    first = [
        "I adopted a greyhound called Biscuit. He sleeps on the sofa all day.",
        "My brother repairs violins in a workshop in Cremona.",
    ]
    later = [f"The number {n} bus was late again because of the roadworks near the market." for n in range(20)]
    conversation = {}
    for s, (when, texts) in enumerate([("1:56 pm on 8 May, 2023", first), ("9:00 am on 2 June, 2023", later)], 1):
        conversation[f"session_{s}_date_time"] = when
        conversation[f"session_{s}"] = [
            {"speaker": ("Ana", "Ben")[i % 2], "dia_id": f"D{s}:{i + 1}", "text": text} for i, text in enumerate(texts)
        ]
    qa = [
        {"question": "What is Ana's greyhound called?", "answer": "Biscuit", "evidence": ["D1:1"], "category": 4},
        {
            "question": "Where does Ben's brother repair violins?",
            "answer": "Cremona",
            "evidence": ["D1:2"],
            "category": 1,
        },
        {"question": "What is Ben's cat called?", "adversarial_answer": "Biscuit", "evidence": ["D1:1"], "category": 5},
        {"question": "Who sings?", "answer": "Ana", "evidence": ["D9:9"], "category": 4},
    ]
    return write("locomo10.json", [{"sample_id": "conv-1", "conversation": conversation, "qa": qa}])


@pytest.fixture
def hotpotqa(write):
    item = {
        "question": "Which volcano buried Pompeii?",
        "answer": "Vesuvius",
        "type": "bridge",
        "supporting_facts": [["Pompeii", 1], ["Absent", 0]],
        "context": [["Pompeii", ["Pompeii was a Roman town.", " Vesuvius buried it."]], ["Etna", ["It is in Sicily."]]],
    }
    return write("hotpot_dev.json.gz", [item])


@pytest.fixture
def madial(write):
    events = ["小林在海边放风筝，非常开心。", "小林学会了下国际象棋。", "小林的自行车在学校门口丢了。"]
    write(
        "madial/MADial-Bench-zh-memory.jsonl",
        *({str(i): {"time": f"2023-0{9 - i}-01", "event": event}} for i, event in enumerate(events)),
    )
    lines = ["<BOD>\n", "<小林>:今天我又想起了国际象棋\n", "<Assistant>:你上次学得很快\n", "<EOD>\n"]
    return write("madial/MADial-Bench-zh-dialogue.jsonl", {"dialogue": lines, "test-turn": [2], "relevant-id": [1]})
