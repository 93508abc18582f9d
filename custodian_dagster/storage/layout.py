"""Where results are kept under the storage folder."""

import re
from datetime import UTC, datetime

from custodian_dagster.model.times import CLOCK_SKEW, day
from custodian_dagster.storage.files import Location, files_under, location

DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.parquet")


def table_beside(path: Location, table: str) -> Location:
    """A further table of the same result. It has a folder of its own, so that one glob reads all of its days."""
    return path.parent / table / path.name


def has_come(name: str, now: datetime | None = None) -> bool:
    """For a name that begins with a day."""
    return name[:10] <= day((now or datetime.now(UTC)) + CLOCK_SKEW)


class Results:
    CENSUS, LATEST_CENSUS = "estate_census", "latest_census"

    def __init__(self, storage_url: str) -> None:
        self.root = location(storage_url)

    @property
    def changes(self) -> Location:
        """The entities that were read again since the last whole census."""
        return self.root / "assets" / self.LATEST_CENSUS / "changes.parquet"

    def of_day(self, asset: str, day: str) -> Location:
        return self.root / "assets" / asset / f"{day}.parquet"

    def of_run(self, run_id: str, name: str, suffix: str = ".parquet") -> Location:
        """For what passes between steps, and for the results of a scoped run."""
        return self.root / "runs" / run_id / f"{name}{suffix}"

    def latest(self, asset: str) -> Location | None:
        """The file of the last day that has one. A day that has not come yet was written by a wrong clock."""
        folder = self.root / "assets" / asset
        days = [name for name in files_under(folder) if DAY_FILE.fullmatch(name) and has_come(name)]
        return folder / max(days) if days else None
