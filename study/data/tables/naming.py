"""Guesses a column's contents from its name, and writes lists of names and settings in messages."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence

_NUMBER = r"(id|n[or]\.?|nbr|num|number|#)"
_INDIVIDUAL = (
    "subject|subj|patient|participant|respondent|person|customer|client|user|student|household|"
    "employee|donor|animal"
)

ID = re.compile(r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*)|.*[a-z](Id|ID)")
PERSONS_NAME = re.compile(r"(?i)((first|last|full|sur|user).?)?name|patient|participant")
INDIVIDUAL = re.compile(rf"(?i)({_INDIVIDUAL})[\W_]?({_NUMBER}|code|key)?")
SERIAL = re.compile(
    rf"(?i)#|n[or]\.?|idx|index|row.?names?|(row|obs|case|sample|record|serial|{_INDIVIDUAL}).?"
    rf"{_NUMBER}?"
)
_PLACE_CODE = re.compile(
    r"(.* )?(zip|(zip|post|postal|pin|area) ?code|postal|plz|postleitzahl|cep|fips|tract|zcta)"
)
_CODE = re.compile(r"(.* )?(?<!of )(code|naics|sic|icd|mcc|sku)")
_DATE = re.compile(r"(.* )?(date|datetime|timestamp)")
_TIME = re.compile(r"(.* )?(time|hour|day|week|month|quarter|year|period)|t")
_BIRTH = re.compile(r"birth|\bborn\b|\bdob\b")
_NAMES_SHOWN = 6


def is_code(name: str) -> bool:
    return is_place_code(name) or bool(_CODE.fullmatch(_words(name)))


def is_place_code(name: str) -> bool:
    return bool(_PLACE_CODE.fullmatch(_words(name)))


def is_label(name: str) -> bool:
    """Whether the column's name suggests labels, such as ids, and not quantities."""
    return bool(ID.fullmatch(name) or INDIVIDUAL.fullmatch(name)) or is_code(name)


def is_date(name: str) -> bool:
    return bool(_DATE.fullmatch(_words(name)))


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(_words(name)))


def is_month(name: str) -> bool:
    return "month" in _words(name).split()[-2:]


def is_birth(name: str) -> bool:
    return bool(_BIRTH.search(_words(name)))


def listing(items: Sequence[str]) -> str:
    """Joins the items as `a, b and c`. A long list ends with the number of items left out."""
    more = [f"{len(items) - _NAMES_SHOWN:,} more"] * (len(items) > _NAMES_SHOWN)
    *first, last = [*items[:_NAMES_SHOWN], *more] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def quoted(names: Iterable[str]) -> str:
    return listing([f"'{name}'" for name in names])


def setting(key: str, values: Iterable[str]) -> str:
    """The text to type after `--set` to give the setting this list of values."""
    items = list(dict.fromkeys(values))
    is_plain = not any("," in item or item.startswith(("[", "{")) for item in items)
    return shlex.quote(
        f"{key}={','.join(items) if is_plain else json.dumps(items, ensure_ascii=False)}"
    )


def _words(name: str) -> str:
    """The name's words in lower case. For example, `SaleDate_2` becomes `sale date`."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
