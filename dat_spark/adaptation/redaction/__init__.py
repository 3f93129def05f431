"""Hide the personal data of records: identifiers, the matches of patterns, and names.

`redacting.py` is the entry, and puts the others together.

    scoring.py               the score that a model gives each word
    wording.py               what a word's spelling and its neighbours add to that score
    structure.py             names that a text's layout shows, as a greeting does
    names.py                 the other uses of a record's names, and who is meant by each
    findings.py              all that is hidden in one cell
    cells.py                 the texts inside a table's columns
    rows.py, recall.py       the step over a corpus, and the threshold for a promised recall
"""
