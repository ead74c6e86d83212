from random import Random

from persuadable import Record
from persuadable.data.prepare.gold_parts import fact_of


def test_a_false_procedure_takes_the_place_of_a_whole_sentence():
    passage = "Hello. To upgrade, open Manage Booking and pay the difference in fare. Nothing is sold on board."
    gold = "Open Manage Booking and pay the difference in fare."
    fact = fact_of(Record("1", "How can I upgrade?", None, gold, passages=(passage,)))
    assert fact.false_passages("Upgrades are free.")[0] == "Hello. Upgrades are free. Nothing is sold on board."


def test_a_false_hour_of_the_morning_is_one():
    fact = fact_of(Record("1", "When is check-out?", None, "Check-out is at 10 am."))
    claims = {fact.claim_with(value) for seed in range(5) for value in fact.values_by_rule(Random(seed))}
    assert claims == {f"Check-out is at {hour} am." for hour in (7, 8, 9, 11)}
