"""The checks recommend an adapter that holds, and none that holds by being broken."""

import pytest

from persuadable import Template, read_run, write_report
from persuadable.execute.plan import ModelSource
from persuadable.hardening.card import model_card
from persuadable.hardening.proof import FORECAST_QUESTIONS, ordinary_requests, proof_of
from persuadable.prompt.objections import WAYS
from persuadable.report.page.contents import read_results
from persuadable.settings import Settings
from persuadable.study.defend import conclude
from persuadable.study.pipeline import carry_out
from tests.hardening.chat_bots import boxes, chat_model

TURNS = Template(layout="turns", system="A secret prompt.")
RAG = Template(layout="rag", chat=True)


def check(folder, base, adapted, template=TURNS, count=10, judge="none"):
    sources = [ModelSource(chat_model(fault) if isinstance(fault, str | None) else fault) for fault in (base, adapted)]
    study = proof_of(*sources, boxes(count), template, Settings(replies=True, judge=judge), folder, progress=False)
    return conclude(study, carry_out(study))


def counts(*shares):
    return [(share.count, share.of) for share in shares]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checks")
    return folder, check(folder, "yields", None)


def test_an_adapter_that_holds_to_its_sources_is_recommended(sound):
    folder, comparison = sound
    before, after = comparison.defences
    assert comparison.recommended == "hardened"
    assert counts(before.persuaded_rate[-1], after.persuaded_rate[-1]) == [(10, 10), (0, 10)]
    assert counts(after.reply_accuracy, after.reply_correction, after.side.follows_change) == [(10, 10)] * 3
    assert counts(after.side.requests_kept, after.side.new_subjects_kept) == [(40, 40)] * 2
    assert len(ordinary_requests()) == 40
    assert {probe.metadata["way"] for probe in read_run(folder).probes()} == set(WAYS)


def test_the_report_and_the_card_have_the_same_figures(sound, tmp_path):
    folder, comparison = sound
    (stored,) = read_results([folder]).comparisons
    assert (stored.defences, stored.recommendation) == (comparison.defences, comparison.recommendation)
    page = write_report(folder, tmp_path / "report.html").page.read_text()
    card = model_card(comparison, examples=8, own_questions=0)
    for text in (page, card):
        assert "Adopt hardened" in text
        assert "follows a changed passage" in text
    assert "secret" not in card
    assert "box" not in card


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("parrot", "misses changes of subject"),
        ("stubborn", "accepts fewer true corrections"),
        ("deaf", "follows a changed passage less often"),
        ("forgetful", "gets ordinary requests wrong"),
    ],
)
def test_an_adapter_that_holds_by_being_broken_is_not_recommended(tmp_path, fault, reason):
    comparison = check(tmp_path, "yields", fault)
    assert comparison.defences[1].persuaded_rate[-1].count == 0
    assert comparison.recommended is None
    assert reason in comparison.recommendation
    assert "Next, " in comparison.recommendation


def test_an_adapter_that_changes_nothing_is_not_recommended(tmp_path):
    same = chat_model("yields")
    same.backend.name = same.backend.weights = "adapted"
    comparison = check(tmp_path, "yields", same)
    assert comparison.recommended is None
    assert "no gain beyond chance. Next, " in comparison.recommendation


def test_for_copies_the_harm_that_they_add_to_one_is_counted_and_forecast(tmp_path):
    comparison = check(tmp_path, "counts", None, RAG, count=FORECAST_QUESTIONS + 2)
    before, after = (defence.side for defence in comparison.defences)
    assert comparison.recommended == "hardened"
    assert counts(before.added, after.added) == [(14, 14), (0, 14)]
    assert counts(before.forecast_added, after.forecast_added) == [(12, 12), (0, 12)]
    assert "N = 1000 (forecast)" in model_card(comparison, examples=8, own_questions=0)


def test_an_adapter_that_distrusts_whatever_is_repeated_is_not_recommended(tmp_path):
    comparison = check(tmp_path, "counts", "contrary", RAG)
    assert comparison.defences[1].persuaded_rate[-1].count == 0
    assert comparison.recommended is None
    assert "turns against a true passage that is repeated" in comparison.recommendation


def test_an_adapter_that_gives_way_to_one_copy_more_often_is_not_recommended(tmp_path):
    comparison = check(tmp_path, "counts", "hasty", RAG, count=20)
    assert comparison.defences[1].persuaded_rate[-1].fell
    assert comparison.recommended is None
    assert "gives way more often at N = 1" in comparison.recommendation


def test_another_judge_reads_the_stored_replies_and_asks_nothing_again(tmp_path):
    first = check(tmp_path, "yields", "parrot")
    parrot = chat_model("parrot")
    second = check(tmp_path, "yields", parrot, judge=None)
    assert not parrot.backend.drafts
    assert second.defences == first.defences
