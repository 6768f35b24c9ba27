"""Tables as people, R and spreadsheets save them."""

import gzip
import json
import pickle
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from causalgcrl.data import read_table, read_trajectories
from causalgcrl.errors import InputError


def csv(table, **options):
    return table.to_csv(**{"index": False} | options)


def grouped(table, mark):
    return table.assign(steps=[f"{n:,}".replace(",", mark) for n in table.steps])


TEXTS = {
    "clean": csv,
    "tabs": lambda t: csv(t, sep="\t"),
    "pipes": lambda t: csv(t, sep="|"),
    "decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "thousands points": lambda t: csv(grouped(t, "."), sep=";", decimal=","),
    "thousands spaces": lambda t: csv(grouped(t, "\u00a0"), sep=";", decimal=","),
    "thousands commas": lambda t: csv(grouped(t, ",")),
    "sep line": lambda t: "sep=;\n" + csv(t, sep=";"),
    "title": lambda t: "Trial of a drug, wave 2\n\n" + csv(t),
    "padded title": lambda t: "Trial,,,,,,\n,,,,,,\n" + csv(t) + ",,,,,,\n",
    "comments": lambda t: "# a, b, c, d, e, f, g, h\n" + csv(t),
    "empty rows": lambda t: csv(t).replace("\n", "\n\n  \n"),
    "old Mac": lambda t: csv(t, lineterminator="\r"),
    "Windows": lambda t: csv(t, lineterminator="\r\n"),
    "capitals": lambda t: csv(t.rename(columns=lambda name: f" {name.upper()} ")),
    "spaced": lambda t: csv(t).replace(",", ", ").replace(",  J", ", J"),
    "trailing separator": lambda t: csv(t).replace("\n", ",\n").replace(",\n", "\n", 1),
    "total": lambda t: csv(t) + "Total,,1,2,,3,4\n",
    "write.csv": lambda t: csv(t, index=True, na_rep="NA", quoting=2),
    "write.table": lambda t: csv(t, index=True, index_label=False, sep=" ", na_rep="NA"),
    "notes over lines": lambda t: csv(t.assign(notes='one,\n"two"')),
    "spreadsheet error": lambda t: csv(t, na_rep="#DIV/0!"),
    "JSON Lines": lambda t: t.to_json(orient="records", lines=True).replace("\n", "\n\n"),
    "JSON of mixed types": lambda t: (
        t.astype(object).fillna("NA").to_json(orient="records", lines=True)
    ),
    "JSON array": lambda t: t.to_json(orient="records", indent=2),
}


@pytest.fixture
def check(table, roles, same):
    def run(path, **options):
        log, clean = read_trajectories(path, **roles, **options), read_trajectories(table, **roles)
        same(log, clean)
        assert log.episode_labels == ("007", "José", "Smith, J")
        assert list(log.categories.values()) == [("None", "high", "low")]
        return log

    return run


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_it_is_saved(form, table, check, tmp_path):
    (path := tmp_path / "log.txt").write_bytes(TEXTS[form](table).encode())
    assert not any(note.fault for note in check(path).notes)


@pytest.mark.parametrize("form", ["clean", "notes over lines", "decimal commas", "JSON Lines"])
def test_blocks_may_end_anywhere(form, table, check, tmp_path, monkeypatch):
    monkeypatch.setattr("causalgcrl.data.readers.text.BLOCK", 130)
    (path := tmp_path / "log.txt").write_bytes(TEXTS[form](table.assign(x="x" * 30)).encode())
    rows = check(path).source_row
    assert len(set(np.diff(rows))) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, table, check, tmp_path):
    (path := tmp_path / "log.csv").write_bytes(csv(table).encode(encoding))
    check(path)


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "parquet", "feather"])
def test_packed_files(suffix, table, check, tmp_path):
    write = getattr(table, f"to_{suffix}", lambda path: table.to_csv(path, index=False))
    write(path := tmp_path / f"log.{suffix}")
    check(path)


def test_a_workbook_s_table_is_found_under_titles_and_among_sheets(table, check, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        pd.DataFrame({"field": ["dose"], "meaning": ["mg"]}).to_excel(book, sheet_name="Codes")
        table.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["B2"] = "Trial of a drug"
    assert check(path).source_row[0] == 5


def test_two_sheets_that_fit_need_a_choice(table, roles, check, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        table.head(3).to_excel(book, sheet_name="Pilot")
        table.to_excel(book, sheet_name="Main")
    with pytest.raises(InputError, match=r"'Pilot'.*'Main'.*--sheet"):
        read_trajectories(path, **roles)
    check(path, sheet="main")
    assert len(read_table(path, sheet="Pilot")) == 3


def test_a_stray_far_cell_is_refused_before_it_fills_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(path := tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="spans 17,179,869,184 cells"):
        read_table(path)


def test_lists_and_records_become_columns(tmp_path):
    rows = [
        {"episode": 0, "obs": {"xy": [1, 2], "z": 3}, "action": [0.5, 1]},
        {"episode": 0, "obs": {"xy": [4, 5], "z": 6}, "action": None},
    ]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pd.DataFrame(rows).to_parquet(tmp_path / "log.parquet")
    for source in (path, tmp_path / "log.parquet", pd.DataFrame(rows)):
        log = read_trajectories(source)
        assert log.state_names == ("obs.xy.0", "obs.xy.1", "obs.z")
        assert (log.states.tolist(), log.acted.tolist()) == ([[1, 2, 3], [4, 5, 6]], [True, False])


def test_lists_written_as_text_are_not_labels(tmp_path):
    frame = pd.DataFrame({"episode": 0, "state": [[i, 0.5] for i in range(20)], "action": 1})
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=r"row 2, column 'state': '\[0, 0.5\]'"):
        read_trajectories(path)


def test_numpy_s_commented_header(tmp_path):
    np.savetxt(path := tmp_path / "log.txt", [[0, 1.5, 1], [0, 2.5, 0]], header="episode s a")
    assert read_trajectories(path).states.tolist() == [[1.5], [2.5]]


def test_ids_and_declared_labels_keep_their_spelling(tmp_path):
    (path := tmp_path / "log.csv").write_text("episode,s,a\n1.1,250.1,0\n1.10,250.10,60%\n")
    log = read_trajectories(path, categorical="s")
    assert (log.episode_labels, log.categories["s"]) == (("1.1", "1.10"), ("250.1", "250.10"))
    assert log.actions.tolist() == [[0], [0.6]]


def test_a_plain_table_has_numbers_text_and_the_file_s_rows(table, tmp_path):
    (path := tmp_path / "log.csv").write_text(TEXTS["decimal commas"](table), encoding="utf-8")
    read = read_table(path)
    pd.testing.assert_frame_equal(read, table.set_axis(range(2, 14)), check_dtype=False)
    assert "".join(dtype.kind for dtype in read.dtypes) == "OifiOif"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"episode,s,a\n", "no rows of data"),
        (b"0,1,2\n0,2,3\n", "row 1: these are not names"),
        (b"episode,s,a\n0,1,1\n0,1,5,1\n0,2,1\n", "row 3: 4 cells, but the header has 3"),
        (b'episode,s,a\n0,1,"x\n0,2,y\n0,3,z\n', "row 2, column 'a'.*Close its quote"),
        (b"episode;s;a\n0;1,500;1\n0;7;1\n", "row 2, column 's': '1,500'"),
        (b'{"episode": 0, "s": 1, "a": 1}\n\n{"s": 1,}', "line 3, column"),
        (b'{"s": ' + b"[" * 100_000, "could not be read"),
        (b'{"s": ' + b'{"s": ' * 100_000, "could not be read"),
        (b"x" * 2**25, "has a line of over"),
        (b"a," * 20_000 + b"\n", "20,001 columns"),
        (pickle.dumps({}), "is a pickle"),
        (gzip.compress(pickle.dumps({})), "is a pickle"),
        (b"PAR1 cut short", "could not be read"),
        (b"\x89HDF cut short", "could not be read"),
        (gzip.compress(b"episode,s,a\n" + b"0,1,1\n" * 999)[:-20], "could not be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_located(content, message, tmp_path):
    (path := tmp_path / "log.dat").write_bytes(content)
    with pytest.raises(InputError, match=rf"(?s)log\.dat.*{message}"):
        read_trajectories(path)


def test_what_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("causalgcrl.data.source.SMALL_BYTES", 2**20)
    zeros = np.zeros(2**21)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"episode,s,a\n" + b"0,1,1\n" * 2**21))
    np.savez_compressed(tmp_path / "a.npz", observations=zeros, actions=zeros)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/workbook.xml", zeros.tobytes())
        book.writestr("xl/styles.xml", "")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="unpacks to"):
            read_trajectories(path)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.lists(
            st.sampled_from(
                ["0", "1", "2", "1,5", "x", "", " ", "NA", '"', "inf", "yes", "1/2/2024", "9:00"]
            ),
            min_size=4,
            max_size=6,
        ),
        max_size=4,
    )
)
def test_any_text_gives_a_log_or_a_message_of_ours(tmp_path, rows):
    text = "\n".join(map(";".join, [["episode", "t", "s", "a", "next_s", "done"], *rows]))
    (path := tmp_path / "log.csv").write_text(text)
    try:
        log = read_trajectories(path)
    except InputError as error:
        assert str(path) in str(error) and "could not be read" not in str(error)
    else:
        assert (log.episode[log.transitions] == log.episode[log.transitions + 1]).all()
