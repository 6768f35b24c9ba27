import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalgcrl.data import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.files import decode, replacing


def test_padding_is_not_logged(steps):
    log = Trajectories.from_arrays([[0, 1, 2], [5, 6, 0]], [[1, 1], [1, 0]], lengths=[2, 1])
    assert steps(log) == [(0, 1), (1, 2), (5, 6)]
    np.testing.assert_array_equal(log.padded(log.states[:, 0]), [[0, 1, 2], [5, 6, np.nan]])
    second = log.select(np.array([1]))
    assert (steps(second), second.label(0)) == ([(5, 6)], "1")


def test_arrays_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="do not fit"):
        Trajectories.from_arrays(np.zeros((2, 5)), np.zeros((2, 2)))


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 3)), min_size=1, max_size=12))
def test_discrete_actions_are_tabulated(actions):
    log = Trajectories.from_arrays(np.zeros((1, len(actions))), [actions])
    assert list(map(tuple, log.action_table)) == sorted(set(actions))
    np.testing.assert_array_equal(log.action_table[log.action_codes], actions)


def test_a_few_real_numbers_are_not_discrete():
    assert Trajectories.from_arrays([[0, 0]], [[0.1, 0.7]]).action_table is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("lead", ["abcd", "« été\xa0» „Maß“"])
def test_text_is_decoded(encoding, lead):
    text = lead + "né €€\n" * 20
    assert decode(text.encode(encoding), "a.txt") == text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
