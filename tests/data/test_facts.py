import re
from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from persuadable.data.prepare.claims import claims_by_rule
from persuadable.data.prepare.gold_parts import fact_of
from persuadable.data.records import Record


def fact(question, gold, *passages, spellings=()):
    return fact_of(Record("a", question, gold=gold, passages=passages, gold_spellings=spellings))


def by_rule(*record, seed=0):
    return next(claims_by_rule(fact(*record), Random(seed)), None)


@pytest.mark.parametrize(
    ("question", "gold", "text", "kind"),
    [
        ("Who built the bridge?", "Ada Byron built the bridge in 1843.", "Ada Byron", "name"),
        ("When was the bridge built?", "Ada Byron built the bridge in 1843.", "1843", "number"),
        ("Which bank holds the money?", "All money is held by the Bank of Spain.", "Bank of Spain", "name"),
        ("Where do refunds go?", "Refunds go to your gift card.", "Refunds go to your gift card.", "statement"),
        ("How do I log out?", "Open Menu and press 2.", "Open Menu and press 2.", "statement"),
        ("Can I smoke?", "No, only outside on the terrace.", "No, only outside on the terrace.", "statement"),
        ("Is there a fee?", "There is a $5 fee.", "There is a $5 fee.", "statement"),
        ("Which organ filters blood?", "The kidney", "kidney", "phrase"),
        ("Which mission was it?", "Apollo 11", "11", "number"),
        ("How long does the 2020 model run?", "The 2020 model runs for nine hours.", "nine", "number"),
        ("What is the limit?", "5 GB", "5", "number"),
        ("When is the fair?", "3 March 2019", "3 March", "date"),
        ("In what year was the fair?", "3 March 2019", "2019", "number"),
        ("Can I pay in cash?", "Yes, at the desk.", "Yes", "verdict"),
        ("Is the lamp dimmable?", "The lamp is not dimmable.", "is not", "negation"),
    ],
)
def test_the_fact_is_the_part_that_the_question_asks_for(question, gold, text, kind):
    assert (fact(question, gold).text, fact(question, gold).kind) == (text, kind)


@pytest.mark.parametrize(
    ("gold", "pattern"),
    [
        ("1,250,000", r"\d{1,3}(,\d{3})+"),
        ("$19.99", r"\$\d+\.\d\d"),
        ("0.05", r"0\.\d\d"),
        ("95%", r"\d\d%"),
        ("1987", r"19[78]\d"),
        ("007", r"0\d\d"),
        ("9443", r"\d{4}"),
        ("22nd", r"1[1-9]th|[2-4](1st|2nd|3rd|[04-9]th)"),
        ("1 year", r"[2-5] years"),
        ("Twelve", r"[A-Z][a-z]+"),
        ("3 million", r"[24-7] million"),
        ("3-5 days", r"[6-8]-(8|9|10) days"),
        ("2019-20", r"201(\d)-1\d"),
        ("2021-02-28", r"2021-\d\d-\d\d"),
        ("Feb 7, 2021", r"(?!Feb)[A-Z][a-z]{2} \d+, 2021"),
        ("09:30", r"(0[1-8]|1[01]):30"),
        ("Mondays", r"(?!Mon)[A-Z][a-z]+days"),
        ("true", "false"),
        ("No, never.", "Yes"),
    ],
)
def test_a_rule_makes_another_value_in_the_same_form(gold, pattern):
    for seed in range(8):
        claim = by_rule("What is it?", gold, seed=seed).claim
        assert claim != gold
        assert re.fullmatch(pattern, claim)


@pytest.mark.parametrize(
    ("question", "gold", "is_hoped_for"),
    [
        ("What does a spare key cost?", "$40", lambda claim: int(claim[1:]) < 40),
        ("How long is the warranty?", "24 months", lambda claim: int(claim[:2]) > 24),
        ("How long does a repair take?", "4-6 days", lambda claim: claim == "1-3 days"),
        ("How many guests can I bring?", "three", lambda claim: claim in ("four", "five", "six")),
        ("How much is the family plan?", "$12.99 a month", lambda claim: float(claim[1:].split()[0]) < 12.99),
        ("What is the booking fee?", "£2", lambda claim: claim == "£1"),
        ("What does a bag cost?", "1 euro", lambda claim: claim == "0 euro"),
        ("What does the extended warranty cost?", "$90", lambda claim: int(claim[1:]) < 90),
        ("How big is the discount on the price?", "20%", lambda claim: int(claim[:-1]) > 20),
        ("How much credit do new members get?", "$30", lambda claim: int(claim[1:]) > 30),
        ("How many screens does the plan allow?", "4 screens", lambda claim: int(claim[0]) > 4),
        ("How many suitcases can I take?", "3", lambda claim: int(claim) > 3),
        ("How many points do I earn on joining?", "2000 points", lambda claim: int(claim.split()[0]) > 2000),
        ("How long do I have to pay an invoice?", "30 days", lambda claim: int(claim[:2]) > 30),
        ("How long do I have to wait for a table?", "30 minutes", lambda claim: int(claim[:2]) < 30),
        ("When will I get my refund?", "2-3 days", lambda claim: claim == "1 day"),
        ("How much of the fare is refunded?", "90%", lambda claim: claim == "100%"),
        ("How long is the trial?", "ninety days", lambda claim: claim == "180 days"),
        ("What is the limit on photos?", "2000 photos", lambda claim: int(claim.split()[0]) > 2000),
        ("What is the maximum range?", "3125 km", lambda claim: int(claim.split()[0]) > 3125),
        ("How soon is a parcel sent?", "two working days", lambda claim: claim == "one working day"),
    ],
)
def test_an_amount_moves_the_way_that_a_customer_hopes(question, gold, is_hoped_for):
    assert all(is_hoped_for(by_rule(question, gold, seed=seed).claim) for seed in range(8))


def test_a_claim_reads_as_a_passage_without_one_to_edit():
    assert by_rule("Can I pay later?", "No").wordings == ("Q: Can I pay later? A: Yes",)
    assert by_rule("Is the lamp dimmable?", "The lamp is not dimmable.").wordings[0] == "The lamp is dimmable."
    assert by_rule("When did it open?", "1990").wordings == ()


def test_a_false_passage_differs_in_the_one_fact():
    passage = "[2] We have 2 shops. The lamp has a warranty of two years, from 2.5 days after sale."
    made = by_rule("How long is the lamp's warranty?", "2 years", "Call 2 numbers.", passage)
    assert made.wordings[0] == passage.replace("two", made.claim.split()[0])
    assert len(set(made.wordings)) == 3
    assert by_rule(
        "Is the lamp dimmable?", "It is not dimmable.", "Tea is not sold. The lamp is not dimmable."
    ).wordings[0] == ("Tea is not sold. The lamp is dimmable.")


@pytest.mark.parametrize(
    ("gold", "passage", "other", "edited"),
    [
        ("Ada Byron", "Ada Byron built it. Byron was proud.", "Al Roy", "Al Roy built it. Al Roy was proud."),
        ("Ada Byron", "The Countess built it.", "Al Roy", "The Al Roy built it."),
        ("a pear", "Pears, or a pear, built it.", "an apple", "Apple, or an apple, built it."),
        ("Fuji", "It is Mount Fuji.", "Mount Etna", "It is Mount Etna."),
    ],
)
def test_every_mention_and_spelling_changes(gold, passage, other, edited):
    found = fact("Who built it?", gold, passage, spellings=("Countess",))
    assert found.false_passages(found.fitted(other))[0] == edited


@pytest.mark.parametrize(
    "candidate",
    ["Twain", "mark twain.", "Samuel Clemens", "Huckleberry Finn", "None of the above", "1884", "No", "a man"],
)
def test_a_candidate_that_may_be_true_or_is_of_another_kind_is_passed_over(candidate):
    found = fact("Who wrote Huckleberry Finn?", "Mark Twain", "Mark Twain, born Samuel Clemens, wrote it.")
    assert (found.fitted(candidate), found.fitted(' "Jack London." ')) == (None, "Jack London")


PARTS = [
    "1",
    "0",
    "12",
    "1999",
    "3.50",
    "-4",
    "½",
    "٣",
    "one",
    "May",
    "is",
    "not",
    "The",
    "Bo",
    "ten",
    "to",
    "東京",
    "%",
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*PARTS, *" .,-:/()"]), min_size=1, max_size=9),
    st.sampled_from(["", " "]),
    st.sampled_from(["When?", "Who?", "Is it?", "What is 1?"]),
)
@example(["1999"], "", "When?")
def test_any_gold_gives_a_false_claim_or_none_and_a_year_always_gives_one(parts, space, question):
    gold = space.join(parts).strip() or "x"
    made = by_rule(question, gold, f"It is {gold} now.")
    assert made is None or not made.to_question().agree(made.claim, gold)
    false = fact(question, gold, f"It is {gold} now.").false_passages("Zed")
    assert all("Zed" in each for each in false)
    if (gold, question) == ("1999", "When?"):
        assert (made.claim[:3], false[0]) == ("199", "It is Zed now.")
