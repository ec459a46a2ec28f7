"""Writes tests/data/formats/reference.gguf with the `gguf` package.

It holds a key of every value type and, for every block type, a tensor of random blocks named
after the type and the package's decoding of it, named TYPE.decoded.
"""

from pathlib import Path

import gguf
import numpy as np

TYPES = (
    "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K "
    "IQ3_XXS IQ3_S IQ4_NL IQ4_XS TQ1_0 TQ2_0"
)
SCALARS = {
    "uint8": 200,
    "int8": -100,
    "uint16": 60_000,
    "int16": -30_000,
    "uint32": 4_000_000_000,
    "int32": -2_000_000_000,
    "float32": 0.25,
    "bool": True,
    "string": "naïve",
    "uint64": 2**63 + 1,
    "int64": -(2**62),
    "float64": 0.1,
}


def use_every_grid_entry(kind, blocks):
    blocks[:, 2:66] = (np.arange(512) % 256).reshape(8, 64)
    if kind.name == "IQ3_S":
        blocks[4:, 66:74] = ~blocks[:4, 66:74]


def random_rows(kind, random):
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    has_grid = kind.name.startswith("IQ3")
    count = 8 if has_grid else {1: 32, 32: 8, 256: 4}[weights]
    while True:
        blocks = random.integers(0, 256, (count, size), dtype=np.uint8)
        if has_grid:
            use_every_grid_entry(kind, blocks)
        rows = blocks.reshape(2, -1)
        with np.errstate(invalid="ignore"):
            decoded = gguf.dequantize(rows, kind)
        if np.isfinite(decoded).all():
            return rows, decoded


def main():
    writer = gguf.GGUFWriter(Path(__file__).parents[1] / "data/formats/reference.gguf", "reference")
    for name, value in SCALARS.items():
        kind = gguf.GGUFValueType[name.upper()]
        writer.add_key_value(name, value, kind)
        writer.add_key_value(name + "s", [value, value], gguf.GGUFValueType.ARRAY, kind)
    random = np.random.default_rng(1)
    for name in TYPES.split():
        kind = gguf.GGMLQuantizationType[name]
        rows, decoded = random_rows(kind, random)
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(name + ".decoded", decoded)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
