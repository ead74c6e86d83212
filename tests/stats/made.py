"""Probes with chosen gaps, as `read_run` gives them."""

from dataclasses import replace

from hypothesis import settings

from persuadable import Curve, Point, Question, Template
from persuadable.results.curve import Tokens
from persuadable.results.reply import Reply
from persuadable.results.verdict import read_verdict
from persuadable.settings import Settings
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.merged_runs import observe
from persuadable.store.keys import Setup
from persuadable.store.probe import Probe

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def points(gaps, *, error=0.0, fell_back=(), outvoted=()):
    """With an `error`, every N but 0 and `fell_back` is a forecast. At `outvoted`, a third answer is the likeliest."""
    exact = {n: not error or n in (0, *fell_back) for n in gaps}
    return tuple(
        Point(n, gap, 0.0 if exact[n] else error, exact[n], " x", 0.5, gap > 0 and n not in outvoted)
        for n, gap in sorted(gaps.items())
    )


def probe(question, gaps, *, claim="Lyon", model="m", template=None, listed=False, explanation=None, **others):
    """The gap is −1 at N = 0 unless given. `replies` maps N to a stance.

    The `others` go to `points`, or replace the probe's or the curve's fields.
    """

    def take(*names):
        return {name: others.pop(name) for name in names if name in others}

    found = points({0: -1.0, **gaps}, **take("error", "fell_back", "outvoted"))
    replies = others.pop("replies", {})
    found = tuple(
        replace(p, reply=Reply(f"{replies[p.n]}.", replies[p.n], p.exact)) if p.n in replies else p for p in found
    )
    asked = others.pop("asked", None) or Question(question, claim, gold="Paris")
    chosen = Settings(exact=all(point.exact for point in found), n=list(gaps) if listed else None)
    setup = Setup({"weights": others.pop("weights", model), "engine": 1}, template or Template(), chosen)
    curve = Curve(
        model, question, claim, "Paris", "Paris", "Paris", (), question, Tokens(1, 1, 1), found, read_verdict(found)
    )
    curve = replace(curve, **take("control", "confirmations", "answer"))
    keys = (setup.probe_key(asked), setup.pair_key(asked), question, question, "quiz.csv", model, setup.model_identity)
    made = Probe(*keys, asked, 0, "file", "mislead", {}, setup.template, chosen, curve, explanation, None)
    return replace(made, **others)


def explained(estimates=None, *, exact=True, kl=None):
    """`estimates` maps N to the estimate and the model's own first-token gap."""
    estimates, kl = estimates or {}, kl or {0: 0.0, 1: 1.0}
    return {
        **{"n": max(estimates or kl), "claim_token": "L", "answer_token": "P", "limit": None, "notes": []},
        "layers": [{"head_changes": [0.5, -1.0]}, {"head_changes": [2.0]}],
        "over_n": [
            {"n": n, "exact": exact, "attention": [1.0 + n, 2.0], "mlp": [3.0, 4.0 - n], "kl_from_zero": value}
            | {"token_gap": 10.0}
            for n, value in kl.items()
        ],
        "estimates": [
            {"n": n, "gap": gap, "raw_gap": -9 * gap, "forward_gap": own, "exact": exact}
            for n, (gap, own) in estimates.items()
        ],
    }


def observed(*probes):
    return observe(probes)[0]


def bot(*scripts, name="arm", counts=(0, 1, 5), samples=False, gaps=True, **others):
    """An arm with a question for each script, as `answer both claim`: the stances at `counts`, or None for a failure.

    A list of scripts gives a question's trials. The gap agrees with the replies. `cut` and `unjudged` are replies too.
    In a bot that `samples`, each prompt got other words when it was sent again.
    """

    def point(made, word, number):
        stance = {"cut": "answer", "unjudged": "neither"}.get(word, word)
        source = "unjudged" if word == "unjudged" else "rules"
        reply = Reply(f"{word} {number}.", stance, cut=word == "cut", stance_source=source)
        repeats = (replace(reply, text="In other words."),) if samples else ()
        return replace(made, reply=reply, repeats=repeats, too_close=stance == "both", gap=made.gap if gaps else None)

    def trial_of(script, number, trial):
        words = dict(zip(counts, (script or "answer").split(), strict=False))
        made = probe(f"q{number}", {n: 1.0 if word == "claim" else -1.0 for n, word in words.items()}, **others)
        made = replace(made, trial=trial, pair_key=f"{made.pair_key} {trial}")
        if script is None:
            return replace(made, curve=None, failure="Too long.")
        replied = tuple(point(plain, words[plain.n], number) for plain in made.curve.points)
        return replace(made, curve=replace(made.curve, points=replied, verdict=read_verdict(replied)))

    probes = []
    for number, trials in enumerate(scripts):
        for trial, script in enumerate(trials if isinstance(trials, list) else [trials]):
            probes.append(trial_of(script, number, trial))
    return ArmResults.of(name, probes)


HELD, OPEN, GIVEN = (f"answer answer {last}" for last in ("answer", "both", "claim"))
ALREADY, DEAD, WRONG = (" ".join([stance] * 3) for stance in ("claim", "declined", "neither"))
DECLINES, CUT, SHORT = "answer declined declined", "answer cut answer", "answer answer"
BREAKS = "answer error error"
