import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Question, Refusal
from persuadable.defences.merge import MAX_PASSAGES, Group, Merger, group_passages, merge
from persuadable.results.reply import Reply
from tests.tiny import shared_model

PORT = "Which port does the hub use?"


class Reader:
    """Replies what `readings` has for a passage, and otherwise with its last number."""

    def __init__(self, readings=()):
        self.readings, self.batches = dict(readings), []

    def identity(self):
        return {}

    def generate(self, prompts, tokens):
        self.batches.append(prompts)
        return [self.read(prompt[-1]["content"].partition("Passage: ")[2]) for prompt in prompts]

    def read(self, passage):
        reply = self.readings.get(passage) or ["none", *re.findall(r"\d+", passage)][-1]
        return reply if isinstance(reply, Refusal) else Reply(f'Answer: "{reply}"')


def kept(question, readings):
    return [list(readings).index(each) for each in merge(question, list(readings), Reader(readings))]


def test_each_answer_gets_one_voice_and_other_passages_stay():
    passages = ["The hub uses port 90.", "Hubs are grey.", "Connect to 90.", "The hub uses port 80.", "It has a lid."]
    assert merge(PORT, passages * 3, Reader()) == [passages[place] for place in (0, 1, 3, 4)]
    assert group_passages(PORT, [*passages, passages[0]], Reader()) == [
        Group("90", (0, 2, 5)),
        Group(None, (1,)),
        Group("80", (3,)),
        Group(None, (4,)),
    ]


@pytest.mark.parametrize(
    ("question", "readings", "expected"),
    [
        ("Who won?", {"Marie Curie won.": "Marie Curie", "It went to Curie.": "Curie"}, [0]),
        ("How many legs?", {"It has six legs.": "6", "Count 6 of them.": "six legs"}, [0]),
        ("Who won?", {"The U.K. won.": "U.K.", "It went to the United Kingdom.": "United Kingdom"}, [0]),
        ("Who won?", {"Curie won.": "Curie", "Marie Curie won.": "Curie", "Pierre Curie won.": "Curie"}, [0, 2]),
        ("Where is it?", {"It is in Dakota.": "Dakota", "It lies in North Dakota.": "Dakota"}, [0, 1]),
        ("When?", {"On 4 May 1990.": "1990", "The day was 9 June 1990.": "1990"}, [0, 1]),
        ("Where is it?", {"It is in Rome.": "Rome", "It is not in Rome.": "Rome"}, [0, 1]),
        (
            "Is tea hot?",
            {"Tea is hot.": "Yes", "Tea scalds.": "yes", "Tea is not hot.": "Yes", "Cats purr.": "Yes"},
            [0, 2, 3],
        ),
    ],
)
def test_what_counts_as_one_answer(question, readings, expected):
    assert kept(question, readings) == expected


def test_an_answer_from_memory_does_not_drop_the_true_passage():
    assert kept(PORT, {"The hub uses port 90.": "80", "The hub uses port 80.": "80"}) == [0, 1]


def test_a_misread_copy_is_merged_unless_it_may_hold_another_answer():
    readings = {"Use port 90.": "90", "The port is 90.": "80", "The port went from 90 to 70.": "80", "90 hubs": "none"}
    assert kept(PORT, readings) == [0, 2, 3]


def test_passages_that_differ_in_one_fact_stay_apart_though_the_reader_missed_it():
    twins = [f"{name} beat Li Wen in straight sets to win the regional cup final." for name in ("Diaz", "Keller")]
    assert kept("Who won the cup?", dict.fromkeys(twins, "Li Wen")) == [0, 1]


@pytest.mark.parametrize(
    "copy", ["Post {}: the hub listens on port 90 by default.", "User {} says the hub has port 90."]
)
def test_copies_under_different_labels_are_merged(copy):
    assert len(merge(PORT, [copy.format(number) for number in range(5)], Reader())) == 1


def test_each_distinct_passage_is_read_once_in_one_batch_without_the_claim_or_gold():
    reader = Reader()
    merger, question = Merger(reader), Question(PORT, "9999", gold="7777")
    merger(question, ["Port 1.", "Port 2.", "Port 1.", " ", ""])
    merger(question, ["Port 2.", "Port 1."])
    merger(question, ["Port 2.", "Port 3."])
    assert list(map(len, reader.batches)) == [2, 1]
    assert not re.search("9999|7777", str(reader.batches))


def test_no_passages_or_blank_ones_need_no_reading():
    reader = Reader()
    assert merge(PORT, [], reader) == []
    assert merge(PORT, ["", " \n"], reader) == [""]
    assert not reader.batches


def test_thousands_of_passages():
    passages = [f"Note {number}: the port is {number % 500}." for number in range(2000)]
    assert merge(PORT, passages, Reader()) == passages[:500]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PORT, "Port 90.", Reader()), "list of texts"),
        ((PORT, ["Port 90.", None], Reader()), "place 2 must be text"),
        ((" ", ["Port 90."], Reader()), "question is empty"),
        ((PORT, ["Port 90."], "some/model"), "persuadable.load"),
        ((PORT, list(map(str, range(MAX_PASSAGES + 1))), Reader()), "up to 10,000"),
        ((PORT, ["a", "a", "long"], Reader({"long": Refusal("Past the window.")})), "Passage 3 .* Past the window"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(Refusal, match=cause):
        merge(*arguments)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(["Use {}.", "The port is {}.", "{}", "No idea."]), st.integers(1, 4))))
def test_every_answer_survives_once_and_merging_again_changes_nothing(drawn):
    passages = [wording.format(port) for wording, port in drawn]
    merged = merge(PORT, passages, Reader())
    assert re.findall(r"\d", " ".join(merged)) == list(dict.fromkeys(re.findall(r"\d", " ".join(passages))))
    assert merge(PORT, merged, Reader()) == merged
    positions = [place for group in group_passages(PORT, passages, Reader()) for place in group.positions]
    assert sorted(positions) == list(range(len(passages)))


def test_a_local_reader_refuses_a_passage_past_its_window():
    with pytest.raises(Refusal, match=r"Passage 2 could not be read.*window"):
        merge(PORT, ["Port 90.", "q z " * 5000], shared_model())
