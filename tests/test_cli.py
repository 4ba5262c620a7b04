import pytest

from imagenav_gym import ImageNavError
from imagenav_gym.cli import parse_pairs, run


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0500", 500),
        ("[007,008,010]", [7, 8, 10]),
        ("200_000", 200_000),
        ("25e-2", 0.25),
        ("12:30", "12:30"),
        ("C:\\scans\\flat.glb", "C:\\scans\\flat.glb"),
        ("false", False),
    ],
)
def test_values_mean_what_they_look_like(text, value):
    assert parse_pairs([f"key:{text}"]) == {"key": value}


@pytest.mark.parametrize("pair", ["key", "key=3", "key:[1", "key:2024-13-01", "key:!!python/name:os.getcwd"])
def test_a_bad_pair_is_quoted(pair):
    with pytest.raises(ImageNavError, match="'key"):
        parse_pairs([pair])


def test_a_file_that_cannot_be_used_ends_a_command_in_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"^error: Cannot use .*absent: No such file or directory\.$"):
        run((tmp_path / "absent").read_bytes)
