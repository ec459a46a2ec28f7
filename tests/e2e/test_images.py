"""Our decoders and resizing against Pillow, through the `decode_image` test program."""

import io
import itertools
import random
import struct
import subprocess
import zlib

import numpy as np
import pytest
from conftest import PATIENCE
from PIL import Image, ImageOps, PngImagePlugin

CONTAINERS = ["PNG", "JPEG", "WEBP"]
ORIENTATION = 0x0112
# Left, top and the two steps of each pass.
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}


@pytest.fixture(scope="module")
def decode(lathe):
    """Gives an array of pixels, or the error's message, for each file."""

    def call(files, alpha="drop", resampling="none", sizes=None):
        jobs = b"".join(
            f"{len(file)} {alpha} {resampling} {width} {height}\n".encode() + file
            for file, (width, height) in zip(files, sizes or [(0, 0)] * len(files), strict=True)
        )
        done = subprocess.run(
            [lathe.with_name("decode_image")],
            input=jobs,
            capture_output=True,
            timeout=PATIENCE,
            check=True,
        )
        assert done.stderr == b"", "the libraries must print nothing"
        output = io.BytesIO(done.stdout)
        return [read_answer(output) for _ in files]

    return call


def read_answer(output):
    line = output.readline().decode()
    if line.startswith("error: "):
        return line
    width, height = map(int, line.split())
    return np.frombuffer(output.read(width * height * 3), np.uint8).reshape(height, width, 3)


def noise(mode="RGB", size=(37, 21)):
    length = len(Image.new(mode, size).tobytes())
    return Image.frombytes(mode, size, random.Random(f"{mode}{size}").randbytes(length))


def save(image, container, **options):
    file = io.BytesIO()
    image.save(file, container, **options)
    return file.getvalue()


def by_pillow(file, alpha="drop"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    if alpha == "white":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image.convert("RGB"))


def assert_like_pillow(decode, files):
    for alpha in ("drop", "white"):
        for index, (file, ours) in enumerate(zip(files, decode(files, alpha), strict=True)):
            assert not isinstance(ours, str), f"file {index}: {ours}"
            assert np.array_equal(ours, by_pillow(file, alpha)), f"file {index}, alpha {alpha}"


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(header, data, before=b"", after=b""):
    """`header` is the width, height, depth, colour type and whether it is interlaced."""
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBxxB", *header))
    return start + before + chunk(b"IDAT", zlib.compress(data)) + after + chunk(b"IEND", b"")


def png_of(samples, depth, colour, interlaced=False, **chunks):
    """Pillow writes few of the kinds of PNG that it reads."""
    data = b""
    for left, top, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[top::down, left::across]:
            bits = (row.reshape(-1, 1) >> np.arange(depth)[::-1]) & 1
            data += b"\0" + np.packbits(bits).tobytes() if row.size else b""
    return png((samples.shape[1], samples.shape[0], depth, colour, interlaced), data, **chunks)


def random_samples(depth, colour, width=13, height=11):
    return np.random.default_rng(depth).integers(2**depth, size=(height, width, CHANNELS[colour]))


def exif_with(orientation, order="<"):
    exif = Image.Exif()
    exif.endian = order
    exif[ORIENTATION] = orientation
    return exif.tobytes()


def test_every_kind_of_png(decode):
    kinds = [(depth, colour) for depth in (1, 2, 4, 8) for colour in (GREY, PALETTE)]
    kinds += [(depth, colour) for depth in (8, 16) for colour in (RGB, GREY_ALPHA, RGBA)]
    files = []
    for (depth, colour), interlaced, size in itertools.product(
        kinds, (False, True), [(13, 11), (1, 9), (9, 1)]
    ):
        before = chunk(b"gAMA", struct.pack(">I", 100_000))
        if colour == PALETTE:
            before += chunk(b"PLTE", random.Random(1).randbytes(3 << depth))
            before += chunk(b"tRNS", random.Random(2).randbytes(1 << (depth - 1)))
        files.append(
            png_of(random_samples(depth, colour, *size), depth, colour, interlaced, before=before)
        )
    assert_like_pillow(decode, files)


def test_one_colour_may_be_transparent(decode):
    images = [noise("L"), noise("RGB")]
    assert_like_pillow(decode, [save(i, "PNG", transparency=i.getpixel((3, 3))) for i in images])


def test_sixteen_bit_grey_is_scaled_where_pillow_clips(decode):
    samples = random_samples(16, GREY)
    assert np.array_equal(
        decode([png_of(samples, 16, GREY)])[0], np.repeat(samples >> 8, 3, axis=2)
    )


def test_every_value_under_every_alpha(decode):
    value, alpha = np.indices((256, 256), np.uint8)
    assert_like_pillow(decode, [save(Image.fromarray(np.dstack([value] * 3 + [alpha])), "PNG")])


def test_every_kind_of_jpeg(decode):
    files = [
        save(noise(mode, size), "JPEG", progressive=progressive, subsampling=subsampling)
        for mode in ("L", "RGB", "CMYK")
        for size in [(37, 21), (1, 40), (40, 1)]
        for progressive in (False, True)
        for subsampling in (0, 1, 2)
    ]
    cmyk = save(noise("CMYK"), "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    ycck = cmyk[:transform] + b"\2" + cmyk[transform + 1 :]
    assert not np.array_equal(by_pillow(ycck), by_pillow(cmyk))
    plain = save(noise(), "JPEG")
    files += [
        ycck,
        save(noise(), "JPEG", keep_rgb=True),
        save(noise(), "JPEG", restart_marker_blocks=2),
        save(noise(), "MPO", save_all=True, append_images=[noise("L")]),
        plain + b"\0\0\0\x18ftypmp42 as in a phone's motion photo",
        plain.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
    ]
    assert_like_pillow(decode, files)


def test_every_kind_of_webp(decode):
    kinds = itertools.product(("RGB", "RGBA"), [(37, 21), (1, 40), (40, 1)], (False, True))
    assert_like_pillow(decode, [save(noise(m, s), "WEBP", lossless=exact) for m, s, exact in kinds])


def test_every_kind_of_gif(decode):
    files = [
        save(noise(mode, size), "GIF", interlace=interlace, comment=b"note", **options)
        for mode in ("1", "L", "RGB")
        for size in [(37, 21), (1, 40), (40, 1)]
        for interlace in (False, True)
        for options in ({}, {"transparency": 1})
    ]
    for file in files[-12:-10]:
        # A frame that is smaller than its canvas, and one that is larger.
        files += [file[:6] + struct.pack("<HH", *size) + file[10:] for size in [(50, 30), (9, 9)]]
    assert_like_pillow(decode, files)


def bmp(bits, header=40, masks=(), height=5, colours=None, coding=None, width=7):
    """Pillow writes few of the kinds of BMP that it reads."""
    draw = random.Random(bits)
    if header == 12:
        info = struct.pack("<IHHHH", header, width, height, 1, bits)
    else:
        coding = 3 * bool(masks) if coding is None else coding
        info = struct.pack("<IiiHHI12xI4x", header, width, height, 1, bits, coding, colours or 0)
        info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    if bits <= 8:
        info += draw.randbytes((colours or 1 << bits) * (3 if header == 12 else 4))
    pixels = draw.randbytes(min((width * bits + 31) // 32 * 4 * abs(height), 1000))
    return b"BM" + struct.pack("<I4xI", 0, 14 + len(info)) + info + pixels


def test_every_kind_of_bmp(decode):
    files = [save(noise(mode), "BMP") for mode in ("1", "L", "RGB", "RGBA")]
    files += [bmp(bits, 12) for bits in (1, 4, 8, 24)]
    for header, height in itertools.product((40, 56, 108, 124), (5, -5)):
        files += [bmp(bits, header, height=height) for bits in (1, 4, 8, 16, 24, 32)]
        files += [
            bmp(16, header, (0xF800, 0x7E0, 0x1F)),
            bmp(32, header, (255 << 16, 255 << 8, 255)),
        ]
    files += [bmp(32, 124, (255, 255 << 8, 255 << 16, 255 << 24)), bmp(8, colours=100)]
    assert_like_pillow(decode, files)


@pytest.mark.parametrize("container", CONTAINERS)
def test_orientations(decode, container):
    files = [
        save(noise(), container, exif=exif_with(code, order))
        for code in range(10)
        for order in "<>"
    ]
    assert by_pillow(files[2 * 6]).shape == (37, 21, 3)
    assert_like_pillow(decode, files)


def test_orientations_in_other_places(decode):
    exif = exif_with(6)
    as_long = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, ORIENTATION, 4, 1, 6, 0)
    profile, xmp = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n{len(exif):8}\n{exif.hex()}\n", zip=True)
    xmp.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>8</tiff:Orientation>")
    files = [
        png_of(random_samples(8, RGB, 37, 21), 8, RGB, after=chunk(b"eXIf", exif[6:])),
        save(noise(), "PNG", pnginfo=profile),
        save(noise(), "PNG", pnginfo=xmp),
        save(noise(), "JPEG", exif=as_long),
        save(noise(), "JPEG", xmp=b'<x tiff:Orientation="5"/>'),
        save(noise(), "WEBP", xmp=b'<x tiff:Orientation="7"/>'),
        save(noise(), "JPEG", exif=exif, xmp=b'<x tiff:Orientation="3"/>'),
    ]
    assert {by_pillow(file).shape for file in files} == {(37, 21, 3)}
    assert_like_pillow(decode, files)


@pytest.mark.parametrize("resampling", ["bilinear", "bicubic", "lanczos"])
def test_resizing_gives_the_same_bytes(decode, resampling):
    draw = random.Random(resampling)
    sides = [1, 2, 3, 7, 28, 40, 64]
    jobs = [
        [draw.choice([draw.choice(sides), draw.randint(1, 90)]) for _ in range(4)]
        for _ in range(300)
    ]
    jobs += [(3, 2000, 5, 100), (2000, 3, 100, 5), (320, 240, 512, 384)]
    jobs += [(50, 50, 40, height) for height in (29, 30)]  # where the passes change their order
    images = [noise("RGB", (width, height)) for width, height, _, _ in jobs]
    sizes = [(width, height) for _, _, width, height in jobs]
    results = decode([save(image, "PNG") for image in images], "drop", resampling, sizes)
    for image, size, ours in zip(images, sizes, results, strict=True):
        theirs = image.resize(size, Image.Resampling[resampling.upper()])
        assert np.array_equal(ours, np.asarray(theirs)), f"{image.size} to {size}"


def small_files():
    image = noise("RGB", (17, 9))
    files = [save(image, container, exif=exif_with(6)) for container in CONTAINERS]
    return [
        *files,
        save(image, "JPEG", progressive=True),
        save(noise("RGBA", (9, 9)), "WEBP", lossless=True),
        save(noise("1", (17, 9)), "GIF", transparency=0),
        bmp(4),
    ]


def test_a_file_cut_anywhere_is_refused(decode):
    for answer in decode([file[:size] for file in small_files() for size in range(12, len(file))]):
        assert isinstance(answer, str) and "corrupt or truncated" in answer


def test_damage_gives_an_image_or_an_error(decode):
    draw = random.Random(7)
    files = []
    for file in small_files() * 200:
        damaged = bytearray(file)
        for _ in range(draw.randint(1, 3)):
            damaged[draw.randrange(len(file))] ^= 1 << draw.randrange(8)
        files.append(bytes(damaged))
    errors = [answer for answer in decode(files) if isinstance(answer, str)]
    assert len(files) // 5 < len(errors) < len(files)
    assert all("; " in error for error in errors), "each names a remedy"


def jpeg_claiming(width, height):
    file = save(noise(), "JPEG")
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


def jpeg_with_scans(count):
    """A scan that gives its coefficients in full may be repeated without a warning."""

    def segment(marker, data):
        return bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data

    one_code = b"\1" + bytes(16)
    start = b"\xff\xd8" + segment(0xDB, b"\0" + b"\1" * 64)
    start += segment(0xC2, struct.pack(">BHH", 8, 8, 8) + b"\1\1\x11\0")
    start += segment(0xC4, b"\0" + one_code)
    return start + (segment(0xDA, b"\1\1\0\0\0\0") + b"\x7f") * count + b"\xff\xd9"


def test_refusals_say_what_the_file_is(decode):
    frames = {"save_all": True, "append_images": [noise().rotate(180)]}
    webp = save(noise(), "WEBP", lossless=True)
    jpeg, gif = save(noise(), "JPEG"), save(noise(), "GIF")
    cases = [
        (png((8001, 8000, 8, RGB, False), b""), "8001 x 8000 pixels, and the limit is 64 mega"),
        (png((2**31 - 1, 1, 8, RGB, False), b""), "65535 pixels a side"),
        (jpeg_claiming(9000, 9000), "9000 x 9000 pixels"),
        (jpeg_claiming(65535, 65535), "65535 x 65535 pixels"),
        (webp[:21] + struct.pack("<I", 8999 | 8999 << 14) + webp[25:], "9000 x 9000 pixels"),
        (jpeg_with_scans(101), "more than 100 scans"),
        (jpeg.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "8-bit baseline"),
        (jpeg[:-200] + jpeg[-2:], "corrupt or truncated"),
        (save(noise(), "PNG", **frames), "an animated PNG"),
        (save(noise(), "WEBP", **frames), "an animated WebP"),
        (save(noise(), "GIF", **frames), "an animated GIF"),
        (gif[:6] + struct.pack("<HH", 9000, 9000) + gif[10:], "9000 x 9000 pixels"),
        (bmp(24, width=9000, height=-9000), "9000 x 9000 pixels"),
        (bmp(8, coding=1), "a BMP with compressed pixels"),
        (bmp(32, masks=(0x3FF00000, 0xFFC00, 0x3FF)), "a BMP with unusual channels"),
        *[(save(noise(), name), f"is a {name}, and only PNG") for name in ("TIFF", "PDF")],
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1", "a HEIC"),
        (b"\0\0\0\x1cftypavif\0\0\0\0avif", "an AVIF"),
        (b"\0\0\0\x20ftypisom\0\0\2\0isom", "an MP4 video"),
        (b'\xef\xbb\xbf<?xml version="1.0"?>\n<svg width="1"/>', "an SVG"),
        (b"<!DOCTYPE html><svg>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"", "is empty"),
        (b"RIFF", "no known format"),
    ]
    for (_, words), answer in zip(cases, decode([file for file, _ in cases]), strict=True):
        assert isinstance(answer, str) and words in answer, words
    assert decode([jpeg_with_scans(100)])[0].shape == (8, 8, 3)
