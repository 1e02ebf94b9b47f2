import bz2
import gzip
import io
import lzma
import subprocess
import sys

import pyarrow as pa
import pytest
from Bio import bgzf

from featstore import FeatstoreError
from featstore.core.sequences import BLOCK_SEQUENCES
from featstore.read import Options, input_files

FASTA = ">a label=x\nACGT\nAC\n>b label=y\nGGTT\n"


@pytest.mark.parametrize(
    "content",
    [
        FASTA,
        FASTA.replace("\n", "\r\n"),
        FASTA.replace("\n", "\r"),
        FASTA.replace("\n", " \n\n"),
        FASTA.rstrip(),
        FASTA.replace("GGTT", "ggUt"),
        "\n\n" + FASTA,
        "\ufeff" + FASTA.replace(">b", "\ufeff>b"),
        "; made by hand\n# twice\n" + FASTA.replace("AC\n>", ";ACGT\nAC\n#GG\n>"),
        FASTA.replace("ACGT", "AC GT"),
        FASTA.encode("utf-16"),
        gzip.compress(FASTA[:14].encode()) + gzip.compress(FASTA[14:].encode()),
        bz2.compress(FASTA.encode()),
        lzma.compress(FASTA.encode()),
    ],
)
def test_fasta_however_it_was_saved(load, file, content):
    assert load(file(content)).samples.to_pydict() == {
        "id": ["a", "b"],
        "label": ["x", "y"],
        "sequence": ["ACGTAC", "GGTT"],
    }


@pytest.mark.parametrize(
    "ending, pack", [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)]
)
@pytest.mark.parametrize("kept", [0, -4, -20])
def test_truncated_archive_is_refused_by_name(load, file, ending, pack, kept):
    with pytest.raises(FeatstoreError, match=rf"cut\.fa\.{ending}: the file is (truncated|empty)"):
        load(file(pack(FASTA.encode())[:kept], f"cut.fa.{ending}"))


def test_letters_are_stored_in_upper_case_and_u_as_t_in_nucleotides(load, file):
    rna = load(file(">a\nacgUun\n"))
    assert rna["sequence"] == ["ACGTTN"] and "Read U as T" in rna.summary
    assert load(file(">a\nmkwuLE\n"))["sequence"] == ["MKWULE"]
    assert load(file(">a\nacgu\n"), alphabet="ACGU")["sequence"] == ["ACGU"]
    with pytest.raises(FeatstoreError, match="looks like RNA"):
        load(file(">a\nACU\n", "a.fa"), file(">b\nMKWLE\n", "b.fa"))


def test_content_outranks_the_name(load, file):
    assert load(file(FASTA, "unpacked.fa.gz"))["id"] == load(file(FASTA, "x.csv"))["id"] == ["a", "b"]
    with pytest.raises(FeatstoreError, match="no FASTA record"):
        load(file("<html>\n<title>404 Not Found</title>\n", "x.fa"))


def test_bgzip_cut_between_blocks_is_refused(load, file):
    path = file(b"", "x.fa.gz")
    with bgzf.BgzfWriter(path) as writer:
        writer.write(FASTA)
    assert load(path)["id"] == ["a", "b"]
    with pytest.raises(FeatstoreError, match="truncated"):
        load(file(path.read_bytes()[:-28], "x.fa.gz"))


def test_header_fields_become_typed_annotations(load, file):
    loaded = load(file("> chr=1, strand=+, label=-1\nACGT\n> chr=2, strand=-, label=1\nACGT\n"))
    assert loaded.samples.drop_columns("sequence").to_pydict() == {
        "id": ["1", "2"],
        "label": ["-1", "1"],
        "chr": [1, 2],
        "strand": ["+", "-"],
    }


def test_description_keeps_the_rest_of_the_header(load, file):
    loaded = load(file(">a 5'->3' sublabel=no OS=Mus musculus OX=1\nAC\n>b|label=\"class B\"\nAC\n"))
    assert (loaded["id"], loaded["label"]) == (["a", "b"], [None, "class B"])
    assert loaded["description"][0] == "5'->3' sublabel=no OS=Mus musculus OX=1"
    assert loaded["OS"] == ["Mus musculus", None]


def test_a_late_word_keeps_an_annotation_text(load, file, small_chunks):
    loaded = load(file("".join(f">s{i} chr={i}\nACGT\n" for i in range(100)) + ">last chr=X\nACGT\n"))
    assert len({batch.samples.schema for batch in loaded.batches}) == 1
    assert loaded["chr"][-2:] == ["99", "X"]


def test_label_pattern_and_repeated_ids(load, file, small_chunks):
    loaded = load(file(">1#3\nAC\n" + ">1\nACGT\n>0\nACGT\n" * 50), label_pattern=r"^(\d)")
    assert loaded["label"] == ["1"] + ["1", "0"] * 50
    assert len(set(loaded["id"])) == 101
    assert "98 repeated ids" in loaded.summary
    with pytest.raises(FeatstoreError, match="--label-pattern pos does not match 'a label=x'"):
        load(file(FASTA), label_pattern="pos")


def test_repeated_ids_cannot_be_joined(load, file):
    with pytest.raises(FeatstoreError, match="'a' is repeated"):
        load(file(">a\nAC\n>a\nGT\n"), labels=file("id,label\na,x\n", "labels.csv"))


def test_odd_letters_are_kept_and_counted(load, file):
    loaded = load(file(">a\n" + "acgt" * 20 + "NR*-\n>empty\n>one\nA\n>last\n"))
    assert loaded["sequence"] == ["ACGT" * 20 + "NR*-", "", "A", ""]
    assert loaded.reading.alphabet == "dna"
    assert "no features: 4 ('*', '-', 'N', 'R')" in loaded.summary


def test_blocks_follow_the_limits_and_a_long_sequence_is_whole(load, file):
    loaded = load(file(">long\n" + "ACGTT" * 1_000_000 + "\n" + ">s\nAC\n" * (BLOCK_SEQUENCES + 1)))
    assert [len(batch.samples) for batch in loaded.batches] == [1, BLOCK_SEQUENCES, 1]
    assert loaded["sequence"][0] == "ACGTT" * 1_000_000
    assert loaded.samples["sequence"].type == pa.large_string()


@pytest.mark.parametrize(
    "content, message",
    [
        (">a\nACGT>b\nACGT\n", "'a' holds '>'"),
        (">a\n40 40 38\n", "'a' holds '4'.*--alphabet"),
        (">a\nACÉT\n", "holds 'É'"),
        ("ACGT\n>a\nACGT\n", "line 1: 'ACGT' has no '>' header"),
        (">a\n>b\n", "all of them are empty"),
        (
            ">a label=T cell\nAC\n>b label=T helper\nAC\n" * 2,
            "'T cell', 'T helper' may be one class or several",
        ),
        ("@a\nACGT\n+\nIII\n", "FASTQ: Lengths of sequence and quality"),
        ("@a\nACGT\n+\nIIII\n@b\nAC", "FASTQ"),
        (">a label=Pos\nAC\n>b label=pos\nAC\n", "'Pos', 'pos' differ only in case"),
    ],
)
def test_refusals(load, file, content, message):
    with pytest.raises(FeatstoreError, match=message):
        load(file(content))


def test_alphabets(load, file):
    protein, dna = file(">p\n" + "MKVLEF" * 100, "p.fa"), file(">d\n" + "ACGU" * 200, "d.fa")
    assert (load(protein).reading.alphabet, load(dna).reading.alphabet) == ("protein", "dna")
    assert load(file(">a\n0110\n"), alphabet="01").reading.alphabet == "01"
    with pytest.raises(FeatstoreError, match=r"d\.fa holds nucleotides and .*p\.fa holds proteins"):
        load(protein, dna)


def test_wrapped_fastq(load, file, small_chunks):
    loaded = load(file("@a label=x\nAC\nGT\n+\n@I\nII\n" * 30))
    assert (loaded["sequence"], loaded["label"]) == (["ACGT"] * 30, ["x"] * 30)


@pytest.mark.parametrize(
    "content",
    [
        "id,label,sequence\na,+,ACGT\nb,-,GGTT\nc,+,ACCA\nd,-,TTTT\n",
        "Seq\tClass\tName\nACGT\t+\ta\nGGTT\t-\tb\nACCA\t+\tc\nTTTT\t-\td\n",
        "+,a,\t\tACGT\n-,b,\t\tGGTT\n+,c,\t\tACCA\n-,d,\t\tTTTT\n",
        "+,   a,  ACGT\n-,   b,  GGTT\n+,   c,  ACCA\n-,   d,  TTTT\n",
        "a  + ACGT\nb  - GGTT\nc  + ACCA\nd  - TTTT\n",
        "id,label,site\na,+,ACGT\nb,-,GGTT\nid,label,site\nc,+,ACCA\nd,-,TTTT\nTotal,,\n",
    ],
)
def test_sequence_tables(load, file, content):
    assert load(file(content)).samples.to_pydict() == {
        "id": list("abcd"),
        "label": list("+-+-"),
        "sequence": ["ACGT", "GGTT", "ACCA", "TTTT"],
    }


def test_one_sequence_a_line(load, file):
    assert load(file("ACGT\nGGTT\n"))["sequence"] == ["ACGT", "GGTT"]
    assert load(file("sequence\nMK\nLV\n"))["sequence"] == ["MK", "LV"]


def test_two_columns_of_sequences_need_a_choice(load, file):
    path = file("left,right,label\nACGT,TTTT,1\nGGTT,AAAA,0\n")
    with pytest.raises(FeatstoreError, match="--sequence-column"):
        load(path)
    assert load(path, sequence_column="right")["left"] == ["ACGT", "GGTT"]


def test_annotations_are_numbers_only_where_nothing_is_lost(load, file):
    loaded = load(file("seq;age;plate;dose;lot\nACGT;61;007;0,5;1,1\nACGT;NA;8;2;1,10\n"))
    assert [loaded[name] for name in ("age", "plate", "dose")] == [[61, None], ["007", "8"], [0.5, 2]]
    assert loaded["lot"][0] != loaded["lot"][1]


def test_several_files_share_their_columns(load, file):
    first, second = file(">a batch=1\nAC\n", "a.fa"), file("sequence,Batch,site\nGT,x,5\n", "b.csv")
    loaded = load(f"pos={first}", ("neg", second))
    assert loaded.samples.to_pydict() == {
        "id": ["a", "2"],
        "label": ["pos", "neg"],
        "batch": ["1", "x"],
        "site": [None, 5],
        "sequence": ["AC", "GT"],
    }
    assert (loaded.reading.positive, loaded.reading.files) == ("pos", [first, second])


def test_paths_are_neither_split_nor_globbed(load, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, name in ("label=x", "equals"), ("x", "wrong"), ("run[1]", "brackets"), ("run1", "wrong"):
        file(f">{name}\nAC\n", f"{folder}/a.fa")
    loaded = load("label=x/a.fa", "CD4+/CD8=run[1]/a.fa")
    assert (loaded["id"], loaded["label"]) == (["equals", "brackets"], [None, "CD4+/CD8"])
    assert load("pos=label=x/a.fa")["label"] == ["pos"]
    assert [str(path) for path in input_files(["pos=run[1]/a.fa", "-"], Options())] == ["run[1]/a.fa"]
    with pytest.raises(FeatstoreError, match=r"no file 'b\.fa'"):
        load("pos=b.fa")
    with pytest.raises(FeatstoreError, match="named twice"):
        load("pos=x/a.fa", "neg=x/../x/a.fa")


@pytest.mark.parametrize("content", [gzip.compress(FASTA.encode()), b"id,sequence\na,ACGTAC\nb,GGTT\n"])
def test_standard_input(load, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    loaded = load("pos=-")
    assert (loaded["sequence"], loaded["label"], loaded.reading.files) == (
        ["ACGTAC", "GGTT"],
        ["pos"] * 2,
        [],
    )


@pytest.mark.parametrize(
    "options, message",
    [
        ({"genes": "row"}, "Did you mean 'rows'"),
        ({"genes": "rows"}, "--genes does not apply"),
        ({"width": 5}, "apply to BED"),
        ({"label_pattern": "("}, "no regular expression"),
        ({"label_column": "lable"}, "Did you mean 'label'"),
        ({"encoding": "klingon"}, "no --encoding"),
    ],
)
def test_bad_options(load, file, options, message):
    with pytest.raises(FeatstoreError, match=message):
        load(file(FASTA), **options)


def test_options_import_nothing_heavy():
    code = "import sys, featstore.read; sys.exit(bool({'numpy', 'polars', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_file_names_in_a_list_are_not_read_as_proteins(load, file, monkeypatch):
    monkeypatch.chdir(file(FASTA, "peaks.fa").parent)
    for given in ["peaks.fa"], ["bound=peaks.fa"], {"bound": "peaks.fa"}:
        with pytest.raises(FeatstoreError, match="its own argument"):
            load(given)
