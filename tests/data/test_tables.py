"""Tables as people, R and spreadsheets save them."""

import gzip
import json
import pickle
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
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


ROWS = "episode;s;a\n" + "0;7;1\n" * 50


@pytest.mark.parametrize("block", [100, 2**23])
@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1", "2,5", [1, 2.5]),
        ("1.500", "2.25", [1.5, 2.25]),
        ("2,5", "1.500", [2.5, 1500]),
        ("2,5", "2.5", None),
        ("2.5", "2,5", None),
        ("1,234.5", "1.234,5", None),
    ],
)
def test_one_decimal_mark_holds_for_the_file(first, last, expected, block, tmp_path, monkeypatch):
    monkeypatch.setattr("causalgcrl.data.readers.text.BLOCK", block)
    monkeypatch.setattr("causalgcrl.data.readers.text.START", 20)
    (path := tmp_path / "log.csv").write_text(ROWS.replace("7", first, 1) + f"0;{last};1\n")
    if expected:
        assert read_trajectories(path).states[[0, -1], 0].tolist() == expected
    else:
        with pytest.raises(InputError, match=r"row (2|52), .*decimal.*\(row (2|52), column 's'\)"):
            read_trajectories(path)


def test_a_column_that_is_not_used_does_not_set_the_decimal_mark(tmp_path):
    (path := tmp_path / "log.csv").write_text("episode;s;a;v\n0;2,5;1;1.1\n0;1,500;1;1.2\n")
    assert read_trajectories(path).states.tolist() == [[2.5], [1.5]]


@pytest.mark.parametrize("block", [100, 2**23])
@pytest.mark.parametrize("first", ["ascii", "utf-8", "cp1252"])
@pytest.mark.parametrize("last", ["utf-8", "cp1252"])
def test_one_encoding_holds_for_the_file(first, last, block, tmp_path, monkeypatch):
    monkeypatch.setattr("causalgcrl.data.readers.text.BLOCK", block)
    monkeypatch.setattr("causalgcrl.data.readers.text.START", 20)
    start = ROWS.replace("0", "é", 1).encode(first, "replace")
    (path := tmp_path / "log.csv").write_bytes(start + "José;1;1\n".encode(last))
    if first in ("ascii", last):
        assert "José" in read_trajectories(path).episode_labels
    else:
        with pytest.raises(InputError, match=r"line (2|52): the file mixes UTF-8"):
            read_trajectories(path)


def test_a_sheet_that_is_not_read_is_named(table, check, said, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        table.to_excel(book, sheet_name="Site 1")
        table.rename(columns={"dose": "dosage"}).to_excel(book, sheet_name="Site 2")
        table.to_excel(book, sheet_name="Site 3")
        book.sheets["Site 3"].sheet_state = "hidden"
    notes = said(check(path))
    assert "Site 2" in notes and "Site 3" in notes


def test_codes_stay_apart(tmp_path):
    text = "episode,s,a,site,dose\n0,250.1,0,007,0.5\n0,250.10,0,7,0.50\n"
    text += "0,250,0,7,2\n0,250.0,0,7,2.0\n"
    (path := tmp_path / "log.csv").write_text(text)
    assert read_table(path).nunique()[["s", "site", "dose"]].tolist() == [4, 2, 2]
    assert len(read_trajectories(path, categorical="s").categories["s"]) == 4
    with pytest.raises(InputError, match=r"'250.10' and '250.1' are one number.*--categorical"):
        read_trajectories(path)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"%PDF-1.7\n\xe2\xe3", "a PDF"),
        (b"\x89PNG\r\n\x1a\n", "an image"),
        (b"SQLite format 3\0", "an SQLite"),
        (b"MATLAB 5.0 MAT-file", "a MATLAB"),
        (b"\x93NUMPY\1\0", "NumPy array"),
        (gzip.compress(b"PAR1\x15"), "Unpack it"),
        (np.random.default_rng(0).bytes(999), r"a binary \.xyz file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_binary_files_are_named(content, kind, tmp_path):
    (path := tmp_path / "log.xyz").write_bytes(content)
    with pytest.raises(InputError, match=kind) as error:
        read_table(path)
    assert "UTF-8" not in str(error.value)


def test_a_folder_of_parquet(table, check, roles, tmp_path):
    table.to_parquet(tmp_path / "hive", partition_cols="patient")
    check(tmp_path / "hive")
    (parts := tmp_path / "parts").mkdir()
    for i in range(12):
        table[i : i + 1].to_parquet(parts / f"part-{i}.parquet")
    assert check(parts).source_row.tolist() == list(range(12))
    assert read_trajectories(parts, **roles | {"episode": "file"}).n_episodes == 12
    table.drop(columns="dose").to_parquet(parts / "part-12.parquet")
    with pytest.raises(InputError, match=r"part-12\.parquet has dose"):
        read_table(parts)


@pytest.mark.parametrize("kind", ["dta", "sav", "xport", "por"])
def test_files_of_statistical_packages(kind, table, roles, same, tmp_path):
    dated = table.assign(day=pd.Timestamp("2024-02-27") + pd.to_timedelta(table.day, "D"))
    dated["patient"] = np.repeat(["007", "a", "b"], 4)
    getattr(pyreadstat, f"write_{kind}")(dated, str(path := tmp_path / "log.dat"))
    log = read_trajectories(path, **roles)
    same(log, read_trajectories(table, **roles))
    assert (log.time[:4].tolist(), log.episode_labels[0]) == ([0, 1, 2, 3], "007")


def test_columns_with_value_labels_are_categorical_in_a_wide_table_too(tmp_path):
    frame = pd.DataFrame({"L0": [1, 2, 9], "A0": [0, 1, 0], "L1": [1, 2, 2], "A1": [1, 1, 0]})
    frame["age"], path = [30, 40, 99], tmp_path / "log.dta"
    sites = {1: "north", 2: "east", 9: "abroad", 50: "unused"}
    labels = {"L0": sites, "L1": sites, "age": {99: "refused"}}
    frame.to_stata(path, value_labels=labels, write_index=False)
    log = read_trajectories(path, state="age,L", action="A")
    assert log.categories == {"L": ("1", "2", "9")}
    assert any("99 (refused)" in note.message for note in log.notes)


def test_spss_s_declared_missing_values_are_missing(tmp_path):
    frame, path = pd.DataFrame({"pain": [1.0, 99]}), str(tmp_path / "log.sav")
    labels = {"pain": {1: "mild", 99: "refused"}}
    pyreadstat.write_sav(frame, path, missing_ranges={"pain": [99]}, variable_value_labels=labels)
    np.testing.assert_array_equal(read_table(path)["pain"], [1, np.nan])


@pytest.mark.skipif(not hasattr(rdata, "write_rda"), reason="this rdata cannot write")
def test_an_r_file_s_data_frames(tmp_path):
    frames = {"a": pd.DataFrame({"x": [1.5]}), "b": pd.DataFrame({"x": [2.5, 3]}), "n": 1.0}
    rdata.write_rda(path := tmp_path / "study.RData", frames)
    assert read_table(path, sheet="b")["x"].to_dict() == {1: 2.5, 2: 3}
    with pytest.raises(InputError, match="--sheet"):
        read_table(path)
    path.write_bytes(b"RDX3\nX\n\0\0\0\3")
    with pytest.raises(InputError, match="an R file that could not be read"):
        read_table(path)


@pytest.mark.parametrize("kind", ["dta", "sav", "sas7bdat", "xpt", "rds"])
def test_files_that_the_packages_wrote(kind, shared):
    folder = shared / "data" / "studies"
    read = read_table(folder / f"sample200.{kind}").reset_index(drop=True)
    expected = pd.read_csv(folder / "sample200.csv")
    pd.testing.assert_frame_equal(read, expected, check_dtype=False, atol=0, rtol=1e-7)
