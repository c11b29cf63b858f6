import pytest

from kernel_ladder.starter.progress import remember, standings


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[]", "does not map each exercise"),
        ('{"vector_add": []}', "does not map each exercise"),
        ('{"vector_add": ["digest", "2", 2]}', "does not map each exercise"),
        ('{"vector_add": ["dig', "is not JSON"),
    ],
)
def test_a_damaged_memory_is_named_and_the_next_check_mends_it(tmp_path, capsys, content, cause):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/progress.json").write_text(content)
    standings(tmp_path, [])
    assert f"progress.json is ignored, as it {cause}" in capsys.readouterr().err
    remember(tmp_path, [], [])
    capsys.readouterr()
    standings(tmp_path, [])
    assert capsys.readouterr().err == ""
