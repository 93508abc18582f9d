"""Released names of metric discovery."""

from custodian_dagster.metrics.discovery.members import Member
from custodian_dagster.metrics.discovery.names import mentioned
from custodian_dagster.metrics.discovery.rivalry import row_choices
from custodian_dagster.metrics.discovery.subjects import model_words
from custodian_dagster.metrics.engine import ColumnRef
from custodian_dagster.metrics.sources.library import Library


def model_name_explains(library: Library, member: Member, canonical: ColumnRef) -> bool:
    own = model_words(library, canonical) ^ model_words(library, member.ref)
    return mentioned(own, row_choices(member.comparison.differences))
