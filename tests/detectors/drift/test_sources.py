import gzip
from datetime import UTC, datetime

import pytest

from custodian_dagster.detectors.drift.measure.counting import count_shard
from custodian_dagster.detectors.drift.measure.sources import AdapterSource, FileSource
from tests.support.features import feature_frame, reasons, shard_for, since, verdicts

FRAME = feature_frame(days=15, rows=40).assign(amount=lambda f: (f["amount"] * 1000 * (1 - 2 * since(f))).round(2))
PLAIN = FRAME.to_csv(index=False)
CALLS = []


def evidence(source, **settings):
    found = verdicts(shard_for(source, **settings))
    return {name: (each.kind, each.reason, each.psi, each.ks_statistic) for name, each in found.items()}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    file = tmp_path_factory.mktemp("parquet") / "features.parquet"
    FRAME.to_parquet(file)
    assert reasons(shard_for(FileSource(file))) == {"amount": "sign"}
    return evidence(FileSource(file))


def with_amounts(spell, **options):
    return FRAME.assign(amount=FRAME["amount"].map(spell)).to_csv(index=False, **options)


def european(number):
    return f"{number:,.2f} €".translate(str.maketrans(",.", ".,"))


SAVED = {
    "plain": PLAIN.encode(),
    "excel": b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").replace("True", "TRUE").encode(),
    "utf-16-tabs": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "utf-16-with-no-mark": PLAIN.encode("utf-16-be"),
    "utf-32": PLAIN.encode("utf-32"),
    "european": ("sep=;\n" + with_amounts(european, sep=";")).encode(),
    "full-width": with_amounts(lambda x: "".join(chr(ord(each) + 0xFEE0) for each in str(x))).encode(),
    "accounting": with_amounts(lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}").encode(),
    "title-and-blank-rows": ("Features, March\n\n" + PLAIN.replace("\n", ",\n,,,,\n", 3)).encode(),
    "index-and-spaces": FRAME.to_csv().replace(",", " , ").encode(),
    "title-that-names-the-time-column": ("At,9 March\n" + PLAIN).encode(),
    "two-exports-joined": (
        FRAME[~since(FRAME)].to_csv(index=False, sep="\t")
        + FRAME[since(FRAME)].to_csv(index=False, sep="\t", decimal=",")
    ).encode(),
    "repeated-header": (PLAIN + PLAIN.partition("\n")[0]).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_file_reads_as_its_parquet_twin(tmp_path, expected, form):
    file = tmp_path / "features [final].csv"
    file.write_bytes(SAVED[form])
    assert evidence(FileSource(file)) == expected


def test_folders_and_globs(tmp_path, expected):
    for day, rows in FRAME.groupby(FRAME["at"].dt.date):
        (folder := tmp_path / "parquet" / f"part={day.day % 2}").mkdir(parents=True, exist_ok=True)
        rows.to_parquet(folder / f"{day}.parquet", index=False)
        (tmp_path / f"{day}.csv.gz").write_bytes(gzip.compress(rows.iloc[:, ::-1].to_csv(index=False).encode()))
    (tmp_path / "parquet" / "_SUCCESS").touch()

    assert evidence(FileSource(tmp_path / "parquet"), exclude="part") == expected
    assert evidence(FileSource(tmp_path / "*.csv.gz")) == expected


@pytest.mark.parametrize("spell", [str, "{:,.0f}".format], ids=["decimals", "only-thousands"])
def test_each_file_has_its_own_decimal_mark(tmp_path, spell):
    frame = FRAME.assign(amount=FRAME["amount"].map(spell), rate=FRAME["visits"] + 0.5)
    frame[~since(frame)].to_csv(tmp_path / "earlier.csv", index=False)
    german = frame[since(frame)].to_csv(index=False, sep=";").translate(str.maketrans(",.", ".,"))
    (tmp_path / "today.csv").write_text(german)
    frame.assign(amount=frame["amount"].str.replace(",", "").astype(float)).to_parquet(tmp_path / "f.parquet")
    assert evidence(FileSource(tmp_path / "*.csv")) == evidence(FileSource(tmp_path / "f.parquet"))


def test_a_decimal_setting_that_the_file_contradicts_is_refused(tmp_path):
    (tmp_path / "f.csv").write_text("at;x\n2026-03-09;1,234\n2026-03-09;1,5\n")
    problem = count_shard(shard_for(FileSource(tmp_path / "f.csv"), csv={"decimal": "."})).problem
    assert problem.detail.startswith("f.csv has another decimal mark than '.' in column 'x'")


def test_one_file_without_the_time_column_is_named(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    FRAME.rename(columns={"at": "time"}).to_csv(tmp_path / "b.csv")
    assert count_shard(shard_for(FileSource(tmp_path))).problem.detail.startswith("b.csv has no column 'at'")


def test_a_value_spelled_like_the_time_column_does_not_make_its_row_the_header(tmp_path):
    (tmp_path / "f.csv").write_text(",at,word\n0,2026-03-09,on\n1,2026-03-09,at\n2,2026-03-09,in\n")
    counts = count_shard(shard_for(FileSource(tmp_path / "f.csv"))).counts
    assert {each.column: each.current.present[0] for each in counts} == {"word": 3}


def test_a_quoted_value_may_span_lines(tmp_path):
    (tmp_path / "f.csv").write_text('at,file,c0\n2026-03-09, "a,\n""b"",c" ,1\n2026-03-09,"5" nail,2\n')
    counts = count_shard(shard_for(FileSource(tmp_path / "f.csv"))).counts
    assert {each.column: each.current.present[0] for each in counts} == {"file": 2, "c0": 2}


def test_words_among_numbers_are_missing_and_padded_codes_are_categories(tmp_path):
    file = tmp_path / "f.csv"
    FRAME.assign(
        amount=FRAME["amount"].astype(str).mask(since(FRAME), "error"), visits="0" + FRAME["visits"].astype(str)
    ).to_csv(file)
    found = evidence(FileSource(file))
    assert (found["amount"][:2], found["visits"][:2]) == (("number", "missing"), ("category", ""))


@pytest.mark.parametrize(
    ("content", "words", "cure"),
    [
        ("at;x\n2026-03-09;1.234\n", "csv.decimal", {"decimal": ","}),
        ("at,x\n2026-03-09,1.234\n2026-03-08,850\n", "csv.decimal", {"decimal": ","}),
        ("at,x\n46090,1\n46091,1\n", "2 of the 2 values of 'at' cannot be read as times. Give the rule a `unit`", None),
        ("at,x\n2026-03-09,café\n".encode("cp1252"), "csv.encoding", {"encoding": "cp1252"}),
        ("at,x\n2026-03-09,1\n2026-03-09,1,5\n", "3 fields on line 3", None),
        ('at,x\n2026-03-09,a\n2026-03-09,"b\n2026-03-09,c\n', "opens a quote on line 3", None),
        ('at,x\n2026-03-09,"a\n2026-03-09,b\n2026-03-09,"c\n', "opens a quote on line 2", None),
        ("at,x,X\n2026-03-09,1,2\n", "two columns named 'x'", None),
        pytest.param("at" + ",x" * 19_999, "has 20,000 columns, and the limit is 5,000", None, id="too-wide"),
        ("", "is empty", None),
        (b"PK\x03\x04", "Save it as CSV", None),
        (b"PAR1 cut short", "Parquet data cannot be read", None),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, words, cure):
    file = tmp_path / "f.csv"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    assert words in count_shard(shard_for(FileSource(file))).problem.detail
    if cure:
        assert count_shard(shard_for(FileSource(file), csv=cure)).counts[0].current.present[0] == 1


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_three_fixed_decimals_are_decimals(tmp_path, delimiter):
    frame = feature_frame(days=15, rows=40)[["at", "amount"]].round({"amount": 3})
    frame.to_csv(tmp_path / "f.csv", sep=delimiter, float_format="%.3f", index=False)
    frame.to_parquet(tmp_path / "f.parquet")
    saved, exact = (count_shard(shard_for(FileSource(tmp_path / name))) for name in ("f.csv", "f.parquet"))
    assert saved.counts[0].edges == exact.counts[0].edges


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    FRAME.assign(channel=since(FRAME).map({False: "caf\u00e9", True: "cafe\u0301"})).to_csv(tmp_path / "f.csv")
    assert evidence(FileSource(tmp_path / "f.csv"))["channel"] == ("category", "", 0, None)


def test_an_empty_column_has_no_type_to_differ_in(tmp_path):
    nothing = float("nan")
    FRAME.assign(never=nothing, lost=FRAME["channel"], recast="x").to_csv(tmp_path / "training.csv")
    FRAME.assign(never=nothing, lost=nothing, recast=1.5).to_parquet(tmp_path / "live.parquet")
    live, training = FileSource(tmp_path / "live.parquet"), FileSource(tmp_path / "training.csv")
    settings = {"reference_source": training, "reference": {"path": training.path}}

    assert reasons(shard_for(live, columns=["never", "lost"], **settings)) == {
        "never": "all_missing",
        "lost": "missing",
    }
    assert count_shard(shard_for(live, columns="recast", **settings)).column_problems["recast"].reason == "type_differs"


def test_an_unknown_encoding_and_a_damaged_archive_are_named(tmp_path):
    (file := tmp_path / "f.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    assert "'ansy' is no known" in count_shard(shard_for(FileSource(file), csv={"encoding": "ansy"})).problem.detail
    file.write_bytes(file.read_bytes()[:10] + b"\xff" * 50)
    assert count_shard(shard_for(FileSource(file))).problem.detail.startswith("f.csv.gz cannot be read")


def test_no_file(tmp_path):
    assert count_shard(shard_for(FileSource(tmp_path / "no" / "*.csv"))).problem.reason == "not_found"


def windowed(start, end, store):
    CALLS.append((start, end, store))
    print("chatter")
    return FRAME.set_index("at")


def failing(token):
    raise ConnectionError(f"refused {token}")


def listing():
    return [1, 2]


def test_an_adapter_gets_the_window_and_its_arguments(tmp_path, expected, capsys):
    assert evidence(AdapterSource(f"{__name__}:windowed", tmp_path, {"store": "eu"})) == expected
    assert CALLS[-1] == (datetime(2026, 2, 9, tzinfo=UTC), datetime(2026, 3, 10, tzinfo=UTC), "eu")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (f"{__name__}:failing", {"token": "s3cret"}, "raised ConnectionError: refused ***"),
        (f"{__name__}:listing", {}, "returned list, not a DataFrame"),
        ("no_such_module:load", {}, "No module named 'no_such_module'"),
    ],
)
def test_an_adapter_that_fails_is_a_reason(tmp_path, function, arguments, words):
    assert words in count_shard(shard_for(AdapterSource(function, tmp_path, arguments))).problem.detail
