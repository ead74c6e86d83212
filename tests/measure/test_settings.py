import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Refusal, cli
from persuadable.results.plain import plain
from persuadable.settings import Settings, flag_of


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.fixed_dictionaries(
        {"replies": st.just(True)},
        optional={"reply_tokens": st.sampled_from([None, 32, 7]), "n": st.just([3, 1]), "seed": st.integers(-1, 2)},
    )
)
def test_settings_come_back_from_the_store_as_they_were(given):
    chosen = Settings(**given)
    assert Settings.from_stored(plain(chosen.stored())) == chosen


@pytest.mark.parametrize("command", ["ask", "explain", "run", "defend"])
def test_each_setting_is_a_flag_of_its_commands(command, capsys):
    cli.main([command, "--help"])
    shown = capsys.readouterr().out.split()
    assert all(flag_of(each.name) in shown for each in Settings.fields_of(command))


@pytest.mark.parametrize(
    ("command", "keywords", "cause"),
    [
        ("ask", {"regimes": True}, "does not apply to ask"),
        ("defend", {"precision": 0.1}, "does not apply to defend"),
        ("run", {"sample": 2}, "did you mean samples"),
        ("run", {"judge": "other"}, "--judge is for replies"),
        ("run", {"replies": True, "samples": "2"}, "--samples is 0 to 1000"),
        ("run", {"replies": True, "judge": "none", "judge_endpoint": "http://localhost/v1"}, "leave out one"),
    ],
)
def test_an_unknown_or_useless_setting_is_refused(command, keywords, cause):
    with pytest.raises(Refusal, match=cause):
        Settings.of(command, keywords)
