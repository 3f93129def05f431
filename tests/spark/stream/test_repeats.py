from dat_spark.spark.stream.ledger import KEPT, NEW, REPEATED, REPLACED, without_repeats

# For each file: its stored records, those that are replaced, its new content, and what is written
# of that. A record is `id:sentence.sentence`, or bare text. Capitals mark a repeat that is written.
FILES = {
    "corrected": ("1:a 2:b.c 3:d", "", "1:a 2:b.x 3:d", "b x"),
    "corrected with no ids": ("a b.c d", "", "x.c a d", "x c"),
    "a row more of the same": ("a a b", "", "b a a a", "a"),
    "a window that moves on": ("1:a 2:b 3:c 4:d", "", "4:d 5:e 6:f 7:g", "e f g"),
    "rotated": ("ok a b c", "", "d ok e f", "d ok e f"),
    "rotated with ids from 1": ("1:a 2:b", "", "1:c 2:d", "c d"),
    "a sentence of another record": ("a.thanks b", "", "a.thanks b c.thanks", "c thanks"),
    "grown": ("", "a b", "a b a c", "A B a c"),
    "grown after a correction": ("a b c", "x", "a b x y", "X y"),
    "grown after a rotation": ("ok a b c", "d", "d ok e f", "D ok e f"),
    "one text": ("a.b.c.d", "", "a.x.b.c.d", "x"),
}


def sentences(name, part, content):
    for line, record in enumerate(content.split(), 1):
        id, _, text = record.rpartition(":")
        for index, sentence in enumerate(text.split(".")):
            yield f"{name}/{part}", id or f"/in/{name}#{line}", index, sentence


def test_each_kind_of_change_adds_only_its_new_records(spark):
    def frame(*parts):
        rows = [
            row
            for name, contents in FILES.items()
            for part, content in zip((KEPT, REPLACED, NEW), contents[:3], strict=True)
            for row in sentences(name, part, content)
            if part in parts
        ]
        columns = "delivery_id string, document_id string, sentence_index long, text string"
        return spark.createDataFrame(rows, columns).coalesce(1)

    parts = [(name, f"{name}/{part}", part) for name in FILES for part in (KEPT, REPLACED, NEW)]
    deliveries = spark.createDataFrame(parts, "file_name string, delivery_id string, part string")
    written = without_repeats(frame(NEW), frame(KEPT, REPLACED), deliveries).collect()
    for name, (*_, expected) in FILES.items():
        own = [row for row in written if row.delivery_id == f"{name}/{NEW}"]
        found = [row.text.upper() if row[REPEATED] else row.text for row in own]
        assert sorted(found) == sorted(expected.split()), name
