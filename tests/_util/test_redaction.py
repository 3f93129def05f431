import pytest

from dat_spark._util.redaction import redacted


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://user:hunter2@db/mlflow",
        "s3://KEY:hun/ter2@bucket/path",
        "sc://host:443/;token=hunter2;use_ssl=true",
        "https://host/a?X-Amz-Signature=hunter2&b=1",
        'PlainLoginModule required username="u" password="hunter2 two";',
        "it failed with from-the-environment",
    ],
)
def test_credentials_are_hidden(text, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "from-the-environment")
    assert "***" in redacted(text)
    assert not any(part in redacted(text) for part in ("hun", "ter2", "two", "environment"))


def test_ordinary_text_is_kept():
    text = "tokens=12 from s3://bucket/me@home.txt"
    assert redacted(text) == text
