"""Seeded columns of every type of Arrow's."""

import random
import uuid
from decimal import Decimal

import pyarrow as pa

ROWS = 60
TEXTS = ["plain", "a, b", 'say "hi"', "two\nlines", "é日本語🙂", " padded ", "a\\b", "tab\tbed", "x" * 40]
LEVELS = ["low", "mid", "high", "never used"]


def shuffled_ids(seed):
    return random.Random(seed).sample(range(ROWS), ROWS)


def arrow_columns(seed):
    rng = random.Random(seed)

    def some(value):
        return [None if row % 7 == 3 else value() for row in range(ROWS)]

    def integers(low, high, stored):
        return pa.array(some(lambda: rng.choice([low, high, rng.randint(low, high)])), stored)

    def decimals(kind, digits, scale):
        limit = 10**digits - 1
        return pa.array(some(lambda: Decimal(f"{rng.randint(-limit, limit)}e-{scale}")), kind(digits, scale))

    def coded(values, codes, ordered=False):
        return pa.DictionaryArray.from_arrays(integers(0, 2, codes), values, ordered=ordered)

    def short_list(item):
        return lambda: [rng.choice([item(), item(), None]) for _ in range(rng.randrange(4))]

    def text():
        return rng.choice(TEXTS)

    def number():
        return rng.randint(-99, 99)

    columns = {"null": pa.nulls(ROWS), "bool": pa.array(some(lambda: rng.random() < 0.5))}
    for bits in (8, 16, 32, 64):
        columns[f"int{bits}"] = integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, f"int{bits}")
        columns[f"uint{bits}"] = integers(0, 2**bits - 1, f"uint{bits}")
    floats = pa.array(some(lambda: rng.choice([rng.uniform(-1e4, 1e4), rng.random() / 1e9, float("inf"), -0.0])))
    columns |= {f"float{bits}": floats.cast(f"float{bits}", safe=False) for bits in (16, 32, 64)}
    columns |= {
        "decimal32": decimals(pa.decimal32, 7, 2),
        "decimal64": decimals(pa.decimal64, 18, 4),
        "decimal128": decimals(pa.decimal128, 38, 10),
        "short_decimal128": decimals(pa.decimal128, 9, 2),
        "decimal256": decimals(pa.decimal256, 60, 5),
    }
    for kind in ("string", "large_string", "string_view"):
        columns[kind] = pa.array(some(text), kind)
    for kind in ("binary", "large_binary", "binary_view"):
        columns[kind] = pa.array(some(lambda: rng.randbytes(rng.randrange(20))), kind)
    columns["fixed_binary"] = pa.array(some(lambda: rng.randbytes(5)), pa.binary(5))

    columns["date32"] = integers(-719_162, 2_932_896, "int32").cast(pa.date32())
    columns["date64"] = columns["date32"].cast(pa.date64())
    for unit, ticks in [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)]:
        first, last = (-(2**62), 2**62) if unit == "ns" else (-62_135_000_000 * ticks, 253_402_000_000 * ticks)
        columns[f"timestamp_{unit}"] = integers(first, last, "int64").cast(pa.timestamp(unit))
        columns[f"zoned_{unit}"] = integers(0, 2**31 * ticks, "int64").cast(pa.timestamp(unit, "Europe/Oslo"))
        columns[f"duration_{unit}"] = integers(-(10**9) * ticks, 10**9 * ticks, "int64").cast(pa.duration(unit))
        time, stored = (pa.time32, "int32") if ticks < 10**6 else (pa.time64, "int64")
        columns[f"time_{unit}"] = integers(0, 86_400 * ticks - 1, stored).cast(time(unit))

    point = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
    seconds = pa.list_(pa.timestamp("s"))
    columns |= {
        "dictionary": coded(TEXTS, "int8"),
        "ordered": coded(LEVELS, "int16", ordered=True),
        "uuid": pa.array(some(lambda: uuid.UUID(int=rng.getrandbits(128)).bytes), pa.uuid()),
        "json": pa.array(some(lambda: f'{{"n": {number()}}}'), pa.json_()),
        "list": pa.array(some(short_list(number)), pa.list_(pa.int16())),
        "large_list": pa.array(some(short_list(text)), pa.large_list(pa.large_string())),
        "fixed_list": pa.array([[number(), number()] for _ in range(ROWS)], pa.list_(pa.float32(), 2)),
        "list_of_seconds": pa.array(some(short_list(number)), seconds),
        "struct": pa.array(some(lambda: {"x": number(), "tags": short_list(text)()}), point),
        "list_of_structs": pa.array(some(short_list(lambda: {"x": number(), "tags": None})), pa.list_(point)),
        "map": pa.array(some(lambda: [(text(), number())]), pa.map_(pa.string(), pa.int64())),
    }
    return columns


def arrow_only_columns(seed):
    """Parquet has no place for these."""
    rng, plain = random.Random(seed), arrow_columns(seed)
    variants = pa.array([rng.choice([10, 20]) for _ in range(ROWS)], pa.int8())
    children, names = [plain["int32"], plain["string"]], ["number", "text"]
    offsets = pa.array(range(ROWS), pa.int32())
    spans = [(rng.randint(-20, 20), rng.randint(-40, 40), rng.getrandbits(40)) for _ in range(ROWS)]
    return {
        "interval": pa.array(spans, pa.month_day_nano_interval()),
        "sparse_union": pa.UnionArray.from_sparse(variants, children, names, [10, 20]),
        "dense_union": pa.UnionArray.from_dense(variants, offsets, children, names, [10, 20]),
        "list_view": pa.array(plain["list"].to_pylist(), pa.list_view(pa.int16())),
        "runs": pa.RunEndEncodedArray.from_arrays(pa.array([7, 30, ROWS], pa.int32()), ["a", None, "b"]),
        "empty_binary": pa.array([b"", None] * (ROWS // 2), pa.binary(0)),
    }
