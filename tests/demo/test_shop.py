import pytest

from demo.shop import Shop


@pytest.mark.parametrize("look", ["new-look", "redesign"])
def test_a_new_look_changes_the_categories_and_leaves_the_search_results_alone(look):
    with Shop(0, clock=lambda: 0) as shop:
        category, results = (
            shop.page("/category/kitchen", {}),
            shop.page("/search", {"q": "copper"}),
        )

        shop.page(f"/staff/{look}", {})

        assert shop.page("/category/kitchen", {}) != category
        assert shop.page("/search", {"q": "copper"}) == results
