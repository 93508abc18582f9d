"""The settings file and `.env`, as people save them."""

from datetime import timedelta

import pytest

from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.settings_base import parse_duration
from custodian_dagster.settings import load_settings

TEXT = 'write: true\nwarehouses:\n  - {platform: postgres, url: "postgresql://u:${PASSWORD}@db/größe"}\n'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    (tmp_path / "custodian.yaml").write_text(TEXT, encoding, newline=newline)
    (tmp_path / ".env").write_text("export PASSWORD='a: #b'\n", encoding, newline=newline)
    settings = load_settings()
    assert settings.write
    assert settings.warehouses[0].url.get_secret_value() == "postgresql://u:a: #b@db/größe"
    assert "a: #b" not in repr(settings)


def test_yaml_words_that_are_not_booleans(tmp_path):
    text = "Write: yes\nfreshness:\n  - {match: 007, column: on, due: '0 7 * * *', holidays: NO}\nsweep:\n"
    (tmp_path / "custodian.yaml").write_text(text)
    settings = load_settings()
    assert settings.write and settings.freshness[0].column == "on"
    assert "NO" in settings.freshness[0].holidays and "007" in settings.freshness[0].match


def test_paths_start_at_the_file_and_the_file_beats_the_environment(tmp_path, monkeypatch):
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "c.yml").write_text("storage: kept\ndatahub: {url: 'http://file:8080/'}\n")
    monkeypatch.setenv("CUSTODIAN_CONFIG", "team/c.yml")
    monkeypatch.setenv("DATAHUB_GMS_URL", "http://environment:8080")
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "abc")
    settings = load_settings()
    assert (settings.storage, settings.home) == (str(tmp_path / "team" / "kept"), tmp_path / ".custodian")
    assert (settings.datahub.url, settings.datahub.token.get_secret_value()) == ("http://file:8080", "abc")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("wirte: true", "unknown setting 'wirte'. Did you mean 'write'?"),
        ("freshness:\n  - {match: a, colum: b}", "freshness[0]: unknown setting 'colum'. Did you mean 'column'?"),
        ("timezone: Berlin", "timezone: unknown time zone 'Berlin'. Did you mean Europe/Berlin?"),
        ("datahub: {token: '${NOT_SET_ANYWHERE}'}", "datahub.token: the variable NOT_SET_ANYWHERE is not set"),
        ("write: true\nwrite: false", "line 2: not valid YAML: 'write' is given twice"),
        ("sweep:\n\tthreshold: 1", "Indent with spaces"),
        ("sweep: {stale_after: 90}", "sweep.stale_after: 90 is not a length of time"),
        ("sweep: {weights: {no_owner: 0.9}}", "add up to 1.65"),
        ("warehouses: {platform: x}", "warehouses: should be a list"),
        ("schedule: daily", "is not a cron schedule"),
        ("history_start: 01/02/2026", "history_start: this is not a date. Write it as year-month-day"),
        ("sweep:\n  threshold: 0,65", "sweep.threshold: this is not a number. Write it with a decimal point"),
        ("sweep:\n  ignore_users: \u201cprofiler\u201d", "line 2: not valid YAML: a value is in curly quotes"),
        ("```yaml\nwrite: true\n```", "Remove the lines of backticks"),
        ("- write", "should hold settings"),
        ("history_start: 2026-13-01", "not valid YAML"),
        ("a: &a [*a]", "YAML anchors"),
        ("warehouses:\n  - {platform: x, url: postgresql://u:hunter2@h/${X}}", "line 2"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(tmp_path, text, words):
    (tmp_path / "custodian.yaml").write_text(text)
    with pytest.raises(SettingsError) as error:
        load_settings()
    assert "custodian.yaml" in str(error.value) and words in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("text", ["24h", "24 hours", "24H", "Daily", "1d", "every day", "23h 60m", "0.5 d, 12 hrs"])
def test_a_day_in_its_spellings(text):
    assert parse_duration(text) == timedelta(days=1)


def test_no_break_spaces_from_a_web_page_are_spaces(tmp_path):
    (tmp_path / "custodian.yaml").write_text("sweep:\n\xa0\xa0threshold:\xa00.7\xa0\n", "utf-8")
    assert load_settings().sweep.threshold == 0.7


@pytest.mark.parametrize(
    "line",
    [
        "set DATAHUB_GMS_TOKEN=hunter2",
        '$env:DATAHUB_GMS_TOKEN = "hunter2"',
        "DATAHUB_GMS_TOKEN: hunter2",
        "datahub_gms_token=hunter2",
        'DATAHUB_GMS_TOKEN="hunter2',
        "DATAHUB_GMS_TOKEN=\u201chunter2\u201d",
    ],
)
def test_a_line_of_dotenv_that_fails_to_set_a_variable_of_ours_is_refused(tmp_path, line):
    (tmp_path / ".env").write_text(f"# DATAHUB_GMS_TOKEN: see the vault\n\n{line}\n", "utf-8")
    with pytest.raises(SettingsError, match=r"\.env, line 3: .*DATAHUB_GMS_TOKEN") as error:
        load_settings()
    assert "hunter2" not in str(error.value)


def test_other_tools_lines_in_dotenv_are_passed_over(tmp_path):
    (tmp_path / ".env").write_text("source other.env\nexport DATAHUB_GMS_URL = http://gms:8080 # ours\n")
    assert load_settings().datahub.url == "http://gms:8080"


def test_a_line_that_powershell_appended_is_named(tmp_path):
    (tmp_path / ".env").write_bytes(b"A=1\r\n" + "B=2\r\n".encode("utf-16-le"))
    with pytest.raises(SettingsError, match="line 2: this part is UTF-16"):
        load_settings()
