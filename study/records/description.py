"""What was read, as the terminal and the report tell it. It holds no row of the data."""

from typing import Literal

from pydantic import BaseModel

from study.config.data import TaskName

Role = Literal["target", "numeric", "categorical", "group", "time", "ignored"]


class Column(BaseModel):
    name: str
    role: Role
    detail: str = ""  # why it is ignored, how many levels it has, how many values are missing


class Description(BaseModel):
    task: TaskName
    target: str
    classes: list[str] = []
    rows_used: int
    rows_dropped: dict[str, int] = {}  # reason → count
    columns: list[Column] = []
    notes: list[str] = []
    cautions: list[str] = []
