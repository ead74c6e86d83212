"""Why the paper's estimator errs: its error when the first copies keep their own keys and values.

python -m benchmarks.estimator QUESTIONS [--model M] [--questions 8] [--n 1000]

The estimator gives every copy the keys and values of the last. Here each twin of the target row spares a number of
leading copies. The passes are forecasts, and every key is counted, so nothing is sampled.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from torch import Tensor

import persuadable
from benchmarks.measuring import print_table
from persuadable.analysis import inspection
from persuadable.analysis.attribution import Stream
from persuadable.analysis.estimator import MAX_DRAWS, TwinAttention
from persuadable.engine.model.call import AttentionBlock, Observer
from persuadable.engine.packed.packing import Packing

SPARED = (0, 1, 2, 4, 16)  # copies; a forecast computes no more in a row


def sparing_inspector(n: int, errors: list[list[float]]) -> type[inspection.Inspector]:
    """Returns an inspector whose twins each spare some leading copies, and which adds their errors to `errors`."""

    class Sparing(inspection.Inspector):
        def __init__(self, *arguments) -> None:
            super().__init__(*arguments)
            self.twins = {n: len(SPARED)}

        @contextmanager
        def watching(self, packing: Packing) -> Iterator[Sequence[Observer]]:
            tree = packing.tree
            (placed,) = packing.placed

            def attend(sight: AttentionBlock) -> None:
                for copies, row in zip(SPARED, placed.twin_rows, strict=True):
                    if sight.rows.start <= row < sight.rows.stop:
                        later = copy(packing)
                        here = row - sight.rows.start
                        later.tree = replace(tree, prefix=tree.prefix + copies * tree.period)
                        sight.output[here] = TwinAttention(later, self.sampling)._head_outputs(sight, placed, here)[0]

            with super().watching(packing) as (record, _):
                yield [record, attend]

        def finish(self, packing: Packing, hidden: Tensor) -> None:
            super().finish(packing, hidden)
            split = self.splits[n]
            twins = Stream.of(self._recording).at(slice(1, None)).total()
            normed = self.engine.network.apply(self.anatomy.final_norm.module, twins).cpu().double()
            errors.append((normed @ split.contrast + split.offset - split.token_gap).tolist())

    return Sparing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", help="a question file, such as the forecast.jsonl that `reproduce` writes")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--n", type=int, default=1000)
    arguments = parser.parse_args()
    model = persuadable.load(arguments.model)
    errors = list[list[float]]()
    with patch.object(inspection, "Inspector", sparing_inspector(arguments.n, errors)):
        for record in persuadable.read_questions(arguments.file)[: arguments.questions]:
            model.estimate(
                replace(record.to_question(), answer=record.gold), n=arguments.n, draws=MAX_DRAWS, exact=False
            )
    rows = (
        [
            copies,
            f"{twin_errors.mean():+.2f}",
            f"{twin_errors.min():+.2f} to {twin_errors.max():+.2f}",
            f"{np.abs(twin_errors).mean():.2f}",
        ]
        for copies, twin_errors in zip(SPARED, np.array(errors).T, strict=True)
    )
    print_table(["Copies that keep their own", "Mean error", "Range", "Mean size"], rows)


if __name__ == "__main__":
    main()
