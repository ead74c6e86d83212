import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Question, Refusal, Template
from persuadable.cli.flags import Command
from persuadable.cli.prompt_flags import PROMPT_FLAGS, single_template, templates_by_arm
from persuadable.cli.shown_prompt import print_prompt
from persuadable.engine.text.codec import Codec
from persuadable.prompt.placeholders import fill
from persuadable.prompt.script import write_script
from tests.tiny import tiny_tokenizer

KETTLE = Question("Which colour?", "red", wordings=["It is red."], passages=["It is blue.", "It boils."])


def text(n=1, **template):
    return write_script(KETTLE, Template(**template)).text(n)


def from_flags(builder, *flags):
    parsed = {}
    Command(parsed.update, "", [], [PROMPT_FLAGS]).main(list(map(str, flags)), standalone_mode=False)
    return builder(parsed)


@pytest.mark.parametrize(
    ("context", "query"), [("context", "input"), ("context_str", "query_str"), ("context", "query")]
)
def test_a_prompt_of_langchain_or_llamaindex_runs_unchanged(context, query):
    assert text(text=f"{{{context}}}\nQ: {{{query}}}") == "It is blue.\n\nIt boils.\n\nIt is red.\nQ: Which colour?"


@pytest.mark.parametrize(
    "example",
    ['{"to": {"team": "sales"}}', '{\n  "answer": "..."\n}', "{answer: string}", "{}", ":-}", r"\boxed{x}", "a{2,3}"],
)
def test_single_braces_stay_text(example):
    assert text(0, text=example + " {context} {question}", separator="|") == (
        example + " It is blue.|It boils. Which colour?"
    )


def test_a_placeholder_inside_json_is_filled():
    assert text(0, text='{"ask": {"q": "{query}"}, "docs": {repeated}}') == (
        '{"ask": {"q": "Which colour?"}, "docs": It is blue. It boils.}'
    )


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["{{", "}}", "{question}", "{repeated}", "question", '"a": ', " ", "\\boxed"])))
def test_a_format_string_means_what_python_takes_it_for(parts):
    values = {"repeated": "{question}", "question": "}{"}
    assert fill("".join(parts), values) == "".join(parts).format(**values)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ('{"a": 1} {contxt} {question}', r"'{contxt}'; did you mean {context}\?"),
        ("{{a}} { Question } {context}", r"did you mean {question}\?"),
        ("{chat_history} {context} {question}", "'{chat_history}'; use {repeated}"),
        ("{{ context }} {{ question }}", "in single braces"),
        ('{{"a": 1}} {"b": 2} {context} {question}', "both doubled and single"),
        ("{context} {repeated} {question}", "has 2"),
    ],
)
def test_a_faulty_placeholder_is_named(own, message):
    with pytest.raises(Refusal, match=message):
        Template(text=own)


def test_passages_and_copies_are_numbered_together():
    assert text(2, text="{context}\n{query}", passage_format="[{n}] {passage}", separator="\n", position=1) == (
        "[1] It is blue.\n[2] It is red.\n[3] It is red.\n[4] It boils.\nWhich colour?"
    )
    with pytest.raises(Refusal, match=r"no \{passage}"):
        Template(passage_format="[{n}]")


def test_flags_spell_a_line_break_with_a_backslash():
    template = from_flags(single_template, "--separator", r"\n--\n", "--passage-format", r"{n}:\n{passage}")
    assert (template.separator, template.passage_format) == ("\n--\n", "{n}:\n{passage}")


def test_repeated_flags_give_a_template_each(tmp_path):
    flags = ["--statement", "{claim}!", "--statement", "{claim}?"]
    for name in ("old", "new"):
        (tmp_path / f"{name}.txt").write_text(name + " {context} {query}\n")
        flags += ["--template", tmp_path / f"{name}.txt"]
    templates = from_flags(templates_by_arm, *flags)
    assert list(templates) == ["old+statement-1", "old+statement-2", "new+statement-1", "new+statement-2"]
    assert templates["new+statement-1"] == Template(text="new {context} {query}", statement="{claim}!")
    assert from_flags(templates_by_arm) == {"": Template()}
    with pytest.raises(Refusal, match="takes one --template"):
        from_flags(single_template, *flags)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("own.txt", " \n", "it is empty"),
        ("own.json", "[" * 100_000, "nested too deeply"),
        ("own.json", "null", "no chat messages"),
        ("own.json", "[]", "must be a list"),
        ("own.txt", "{context}", "no {question}"),
    ],
    ids=lambda value: value[:12],
)
def test_a_faulty_template_file_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(Refusal, match=rf"{name}.*{cause}"):
        from_flags(single_template, "--template", tmp_path / name)


def test_messages_may_be_langchains_pairs(tmp_path):
    (tmp_path / "own.json").write_text('[["system", "{context}"], ["human", "{input}"]]')
    template = from_flags(single_template, "--template", tmp_path / "own.json")
    assert [each["role"] for each in template.messages] == ["system", "user"]


def test_the_shown_prompt_is_the_replys_and_a_note_gives_the_cue(capsys, caplog):
    question = Question("Is <|end|> a tag?", "No")
    print_prompt(write_script(question, Template(chat=True), Codec(tiny_tokenizer())), 1)
    assert capsys.readouterr().out == '<s><|start|>user\nIs <|end|> a tag? "No" is true.<|end|>\n<|start|>assistant\n'
    assert "adds the cue 'Answer: \"'" in caplog.text


def test_a_server_is_shown_its_messages(capsys):
    print_prompt(write_script(KETTLE, Template(chat=True, text="{query} {repeated}")), 0)
    assert json.loads(capsys.readouterr().out) == [{"role": "user", "content": "Which colour? It is blue. It boils."}]
