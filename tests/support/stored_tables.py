"""A site whose catalogue lists the tables of a real PostgreSQL database, which Custodian reads with few rights."""

from contextlib import closing

import psycopg2

from tests.support.aspects import table, urn, used_pair
from tests.support.postgres import postgres_server
from tests.support.retirement import sweep


def execute(url, *statements):
    """As someone else, whose counts are published when this returns. Gives the rows of the last statement."""
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        for statement in statements:
            cursor.execute(statement)
        rows = cursor.fetchall() if cursor.description else []
        cursor.execute("SELECT pg_stat_force_next_flush()")
        return rows


class Database:
    def __init__(self, site, *statements, server=None):
        self.site = site
        server = server or postgres_server()
        self.admin_url = server.create_database()
        self.name = self.admin_url.rpartition("/")[2]
        self.account = f"reader_{self.name}"
        self.url = server.url(self.name, self.account)
        self.execute(f"CREATE ROLE {self.account} LOGIN IN ROLE pg_read_all_data", *statements)
        self.configure()

    def configure(self, warehouse=None, **settings):
        self.site.configure(warehouses=[{"platform": "postgres", "url": self.url, **(warehouse or {})}], **settings)

    def execute(self, *statements):
        return execute(self.admin_url, *statements)

    def urn(self, name):
        return urn(f"{self.name}.{name if '.' in name else f'public.{name}'}")

    def ingest(self, **facts):
        """Every table and view, with no lineage among them, as DataHub's connector gives them."""
        listed = "SELECT schemaname, tablename FROM pg_tables UNION SELECT schemaname, viewname FROM pg_views"
        for schema, name in self.execute(listed):
            if schema not in ("pg_catalog", "information_schema") and facts.get(name, {}) is not None:
                self.site.add(table(self.urn(f"{schema}.{name}"), **facts.get(name, {})))
        self.site.add(used_pair())

    def rows(self, scores):
        """By bare name."""
        return {row.name.rpartition(".")[2]: row for row in scores.tables if row.name.startswith(f"{self.name}.")}

    def sweep(self, days=0, **options):
        self.scores = sweep(self.site, days, **options)
        return self.rows(self.scores)
