"""Saving images with a signature in their metadata, which allows a later command to overwrite them."""

import gzip
import io
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import ExifTags, Image

from tasklib_benchmarks.validation.output_guard import check_file, read_header_bytes
from tasklib_envs.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNATURE = "Drawn by tasklib"
_POINTS_PER_INCH = 72
_SIZE_TOLERANCE_INCHES = 0.02
_FIRST_RELEASE_DPI = (100, 120)
_GZIP_MAGIC = b"\x1f\x8b"
_EXIF_FORMATS = ("jpg", "jpeg", "tif", "tiff", "webp", "avif")
# For each vector format that matplotlib writes: its magic bytes, and patterns for its creator and its size.
_VECTOR_FORMATS = (
    (b"%PDF-1.4\n%\xac\xdc \xab\xba", rb"/Creator \(([^)]*)\)", rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+) \]"),
    (
        b"<?xml",
        rb"<dc:creator>\s*<cc:Agent>\s*<dc:title>([^<]*)<",
        rb'<svg [^>]*width="([\d.]+)pt" height="([\d.]+)pt"',
    ),
    (b"%!PS-Adobe", rb"%%Creator: (.*)", rb"%%HiResBoundingBox: 0\.0* 0\.0* ([\d.]+) ([\d.]+)"),
)


class ImageMetadata(NamedTuple):
    """An image's creator, size in inches and resolution."""

    creator: str = ""
    inches: tuple[float, float] = (math.nan, math.nan)
    dpi: int | None = None

    def is_unsigned_plot(self, inches: tuple[float, float]) -> bool:
        """Identify an unsigned image of release 0.1.0, which matplotlib wrote with the size `inches`."""
        # In a JPEG or a TIFF, matplotlib records only the resolution.
        is_matplotlib_output = self.creator.startswith("Matplotlib") or (
            not self.creator and self.dpi in _FIRST_RELEASE_DPI
        )
        return is_matplotlib_output and math.dist(self.inches, inches) < _SIZE_TOLERANCE_INCHES


def check_image_path(path: Path, inches: tuple[float, float]) -> None:
    """Raise an OSError if saving an image of size `inches` as `path` would overwrite a user's file."""

    def is_replaceable(file: Path) -> bool:
        metadata = read_metadata(file)
        return metadata.creator.startswith(SIGNATURE) or metadata.is_unsigned_plot(inches)

    check_file(_add_default_suffix(path), "an image that tasklib wrote", is_replaceable)


def save_image(figure: Figure, path: Path, dpi: int) -> Path:
    """Save `figure` and return its path, which has the suffix .png if `path` has none."""
    path = _add_default_suffix(path)
    contents = render_signed_image(figure, path.suffix[1:].lower(), dpi, SIGNATURE)
    check_image_path(path, (figure.get_figwidth(), figure.get_figheight()))
    with write_atomically(path) as file:
        file.write(contents)
    return path


def render_signed_image(figure: Figure, image_format: str, dpi: int, signature: str) -> bytes:
    """Return the bytes of `figure` in `image_format`, such as "png", with `signature` in the metadata."""
    options: dict[str, Any] = {}
    if image_format == "png":
        options["metadata"] = {"Software": signature}
    elif image_format in ("pdf", "svg", "svgz", "ps", "eps"):
        options["metadata"] = {"Creator": signature}
    elif image_format == "gif":
        options["pil_kwargs"] = {"comment": signature}
    elif image_format in _EXIF_FORMATS:
        exif = Image.Exif()
        exif[ExifTags.Base.Software] = signature
        options["pil_kwargs"] = {"exif": exif.tobytes()}
    figure.savefig(buffer := io.BytesIO(), format=image_format, dpi=dpi, **options)
    return buffer.getvalue()


def read_metadata(path: Path) -> ImageMetadata:
    """Read an image's metadata. The result has default values if `path` is missing or is not an image."""
    try:
        header = read_header_bytes(path)
        if header.startswith((_GZIP_MAGIC, *(magic for magic, _, _ in _VECTOR_FORMATS))):
            return _read_vector_metadata(path, compressed=header.startswith(_GZIP_MAGIC))
        return _read_raster_metadata(path)
    except OSError, ValueError, EOFError, Image.DecompressionBombError:
        return ImageMetadata()


def _read_vector_metadata(path: Path, compressed: bool) -> ImageMetadata:
    if compressed:
        with gzip.open(path) as file:
            contents = file.read(io.DEFAULT_BUFFER_SIZE)
    else:
        contents = path.read_bytes()
    for magic, creator_pattern, size_pattern in _VECTOR_FORMATS:
        if contents.startswith(magic) and (creator := re.search(creator_pattern, contents)):
            metadata = ImageMetadata(creator[1].decode(errors="replace"))
            if size := re.search(size_pattern, contents):
                return metadata._replace(inches=(float(size[1]) / _POINTS_PER_INCH, float(size[2]) / _POINTS_PER_INCH))
            return metadata
    return ImageMetadata()


def _read_raster_metadata(path: Path) -> ImageMetadata:
    with Image.open(path) as image:
        creator = image.info.get("Software") or image.getexif().get(ExifTags.Base.Software, "")
        if image.format == "GIF":
            creator = image.info.get("comment", b"").decode(errors="replace")
        if dpi := round(image.info.get("dpi", (0, 0))[0]):
            return ImageMetadata(str(creator), (image.width / dpi, image.height / dpi), dpi)
        return ImageMetadata(str(creator))


def _add_default_suffix(path: Path) -> Path:
    return path if path.suffix else path.with_name(f"{path.name}.png")
