"""`merge` between a LangChain retriever and the prompt. It needs `pip install langchain-core`."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableLambda, RunnablePassthrough

import persuadable

PROMPT = ChatPromptTemplate.from_messages(
    [("system", "Answer the question. The passages may help."), ("human", "{context}\n\nQuestion: {question}")]
)


def merged(question: str, documents: list[Document], reader: Any) -> list[Document]:
    """The documents themselves, so that their metadata survives."""
    groups = persuadable.group_passages(question, [each.page_content for each in documents], reader)
    return [documents[group.positions[0]] for group in groups]


def answering_chain(retriever: Runnable, llm: Runnable, reader: Any) -> Runnable:
    """`answering_chain(retriever, llm, persuadable.load()).invoke("Which port does the hub use?")`"""

    def context(found: dict[str, Any]) -> str:
        return "\n\n".join(each.page_content for each in merged(found["question"], found["documents"], reader))

    retrieve = {"question": RunnablePassthrough(), "documents": retriever}
    return retrieve | RunnablePassthrough.assign(context=RunnableLambda(context)) | PROMPT | llm
