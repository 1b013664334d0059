"""timm and transformers models, from a folder or the Hub, with their own preprocessing."""

from typing import Any

import torch
from PIL import Image

from shapebias.common.errors import UserError, first_line
from shapebias.common.hardware.devices import channels_last
from shapebias.data.transforms.framing import Framing
from shapebias.models import classifier, hub, timm_folders
from shapebias.models.given.model import GivenModel, optional_library
from shapebias.models.given.stated import class_names
from shapebias.models.libraries import Timm
from shapebias.models.library_transforms import preprocessing_of
from shapebias.models.preprocessing import GUESSED, IMAGENET, Preprocessing
from shapebias.spec.config.given import Given

PROCESSOR = "preprocessor_config.json"
ZERO_SHOT = "timm/vit_base_patch32_clip_224.openai"


def open_timm(given: Given, device: torch.device) -> GivenModel:
    import timm

    folder = given.path or timm_folders.download(given.model.rpartition(":")[2])
    try:
        net: Any = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    except Exception as error:  # Missing or unsupported files raise many types of error.
        raise UserError(f"timm cannot open {given.model}: {first_line(error)}") from error
    channels_last(net, device)
    config = dict(net.pretrained_cfg)
    if first := classifier.first_convolution(net)[1]:
        config["input_size"] = (first.in_channels, *config["input_size"][1:])
    channels = config["input_size"][0]
    if channels not in (1, 3):
        raise UserError(f"{given.model} takes {channels} channels, and images have one or three.")
    names = class_names(config.get("label_names"))
    return GivenModel(given.model, net, Timm.preprocessing_in(config), names)


def open_transformers(given: Given, device: torch.device) -> GivenModel:
    library, name = optional_library("transformers", "transformers"), str(given.path or given.model)
    # A model that has been downloaded is never looked up again, so it also cannot change.
    is_local = bool(given.path) or _is_downloaded(name)
    if not is_local:
        hub.check_answers(name)
    options = {"local_files_only": is_local, "trust_remote_code": False}  # It must run no code.
    try:
        net, loading = library.AutoModelForImageClassification.from_pretrained(
            name, output_loading_info=True, dtype=torch.float32, **options
        )
    except Exception as error:  # Missing or unsupported files raise many types of error.
        raise UserError(f"transformers cannot open {name}: {first_line(error)}") from error
    config = net.config
    if any("num_batches_tracked" not in key for key in loading["missing_keys"]):
        problem = f"{name} is not a trained classifier: some of its layers have no weights."
        if "clip" in config.model_type:
            problem += f" To audit CLIP without training, give a name such as {ZERO_SHOT}."
        raise UserError(problem)
    is_grey = getattr(config, "num_channels", 3) == 1
    try:
        processor = library.AutoImageProcessor.from_pretrained(name, **options)
    except OSError as error:  # The model was saved without an image processor.
        if not (given.path or hub.is_cached(name, PROCESSOR)):
            raise UserError(
                f"Cannot download the processor of {name}: {first_line(error)}"
            ) from error
        size = getattr(config, "image_size", 224)
        height, width = (size, None) if isinstance(size, int) else size
        guess = Preprocessing(Framing(height, None, "bilinear", width), IMAGENET, GUESSED)
        preprocessing = guess.in_grey() if is_grey else guess
    else:
        preprocessing = of_processor(processor, "L" if is_grey else "RGB")
    names = class_names(config.id2label)
    names = names if names and len(names) > 1 and names[0] != "LABEL_0" else None
    architecture = getattr(config, "architecture", config.model_type)
    return GivenModel(name, net.eval().to(device), preprocessing, names, architecture)


def _is_downloaded(name: str) -> bool:
    import huggingface_hub

    def has(file: str) -> bool:
        return isinstance(huggingface_hub.try_to_load_from_cache(name, file), str)

    has_weights = any(has(file) or has(f"{file}.index.json") for file in timm_folders.WEIGHT_FILES)
    return has("config.json") and has_weights and hub.is_cached(name, PROCESSOR)


def of_processor(processor: Any, mode: str = "RGB") -> Preprocessing:
    """Preprocess with a transformers image processor, in Pillow's colour mode `mode`."""

    def transform(image: Image.Image) -> torch.Tensor:
        return processor(image.convert(mode), return_tensors="pt")["pixel_values"][0]

    resampling = "bilinear" if getattr(processor, "resample", None) == 2 else "bicubic"
    return preprocessing_of(transform, type(processor).__name__, resampling)
