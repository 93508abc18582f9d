"""Folders as lakes lay them out."""

import pytest

from custodian_dagster.detectors.drift.measure.counting import count_shard
from custodian_dagster.detectors.drift.measure.sources import FileSource
from tests.support.features import feature_frame, reasons, shard_for, since, verdicts

FRAME = feature_frame(days=15, rows=200)[["at", "amount", "channel"]]
BAD = FRAME[since(FRAME)].assign(amount=-500.0)
TRIPLED = FRAME.assign(amount=FRAME["amount"] * (1 + 2 * since(FRAME)))


def save(frame, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    (frame.to_csv if file.suffix == ".csv" else frame.to_parquet)(file, index=False)


def save_by_day(frame, folder, layout):
    for day, rows in frame.groupby(frame["at"].dt.date):
        save(rows.drop(columns="at"), folder / day.strftime(layout))


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "**"])
def test_work_files_below_the_path_are_not_data_whatever_is_above_it(tmp_path, pattern):
    lake = tmp_path / ".cache" / "_lake"
    save(FRAME, lake / "2026" / "part-0.parquet")
    for name in ("_temporary/0/a.parquet", ".staging/a.parquet", "2026/_tmp/a.parquet", "2026/.a.parquet"):
        save(BAD, lake / name)
    for name in ("2026/a.parquet.tmp", "2026/a.parquet._COPYING_", "2026/a.parquet.inprogress"):
        save(BAD, lake / name)
    for name in ("part-0-tid-7-a.parquet", "part-0-tid-5-a.parquet"):
        save(BAD, lake / "2026" / name)
    (lake / "2026" / "_started_7").touch()
    (lake / "2026" / "_committed_6").write_text('{"added": [], "removed": ["part-0-tid-5-a.parquet"]}')
    (lake / "latest").symlink_to(lake / "2026")
    found = verdicts(shard_for(FileSource(lake / pattern)))
    assert {(each.state, each.current_rows) for each in found.values()} == {("STABLE", 200)}


@pytest.mark.parametrize(
    ("log", "what"),
    [
        ("_delta_log/00000000000000000010.checkpoint.parquet", "Delta"),
        ("metadata/v2.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark stream"),
        ("data/part=1/ducklake-0197.parquet", "DuckLake"),
    ],
)
def test_a_table_whose_log_tells_the_live_files_is_not_guessed_at(tmp_path, log, what):
    save(FRAME, tmp_path / "t" / "data" / "part=1" / "good.parquet")
    save(BAD, tmp_path / "t" / "data" / "part=1" / "removed.parquet")
    save(BAD, tmp_path / "t" / log)
    for path in ("", "t", "t/**/*.parquet", "t/data", "t/data/part=1", "t/data/part=*/*.parquet"):
        problem = count_shard(shard_for(FileSource(tmp_path / path))).problem
        assert (problem.reason, what in problem.detail) == ("table_format", True), path


@pytest.mark.parametrize(
    ("layout", "time_column", "pattern"),
    [
        ("dt=%Y-%m-%d/part-0.parquet", "dt", ""),
        ("dt=%Y-%m-%d/part-0.csv", "DT", "dt=*/*.csv"),
        ("dt=%Y%m%d/000000_0", "dt", ""),
        ("_day=%Y-%m-%d/part-0.parquet.gzip", "_day", "_day=*"),
        ("ts=%Y-%m-%d 10%%3A00%%3A00/part-0.parquet", "ts", ""),
        ("year=%Y/month=%m/day=%d/part-0.parquet", "day", ""),
    ],
)
def test_a_time_that_stands_only_in_the_folders_names_dates_the_rows(tmp_path, layout, time_column, pattern):
    lake = tmp_path / "run=7" / "scores [new]"
    save_by_day(TRIPLED, lake, layout)
    found = verdicts(shard_for(FileSource(lake / pattern), time_column=time_column, exclude=["year", "month"]))
    assert {name: each.state for name, each in found.items()} == {"amount": "DRIFTED", "channel": "STABLE"}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_feature_in_the_folders_names_is_watched(tmp_path, suffix):
    frame = FRAME.assign(channel=FRAME["channel"].mask(since(FRAME), "__HIVE_DEFAULT_PARTITION__"))
    for channel, rows in frame.groupby("channel"):
        save(rows.drop(columns="channel"), tmp_path / f"channel={channel}" / f"part-0.{suffix}")
    assert reasons(shard_for(FileSource(tmp_path))) == {"channel": "missing"}


def test_a_number_that_one_file_holds_as_text_stays_a_number(tmp_path):
    save(FRAME[~since(FRAME)], tmp_path / "earlier.parquet")
    save(TRIPLED[since(FRAME)].astype({"amount": str}), tmp_path / "today.parquet")
    assert verdicts(shard_for(FileSource(tmp_path)))["amount"].state == "DRIFTED"


def test_data_in_another_format_is_not_passed_over(tmp_path):
    save(FRAME, tmp_path / "part-0.parquet")
    (tmp_path / "schema.json").write_text("{}")
    assert reasons(shard_for(FileSource(tmp_path))) == {}
    (tmp_path / "part-1.orc").write_text("ORC")
    assert "part-1.orc is neither Parquet nor CSV" in count_shard(shard_for(FileSource(tmp_path))).problem.detail


@pytest.mark.parametrize("name", ["0001_part_00", "000001_0.gz", "2026-03-09.txt", "2026-03-09.json", "a.csv.1"])
def test_a_numbered_file_that_is_not_read_leaves_no_verdict(tmp_path, name):
    save(FRAME, tmp_path / "a.csv")
    for note in ("README.txt", "manifest-7.json", "2026-03-09.md5"):
        (tmp_path / note).write_text("not rows")
    (tmp_path / name).touch()
    assert reasons(shard_for(FileSource(tmp_path))) == {}
    (tmp_path / name).write_text(BAD.to_csv())
    assert f"{name} is neither" in count_shard(shard_for(FileSource(tmp_path))).problem.detail


def test_backups_and_unfinished_downloads_are_not_data(tmp_path):
    save(FRAME, tmp_path / "a.parquet")
    for ending in (".bak", "~", ".part", ".3fA9c1B2", ".OLD", ".temp", ".orig", ".0a1b-tmp", ".inprogress.5f-22"):
        save(BAD, tmp_path / f"b.parquet{ending}")
    save(BAD, tmp_path / "_tmp.dt=2026-03-09" / "b.parquet")
    assert reasons(shard_for(FileSource(tmp_path))) == {}


def test_a_glob_takes_in_a_folder_that_is_named_like_its_files_and_no_other(tmp_path):
    save(FRAME, tmp_path / "a.parquet")
    save(BAD, tmp_path / "rejected" / "part-0.parquet")
    assert reasons(shard_for(FileSource(tmp_path / "*"))) == {}
    (tmp_path / "rejected").rename(tmp_path / "b.parquet")
    assert reasons(shard_for(FileSource(tmp_path / "*.parquet"))) == {"amount": "sign"}


@pytest.mark.parametrize("log", ["_delta_log", ".hoodie"])
def test_a_plainly_named_partition_is_known_by_the_log_above_it(tmp_path, log):
    save(FRAME, tmp_path / "2026" / "03" / "a.parquet")
    (tmp_path / log).mkdir()
    assert count_shard(shard_for(FileSource(tmp_path / "2026" / "03"))).problem.reason == "table_format"


def test_text_that_one_file_holds_as_numbers_stays_text(tmp_path):
    save(FRAME[~since(FRAME)], tmp_path / "earlier.parquet")
    save(FRAME[since(FRAME)].assign(channel=lambda rows: rows.index % 3), tmp_path / "today.parquet")
    assert reasons(shard_for(FileSource(tmp_path))) == {"channel": "new_values"}
