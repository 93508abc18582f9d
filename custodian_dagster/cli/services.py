"""Handing this process over to Dagster's daemon or web server."""

import os
import signal
import sys
from typing import NoReturn

from custodian_dagster.cli.terminal import note, say
from custodian_dagster.defs.alerting import NO_CHANNEL
from custodian_dagster.defs.instance import instance_folder, open_instance
from custodian_dagster.settings import Settings, settings_file
from custodian_dagster.shipped import shipped_file


def claim_daemon(settings: Settings) -> bool:
    """False if `watch` or `ui` already runs a daemon on this instance. The claim lasts as long as the process."""
    if sys.platform == "win32":
        return True
    import fcntl

    descriptor = os.open(instance_folder(settings) / "daemon.lock", os.O_CREAT | os.O_RDWR, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    os.set_inheritable(descriptor, True)
    return True


def describe_watch(settings: Settings) -> None:
    watch = settings.watch
    lines = {
        "Settings": settings_file() or "no file, so the defaults",
        "Catalogue": settings.datahub.url or f"the embedded one at {settings.embedded_path}",
        "Writes": "on" if settings.write else "off, so runs only plan and alert. Set `write: true` to write",
        "Daily run": f"{settings.schedule} ({settings.timezone})",
        "Changes": f"looked for every {watch.poll_interval.total_seconds():,.0f} s" if watch.enabled else "not watched",
        "Slack": "on" if settings.slack.is_on else "off",
    }
    for label, text in lines.items():
        say(f"{label + ':':<11}{text}")
    if settings.slack.bot_token and not settings.slack.is_on:
        note(NO_CHANNEL)


def become(settings: Settings, module: str, *arguments: str) -> NoReturn:
    """Replaces this process, so that a signal to it reaches Dagster, which stops its own children."""
    open_instance(settings).dispose()
    # The dagster.yaml in someone's own DAGSTER_HOME may leave telemetry on.
    os.environ.update(DAGSTER_HOME=str(instance_folder(settings)), DAGSTER_DISABLE_TELEMETRY="1")
    # A shell starts a background job with SIGINT ignored, and Dagster treats SIGTERM as it finds SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(sys.executable, [sys.executable, "-m", module, *arguments, "-w", str(shipped_file("workspace.yaml"))])
