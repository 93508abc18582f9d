"""Only the instance's own databases are tuned, and only for the length of a run."""

import sqlalchemy as sa

from custodian_dagster.defs.quick_events import quick_sqlite_events

NORMAL, FULL = 1, 2


def sync_level(path, journal="wal"):
    engine = sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql(f"PRAGMA journal_mode = {journal}")
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS events (id)")
    with engine.connect() as connection:
        return connection.exec_driver_sql("PRAGMA synchronous").scalar()


def test_what_is_tuned(tmp_path):
    (instance := tmp_path / "dagster").mkdir()
    with quick_sqlite_events(instance):
        assert sync_level(instance / "events.db") == NORMAL
        assert (instance / "events.db-wal").exists()
        assert sync_level(instance / "rollback.db", "delete") == sync_level(tmp_path / "warehouse.db") == FULL
    assert sync_level(instance / "events.db") == FULL
    assert not (instance / "events.db-wal").exists()
