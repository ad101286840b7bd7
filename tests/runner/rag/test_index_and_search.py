import shutil
import sqlite3
import sys
import unicodedata
from contextlib import closing
from pathlib import Path

import pytest
from pdf_factory import make_pdf

STORED = Path(__file__).parents[2] / "stored" / "index-format-1.sqlite"
INDEX = Path(".evalgate/indexes/default.sqlite")


@pytest.fixture
def index(cli):
    return lambda *flags: cli("advanced", "rag", "index", "-d", "docs", *flags)


@pytest.fixture
def search(cli):
    def ids(query, *flags):
        result = cli("advanced", "rag", "search", "--json", *flags, "--", query)
        assert result.code == 0, result.stderr
        return [hit["id"] for hit in result.json["hits"]]

    return ids


@pytest.fixture
def documents(write, tmp_path):
    write("docs/guide.md", "# Guide\n## Sign-in\nTokens expire hourly.\n## Cars\nPark outside.\n")
    write("docs/team/Notes.TXT", "The kitchen closes at six.")
    write("docs/.hidden/draft.md", "The kitchen is moving.")
    make_pdf(tmp_path / "docs/terms.pdf", "Welcome.", "Refunds take five days.")


def test_markdown_text_and_pdf_are_found_with_their_source(cli, documents, index, search):
    assert index("--json").json.items() >= {"documents": 3, "chunks": 5}.items()
    assert search("when does a token expire?") == ["guide.md#1"]
    assert search("kitchen") == ["team/Notes.TXT#1"]
    hit = cli("advanced", "rag", "search", "refund", "--json").json["hits"][0]
    assert (hit["source"], hit["id"]) == ("terms.pdf", "terms.pdf#page2.1")
    assert "Refunds take five days." in cli("advanced", "rag", "search", "a", "refund").stdout
    assert Path(".evalgate/.gitignore").exists()


def test_the_best_passage_comes_first(write, index, search):
    for number in range(8):
        write(f"docs/{number}.txt", "Parcels are sent on Monday.")
    write("docs/right.txt", "Damaged parcels are replaced.")
    index()
    assert search("damaged parcels", "-k", "2") == ["right.txt#1", "0.txt#1"]


def test_a_passage_is_found_by_the_headings_above_it(write, index, search):
    write(
        "docs/a.md",
        "# Kettle\nIntro.\n```\n# Toaster\n```\n## Cleaning\nUse vinegar.\n# Oven\nHot.",
    )
    index()
    assert search("cleaning the kettle")[0] == "a.md#2"
    assert sorted(search("kettle")) == ["a.md#1", "a.md#2"]
    assert search("toaster") == ["a.md#1"]


def test_very_common_words_do_not_crowd_out_rare_ones(write, index, search, monkeypatch):
    monkeypatch.setattr("evalgate.runner.rag.embedded._MAX_POSTINGS", 10)
    for number in range(20):
        write(f"docs/{number:02}.txt", "red green blue" + " zebra" * (number == 17))
    index()
    assert search("red green blue zebra")[0] == "17.txt#1"
    assert len(search("red green")) == 5


def test_indexing_again_drops_what_is_stale(documents, write, index, search):
    index()
    Path("docs/terms.pdf").unlink()
    write("docs/team/Notes.TXT", "The canteen closes at six.")
    index()
    assert search("refunds kitchen") == []
    assert search("canteen") == ["team/Notes.TXT#1"]


def test_a_long_document_is_cut_into_short_passages(cli, write, index):
    write("docs/a.txt", "".join("word" + " " * gap for gap in range(1, 1200)) + "last")
    assert index("--json").json["chunks"] > 1
    (hit,) = cli("advanced", "rag", "search", "last", "--json").json["hits"]
    assert len(hit["text"]) <= 1000


def test_two_folders_keep_their_names_apart(write, index, search):
    write("docs/a.md", "apple")
    write("wiki/a.md", "apple")
    index("-d", "wiki", "-d", "docs/a.md")
    assert search("apple") == ["docs/a.md#1", "wiki/a.md#1"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("환불은 5일이 걸립니다", "환불을 받고 싶어요"),
        (unicodedata.normalize("NFD", "환불 규정"), "환불"),
        ("返金には五日かかります", "返金はいつ"),
        ("我的猫很可爱", "猫"),
        ("रिफंड में पाँच दिन लगते हैं", "रिफंड"),
        ("Le café ferme", "CAFE"),
        ("the oﬃce", "office"),
        ("call get_user first", 'get_user" OR (NEAR* -x:^?'),
        ("to be or not to be", "to be"),
    ],
)
def test_queries_match_as_people_type_them(write, index, search, text, query):
    write("docs/right.txt", text)
    write("docs/wrong.txt", "Unrelated 배송 안내 words")
    index()
    assert search(query) == ["right.txt#1"]
    assert search("?!") == []


def test_an_unreadable_document_is_named_and_left_out(documents, write, index, tmp_path):
    make_pdf(tmp_path / "docs/scan.pdf", "")
    Path("docs/link.txt").symlink_to(write("private.txt", "private"))
    report = index("--json").json
    assert report["documents"] == 3
    assert "link.txt: it links to a file outside" in report["notes"][0]
    assert "scan.pdf: the PDF holds no text" in report["notes"][1]


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda docs: make_pdf(docs / "a.pdf", ""), "OCR"),
        (lambda docs: make_pdf(docs / "a.pdf", "text", password="word"), "needs a password"),
        (lambda docs: (docs / "a.pdf").write_text("<html>"), "cannot be read"),
        (lambda docs: (docs / "a.txt").write_text("text", "utf-16"), "Save it as UTF-8"),
        (lambda docs: (docs / "a.txt").write_text("text", "utf-16-le"), "Save it as UTF-8"),
        (lambda docs: (docs / "a.md").write_text(" \n"), "hold no text"),
        (lambda docs: (docs / "a.png").touch(), "no documents"),
        (lambda docs: docs.rmdir(), "no such folder"),
    ],
)
def test_with_nothing_to_index_the_old_index_stays(write, index, cli, make, problem):
    old = write("docs/old.txt", "apple")
    index()
    built = INDEX.read_bytes()
    old.unlink()
    make(old.parent)
    refused = index()
    assert refused.code == 2 and problem in refused.stderr
    assert cli("advanced", "rag", "search", "apple").code == 2
    assert INDEX.read_bytes() == built
    assert list(INDEX.parent.iterdir()) == [INDEX]


def test_the_only_index_is_the_default(cli, documents, index, search):
    assert "rag index -d" in cli("advanced", "rag", "search", "kitchen").stderr
    index("--index", "my-docs")
    assert search("kitchen") == ["team/Notes.TXT#1"]
    index("--index", "other")
    assert "Choose from: my-docs, other" in cli("advanced", "rag", "search", "kitchen").stderr
    assert index("--index", "../escape").code == 2


def test_an_index_of_format_1_still_opens(search):
    INDEX.parent.mkdir(parents=True)
    shutil.copy(STORED, INDEX)
    assert search("how long do refunds take") == ["returns.md#1"]
    assert search("배송은") == ["shipping.txt#1"]


def test_a_newer_or_damaged_index_is_refused(cli, documents, index):
    index()
    with closing(sqlite3.connect(INDEX)) as database:
        database.execute("PRAGMA user_version = 2")
    newer = cli("advanced", "rag", "search", "kitchen")
    assert newer.code == 2 and "format 2" in newer.stderr and "Upgrade" in newer.stderr
    INDEX.write_text("not a database")
    damaged = cli("advanced", "rag", "search", "kitchen")
    assert damaged.code == 2 and "Build it again" in damaged.stderr


def save_model(*meanings):
    """Make a model in which the words of one meaning share a vector."""
    import numpy as np
    from model2vec import StaticModel
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    words = {word: axis for axis, group in enumerate(meanings) for word in group.split()}
    vocabulary = {word: row for row, word in enumerate(["[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    axes = np.eye(len(meanings), dtype="float32")
    vectors = np.stack([axes[0] * 0, *(axes[axis] for axis in words.values())])
    StaticModel(vectors, tokenizer).save_pretrained("model")


def test_embeddings_find_a_passage_that_shares_no_word(cli, documents, index, search):
    save_model("cars automobile", "refunds reimbursement")
    index()
    assert search("automobile") == []

    assert index("--embeddings", "model").code == 0
    assert search("automobile") == ["guide.md#2"]
    assert search("kitchen") == ["team/Notes.TXT#1"]
    assert index("--json").json["store"] == "embeddings"

    save_model("cars", "automobile refunds reimbursement")
    assert "has changed" in cli("advanced", "rag", "search", "automobile").stderr


def test_a_missing_extra_says_how_to_add_it(documents, index, monkeypatch):
    monkeypatch.setitem(sys.modules, "model2vec", None)
    refused = index("--embeddings", "model")
    assert refused.code == 2 and "evalgate-toolkit[embeddings] @ git+" in refused.stderr
    assert not Path("evalgate.yaml").exists()
