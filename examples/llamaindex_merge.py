"""`merge` as a LlamaIndex node postprocessor. It needs `pip install llama-index-core`."""

from typing import Any

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, QueryBundle

import persuadable


class MergeAnswers(BaseNodePostprocessor):
    """`index.as_query_engine(similarity_top_k=10, node_postprocessors=[MergeAnswers(reader=persuadable.load())])`"""

    reader: Any

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise ValueError("Passages are merged by their answer to a question, so pass the query.")
        groups = persuadable.group_passages(query_bundle.query_str, [each.get_content() for each in nodes], self.reader)
        return [nodes[group.positions[0]] for group in groups]
