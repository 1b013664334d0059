"""The `stylize` command, the stylization jobs and the compact engine."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from support import make_paintings, make_photos, picture, save

from shapebias.common.errors import UserError
from shapebias.data.io import trees
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.spec.registry.engines import shipped_file
from shapebias.style import bank, fit_folders
from shapebias.style.crops import is_held_out
from shapebias.style.stylizer import Stylizer


@pytest.fixture
def stylize(cli, inputs, tmp_path):
    def run(source, name="out", styles=inputs / "paintings"):
        weights = ["--encoder", inputs / "vgg_normalised.pth", "--decoder", inputs / "decoder.pth"]
        result = cli("stylize", source, tmp_path / name, "--styles", styles, "--size=32", *weights)
        files = sorted((tmp_path / name).rglob("*.png"))
        return result, {str(f.relative_to(tmp_path / name)): np.array(Image.open(f)) for f in files}

    return run


def test_the_tree_and_stems_are_kept_and_no_result_overwrites_another(stylize, tmp_path):
    for name in ("x/a.jpg", "x/a.png", "x/y/{b} $é.v2.webp"):
        save(tmp_path / "in" / name)
    (tmp_path / "in/bad.jpg").write_text("no image")
    result, made = stylize(tmp_path / "in")
    assert list(made) == ["x/a.jpg.png", "x/a.png.png", "x/y/{b} $é.v2.png"]
    assert "skipped bad.jpg" in result.stderr
    with pytest.raises(UserError, match="overlaps"):
        stylize(tmp_path / "in", "in/out")


def test_rotated_and_16_bit_files_stylize_like_their_plain_versions(stylize, tmp_path):
    upright, exif = picture(0, (90, 60)), Image.Exif()
    exif[0x0112] = 6
    grey = upright.convert("L")
    save(tmp_path / "plain/a.png", upright)
    save(tmp_path / "plain/b.png", grey)
    save(tmp_path / "odd/a.png", upright.rotate(90, expand=True), exif=exif)
    save(tmp_path / "odd/b.png", Image.fromarray(np.asarray(grey, np.uint16) * 257))
    plain, odd = (stylize(tmp_path / name, f"{name} out")[1] for name in ("plain", "odd"))
    assert plain.keys() == {"a.png", "b.png"}
    assert all(np.array_equal(plain[name], odd[name]) for name in plain)


def test_images_and_paintings_can_be_archives(stylize, inputs, tmp_path):
    photos = shutil.make_archive(tmp_path / "photos", "gztar", inputs, "photos")
    paintings = shutil.make_archive(tmp_path / "train", "zip", inputs, "paintings")
    plain, packed = stylize(inputs / "photos")[1], stylize(photos, "packed", paintings)[1]
    assert len(plain) == 24
    assert all(np.abs(plain[n] - packed[f"photos/{n}"].astype(int)).max() <= 1 for n in plain)


def stylized(study):
    entries = study.work(lambda graph: graph.stylized.values()).stylized["pets"].entries
    entries, paintings = [study.folder / entry for entry in entries], {}
    for entry in entries:
        paintings |= json.loads((entry / "paintings.json").read_text())
    shards = Shards(entries)
    return paintings, {key: np.array(decode(shards[key]), int) for key in paintings}


def test_paintings_do_not_change_with_shard_count_or_listing_order(
    new_study, tmp_path, monkeypatch
):
    styles = {"path": str(make_paintings(tmp_path / "paintings", 30))}
    paintings, images = stylized(new_study("one").change(styles=styles))
    walk = trees._walk
    monkeypatch.setattr(trees, "_walk", lambda *arguments: reversed(list(walk(*arguments))))
    again = stylized(new_study("five").change(styles=styles | {"shard_size": 5}))
    assert again[0] == paintings
    assert all(np.abs(again[1][key] - images[key]).mean() < 0.5 for key in images)
    assert len(paintings) == 24
    assert len(set(paintings.values())) > 10
    assert any(is_held_out(path.name) for path in (tmp_path / "paintings").iterdir())
    assert not any(map(is_held_out, paintings.values()))
    assert stylized(new_study("other").change(styles=styles, seed=1))[0] != paintings


def test_a_sharded_bank_gives_each_painting_its_own_row(inputs, tmp_path):
    tree = trees.Folder(make_paintings(tmp_path / "paintings", 7))
    (tmp_path / "paintings" / tree.images[0]).write_text("no image")
    weights = inputs / "vgg_normalised.pth", inputs / "decoder.pth"
    stylizer = Stylizer("vgg", *weights, 32, torch.device("cpu"))
    shards = [tmp_path / "0", tmp_path / "1"]
    for number, folder in enumerate(shards):
        embedded = bank.embed_paintings(tree, tree.images[number::2], stylizer)
        assert len({row.untyped_storage().data_ptr() for row in embedded.moments.values()}) == 1
        bank.write_shard(folder, embedded)
    combined = bank.Bank(shards)
    for name in tree.images[1:]:
        alone = bank.embed_paintings(tree, [name], stylizer).moments[name]
        assert torch.equal(combined[name], alone)
    assert len({float(combined[name].sum()) for name in tree.images[1:]}) == 6


def test_a_tenth_of_paintings_is_held_out():
    assert sum(is_held_out(f"{number}.jpg") for number in range(10_000)) == pytest.approx(1000, 0.1)


def test_the_shipped_decoder_is_small_and_says_how_it_was_made():
    with safe_open(shipped_file("compact-decoder"), "pt") as file:
        made = json.loads(file.metadata()["how_made"])
    assert shipped_file("compact-decoder").stat().st_size < 3_000_000
    assert made["chosen_step"] > 20_000


def test_compact_takes_the_paintings_colour_and_keeps_the_photos_shape(cli, tmp_path):
    """This test downloads the weights of resnet18.a1_in1k on its first run."""
    disc = np.hypot(*np.mgrid[-64:64, -64:64]) < 36
    noise = np.random.default_rng(0).normal(0, 8, (128, 128, 3))
    photo = np.where(disc[..., None], (230, 200, 200), (90, 20, 20)) + noise
    save(tmp_path / "in/a.png", Image.fromarray(photo.clip(0, 255).astype(np.uint8)))
    painting = picture(1, (128, 128), tint=2)
    save(tmp_path / "styles/a.png", painting)
    cli("stylize", "in", "out", "--styles=styles", "--engine=compact", "--size=112")
    made = np.asarray(Image.open(tmp_path / "out/a.png"), float)
    assert np.abs(made.mean((0, 1)) - np.asarray(painting).mean((0, 1))).max() < 25
    inside = disc[8:-8, 8:-8]
    assert abs(np.corrcoef(made.mean(2).ravel(), inside.ravel())[0, 1]) > 0.5


def test_the_shipped_decoder_refuses_another_encoder(cli, inputs):
    options = ["--styles", inputs / "paintings", "--encoder", inputs / "resnet18.pth"]
    with pytest.raises(UserError, match="other encoder"):
        cli("stylize", inputs / "photos", "out", "--engine=compact", *options)


def test_decoder_training_sees_no_test_image_and_no_held_out_painting(
    cli, study, inputs, tmp_path, monkeypatch
):
    paintings, photos = make_paintings(tmp_path / "art", 30), make_photos(tmp_path / "photos")
    seen, fit = {}, fit_folders.fit_decoder

    def spy(encoder, train, val, art, recipe, *rest):
        seen.update(train=train, val=val, art=art)
        return fit(encoder, train, val, art, type(recipe)(steps=2, style_views=8), *rest)

    monkeypatch.setattr(fit_folders, "fit_decoder", spy)
    options = ["--styles", paintings, "--encoder", inputs / "resnet18.pth"]
    cli("train-decoder", "mine.safetensors", photos, *options)
    study.change(datasets={"pets": {"path": str(photos)}}).snakemake("--cores=1", "splits")
    manifest = study.table("data/pets/manifest.csv")

    def colours(images):
        return torch.tensor(sorted(np.asarray(image).mean() for image in images))

    for split in ("train", "val"):
        files = manifest.path[manifest.split == split]
        wanted = colours(Image.open(photos / name) for name in files)
        assert torch.allclose(colours(seen[split]), wanted, atol=0.2)
    assert len(seen["art"]) == sum(not is_held_out(p.name) for p in paintings.iterdir()) < 30
    options += ["--engine=compact", "--decoder=mine.safetensors", "--size=32"]
    assert "Stylized 24 of 24" in cli("stylize", photos, "out", *options).stdout
