from crawlplatform.masking import mask_url


def test_logins_and_secret_parameters_are_masked_and_the_rest_is_kept():
    url = "https://me:p@ss@example.com/a@b?q=kettle&API_KEY=1&page=2;sessionid=3#access_token=4"

    assert mask_url(url) == (
        "https://***@example.com/a@b?q=kettle&API_KEY=***&page=2;sessionid=***#access_token=***"
    )
