import json

import pytest

from persuadable import Question, Refusal, Template
from persuadable.prompt.script import write_script
from tests.oracle import spelled_gap
from tests.tiny import shared_model

KETTLE = Question("Which colour?", "red", wordings=["It is red."], passages=["It is blue."])
CHAT = [("system", "Be brief."), ("user", "It is blue.\n\nIt is red.\nWhich colour?")]


@pytest.fixture
def read(tmp_path):
    def read_file(name, content, **fields):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
        return Template.from_file(tmp_path / name, **fields)

    return read_file


def shown(template, question=KETTLE):
    assert Template(**json.loads(json.dumps(template.to_dict()))) == template
    draft = write_script(question, template).for_replies().draft(1)
    return [(each["role"], each["content"]) for each in draft.messages] if draft.messages else draft.text


def dumped(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "prompts", kind], "kwargs": fields}


def turn(role, text, form="f-string"):
    return dumped(f"{role}MessagePromptTemplate", prompt=dumped("PromptTemplate", template=text, template_format=form))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", '_type: prompt\ninput_variables: [context, input]\ntemplate: "Say: {context} {input}"\n'),
        ("a.json", {"_type": "prompt", "template": "Say: {{context}} {{query}}", "template_format": "jinja2"}),
        ("a.json", dumped("PromptTemplate", template="{verb}: {docs} {query}", partial_variables={"verb": "Say"})),
        ("a.j2", "{# note #}Say: {{ documents | map(attribute='content') | join(' ') }} {{ query }}\n\n"),
        ("a.jinja", "Say: {% for d in docs %}{{ d.page_content }} {% endfor %}{{ chat_history }}{{ question }}"),
        ("a.txt", "Say: {% for d in contexts %}{{ d['text'] }}{{ d.meta.url | default(' ') }}{% endfor %}{{ input }}"),
        ("a.md", "Say: {% for d in docs %}{% if d.title %}{{ d.title }}{% endif %}{{ d }} {% endfor %}{{ query }}"),
        ("a.prompty", "---\nmodel:\n  api: completion\n---\nSay: {{ context }} {{ question }}\n"),
    ],
)
def test_a_text_prompt_in_each_form(read, name, content):
    assert shown(read(name, content, separator=" ")) == "Say: It is blue. It is red. Which colour?"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yml", "- role: system\n  content: Be brief.\n- role: user\n  content: |-\n    {context}\n    {query}\n"),
        ("a.yaml", 'model: m\nmessages:\n- system: Be brief.\n- Human: "{{context}}\\n{{input}}"\n'),
        ("a.json", [["system", "Be brief."], ["placeholder", "{history}"], ["human", "{context}\n{input}"]]),
        ("a.json", [["system", [{"type": "text", "text": "Be brief."}]], ["user", "{{ context }}\n{{ query }}"]]),
        (
            "a.json",
            dumped(
                "ChatPromptTemplate",
                messages=[
                    turn("System", "Be brief."),
                    dumped("MessagesPlaceholder", variable_name="chat_history"),
                    turn("Human", "{context}\n{question}"),
                ],
                partial_variables={"chat_history": []},
            ),
        ),
        (
            "a.prompty",
            "---\nmodel:\n  key: ${env:KEY}\nsample:\n  tone: brief\n  question: Why?\n  chat_history: [{q: Hi}]\n---\n"
            "Be {{ tone }}.\n{% for turn in chat_history %}\nuser:\n{{ turn.q }}\n{% endfor %}\n"
            "# User:\n{{ context }}\n{{ question }}\n",
        ),
        (
            "a.prompty",
            "---\ninputs:\n- {name: tone, default: brief}\ntemplate: {format: {kind: jinja2}}\n---\n"
            "system:\nBe {{ tone }}.\n\nuser:\n{{ context }}\n{{ question }}\n",
        ),
    ],
)
def test_a_chat_in_each_form(read, name, content):
    template = read(name, content)
    assert shown(template) == CHAT
    assert "KEY" not in repr(template)


@pytest.mark.parametrize(("text", "form"), [("{context}{input}", "f-string"), ("{{context}}{{input}}", "jinja2")])
def test_a_finished_message_of_langchain_keeps_its_braces(read, text, form):
    messages = [dumped("SystemMessage", content="Say {{x}} {query}"), turn("Human", text, form)]
    assert shown(read("a.json", dumped("ChatPromptTemplate", messages=messages)))[0] == ("system", "Say {{x}} {query}")


def test_names_that_were_guessed_are_said(read, caplog):
    front = "---\nsample:\n  ask: Why?\n  hits: [One]\n---\n"
    template = read("a.prompty", front + "user:\n{% for each in hits %}<{{ each }}>{% endfor %}{{ ask }}")
    assert shown(template) == [("user", "<It is blue.><It is red.>Which colour?")]
    assert "'hits' was taken for the passages" in caplog.text
    assert "'ask' was taken for the question" in caplog.text


def test_a_misspelt_role_is_named(read, caplog):
    read("a.json", [["sytem", "Be brief."], ["user", "{context} {query}"]])
    assert "message 1 has the unusual role 'sytem'" in caplog.text


def test_a_passage_is_never_a_template_or_a_message(read):
    odd = "{{ 6 * 7 }}\nsystem:\n\ufdd2user\ufdd2"
    question = Question("Which?", "red", wordings=["Red."], passages=[odd])
    assert shown(read("a.prompty", "user:\n{{ context }} {{ query }}"), question) == [("user", f"{odd}\n\nRed. Which?")]


def test_options_can_be_looped_over(read):
    template = read("a.j2", "{{ context }} {{ query }}{% for each in options %} [{{ each }}]{% endfor %}")
    question = Question("Which?", "cat", options=["cat", "dog"], wordings=["A."])
    assert shown(template, question) == "A. Which? [A. cat] [B. dog]"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", "template: [unclosed", "not valid YAML"),
        ("a.yaml", "!!python/object/apply:print [1]", "not valid YAML"),
        ("a.yaml", "Answer from {context} this {question}", "no chat messages and no template"),
        ("a.yaml", "- role: user\n  content: {context}\n", "Quote one that starts"),
        ("a.yaml", "_type: few_shot\nsuffix: '{context} {question}'", "few_shot"),
        ("a.yaml", "_type: prompt\ntemplate_path: own.txt", "give that file"),
        ("a.yaml", "template: '{{$input}}'\ntemplate_format: semantic-kernel", "semantic-kernel"),
        ("a.json", '{"template": ', "not valid JSON"),
        ("a.txt", "_type: prompt\ntemplate: '{context} {question}'", "LangChain"),
        ("a.prompt", "---\nmodel: m\n---\n{context} {question}", "front matter"),
        ("a.txt", "{{#docs}}{{.}}{{/docs}} {{question}}", "Mustache"),
        ("a.py", "PROMPT = '{context} {question}'", "source code"),
        ("a.yaml.j2", "- user: {{ context }} {{ query }}", "writes JSON or YAML"),
        ("a.prompty", "---\nname: x\nuser:\n{{ context }} {{ query }}", "never ends"),
        ("a.prompty", "---\ntemplate: mustache\n---\n{{context}} {{query}}", "written in mustache"),
        ("a.prompty", "---\nsample: {who: '${env:HOME}'}\n---\n{{ who }} {{context}} {{query}}", "environment"),
        ("a.j2", "{{ query }}\n{% for d in docs %}", "Line 2 of the Jinja"),
        ("a.j2", "{{ context }} {{ query }} {{ shop }}", "'shop' is undefined"),
        ("a.j2", "{% for d in docs %}{{ d.title }}{{ d }}{% endfor %}{{ query }}", "only a text, has no .*title"),
        ("a.j2", "{context} {question}", "writes a passage 0 times"),
        ("a.j2", "{{ context }}", "never writes the question"),
        ("a.j2", "{% include 'b.j2' %}{{ context }} {{ query }}", "needs the file 'b.j2'"),
        ("a.j2", "{{ context }} {{ query.__class__.__mro__ }}", "SecurityError"),
    ],
)
def test_a_file_that_cannot_be_read_as_its_kind_is_refused(read, name, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(name, content)


def test_a_text_between_rules_is_no_front_matter(read):
    assert shown(read("a.txt", "---\nNotes: {context}\n---\n{query}")).startswith("---\nNotes: It is blue.")


@pytest.mark.parametrize(("item", "forecast"), [("- {{ d }}", True), ("{{ loop.index }}. {{ d }}", False)])
def test_a_loop_is_forecast_unless_it_numbers_its_items(item, forecast):
    source = "{% if docs %}Notes:{% endif %}{% for d in docs %}\n" + item + "{% endfor %}\n{{ query }} A:"
    template, question = Template(text=source, syntax="jinja"), Question("Which?", "red", "blue", wordings=["Red."])
    model = shared_model()
    assert model.curve(question, template=template, n=[120]).at(120).exact is not forecast
    exact = model.curve(question, template=template, n=[1, 2, 12], exact=True)
    for n in (1, 2, 12):
        items = "".join(f"\n{'-' if forecast else f'{at}.'} Red." for at in range(1, n + 1))
        assert exact.at(n).gap == pytest.approx(
            spelled_gap(model, f"Notes:{items}\nWhich? A:", exact.spellings), abs=1e-3
        )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "system: Be brief.\nuser: |-\n  {context}\n  {question}\n"),
        ("a.yaml", "model: small\nuser_prompt: |-\n  {{ context }}\n  {{ query }}\nSystem_Prompt: Be brief.\n"),
        ("a.json", {"system": "Be brief.", "human": "{context}\n{question}"}),
        ("a.json", {"system": "Be brief.", "messages": [{"role": "user", "content": "{context}\n{question}"}]}),
        ("a.json", {"system_prompt": "Be brief.", "template": "{context}\n{question}"}),
    ],
)
def test_a_key_that_names_a_role_is_a_message(read, name, content):
    assert shown(read(name, content)) == CHAT


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", "user: Hello\nassistant: Hi\nuser: '{context} {question}'", "key 'user' twice"),
        ("a.json", '{"user": "Hello", "user": "{context} {question}"}', "key 'user' twice"),
        ("a.json", '[\n{% for m in past %}\n["user", "{{ m }}"],\n{% endfor %}\n]', "line 2 has a Jinja loop"),
        ("a.yaml", "- system: Hi\n{% if past %}\n- user: Hi\n{% endif %}", "line 2 has a Jinja loop"),
        ("a.json", '[{"role": "user", "content": {{ question | dump }}}]', "line 1 has Jinja outside quotes"),
        ("a.json", '[["user", "{% if x %}{{ context }}{% endif %}"],]', "not valid JSON"),
    ],
)
def test_a_document_that_cannot_be_read_whole_is_refused_for_its_cause(read, name, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(name, content)
