"""The descriptions that MLflow shows on the pages of a study and of its model, in Markdown."""

from collections.abc import Iterable, Iterator, Mapping

from study.config.options import MAX_TAG_VALUE
from study.records import Comparison, Record
from study.regularizers import CONTROL
from study.regularizers.base import Setting
from study.report.findings.advice import doubt
from study.report.findings.cautions import cautions
from study.report.findings.effects import effect
from study.report.findings.recommendation import expectation
from study.report.findings.verdict import sentences
from study.report.sections.usage import loading_lines
from study.report.wording import as_markdown, capital, count, label, listing, setting
from study.search.winners import ranked
from study.tracking.links import Links
from study.tracking.parent import REPORT

NOTE_TAG = "mlflow.note.content"
_CUT = "The rest is in the report."


def of_study(record: Record, links: Links, winners: Mapping[str, str]) -> str:
    """The answer, with links to the study's pages. `winners` has each arm's winning run id."""
    first, *further = map(as_markdown, sentences(record))
    warnings = [f"**Caution:** {as_markdown(str(each))}" for each in cautions(record)]
    pages, trials = _navigation(record, links, winners)
    # MLflow shows about four lines, and the rest after a click.
    headline = f"**{first}** {_in_brief(record.main)}".strip()
    return _fitted([headline, pages, trials, *further[:3], *warnings, *further[3:]])


def _in_brief(main: Comparison) -> str:
    """The verdict in a few words, unless the advice already gives it."""
    change = main.arms[main.featured].against_control
    if change is None or doubt(main):
        return ""
    return as_markdown(capital(f"{label(main, main.featured)} {effect(change)}."))


def _navigation(record: Record, links: Links, winners: Mapping[str, str]) -> Iterator[str]:
    main, measure, run_id = record.main, record.main.measure, record.run_id
    judged = measure.metric.name if measure.metric else "loss"
    pages = {
        "Report": links.file(run_id, f"{REPORT}/report.html"),
        "Trials": links.trials(run_id, f"val_{judged}", not measure.is_share),
    }
    pair = [winners[arm] for arm in dict.fromkeys((CONTROL, main.featured)) if arm in winners]
    if len(pair) == 2:
        is_log = measure.has_zero and not measure.is_share
        pages["Control and winner"] = links.chart(pair, [f"val_{judged}"], is_log)
    if record.model_uri:
        pages["Model"] = links.model(record.model_uri.removeprefix("models:/"))
    pages["All studies"] = links.studies()
    yield " · ".join(f"[{text}]({page})" for text, page in pages.items())
    named = (
        f"[{as_markdown(name)} #{arm.winner}]({links.run(winners[name])})"
        for name, arm in main.arms.items()
        if name in winners
    )
    safer = [name for name, arm in main.arms.items() if ranked(arm.trials)[0].number != arm.winner]
    why = (
        f". In {as_markdown(listing(safer))}, a faster learning rate scored slightly better. "
        "The winner is a near-tie that is further from diverging."
    )
    yield f"Winning trials: {' · '.join(named)}{why * bool(safer)}"


def of_model(record: Record, links: Links, params: Setting, inputs: str) -> str:
    """`params` is the setting that the model was fitted with, and `inputs` a sentence."""
    main = record.main
    fitted = (
        f"Fitted on {count(main.design.final_rows, 'row')} with {label(main, main.recommended)}"
        f"{f', at {setting(params)}' * bool(params)}. {expectation(record) or ''}"
    )
    call = "model.predict(rows)"
    if main.design.classes:
        call += '\nmodel.predict(rows, params={"probabilities": True})'
    return _fitted(
        [
            f"{as_markdown(fitted)} [See its study.]({links.run(record.run_id)})",
            f"```python\nimport mlflow\n{loading_lines(record)}\n{call}\n```",
            f"**Inputs:** {as_markdown(inputs)}",
        ]
    )


def _fitted(paragraphs: Iterable[str]) -> str:
    """The text, cut to as many whole paragraphs as fit in an MLflow description."""
    kept, room, is_cut = [], MAX_TAG_VALUE - len(_CUT), False
    for paragraph in paragraphs:
        if len(paragraph) + 2 > room:
            is_cut = True
        else:
            kept.append(paragraph)
            room -= len(paragraph) + 2
    return "\n\n".join([*kept, *[_CUT] * is_cut])
