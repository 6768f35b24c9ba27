from causalgcrl.graph import example_path


def test_an_edited_example_is_replaced_only_by_force(run, tmp_path):
    words = ("example", "figure6", "--out", path := tmp_path / "mine.yaml")
    assert run(*words).exit_code == 0
    path.write_text("edges:\n- X -> Y")
    assert (run(*words).exit_code, path.read_text()) == (2, "edges:\n- X -> Y")
    assert run(*words, "--force").exit_code == 0
    assert path.read_bytes() == example_path("figure6").read_bytes()
