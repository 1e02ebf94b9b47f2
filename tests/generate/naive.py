"""Slow, plain versions of the definitions, on Python strings and fractions."""

import re
from collections import Counter
from fractions import Fraction
from itertools import combinations, product

import numpy as np

COMPLEMENT = str.maketrans("ACGT[]", "TGCA][")


def reverse_complement(text):
    return text.translate(COMPLEMENT)[::-1]


def symbol(letters):
    return letters if len(letters) == 1 else f"[{''.join(sorted(letters))}]"


def strandless(name):
    """A both-strand name, whichever strand it gives first."""
    pattern, at, place = name.partition("@")
    return "|".join(sorted(pattern.split("|"))) + at + place


def windows(sequence, letters, length):
    for start in range(len(sequence) - length + 1):
        if set(sequence[start : start + length]) <= set(letters):
            yield start, sequence[start : start + length]


def place(start, length, size, anchor):
    low = (start - {"start": 0, "center": length // 2, "end": length}[anchor]) // size * size
    high = low + size - 1
    if anchor == "start":
        return f"@{low + 1}" + (f"..{high + 1}" if size > 1 else "")
    return f"@{anchor}{low:+}" + (f"..{high:+}" if size > 1 else "")


def kgrams(
    sequence,
    letters,
    k,
    gaps=(0, 0),
    value="count",
    both_strands=False,
    bin=None,
    anchor="start",
    reduce=None,
):
    """Each feature's value in one sequence."""
    symbols = {letter: symbol(group) for group in (reduce or "").split("/") for letter in group}
    found = Counter()
    for size in range(k[0], k[1] + 1):
        for free in range(gaps[0], gaps[1] + 1):
            valid = list(windows(sequence, letters, size + free))
            for skipped in combinations(range(1, size + free - 1), free):
                for start, text in valid:
                    name = "".join("." if i in skipped else symbols.get(c, c) for i, c in enumerate(text))
                    if both_strands:
                        name = "|".join(sorted({name, reverse_complement(name)}))
                    name += place(start, len(sequence), bin, anchor) if bin else ""
                    found[name] += Fraction(1, len(valid)) if value == "frequency" else 1
    return {name: 1 if value == "presence" else float(n) for name, n in found.items()}


def gini(present, labels):
    total = Fraction(0)
    for group in (present, set(range(len(labels))) - present):
        counts = Counter(labels[i] for i in group).values()
        total += Fraction(len(group), len(labels)) * (1 - sum(Fraction(n, len(group)) ** 2 for n in counts))
    return total


def msg(sequences, labels, letters, k, separation="fraction", min_count=1, both_strands=False):
    """Each feature's name, with its sequences and its category."""
    sizes, features = Counter(labels), {}
    for length in range(k[0], k[1] + 1):
        holders = {}
        for i, sequence in enumerate(sequences):
            for strand in [sequence, reverse_complement(sequence)][: 1 + both_strands]:
                for _, text in windows(strand, letters, length):
                    holders.setdefault(text, set()).add(i)
        holders = {text: rows for text, rows in holders.items() if len(rows) >= min_count}
        category = {}
        for text, rows in holders.items():
            counts = Counter(labels[i] for i in rows)
            shares = {
                c: Fraction(counts[c], sizes[c] if separation == "fraction" else 1) for c in sorted(sizes)
            }
            category[text] = max(shares, key=shares.get)

        def better(wider, *parts):
            return all(gini(wider, labels) < gini(part, labels) for part in parts)

        joined = set()
        for a, b in combinations(sorted(holders), 2):
            differ = [i for i in range(length) if a[i] != b[i]]
            union = holders[a] | holders[b]
            if len(differ) != 1 or category[a] != category[b] or not better(union, holders[a], holders[b]):
                continue
            [i], members = differ, [a, b]
            for other in (a[:i] + letter + a[i + 1 :] for letter in letters):
                if other in members or category.get(other) != category[a]:
                    continue
                if better(union | holders[other], union, holders[other]):
                    union = union | holders[other]
                    members.append(other)
            joined.update(members)
            features[a[:i] + symbol([member[i] for member in members]) + a[i + 1 :]] = union, category[a]
        features |= {text: (holders[text], category[text]) for text in holders.keys() - joined}
    return features


def spelled_out(name):
    return ["".join(kgram) for kgram in product(*(a or b for a, b in re.findall(r"\[(\w+)]|(\w)", name)))]


def random_sequences(n, length, letters="ACGT", seed=0):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(letters), rng.integers(length // 2, length + 1))) for _ in range(n)]
