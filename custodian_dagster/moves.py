"""Keeps the import paths of earlier releases working. Our own code uses only today's."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_PACKAGE = "custodian_dagster."

# A module that moved, or one `module:name` that went elsewhere. Names with no successor are in `_retired`.
MOVES = {
    "alerts.news": "alerts.transitions",
    "catalog.dbt_freshness": "dbt.freshness",
    "catalog.dbt_references": "dbt.references",
    "catalog.dbt_target": "dbt.target",
    "catalog.loading": "catalog_files",
    "cli.layout": "render.layout",
    "cli.views.drift:SECTION": "_retired.views:DRIFT.key",
    "cli.views.drift:as_json": "_retired.views:DRIFT.as_json",
    "cli.views.drift:extra_json": "_retired.views:DRIFT.extra_json",
    "cli.views.drift:show": "_retired.views:DRIFT.show",
    "cli.views.freshness:SECTION": "_retired.views:FRESHNESS.key",
    "cli.views.freshness:as_json": "_retired.views:FRESHNESS.as_json",
    "cli.views.freshness:show": "_retired.views:FRESHNESS.show",
    "cli.views.metrics:SECTION": "_retired.views:METRICS.key",
    "cli.views.metrics:as_json": "_retired.views:METRICS.as_json",
    "cli.views.metrics:extra_json": "_retired.views:METRICS.extra_json",
    "cli.views.metrics:show": "_retired.views:METRICS.show",
    "cli.views.schema:SECTION": "_retired.views:SCHEMA.key",
    "cli.views.schema:as_json": "_retired.views:SCHEMA.as_json",
    "cli.views.schema:extra_json": "_retired.views:SCHEMA.extra_json",
    "cli.views.schema:show": "_retired.views:SCHEMA.show",
    "cli.views.sweep:SECTION": "_retired.views:SWEEP.key",
    "cli.views.sweep:as_json": "_retired.views:SWEEP.as_json",
    "cli.views.sweep:extra_json": "_retired.views:SWEEP.extra_json",
    "cli.views.sweep:show": "_retired.views:SWEEP.show",
    "cli.views.sweep:show_notices": "_retired.views:show_notices",
    "catalog.wire:collector_paused": "_retired.plumbing:collector_paused",
    "dbt_artifacts": "dbt.artifacts",
    "defs.detector": "detection.detector",
    "defs.detector:all_detectors": "detectors.registry:all_detectors",
    "defs.detectors.drift:DETECTOR": "detectors.drift.detector:DETECTOR",
    "defs.detectors.freshness:DETECTOR": "detectors.freshness.detector:DETECTOR",
    "defs.detectors.metrics:DETECTOR": "detectors.metrics.detector:DETECTOR",
    "defs.detectors.schema:DETECTOR": "detectors.schema.detector:DETECTOR",
    "defs.detectors.sweep:DETECTOR": "detectors.sweep.detector:DETECTOR",
    "detectors.acceptance": "acceptance",
    "defs.summaries:Rows": "render.markdown:Rows",
    "defs.parcel_io:PARCEL_IO": "defs.shard_io:SHARD_IO",
    "defs.parcel_io:ParcelIOManager": "defs.shard_io:ShardIOManager",
    "defs.parcel_io:parcel_io_manager": "defs.shard_io:shard_io_manager",
    "defs.quick_events:quick_sqlite_events": "_retired.plumbing:quick_sqlite_events",
    "detectors.acceptance:Acceptance": "model.acceptance:Acceptance",
    "detectors.collect": "detection.collect",
    "detectors.collect:collect_findings": "_retired.detection:collect_findings",
    "detectors.decisions": "detectors.sweep.measure.decisions",
    "detectors.drift:DriftPlan": "detectors.drift.detector:DriftPlan",
    "detectors.drift:RECORD": "detectors.drift.measure.monitors:RECORD",
    "detectors.drift:baseline_record": "detectors.drift.measure.monitors:baseline_record",
    "detectors.drift:read_baselines": "detectors.drift.measure.monitors:read_baselines",
    "detectors.drift:read_monitors": "detectors.drift.measure.monitors:read_monitors",
    "detectors.drift:run_drift": "detectors.drift.detector:DETECTOR.run",
    "detectors.drift_causes": "detectors.drift.measure.causes",
    "detectors.drift_plan": "detectors.drift.measure.planning",
    "detectors.drift_review": "detectors.drift.review",
    "detectors.freshness:FreshnessPlan": "detectors.freshness.detector:FreshnessPlan",
    "detectors.freshness:FreshnessResult": "detectors.freshness.model.verdicts:FreshnessResult",
    "detectors.freshness:Outcomes": "detectors.freshness.detector:Outcomes",
    "detectors.freshness:read_declarations": "detectors.freshness.measure.declarations:read_declarations",
    "detectors.freshness:run_freshness": "detectors.freshness.detector:DETECTOR.run",
    "detectors.freshness_catalogue_clocks": "detectors.freshness.measure.catalogue_clocks",
    "detectors.freshness_dbt": "detectors.freshness.measure.dbt_sources",
    "detectors.freshness_memory": "detectors.freshness.measure.memory",
    "detectors.freshness_proposals": "detectors.freshness.measure.proposals",
    "detectors.measured": "detection.measured",
    "detectors.measured:remember_newest_rows": "_retired.detection:remember_newest_rows",
    "detectors.metric_acceptance": "detectors.metrics.acceptance",
    "detectors.metric_audit": "detectors.metrics.audit",
    "detectors.metric_gap": "detectors.metrics.measure.gap",
    "detectors.metric_judgement": "detectors.metrics.findings",
    "detectors.metric_judgement:DETECTOR": "detectors.metrics.findings:NAME",
    "detectors.metric_keys": "detection.keys",
    "detectors.metrics:run_metrics": "detectors.metrics.detector:DETECTOR.run",
    "detectors.run": "detection.run",
    "detectors.schema:SchemaReview": "detectors.schema.review:SchemaReview",
    "detectors.schema:run_schema": "detectors.schema.detector:DETECTOR.run",
    "detectors.schema_baselines": "detectors.schema.measure.baselines",
    "detectors.shards": "detection.shards",
    "detectors.snoozes": "detection.snoozes",
    "detectors.sweep:DETECTOR": "detectors.sweep.detector:NAME",
    "detectors.sweep:DeadnessScores": "detectors.sweep.model.deadness:DeadnessScores",
    "detectors.sweep:judge_tables": "detectors.sweep.detector:judge_tables",
    "detectors.sweep:run_sweep": "detectors.sweep.detector:DETECTOR.run",
    "detectors.sweep_history": "detectors.sweep.measure.history",
    "detectors.sweep_ledger": "detectors.sweep.measure.ledger",
    "detectors.sweep_ledger:Ledger": "detectors.sweep.model.ledger:Ledger",
    "detectors.sweep_ledger:Staging": "detectors.sweep.model.ledger:Staging",
    "detectors.sweep_notices": "detectors.sweep.measure.notices",
    "detectors.sweep_notices:is_about_notice": "detectors.sweep.findings.notices:is_about_notice",
    "detectors.sweep_notices:notice_findings": "detectors.sweep.findings.notices:notice_findings",
    "detectors.sweep_summary": "detectors.sweep.findings.summary",
    "judges.consumers": "detectors.sweep.rules.consumers",
    "judges.deadness": "detectors.sweep.rules.deadness",
    "judges.drift": "detectors.drift.rules.judging",
    "judges.drift_baselines": "detectors.drift.rules.baselines",
    "judges.drift_checks": "detectors.drift.rules.checks",
    "judges.drift_evidence": "detectors.drift.rules.evidence",
    "judges.drift_findings": "detectors.drift.findings",
    "judges.drift_findings:DETECTOR": "detectors.drift.findings:NAME",
    "judges.drift_monitors": "detectors.drift.rules.monitors",
    "judges.drift_statistics": "detectors.drift.rules.statistics",
    "judges.drop_statement": "detectors.sweep.rules.drop_statement",
    "judges.features": "detection.features",
    "judges.freshness": "detectors.freshness.rules.staleness",
    "judges.freshness_attribution": "detectors.freshness.rules.attribution",
    "judges.freshness_declarations": "detectors.freshness.rules.declarations",
    "judges.freshness_declarations:NameIndex": "detection.names:NameIndex",
    "judges.freshness_findings": "detectors.freshness.findings",
    "judges.freshness_findings:DETECTOR": "detectors.freshness.findings:NAME",
    "judges.freshness_proposals": "detectors.freshness.rules.proposals",
    "judges.holds": "detectors.sweep.rules.holds",
    "judges.lessons": "detectors.sweep.rules.lessons",
    "judges.model_health": "detectors.drift.rules.model_health",
    "judges.notes.phrases": "investigation.rules.notes.phrases",
    "judges.notes.reading": "investigation.rules.notes.reading",
    "judges.notes.shorthand": "investigation.rules.notes.shorthand",
    "judges.notes.signs": "investigation.rules.notes.signs",
    "judges.notes.words": "investigation.rules.notes.words",
    "judges.notice": "detectors.sweep.rules.notice",
    "judges.root_cause": "investigation.rules.root_cause",
    "judges.schema": "detectors.schema.rules.comparison",
    "judges.schema_findings": "detectors.schema.findings",
    "judges.schema_findings:DETECTOR": "detectors.schema.findings:NAME",
    "judges.schema_roots": "detectors.schema.rules.roots",
    "judges.schema_types": "detectors.schema.rules.column_types",
    "metrics.discovery.members:is_renamed_rival": "metrics.discovery.rivalry:is_renamed_rival",
    "metrics.discovery.members:model_name_explains": "_retired.metrics:model_name_explains",
    "model.activity": "detectors.sweep.model.activity",
    "model.deadness": "detectors.sweep.model.deadness",
    "model.drift": "detectors.drift.model.verdicts",
    "model.drift_baselines": "detectors.drift.model.baselines",
    "model.drift_counts": "detectors.drift.model.counts",
    "model.freshness": "detectors.freshness.model.verdicts",
    "model.freshness:TimeSpec": "model.time_spec:TimeSpec",
    "model.labels:DETECTORS": "detectors.registry:DETECTORS",
    "model.labels:OWNED": "_retired.detection:OWNED",
    "model.labels:Property": "_retired.detection:Property",
    "model.labels:Tag": "_retired.detection:Tag",
    "model.promises": "detectors.freshness.model.promises",
    "model.promises:holiday_calendar": "model.days_off:holiday_calendar",
    "model.schemas": "detectors.schema.model",
    "reporting.charts": "render.charts",
    "reporting.charts:drift_chart": "_retired.views:drift_chart",
    "reporting.drift_headlines": "detectors.drift.view",
    "reporting.drift_headlines:schema_evidence": "detectors.schema.view:schema_evidence",
    "reporting.drift_headlines:schema_headline": "detectors.schema.view:schema_headline",
    "reporting.freshness": "detectors.freshness.view",
    "reporting.freshness:HEADER": "_retired.views:HEADER",
    "reporting.freshness:freshness_failures": "_retired.views:freshness_failures",
    "reporting.freshness:freshness_table": "_retired.views:freshness_table",
    "reporting.headlines:sweep_headline": "detectors.sweep.view:sweep_headline",
    "reporting.html.lineage_picture": "render.html.lineage_picture",
    "reporting.html.parts": "render.section",
    "reporting.html.parts:Cell": "render.tables:Cell",
    "reporting.html.parts:Item": "render.tables:Item",
    "reporting.html.parts:MOST_ROWS": "render.tables:MOST_ROWS",
    "reporting.html.parts:Table": "render.tables:Table",
    "reporting.html.parts:Tone": "render.tables:Tone",
    "reporting.html.parts:badge": "render.tables:badge",
    "reporting.html.parts:number": "render.tables:number",
    "reporting.html.parts:table": "render.tables:table",
    "reporting.html.sections.drift:Chart": "_retired.views:Chart",
    "reporting.html.sections.drift:section": "_retired.views:DRIFT.section",
    "reporting.html.sections.freshness:Root": "_retired.views:Root",
    "reporting.html.sections.freshness:section": "_retired.views:FRESHNESS.section",
    "reporting.html.sections.metrics:Metric": "_retired.views:Metric",
    "reporting.html.sections.metrics:section": "_retired.views:METRICS.section",
    "reporting.html.sections.models:section": "detectors.drift.view:models_section",
    "reporting.html.sections.schema:section": "_retired.views:SCHEMA.section",
    "reporting.html.sections.sweep:section": "_retired.views:SWEEP.section",
    "reporting.html.sheets": "render.sheets",
    "reporting.html.subject:DETECTOR_TITLES": "_retired.views:DETECTOR_TITLES",
    "reporting.links": "render.links",
    "reporting.metrics": "detectors.metrics.view",
    "retirement.desk": "retirement.review",
    "retirement.desk:Desk": "retirement.review:Review",
    "retirement.keeping": "retirement.rejection",
    "settings.base": "model.settings_base",
    "settings.base:Section": "model.settings_base:SettingsGroup",
    "settings.drift": "detectors.drift.settings",
    "settings.drift:SchemaOptions": "detectors.schema.settings:SchemaOptions",
    "settings.freshness": "detectors.freshness.settings",
    "settings.freshness:check_cron": "model.settings_base:check_cron",
    "settings.sweep": "detectors.sweep.settings",
    "storage.arrays:arrow_array": "storage.arrow_values:to_arrow",
    "storage.parcels:FORMAT": "storage.shard_files:FORMAT",
    "storage.parcels:load_parcel": "storage.shard_files:load_shard_file",
    "storage.parcels:save_parcel": "storage.shard_files:save_shard_file",
    "warehouse.connection:check_warehouse": "warehouse.opening:check_warehouse",
    "warehouse.connection:open_warehouse": "warehouse.opening:open_warehouse",
    "warehouse.drift.counting": "detectors.drift.measure.counting",
    "warehouse.drift.csv_files": "detectors.drift.measure.csv_files",
    "warehouse.drift.csv_values": "detectors.drift.measure.csv_values",
    "warehouse.drift.periods": "detectors.drift.measure.periods",
    "warehouse.drift.queries": "detectors.drift.measure.queries",
    "warehouse.drift.scratch": "detectors.drift.measure.scratch",
    "warehouse.drift.sources": "detectors.drift.measure.sources",
    "warehouse.drift.sql": "detectors.drift.measure.sql",
    "warehouse.drift.tallies": "detectors.drift.measure.tallies",
    "warehouse.freshness": "detectors.freshness.measure.newest_rows",
    "warehouse.freshness_history": "detectors.freshness.measure.arrivals",
    "warehouse.freshness_sql": "detectors.freshness.measure.sql",
    "warehouse.servers:BigQuery": "warehouse.engines.bigquery:BigQuery",
    "warehouse.servers:Postgres": "warehouse.engines.postgres:Postgres",
    "warehouse.servers:Snowflake": "warehouse.engines.snowflake:Snowflake",
    "warehouse.servers:connect_to_server": "warehouse.opening:connect_to_server",
    "writeback.placed": "writeback.attached_labels",
    "writeback.placed:read_placed": "writeback.attached_labels:read_attached",
    "writeback.placed:remember_placed": "writeback.attached_labels:remember_attached",
}

_MODULES = {old.partition(":")[0] for old in MOVES}
_PACKAGES = {old[:end] for old in _MODULES for end, letter in enumerate(old) if letter == "."}


def as_released(name: str) -> Any:
    """What an old `module:name` means today."""
    return pkgutil.resolve_name(_PACKAGE + MOVES[name])


def _offer_old_names(module: ModuleType) -> None:
    old = module.__name__.removeprefix(_PACKAGE)

    def find(name: str) -> Any:
        if f"{old}:{name}" in MOVES:
            return as_released(f"{old}:{name}")
        if name == "__all__" and not hasattr(module, "__file__"):
            taken = [key.partition(":")[2] for key in MOVES if key.startswith(f"{old}:")]
            kept = vars(importlib.import_module(_PACKAGE + MOVES[old])) if old in MOVES else ()
            return [each for each in (*taken, *kept) if not each.startswith("_")]
        if old in MOVES and not name.startswith("__"):
            return getattr(importlib.import_module(_PACKAGE + MOVES[old]), name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


class _StillThere(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _offer_old_names(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        old = name.removeprefix(_PACKAGE)
        if old == name or not (old in _MODULES or old in _PACKAGES):
            return None
        # A folder with nothing left in it but bytecode has no origin.
        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _StillThere(name, spec.origin) if old in _MODULES else spec.loader
            return spec
        return ModuleSpec(name, self, is_package=old in _PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _offer_old_names(module)


def keep_old_paths() -> None:
    sys.meta_path.insert(0, _Finder())
