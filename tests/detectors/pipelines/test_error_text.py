import pytest

from custodian_dagster.model.error_text import quotable


@pytest.mark.parametrize(
    ("error", "quoted"),
    [
        ("cannot reach postgresql://etl:p@ss/w0rd@db/shop now", "cannot reach postgresql://etl:***@db/shop now"),
        ("host=db password=hunter2 user=etl", "host=db password=*** user=etl"),
        ('{"api_key": "k 1", "n": 1}', '{"api_key": ***, "n": 1}'),
        ("credentials 'aws_secret_access_key=abc/def'", "credentials 'aws_secret_access_key=***'"),
        ("Authorization: Bearer abc.def-12345", "Authorization: Bearer ***"),
        ("CREATE USER etl PASSWORD 'hunter2'", "CREATE USER etl PASSWORD ***"),
        ("GET /blob?sv=1&sig=abc%3D failed", "GET /blob?sv=1&sig=*** failed"),
        (f"key {'AKIA' + 'X' * 16} is unknown", "key *** is unknown"),
        ("bad\nDETAIL:  Failing row contains (1, ann@example.com).", "bad DETAIL: Failing row contains …"),
        ("Key (email)=(ann@example.com) already exists.", "Key (email)=… already exists."),
        ('invalid input syntax for type integer: "ann"', "invalid input syntax for type integer: …"),
        ("Could not convert string 'ann' to INT32", "Could not convert string … to INT32"),
        ("Numeric value 'ann' is not recognized", "Numeric value … is not recognized"),
        ("\x1b[31mERROR\x1b[0m near\n   ^", "ERROR near"),
    ],
)
def test_secrets_and_rows_are_removed(error, quoted):
    assert quotable(error) == quoted


@pytest.mark.parametrize(
    "error",
    [
        'password authentication failed for user "etl"',
        'column "api_token" does not exist',
        "Parser Error: unexpected token: 'form'",
        'relation "shop.orders" does not exist',
    ],
)
def test_an_ordinary_error_is_quoted_whole(error):
    assert quotable(error) == error


def test_a_secret_of_the_environment_is_removed(monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_PG", "tr0ub4dor")
    monkeypatch.setenv("PWD", "/srv/project")
    assert quotable("tr0ub4dor in /srv/project/a.sql") == "*** in /srv/project/a.sql"


def test_a_secret_is_removed_before_the_error_is_cut_short():
    assert "tr0ub" not in quotable("x" * 594 + "tr0ub4dor and more", ["tr0ub4dor"])
