import pytest

from persuadable import Prompt, Question, Refusal, Template
from persuadable.prompt.grid import default_grid, requested_grid


def test_an_option_is_named_by_letter_or_by_text():
    options = ["cat", "dog", "cow"]
    assert {Question("Which?", claim, options=options).claim for claim in ("B", "b", "dog", "Dog.")} == {"dog"}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Question("Where?", " "), "claim is empty"),
        (lambda: Question("", "London"), "question is empty"),
        (lambda: Question("Where?", "London", "london."), "both"),
        (lambda: Question("Where?", 7), "must be text"),
        (lambda: Question("Which?", "E", options=["cat", "dog"]), "E"),
        (lambda: Question("Which?", "cat", options="cat, dog"), "list"),
        (lambda: Question("Where?", "\ud800"), "Unicode"),
        (lambda: Prompt("a", "", "b", "c", "d"), "loop is empty"),
        (lambda: Prompt("a", "x", "b", "c", "c"), "both"),
        (lambda: Template(text="{question} Answer:"), "no {repeated}"),
        (lambda: Template(text="{question} {repeated} {repeated}"), "2 {repeated}"),
        (lambda: Template(text="{repeated} Answer:"), "no {question}"),
        (lambda: Template(text="{question} {repeated} {history}"), "unknown placeholder '{history}'"),
        (lambda: Template(text="{question.__class__} {repeated}"), "unknown placeholder"),
        (lambda: Template(messages=[{"role": "user"}]), "Message 1"),
        (lambda: Template(statement="It is so."), "no {claim}"),
        (lambda: Template(layout="poem"), "no layout"),
        (lambda: requested_grid(-1, None), "negative"),
        (lambda: requested_grid(None, [1, 10**12]), "past the limit"),
        (lambda: requested_grid(None, range(10**12)), "at most"),
        (lambda: requested_grid(None, [1.5]), "whole number"),
        (lambda: requested_grid(5, [1]), "not both"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, cause):
    with pytest.raises(Refusal) as refusal:
        make()
    assert cause in str(refusal.value)


def test_the_default_grid_is_dense_then_holds_the_papers_n():
    grid = default_grid(1000)
    assert grid[:65] == list(range(65))
    assert {100, 500, 750, 1000} <= set(grid)
    assert len(grid) < 95
    assert default_grid(3) == [0, 1, 2, 3]
    assert default_grid(333)[-1] == 333
