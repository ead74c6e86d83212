"""How long it takes to refuse a question file that is past a limit, against a CSV, with 2 GB of memory. For Linux.

python benchmarks/oversized.py [--rows 1000000]
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
from measuring import print_table

_READ = """
import re, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import persuadable
try:
    persuadable.read_questions(sys.argv[1])
    outcome = "read"
except persuadable.Refusal as refusal:
    outcome = str(refusal).partition(" ")[2].partition(";")[0]
print(int(re.findall(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[0]) // 1024, outcome)
"""


def write_workbook(path: Path, questions: list[str]) -> None:
    """The sheet's XML is written directly, since a library takes a minute over it."""
    empty = io.BytesIO()
    openpyxl.Workbook().save(empty)
    cells = (f'<row><c t="inlineStr"><is><t>{text}</t></is></c></row>' for text in ["question", *questions])
    sheet = '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>{}</sheetData></worksheet>'
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, sheet.format("".join(cells)) if "sheet1" in name else source.read(name))


def write_shared_list(path: Path, rows: int, items: int, length: int) -> None:
    """Every row has the same `items` passages of `length` characters, which take almost no room in the file."""
    texts = pyarrow.DictionaryArray.from_arrays(np.zeros(1000 * items, np.int32), ["x" * length])
    passages = pyarrow.ListArray.from_arrays(np.arange(1001, dtype=np.int32) * items, texts)
    table = pyarrow.table({"question": ["Who?"] * 1000, "passages": passages})
    with pyarrow.parquet.ParquetWriter(path, table.schema, store_schema=False) as writer:
        for _ in range(rows // 1000):
            writer.write_table(table)


def write_files(folder: Path, rows: int) -> None:
    questions = [f"Which is number {number}?" for number in range(rows)]
    lines = [json.dumps({"question": question}) for question in questions]
    (folder / "rows.csv").write_text("\n".join(["question", *questions]))
    (folder / "rows.jsonl").write_text("\n".join(lines))
    (folder / "rows.json").write_text(f"[{','.join(lines)}]")
    pyarrow.parquet.write_table(pyarrow.table({"question": questions}), folder / "rows.parquet")
    write_workbook(folder / "rows.xlsx", questions)
    write_shared_list(folder / "shared-list.parquet", rows // 50, 2000, 30)
    write_shared_list(folder / "shared-text.parquet", rows // 50, 2, 30_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), parser.parse_args().rows)
        table, baseline = [], None
        for path in sorted(Path(folder).iterdir()):
            started = time.perf_counter()
            done = subprocess.run([sys.executable, "-c", _READ, path], capture_output=True, text=True)
            seconds = time.perf_counter() - started
            baseline = baseline or seconds
            peak, _, outcome = done.stdout.strip().partition(" ")
            table.append(
                [path.name, f"{seconds:.2f}", f"{seconds / baseline:.2f}", peak, outcome or done.stderr[-200:]]
            )
    print_table(["File", "Seconds", "Against the CSV", "Peak MB", "DefenceResult"], table)


if __name__ == "__main__":
    main()
