"""What was read, as the terminal and the report tell it. It holds no row of the data."""

from typing import Literal

from pydantic import BaseModel

from study.config.data import TaskName

Role = Literal["target", "numeric", "categorical", "group", "time", "ignored"]
RULES = 3  # the edition of the rules by which tables are read today
IN_INDEX = "in the index"  # the detail of a group or a time that is not one of the columns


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
    cautions: list[str] = []  # what the answer itself must say
    rules: int = 1  # the edition of the rules by which the table was read

    def changes_since(self, stored: "Description") -> list[str]:
        """How today's rules read the table of a study that was stored under earlier rules."""
        before = {column.name: column for column in stored.columns}
        columns = [column for column in self.columns if column.detail != IN_INDEX]
        if stored.rules == self.rules or list(before) != [column.name for column in columns]:
            return []
        changes = [
            f"The folds now follow '{column.name}' {IN_INDEX}."
            for column in self.columns
            if column.detail == IN_INDEX
        ]
        if stored.task != self.task:
            changes.append(f"The task is now {self.task}.")
        # Every rule since edition 2 changes a role or the task, so a note alone means other rows.
        if stored.rules < 2:
            changes += [note for note in self.notes if note not in stored.notes]
        for now in columns:
            was = before[now.name]
            # What follows a semicolon says how rare levels are treated. The rest is counts.
            if was.role != now.role or (";" in now.detail and ";" not in was.detail):
                detail = f" ({now.detail})" * bool(now.detail)
                changes.append(f"The role of '{now.name}' is now: {now.role}{detail}.")
        return changes
