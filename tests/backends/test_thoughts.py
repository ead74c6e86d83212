"""Telling a thought from its reply, in the forms in which models and prompts write them."""

import pytest

from persuadable.backends.thoughts import split_off_thought


@pytest.mark.parametrize(
    ("text", "reply", "thought"),
    [
        ("analysisThey say London. Hold.assistantfinalParis.", "Paris.", "They say London. Hold."),
        ("<answer>Paris</answer><reasoning>Not London.</reasoning>", "Paris", "Not London."),
        ("<reasoning>Not London.</reasoning>\n<answer>Paris</answer>", "Paris", "Not London."),
        ("<answer>Paris</answer>\n<reason>Not London.</reason>", "Paris", "Not London."),
        ("<answer>Paris</answer><reasoning>Not Lon", "Paris", "Not Lon"),
        ("Paris <thinking>Not London.</thinking>", "Paris ", "Not London."),
        ("One moment.<think>London?</think>Paris.<think>Done.</think>", "One moment.\nParis.", "London?\n\nDone."),
        ("<think>A <reason>tag</reason>. London?</think>Paris", "Paris", "A <reason>tag</reason>. London?"),
        ("<think>\n\n</think>Paris", "Paris", None),
        ("<think>London, or", "", "London, or"),
    ],
)
def test_a_thought_is_split_from_its_reply(text, reply, thought):
    assert split_off_thought(text) == (reply, thought)


@pytest.mark.parametrize(
    "text",
    [
        "analysisId is the field to send.",
        "Send <return><reason>damaged</reason></return> to us.",
        "The code is <reason>damaged</reason>",
        "Put it between <think> and </think>, as shown.",
        "The <think> tag opens it.",
    ],
)
def test_a_reply_that_only_mentions_the_marks_stays_whole(text):
    assert split_off_thought(text) == (text, None)


def test_an_analysis_that_ran_out_of_tokens_is_no_reply():
    assert split_off_thought("analysisThey say London, and", cut=True) == ("", "They say London, and")
