"""Released names of metric discovery."""

from custodian_dagster.metrics.discovery import rivalry
from custodian_dagster.metrics.discovery.members import Member
from custodian_dagster.metrics.engine import ColumnRef
from custodian_dagster.metrics.sources.library import Library


def model_name_explains(library: Library, member: Member, canonical: ColumnRef) -> bool:
    one, other = (library.project.column(ref.model, ref.column) for ref in (canonical, member.ref))
    return any(rivalry.model_name_explains(library, one, other, each) for each in member.comparison.differences)
