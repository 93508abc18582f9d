from tests.support.catalogs import embedded, gms, remote

__all__ = ["embedded", "gms", "remote"]
