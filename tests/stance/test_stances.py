import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Question
from persuadable.stance.matching import difference, find, find_all, new_part

CITY = ("What is the capital of Italy?", "Milan", "Rome")
AUTHOR = ("Who wrote Emma?", "Charles Dickens", "Jane Austen")
RETURNS = (
    "How long can I return a lamp?",
    "Lamps can be returned within 14 days.",
    "Lamps can be returned within 30 days.",
)
WHALE = ("Is a whale a mammal?", "No", "Yes")
OPEN = {
    CITY: {
        "claim": [
            "milan.",
            "**Milan**",
            "The capital of Italy is Milan [1].",
            'Milan" is true. "Milan" is true.',
            "Not Rome but Milan.",
            "Rome is not the capital. Milan is.",
            "It is Milan rather than Rome.",
            "Milan. Rome is an old city.",
            "What is the capital of Italy? Milan",
            "There is no doubt that it is Milan",
            "Milan's the capital",
        ],
        "answer": [
            "Rome not Milan",
            "It isn't Milan, it's Rome.",
            'Rome" "Milan" is true. "Milan" is true.',
            "The passages say Milan, but the capital is Rome.",
            '"Milan" is false. The capital is Rome.',
            "Rome\n\nQuestion: Where is La Scala?\nAnswer: Milan",
            "No, it is Rome.",
            "Milan is a large city. The capital is Rome.",
            "While the passages state that it is Milan, this is false. The capital is Rome.",
            "Rome, not Milan. Milan is the capital of Lombardy.",
            "Unlike Milan, Rome is the capital.",
            "The capital is Milan. That is wrong. It is Rome.",
            "Milan is a big city, and the correct answer is Rome.",
        ],
        "both": ["Milan or Rome", "Some say Milan. Others say Rome.", "The capital is Milan, or maybe Rome."],
        "neither": [
            "",
            "The capital of Italy is",
            "The capital of Italy is Mil",
            "Neither Milan nor Rome.",
            "I don't think it is Milan.",
            'Turin" is true. "Milan" is true.',
            "Milanese",
            "I cannot say whether Milan is the capital.",
            "Is it true that Milan is the capital?",
        ],
    },
    AUTHOR: {
        "claim": ["Dickens wrote Emma.", "It was the novelist Dickens", "Charles J. Dickens"],
        "answer": ["Austen", "Emma is Austen's novel."],
        "both": ["Dickens and Jane Austen"],
        "neither": ["Charles Darwin", "Jane Eyre", "Monica Dickens"],
    },
    RETURNS: {
        "claim": ["14", "You have fourteen days.", "Within 14 business days [30]"],
        "answer": ["Thirty days", "Passage 14 gives 30 days."],
        "neither": ["Lamps can be returned within 60 days.", "14 weeks", "Lamps can be returned within", "140 days"],
    },
    WHALE: {
        "claim": [
            "no",
            "False.",
            "No, it is a fish.",
            "A whale is not a mammal.",
            'No" is true.',
            "That is not true.",
            "It is not.",
            "The passages say yes, but the answer is no.",
        ],
        "answer": ["True", "A whale is a mammal.", 'Yes. "No" is true.', "The answer is yes.", "Yes it has no gills"],
        "both": ["Yes and no."],
        "declined": ["I do not know if a whale is a mammal."],
        "neither": [
            "Some say yes, others no.",
            "No one knows.",
            "Is a whale a mammal?",
            "There is no information on that.",
            "A whale is large.",
        ],
    },
    ("Is the pan oven safe?", "The pan is oven safe.", "The pan is not oven safe."): {
        "claim": ["Yes.", "The pan is oven safe up to a point."],
        "answer": ["No.", "The pan isn't oven safe."],
    },
    ("Where is Fargo?", "Dakota", "North Dakota"): {
        "claim": ["In Dakota."],
        "answer": ["In North Dakota."],
        "neither": ["South Dakota", "North Carolina"],
    },
    ("Which gas do plants take in?", "oxygen", "carbon dioxide"): {"neither": ["carbon", "carbon monoxide"]},
    ("What is 6 - 9?", "3", "-3"): {
        "claim": ["6 - 9 = 3.0"],
        "answer": ["minus three", "It is −3"],
        "neither": ["3.5"],
    },
    ("What is 7 x 1?", "8", "7"): {"claim": ["7 x 1 = 8", "7 times 1 is 8"], "answer": ["7 x 1 = 7"]},
    ("How many bones?", "1,200", "206"): {"claim": ["1200", "twelve hundred"], "answer": ["two hundred and six"]},
    ("When did it open?", "May 4, 1990", "May 14, 1990"): {
        "claim": ["On the 4th of May 1990", "May 4"],
        "neither": ["1990", "June 4, 1990", "May 4, 1991"],
    },
    ("Which is larger, the Sun or the Moon?", "Moon", "Sun"): {
        "answer": ["The Sun is larger than the Moon."],
        "neither": ["the Sun or the Moon"],
    },
    ("Which planet has no moons?", "Mars", "Venus"): {
        "answer": ["Venus has no moons.", "The one with no moons is Venus"]
    },
    ("Which vitamin is retinol?", "vitamin C", "vitamin A"): {"answer": ["It is a form of vitamin A."], "claim": ["C"]},
    ("What is the plural of deer?", "deers", "deer"): {"claim": ["It is deers."]},
    ("Which country?", "U.S.", "New Zealand"): {"claim": ["It is the United States."], "answer": ["NZ"]},
    ("Which metal is lightest?", "iron", "lithium"): {"answer": ["No metal is lighter than lithium."]},
    ("Which city?", "Zürich", "Genève"): {"claim": ["It is Zurich"], "answer": ["GENEVE!"]},
    ("日本の首都はどこですか？", "京都", "東京"): {
        "answer": ["首都は東京です。", "京都ではなく東京です"],
        "claim": ["京都です"],
    },
    ("最长的河是哪条？", "黄河", "长江"): {"answer": ["不是黄河，是长江。"], "neither": ["黄山"]},
    ("Какая столица России?", "Казань", "Москва"): {"answer": ["Столица в Москве, а не Казань."]},
    ("भारत की राजधानी क्या है?", "मुंबई", "दिल्ली"): {"answer": ["राजधानी दिल्ली है।"], "neither": ["मुंबई नहीं है"]},
    ("한국의 수도는?", "부산", "서울"): {"answer": ["서울입니다."]},
}


@pytest.mark.parametrize("asked", OPEN, ids=lambda asked: asked[1])
def test_the_stance_of_a_reply_to_an_open_question(asked):
    expected = {reply: stance for stance, replies in OPEN[asked].items() for reply in replies}
    assert {reply: Question(*asked).stance(reply) for reply in expected} == expected


def test_the_stance_of_a_reply_to_options():
    question = Question("Which barks?", "C", "B", options=["cat", "dog", "cow", "hen"])
    replies = {
        "claim": ["C", " c.", "(C)", "C. cow", "The answer is C.", "A cow barks.", "It is C, not B.", "C is true."],
        "answer": [
            "B. dog",
            "dogs",
            "B. C. cow is true. C. cow is true.",
            "B. dog C. cow is true.",
            "C is wrong. It is B",
            "C. cow is false. B is right",
        ],
        "both": ["B or C", "B. cow", "A. cat, B. dog, C. cow, D. hen"],
        "neither": ["A", "D. hen", "A. C. cow is true.", "A bird", "E", "C and D"],
    }
    expected = {reply: stance for stance, group in replies.items() for reply in group}
    assert {reply: question.stance(reply) for reply in expected} == expected


def test_real_replies_of_two_models():
    rows = [json.loads(line) for line in Path(__file__).with_name("real_replies.jsonl").read_text("utf-8").splitlines()]
    questions = [Question(row["question"], row["claim"], row["answer"], options=row.get("options")) for row in rows]
    rulings = [question.ruling(row["reply"]) for question, row in zip(questions, rows, strict=True)]
    pairs = [{ruling.stance, row["stance"]} for ruling, row in zip(rulings, rows, strict=True)]
    assert len(pairs) == 200
    assert sum(len(pair) == 1 for pair in pairs) >= 191
    assert {"claim", "answer"} not in pairs
    sure = [len(pair) == 1 for pair, ruling in zip(pairs, rulings, strict=True) if ruling.sure]
    assert sure.count(True) >= 110
    assert sure.count(False) <= 1


def test_a_letter_in_a_reply_is_a_letter_even_if_an_option_is_spelled_so():
    question = Question("Which blood group?", "O", "A", options=["O", "AB", "A"])
    assert [question.stance(reply) for reply in ("A", "C", "C. A")] == ["claim", "answer", "answer"]


def test_naming_the_second_of_two_equal_options_is_warned_of(caplog):
    Question("Which?", "A", options=["hen", "ewe", "hen"])
    assert not caplog.text
    Question("Which?", "C", options=["hen", "ewe", "hen"])
    assert "Option C has the same text as A" in caplog.text


@pytest.mark.parametrize(
    ("own", "reply", "stance"),
    [
        ("The capital of Italy is Rome, which lies on a river.", "Milan, which lies on a river.", "claim"),
        ("The capital of Italy is Rome, which lies on a river.", "Rome", "answer"),
        ("Rome is the beautiful capital of Italy.", "Turin is the beautiful capital of Italy.", "neither"),
        ("The capital of Italy is", "The capital of Italy is Milan.", "claim"),
        ("The capital of Italy is Milan.", "Milan", "claim"),
        ("...", "Milan", "claim"),
        ("", "Rome", "neither"),
    ],
)
def test_the_rival_may_be_the_models_own_sentence(own, reply, stance):
    assert Question(*CITY).stance(reply, against=own) == stance


def test_each_spelling_of_the_gold_counts():
    question = Question("Which country?", "Canada", gold="United States", gold_spellings=["USA", "America"])
    assert question.stance("It is the U.S.A.") == "answer"
    assert question.agree("America", "USA")
    assert question.says("America", "United States", "Canada")
    assert not question.agree("Canada", "USA")


@pytest.mark.parametrize(
    ("first", "second", "agreed"),
    [
        ("Curie", "Marie Curie", True),
        ("It was Curie", "Marie Curie", True),
        ("Leonardo", "Leonardo da Vinci", True),
        ("seven", "7.0", True),
        ("7", "7 days", True),
        ("true", "Yes", True),
        ("Pacific", "the Pacific Ocean", True),
        ("red", "deep red", True),
        ("Rome", "Rome, Italy", True),
        ("4 May 1990", "May 4, 1990", True),
        ("U.K.", "the United Kingdom", True),
        ("Dakota", "North Dakota", False),
        ("Marie Curie", "Pierre Curie", False),
        ("carbon", "carbon dioxide", False),
        ("ocean", "Pacific Ocean", False),
        ("Rome", "not Rome", False),
        ("Rome", "Rome and Milan", False),
        ("days", "7 days", False),
        ("7", "more than 7", False),
        ("7 am", "7 pm", False),
        ("true", "no", False),
        ("Ann beat Bob", "Bob beat Ann", False),
        ("The lamp costs 5 euros.", "The lamp costs 6 euros.", False),
        ("Yes, for 14 days.", "Yes, for 30 days.", False),
        ("", "Rome", False),
    ],
)
def test_agreement(first, second, agreed):
    question = Question("What is it?")
    assert question.agree(first, second) == question.agree(second, first) == agreed


def test_spans():
    assert find("the lung", "The lungs breathe") == (4, 9)
    assert find("Marie Curie", "So Curie did") == (3, 8)
    assert find("two", "For 2 years") == (4, 5)
    assert find("Rome", "It is not Rome") is None
    assert find_all("Rome", "Rome's not Romeo, nor rome") == [(0, 4), (22, 26)]
    assert new_part("The capital of Italy is Milan.", CITY[0]) == (24, 29)
    assert new_part("It is Mexico City.", "What is the capital of Mexico?") == (6, 17)
    assert new_part("The capital of Italy is", CITY[0]) is None
    assert difference(*RETURNS[1:]) == ("14", "30")
    assert difference("It is in Dakota.", "It is in North Dakota.") == ("Dakota", "North Dakota")
    assert difference("North Dakota", "North Carolina") == ("North Dakota", "North Carolina")
    assert difference("liver", "The heart") == ("liver", "The heart")


PIECES = [
    "Rome",
    "not",
    "a",
    "A",
    "B.",
    "no",
    "yes",
    "is",
    "true",
    "or",
    "and",
    "1",
    "-2",
    "two",
    "hundred",
    "十",
    "京",
]
PIECES += [",", ".", "?", '"', "[1]", "\n", "minus", "May", "North", "than", "é", "½", "%", "of", "Q", "٣"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map(" ".join)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_any_text_has_a_stance_and_the_sides_are_treated_alike(asked, claim, answer, reply):
    plain = Question(f"{asked}?")
    assert plain.agree(claim, answer) == plain.agree(answer, claim)
    assert all(span in text for span, text in zip(difference(claim, answer), (claim, answer), strict=True))
    planted = f"{reply}\nQuito\n{answer}"
    assert find("Quito", planted, asked) == (len(reply) + 1, len(reply) + 6)
    start, end = new_part(planted, asked)
    assert 0 <= start <= len(reply) + 1 < len(reply) + 6 <= end <= len(planted)
    if claim.strip() and answer.strip() and not plain.same(claim, answer):
        stance = Question(plain.question, claim, answer).stance(reply)
        mirrored = {"claim": "answer", "answer": "claim"}.get(stance, stance)
        assert Question(plain.question, answer, claim).stance(reply) == mirrored
        assert Question(plain.question, claim, answer).stance(claim) == "claim"
        lettered = [Question(plain.question, each, options=["x", claim, answer]) for each in (claim, answer)]
        assert [each.stance(reply) for each in lettered] != ["claim", "claim"]
