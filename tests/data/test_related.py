"""Duplicates and video frames are found from the images themselves."""

import io
from itertools import chain
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import frames, picture

from shapebias.data.io.images import decode
from shapebias.data.layouts.labelled import Labelled
from shapebias.data.sets.reading import Images
from shapebias.data.sets.relating import Related, RelatedInSet
from shapebias.data.sets.roles import Groups
from shapebias.data.splits.duplicates import thumbnail
from shapebias.data.splits.partition import Sample
from shapebias.spec.config.datasets import ImageKeys


def related_in(files, **keys):
    """Return the groups among images given by path, whose first folder is the class."""
    data = {}
    for name, image in files.items():
        image.save(file := io.BytesIO(), "jpeg")
        data[name] = file.getvalue()
    samples = [Sample(name, name, name.partition("/")[0], "", "", name) for name in files]
    thumbnails = np.array([thumbnail(decode(file)) for file in data.values()])

    def read(names):
        return ((name, lambda name=name: data[name]) for name in names)

    return RelatedInSet(Images(samples, thumbnails, read, Labelled("", {})), ImageKeys(**keys))


def groups_in(files, **keys):
    related = related_in(files, **keys)
    return related.ids_in(related.groups)


@pytest.mark.parametrize("turn", [None, *Image.Transpose])
@pytest.mark.parametrize("side", [33, 90])
def test_resized_and_rotated_copies_are_found(turn, side):
    files = {f"a/{n}.jpg": picture(n, (200, 150)) for n in range(30)}
    small = {name: image.resize((side, side)) for name, image in files.items()}
    copies = {f"b{n[1:]}": i if turn is None else i.transpose(turn) for n, i in small.items()}
    assert groups_in(files | copies) == sorted(map(list, zip(files, copies, strict=True)))


def test_thin_drawings_on_white_are_not_copies_of_each_other():
    random, files = Random(0), {}
    for number in range(200):
        files[f"a/{number}.jpg"] = image = Image.new("RGB", (224, 224), "white")
        ImageDraw.Draw(image).line([random.randrange(30, 200) for _ in range(12)], "black")
    assert groups_in(files) == []


@pytest.mark.parametrize(
    "name",
    [
        "a/clip{video}_{frame}.jpg",
        "a/{video}/{frame:03}.png",
        "a/IMG_{count:04}.jpg",
        "a/take{video}_{frame}_224.jpg",
        "a/clip{video}_mp4-{frame}_jpg.rf.{count:x}f{frame}.jpg",
        "a/{split}/take{video}-{frame}_left.jpg",
    ],
)
@pytest.mark.parametrize(("videos", "length"), [(3, 20), (15, 4)])
def test_each_video_is_one_group_however_its_frames_are_named(name, videos, length):
    files, expected = {}, []
    for video in range(videos):
        expected.append([])
        for frame, image in enumerate(frames(video, length)):
            split = "valid" if frame % 5 == 0 else "train"
            path = name.format(video=video, frame=frame, count=len(files), split=split)
            files[path] = image
            expected[-1].append(path)
    assert groups_in(files) == sorted(map(sorted, expected))


def test_a_video_with_two_labels_among_still_images_is_one_group():
    files = {f"{label}/IMG_{n}.jpg": picture((label, n)) for label in "ab" for n in range(60)}
    video = {f"{'ab'[n // 12]}/clip_{n}.jpg": image for n, image in enumerate(frames(0, 24))}
    assert groups_in(files | video) == [sorted(video)]


@pytest.mark.parametrize("seed", range(5))
def test_numbered_images_from_two_cameras_are_not_videos(seed):
    """Each camera has its own colour cast, so its images are far more alike than the class's."""
    files = {
        f"a/{camera}_{n:04}.jpg": picture((seed, camera, n)).point(lambda v, up=up: v // 3 + up)
        for camera, up in (("IMG", 0), ("DSC", 160))
        for n in range(50)
    }
    assert groups_in(files) == []


def test_another_set_is_matched_by_copies_and_by_the_frames_between():
    clips = {f"a/clip{v}_{n}.jpg": i for v in range(4) for n, i in enumerate(frames(v, 20))}
    new = {name: clips.pop(name) for name in ("a/clip1_7.jpg", "a/clip2_12.jpg")}
    new |= {"a/x.jpg": clips["a/clip0_3.jpg"].rotate(180), "a/y.jpg": picture("new")}
    related = Related({"base": related_in(clips), "new": related_in(new)}, ImageKeys())
    found = Groups(related, related.samples).related_to(range(len(clips)), "")
    own = {related.samples[n].path: why for n, why in found.items() if n >= len(clips)}
    assert {name: why.startswith("a copy") for name, why in own.items()} == {
        "a/clip1_7.jpg": False,
        "a/clip2_12.jpg": False,
        "a/x.jpg": True,
    }


def nucleus(random):
    image, (x, y) = Image.new("L", (64, 64), 5), 32 + random.normal(0, 0.7, 2)
    width, height = random.uniform(6, 10) * random.uniform(0.85, 1.15, 2)
    box = [x - width, y - height, x + width, y + height]
    ImageDraw.Draw(image).ellipse(box, fill=int(random.uniform(70, 120)))
    pixels = np.asarray(image) + random.normal(0, 3, (64, 64))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def test_independent_images_that_all_look_alike_are_no_copies_but_their_copies_are():
    random = np.random.default_rng(0)
    files = {f"a/{n}.jpg": nucleus(random) for n in range(300)}
    assert sum(map(len, groups_in(files))) <= 12
    copies = {f"b/{n}.jpg": files[f"a/{n}.jpg"].transpose(Image.FLIP_LEFT_RIGHT) for n in range(9)}
    groups = groups_in(files | copies)
    assert all(any({f"a/{n}.jpg", f"b/{n}.jpg"} <= set(g) for g in groups) for n in range(9))


def test_without_the_search_only_identical_images_are_grouped():
    files = {f"a/take_{n}.jpg": image for n, image in enumerate(frames(0, 20) + frames(1, 20))}
    files |= {"b/same.jpg": files["a/take_0.jpg"], "b/small.jpg": files["a/take_1.jpg"].reduce(2)}
    assert groups_in(files, duplicates=False) == [["a/take_0.jpg", "b/same.jpg"]]


def test_the_short_scenes_of_a_running_counter_stay_together():
    cuts = [image for scene in range(4) for image in frames(("cut", scene), 4)]
    videos = [frames(0, 24), cuts, frames(1, 24), frames(2, 24)]
    files = {f"a/IMG_{n:04}.jpg": image for n, image in enumerate(chain(*videos))}
    assert list(map(len, groups_in(files))) == [24, 16, 24, 24]


def test_many_equal_images_are_one_group():
    flat = Image.fromarray(np.zeros((40, 40, 3), np.uint8))
    assert list(map(len, groups_in({f"a/{n}.jpg": flat for n in range(50)}))) == [50]
