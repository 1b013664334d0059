"""These tests check that duplicates and video frames are found from the images themselves."""

import io
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import frames, picture

from shapebias.data.splits.duplicates import stacked, thumbnail
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Images, Related, matches_in


def images_of(files):
    """Return samples and thumbnails for images given by path, whose first folder is the class."""

    def saved(image):
        image.save(file := io.BytesIO(), "jpeg")
        return thumbnail(file.getvalue())

    samples = [Sample(name, name, name.partition("/")[0], "", "", name) for name in files]
    return Images(samples, stacked(map(saved, files.values())))


def groups_in(files):
    return Related(images_of(files)).groups()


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
        "a/clip{video}_{frame}_224.jpg",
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
    found = matches_in(images_of(clips), images_of(new))
    assert {name: match.is_copy for name, match in found.items()} == {
        "a/clip1_7.jpg": False,
        "a/clip2_12.jpg": False,
        "a/x.jpg": True,
    }


def test_many_equal_images_are_one_group():
    flat = Image.fromarray(np.zeros((40, 40, 3), np.uint8))
    assert list(map(len, groups_in({f"a/{n}.jpg": flat for n in range(50)}))) == [50]
