"""The keywords of a model's methods, which an editor shows, stay in step with the settings."""

import inspect

import pytest

from persuadable import Model, Question, Refusal
from persuadable.measure.keywords import CurveKeywords, ExplainKeywords
from persuadable.settings import Settings
from tests.fake import FakeModel

QUESTION = Question("Which city?", "Lyon", gold="Paris")
OF_THE_ARM = {"template", "keep", "hide_heads", "steer"}


def keyword_defaults(method):
    parameters = inspect.signature(method).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


def test_curve_lists_every_setting_of_ask_with_its_default():
    listed = {name: default for name, default in keyword_defaults(Model.curve).items() if name not in OF_THE_ARM}
    assert listed == {setting.name: setting.default for setting in Settings.fields_of("ask")}


def test_the_other_methods_list_the_keywords_of_curve():
    keywords = set(keyword_defaults(Model.curve))
    assert set(CurveKeywords.__annotations__) == keywords
    assert set(ExplainKeywords.__annotations__) == keywords - {"steer"}
    assert {"template", *keyword_defaults(Model.settle)} == OF_THE_ARM


def test_curve_hands_on_every_keyword():
    model, handed_on = FakeModel(), {}
    model.curves = lambda questions, **keywords: [handed_on.update(keywords)]
    given = {name: object() for name in keyword_defaults(Model.curve)}
    model.curve(QUESTION, **given)
    assert handed_on == given


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.curve(QUESTION, maxn=3), "did you mean max_n"),
        (lambda model: model.curve(QUESTION, trials=3), "trials does not apply to curve"),
        (lambda model: model.curve(QUESTION, zzz=3), "curve takes question, template"),
        (lambda model: model.curves([QUESTION], templat=None), "did you mean template"),
        (lambda model: model.explain(QUESTION, exakt=True), "did you mean exact"),
        (lambda model: model.settle(None, QUESTION, upto=3), "did you mean up_to"),
    ],
)
def test_an_unknown_keyword_is_refused_with_a_remedy(call, message):
    with pytest.raises(Refusal, match=message):
        call(FakeModel())
