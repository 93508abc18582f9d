"""Whether Custodian can do its work here, and how much of the estate it can say something about."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pydantic import SecretStr

from custodian_dagster.catalog.census import Progress
from custodian_dagster.catalog.opening import describe_catalog, open_catalog
from custodian_dagster.catalog.privileges import probe_privileges
from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.dbt.outdated import outdated_notice
from custodian_dagster.dbt.references import dbt_references
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.freshness.measure.declarations import read_declarations
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import sentences
from custodian_dagster.settings import Settings
from custodian_dagster.storage.lock import named_lock
from custodian_dagster.storage.state import StateStore
from custodian_dagster.warehouse.opening import check_warehouse

_CONNECT_SECONDS = 10


class Diagnosis(NamedTuple):
    subject: str
    status: Literal["ok", "off", "warning", "failed"]
    detail: str


def diagnose(settings: Settings, progress: Progress) -> Iterator[Diagnosis]:
    """One failure never hides the next."""
    yield _storage(settings)
    if settings.deployment.lock_url:
        yield _locks(settings)
    if settings.deployment.executor == "celery" and settings.deployment.broker_url:
        yield _queue(settings.deployment.broker_url)
    try:
        with closing(open_catalog(settings)) as catalog:
            yield from _catalog(settings, catalog, progress)
    except CustodianError as error:
        yield Diagnosis("Catalogue", "failed", str(error))
    for warehouse in settings.warehouses:
        progress(f"Connecting to {warehouse.label}", 0, None)
        try:
            yield Diagnosis(f"Warehouse {warehouse.label}", "ok", check_warehouse(warehouse))
        except CustodianError as error:
            yield Diagnosis(f"Warehouse {warehouse.label}", "failed", str(error))
    if not settings.warehouses:
        yield Diagnosis("Warehouses", "off", "None is configured, so nothing is measured in the data.")
    yield _dbt(settings)
    for subject, configured, without in (
        ("Slack", settings.slack.is_on, "Set SLACK_WEBHOOK_URL, or SLACK_BOT_TOKEN and a channel, for alerts."),
        ("Mail", settings.mail.host, "Set `mail` for `custodian notify --send`."),
        ("Language model", settings.llm.model, "Templates write all prose. No verdict needs a model."),
    ):
        yield (
            Diagnosis(subject, "ok", "Configured; not contacted.") if configured else Diagnosis(subject, "off", without)
        )


def _storage(settings: Settings) -> Diagnosis:
    try:
        state = StateStore(settings.storage_url)
        state.write("health", True)
        state.delete("health")
    except CustodianError as error:
        return Diagnosis("Storage", "failed", str(error))
    return Diagnosis("Storage", "ok", f"{settings.storage_url} can be written.")


def _locks(settings: Settings) -> Diagnosis:
    try:
        with named_lock(settings, "health", _CONNECT_SECONDS):
            pass
    except CustodianError as error:
        return Diagnosis("Locks", "failed", str(error))
    return Diagnosis("Locks", "ok", "A lock was taken and freed in PostgreSQL.")


def _queue(url: SecretStr) -> Diagnosis:
    try:
        import redis
    except ImportError:
        return Diagnosis("Queue", "failed", "Celery is not installed. Install custodian-dagster[celery].")
    # Celery spells this option as `CERT_REQUIRED`, which the Redis client refuses.
    address = re.sub(r"(?<=ssl_cert_reqs=)CERT_(\w+)", lambda found: found[1].lower(), url.get_secret_value())
    try:
        with redis.Redis.from_url(address, socket_timeout=_CONNECT_SECONDS) as client:
            client.ping()
    except (redis.RedisError, TypeError, ValueError) as error:
        # Never the client's own message: it quotes a misread URL, password included.
        cause = "refused the password" if isinstance(error, redis.AuthenticationError) else "cannot be reached"
        return Diagnosis("Queue", "failed", f"Redis {cause}. Check deployment.broker_url.")
    return Diagnosis("Queue", "ok", "Redis answers.")


def _catalog(settings: Settings, catalog: Catalog, progress: Progress) -> Iterator[Diagnosis]:
    info, now = catalog.info(), datetime.now(UTC)
    yield Diagnosis("Catalogue", "ok", f"Using {describe_catalog(info)}.")
    if not info.supports_documents:
        detail = (
            "They need DataHub 1.4. Until then no post-mortem is saved, and decisions are kept in local state only."
        )
        yield Diagnosis("Documents", "warning", detail)
    run = Run(settings, catalog, StateStore(settings.storage_url), now, now, progress=progress)
    estate = run.census()
    if info.kind == "datahub":
        for probe in probe_privileges(catalog, next((each.urn for each in estate.datasets), None)):
            if probe.problem is None:
                yield Diagnosis(probe.ability, "ok", probe.privilege)
                continue
            blocks = probe.needed_for == "reading" or (probe.needed_for == "writing" and settings.write)
            effect = {
                "reading": "No census is complete without it.",
                "writing": "Only dry runs work without it.",
                "watching": "The sensor compares fingerprints instead.",
            }[probe.needed_for]
            yield Diagnosis(
                probe.ability, "failed" if blocks else "warning", f"Needs {probe.privilege}. {effect} {probe.problem}"
            )
    if gaps := estate.coverage.gaps:
        yield Diagnosis("Census", "failed", sentences(gaps, 3))
    else:
        yield Diagnosis("Census", "ok", f"{len(estate.datasets):,} datasets among {len(estate.rows):,} entities.")
    if estate.datasets:
        if run.is_scoped:
            yield _scope(run, estate)
        yield from _reach(settings, estate)


def _scope(run: Run, estate: Estate) -> Diagnosis:
    try:
        count = len(run.in_scope(estate))
    except CustodianError as error:
        return Diagnosis("Scope", "failed", str(error))
    return Diagnosis("Scope", "ok", f"{count:,} of {len(estate.datasets):,} datasets ({run.scope_text}).")


def _reach(settings: Settings, estate: Estate) -> Iterator[Diagnosis]:
    lineage, tables = estate.lineage, estate.primaries
    declared, _ = read_declarations(estate, settings)
    shares = {
        "Lineage": (
            sum(bool(lineage.consumers(urn) or lineage.producers(urn)) for urn in tables),
            "Without it, neither consumers nor causes can be seen. Turn it on in ingestion.",
        ),
        "Usage": (
            sum(any(member.latest_usage for member in estate.table(urn)) for urn in tables),
            "Without it, people's queries cannot be seen. Turn it on in ingestion.",
        ),
        "Freshness promises": (
            sum(found.promise is not None for found in declared.tables.values()),
            "`custodian init` proposes some.",
        ),
    }
    for subject, (count, advice) in shares.items():
        share = f"{count:,} of {len(tables):,} tables ({count / len(tables):.0%})."
        yield Diagnosis(subject, "ok", share) if count else Diagnosis(subject, "warning", f"{share} {advice}")


def _dbt(settings: Settings) -> Diagnosis:
    project, manifest = settings.dbt.project_dir, settings.dbt.manifest_path
    if manifest is None:
        return Diagnosis("dbt", "off", "No project or manifest is configured.")
    if project:
        found = (project / "dbt_project.yml").is_file()
        return (
            Diagnosis("dbt", "ok", str(project))
            if found
            else Diagnosis("dbt", "failed", f"{project} holds no dbt_project.yml.")
        )
    try:
        dbt_references(Estate((), datetime.now(UTC)), manifest)
    except CustodianError as error:
        return Diagnosis("dbt", "failed", str(error))
    notice = outdated_notice(settings)
    return Diagnosis("dbt", "warning", notice) if notice else Diagnosis("dbt", "ok", str(manifest))
