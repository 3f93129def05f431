import zipfile

import numpy as np

from dat_spark.spark import shipping


class Cluster:
    """Stands in for a session whose executors are on other machines."""

    def __init__(self):
        self.conf = {"spark.master": "spark://head:7077"}


def test_the_package_is_shipped_once_even_after_a_large_value(monkeypatch):
    session, sent = Cluster(), []
    monkeypatch.setattr(shipping, "add_file", lambda _, file, importable: sent.append(importable))
    shipping.share(session, bytes(1 << 18))
    shipping.ship_package(session)
    shipping.ship_package(session)
    assert sent == [False, True]


def test_a_changed_value_sends_only_its_changed_arrays(monkeypatch):
    session, sent, weights = Cluster(), [], np.arange(1 << 20)
    monkeypatch.setattr(shipping, "add_file", lambda _, file, importable: sent.append(file))
    for batch in range(5):
        shipping.share(session, (weights, np.full(1 << 16, batch)))
    assert weights.nbytes < sum(file.stat().st_size for file in sent) < 1.5 * weights.nbytes


def test_the_packages_data_files_are_shipped_too(monkeypatch):
    sent = []
    monkeypatch.setattr(shipping, "add_file", lambda _, file, importable: sent.append(file))
    shipping.ship_package(Cluster())
    names = zipfile.ZipFile(sent[0]).namelist()
    assert "dat_spark/py.typed" in names
    assert not [name for name in names if "__pycache__" in name]
