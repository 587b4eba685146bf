"""Writes all of a study's report files."""

import json
import re
from pathlib import Path

from study.records import Record
from study.report.figures.charts import for_phone
from study.report.figures.drawing import draw
from study.report.page import compose
from study.report.rendering import to_html, to_markdown
from study.report.spreadsheets import spreadsheets
from study.report.summary import summary

# Every file name that a report can use. Before training, a study checks that the report would not
# overwrite a file of the user's with such a name.
FILE_NAMES = re.compile(
    r"report\.(html|md)|summary\.json|(trials|coefficients|sweep)\.csv"
    r"|(capacity|comparison|curves|generalization|layer_norms|metric_curves|paths|prior"
    r"|search|strength|sweep|trials_.+)\.png"
)


def write_report(record: Record, folder: Path) -> None:
    """Writes the files into `folder`. The same record always gives the same bytes."""
    page = compose(record)
    pictures = {chart.file: draw(chart) for chart in page.charts}
    narrow = {chart.file: draw(for_phone(chart)) for chart in page.charts}
    numbers = json.dumps(summary(record), indent=2, ensure_ascii=True, allow_nan=False)
    texts = {
        "report.html": to_html(page, pictures, narrow),
        "report.md": to_markdown(page),
        "summary.json": numbers + "\n",
        **spreadsheets(record),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (pictures | {name: text.encode() for name, text in texts.items()}).items():
        (folder / name).write_bytes(content)
