import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel_ladder.evaluation.cases_file import BadCasesFile, read_cases
from kernel_ladder.roots import own_root

LINE = "batch_size: 2; num_heads: 4; seq_len: 128; head_dim: 64; seed: 7"
VALUES = {"batch_size": 2, "num_heads": 4, "seq_len": 128, "head_dim": 64, "seed": 7, "causal": 0}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, operator="attention"):
        path = tmp_path / "cases.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cases(path, operator)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        LINE,
        f"\n\n# a comment: with; marks\n{LINE}  # another\n \t\n// a third\n",
        f"{LINE}\r\n",
        f"{LINE}\r\r\n",
        f"# old Mac\r{LINE}\r",
        f"\ufeff{LINE}\n",
        f"{LINE}\n\x1a",
        f"{LINE}\r\n".encode("utf-16"),
        f"{LINE}\r\n".encode("utf-32"),
        f"# größe\n{LINE}".encode("latin-1"),
        LINE.upper(),
        LINE.replace(" ", ""),
        LINE.replace(" ", " \t ").replace(":", " :") + " ;",
        LINE.replace(" ", "\u00a0").replace("seed", "se\u200bed"),
        LINE.replace("_", " ").title(),
        LINE.replace(":", " ="),
        "; ".join(reversed(LINE.split("; "))),
    ],
)
def test_the_spelling_of_a_file_does_not_matter(read, content):
    assert [case.values for case in read(content)] == [VALUES]


def test_cases_know_their_lines(read):
    assert [case.line for case in read(f"# one\r\n{LINE}\r\n\r\n{LINE}")] == [2, 4]


def test_the_seed_and_causal_may_be_left_out_or_given(read):
    (case,) = read(LINE.replace("seed: 7", "Causal: Yes"))
    assert case.values == VALUES | {"seed": 0, "causal": 1}


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("seq_len", "seqlength", "no key 'seqlength'. Did you mean seq_len?"),
        ("seed", "colour", "It takes batch_size, num_heads"),
        ("; head_dim: 64", "", "lacks head_dim"),
        ("seed: 7", "seq_len: 7", "seq_len is given twice"),
        ("128", "1,024", "whole number in plain digits, not '1,024'"),
        ("128", "1.5", "whole number"),
        ("128", "", "whole number"),
        ("128", "0", "seq_len must be at least 1"),
        ("7", "-1", "seed must be at least 0"),
        ("7", "9" * 20, "too large"),
        ("seed: 7", "causal: 2", "true or false"),
        ("; seed", ", seed", "Put a semicolon between two pairs"),
        ("seed: 7", "seed", "not `key: value`"),
    ],
)
def test_a_bad_line_is_named(read, old, new, complaint):
    with pytest.raises(BadCasesFile) as raised:
        read(f"{LINE}\n\n{LINE.replace(old, new)}\n")
    assert "cases.txt:3: " in str(raised.value)
    assert complaint in str(raised.value)


def test_every_bad_line_is_named_at_once(read):
    with pytest.raises(BadCasesFile, match=r"cases.txt:1: .*\n.*cases.txt:3: "):
        read(f"one\n{LINE}\nthree")


@pytest.mark.parametrize(
    ("content", "complaint"), [("", "no case"), ("# nothing\n", "no case"), (b"PK\3\4\0", "text")]
)
def test_a_file_without_cases_is_bad(read, content, complaint):
    with pytest.raises(BadCasesFile, match=complaint):
        read(content)


def test_another_operators_file_is_bad(read):
    with pytest.raises(BadCasesFile, match="swiglu has no key 'num_heads'"):
        read(LINE, "swiglu")


def test_a_missing_file_and_a_folder_are_bad(tmp_path):
    for path in (tmp_path / "absent.txt", tmp_path):
        with pytest.raises(BadCasesFile, match=path.name):
            read_cases(path, "attention")


def test_the_samples_are_good():
    samples = sorted(own_root().glob("kernel_ladder/evaluation/cases/*.txt"))
    counts = [len(read_cases(path, path.stem.removesuffix("_small"))) for path in samples]
    assert counts == [6, 3, 1, 2]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(at=st.integers(0, len(LINE)), noise=st.binary(max_size=6))
def test_noise_gives_cases_or_a_plain_refusal(tmp_path_factory, at, noise):
    path = tmp_path_factory.getbasetemp() / "noisy.txt"
    path.write_bytes(LINE[:at].encode() + noise + LINE[at:].encode())
    try:
        (case,) = read_cases(path, "attention")
    except BadCasesFile as error:
        assert "noisy.txt" in str(error)
    else:
        assert case.values.keys() == VALUES.keys()
