import bz2
import contextlib
import gzip
import lzma
import pickle
import zlib
from collections import defaultdict
from pathlib import Path

import mocap
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from magail import InputError
from magail.base import limits
from magail.buffers.formats.pickles import is_pickle, load_pickle

ARRAYS = {"rows": np.arange(6.0).reshape(2, 3), "counts": np.arange(5, dtype=np.int32)}
COMPRESSORS = [bytes, zlib.compress, gzip.compress, bz2.compress, lzma.compress]


def load(content):
    Path("file").write_bytes(content)
    return load_pickle(Path("file"))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_joblibs_arrays_are_read_under_each_compression(compress):
    found = load(compress(mocap.joblib_bytes({"clip": ARRAYS, "fps": 30})))
    assert is_pickle(Path("file"))
    assert found["fps"] == 30
    np.testing.assert_equal(found["clip"], ARRAYS)


@pytest.mark.parametrize("heading", [b"x,y\n1,2\n", b"x^2,y\n1,2\n", b"BZh,y\n1,2\n"])
def test_a_table_that_opens_like_compressed_data_is_no_pickle(heading):
    Path("file").write_bytes(heading)
    assert not is_pickle(Path("file"))


@pytest.mark.parametrize("protocol", range(6))
def test_a_defaultdict_becomes_a_plain_dict(protocol):
    found = load(pickle.dumps(defaultdict(list, states=[1, 2]), protocol))
    assert type(found) is dict
    assert found == {"states": [1, 2]}


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("first", [[1.0], np.ones(2)], ids=["list", "array"])
def test_a_pair_is_told_to_be_a_pickle(first, protocol):
    Path("file").write_bytes(pickle.dumps((first, [2.0]), protocol))
    assert is_pickle(Path("file"))


def test_a_defaultdicts_factory_cannot_be_any_function():
    with pytest.raises(InputError, match="asks for builtins.print"):
        load(pickle.dumps(defaultdict(print)))


def test_compressed_data_stop_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks past the limit of 1,000 bytes"):
        load(zlib.compress(pickle.dumps(bytes(2000))))


@settings(max_examples=60, derandomize=True)
@given(st.integers(0, 600), st.binary(max_size=3), st.sampled_from(COMPRESSORS[:3]), st.booleans())
def test_any_bytes_give_data_or_a_message(place, new, compress, damage_first):
    def damaged(content):
        return content[:place] + new + content[place + 1 :]

    content = mocap.joblib_bytes(ARRAYS)
    content = compress(damaged(content)) if damage_first else damaged(compress(content))
    with contextlib.suppress(InputError):
        load(content)
        assert isinstance(is_pickle(Path("file")), bool)
