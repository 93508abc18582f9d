"""Where reports are kept: a folder for each run."""

from datetime import datetime

from custodian_dagster.render.section import Section
from custodian_dagster.reporting.html.page import PAGE, report_files
from custodian_dagster.reporting.html.subject import Subject
from custodian_dagster.storage.files import Location, location, write_file


def save_report(subject: Subject, sections: list[Section], now: datetime) -> Location:
    """Gives the path of the page."""
    reports = location(subject.settings.storage_root) / "reports"
    folder = reports / f"{now:%Y-%m-%dT%H%M%S}Z-{subject.run_id[:8]}"
    for name, content in report_files(subject, sections):
        write_file(folder / name, content)
    return folder / PAGE
