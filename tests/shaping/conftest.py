"""Made-up replies from several trades, and a real tokenizer."""

import random
import uuid

import pytest
from rs_bpe.bpe import openai

SENTENCE = """the parcel was left with a neighbour because nobody answered and the customer has asked us to
refund delivery after waiting three days for an update from our courier about this order"""
WORDS = SENTENCE.split()
CITIES = ["Lyon", "Osaka", "Leeds", "Porto", "Austin", "Bergen"]


def prose(rng, words):
    return " ".join(rng.choices(WORDS, k=words))


def orders(rng, length):
    return [
        {
            "href": f"https://api.shop.example/v2/orders/{number}",
            "etag": f"{rng.getrandbits(128):032x}",
            "id": number,
            "status": rng.choice(["paid", "shipped", "packed"]),
            "total": rng.randrange(100, 99999) / 100,
            "currency": "EUR",
            "customer": {
                "id": str(uuid.UUID(int=rng.getrandbits(128))),
                "name": f"{rng.choice(['Ann', 'Bo', 'Chen', 'Dara'])} {rng.choice(['Ito', 'Kaur', 'Roth'])}",
                "avatar_url": f"https://cdn.shop.example/{rng.getrandbits(96):x}.png",
            },
            "warehouse": rng.choice(CITIES),
            "weight_grams": rng.randrange(50, 9000),
            "lines": [{"sku": f"K-{rng.randrange(999)}", "quantity": 1} for _ in range(rng.randint(1, 3))],
            "remarks": prose(rng, 60),
        }
        for number in range(10_000, 10_000 + length)
    ]


def nested(depth, leaf):
    for level in range(depth):
        leaf = {"level": level, "below": leaf} if level % 2 else [leaf]
    return leaf


def awkward_shapes(rng):
    return {
        "orders": {"total": 400, "orders": orders(rng, 400)},
        "one huge object": {
            f"setting_{n}": rng.choice([n, prose(rng, 9), [n], {"on": True}]) for n in range(900)
        },
        "map of records": {f"u{n:x}": {"name": prose(rng, 2), "score": n} for n in range(3000)},
        "deep": nested(200, prose(rng, 900)),
        "numbers": [rng.random() for _ in range(3000)],
        "matrix": [[rng.randrange(999) for _ in range(90)] for _ in range(90)],
        "mixed": [rng.choice([n, None, prose(rng, 5), [n, [n]], {"id": n}, {}]) for n in range(3000)],
        "long string": prose(rng, 9000),
        "long chinese": {"正文": "杭州今天多云转晴，最高气温二十三度。\n" * 900},
        "huge keys": {prose(rng, 900): prose(rng, 50) for _ in range(8)},
        "huge numbers": [7**4000, 11**4000],
        "one outlier": [{"id": n, "body": "ok"} for n in range(300)] + [{"id": {"x": [prose(rng, 9000)]}}],
        "escapes": ['"\\\n\x00' * 40] * 150,
        "like the format": {"columns": ["a"], "rows": [[prose(rng, 9)] for _ in range(900)]},
        "no two alike": [{f"k{n}_{m}": m for m in range(3)} for n in range(900)],
    }


SHAPES = awkward_shapes(random.Random(1))


@pytest.fixture(params=SHAPES)
def awkward(request):
    return SHAPES[request.param]


@pytest.fixture(scope="session")
def many_orders():
    return orders(random.Random(2), 5000)


@pytest.fixture(scope="session")
def real_count():
    return openai.o200k_base().count
