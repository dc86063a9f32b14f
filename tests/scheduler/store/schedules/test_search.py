from scheduler.store.schedules import schedules, search


def test_the_schedules_that_lack_their_spider_are_listed_unless_they_are_paused(driver):
    driver.deploy("2", spiders=("shop", "fuel", "épicerie"))
    driver.schedule("kept", spider="shop")
    driver.schedule("west", spider="fuel", args={"args": 'a,"args":b'})
    driver.schedule("east", spider="fuel")
    driver.schedule("grocer", spider="épicerie")
    driver.schedule("paused", spider="fuel")
    driver.do(schedules.set_paused, "paused", paused=True)

    assert driver.do(search.without_spider, {"crawlplatform": ["shop"]}) == {
        ("crawlplatform", "fuel"): ["east", "west"],
        ("crawlplatform", "épicerie"): ["grocer"],
    }
    assert driver.do(search.without_spider, {"another": []}) == {}
