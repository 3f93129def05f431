"""Crawl files for the tests."""

import json


def wet_record(name, text, language=None):
    headers = {
        "WARC-Type": "conversion",
        "WARC-Target-URI": f"http://example.test/{name}",
        "WARC-Date": "2026-01-01T00:00:00Z",
        "WARC-Record-ID": f"<urn:{name}>",
        "Content-Type": "text/plain",
        "Content-Length": len(text.encode()),
    } | ({"WARC-Identified-Content-Language": language} if language else {})
    head = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
    return f"WARC/1.0\r\n{head}\r\n{text}\r\n\r\n".encode()


def json_lines(ids):
    """One sentence for each id."""
    return "".join(
        json.dumps({"id": id, "text": "We studied KLM1 in the gut."}) + "\n" for id in ids
    )
