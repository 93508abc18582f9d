"""A `sitecustomize` that logs and refuses every connection off loopback, before anything is sent."""

# Python imports this on start-up, so it watches dbt and Dagster's own processes too.
GUARD = """
import os, sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (None, "", "127.0.0.1", "::1", "localhost"):
        with open(os.environ["REFUSED_CONNECTIONS"], "a") as log:
            print(event, host, sys.orig_argv, file=log)
        raise OSError("only loopback is allowed")

sys.addaudithook(guard)
"""
