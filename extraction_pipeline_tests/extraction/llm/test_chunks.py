from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.extraction.llm.chunks import split_into_chunks
from extraction_pipeline.markdown import Block

seeded = settings(derandomize=True, max_examples=150, deadline=None)
HEAD = "| name | price |\n| --- | --- |"


@st.composite
def pages(draw):
    kinds = st.sampled_from([("", ""), ("## ", ""), ("| ", HEAD)])
    shapes = st.tuples(kinds, st.integers(1, 8) | st.integers(1, 150), st.sampled_from(" \n"))
    return [
        Block(mark + gap.join(f"w{number}x{word}" for word in range(words)), header)
        for number, ((mark, header), words, gap) in enumerate(draw(st.lists(shapes, max_size=30)))
    ]


rooms = st.integers(400, 2000)


def words(texts):
    return [word for text in texts for word in text.split()]


def fresh_words(chunks):
    return words(piece.text for chunk in chunks for piece in chunk.pieces[chunk.repeated :])


@seeded
@given(pages(), rooms, st.none() | st.integers(100, 2000))
def test_chunks_fit_and_hold_every_word_once_in_order(blocks, room, comfortable):
    chunks = split_into_chunks(blocks, room, comfortable)
    assert all(len(chunk.text) <= room for chunk in chunks)
    assert fresh_words(chunks) == words(block.text for block in blocks)


@seeded
@given(pages(), rooms)
def test_a_block_that_fits_is_never_cut(blocks, room):
    texts = [chunk.text for chunk in split_into_chunks(blocks, room, 100)]
    for block in blocks:
        if len(block.text) + len(block.header) < room:
            assert any(block.text in text for text in texts)


@seeded
@given(pages(), rooms)
def test_the_overlap_repeats_the_end_of_the_chunk_before_and_adds_little(blocks, room):
    chunks = split_into_chunks(blocks, room)
    for earlier, later in pairwise(chunks):
        assert later.repeated < len(later.pieces)
        tail = earlier.pieces[len(earlier.pieces) - later.repeated :]
        assert later.pieces[: later.repeated] == tail
    size = sum(len(block.text) + len(block.header) + 2 for block in blocks)
    assert sum(len(chunk.text) for chunk in chunks) <= 2.5 * size


@seeded
@given(pages(), rooms)
def test_halves_are_smaller_and_lose_nothing(blocks, room):
    for chunk in split_into_chunks(blocks, room):
        if halves := chunk.halves():
            whole = words(piece.text for piece in chunk.pieces)
            first, second = halves
            assert words(piece.text for piece in first.pieces) + fresh_words([second]) == whole
            assert all(len(words(p.text for p in half.pieces)) < len(whole) for half in halves)


def test_one_enormous_word_is_cut_to_fit():
    chunks = split_into_chunks([Block("x" * 100_000)], 1000)
    assert "".join(fresh_words(chunks)) == "x" * 100_000
    assert max(len(chunk.text) for chunk in chunks) <= 1000
