from dataclasses import dataclass, field

import numpy as np
import pytest

from itk_pgreg.errors import InputError
from itk_pgreg.io.json_records import read_json, write_json
from itk_pgreg.io.records import read_record, to_bytes


@dataclass(frozen=True)
class OldPart:
    size: float


@dataclass(frozen=True)
class Old:
    parts: tuple[OldPart, ...]


@dataclass(frozen=True)
class Part(OldPart):
    weight: float = 1.0


@dataclass(frozen=True)
class New:
    parts: tuple[Part, ...]
    part: Part = Part(5.0)
    bands: np.ndarray = field(default_factory=lambda: np.ones(2))
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Strict(Old):
    needed: int


FULL = New((Part(2.0, 3.0),), Part(4.0, 6.0), np.asfortranarray(np.arange(6.0).reshape(2, 3)), ("a",))


@pytest.mark.parametrize(
    ("write", "read"), [(lambda path, record: path.write_bytes(to_bytes(record)), read_record), (write_json, read_json)]
)
def test_a_field_that_an_older_file_lacks_takes_its_default(tmp_path, write, read):
    write(tmp_path / "r", Old((OldPart(2.0),)))
    assert repr(read(tmp_path / "r", New)) == repr(New((Part(2.0),)))
    write(tmp_path / "r", FULL)
    assert repr(read(tmp_path / "r", New)) == repr(FULL)


def test_a_field_without_a_default_or_with_a_garbled_name_is_damage(tmp_path):
    (path := tmp_path / "r.npz").write_bytes(to_bytes(FULL))
    with pytest.raises(InputError, match="damaged"):
        read_record(path, Strict)
    path.write_bytes(b"bonds".join(to_bytes(FULL).rsplit(b"bands", 1)))
    with pytest.raises(InputError, match="damaged"):
        read_record(path, New)
