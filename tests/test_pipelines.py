"""The examples, in the real LangChain and LlamaIndex. Neither is a dependency: `make test-examples` installs them."""

import re

import pytest

import persuadable
from tests.mock_server import serving

QUESTION = "Which port does the hub use?"
PASSAGES = ["The hub uses port 90.", "Connect to the hub on 90.", "The hub is grey.", "The hub uses port 80."]
KEPT = [PASSAGES[place] for place in (0, 2, 3)]


@pytest.fixture
def reader():
    with serving() as server:
        server.reply = lambda prompt: ["none", *re.findall(r"\d+", prompt.rpartition("Passage:")[2])][-1]
        server.continues = False
        yield persuadable.load("mock", endpoint=server.url)


def test_a_server_can_be_the_reader(reader):
    assert persuadable.merge(QUESTION, PASSAGES, reader) == KEPT


def test_langchain(reader):
    pytest.importorskip("langchain_core")
    from langchain_core.documents import Document
    from langchain_core.runnables import RunnableLambda

    from examples.langchain_merge import answering_chain

    retriever = RunnableLambda(lambda _: [Document(text) for text in PASSAGES])
    echo = RunnableLambda(lambda prompt: prompt.to_messages()[-1].content)
    assert answering_chain(retriever, echo, reader).invoke(QUESTION) == "\n\n".join([*KEPT, f"Question: {QUESTION}"])


def test_llamaindex(reader):
    pytest.importorskip("llama_index.core")
    from llama_index.core import MockEmbedding, VectorStoreIndex
    from llama_index.core.llms import MockLLM
    from llama_index.core.schema import TextNode

    from examples.llamaindex_merge import MergeAnswers

    index = VectorStoreIndex([TextNode(text=text) for text in PASSAGES], embed_model=MockEmbedding(embed_dim=2))
    engine = index.as_query_engine(llm=MockLLM(), similarity_top_k=4, node_postprocessors=[MergeAnswers(reader=reader)])
    response = engine.query(QUESTION)
    assert sorted(re.findall(r"\d0", str(response))) == ["80", "90"]
    assert len(response.source_nodes) == 3
