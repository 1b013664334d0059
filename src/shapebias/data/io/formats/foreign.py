"""Formats that hold images, but that shapebias does not read."""

from collections.abc import Iterable

ARRAYS = "Save each image as a PNG or TIFF file, in a folder for its class"
VOLUME = "Save the slices that you want to classify as PNG, TIFF or DICOM files"
MICROSCOPE = "Export them as TIFF files, for example with Fiji's Bio-Formats"
SLIDE = "Cut them into PNG tiles, for example with OpenSlide"
CAMERA = "Develop them to JPEG or TIFF files"
VIDEO = "Save their frames as JPEG files, named by video"
# Each entry gives a format's suffixes, its name and what to do.
FOREIGN = (
    (".npy .npz", "NumPy arrays", ARRAYS),
    (".h5 .hdf5 .hdf .nc", "HDF5 or NetCDF files", ARRAYS),
    (".mat", "MATLAB files", ARRAYS),
    (".pkl .pickle .pt", "pickled arrays", ARRAYS),
    ("-ubyte -ubyte.gz", "IDX files, like those of MNIST", ARRAYS),
    (".tfrecord .tfrecords .tfrec .mdb", "TFRecord or LMDB files", ARRAYS),
    (".arrow", "Arrow files", "Save the dataset with its method `to_parquet`"),
    ("zarr.json", "Zarr arrays", ARRAYS),
    (".nii .nii.gz", "NIfTI volumes", VOLUME),
    (".nrrd .mha .mhd .mrc .mgz", "NRRD, MetaImage, MRC or MGZ volumes", VOLUME),
    (".svs .ndpi .mrxs .scn .vms .bif .isyntax", "whole-slide images", SLIDE),
    (".czi .nd2 .lif .oib .oir .vsi .ims", "a microscope maker's files", MICROSCOPE),
    (".fits .fit .exr", "FITS or OpenEXR files", "Save them as float TIFF files"),
    (".arw .cr2 .cr3 .dng .nef .orf .raf .rw2", "camera raw files", CAMERA),
    (
        ".jp2 .jxl .psd .ppm .pgm .tga .svg",
        "JPEG 2000, JPEG XL, Photoshop, Netpbm, TGA or SVG images",
        "Convert them to PNG files",
    ),
    (".pdf", "PDF documents", "Save their pages or images as PNG files"),
    (".mp4 .mov .avi .mkv .webm", "videos", VIDEO),
    (".7z .rar", "7z or RAR archives", "Unpack them"),
)


def foreign_format(names: Iterable[str]) -> str | None:
    """Return words that name the most common such format among these files, and say what to do."""
    listed, found = sorted(names), []
    for suffixes, title, advice in FOREIGN:
        ends = tuple(suffixes.split())
        found.append(([name for name in listed if name.lower().endswith(ends)], title, advice))
    files, title, advice = max(found, key=lambda entry: len(entry[0]))
    return f"{title}, such as {files[0]}, which shapebias cannot read. {advice}" if files else None
