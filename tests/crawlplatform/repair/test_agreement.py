from crawlplatform.repair.agreement import ItemDigest, compare_fields, pair_items, unstable_fields


def digests(*items, page="a"):
    return [ItemDigest.of(page, at, item) for at, item in enumerate(items)]


def counts(good, new, key=("id",), used=()):
    fields = compare_fields(pair_items(good, new, key), {}, used)
    return {each.name: (each.overall.model_dump(), each.held_out.compared) for each in fields}


def test_values_are_equal_close_emptied_or_different():
    good = digests(*({"id": at, "price": "$10.00"} for at in range(5)))
    prices = [" $10.00\n", "$12.00", None, "$1,000.00"]
    new = digests(*({"id": at, "price": price} for at, price in enumerate(prices)))

    assert counts(good, new)["price"] == ({"compared": 4, "equal": 1, "close": 1, "emptied": 1}, 4)


def test_a_field_that_had_several_values_and_has_one_is_marked():
    good = digests(*({"id": at, "stock": at > 1, "unit": "kg"} for at in range(10)))
    new = digests(*({"id": at, "stock": True, "unit": "kg"} for at in range(10)))

    fields = compare_fields(pair_items(good, new, ["id"]), {}, ())

    assert [each.name for each in fields if each.has_become_constant] == ["stock"]


def test_items_of_the_pages_that_were_used_are_not_held_out():
    items = [*digests({"id": 1}), *digests({"id": 2}, page="b")]

    assert counts(items, items, used={"a"})["id"][1] == 1


def test_without_a_key_items_are_paired_by_a_field_that_tells_them_apart():
    good = digests({"name": "a", "stock": 1}, {"name": "b", "stock": 1})
    new = digests({"name": "c", "stock": 1}, {"name": "a", "stock": 1}, {"name": "b", "stock": 1})

    assert pair_items(good, new, []) == [(good[0], new[1]), (good[1], new[2])]


def test_without_such_a_field_items_are_paired_by_their_place():
    good, new = digests({"price": 1}), digests({"price": 2})

    assert pair_items(good, new, []) == [(good[0], new[0])]


def test_a_field_that_differs_between_equal_replays_is_unstable():
    first, second = (digests({"name": "a", "at": at}) for at in (1.5, 2.5))

    assert unstable_fields(first, second) == {"at"}
    assert unstable_fields(first, []) == set()
