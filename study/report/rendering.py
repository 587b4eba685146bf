"""A `Page` as HTML and as Markdown."""

import html
from base64 import b64encode
from collections.abc import Mapping
from functools import cache

import jinja2

from study.report.blocks import Block, Cell, Code, Fold, Page, Paragraph, TableBlock, Terms
from study.report.figures.charts import Chart
from study.report.wording import as_markdown


def to_html(page: Page, pictures: Mapping[str, bytes], narrow: Mapping[str, bytes]) -> str:
    """One file, with the style and the pictures inside it. `narrow` has the pictures for phones."""
    return _template().render(page=page, pictures=pictures, narrow=narrow)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("study.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["png"] = lambda png: f"data:image/png;base64,{b64encode(png).decode()}"
    return environment.get_template("report.html")


def to_markdown(page: Page) -> str:
    parts = [f"# {as_markdown(page.question)}", as_markdown(page.setup)]
    for section in page.sections:
        parts += [f"## {as_markdown(section.title)}", *map(_markdown, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _markdown(block: Block) -> str:
    match block:
        case Paragraph():
            lead = block.lead and f"**{as_markdown(block.lead)}**"
            code = block.code and f"`{block.code}`"
            text = " ".join(filter(None, (lead, as_markdown(block.text), code)))
            return f"> {text}" if block.tone == "caution" else text
        case TableBlock():
            rule = [":--" if i < block.words else "--:" for i in range(len(block.head))]
            rows = [map(as_markdown, block.head), rule, *(map(_cell, row) for row in block.cells)]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows) + _caption(block.caption)
        case Terms():
            return "\n".join(f"- **{as_markdown(t)}** {as_markdown(m)}" for t, m in block.entries)
        case Code():
            return f"```{block.language}\n{block.text}\n```"
        case Chart():
            return f"![{block.name.replace('_', ' ')}]({block.file}){_caption(block.caption)}"
        case Fold():
            opening = f"<details>\n<summary>{html.escape(block.title)}</summary>"
            return "\n\n".join([opening, *map(_markdown, block.blocks), "</details>"])


def _cell(cell: Cell) -> str:
    return as_markdown(f"{cell.text} ({cell.note})" if cell.note else cell.text)


def _caption(text: str) -> str:
    return f"\n\n*{as_markdown(text)}*" if text else ""
