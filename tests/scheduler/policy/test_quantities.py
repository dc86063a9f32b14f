from scheduler.policy.quantities import chartable


def test_only_quantities_are_charted():
    item = {
        "price": "from 1.299,00 €",
        "weight": "1.5 kg",
        "fee": "USD 3",
        "stock": 0,
        "offer": {"rating": 4.5, "seller_id": 7},
        "name": "Kettle 2",
        "title": "2 kettles",
        "ean": "4006381333931",
        "day": "2027-01-31",
        "in_stock": True,
        "huge": 10**400,
        "sizes": [1, 2],
    }

    assert dict(chartable(item)) == {
        "price": 1299,
        "weight": 1.5,
        "fee": 3,
        "stock": 0,
        "offer.rating": 4.5,
    }
