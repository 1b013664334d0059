"""Which columns, folders and parts of names keep images together."""

from collections import Counter

import numpy as np
import pytest

from shapebias.common.errors import UserError
from shapebias.data.layouts.labelled import Labelled
from shapebias.data.sets.reading import Images
from shapebias.data.sets.relating import Related, RelatedInSet
from shapebias.data.sets.safe_split import Split, safe_split
from shapebias.data.splits.duplicates import THUMBNAIL_BYTES
from shapebias.data.splits.partition import Sample
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.specs import SplitSpec

SPEC = SplitSpec(seed=0, mode="grouped", group_pattern=None)


def related_in(path="{n}.jpg", columns=(), owners=30, each=4, seed=0, split=SPEC):
    """Return a set of unrelated images, of which each owner `o` has some, counted by `k`."""
    rows = [
        {"o": o, "k": k, "n": (o * each + k) * 7919 % 10007, "c": "ab"[(o + k * (owners < 9)) % 2]}
        for o in range(owners)
        for k in range(each)
    ]
    for row in rows:
        row |= {
            "letter": chr(99 + row["k"]),
            "view": ("front", "back", "top", "side")[row["k"] % 4],
        }
    paths = [f"{row['c']}/{path.format(**row)}" for row in rows]
    samples = [Sample(name, name, name[0], "", "", f"{seed}{name}") for name in paths]
    cells = {
        title: {name: str(cell(**row)) for name, row in zip(paths, rows, strict=True)}
        for title, cell in dict(columns).items()
    }
    noise = np.random.default_rng(seed).integers(0, 256, (len(rows), THUMBNAIL_BYTES), np.uint8)
    images = Images(samples, noise, lambda _: iter(()), Labelled("", {}), cells)
    return RelatedInSet(images, ImageKeys(), split)


def splits_of(related):
    splits = safe_split(related, [Split(SPEC)]).apply(related).splits
    return [splits[sample.id] for sample in related.samples]


def divided_owners(related, each=4):
    splits = splits_of(related)
    return sum(len(set(splits[n : n + each])) > 1 for n in range(0, len(splits), each))


def owner(o, **_):
    return o + 100


def counter(k, **_):
    return k + 1


@pytest.mark.parametrize(
    "path",
    [
        "patient{o:03}_view{k}.jpg",
        "{n}_Patient-{o}.jpg",
        "P{o:02}V{k}.jpg",
        "sub-{o:02}_ses-{k}_T1w.jpg",
        "leaf{o}_tile{k}.jpg",
        "{o}_{k}.jpg",
        "{n:05}_A{o}.jpg",
        "TCGA-A1-{o:04}-01Z_{k}.jpg",
        "patient{o}/study{k}/view1.jpg",
        "2021/Kuh {o}/{k:03}.jpg",
        "A{o}_slide{k}.jpg",
        "video_{o}/{k}.jpg",
        "{o:03}{letter}.jpg",
        "{view}_{o}.jpg",
        "{view}/ID{o}.jpg",
    ],
)
def test_an_id_in_the_paths_stays_in_one_split(path):
    related = related_in(path)
    assert divided_owners(related) == 0
    assert Counter(splits_of(related))["test"] == 24


@pytest.mark.parametrize(
    "title", ["case_id", "PatientID", "Tier", "donor", "hashed key", "field_id"]
)
@pytest.mark.parametrize("order", [1, -1])
def test_an_id_in_a_column_stays_in_one_split_beside_counters_and_categories(title, order):
    others = {"lesion": counter, "Nr": counter, "sex": lambda o, **_: "MF"[o % 3 % 2]}
    others |= {"age": lambda n, **_: n % 40, "slide_id": lambda n, **_: n}
    assert divided_owners(related_in(columns=[(title, owner), *others.items()][::order])) == 0


@pytest.mark.parametrize("owners", [3, 8])
def test_a_few_participants_with_every_class_stay_in_one_split_each(owners):
    related = related_in(columns={"participant": owner}, owners=owners, each=12)
    assert divided_owners(related, 12) == 0


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("IMG_{n:04}.jpg", {"age": owner, "Width": owner, "view": counter}),
        ("{c}_{n}.jpg", {"Gewicht": lambda o, **_: o + 0.5, "patient_age": owner}),
        ("{n}_tile{k}.jpg", {"lesion": lambda k, **_: ("mass", "cyst")[k % 2]}),
        ("n0210340{k}_{n}.jpg", {}),
        ("images_part_{k}/{n}.jpg", {}),
    ],
)
def test_measurements_categories_counters_and_sources_are_no_identifiers(path, columns):
    assert related_in(path, columns).groups == []


def test_people_who_cannot_be_kept_together_stop_the_study_and_sites_do_not():
    with pytest.raises(UserError, match=r"too few.*column patient_id"):
        splits_of(related_in(columns={"patient_id": owner}, owners=2, each=20))
    related = related_in(columns={"hospital": lambda o, **_: f"H{o // 15}"})
    assert (related.groups, [one.title for one in related.divided]) == ([], ["the column hospital"])
    assert len(related_in(columns={"camera": lambda o, **_: o // 2}).groups) == 15


@pytest.mark.parametrize(
    ("shared", "groups", "asks"), [(None, 30, 1), (True, 30, 0), (False, 60, 0)]
)
def test_equal_ids_in_two_sets_are_joined_only_on_the_users_word(shared, groups, asks):
    sets = {
        "base": related_in(columns={"patient_id": lambda o, **_: o}),
        "later": related_in("patient{o:03}_{k}.jpg", seed=1, split=None),
    }
    related = Related(sets, ImageKeys(), lambda *_: shared)
    assert (len(set(related.firsts(related.links))), len(related.collisions)) == (groups, asks)
