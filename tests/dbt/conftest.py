from tests.dbt.shop import built, target
from tests.support.catalogs import embedded, gms, remote

__all__ = ["built", "embedded", "gms", "remote", "target"]
