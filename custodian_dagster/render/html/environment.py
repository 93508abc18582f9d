"""Jinja, set up so that text stays text."""

from functools import cache, partial

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from custodian_dagster.model.text import counted, moment, printable, shorten
from custodian_dagster.render.blocks import Place, drawn
from custodian_dagster.render.charts import chart_uri
from custodian_dagster.render.commands import around_code, with_program
from custodian_dagster.render.html.lineage_picture import lineage_picture
from custodian_dagster.render.tables import MOST_ROWS

_LONGEST_TEXT = 2000


@cache
def templates(package: str) -> Environment:
    """That package's templates, which can import `blocks.html`."""
    found = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters.update(moment=moment, counted=counted, thousands="{:,}".format, around_code=around_code)
    found.filters.update(
        with_program=with_program,
        drawn=partial(drawn, place=Place.REPORT),
        kind=lambda block: type(block).__name__,
        # A base64 URI of our own making, which must not be shortened as text is.
        chart_uri=lambda chart: Markup(chart_uri(chart)),
    )
    found.globals.update(lineage_picture=lineage_picture, MOST_ROWS=MOST_ROWS)
    return found


def _inert(value: object) -> object:
    """Escaping does nothing about control characters, marks that reverse the text, or a megabyte in one name."""
    return printable(shorten(value, _LONGEST_TEXT)) if type(value) is str else value
